"""Guides on a solution: the layers that they act on, and their correspondences. All is in canvas units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.sampling import Array
from ..frame.fields import TwoWayField
from ..frame.solution import Solution
from ..frame.track import MattedLayer, find_top_layers, track_points
from ..guides.constraints import Constraints
from ..guides.curves import CURVE_SPACING
from ..guides.snapping import build_sample_basis
from ..guides.types import Side

# The weight of a sample that is not on the layer under most of its outline, such as a line's overshoot.
OTHER_LAYER_WEIGHT = 0.01


def assign_guides_to_layers(
    layers: Sequence[MattedLayer], guides: Constraints | None
) -> dict[int, Constraints]:
    """Return, by index into `layers`, the guides of each layer that has any."""
    return {} if guides is None else guides.split_by_layer(find_top_layers(layers, guides.point_pairs[:, 0]))


def find_correspondences(solution: Solution, points: Array, side: Side) -> Array:
    """Return the positions (P, 2) on the other side to which `solution` maps `points` (P, 2) of `side`."""
    return np.clip(track_points(_orient_solution(solution, side), points, 1.0), 0, 1)


def propose_control_points(
    solution: Solution, side: Side, control_points: Array, basis: Array, closed: bool
) -> Array:
    """Return the (P, 2) control points on the other side whose outline fits the correspondences best.

    The outline on `side` is `basis @ control_points`, as in `guides.snapping`.
    """
    if len(control_points) == 1:
        return find_correspondences(solution, control_points, side)
    basis = build_sample_basis(basis, control_points, closed, CURVE_SPACING)
    samples = basis @ control_points
    solution = _orient_solution(solution, side)
    layer_indices = find_top_layers(solution.layers, samples)
    weights = np.where(layer_indices == np.bincount(layer_indices).argmax(), 1, OTHER_LAYER_WEIGHT)[:, None]
    displacements = track_points(solution, samples, 1.0) - samples
    return np.asarray(
        control_points + np.linalg.lstsq(basis * weights, displacements * weights, rcond=1e-6)[0]
    )


def _orient_solution(solution: Solution, side: Side) -> Solution:
    """Return `solution` with `side` as its A, as far as tracking points needs it."""
    if side == "a":
        return solution
    swapped_layers = tuple(
        replace(
            layer,
            field=TwoWayField(layer.field[..., [2, 3, 0, 1]]),
            mattes=None if layer.mattes is None else layer.mattes[..., ::-1],
        )
        for layer in solution.layers
    )
    return replace(solution, layers=swapped_layers)
