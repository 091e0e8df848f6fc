"""Pose normalization: factoring out each subject's position, scale and rotation before it is matched."""

from typing import Any, NamedTuple

import numpy as np

from ...core.sampling import Array, gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from ...frame.fields import HalfwayField, TwoWayField, to_two_way_field
from ..config.alignment import PoseConfig
from ..config.tolerances import MAX_DESCRIPTOR_ROTATION, MOTION_PRECISION, NOISE_LEVEL
from ..features.image_features import PATCH_GRID_SIZE, PatchFeatures, get_patch_centers
from .similarity import compute_match_logits

BOX_MARGIN = 1.2
SEARCH_SIZE = 48
ANGLE_GRID_SIZE = 72
SEARCH_ANGLES = np.linspace(-np.pi, np.pi, ANGLE_GRID_SIZE, endpoint=False)
# Up to this many radians, enlarging the halfway image keeps the size of a subject that a field rotates.
MAX_FIELD_ROTATION = np.radians(105)


class PoseBox(NamedTuple):
    """Point `q` of the box, from 0 to 1, is at `center + (q - 0.5) @ axes` on the canvas."""

    center: Array
    axes: Array

    def to_canvas(self, points: Array) -> Array:
        return np.asarray(self.center + (points - 0.5) @ self.axes, np.float32)

    def from_canvas(self, points: Array) -> Array:
        return np.asarray(0.5 + (points - self.center) @ np.linalg.inv(self.axes), np.float32)

    def crop_image(self, image: Array, size: int) -> Array:
        """Return the (size, size, C) part of `image` that the box covers."""
        return sample_bilinear(image, self.to_canvas(get_pixel_grid(size)))

    def nest_box(self, inner: "PoseBox") -> "PoseBox":
        """Return `inner`, which is in this box's coordinates, as a box on the canvas."""
        return PoseBox(self.to_canvas(inner.center), inner.axes @ self.axes)

    def measure_sides(self, aspect: float) -> Array:
        """Return the box's width and height in canvas heights. `aspect` is the canvas's."""
        return np.asarray(np.linalg.norm(self.axes * (aspect, 1), axis=1))

    def compute_visibility(self, points: Array) -> Array:
        """Return (...) for `points` (..., 2): 0 outside the frame, and 1 from half a patch inside it."""
        distances = 0.5 - np.abs(self.to_canvas(points) - 0.5)
        return np.clip(np.minimum(distances[..., 0], distances[..., 1]) * 2 * PATCH_GRID_SIZE, 0, 1)


CANVAS_BOX = PoseBox(np.full(2, 0.5, np.float32), np.eye(2, dtype=np.float32))
PoseBoxes = tuple[PoseBox, PoseBox]


def compute_joint_visibility(boxes: PoseBoxes, points: Array, displacements: Array) -> Array:
    """Return (...), from 0 to 1: whether both frames show the halfway `points` (..., 2)."""
    visibility_a = boxes[0].compute_visibility(points - displacements)
    return visibility_a * boxes[1].compute_visibility(points + displacements)


class _Silhouette(NamedTuple):
    """A cutout's opaque pixels (K, 2) and their centroid, in canvas heights. `scale` is `sqrt(K)`."""

    points: Array
    centroid: Array
    scale: np.floating[Any]


def estimate_pose_boxes(
    cutouts: tuple[Array, Array],
    patches: tuple[PatchFeatures, PatchFeatures],
    aspect: float,
    config: PoseConfig,
) -> PoseBoxes | None:
    """Return a box for each of the (n, n, 4) `cutouts`, or None if the whole canvas serves as well."""
    canvas_shape = np.array([aspect, 1.0])
    point_sets = [get_pixel_grid(len(image))[image[..., 3] > 0.5] * canvas_shape for image in cutouts]
    if min(map(len, point_sets)) < 12:
        return None
    silhouettes = [_Silhouette(points, points.mean(axis=0), np.sqrt(len(points))) for points in point_sets]

    # Equal pixels give the most exact angle. Different subjects have only their patches in common.
    angle, correlation = _estimate_patch_rotation(*patches, canvas_shape)
    errors = _measure_rotation_errors(cutouts, silhouettes, canvas_shape) + NOISE_LEVEL**2
    small_angle_error = errors[np.abs(SEARCH_ANGLES) < np.radians(MAX_DESCRIPTOR_ROTATION)].min()
    if errors.min() < config.max_rotation_error_ratio * small_angle_error:
        # Of the angles that fit a symmetric subject equally well, this takes the smallest.
        index = (errors * (np.pi + np.abs(SEARCH_ANGLES))).argmin()
        angle = SEARCH_ANGLES[index] if index else np.copysign(np.pi, angle)
    elif correlation < config.min_patch_correlation or abs(angle) < 2 * np.radians(MAX_DESCRIPTOR_ROTATION):
        angle = 0.0
    extent = min((np.ptp(points, axis=0) / canvas_shape).max() for points in point_sets)
    displacement = np.abs((silhouettes[1].centroid - silhouettes[0].centroid) / canvas_shape).max()
    if angle or extent < config.max_extent or displacement > config.min_displacement:
        return _build_boxes(silhouettes, canvas_shape, angle)
    return None


def _estimate_patch_rotation(a: PatchFeatures, b: PatchFeatures, canvas_shape: Array) -> tuple[float, float]:
    """Return the angle from A to B in radians, and the correlation of the matched positions that shows it.

    Descriptors confuse a subject's left and right, so only the vertical axis of one image counts: that of
    the image in which it is better correlated, which is the upright one.
    """
    kernel = np.exp(compute_match_logits(a, b))
    weights_a, weights_b = a.weights.ravel() / kernel.sum(axis=1), b.weights.ravel() / kernel.sum(axis=0)
    joint = (kernel * weights_a[:, None]) * (kernel * weights_b)
    joint /= joint.sum() + 1e-30
    whitened = []
    for marginal in (joint.sum(axis=1), joint.sum(axis=0)):
        points = get_patch_centers() * canvas_shape
        points -= marginal @ points
        variances, axes = np.linalg.eigh(points.T * marginal @ points + np.eye(2) / len(points))
        whitened.append((points @ (axes / np.sqrt(variances)) @ axes.T).astype(np.float32))
    (_, xy), (yx, yy) = (whitened[0].T @ joint @ whitened[1]).tolist()
    sine = max(xy, -yx, key=abs)
    return float(np.arctan2(sine, yy)), float(np.hypot(sine, yy))


def _measure_rotation_errors(
    images: tuple[Array, Array], silhouettes: list[_Silhouette], canvas_shape: Array
) -> Array:
    """Return the mean squared difference of the normalized cutouts at each of `SEARCH_ANGLES`."""
    extent = max(
        np.linalg.norm(points - centroid, axis=1).max() / scale for points, centroid, scale in silhouettes
    )
    # On rings of equal area, a rotation is a cyclic shift.
    radii = extent * np.sqrt((np.arange(SEARCH_SIZE) + 0.5) / SEARCH_SIZE)
    rings = np.stack([np.cos(SEARCH_ANGLES), np.sin(SEARCH_ANGLES)], axis=-1)[:, None] * radii[:, None]
    a, b = (
        sample_bilinear(
            gaussian_blur(image, round(extent * scale / SEARCH_SIZE, 3) + 1 / len(image)),
            (centroid + scale * rings) / canvas_shape,
        )
        for image, (_, centroid, scale) in zip(images, silhouettes, strict=True)
    )
    shifts = np.arange(ANGLE_GRID_SIZE) - ANGLE_GRID_SIZE // 2
    return np.array([np.square(np.roll(a, shift, axis=0) - b).mean() for shift in shifts])


def _build_boxes(silhouettes: list[_Silhouette], canvas_shape: Array, angle: float) -> PoseBoxes:
    """Return boxes of one shape that contain the `silhouettes`, and are `angle` radians apart."""
    poses = list(zip(silhouettes, (_build_rotation(sign * angle / 2) for sign in (-1, 1)), strict=True))
    extents = [
        np.abs((points - centroid) @ rotation.T).max(axis=0) / scale
        for (points, centroid, scale), rotation in poses
    ]
    half_extent = np.max(extents, axis=0)
    half_extent = np.maximum(half_extent, half_extent.max() / 3)
    box_a, box_b = (
        PoseBox(
            centroid / canvas_shape, 2 * BOX_MARGIN * scale * half_extent[:, None] * rotation / canvas_shape
        )
        for (_, centroid, scale), rotation in poses
    )
    return box_a, box_b


def map_field_to_canvas(
    field: HalfwayField, boxes: PoseBoxes, weights: Array, aspect: float, size: int
) -> TwoWayField:
    """Return a halfway `field` between two boxes as a (size, size, 4) field on the canvas.

    `weights` (n, n, 1) marks the subject in the boxes. Straight paths would shrink a rotating subject, so its
    halfway image is enlarged by the same factor.
    """
    grid = get_pixel_grid(len(weights))
    displacement = resize_image(field, len(weights))
    weights = weights[..., 0] + 1e-6
    # The boxes are rotated by opposite angles, so the box between them is upright.
    sides = (boxes[0].measure_sides(aspect) + boxes[1].measure_sides(aspect)) / 2
    angle = estimate_rotation([grid - displacement, grid + displacement], weights, sides[0] / sides[1])
    border_shift = (1 - np.cos(angle / 2)) * size / 2  # in pixels, from the enlargement
    if boxes[0] is CANVAS_BOX and border_shift < MOTION_PRECISION:
        return to_two_way_field(resize_image(field, size))
    mean_box = PoseBox((boxes[0].center + boxes[1].center) / 2, np.diag(sides / (aspect, 1)))
    pivot = mean_box.to_canvas(np.average(grid.reshape(-1, 2), 0, weights.ravel()))
    canvas_grid = get_pixel_grid(size)
    points = mean_box.from_canvas(pivot + (canvas_grid - pivot) * np.cos(angle / 2))
    shift = sample_bilinear(field, points)
    endpoints = [box.to_canvas(points + sign * shift) for box, sign in zip(boxes, (-1, 1), strict=True)]
    return TwoWayField(np.dstack([2 * (endpoint - canvas_grid) for endpoint in endpoints]))


def estimate_rotation(endpoints: list[Array], weights: Array, aspect: float) -> float:
    """Return the unsigned angle, in radians, from (..., 2) points in A to the corresponding points in B."""
    in_a, in_b = (points[..., 0] * aspect + 1j * points[..., 1] for points in endpoints)
    in_a, in_b = in_a - np.average(in_a, weights=weights), in_b - np.average(in_b, weights=weights)
    return min(abs(float(np.angle((weights * in_b * in_a.conj()).sum()))), MAX_FIELD_ROTATION)


def _build_rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
