"""One training step of the general preset."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from morphnode.core.color import from_display, to_display
from morphnode.core.sampling import resize_image
from morphnode.frame.draw import render_small_frames
from morphnode.frame.fields import HalfwayField, to_two_way_field
from morphnode.frame.maps import FrameParameters
from morphnode.frame.operations import NUMPY_OPS
from morphnode.frame.pixels import compute_linear_to_sqrt_gain, encode_sqrt
from morphnode.frame.solution import TIME_SLICES, Solution
from morphnode.model.default import CREDITS, FOREGROUND_WEIGHTS
from morphnode.model.sessions import to_nhwc
from morphnode_engine.networks.blocks import upsample_2x
from morphnode_engine.networks.corrector import Corrector
from morphnode_engine.networks.discriminators import Discriminators
from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.networks.matcher import Matcher
from morphnode_engine.networks.refiner import Refiner
from morphnode_engine.networks.skin import SkinSegmenter
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.foreground import fine_tune_on_dataset
from morphnode_engine.training.general.augmentation import (
    SceneBatch,
    augment_appearance,
    augment_geometry,
    concatenate_pairs,
    erase_random_regions,
    extract_subjects,
    repeat_for_pair,
    warp_to_halfway,
)
from morphnode_engine.training.general.config import GeneralConfig
from morphnode_engine.training.general.graphs import build_general_specs
from morphnode_engine.training.general.matcher_losses import (
    compute_distillation_loss,
    compute_matcher_losses,
)
from morphnode_engine.training.general.matches import load_matches
from morphnode_engine.training.general.mix_losses import (
    compute_blend_losses,
    compute_perceptual_losses,
    render_blend,
)
from morphnode_engine.training.general.random_tensors import sample_bernoulli, sample_uniform
from morphnode_engine.training.general.skin_training import compute_skin_loss, paint_necklines
from morphnode_engine.training.general.synthetic import (
    apply_random_mattes,
    make_degraded_pairs,
    make_warped_pairs,
)
from morphnode_engine.training.general.view_pairs import sample_view_pairs
from morphnode_engine.training.general.views import ViewKind, load_views, read_views
from morphnode_engine.training.general.warp_losses import (
    compute_anchor_loss,
    compute_bending_loss,
    compute_foldover_loss,
    compute_known_field_loss,
    compute_overlap_loss,
    compute_perceptual_warp_loss,
)
from morphnode_engine.training.general.weights import load_weights, upgrade_weights
from morphnode_engine.training.losses import compute_adversarial_loss, compute_discriminator_loss
from morphnode_engine.training.recipe import GraphSpec, Recipe, TrainingContext, minimize_loss

# Deep supervision: the index and the loss weight of the refiner's last pass at each pyramid level.
SUPERVISED_PASSES = ((2, 0.15), (4, 0.25), (5, 0.6))
FRAMES_PER_PAIR = 2  # so that the discriminators get as many frames as real images
WARM_UP_FRACTION = 0.03  # of the budget
MATCHER_BATCH_SCALE = 3  # a pair costs the matcher far less than it costs the other networks
# The kinds of view that begin a pair. The generator needs two different subjects.
MATCHER_KINDS = tuple(kind for kind in ViewKind if kind is not ViewKind.LATER_FRAME)
GENERATOR_KINDS = (ViewKind.PORTRAIT, ViewKind.SECOND_WARP)


class MethodModule(nn.Module):
    """Exposes a method of `network` as `forward`, the only one that DistributedDataParallel tracks."""

    def __init__(self, network: nn.Module, method_name: str) -> None:
        super().__init__()
        self.network = network
        self.method_name = method_name

    def forward(self, *inputs: Tensor) -> object:
        return getattr(self.network, self.method_name)(*inputs)


class GeneralRecipe(Recipe[GeneralConfig]):
    config_type = GeneralConfig
    default_steps = 2_000
    credits = CREDITS

    def __init__(self, config: GeneralConfig) -> None:
        self.refiner = Refiner()
        self.matcher = Matcher()
        self.skin = SkinSegmenter()
        self.generator = Corrector()
        self.discriminators = Discriminators(config.size // 2, width=32)
        self.loss_weights = asdict(config.weights)
        networks: dict[str, nn.Module] = {
            "refiner": self.refiner,
            "matcher": self.matcher,
            "skin": self.skin,
            "generator": self.generator,
            "discriminators": self.discriminators,
        }
        self.stepped_names = tuple(networks)  # the prior has no optimizer: `run_initial_fit` trains it
        exported = ("refiner", "matcher", "skin", "generator", "foreground")
        super().__init__(config, networks | {"foreground": ForegroundPrior()}, exported)

    @property
    def starts_as_shipped(self) -> bool:
        return self.config.start == "shipped" and self.config.size == GeneralConfig().size

    def initialize_weights(self) -> None:
        if self.config.start != "nothing":
            exported_networks = nn.ModuleDict({name: self.networks[name] for name in self.averaged})
            load_weights(exported_networks, self.config.start)
        else:
            self.networks["foreground"].load_state_dict(load_file(FOREGROUND_WEIGHTS))

    def upgrade_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return upgrade_weights(weights)

    def prepare(self, context: TrainingContext) -> None:
        self.dataset = context.dataset
        self.hardware = context.hardware
        self.matches = load_matches(context, self.config.matched_pictures, self.config.seed)
        if self.config.views:
            self.views = read_views(Path(self.config.views))
        elif self.config.parts != ("refiner",):
            self.views = load_views(context, self.config.matched_pictures, self.config.seed)
        if self.config.parts != ("matcher",):
            self.vgg = Vgg(self.hardware.dtype).to(self.hardware.device)
        if "matcher" in self.config.parts and self.loss_weights["distillation"]:
            shipped = copy.deepcopy(self.averaged)
            load_weights(shipped, "shipped")
            self.teacher = shipped["matcher"]
        networks = {name: self.networks[name] for name in self.stepped_names}
        modules = networks | {
            "refiner": MethodModule(self.refiner, "run_passes"),
            "matcher": MethodModule(self.matcher, "run_steps"),
            "skin": MethodModule(self.skin, "compute_scores"),
        }
        self.distributed = {name: self.hardware.wrap_distributed(module) for name, module in modules.items()}
        for name, network in networks.items():
            is_discriminator = name == "discriminators"
            learning_rate = 2e-4 if is_discriminator else self.config.learning_rate
            betas = (0.5, 0.999) if is_discriminator else (0.9, 0.99)
            self.optimizers[name] = torch.optim.Adam(network.parameters(), learning_rate, betas, fused=True)

    def run_initial_fit(self, context: TrainingContext) -> None:
        if not self.config.foreground_images:
            return
        initial = ForegroundPrior().eval()
        initial.load_state_dict(self.networks["foreground"].state_dict())
        prior = fine_tune_on_dataset(initial, context, self.config.foreground_images, self.config.seed)
        for networks in (self.networks, self.averaged):
            networks["foreground"].load_state_dict(prior.state_dict())

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        losses = self._train_matcher(rng, progress) if "matcher" in self.config.parts else {}
        if self.config.parts == ("matcher",):
            return losses
        pairs, coarse_field = self._load_pairs(self.matches.sample_rows(rng, self.config.batch_size))
        subjects, has_silhouette = extract_subjects(pairs)
        has_silhouette = has_silhouette.unflatten(0, (2, -1)).all(0)
        subjects, coarse_field = augment_geometry(subjects, coarse_field, has_silhouette)
        scenes = augment_appearance(subjects, has_silhouette, self.config.variety)

        if "refiner" in self.config.parts:
            refined_field, refiner_losses = self._train_refiner(scenes, coarse_field, rng, progress)
            losses |= refiner_losses
        else:
            with torch.no_grad(), self.hardware.autocast():
                refined_field = self.refiner(*scenes.composite_layers().chunk(2), coarse_field)
        if "generator" in self.config.parts:
            # Some fields stay partly unrefined, since the generator learns most from misaligned pairs.
            coarse_weight = sample_uniform(coarse_field) * sample_bernoulli(coarse_field, 0.3)
            field = torch.lerp(refined_field, coarse_field, coarse_weight)
            halfway_scenes = replace(
                scenes,
                subjects=erase_random_regions(warp_to_halfway(scenes.subjects, field), has_silhouette),
                backgrounds=warp_to_halfway(scenes.backgrounds, field),
            )
            photographs, photograph_skin = self._sample_halfway_photographs(rng)
            skin = concatenate_pairs(torch.zeros_like(halfway_scenes.subjects[:, 3:]), photograph_skin)
            losses |= self._train_generator(
                halfway_scenes.append_photographs(photographs), skin, rng, progress
            )
        return losses

    def render_preview(self, indices_a: list[int], indices_b: list[int], times: Tensor) -> Tensor:
        pair_count = len(indices_a)
        pairs, coarse_fields = self._load_pairs(self.matches.find_rows(indices_a, indices_b))
        fields = self.averaged["refiner"](*pairs.chunk(2), coarse_fields)
        slice_times = torch.linspace(0, 1, TIME_SLICES, device=fields.device).repeat(pair_count)
        halfway_pairs = warp_to_halfway(pairs, fields)
        corrections = self.averaged["generator"](
            *halfway_pairs.chunk(2),
            slice_times[:, None].expand(-1, 2),
            torch.zeros_like(halfway_pairs[:, 3:]),
        )
        images, halfway_fields, correction_slices = (
            to_nhwc(x.float().cpu().numpy()) for x in (pairs, upsample_2x(fields), corrections)
        )
        rows = []
        for a, b, field, correction in zip(
            *np.split(from_display(images), 2),
            halfway_fields,
            np.split(correction_slices, pair_count),
            strict=True,
        ):
            encoded = (encode_sqrt(NUMPY_OPS, resize_image(image, correction.shape[1])) for image in (a, b))
            correction[..., :3] *= compute_linear_to_sqrt_gain(NUMPY_OPS, *encoded)
            solution = Solution.from_field(to_two_way_field(HalfwayField(field)))
            solution = replace(solution.replace_in_layers(correction=correction[:, None]), perceptual=True)
            rows.append(list(render_small_frames(solution, a, b, map(FrameParameters, times.tolist()))))
        return torch.from_numpy(to_display(np.array(rows))).permute(0, 1, 4, 2, 3)

    def build_graph_specs(self) -> dict[str, GraphSpec]:
        return build_general_specs(self.averaged, self.config.size)

    def _load_images(self, indices: Iterable[int]) -> Tensor:
        return self.hardware.to_device(self.dataset.read_bytes(indices)) / 255

    def _load_pairs(self, rows: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """Return the pair batch (2N, 4, S, S) and the coarse fields (N, 2, S/2, S/2) of `rows`."""
        pairs = self._load_images(self.matches.pairs[rows].T.ravel())
        return pairs, self.hardware.to_device(self.matches.evaluate_fields(rows, self.config.size // 2))

    def _train_matcher(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        """Train the matcher on pairs of views, and the skin segmenter too if those have labels."""
        pair_count = MATCHER_BATCH_SCALE * self.config.batch_size
        pairs = sample_view_pairs(self.views, rng, pair_count, self.hardware, MATCHER_KINDS)
        with self.hardware.autocast():
            fields, confidence_logit = self.distributed["matcher"](*pairs.get_matcher_inputs())
        losses = compute_matcher_losses(pairs, fields, confidence_logit)
        if self.loss_weights["distillation"]:
            with torch.no_grad(), self.hardware.autocast():
                teacher_outputs = self.teacher(*pairs.get_matcher_inputs())
            losses["distillation"] = compute_distillation_loss(fields[-1], *teacher_outputs)
        self._update_network("matcher", losses, progress)
        if self.config.views:
            with self.hardware.autocast():
                losses["skin"] = compute_skin_loss(self.distributed["skin"], pairs.views)
            minimize_loss(self.optimizers["skin"], losses["skin"])
        return losses

    @torch.no_grad()
    def _sample_halfway_photographs(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return pair batches of views that the matcher has aligned, and of their skin probabilities."""
        pairs = sample_view_pairs(self.views, rng, self.config.batch_size, self.hardware, GENERATOR_KINDS)
        images = paint_necklines(pairs.views)[0]
        with self.hardware.autocast():
            field = self.matcher(*pairs.get_matcher_inputs())[0]
            skin = self.skin(F.avg_pool2d(images, 2), pairs.views.features)
        # A solve's regularized field follows the matcher only in part.
        field = torch.lerp(pairs.initial_field, field, sample_uniform(field, 0.5, 1))
        field = F.interpolate(field, self.config.size // 2, mode="bilinear")
        return warp_to_halfway(images, field), warp_to_halfway(skin, field)

    def _train_refiner(
        self, scenes: SceneBatch, coarse_field: Tensor, rng: np.random.Generator, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Train on `scenes`, and on half as many synthetic pairs. Return the scenes' fields, and losses."""
        real_count = len(coarse_field)
        real_pairs = scenes.composite_layers()
        source_indices = self.dataset.sample_indices(rng, -(-real_count // 2))
        sources, has_silhouette = extract_subjects(self._load_images(source_indices))
        warped_pairs, synthetic_field, true_offsets = make_warped_pairs(sources)
        warped_pairs = apply_random_mattes(warped_pairs, true_offsets, has_silhouette)
        # A matted photograph stays on transparency, and a cut-out may get a crop of another image behind it.
        synthetic_scenes = augment_appearance(warped_pairs, has_silhouette, probability=0.9)
        synthetic_pairs = torch.where(
            repeat_for_pair(has_silhouette), synthetic_scenes.composite_layers(), synthetic_scenes.subjects
        )
        a, b = concatenate_pairs(real_pairs, synthetic_pairs).chunk(2)
        initial_field = torch.cat([coarse_field, synthetic_field])
        with self.hardware.autocast():
            fields = self.distributed["refiner"](a, b, initial_field)
        refined_field = fields[-1][:real_count]

        def sum_over_passes(compute_loss: Callable[[Tensor], Tensor]) -> Tensor:
            terms = [weight * compute_loss(fields[index]) for index, weight in SUPERVISED_PASSES]
            return torch.stack(terms).sum()

        synthetic_alphas = warped_pairs[:, 3:]
        real_alphas = scenes.subjects[:, 3:]
        losses = {
            "known_field": sum_over_passes(
                lambda field: compute_known_field_loss(field[real_count:], true_offsets, synthetic_alphas)
            ),
            "outline": sum_over_passes(
                lambda field: compute_overlap_loss(field[:real_count], real_alphas, scenes.has_silhouette)
            ),
            "anchor": compute_anchor_loss(refined_field - coarse_field, scenes.has_silhouette),
            "bending": compute_bending_loss(fields[-1] - initial_field),
            "squeeze": compute_foldover_loss(fields[-1]),
        }
        if self.loss_weights["warp"]:
            with self.hardware.autocast():
                losses["warp"] = compute_perceptual_warp_loss(self.vgg, refined_field, real_pairs)
        self._update_network("refiner", losses, progress)
        return refined_field.detach(), losses

    def _train_generator(
        self, scenes: SceneBatch, skin: Tensor, rng: np.random.Generator, progress: float
    ) -> dict[str, Tensor]:
        """Train on the halfway `scenes` at two times each, and on a few degraded pairs at time 0.5."""
        pairs = scenes.composite_layers()
        a, b = pairs.chunk(2)
        times = self.hardware.to_device(_sample_slice_times(rng, len(a), self.config.axes))
        frame_count = len(times)
        sources = a[: -(-len(a) // 4)]
        degraded_pairs = make_degraded_pairs(sources)
        a, b = concatenate_pairs(pairs, degraded_pairs).chunk(2)
        all_skin = concatenate_pairs(skin, torch.zeros_like(degraded_pairs[:, 3:]))
        times = torch.cat([times, times.new_full((len(sources) * FRAMES_PER_PAIR, 2), 0.5)])
        with self.hardware.autocast():
            correction = self.distributed["generator"](a, b, times, all_skin)
        style = times[:, 1, None, None, None]
        a, b = (images.repeat_interleave(FRAMES_PER_PAIR, 0) for images in (a, b))
        blends = render_blend(a, b, correction, style)
        frames = blends[:frame_count]
        restored = blends[frame_count::FRAMES_PER_PAIR]
        style = style[:frame_count]

        losses = compute_blend_losses(scenes, skin, frames, correction[:frame_count, 3:], style)
        losses["restore"] = (restored - sources).abs().mean()
        with self.hardware.autocast():
            if self.loss_weights["transition"] or self.loss_weights["endpoint"]:
                losses |= compute_perceptual_losses(self.vgg, pairs, frames, style.view(-1, FRAMES_PER_PAIR))
            if self.loss_weights["adversarial"]:
                self.discriminators.requires_grad_(False)
                losses["adversarial"] = compute_adversarial_loss(self.discriminators(frames), real=True)
                self.discriminators.requires_grad_(True)
        self._update_network("generator", losses, progress)
        if self.loss_weights["adversarial"]:
            with self.hardware.autocast():
                scores = self.distributed["discriminators"](torch.cat([pairs, frames.detach()]))
            losses["discriminators"] = compute_discriminator_loss(scores)
            minimize_loss(self.optimizers["discriminators"], losses["discriminators"])
        return losses

    def _update_network(self, name: str, losses: dict[str, Tensor], progress: float) -> None:
        """Take one optimizer step on the weighted `losses`, with warm-up and gradient clipping."""
        optimizer = self.optimizers[name]
        for group in optimizer.param_groups:
            group["lr"] *= min(1.0, 0.02 + progress / WARM_UP_FRACTION)
        optimizer.zero_grad()
        total_loss = torch.stack([self.loss_weights[key] * loss for key, loss in losses.items()]).sum()
        torch.autograd.backward(total_loss)
        nn.utils.clip_grad_norm_(self.networks[name].parameters(), 1.0)
        optimizer.step()


def _sample_slice_times(rng: np.random.Generator, pair_count: int, axes: int) -> Tensor:
    """Return content and style times (pair_count * FRAMES_PER_PAIR, 2), among those that a solution stores.

    Within a pair, the style times rise.
    """
    last_slice = TIME_SLICES - 1
    style = np.sort(np.argsort(rng.random((pair_count, last_slice - 1)))[:, :FRAMES_PER_PAIR] + 1)
    is_independent = (rng.random((pair_count, 1)) < 0.5) & (axes == 2)
    content = np.where(is_independent, rng.integers(TIME_SLICES, size=(pair_count, 1)), style)
    return torch.from_numpy(np.stack([content, style], axis=-1).reshape(-1, 2) / last_slice).float()
