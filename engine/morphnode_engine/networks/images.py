"""Operations on batches of network images."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The gray level behind transparent pixels. A white or a black cut-out stays visible on it.
BACKDROP_LEVEL = 0.6


def composite_over_white(images: Tensor) -> Tensor:
    """Convert (N, 4, H, W) images to the (N, 3, H, W) RGB that a viewer shows on white."""
    return images[:, :3] + (1 - images[:, 3:])


def composite_over_gray(images: Tensor) -> Tensor:
    """Convert (N, 4, H, W) images to (N, 3, H, W) RGB over `BACKDROP_LEVEL`."""
    return images[:, :3] + BACKDROP_LEVEL * (1 - images[:, 3:])


def to_signed_range(images: Tensor) -> Tensor:
    """Rescale from 0..1 to -1..1, in the channels-last layout in which convolutions run fastest."""
    return (2 * images - 1).contiguous(memory_format=torch.channels_last)


def warp_images(images: Tensor, offsets: Tensor) -> Tensor:
    """Sample `images` (N, C, H, W) at each pixel plus `offsets` (N, 2, h, w), which are in canvas units.

    The result is (N, C, h, w). Sampling is bilinear, and the border is replicated.
    """
    height, width = offsets.shape[-2:]
    x = (torch.arange(width, device=offsets.device) + 0.5) / width + offsets[:, 0]
    y = (torch.arange(height, device=offsets.device)[:, None] + 0.5) / height + offsets[:, 1]
    # Clamping equals border padding, which Apple GPUs lack.
    x = x.clamp(0.5 / images.shape[-1], 1 - 0.5 / images.shape[-1])
    y = y.clamp(0.5 / images.shape[-2], 1 - 0.5 / images.shape[-2])
    return F.grid_sample(images, 2 * torch.stack([x, y], dim=-1) - 1, align_corners=False)
