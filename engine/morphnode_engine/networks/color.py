"""Differentiable sRGB conversions of premultiplied (N, 4, H, W) batches, as in `morphnode.core.color`."""

import torch
from torch import Tensor


def decode_srgb(images: Tensor) -> Tensor:
    """Convert network images to linear RGB."""
    color, alpha = _unpremultiply_images(images)
    curve = ((color.clamp_min(0.04045) + 0.055) / 1.055) ** 2.4
    return torch.cat([torch.where(color <= 0.04045, color / 12.92, curve) * alpha, alpha], dim=1)


def encode_srgb(linear_images: Tensor) -> Tensor:
    """Convert linear RGB to network images."""
    color, alpha = _unpremultiply_images(linear_images)
    curve = 1.055 * color.clamp_min(0.0031308) ** (1 / 2.4) - 0.055
    return torch.cat([torch.where(color <= 0.0031308, color * 12.92, curve) * alpha, alpha], dim=1)


def _unpremultiply_images(images: Tensor) -> tuple[Tensor, Tensor]:
    alpha = images[:, 3:]
    return (images[:, :3] / alpha.clamp_min(1e-2)).clamp(0, 1), alpha
