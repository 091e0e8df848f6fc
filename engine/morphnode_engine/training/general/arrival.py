"""Target arrival times for unmatched parts, which should grow opaquely outward from the shared body."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.blocks import gaussian_blur, swap_halves
from morphnode_engine.networks.neckline import FRONT_TIME_MARGIN

# The slope of the blend weight over style time: the front passes a point in 1 / FRONT_SLOPE of the morph.
FRONT_SLOPE = 6.0


@torch.no_grad()
def compute_arrival_times(alphas: Tensor) -> tuple[Tensor, Tensor]:
    """For a pair batch of halfway `alphas` (2N, 1, S, S), return two (N, 1, S, S) maps.

    The first is the style time at which each pixel turns to B. The second is the alphas' absolute difference.
    """
    masks = (alphas > 0.5).float()
    unmatched = masks * (1 - swap_halves(masks))
    distance = _compute_distance_transform(swap_halves(masks), max_distance=alphas.shape[-1] // 4)
    # A part's length is its greatest distance from the other mask, propagated a short way along the part.
    length = distance * unmatched
    for _ in range(alphas.shape[-1] // 12):
        length = _dilate_square(length) * unmatched
    length = gaussian_blur(length, 2) / gaussian_blur(unmatched, 2).clamp_min(1e-3)
    position_a, position_b = ((distance - 0.5) / length.clamp_min(1)).clamp(0, 1).chunk(2)
    alpha_a, alpha_b = alphas.chunk(2)
    arrival = torch.where(alpha_b > alpha_a, position_b, 1 - position_a)
    return FRONT_TIME_MARGIN + (1 - 2 * FRONT_TIME_MARGIN) * arrival, (alpha_a - alpha_b).abs()


def _compute_distance_transform(mask: Tensor, max_distance: int) -> Tensor:
    """Return each pixel's approximate distance from `mask`, in pixels."""
    distance = 1 - mask
    for step in range(max_distance):
        # Alternating squares and crosses grow an octagon, which approximates a disk.
        mask = _dilate_square(mask) if step % 2 else _dilate_cross(mask)
        distance = distance + 1 - mask
    return distance


def _dilate_square(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, 1, 1)


def _dilate_cross(x: Tensor) -> Tensor:
    return torch.maximum(F.max_pool2d(x, (1, 3), 1, (0, 1)), F.max_pool2d(x, (3, 1), 1, (1, 0)))
