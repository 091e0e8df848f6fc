"""Layers and image filters that several networks and losses share. Tensors are (N, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_CONTRAST = 4e-3


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        nn.init.kaiming_normal_(self.first.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.second(F.relu(self.first(x))))


def make_conv_relu(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=(kernel_size - 1) // 2)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def make_zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    """Return a zero-initialized 3x3 output layer."""
    conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
    nn.init.zeros_(conv.weight)
    return conv


def upsample_2x(x: Tensor) -> Tensor:
    # Autocast would run this in float32 on CUDA, at twice the memory traffic.
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(x, scale_factor=2.0, mode="bilinear")


def downsample_to(x: Tensor, size: int) -> Tensor:
    """Average-pool square maps to `size` a side, which must divide their side."""
    factor = x.shape[-1] // size
    return F.avg_pool2d(x, factor) if factor > 1 else x


def swap_halves(pairs: Tensor) -> Tensor:
    """Swap A and B in a pair batch: 2N items, every A followed by every B."""
    a, b = pairs.chunk(2)
    return torch.cat([b, a])


def compute_gradients(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the central differences along x and along y, per pixel."""
    x = F.pad(x, (1, 1, 1, 1), mode="replicate")
    return (x[..., 1:-1, 2:] - x[..., 1:-1, :-2]) / 2, (x[..., 2:, 1:-1] - x[..., :-2, 1:-1]) / 2


def gaussian_blur(x: Tensor, sigma: float) -> Tensor:
    """Blur square maps, with `sigma` in pixels. Two matrix products are much faster than pooling."""
    positions = torch.arange(x.shape[-1], device=x.device, dtype=torch.float32)
    distances = (positions[:, None] - positions) / sigma
    weights = torch.exp(-0.5 * distances.square().clamp(max=50)) * (distances.abs() < 3)
    weights = weights / weights.sum(1, keepdim=True)
    with torch.autocast(x.device.type, enabled=False):
        return weights @ x @ weights.T


def compute_local_contrast(images: Tensor, sigma: float) -> Tensor:
    """Return the RMS of the high-pass gray image in a window of `sigma` pixels, as (N, 1, H, W).

    A flat image gives `MIN_CONTRAST`, which keeps ratios finite.
    """
    gray = images[:, :3].mean(1, keepdim=True)
    return (gaussian_blur((gray - gaussian_blur(gray, 1.2)).square(), sigma) + MIN_CONTRAST**2).sqrt()
