"""Random tensors with one sample for each item of a (N, C, S, S) `batch`, created on its device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_uniform(batch: Tensor, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
    """Return (N, channels, 1, 1) values between `low` and `high`."""
    return low + (high - low) * torch.rand(len(batch), channels, 1, 1, device=batch.device)


def sample_log_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return sample_uniform(batch, math.log(low), math.log(high)).exp()


def sample_bernoulli(batch: Tensor, probability: float) -> Tensor:
    return sample_uniform(batch) < probability


def sample_noise(batch: Tensor, channels: int, knot_count: int) -> Tensor:
    """Return smooth (N, channels, S, S) noise of about unit variance, with `knot_count` knots a side."""
    knots = torch.randn(len(batch), channels, knot_count, knot_count, device=batch.device)
    smooth = F.interpolate(knots, min(4 * knot_count, batch.shape[-1]), mode="bicubic")
    return F.interpolate(smooth, batch.shape[-1], mode="bilinear")


def make_centered_grid(batch: Tensor) -> Tensor:
    """Return the pixel centers (2, S, S) in canvas units, relative to the image's center."""
    axis = (torch.arange(batch.shape[-1], device=batch.device) + 0.5) / batch.shape[-1] - 0.5
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"))
