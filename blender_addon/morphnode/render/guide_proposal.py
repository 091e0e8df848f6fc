"""Completing a guide that is given in one image, in that image's own pixels."""

from dataclasses import replace

import numpy as np

from ..core.errors import MorphError
from ..core.sampling import Array
from ..frame.solution import Solution
from ..guides.shapes import compute_outline
from ..guides.snapping import PARTNER_RADIUS_FRACTION, snap_control_points
from ..guides.types import SIDES, GuidePair, Side
from ..solve.guide_mapping import propose_control_points
from .plates import Plate

# Fitting solves a dense system with two unknowns for each point.
MAX_PROPOSED_POINTS = 200


def propose_guide(
    solution: Solution, plates: dict[Side, Plate], pair: GuidePair, side: Side, snap_radius: float
) -> GuidePair:
    """Return `pair` with its points on `side` kept, and those on the other side proposed by `solution`.

    A `snap_radius` above 0, in pixels of the frame, snaps both outlines to their nearest edges.
    """
    if side not in SIDES:
        raise MorphError(f'The side must be "a" or "b", not {side!r}.')
    if not 0 <= snap_radius < np.inf:
        raise MorphError(f"snap_radius must be 0 or more pixels, not {snap_radius}.")
    points = plates[side].to_canvas(pair.get_points(side))
    if len(points) > MAX_PROPOSED_POINTS:
        raise MorphError(
            f"A guide to propose has {len(points)} points, and the limit is {MAX_PROPOSED_POINTS}."
        )
    basis = compute_outline(np.eye(len(points)), pair.shape)

    def snap_points(plate: Plate, canvas_points: Array, radius: float) -> Array:
        if not radius or len(canvas_points) == 1:
            return canvas_points
        size = np.array(plate.size)
        return snap_control_points(plate.pixels, canvas_points * size, basis, pair.closed, radius) / size

    other_side: Side = "b" if side == "a" else "a"
    points = snap_points(plates[side], points, snap_radius)
    proposed = propose_control_points(solution, side, points, basis, pair.closed)
    proposed = snap_points(plates[other_side], proposed, snap_radius * PARTNER_RADIUS_FRACTION)
    points_by_side = {side: points, other_side: proposed}
    a, b = (plates[name].to_source_pixels(points_by_side[name]) for name in SIDES)
    return replace(pair, a=a, b=b)
