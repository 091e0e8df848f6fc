"""Resampling, pairing and orienting polylines. A curve is (P, 2) points in canvas units."""

from collections.abc import Callable

import numpy as np

from ..core.sampling import Array

# The distance between the point pairs of two curves, in canvas units.
CURVE_SPACING = 0.015
MAX_PAIRS_PER_CURVE = 200


def pair_curves(curve_a: Array, curve_b: Array, closed: bool = False) -> Array:
    """Return (K, 2, 2) pairs of points, in A and in B, at equal fractions of the curves' arc lengths."""
    if len(curve_a) == len(curve_b) == 1:
        return np.stack([curve_a, curve_b], axis=1)
    max_length = max(measure_arc_lengths(curve, closed)[1][-1] for curve in (curve_a, curve_b))
    point_count = int(np.clip(np.ceil(max_length / CURVE_SPACING) + 1, 1, MAX_PAIRS_PER_CURVE))
    return np.stack([resample_curve(curve, point_count, closed) for curve in (curve_a, curve_b)], axis=1)


def resample_curve(curve: Array, point_count: int, closed: bool = False) -> Array:
    """Return (point_count, 2) points, evenly spaced by arc length."""
    vertices, arc_lengths = measure_arc_lengths(curve, closed)
    samples = np.linspace(0, arc_lengths[-1], point_count, endpoint=not closed)
    return np.stack([np.interp(samples, arc_lengths, coordinates) for coordinates in vertices.T], axis=-1)


def align_curve(curve: Array, expected: Array, closed: bool = False) -> Array:
    """Return the points of `curve`, with the direction and start vertex that best match `expected`.

    Translation is ignored, because `expected` comes from a match that may be inaccurate.
    """

    def center_curve(points: Array) -> Array:
        resampled = resample_curve(points, 32, closed)
        return resampled - resampled.mean(axis=0)

    start_indices = range(len(curve) if closed else 1)
    target = center_curve(expected)
    candidates = (
        np.roll(ordered, -start, axis=0) for ordered in (curve, curve[::-1]) for start in start_indices
    )
    return max(candidates, key=lambda candidate: float((center_curve(candidate) * target).sum()))


def compute_curve_distances(curve: Array, points: Array, closed: bool = False) -> Array:
    """Return the distance from each of `points` (..., 2) to `curve`, which may be a single point."""
    vertices = np.concatenate([curve, curve[:1] if closed else curve[-1:]], dtype=float)
    segments = np.diff(vertices, axis=0)
    offsets = points[..., None, :] - vertices[:-1]
    fractions = np.einsum("...sd,sd->...s", offsets, segments) / (np.square(segments).sum(axis=1) + 1e-18)
    offsets -= np.clip(fractions, 0, 1)[..., None] * segments
    return np.asarray(np.sqrt(np.einsum("...d,...d->...", offsets, offsets).min(axis=-1)))


def compute_signed_distances(polygon: Array, points: Array) -> Array:
    """Return the distance from each of `points` (..., 2) to the closed `polygon`, negative inside it."""
    x, y = points[..., 0], points[..., 1]
    winding_numbers = np.zeros(x.shape, int)
    for (start_x, start_y), (end_x, end_y) in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        cross = (end_x - start_x) * (y - start_y) - (end_y - start_y) * (x - start_x)
        winding_numbers += (start_y <= y) & (y < end_y) & (cross > 0)
        winding_numbers -= (end_y <= y) & (y < start_y) & (cross < 0)
    return compute_curve_distances(polygon, points, closed=True) * np.where(winding_numbers, -1, 1)


def simplify_polyline(vertices: Array, tolerance: float) -> list[int]:
    """Return the indices of the `vertices` (P, D) that the Douglas-Peucker algorithm keeps, in order."""
    indices = [0]
    pending = [len(vertices) - 1]
    while pending:
        start, end = indices[-1], pending[-1]
        distances = compute_curve_distances(vertices[[start, end]], vertices[start : end + 1])
        if distances.max() <= tolerance:
            indices.append(pending.pop())
        else:
            # Of near-ties the middle one is taken, so that a zigzag does not take quadratic time.
            farthest = np.flatnonzero(distances >= max(0.99 * float(distances.max()), tolerance))
            pending.append(start + int(farthest[len(farthest) // 2]))
    return indices


def fit_affine(sources: Array, targets: Array) -> Callable[[Array], Array]:
    """Return the least-squares affine map from `sources` (K, 2) to `targets` (K, D), for points (..., 2)."""
    source_mean, target_mean = sources.mean(axis=0), targets.mean(axis=0)
    # Across collinear sources, `rcond` leaves the map constant instead of amplifying their rounding errors.
    matrix = np.linalg.lstsq(sources - source_mean, targets - target_mean, rcond=1e-4)[0]
    return lambda points: (points - source_mean) @ matrix + target_mean


def measure_arc_lengths(curve: Array, closed: bool) -> tuple[Array, Array]:
    """Return the vertices, with the first repeated at the end if `closed`, and the arc length to each."""
    vertices = np.concatenate([curve, curve[:1]]) if closed else curve
    return vertices, np.r_[0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum()]
