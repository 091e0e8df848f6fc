"""Detecting and removing foldovers: cells whose Jacobian determinant is near zero or negative."""

from typing import TypeVar, cast

import numpy as np

from ...core.sampling import Array, gaussian_blur, lerp

# A cell that shrinks below this fraction of its area is not inverted yet, but looks torn.
MIN_JACOBIAN = 0.03
# A halfway field is applied with both signs.
BOTH_SIGNS = (-1, 1)
# The blur grows by this factor at each iteration.
BLUR_GROWTH = 1.08

Displacement = TypeVar("Displacement", bound=Array)


def detect_foldovers(displacement: Array, signs: tuple[int, ...] = BOTH_SIGNS) -> Array:
    """Return (n, n, 1), 1 where `p + sign * displacement(p)` collapses or inverts a cell."""
    size = len(displacement)
    x, y = displacement[..., 0] * size, displacement[..., 1] * size
    xx, yx = np.diff(x, axis=1), np.diff(y, axis=1)
    xy, yy = np.diff(x, axis=0), np.diff(y, axis=0)
    is_folded = np.zeros((size, size), bool)
    # A bilinear cell's Jacobian is least at a corner, and two opposite corners catch nearly every case.
    for corner in (slice(None, -1), slice(1, None)):
        trace = xx[corner] + yy[:, corner]
        determinant = xx[corner] * yy[:, corner] - yx[corner] * xy[:, corner]
        min_trace = -np.abs(trace) if signs == BOTH_SIGNS else signs[0] * trace
        is_folded[corner, corner] |= (1 + min_trace + determinant < MIN_JACOBIAN) | (min_trace < -2)
    return is_folded[..., None].astype(np.float32)


def remove_foldovers(
    displacement: Displacement, signs: tuple[int, ...] = BOTH_SIGNS, permitted: Array | None = None
) -> Displacement:
    """Blur `displacement` (n, n, 2) around its foldovers, with a growing radius, until none is left.

    Those at or beside the cells where `permitted` (n, n, 1) is 1 stay.
    """
    result: Array = displacement
    is_forbidden = True if permitted is None else gaussian_blur(permitted, 1 / len(result)) == 0
    for iteration in range(100):
        foldovers = detect_foldovers(result, signs) * is_forbidden
        if not foldovers.any():
            break
        sigma = round(BLUR_GROWTH**iteration) / len(result)
        proximity = gaussian_blur(foldovers, sigma)
        weight = np.minimum(proximity / proximity[foldovers > 0].min(), 1)
        result = lerp(result, gaussian_blur(result, sigma), np.dstack([weight, weight]))
    return cast(Displacement, result)
