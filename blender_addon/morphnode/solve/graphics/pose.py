"""The affine part of the warp between two flat graphics.

Positions are (x, y) in canvas heights, so that lengths and angles are true at any aspect ratio.
"""

from typing import NamedTuple

import numpy as np

from ...core.morphology import compute_iou
from ...core.sampling import Array, resize_image, sample_bilinear
from ...frame.graphic_maps import COVERAGE_TOLERANCE
from ...frame.operations import NUMPY_OPS
from ..alignment.pose import MAX_FIELD_ROTATION
from ..config.graphics import GraphicsConfig

POLAR_GRID_SIZE = 360, 48
SHIFT_GRID_SIZE = 384
# The number of cells of a `HalfwayGrid`.
HALFWAY_GRID_SIZE = 8000
# At the default stiffness the warp bends over this fraction of the grid's size, so it needs that margin.
BENDING_LENGTH = 0.07
# The fraction of the overlap of two equal graphics that resampling loses.
RESAMPLING_ERROR = 0.05


class Shape(NamedTuple):
    """A graphic's `density` (h, w, C), whose first channel is coverage, on a canvas of `canvas_size` (2,).

    points: (K, 2), the centers of its covered pixels. `centroid` and `spread` are their mean and deviation.
    """

    density: Array
    canvas_size: Array
    points: Array
    centroid: Array
    spread: Array

    @classmethod
    def from_density(cls, density: Array, aspect: float) -> "Shape | None":
        """Return None for a blank image."""
        canvas_size = np.array([aspect, 1.0])
        pixel_size = canvas_size / density.shape[1::-1]
        weights = np.maximum(density[..., 0] - COVERAGE_TOLERANCE, 0)
        rows, columns = np.nonzero(weights)
        if not len(rows):
            return None
        points = (np.column_stack([columns, rows]) + 0.5) * pixel_size
        centroid = np.average(points, 0, weights[rows, columns])
        variance = np.average((points - centroid) ** 2, 0, weights[rows, columns])
        return cls(density, canvas_size, points, centroid, np.sqrt(variance + pixel_size.max() ** 2))

    def blur_density(self, sigma: float) -> "Shape":
        """Return a copy that a coarser grid can sample without aliasing. `sigma` is in canvas heights."""
        return self._replace(density=NUMPY_OPS.blur_pixels(self.density, sigma * len(self.density)))

    def sample_density(self, points: Array) -> Array:
        """Return the density at `points` (..., 2), which is 0 outside the canvas."""
        canvas_points = (points / self.canvas_size).astype(np.float32)
        is_inside = np.abs(canvas_points - 0.5).max(axis=-1, keepdims=True) <= 0.5
        return sample_bilinear(self.density, canvas_points) * is_inside


class Pose(NamedTuple):
    """The point at `offset` from the halfway image's center is at `origin + offset @ axes` in one input."""

    origin: Array
    axes: Array

    def to_input(self, offsets: Array) -> Array:
        return np.asarray(self.origin + offsets @ self.axes)

    def from_input(self, points: Array) -> Array:
        return np.asarray((points - self.origin) @ np.linalg.inv(self.axes))


ShapePair = tuple[Shape, Shape]
PosePair = tuple[Pose, Pose]


class HalfwayGrid(NamedTuple):
    """Square cells of side `spacing` that cover both graphics. `offsets` (m, n, 2) are their centers."""

    offsets: Array
    spacing: float

    @classmethod
    def from_shapes(cls, shapes: ShapePair, poses: PosePair) -> "HalfwayGrid":
        """The grid is symmetric about the center, so that it keeps any symmetry that both graphics have."""
        pixel_size = 1 / max(shapes[0].density.shape[:2])
        extents = [
            np.abs(pose.from_input(shape.points)).max(axis=0)
            for shape, pose in zip(shapes, poses, strict=True)
        ]
        half_size = np.max(extents, axis=0)
        half_size += 2 * (BENDING_LENGTH * half_size.max() + pixel_size)
        spacing = max(float(np.sqrt(4 * half_size.prod() / HALFWAY_GRID_SIZE)), pixel_size)
        x, y = (np.arange(-count, count + 1) * spacing for count in np.ceil(half_size / spacing))
        return cls(np.stack(np.meshgrid(x, y), axis=-1), spacing)

    def sample_map(self, values: Array, offsets: Array) -> Array:
        """Sample `values` (m, n, C), which lie on this grid, at `offsets` (..., 2), clamped to its edge."""
        return sample_bilinear(values, 0.5 + offsets / (self.spacing * np.array(values.shape[1::-1])))


def estimate_poses(shapes: ShapePair, config: GraphicsConfig) -> PosePair:
    """Map the extent of one graphic to the other's, unless a shift or a rotation aligns them far better."""
    poses = match_extents(shapes)
    error = measure_pose_error(shapes, poses)
    for candidate in (_estimate_shift(shapes), _estimate_rotation(shapes)):
        candidate_error = measure_pose_error(shapes, candidate)
        if candidate_error < config.max_error_ratio * error:
            poses, error = candidate, candidate_error
    return poses


def match_extents(shapes: ShapePair) -> PosePair:
    """Return the poses that align the centroids, and the spreads along each axis."""
    a, b = shapes
    mean_spread = (a.spread + b.spread) / 2
    return (
        Pose(a.centroid, np.diag(a.spread / mean_spread)),
        Pose(b.centroid, np.diag(b.spread / mean_spread)),
    )


def measure_pose_error(shapes: ShapePair, poses: PosePair) -> float:
    """Return 1 minus the intersection over union, plus an allowance for the error of resampling."""
    offsets = HalfwayGrid.from_shapes(shapes, poses).offsets
    a, b = (shape.sample_density(pose.to_input(offsets)) for shape, pose in zip(shapes, poses, strict=True))
    return 1 - compute_iou(a, b) + RESAMPLING_ERROR


def _estimate_shift(shapes: ShapePair) -> PosePair:
    """Return the translation of the greatest overlap, which keeps the letters that two titles share."""
    size = SHIFT_GRID_SIZE
    padded_size = 2 * size, 2 * size
    spectrum_a, spectrum_b = (
        np.fft.rfft2(resize_image(shape.density[..., :1].copy(), size)[..., 0], padded_size)
        for shape in shapes
    )
    correlation = np.fft.fftshift(np.fft.irfft2(spectrum_a.conj() * spectrum_b, padded_size))
    row, column = np.unravel_index(correlation.argmax(), padded_size)
    shift = (np.array([column, row]) / size - 1) * shapes[0].canvas_size
    center = (shapes[0].centroid + shapes[1].centroid) / 2
    return Pose(center - shift / 2, np.eye(2)), Pose(center + shift / 2, np.eye(2))


def _estimate_rotation(shapes: ShapePair) -> PosePair:
    """Return the similarity of the greatest overlap about the centroids, by polar correlation."""
    sizes = np.array([np.linalg.norm(shape.spread) for shape in shapes])
    scales = sizes / sizes.mean()
    angle_count, radius_count = POLAR_GRID_SIZE
    angles = np.fft.fftfreq(angle_count) * 2 * np.pi
    radii = (np.arange(radius_count) + 0.5) / radius_count * 2 * sizes.mean()
    offsets = np.column_stack([np.cos(angles), np.sin(angles)])[:, None] * radii[:, None]
    spectrum_a, spectrum_b = (
        np.fft.rfft(shape.sample_density(shape.centroid + offsets * scale), axis=0)
        for shape, scale in zip(shapes, scales, strict=True)
    )
    overlaps = np.fft.irfft((spectrum_a.conj() * spectrum_b).sum(axis=-1) @ radii)
    # Of the peaks of a symmetric graphic, which only resampling tells apart, the smallest rotation wins.
    scores = (
        overlaps * (1 - RESAMPLING_ERROR * np.abs(angles) / np.pi) * (np.abs(angles) <= MAX_FIELD_ROTATION)
    )
    cosine, sine = np.cos(angles[scores.argmax()] / 2), np.sin(angles[scores.argmax()] / 2)
    rotation = np.array([[cosine, sine], [-sine, cosine]])
    return Pose(shapes[0].centroid, scales[0] * rotation.T), Pose(shapes[1].centroid, scales[1] * rotation)
