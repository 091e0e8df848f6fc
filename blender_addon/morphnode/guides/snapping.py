"""Snapping a guide to the nearest edge, and fitting its control points to positions along its outline.

An outline (K, 2) is `basis @ control_points`, for a `basis` (K, P). That holds for polylines, ellipses and
splines alike, so a line is fitted as a line and an ellipse as an ellipse.
"""

import numpy as np

from ..core.color import compute_exposure_gain, to_display
from ..core.sampling import Array, gaussian_blur, resize_image, sample_bilinear
from .curves import measure_arc_lengths

# The image is downscaled until the search radius is at most this many pixels.
MAX_SEARCH_PIXELS = 12
# A proposed partner is searched over this fraction of the radius. Nobody has seen it, so a distant edge
# is as likely to be another feature's.
PARTNER_RADIUS_FRACTION = 0.25
SAMPLE_SPACING_PIXELS = 2
MAX_SAMPLE_COUNT = 400
# The gradient, in display values per pixel, at which an edge has half of the highest score, which is 1.
EDGE_CONTRAST = 0.04
# What an edge's score loses at the end of the search radius.
DISTANCE_PENALTY = 0.4
# The cost of a step of one pixel, across the outline, between two neighboring samples.
STEP_PENALTY = 0.25
SEARCH_PASS_COUNT = 2
REWEIGHTING_COUNT = 8
# The weight that keeps each control point where it was, relative to one sample on a strong edge.
ANCHOR_WEIGHT = 0.05


def build_sample_basis(basis: Array, control_points: Array, closed: bool, spacing: float) -> Array:
    """Resample the vertices' `basis` (V, P) to (K, P), for samples about `spacing` apart on the outline."""
    arc_lengths = measure_arc_lengths(basis @ control_points, closed)[1]
    rows = np.concatenate([basis, basis[:1]]) if closed else basis
    sample_count = int(np.clip(arc_lengths[-1] / spacing, 2 * len(control_points), MAX_SAMPLE_COUNT))
    positions = np.linspace(0, arc_lengths[-1], sample_count, endpoint=not closed)
    return np.stack([np.interp(positions, arc_lengths, column) for column in rows.T], axis=1)


def snap_control_points(
    image: Array, control_points: Array, basis: Array, closed: bool, radius: float
) -> Array:
    """Return `control_points` (P, 2), moved so that their outline lies on the nearest edge of `image`.

    image: (H, W, 4) scene-linear. The points and the search `radius` are in its pixels.
    Where there is no edge within `radius`, the outline stays where it is.
    """
    outline = basis @ control_points
    image_size = np.array(image.shape[1::-1])
    start = np.clip(outline.min(axis=0) - 3 * radius, 0, image_size - 1).astype(int)
    end = np.clip(outline.max(axis=0) + 3 * radius, start + 1, image_size).astype(int)
    reduction = max(radius / MAX_SEARCH_PIXELS, 1)
    width, height = np.ceil((end - start) / reduction).astype(int).tolist()
    crop = resize_image(image[start[1] : end[1], start[0] : end[0]], height, width)
    crop = to_display(crop, compute_exposure_gain(crop))
    scale = np.array([width, height]) / (end - start)

    points = (control_points - start) * scale
    basis = build_sample_basis(basis, points, closed, SAMPLE_SPACING_PIXELS)
    for pass_index in range(SEARCH_PASS_COUNT):
        samples = basis @ points
        normals = _compute_normals(samples)
        search_pixels = int(np.ceil(radius / reduction / 2**pass_index))
        offsets, scores = _find_edge(crop, samples, normals, search_pixels)
        points = points + _fit_normal_offsets(basis, normals, offsets, scores)
    return np.asarray(points / scale + start)


def _compute_normals(samples: Array) -> Array:
    """Return the (K, 2) unit normals of the polyline `samples` (K, 2), or zeros where it has no length."""
    normals = np.gradient(samples, axis=0)[:, ::-1] * (1, -1)
    return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9))


def _find_edge(image: Array, samples: Array, normals: Array, radius: int) -> tuple[Array, Array]:
    """Return (K,) offsets in pixels along `normals` to the best continuous edge, and their (K,) scores."""
    candidates = np.arange(-radius - 2, radius + 3)
    positions = samples[:, None] + normals[:, None] * candidates[:, None]
    profiles = sample_bilinear(image, positions / image.shape[1::-1]).astype(np.float32)
    # Averaging signed differences along the outline cancels texture, and edges that cross it.
    differences = (profiles[:, 2:] - profiles[:, :-2]) / 2
    differences = gaussian_blur(differences.reshape(len(samples), 1, -1), 1.5 / len(samples))
    contrast = np.abs(differences.reshape(len(samples), -1, image.shape[2])).max(axis=-1)
    before, peak, after = contrast[:, :-2], contrast[:, 1:-1], contrast[:, 2:]
    offsets = candidates[2:-2]
    scores = peak / (peak + EDGE_CONTRAST) * (peak >= np.maximum(before, after))
    path = np.arange(len(samples)), _find_best_path(scores - DISTANCE_PENALTY * (offsets / radius) ** 2)
    # The vertex of the parabola through the three values.
    subpixel_offsets = (after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-9)
    return offsets[path[1]] + np.clip(subpixel_offsets[path], -0.5, 0.5), scores[path]


def _find_best_path(scores: Array) -> list[int]:
    """Return a column for each row of `scores` (K, M), by the Viterbi algorithm."""
    columns = np.arange(scores.shape[1])
    step_costs = STEP_PENALTY * np.abs(columns[:, None] - columns)
    totals = scores[0]
    predecessors = []
    for row in scores[1:]:
        candidates = totals - step_costs
        predecessors.append(candidates.argmax(axis=1))
        totals = candidates.max(axis=1) + row
    path = [int(totals.argmax())]
    for predecessor in reversed(predecessors):
        path.append(int(predecessor[path[-1]]))
    return path[::-1]


def _fit_normal_offsets(basis: Array, normals: Array, offsets: Array, scores: Array) -> Array:
    """Return the (P, 2) displacements that move the samples by `offsets` (K,), under a Cauchy loss."""
    rows = (basis[:, :, None] * normals[:, None]).reshape(len(basis), -1)
    weights = scores
    for _ in range(REWEIGHTING_COUNT):
        weighted_rows = rows.T * weights
        matrix = weighted_rows @ rows + ANCHOR_WEIGHT * np.eye(rows.shape[1])
        displacements = np.linalg.solve(matrix, weighted_rows @ offsets)
        weights = scores / (1 + (rows @ displacements - offsets) ** 2)
    return np.asarray(displacements.reshape(-1, 2))
