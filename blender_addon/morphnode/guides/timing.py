"""Interpolates the timing of guide pairs into a map of time offsets over A."""

import numpy as np

from ..core.morphology import find_holes
from ..core.sampling import Array, get_pixel_grid
from .curves import compute_curve_distances, resample_curve
from .types import Guides

MAP_SIZE = 64
MAX_CURVE_POINTS = 32
# The distances over which a pair's influence falls from 1 to 0, as fractions of the canvas's shorter side.
FALLOFF_RANGE = (0.04, 0.16)
# The time offset of a pair whose timing is 1, as a fraction of the morph.
MAX_GUIDE_TIME_OFFSET = 0.6


def compute_time_offset_map(guides: Guides, aspect: float) -> Array | None:
    """Return (MAP_SIZE, MAP_SIZE) time offsets, by inverse distance weighting, or None if all would be 0.

    `guides` are in canvas units, and `aspect` is the canvas's width over its height.
    """
    if not any(pair.timing for pair in guides.active_pairs):
        return None
    to_isotropic = np.array([max(aspect, 1), max(1 / aspect, 1)])
    grid = get_pixel_grid(MAP_SIZE) * to_isotropic
    timing_sum, weight_sum, envelope = np.zeros((3, MAP_SIZE, MAP_SIZE))
    for pair in guides.active_pairs:
        curve = pair.compute_outline("a")
        if len(curve) > MAX_CURVE_POINTS:
            curve = resample_curve(curve, MAX_CURVE_POINTS, pair.closed)
        distances = compute_curve_distances(curve * to_isotropic, grid, pair.closed)
        if pair.closed:
            distances[find_holes(distances < to_isotropic.max() / MAP_SIZE)] = 0
        influence = np.interp(distances, FALLOFF_RANGE, (1, 0))
        weight = influence / (distances + 0.01) ** 4
        timing_sum = timing_sum + pair.timing * weight
        weight_sum = weight_sum + weight
        envelope = np.maximum(envelope, influence * influence * (3 - 2 * influence))
    return (MAX_GUIDE_TIME_OFFSET * envelope * timing_sum / (weight_sum + 1e-9)).astype(np.float32)
