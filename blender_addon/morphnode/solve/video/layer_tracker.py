"""Tracking one layer through footage: the data term of `flow`, fitted by a B-spline of `alignment`.

A dense flow would follow the grain, and flicker. Every frame is compared with one template rather than with
its predecessor, so errors do not accumulate. Only the layer's own pixels count, and its motion extends
smoothly past its outline.
"""

from typing import NamedTuple

import numpy as np

from ...core.morphology import blur_mask, compute_bounding_box
from ...core.sampling import (
    Array,
    blur_in_pixels,
    compute_gradients,
    get_pixel_grid,
    resize_image,
    sample_bilinear,
)
from ..alignment.objective import Objective, SplineDomain
from ..alignment.penalties import build_bending_rows
from ..config.tolerances import MAX_ITERATIONS, MOTION_PRECISION, NOISE_LEVEL
from ..features.image_features import PATCH_GRID_SIZE
from ..features.proxy import Proxy
from ..flow.affine import fit_affine_motion
from ..flow.correspondences import PatchMatcher
from ..flow.matching import FULL_SIZE, LEVEL_SIZES, WINDOW_SIGMA, build_descriptors
from ..flow.planar import EPSILON, blur_planes, resize_planes, to_interleaved
from ..flow.variational import linearize_data_term
from .motion import IDENTITY, MOTION_SIZE, Motion

KNOT_COUNT = 10
# The data term is averaged on a grid with four cells between two knots.
ROW_GRID_SIZE = 28
MAX_LEVEL_PIXELS = 60_000
# Relative to the sum of the data term over a level's pixels, so that a coarser level is stiffer.
BENDING_WEIGHT = 5
# The linear value of opaque black, so that a black cutout has edges.
BLACK_LEVEL = 0.02

_DOMAIN = SplineDomain.from_density(np.ones((1, 1)), KNOT_COUNT, ROW_GRID_SIZE, 1.0)
_BENDING_ROWS = build_bending_rows(_DOMAIN, BENDING_WEIGHT)

# One (n, n, 1) intensity image for each of LEVEL_SIZES.
Pyramid = tuple[Array, ...]


def build_pyramid(proxy: Proxy, gain: float) -> Pyramid:
    """Return the square root of the mean of RGB times `gain`."""
    channel_weights = np.array([gain / 3] * 3 + [BLACK_LEVEL], np.float32)
    linear = (proxy.linear.reshape(-1, 4) @ channel_weights).reshape(*proxy.linear.shape[:2], 1)
    levels = [np.sqrt(np.clip(linear, 0, 2))]
    for size in LEVEL_SIZES:
        levels.append(resize_image(levels[-1], size))
    return tuple(levels[1:])


def compute_mismatch(template: Array, image: Array, weights: Array) -> Array:
    """Return (h, w), from 0 to 1, where two (h, w) intensities differ by more than an offset and noise."""
    residual = _match_mean(image, template, weights) - template
    # An edge may be half a pixel off.
    dy, dx = compute_gradients(template / 2)
    terms = np.dstack([residual * residual, NOISE_LEVEL**2 + dy * dy + dx * dx])
    squared_error, tolerance = np.moveaxis(blur_in_pixels(terms * weights[..., None], WINDOW_SIGMA), -1, 0)
    return np.clip(squared_error / (tolerance + 1e-9) - 1, 0, 1)


def estimate_patch_motions(
    source_descriptors: Array, target_descriptors: Array, masks: list[Array]
) -> list[Motion]:
    """Return the affine motion, of any size, of each of the parts `masks` (n, n) of the source image."""
    matches = PatchMatcher((source_descriptors, target_descriptors)).matches
    grid = get_pixel_grid(PATCH_GRID_SIZE)
    motions = []
    for mask in masks:
        weights = resize_planes(mask[None], PATCH_GRID_SIZE)
        affine = fit_affine_motion(matches.scale_weights([weights, np.zeros_like(weights)]), tolerance=1)
        offsets = to_interleaved(affine.evaluate_flow(PATCH_GRID_SIZE)) / (2 * PATCH_GRID_SIZE)
        motions.append(Motion.fit_affine(grid - offsets, grid + offsets, np.ones_like(weights)))
    return motions


class _Level(NamedTuple):
    """The layer's bounding box, of (h, w) pixels, at one level of the pyramid."""

    pyramid_index: int
    points: Array  # (h, w, 2)
    template: Array  # (h, w)
    descriptors: Array  # (3, h, w)
    weights: Array  # (h, w)
    basis_y: Array  # (h, KNOT_COUNT)
    basis_x: Array  # (w, KNOT_COUNT)

    def evaluate_displacement(self, control_points: Array) -> Array:
        return _evaluate_spline(control_points, self.basis_y, self.basis_x)

    def measure_displacement(self, control_points: Array, weights: Array) -> float:
        """Return the mean under `weights` (h, w) of the larger component of each pixel's displacement."""
        displacement = np.abs(self.evaluate_displacement(control_points))
        distances = np.maximum(displacement[..., 0], displacement[..., 1])
        return float((distances * weights).sum() / (weights.sum() + EPSILON**2))


class LayerTracker:
    """Tracks the part `weights` (n, n) of the frame `template`.

    `motion` leads from the template to the latest frame. `error` is the fraction of the part it fails on.
    If that rises by over `max_error_increase` in one frame, the fit is repeated from the coarsest level.
    """

    def __init__(self, template: Pyramid, weights: Array, max_error_increase: float) -> None:
        self.motion = IDENTITY
        self.error = 0.0
        self._max_error_increase = max_error_increase
        self._control_points: Array = np.zeros((KNOT_COUNT, KNOT_COUNT, 2), np.float32)
        self._velocity = self._control_points
        self._levels: list[_Level] = []
        if not weights.any():
            return
        self._origin, far_corner = compute_bounding_box(weights > weights.max() / 2)
        self._extent = far_corner - self._origin
        positions = (np.arange(KNOT_COUNT, dtype=np.float32) - 1) / (KNOT_COUNT - 3)
        self._knots = self._origin + np.stack(np.meshgrid(positions, positions), axis=-1) * self._extent
        for index, size in enumerate(LEVEL_SIZES[:-1]):
            counts = np.maximum(np.round(self._extent * size), 2).astype(int)
            if counts.prod() <= MAX_LEVEL_PIXELS and (counts.min() >= 6 or not self._levels):
                x, y = ((np.arange(count, dtype=np.float32) + 0.5) / int(count) for count in counts)
                points = self._origin + np.stack(np.meshgrid(x, y), axis=-1) * self._extent
                # The power excludes pixels on the outline, which are mixed with the background.
                interior = sample_bilinear(blur_mask(weights, 1 / size)[..., None], points)[..., 0] ** 4
                intensity = sample_bilinear(template[index], points)[..., 0]
                descriptors = _describe_intensity(intensity)
                bases = _evaluate_basis(y), _evaluate_basis(x)
                self._levels.append(_Level(index, points, intensity, descriptors, interior, *bases))

    def track_frame(
        self, frame: Pyramid, occlusion: Array | None = None, guess: Motion | None = None
    ) -> None:
        """Advance to the next frame, or with a `guess` to any. `occlusion` (n, n) marks front layers."""
        if not self._levels:
            return
        max_error = self._max_error_increase + (self.error if guess is None else 0)
        if guess is None:
            predicted = self._control_points + self._velocity
        else:
            predicted = guess.transform_points(self._knots) - self._knots
        control_points, self.error = self._fit_spline(predicted, frame, occlusion, self._levels[1::-1])
        # The layer may have moved further than predicted, or stopped.
        has_velocity = guess is None and self._velocity.any()
        for initial in [predicted, self._control_points] if has_velocity else [predicted]:
            if self.error > max_error:
                refitted, error = self._fit_spline(initial, frame, occlusion, self._levels[::-1] * 2)
                if error < self.error:
                    control_points, self.error = refitted, error
        velocity = self._fit_affine(control_points - self._control_points).transform_points(self._knots)
        self._velocity = (velocity - self._knots) * (guess is None)
        self._control_points = control_points
        self.motion = self._convert_to_motion(control_points)

    def _convert_to_motion(self, control_points: Array) -> Motion:
        finest = self._levels[0]
        if finest.measure_displacement(control_points, finest.weights) * FULL_SIZE < MOTION_PRECISION:
            return IDENTITY
        positions = (get_pixel_grid(MOTION_SIZE)[0, :, :1] - self._origin) / self._extent
        basis_x, basis_y = (_evaluate_basis(axis) for axis in positions.T)
        affine = self._fit_affine(control_points)
        residual = self._knots + control_points - affine.transform_points(self._knots)
        return affine._replace(residual=_evaluate_spline(residual, basis_y, basis_x))

    def _fit_affine(self, control_points: Array) -> Motion:
        coarsest = self._levels[-1]
        weights = coarsest.basis_y.T @ coarsest.weights @ coarsest.basis_x + EPSILON
        return Motion.fit_affine(self._knots, self._knots + control_points, weights)

    def _fit_spline(
        self, control_points: Array, frame: Pyramid, occlusion: Array | None, levels: list[_Level]
    ) -> tuple[Array, float]:
        """Return the control points after iterating on each of `levels`, and their tracking error."""
        for level in levels:
            size = LEVEL_SIZES[level.pyramid_index]
            for _ in range(MAX_ITERATIONS):
                points = level.points + level.evaluate_displacement(control_points)
                is_inside = np.abs(points - 0.5) < 0.5 - 1 / size
                weights = level.weights * (is_inside[..., 0] & is_inside[..., 1])
                if occlusion is not None:
                    weights *= 1 - sample_bilinear(occlusion[..., None], points)[..., 0]
                warped = sample_bilinear(frame[level.pyramid_index], points)[..., 0]
                update = self._solve_update(level, control_points, warped, weights)
                control_points = control_points + update
                if level.measure_displacement(update, weights) * size < MOTION_PRECISION:
                    break
        mismatch = compute_mismatch(level.template, warped, weights)
        return control_points, float(((mismatch * weights).sum() + 1e-6) / (weights.sum() + 1e-6))

    def _solve_update(self, level: _Level, control_points: Array, warped: Array, weights: Array) -> Array:
        """Return one Gauss-Newton update of `control_points`, which is limited to 3 pixels of `level`."""
        size = LEVEL_SIZES[level.pyramid_index]
        descriptors = _describe_intensity(_match_mean(warped, level.template, weights))
        tensor = linearize_data_term(level.descriptors, descriptors) * weights
        tensor = to_interleaved(resize_planes(tensor, ROW_GRID_SIZE)) * weights.size
        # The gradients are in the template's coordinates, which have since rotated and stretched.
        inverse = np.linalg.pinv(self._fit_affine(control_points).linear)
        precision = inverse @ tensor[..., [[0, 1], [1, 2]]] @ inverse.T + np.eye(2)
        moments = np.einsum("yxij,yxj->yxi", precision, _DOMAIN.evaluate_field(control_points))
        rows = np.dstack([precision[..., [0, 0, 1], [0, 1, 1]], moments - tensor[..., 3:] @ inverse.T / size])
        solution = (Objective.from_dense_rows(_DOMAIN, rows) + _BENDING_ROWS).solve()
        return np.clip(solution - control_points, -3 / size, 3 / size).astype(np.float32)


def _describe_intensity(intensity: Array) -> Array:
    """Return the (3, h, w) descriptors of `intensity` (h, w), after a blur that suppresses the grain."""
    return build_descriptors(blur_planes(intensity[None], 1))


def _match_mean(image: Array, template: Array, weights: Array) -> Array:
    """Return `image` plus the offset that gives it the mean of `template` under `weights`. All are (h, w)."""
    return image - float(((image - template) * weights).sum() / (weights.sum() + EPSILON))


def _evaluate_basis(positions: Array) -> Array:
    """Return the (M, KNOT_COUNT) spline basis at `positions` (M,), which run from 0 to 1."""
    return np.ascontiguousarray(_DOMAIN.axes[0].evaluate_basis(positions).T, np.float32)


def _evaluate_spline(control_points: Array, basis_y: Array, basis_x: Array) -> Array:
    return np.dstack([basis_y @ control_points[..., axis] @ basis_x.T for axis in (0, 1)])
