"""Reducing a freehand stroke to a spline's control points and corners. Lengths are in screen pixels."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array
from .curves import align_curve, measure_arc_lengths, resample_curve

SAMPLE_SPACING = 1
MAX_SAMPLE_COUNT = 2000
# A turn is measured between chords of this length, which hides the jitter of a hand.
CHORD_LENGTH = 12
MIN_CORNER_ANGLE = np.radians(40)
# A corner turns as far between those chords as between chords twice as long, and an arc half as far.
MIN_CORNER_SHARPNESS = 0.7
CONTROL_POINT_SPACING = 30
MIN_SEGMENT_COUNTS = {False: 2, True: 6}  # by whether the stroke is closed
MAX_SEGMENT_COUNT = 24
ALIGNMENT_SAMPLE_COUNT = 96
# A corner prefers its partner's corner to a nearer smooth point, by this fraction of the curve's length.
CORNER_PREFERENCE = 0.2


class ControlPoints(NamedTuple):
    """`points` (P, 2), and (P,) whether each is a corner."""

    points: Array
    is_corner: NDArray[np.bool_]


def fit_stroke(stroke: Array, closed: bool) -> ControlPoints:
    """Return a control point on each corner of `stroke` (K, 2), and evenly spaced ones between them."""
    length = measure_arc_lengths(stroke, closed)[1][-1]
    segment_count = np.clip(length / CONTROL_POINT_SPACING, MIN_SEGMENT_COUNTS[closed], MAX_SEGMENT_COUNT)
    corners = _find_corners(stroke, closed)
    breaks = np.r_[corners, corners[0] + 1] if closed and len(corners) else np.r_[0, corners, 1]
    runs = [
        np.linspace(start, end, max(round((end - start) * segment_count), 1), endpoint=False)
        for start, end in pairwise(breaks)
    ]
    fractions = np.concatenate(runs if closed else [*runs, breaks[-1:]])
    return ControlPoints(_sample_stroke(stroke, fractions, closed), np.isin(fractions, corners))


def fit_stroke_to_partner(
    stroke: Array, closed: bool, partner: ControlPoints, expected: Array
) -> ControlPoints:
    """Return a control point on `stroke` (K, 2) for each of `partner`, with corner opposite corner.

    The stroke may start anywhere and run either way: it is aligned with the polyline `expected` (M, 2).
    """
    samples = resample_curve(stroke, ALIGNMENT_SAMPLE_COUNT, closed)
    first, second = (
        np.linalg.norm(samples - point, axis=1).argmin()
        for point in align_curve(samples, expected, closed)[:2]
    )
    is_reversed = (second - first) % len(samples) != 1
    start = first / (len(samples) - (not closed))
    direction = -1 if is_reversed else 1
    corners = np.sort(((_find_corners(stroke, closed) - start) * direction) % 1)
    arc_lengths = measure_arc_lengths(partner.points, closed)[1]
    fractions = arc_lengths[: len(partner.points)] / max(arc_lengths[-1], 1e-9)
    shifts = _match_corners(corners, fractions, partner.is_corner, closed)
    is_corner = np.isin(np.arange(len(fractions)), list(shifts))
    if not closed:
        shifts |= {0: 0.0, len(fractions) - 1: 0.0}
    if indices := sorted(shifts):
        values = [shifts[index] for index in indices]
        fractions = fractions + np.interp(fractions, fractions[indices], values, period=1 if closed else None)
    return ControlPoints(_sample_stroke(stroke, start + direction * fractions, closed), is_corner)


def trim_overlap(stroke: Array) -> Array:
    """Return a closed `stroke` (K, 2) without the part of its end that runs past its start."""
    arc_lengths = measure_arc_lengths(stroke, closed=False)[1]
    distances = np.linalg.norm(stroke - stroke[0], axis=1)
    return stroke[: np.where(arc_lengths > arc_lengths[-1] / 2, distances, np.inf).argmin() + 1]


def _match_corners(
    corners: Array, fractions: Array, is_corner: NDArray[np.bool_], closed: bool
) -> dict[int, float]:
    """Return, by index into `fractions` (P,), the shift that moves that control point onto one of `corners`.

    Both are fractions of a curve's length. The best matches come first, and none may cross an earlier one.
    """
    offsets = corners[:, None] - fractions
    offsets = (offsets + 0.5) % 1 - 0.5 if closed else offsets
    costs = np.abs(offsets) - CORNER_PREFERENCE * is_corner
    if not closed:
        costs[:, [0, -1]] = np.inf
    shifts: dict[int, float] = {}
    while costs.size and np.isfinite(costs.min()):
        corner_index, index = (int(value) for value in np.unravel_index(costs.argmin(), costs.shape))
        shifts[index] = offsets[corner_index, index]
        gaps = fractions - fractions[index]
        shifted_gaps = gaps + offsets - shifts[index]
        costs[(gaps * shifted_gaps <= 0) | (np.abs(shifted_gaps) >= 1)] = np.inf
        costs[corner_index] = np.inf
    return shifts


def _find_corners(stroke: Array, closed: bool) -> Array:
    """Return the fractions of the length of `stroke` (K, 2) at which it turns sharply, in ascending order."""
    length = measure_arc_lengths(stroke, closed)[1][-1]
    sample_count = int(np.clip(length / SAMPLE_SPACING, 2, MAX_SAMPLE_COUNT))
    fractions = np.linspace(0, 1, sample_count, endpoint=not closed)
    chord = CHORD_LENGTH / max(length, CHORD_LENGTH)

    def measure_turns(distance: float) -> Array:
        before, center, after = (
            _sample_stroke(stroke, fractions + step, closed) @ (1, 1j) for step in (-distance, 0, distance)
        )
        return np.abs(np.angle((after - center) * np.conj(center - before)))

    turns = measure_turns(chord)
    is_candidate = (turns > MIN_CORNER_ANGLE) & (turns > MIN_CORNER_SHARPNESS * measure_turns(2 * chord))
    if not closed:  # A hook at an end comes from the press or the release.
        is_candidate &= np.abs(fractions - 0.5) < 0.5 - chord
    corners = []
    while is_candidate.any():
        corners.append(fractions[np.where(is_candidate, turns, 0).argmax()])
        is_candidate &= np.abs((fractions - corners[-1] + 0.5) % 1 - 0.5) > chord
    return np.sort(np.array(corners))


def _sample_stroke(stroke: Array, fractions: Array, closed: bool) -> Array:
    """Return the (M, 2) points at `fractions` (M,) of the length. They wrap around a closed stroke."""
    vertices, arc_lengths = measure_arc_lengths(stroke, closed)
    positions = (fractions % 1 if closed else fractions) * arc_lengths[-1]
    return np.stack([np.interp(positions, arc_lengths, axis) for axis in vertices.T], axis=-1)
