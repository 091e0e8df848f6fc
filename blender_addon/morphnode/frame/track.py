"""Forward mapping of points from A through the morph. Points are (x, y) in canvas units."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array, gaussian_blur, get_pixel_grid, sample_bilinear
from . import formula
from .formula import TimeOffsets
from .maps import ZERO_TIME_OFFSETS, evaluate_displacement, get_remapped_time
from .matting import FRINGE_LEVEL
from .operations import NUMPY_OPS
from .solution import Layer, LayerRole, Solution

# The blur that dilates a matte, in canvas units, so that a point on an outline belongs to the subject.
OUTLINE_SIGMA = 0.018
FIXED_POINT_ITERATIONS = 10
NEWTON_ITERATIONS = 12
# A residual far below the precision of a float32 field, in canvas units.
CONVERGED_RESIDUAL = 1e-10
LINE_SEARCH_STEPS = 6
AFFINE_GRID_SIZE = 8


class MattedLayer(Protocol):
    """A `Layer`, or the solver's plan for one."""

    @property
    def role(self) -> LayerRole: ...
    @property
    def mattes(self) -> Array | None: ...


def track_points(
    solution: Solution, points: Array, time: float, time_offsets: TimeOffsets = ZERO_TIME_OFFSETS
) -> Array:
    """Return the (K, 2) positions at `time` of `points` (K, 2) in A. Each moves with its top layer.

    A `time` below 0 or above 1 is extrapolated.
    """
    positions = np.empty(points.shape)
    layer_indices = find_top_layers(solution.layers, points)
    t = get_remapped_time(solution, time)
    for index in np.unique(layer_indices):
        on_layer = layer_indices == index
        layer = solution.layers[index]
        positions[on_layer] = _track_on_layer(layer, points[on_layer], t, time_offsets)
        if (displacement := evaluate_displacement(layer, time)) is not None:
            positions[on_layer] += sample_bilinear(displacement, positions[on_layer])
    return positions


def find_top_layers(layers: Sequence[MattedLayer], points: Array) -> NDArray[np.intp]:
    """Return the (K,) index of the top layer at `points` (K, 2) in A. A backdrop is never returned."""
    layer_indices = np.full(len(points), layers[0].role is LayerRole.BACKDROP, np.intp)
    for index, mattes in enumerate(layer.mattes for layer in layers):
        if mattes is not None:
            # A plan has no fringe yet, and must give a guide the same layer as its solution does.
            alpha = mattes[..., :1] * (mattes[..., :1] > FRINGE_LEVEL)
            blurred = gaussian_blur(alpha, OUTLINE_SIGMA)
            dilated_alpha = sample_bilinear(blurred, points)[:, 0] * 8
            layer_indices[np.maximum(dilated_alpha, sample_bilinear(mattes, points)[:, 0]) > 0.5] = index
    return layer_indices


def _track_on_layer(layer: Layer, points: Array, t: Array, time_offsets: TimeOffsets) -> Array:
    field_scale = 0.5 if layer.halfway else t
    content_offset, _ = formula.sample_time_offsets(NUMPY_OPS, layer.field, field_scale, *time_offsets)
    local_time = formula.apply_time_offset(NUMPY_OPS, t, content_offset)
    to_a = formula.compute_source_offsets(NUMPY_OPS, layer.field, local_time, halfway=layer.halfway)[..., :2]
    if not layer.halfway:
        return invert_displacement(points, to_a)
    return points - sample_bilinear(to_a, invert_displacement(points, layer.field[..., :2] / 2))


def invert_displacement(targets: Array, displacement: Array) -> Array:
    """Return the (K, 2) points `p` with `p + displacement(p) = targets`. `displacement` is (N, N, 2).

    Fixed-point iteration gives the initial estimate for Newton's method with a line search.
    """
    targets = targets.astype(np.float64)
    size = len(displacement)
    half_pixel_steps = np.eye(2) * 0.5 / size
    step_lengths = 0.5 ** np.arange(LINE_SEARCH_STEPS)[:, None, None]

    def compute_residual(points: Array) -> Array:
        return points + sample_bilinear(displacement, points) - targets

    def select_best(candidates: Array) -> Array:
        best = np.linalg.norm(compute_residual(candidates), axis=-1).argmin(axis=0)
        return np.asarray(candidates[best, np.arange(len(targets))])

    points: Array = targets
    for _ in range(FIXED_POINT_ITERATIONS):
        points = points - 0.5 * compute_residual(points)
    # Those steps diverge under a large rotation, which the warp's best affine fit inverts.
    grid = get_pixel_grid(AFFINE_GRID_SIZE).reshape(-1, 2)
    sources = np.c_[grid + sample_bilinear(displacement, grid), np.ones(len(grid))]
    affine_points = np.c_[targets, np.ones(len(targets))] @ np.linalg.lstsq(sources, grid, rcond=None)[0]
    points = select_best(np.stack([points, affine_points]))
    for _ in range(NEWTON_ITERATIONS):
        residual = compute_residual(points)
        if np.abs(residual).max(initial=0) < CONVERGED_RESIDUAL:
            break
        derivatives = [
            (compute_residual(points + step) - compute_residual(points - step)) * size
            for step in half_pixel_steps
        ]
        jacobian = np.stack(derivatives, axis=-1) + 1e-6 * np.eye(2)
        newton_step = np.linalg.solve(jacobian, residual[..., None])[..., 0]
        points = select_best(np.concatenate([points - step_lengths * newton_step, points[None]]))
    return points
