"""Where two necklines differ, and when a boundary that moves from one to the other passes each pixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from morphnode_engine.networks.blocks import gaussian_blur

# The slope of the blend weight over style time: the front passes a point in 1 / NECKLINE_SLOPE of the morph.
NECKLINE_SLOPE = 16.0
# A front starts this long after time 0, and stops this long before time 1.
FRONT_TIME_MARGIN = 0.15
# In pixels. Gaussians with these widths, weighted by their inverse, sum to an inverse-distance kernel.
DISTANCE_SIGMAS = (1, 2, 4, 8, 16)
FEATHER_SIGMA = 4
HEAD_SIGMA = 20


class Neckline(NamedTuple):
    """Maps (N, 1, S, S) on the halfway grid."""

    arrival: Tensor
    """The style time at which each pixel turns from A to B."""
    unmatched: Tensor
    """1 where only one image shows skin, below skin that both show. Elsewhere it is 0."""
    feather: Tensor
    """From 0 to 1 around `unmatched`. It hides the step from two mixed skin tones to one."""


def compute_neckline(a: Tensor, b: Tensor, skin: Tensor) -> Neckline:
    """Compare halfway images (N, 4, S, S), given their pair batch of `skin` probabilities (2N, 1, S, S)."""
    # A doubtful pixel counts as skin, since a false hole in a neck shows more than a missed collar.
    skin_a, skin_b = (4 * skin - 0.6).clamp(0, 1).chunk(2)
    shared_alpha = torch.minimum(a[:, 3:], b[:, 3:])
    shared = torch.cat([skin_a * skin_b, (1 - skin_a) * (1 - skin_b)], dim=1).square() * shared_alpha
    proximity = torch.stack([gaussian_blur(shared, sigma) / sigma for sigma in DISTANCE_SIGMAS]).sum(0)
    # The proximity is under 2. Its squared logarithm approximates a distance, so the front moves evenly.
    skin_distance, cloth_distance = (-(proximity / 2 + 1e-4).log()).square().chunk(2, dim=1)
    position = (skin_distance - cloth_distance) / (skin_distance + cloth_distance)

    # A hairline looks cut and pasted as a front, so only the region below the head gets one.
    y = torch.arange(skin.shape[-1], device=skin.device)[:, None] / HEAD_SIGMA
    moments = torch.cat([shared[:, :1] * y**power for power in range(3)], dim=1)
    mass, first_moment, second_moment = gaussian_blur(moments, HEAD_SIGMA).chunk(3, dim=1)
    mean_y = first_moment / (mass + 1e-5)
    deviation = (second_moment / (mass + 1e-5) - mean_y.square()).clamp_min(1e-2).sqrt()
    is_below_head = (2.5 * (y - mean_y) / deviation - 0.6).clamp(0, 1) * (200 * mass).clamp(max=1)

    change = (skin_b - skin_a) * shared_alpha * is_below_head
    narrow_change, wide_change = gaussian_blur(change, 1), gaussian_blur(change, FEATHER_SIGMA)
    direction = (40 * (narrow_change + wide_change)).clamp(-1, 1)
    return Neckline(
        arrival=0.5 + (0.5 - FRONT_TIME_MARGIN) * direction * position,
        unmatched=(3 * narrow_change.abs() - 0.6).clamp(0, 1),
        feather=(2.5 * wide_change.abs()).clamp(max=1),
    )
