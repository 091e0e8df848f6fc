"""Removing the guides that a crop has cut away. All positions are in canvas units.

The solver would clamp such a guide to the canvas, and so apply it to the wrong feature.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array
from .types import SIDES, GuidePair, Guides

# A curve that is drawn up to the canvas's edge can overshoot it by this much.
CANVAS_MARGIN = 0.02
# How far beyond the canvas a feature may start or end, and still be warped into it.
MAX_ENDPOINT_DISTANCE = 1.0


def crop_guides(guides: Guides) -> Guides:
    """Keep the clicks and links on the canvas, and the parts of the pairs that constrain the warp there."""
    pairs = [part for pair in guides.pairs for part in crop_pair(pair)]
    clicks = [click for click in guides.clicks if is_near_canvas(click.point, CANVAS_MARGIN)]
    links = [
        link
        for link in guides.edits.links
        if all(is_near_canvas(link.get_point(side), CANVAS_MARGIN) for side in SIDES)
    ]
    return Guides(pairs, clicks, edits=replace(guides.edits, links=links))


def crop_pair(pair: GuidePair) -> Iterator[GuidePair]:
    """Yield `pair`, or as open curves the parts of it whose points all satisfy `are_pairs_visible`."""
    samples = np.concatenate(pair.sample_segments())
    is_visible = are_pairs_visible(samples)
    if is_visible.all():
        yield pair
        return
    indices = np.flatnonzero(is_visible)
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
        if len(run):
            yield GuidePair(samples[run, 0], samples[run, 1], timing=pair.timing, muted=pair.muted)


def are_pairs_visible(point_pairs: Array) -> NDArray[np.bool_]:
    """Return (K,): whether each of `point_pairs` (K, 2, 2) is on the canvas at the midpoint of the morph."""
    are_endpoints_near = is_near_canvas(point_pairs, MAX_ENDPOINT_DISTANCE).all(axis=1)
    return is_near_canvas(point_pairs.mean(axis=1), CANVAS_MARGIN) & are_endpoints_near


def is_near_canvas(points: Array, max_distance: float) -> NDArray[np.bool_]:
    """Return (...): whether each of `points` (..., 2) is at most `max_distance` outside the unit square."""
    return np.abs(points - 0.5).max(axis=-1) <= 0.5 + max_distance
