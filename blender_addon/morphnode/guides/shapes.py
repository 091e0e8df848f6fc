"""The shapes of a guide, and how each pairs its outline in A with its outline in B.

curve: any two polylines, paired by arc length.
polyline: two polylines with equal vertex counts. Vertices meet, and each segment stays straight.
ellipse: four points in order around it, at the ends of two conjugate diameters. An affine transform of
    those points is the same transform of the ellipse, so crops, flips and tracking need no special case.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import MorphError
from ..core.sampling import Array
from .curves import CURVE_SPACING, MAX_PAIRS_PER_CURVE, measure_arc_lengths, pair_curves, simplify_polyline

Shape = Literal["curve", "polyline", "ellipse"]
SHAPES: tuple[Shape, ...] = ("curve", "polyline", "ellipse")
ELLIPSE_POINT_COUNT = 4
ELLIPSE_OUTLINE_POINT_COUNT = 96
MIN_PAIRS_PER_ELLIPSE = 12
# A vertex this near to the segment between its neighbors is redundant. In canvas units.
COLLINEAR_TOLERANCE = 5e-4


def make_ellipse(center: ArrayLike, radii: ArrayLike, angle: float = 0.0) -> Array:
    """Return the (4, 2) points of an ellipse. `angle` turns the axis of `radii[0]` clockwise, in radians."""
    center, radii = np.asarray(center, np.float64), np.asarray(radii, np.float64)
    if not (center.shape == radii.shape == (2,) and np.isfinite([*center, *radii, angle]).all()):
        raise MorphError("An ellipse needs a center (x, y), two radii and an angle, all finite.")
    if radii.min() <= 0:
        raise MorphError(f"An ellipse's radii must be above 0, not {radii.tolist()}.")
    axes = radii[:, None] * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.concatenate([center + axes, center - axes])


def sample_ellipse(points: Array, sample_count: int) -> Array:
    """Return (sample_count, D) points on the ellipse that fits `points` (4, D) best, from the first."""
    angles = np.linspace(0, 2 * np.pi, sample_count, endpoint=False)
    return np.asarray(points.mean(axis=0) + np.c_[np.cos(angles), np.sin(angles)] @ _get_semi_axes(points))


def compute_outline(points: Array, shape: Shape) -> Array:
    """Return the polyline (K, D) that the guide `points` (P, D) describe. It is linear in `points`."""
    return sample_ellipse(points, ELLIPSE_OUTLINE_POINT_COUNT) if shape == "ellipse" else points


def pair_outlines(points_a: Array, points_b: Array, shape: Shape, closed: bool) -> list[Array]:
    """Return (K, 2, 2) point pairs in canvas units: one array for each segment of a polyline, or else one."""
    if shape == "polyline":
        return _pair_segments(np.stack([points_a, points_b], axis=1), closed)
    if shape == "ellipse":
        return [_pair_ellipses(points_a, points_b)]
    return [pair_curves(points_a, points_b, closed)]


def _pair_segments(vertex_pairs: Array, closed: bool) -> list[Array]:
    """Sample `vertex_pairs` (P, 2, 2). Each segment has its start, and the last open one also its end."""
    vertices = np.concatenate([vertex_pairs, vertex_pairs[:1]]) if closed else vertex_pairs
    vertices = vertices[simplify_polyline(vertices.reshape(-1, 4), COLLINEAR_TOLERANCE)]
    lengths = np.linalg.norm(np.diff(vertices, axis=0), axis=-1).max(axis=1)
    spacing = max(CURVE_SPACING, lengths.sum() / MAX_PAIRS_PER_CURVE)
    segments = [
        np.linspace(start, end, max(int(np.ceil(length / spacing)), 1), endpoint=False)
        for start, end, length in zip(vertices, vertices[1:], lengths, strict=False)
    ]
    if not closed:
        segments[-1] = np.concatenate([segments[-1], vertices[-1:]])
    return segments


def _pair_ellipses(points_a: Array, points_b: Array) -> Array:
    """Pair equal angles. Opposite windings, as after a flip, would collapse, so they get no rotation."""
    axes_a, axes_b = _get_semi_axes(points_a), _get_semi_axes(points_b)
    if np.linalg.det(axes_a) * np.linalg.det(axes_b) < 0:
        # The orthogonal Procrustes solution. It is a reflection, and leaves B's outline as it is.
        left, _, right = np.linalg.svd(axes_a @ axes_b.T)
        axes_b = left @ right @ axes_b
        points_b = points_b.mean(axis=0) + np.concatenate([axes_b, -axes_b])
    outlines = (compute_outline(points, "ellipse") for points in (points_a, points_b))
    perimeter = max(measure_arc_lengths(outline, closed=True)[1][-1] for outline in outlines)
    count = int(np.clip(np.ceil(perimeter / CURVE_SPACING), MIN_PAIRS_PER_ELLIPSE, MAX_PAIRS_PER_CURVE))
    return np.stack([sample_ellipse(points_a, count), sample_ellipse(points_b, count)], axis=1)


def _get_semi_axes(points: Array) -> Array:
    """Return the two conjugate semi-diameters of an ellipse's `points` (4, D), as rows."""
    return (points[:2] - points[2:]) / 2
