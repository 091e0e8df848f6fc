"""Arrival times: a front hides or reveals what retraction leaves of an unshared part, so nothing fades."""

from typing import NamedTuple

import numpy as np

from ...core.morphology import BinaryMask, blur_mask, dilate_mask, find_components, label_components
from ...core.sampling import Array, get_pixel_grid, sample_bilinear
from ...frame.fields import TwoWayField
from ..config import DEFAULT_CONFIG
from ..config.blending import BlendingConfig
from ..filters import average_within

# A part grows during this fraction of the morph, which is centered on the midpoint.
GROWTH_DURATION = 0.76
# The least slope of the front's transition in time. A long part's front is one pixel of the field wide.
MIN_FRONT_RATE = 12.0
# A part's schedule extends over this length into the body, and over its own loose hair.
SEAM_SIGMA = 0.014


class _Growth(NamedTuple):
    """The schedule of one image's unshared parts, as (N, N) maps that extend beyond them.

    progress: from 0 at a part's root to 1 at its tip.
    length: from root to tip, in pixels.
    proximity: falls from about 1 in a part.
    strength: from 0 to 1, how much the schedule replaces the generator's blend weight.
    """

    progress: Array
    length: Array
    proximity: Array
    strength: Array


def compute_arrival_map(
    source_alphas: Array,
    field: TwoWayField,
    config: BlendingConfig = DEFAULT_CONFIG.blending,
    shrinkage: Array | None = None,
) -> Array:
    """Return a `Layer`'s (N, N, 4) `arrival_map`, for A's and B's `source_alphas` (M, M, 2) under `field`.

    `shrinkage` is the `Retraction`'s. The further `field` shrinks a part, the longer that part stays whole.
    """
    size = len(field)
    shrinkage = np.zeros_like(field[..., :2]) if shrinkage is None else shrinkage
    points = get_pixel_grid(size) + field[..., :2] / 2, get_pixel_grid(size) + field[..., 2:] / 2
    alphas = [sample_bilinear(source_alphas, points[side])[..., side] for side in (0, 1)]
    is_outside = [np.abs(side_points - 0.5).max(axis=-1) > 0.5 for side_points in points]
    # Beyond its border, an image is assumed to continue as the other does.
    a, b = (np.where(is_outside[side], alphas[side] * alphas[1 - side], alphas[side]) for side in (0, 1))
    is_truncated = (is_outside[0] & (alphas[0] > 0.5)) | (is_outside[1] & (alphas[1] > 0.5))
    body = (a > 0.5) & (b > 0.5)
    if body.sum() <= config.min_shared_fraction * min((a > 0.5).sum(), (b > 0.5).sum()):
        return np.zeros((size, size, 4), np.float32)

    # No blend weight hides a pixel that is opaque on both sides, as where two limbs happen to cross.
    trunk = np.any(find_components(body & ~is_truncated, config.min_shared_fraction) or [body], axis=0)
    islands = body & ~trunk
    growth_a, growth_b = (
        _schedule_growth(alpha > 0.5, trunk, islands, shrinkage[..., side])
        for side, alpha in enumerate((a, b))
    )
    fraction_a = growth_a.proximity / (growth_a.proximity + growth_b.proximity)
    offset = fraction_a * (0.5 - growth_a.progress) + (1 - fraction_a) * (growth_b.progress - 0.5)
    length = fraction_a * growth_a.length + (1 - fraction_a) * growth_b.length
    strength = np.maximum(growth_a.strength, growth_b.strength) * (1 - blur_mask(is_truncated, 1 / size))
    rate = np.maximum(length, MIN_FRONT_RATE)
    channels = [0.5 + GROWTH_DURATION * offset, rate, strength, (b - a) * strength]
    return np.dstack(channels).astype(np.float32)


def _schedule_growth(
    subject: BinaryMask, trunk: BinaryMask, islands: BinaryMask, shrinkage: Array
) -> _Growth:
    """Return the schedule of the pixels of `subject` that the other image lacks. All maps are (N, N).

    Both images cover `trunk` and `islands`. Parts grow from the first, and keep the second attached to it.
    """
    body = trunk | islands
    part = subject & ~body
    pixel = 1 / len(part)
    # A sliver along an outline dissolves. A front across it would draw dashes.
    labels = label_components(part)
    part = np.isin(labels, labels[part & ~dilate_mask(~part, 1.5 * pixel)])
    limbs = part | (subject & dilate_mask(islands, 2 * pixel) & ~trunk)
    distance, length = _compute_geodesic_distances(limbs, islands, trunk, body)
    length = average_within(length[..., None], distance > 0, 2 * pixel)[..., 0]
    # A fragment that does not touch the body would float, so it counts as a tip.
    progress = np.where(distance > 0, np.minimum(distance / (length + 2), 1), 1)
    # The front reaches a part's sides first, which rounds its tip.
    shallowness = np.clip(2 - 2 * blur_mask(part | body, SEAM_SIGMA), 0, 1)
    progress = (progress * (1 + (1 - progress) * shallowness))[..., None]

    narrow, wide = blur_mask(part, pixel), blur_mask(part, SEAM_SIGMA)
    near, far = (average_within(progress, part, sigma)[..., 0] for sigma in (pixel, SEAM_SIGMA))
    is_adjacent = dilate_mask(part, 2 * pixel)
    # Loose hair outlasts no part of the hair that it hangs from.
    beside = np.minimum(far + np.maximum(1 - 4 * wide, 0), 1)
    progress = np.where(is_adjacent, near, beside) * ~body
    # The front has only the area to remove that the field leaves, so it can wait.
    progress *= (1 - average_within(shrinkage[..., None], part, SEAM_SIGMA)[..., 0]) ** 2
    outside_strength = blur_mask(part, 2 * SEAM_SIGMA) / (blur_mask(body, 2 * SEAM_SIGMA) + 0.05)
    strength = np.where(body, 2 * np.maximum(wide, narrow), np.maximum(8 * narrow, outside_strength))
    proximity = narrow + 0.05 * blur_mask(part, 2 * SEAM_SIGMA) + 1e-9
    return _Growth(progress, length * (is_adjacent & ~body), proximity, np.minimum(strength, 1))


def _compute_geodesic_distances(
    part: BinaryMask, anchors: BinaryMask, *sources: BinaryMask
) -> tuple[Array, Array]:
    """Return each pixel's distance through `part`, and the greatest distance that is reachable from it.

    A component of `part` is measured from the first of `sources` that it touches. Both results are in pixels,
    and are 0 in a component that touches none. The distance of `anchors` counts twice in the second result.
    So A's path to one lasts until the midpoint, when B's is complete.
    """
    width = len(part) + 2
    is_unvisited = np.pad(part, 1).ravel()
    distance = np.zeros(width * width, np.float32)
    axial = np.array([-1, 1, -width, width])
    diagonal = np.array([-1 - width, 1 - width, width - 1, width + 1])
    neighbors = np.r_[axial, diagonal]
    fronts = []
    for source in sources:
        front = np.flatnonzero(np.pad(source, 1))
        step = 0
        while len(front):
            # Breadth-first search. Alternating 8- and 4-connectivity approximates a circle by an octagon.
            step += 1
            reached = (front[:, None] + (neighbors if step % 2 else axial)).ravel()
            if not is_unvisited[reached].any():
                reached = (front[:, None] + diagonal).ravel()
            front = np.unique(reached[is_unvisited[reached]])
            is_unvisited[front] = False
            distance[front] = step
            fronts.append(front)
    length = distance * (1 + np.pad(anchors, 1).ravel().astype(np.float32))
    for front in reversed(fronts):
        adjacent = front[:, None] + neighbors
        is_further = distance[adjacent] > distance[front, None]
        length[front] = np.maximum(length[front], (length[adjacent] * is_further).max(axis=1))
    return distance.reshape(width, width)[1:-1, 1:-1], length.reshape(width, width)[1:-1, 1:-1]
