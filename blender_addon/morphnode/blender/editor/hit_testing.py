"""Finding the guide under the pointer. A `pixel` (2,) is a region's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array
from ...guides.curves import compute_curve_distances
from ...guides.types import Side
from ..guides.reading import SplinePair
from .gestures import POINT_HIT_RADIUS
from .panes import Pane
from .state import get_ui_scale

# In pixels at a UI scale of 1.
LINE_HIT_RADIUS = 6
# A press within this multiple of a hit radius is a near miss, which takes the guide too.
NEAR_MISS_FACTOR = 2
# A curve with more control points is a dense polyline from a file, which only moves whole.
MAX_EDITABLE_POINTS = 48


class Hit(NamedTuple):
    """A pair's control point, or with no `point_index` its whole curve."""

    pair_index: int
    point_index: int | None
    is_near_miss: bool = False


def get_editable_points(pair: SplinePair, side: Side) -> Array:
    """Return the (P, 2) control points that are drawn and can be dragged: all of them, or none."""
    points = pair.get_control_points(side)
    return points if len(points) <= MAX_EDITABLE_POINTS else points[:0]


def find_hit(pairs: Sequence[SplinePair], selected_index: int | None, pane: Pane, pixel: Array) -> Hit | None:
    """Return the nearest control point in range, or else the nearest curve, or else a near miss of either.

    Of guides that coincide, the selected one wins.
    """
    point_distances: dict[Hit, float] = {}
    line_distances: dict[Hit, float] = {}
    for index, pair in enumerate(pairs):
        preference = 1.0 if index == selected_index else 0.0  # in pixels
        distances = np.linalg.norm(pane.to_pixels(get_editable_points(pair, pane.side)) - pixel, axis=1)
        if len(distances):
            point_distances[Hit(index, int(distances.argmin()))] = distances.min() - preference
        polyline = pane.to_pixels(pair.get_polyline(pane.side))
        distance = float(compute_curve_distances(polyline, pixel, pair.closed))
        line_distances[Hit(index, None)] = distance - preference
    for factor in (1, NEAR_MISS_FACTOR):
        for candidates, radius in ((point_distances, POINT_HIT_RADIUS), (line_distances, LINE_HIT_RADIUS)):
            nearest = min(candidates, key=candidates.__getitem__, default=None)
            if nearest and candidates[nearest] < factor * radius * get_ui_scale():
                return nearest._replace(is_near_miss=factor > 1)
    return None
