"""The paper's last rival: a WGAN-GP (Gulrajani et al. 2017), morphing along a line between latent codes.

It trains on morphnode's own loop. The end of its budget goes to an encoder, whose estimate of a
image's code is then optimized under an L2 loss.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from morphnode import MorphError
from morphnode.core.color import from_display, to_display
from morphnode.core.sampling import Array
from morphnode.model.sessions import to_nchw, to_nhwc
from morphnode_engine.evaluation.methods import MorphFactory
from morphnode_engine.networks.generator import Encoder
from morphnode_engine.networks.images import composite_over_white, to_signed_range
from morphnode_engine.training.config import Config, bounded_field
from morphnode_engine.training.presets import PRESETS
from morphnode_engine.training.recipe import GraphSpec, Recipe, TrainingContext, minimize_loss
from morphnode_engine.training.run import open_run
from morphnode_engine.training.validation import VALIDATION_CONFIG

PRESET = "wgan-gp"
LATENT_SIZE = 128
DOWNSAMPLING_COUNT = 4
GRADIENT_PENALTY_WEIGHT = 10.0
ADAM_BETAS = (0.0, 0.9)
ENCODER_START_PROGRESS = 0.88  # of the budget
SEARCH_STEPS = 100
SEARCH_LEARNING_RATE = 0.05


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class WganConfig(Config):
    batch_size: int = bounded_field(16, 2)
    learning_rate: float = bounded_field(4e-4, 0.0)
    width: int = bounded_field(16, 1)
    critic_steps: int = bounded_field(3, 1)

    def __post_init__(self) -> None:
        if self.size % 2**DOWNSAMPLING_COUNT:
            raise MorphError(f"The size must be a multiple of {2**DOWNSAMPLING_COUNT}, not {self.size}.")


def _build_encoder(widths: list[int], side: int, outputs: int) -> nn.Module:
    """With no batch norm, which would tie one image's gradient penalty to the others'."""
    return nn.Sequential(Encoder(3, widths), nn.Flatten(), nn.Linear(widths[-1] * side**2, outputs))


def _build_generator(widths: list[int], side: int) -> nn.Module:
    layers = [nn.Linear(LATENT_SIZE, widths[-1] * side**2), nn.Unflatten(1, (widths[-1], side, side))]
    for in_channels, out_channels in pairwise([*reversed(widths), 3]):
        layers += [
            nn.BatchNorm2d(in_channels),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(in_channels, out_channels, 3, 1, 1),
        ]
    return nn.Sequential(*layers, nn.Tanh())


def compute_gradient_penalty(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    interpolated = torch.lerp(real, fake, torch.rand_like(real[:, :1, :1, :1])).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(interpolated).sum(), interpolated, create_graph=True)
    return (gradient.flatten(1).norm(dim=1) - 1).square().mean()


class WganRecipe(Recipe[WganConfig]):
    config_type = WganConfig
    default_steps = 20_000

    def __init__(self, config: WganConfig) -> None:
        shape = (
            [config.width * 2**level for level in range(DOWNSAMPLING_COUNT)],
            config.size >> DOWNSAMPLING_COUNT,
        )
        networks = {
            "generator": _build_generator(*shape),
            "critic": _build_encoder(*shape, 1),
            "encoder": _build_encoder(*shape, LATENT_SIZE),
        }
        super().__init__(config, networks, exported=("generator", "encoder"))

    def prepare(self, context: TrainingContext) -> None:
        self.dataset = context.dataset
        self.hardware = context.hardware
        for name, network in self.networks.items():
            # When the encoder starts, the schedule has already decayed every learning rate.
            learning_rate = self.config.learning_rate * (4 if name == "encoder" else 1)
            self.optimizers[name] = torch.optim.Adam(
                network.parameters(), learning_rate, ADAM_BETAS, fused=True
            )

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        generator, critic, encoder = self.networks.values()

        def sample_real() -> Tensor:
            images = self.dataset.read_images(self.dataset.sample_indices(rng, self.config.batch_size))
            return to_signed_range(composite_over_white(self.hardware.to_device(images)))

        def sample_fake() -> Tensor:
            return generator(torch.randn(self.config.batch_size, LATENT_SIZE, device=self.hardware.device))

        if progress >= ENCODER_START_PROGRESS:
            loss = F.mse_loss(self.averaged["generator"](encoder(images := sample_real())), images)
            minimize_loss(self.optimizers["encoder"], loss)
            return {"encoder": loss}
        for _ in range(self.config.critic_steps):
            with torch.no_grad():
                real, fake = sample_real(), sample_fake()
            distance = critic(real).mean() - critic(fake).mean()
            minimize_loss(
                self.optimizers["critic"],
                GRADIENT_PENALTY_WEIGHT * compute_gradient_penalty(critic, real, fake) - distance,
            )
        minimize_loss(self.optimizers["generator"], -critic(sample_fake()).mean())
        return {"distance": distance}

    @torch.enable_grad()
    def find_latent_codes(self, images: Tensor) -> Tensor:
        targets = to_signed_range(composite_over_white(images))
        codes = self.averaged["encoder"](targets).requires_grad_()
        optimizer = torch.optim.Adam([codes], SEARCH_LEARNING_RATE)
        for _ in range(SEARCH_STEPS):
            minimize_loss(optimizer, F.mse_loss(self.averaged["generator"](codes), targets))
        return codes.detach()

    def generate_images(self, codes: Tensor) -> Tensor:
        """Return opaque (N, 4, H, W) images from 0 to 1."""
        return F.pad((self.averaged["generator"](codes) + 1) / 2, (0, 0, 0, 0, 0, 1), value=1.0)

    def render_preview(self, indices_a: list[int], indices_b: list[int], times: Tensor) -> Tensor:
        start, end = self.find_latent_codes(
            self.hardware.to_device(self.dataset.read_images(indices_a + indices_b))
        )[:, None].chunk(2)
        return self.generate_images(torch.lerp(start, end, times[:, None]).flatten(0, 1)).unflatten(
            0, (len(indices_a), -1)
        )

    def build_graph_specs(self) -> dict[str, GraphSpec]:
        raise MorphError("A WGAN-GP is only a baseline, and makes no model file.")


class LatentMorph:
    """It has no warp, so its IoU is a dissolve's."""

    def __init__(self, recipe: WganRecipe, a: Array, b: Array) -> None:
        self._recipe = recipe
        self._ends = a, b
        self._codes = recipe.find_latent_codes(
            torch.cat([torch.from_numpy(to_nchw(to_display(p))) for p in (a, b)])
        )

    def frame(self, time: float) -> Array:
        return from_display(
            to_nhwc(self._recipe.generate_images(torch.lerp(*self._codes.split(1), time)).numpy())[0]
        )

    def warped(self, time: float) -> tuple[Array, Array]:
        return self._ends

    def track(self, points: Array, time: float) -> Array:
        return points


def make_latent_factory(run: Path) -> MorphFactory:
    recipe, _ = open_run(run)
    assert isinstance(recipe, WganRecipe)
    return lambda a, b: {"WGAN-GP": LatentMorph(recipe, a, b)}


PRESETS[PRESET] = WganRecipe
