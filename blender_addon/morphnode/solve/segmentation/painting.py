"""Editing mattes by hand: brush strokes, grow and feather. Every alpha is (MATTE_SIZE, MATTE_SIZE)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...core.sampling import Array, gaussian_blur, get_pixel_grid, lerp
from ...frame.matting import MATTE_SIZE
from ...frame.solution import MatteMode
from ...guides.curves import compute_curve_distances
from ...guides.layer_edits import MatteEdge, SubjectStroke, parse_length
from ...guides.points import parse_points
from ..plan import Matte
from .instances import add_to_subject, are_editable, find_nearest_subject, merge_alphas, partition_alpha

# A feather's width in standard deviations of its blur, which leaves under 1% at either end.
FEATHER_SIGMA_COUNT = 5


def apply_stroke(subjects: list[Matte], stroke: SubjectStroke) -> list[Matte]:
    """Return `subjects` after `stroke`. It paints the subject nearest to its start, over the others."""
    coverage = rasterize_stroke(stroke)
    erased = [subject._replace(alpha=subject.alpha * (1 - coverage)) for subject in subjects]
    if stroke.remove:
        return erased
    return add_to_subject(erased, find_nearest_subject(subjects, parse_points(stroke.points)[0]), coverage)


def apply_matte_edge(subjects: list[Matte], edge: MatteEdge) -> list[Matte]:
    """Return `subjects` with the edge of their union moved and feathered. Their shared borders stay."""
    if not (subjects and are_editable(subjects) and (np.any(edge.grow) or np.any(edge.feather))):
        return subjects
    alphas = partition_alpha(_adjust_edge(merge_alphas(subjects), edge), subjects)
    # The color key of MatteMode.REFINED would sharpen a feather again.
    return [
        Matte(alpha, MatteMode.PLAIN if np.any(edge.feather) else subject.mode)
        for alpha, subject in zip(alphas, subjects, strict=True)
    ]


def compute_alpha_bound(strokes: Sequence[SubjectStroke], edge: MatteEdge, initial_alpha: float) -> Array:
    """Return what `strokes` and then `edge` make of a constant matte.

    For an `initial_alpha` of 0 that is a lower bound of any matte with these edits, and for 1 an upper bound.
    """
    alpha = np.full((MATTE_SIZE, MATTE_SIZE), initial_alpha, np.float32)
    for stroke in strokes:
        alpha += (float(not stroke.remove) - alpha) * rasterize_stroke(stroke)
    return _adjust_edge(alpha, edge)


def enforce_strokes(subjects: list[Matte], strokes: Sequence[SubjectStroke], edge: MatteEdge) -> list[Matte]:
    """Return `subjects`, which were edited on an earlier frame, with `strokes` where they are now."""
    if not (strokes and subjects and are_editable(subjects)):
        return subjects
    lower, upper = (compute_alpha_bound(strokes, edge, alpha) for alpha in (0, 1))
    additions = partition_alpha(np.maximum(lower - merge_alphas(subjects), 0), subjects)
    return [
        subject._replace(alpha=np.minimum(subject.alpha + addition, upper))
        for subject, addition in zip(subjects, additions, strict=True)
    ]


def rasterize_stroke(stroke: SubjectStroke) -> Array:
    """Return the antialiased coverage of `stroke`, which is in canvas units."""
    radius = parse_length(stroke.radius)
    points = parse_points(stroke.points)
    # Distances are in radii, so that the brush is a unit disk.
    distances = np.full((MATTE_SIZE, MATTE_SIZE), np.inf, np.float32)
    grid = (get_pixel_grid(MATTE_SIZE) / radius).astype(np.float32)
    for ends in pairwise([points[0], *points]):
        corners = np.array([np.min(ends, axis=0) - radius, np.max(ends, axis=0) + radius]) * MATTE_SIZE
        (left, top), (right, bottom) = np.clip(corners + np.array([[-1], [2]]), 0, MATTE_SIZE).astype(int)
        box = np.s_[top:bottom, left:right]
        segment = np.array(ends) / radius
        distances[box] = np.minimum(distances[box], compute_curve_distances(segment, grid[box]))
    return np.clip(0.5 + (1 - distances) * float(radius.mean() * MATTE_SIZE), 0, 1)


def _adjust_edge(alpha: Array, edge: MatteEdge) -> Array:
    """Return `alpha` grown by `edge.grow`, with a ramp of the width `edge.feather` outside it."""
    grow, feather = (np.clip(parse_length(length), -1, 1) for length in (edge.grow, edge.feather))
    alpha = 1 - _dilate_alpha(1 - alpha, -grow) if grow.min() < 0 else _dilate_alpha(alpha, grow)
    if not feather.any():
        return alpha
    ramp = _dilate_alpha(alpha, feather / 2)
    # Each pass blurs along the first axis only, and then transposes.
    for width in np.maximum(feather[::-1], 1 / MATTE_SIZE):
        ramp = gaussian_blur(np.ascontiguousarray(ramp[:, None]), float(width) / FEATHER_SIGMA_COUNT)[:, 0].T
    return np.clip(np.maximum(alpha, ramp), 0, 1)


def _dilate_alpha(alpha: Array, radius: Array) -> Array:
    """Return the maximum of `alpha` over an ellipse whose semi-axes (2,) are `radius` canvas units."""
    pixel_radius = radius * MATTE_SIZE
    longer_axis = float(pixel_radius.max())
    if longer_axis == 0:
        return alpha
    # A fraction of a pixel interpolates between the two nearest whole sizes.
    inner, outer = (
        _dilate_by_pixels(alpha, *(pixel_radius * length / longer_axis).round().astype(int))
        for length in (int(longer_axis), int(longer_axis) + 1)
    )
    return lerp(inner, outer, longer_axis % 1)


def _dilate_by_pixels(alpha: Array, radius_x: int, radius_y: int) -> Array:
    """Dilate by the ellipse's rows, from its ends to its center, each as a running maximum along x."""
    result = alpha.copy()
    row_maximum = alpha.copy()
    half_width = 0
    for offset in range(min(radius_y, len(alpha) - 1), -1, -1):
        row_half_width = int((radius_x + 0.5) * np.sqrt(1 - (offset / (radius_y + 0.5)) ** 2))
        for _ in range(half_width, row_half_width):
            np.maximum(row_maximum[:, 1:], row_maximum[:, :-1], out=row_maximum[:, 1:])
            np.maximum(row_maximum[:, :-1], row_maximum[:, 1:], out=row_maximum[:, :-1])
        half_width = row_half_width
        end = len(alpha) - offset
        np.maximum(result[offset:], row_maximum[:end], out=result[offset:])
        np.maximum(result[:end], row_maximum[offset:], out=result[:end])
    return result
