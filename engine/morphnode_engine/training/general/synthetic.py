"""Synthetic pairs made from one image, so that the ground truth is known."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.blocks import downsample_to, gaussian_blur, upsample_2x
from morphnode_engine.networks.images import warp_images
from morphnode_engine.training.general.augmentation import composite_over, repeat_for_pair
from morphnode_engine.training.general.random_tensors import (
    make_centered_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_noise,
    sample_uniform,
)


def make_warped_pairs(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Warp each of `images` (N, 4, 2S, 2S) in two random ways.

    Return the pair batch, an approximate halfway field (N, 2, S, S) that imitates a coarse fit, and the true
    offsets (2N, 2, S, S) at which each item samples its source.
    """
    half_size = downsample_to(images, images.shape[-1] // 2)
    coarse_field = sample_noise(half_size, 2, 3) * sample_uniform(half_size, 0, 0.04)
    amplitude = repeat_for_pair(sample_log_uniform(half_size, 5e-4, 0.016))
    residual = sum(
        sample_noise(repeat_for_pair(half_size), 2, knot_count) * sample_uniform(amplitude, 0, 9 / knot_count)
        for knot_count in (5, 10, 20)
    )
    offsets = torch.cat([coarse_field, -coarse_field]) + amplitude * residual
    pairs = warp_images(repeat_for_pair(images), upsample_2x(offsets))
    return _add_blur_and_occluders(pairs), coarse_field, offsets


def apply_random_mattes(pairs: Tensor, offsets: Tensor, has_silhouette: Tensor) -> Tensor:
    """Matte most of the photographs from `make_warped_pairs`, to imitate a solve's subject layer.

    A pair's two mattes differ slightly, as automatic ones do, while the true field still follows the image.
    """
    a = pairs[: len(has_silhouette)]
    radial_falloff = 1.6 - 5 * make_centered_grid(a).square().sum(0).sqrt()
    level_set = repeat_for_pair(radial_falloff + 0.4 * sample_noise(a, 1, 5) + 0.12 * sample_noise(a, 1, 12))
    matte_noise = sample_noise(pairs, 1, 7) * repeat_for_pair(sample_log_uniform(a, 0.01, 0.25))
    matte = (20 * (warp_images(level_set, upsample_2x(offsets)) + matte_noise) + 0.5).clamp(0, 1)
    is_matted = ~has_silhouette & sample_bernoulli(has_silhouette, 0.7)
    return torch.where(repeat_for_pair(is_matted), pairs * matte, pairs)


def make_degraded_pairs(images: Tensor) -> Tensor:
    """Return a pair batch with complementary blur and opposite tints, whose best blend is `images`."""
    pairs = repeat_for_pair(images)
    alpha = pairs[:, 3:]
    region_noise = sample_noise(images, 1, 6)
    blur_mask = (4 * torch.cat([region_noise, -region_noise]) - 2).clamp(0, 1)
    blurred = gaussian_blur(warp_images(pairs, sample_noise(pairs, 2, 8) * 0.012), 2)
    degraded = torch.lerp(pairs[:, :3], blurred[:, :3] / blurred[:, 3:].clamp_min(1e-2) * alpha, blur_mask)
    tint = sample_uniform(images, -0.1, 0.1, channels=3)
    color = (degraded * (1 + torch.cat([tint, -tint]))).minimum(alpha)
    return torch.cat([color, alpha], dim=1)


def _add_blur_and_occluders(pairs: Tensor) -> Tensor:
    """Blur some images and paste patches on some, since real pairs never agree in every detail."""
    alpha = pairs[:, 3:]
    blurred = F.interpolate(downsample_to(pairs, pairs.shape[-1] // 4), pairs.shape[-1], mode="bilinear")
    blur_weight = sample_uniform(pairs) * sample_bernoulli(pairs, 0.4)
    color = torch.lerp(pairs[:, :3], blurred[:, :3].minimum(alpha), blur_weight)
    pairs = torch.cat([color, alpha], dim=1)
    occluder_mask = (
        (12 * (sample_noise(pairs, 1, 8) - 1.2)).clamp(0, 1) * sample_bernoulli(pairs, 0.4) * alpha
    )
    return composite_over(pairs.roll(1, 0).flip(2) * occluder_mask, pairs)
