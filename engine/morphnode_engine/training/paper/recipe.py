"""One training step of the paper's method."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.blending import BlendingGenerator
from morphnode_engine.networks.discriminators import Discriminators, FeatureDiscriminators
from morphnode_engine.networks.generator import Generator
from morphnode_engine.networks.stn import GRID_SIZE, GridStn, apply_partial_warps
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.losses import (
    compute_adversarial_loss,
    compute_discriminator_loss,
    compute_identity_loss,
    compute_reconstruction_loss,
    compute_silhouette_loss,
    compute_subject_mask,
)
from morphnode_engine.training.paper.config import PaperConfig
from morphnode_engine.training.paper.graphs import GeneratorGraph, StnGraph, build_paper_specs
from morphnode_engine.training.paper.perceptual import (
    BLEND_GROUP_CHANNELS,
    GeneratorResult,
    SequenceBatch,
    compute_frame_losses,
    compute_sequence_losses,
)
from morphnode_engine.training.recipe import GraphSpec, Recipe, TrainingContext, minimize_loss

ADAM_BETAS = (0.5, 0.999)
SILHOUETTE_SIZE = 48  # in pixels
SILHOUETTE_IDENTITY_WEIGHT = 0.3
# A mask that covers more of its image is a full-frame photograph, which has no silhouette.
MAX_SILHOUETTE_COVERAGE = 0.85


def sample_sequence_times(rng: np.random.Generator, pair_count: int, frame_count: int, axes: int) -> Tensor:
    """Return content and style times (pair_count, frame_count, 2) that rise from 0 to 1.

    They are evenly spaced for one axis, and independently random for two.
    """
    if axes == 1:
        return torch.linspace(0, 1, frame_count)[None, :, None].repeat(pair_count, 1, 2)
    times = torch.from_numpy(rng.random((pair_count, frame_count, 2), dtype=np.float32))
    times[:, 0] = 0
    times[:, -1] = 1
    return times.sort(dim=1).values


class PaperRecipe(Recipe[PaperConfig]):
    config_type = PaperConfig
    default_steps = 20_000

    def __init__(self, config: PaperConfig) -> None:
        self.stn = GridStn(config.size)
        self.generator: nn.Module
        self.discriminators: nn.Module
        use_adain = "adain" not in config.ablate
        if config.published:
            self.generator = Generator(config.size, config.axes, config.width, use_adain)
            self.discriminators = Discriminators(config.size, config.width)
        else:
            self.generator = BlendingGenerator(config.size, config.axes, config.width, use_adain)
            self.discriminators = FeatureDiscriminators(BLEND_GROUP_CHANNELS, 4 * config.width)
        self.loss_weights = config.get_loss_weights()
        networks = {"stn": self.stn, "generator": self.generator, "discriminators": self.discriminators}
        super().__init__(config, networks, exported=("stn", "generator"))

    def prepare(self, context: TrainingContext) -> None:
        self.dataset = context.dataset
        self.hardware = context.hardware
        self.vgg = Vgg(self.hardware.dtype).to(self.hardware.device)
        self.distributed = {
            name: self.hardware.wrap_distributed(network) for name, network in self.networks.items()
        }
        for name, parameters in (
            ("morph", [*self.stn.parameters(), *self.generator.parameters()]),
            ("discriminators", list(self.discriminators.parameters())),
        ):
            self.optimizers[name] = torch.optim.Adam(
                parameters, self.config.learning_rate, ADAM_BETAS, fused=True
            )

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        pair_count = self.config.batch_size
        # The silhouette loss needs neither VGG nor the generator, so it can afford more pairs.
        extra_pair_count = self.config.outline_pairs if "outline" in self.loss_weights else 0
        a, b = map(self._load_images, self.dataset.sample_pairs(rng, pair_count + extra_pair_count))
        times = sample_sequence_times(rng, pair_count, self.config.frames, self.config.axes)
        times = self.hardware.to_device(times)

        grids = self._predict_grids(a, b)
        field = self.stn.upsample_grids(grids[:pair_count])
        if self.config.published:
            result = self._run_published_generator(a[:pair_count], b[:pair_count], field, times, rng)
        else:
            result = self._run_blending_generator(a[:pair_count], b[:pair_count], field, times)
        losses, real, generated = result
        if "adversarial" in self.loss_weights:
            self.discriminators.requires_grad_(False)
            with self.hardware.autocast():
                losses["adversarial"] = compute_adversarial_loss(self.discriminators(generated), real=True)
            self.discriminators.requires_grad_(True)
        if "identity" in self.loss_weights:
            losses["identity"] = compute_identity_loss(grids[:pair_count])
        if "outline" in self.loss_weights:
            losses["outline"] = self._compute_silhouette_loss(a, b, grids)
        total_loss = torch.stack([self.loss_weights[name] * loss for name, loss in losses.items()]).sum()
        minimize_loss(self.optimizers["morph"], total_loss)
        if isinstance(self.generator, Generator) and self.config.even_kernels:
            self.generator.decoder.equalize_kernels()
        if "adversarial" in self.loss_weights:
            losses["discriminators"] = self._train_discriminators(real.detach(), generated.detach())
        return losses

    def render_preview(self, indices_a: list[int], indices_b: list[int], times: Tensor) -> Tensor:
        stn, generator = self._get_averaged_networks()
        time_pairs = times[:, None].expand(-1, 2)
        pairs = zip(self._load_images(indices_a).split(1), self._load_images(indices_b).split(1), strict=True)
        return torch.stack(
            [GeneratorGraph(generator)(a, b, StnGraph(stn)(a, b), time_pairs) for a, b in pairs]
        )

    def build_graph_specs(self) -> dict[str, GraphSpec]:
        return build_paper_specs(*self._get_averaged_networks(), self.config.size)

    def _get_averaged_networks(self) -> tuple[GridStn, nn.Module]:
        stn = self.averaged["stn"]
        assert isinstance(stn, GridStn)
        return stn, self.averaged["generator"]

    def _load_images(self, indices: list[int]) -> Tensor:
        return self.hardware.to_device(self.dataset.read_bytes(indices)) / 255

    def _predict_grids(self, a: Tensor, b: Tensor) -> Tensor:
        if "stn" in self.config.ablate:
            return a.new_zeros(len(a), 4, GRID_SIZE, GRID_SIZE)
        with self.hardware.autocast():
            return self.distributed["stn"](a, b).float()

    def _run_published_generator(
        self, a: Tensor, b: Tensor, field: Tensor, times: Tensor, rng: np.random.Generator
    ) -> GeneratorResult:
        """Generate whole sequences. The discriminators compare their inner frames with dataset images."""
        content_times, style_times = times.unbind(2)
        warped = apply_partial_warps(a, b, field, content_times)
        with self.hardware.autocast():
            frames = self.distributed["generator"](*warped, times.flatten(0, 1))
            warped_a, warped_b, frames = (x.unflatten(0, content_times.shape) for x in (*warped, frames))
            batch = SequenceBatch(a, b, warped_a, warped_b, frames, content_times, style_times)
            losses = compute_sequence_losses(self.vgg, batch, self.config.axes, self.loss_weights)
        if "reconstruction" in self.loss_weights:
            losses["reconstruction"] = compute_reconstruction_loss(frames[:, 0], frames[:, -1], a, b)
        inner_frames = frames[:, 1:-1].flatten(0, 1)
        real_images = self._load_images(self.dataset.sample_indices(rng, len(inner_frames)))
        return GeneratorResult(losses, real_images, inner_frames)

    def _run_blending_generator(self, a: Tensor, b: Tensor, field: Tensor, times: Tensor) -> GeneratorResult:
        """Generate only the inner frames. The discriminators compare each with its own warped inputs."""
        inner_times = times[:, 1:-1]
        if self.config.axes == 1:  # evenly spaced times would repeat at every step
            inner_times = torch.rand_like(inner_times[..., :1]).expand(-1, -1, 2)
        warped = apply_partial_warps(a, b, field, inner_times[..., 0])
        inner_times = inner_times.flatten(0, 1)
        with self.hardware.autocast():
            frames = self.distributed["generator"](*(x.detach() for x in warped), inner_times)
            return compute_frame_losses(self.vgg, frames, *warped, inner_times[:, 1], self.loss_weights)

    def _compute_silhouette_loss(self, a: Tensor, b: Tensor, grids: Tensor) -> Tensor:
        factor = max(1, self.config.size // SILHOUETTE_SIZE)
        mask_a, mask_b = (F.avg_pool2d(compute_subject_mask(images), factor) for images in (a, b))
        coverage = torch.maximum(mask_a.mean((1, 2, 3)), mask_b.mean((1, 2, 3)))
        has_silhouette = (coverage < MAX_SILHOUETTE_COVERAGE).view(-1, 1, 1, 1)
        field = F.avg_pool2d(self.stn.upsample_grids(grids), factor)
        mismatch = compute_silhouette_loss(mask_a * has_silhouette, mask_b * has_silhouette, field)
        return mismatch + SILHOUETTE_IDENTITY_WEIGHT * compute_identity_loss(grids * has_silhouette)

    def _train_discriminators(self, real: Tensor, generated: Tensor) -> Tensor:
        with self.hardware.autocast():
            scores = self.distributed["discriminators"](torch.cat([real, generated]))
        loss = compute_discriminator_loss(scores)
        minimize_loss(self.optimizers["discriminators"], loss)
        return loss
