"""Cubic Bézier splines as (P, 3, 2) arrays: each control point's left handle, position and right handle."""

import numpy as np
from numpy.typing import NDArray

from ...core.sampling import Array
from ...guides.shapes import ELLIPSE_POINT_COUNT, Shape, compute_outline, sample_ellipse

SAMPLES_PER_SEGMENT = 12
# In the Mask editor, dragging a point whose handles have zero length moves a handle instead.
POINT_HANDLE_OFFSET = np.array([0.04, 0.0])
# Above the rounding error of the mask's float32 coordinates.
POSITION_TOLERANCE = 1e-5
# Above the rounding error of the guides file, in canvas units.
RECOVERY_TOLERANCE = 5e-4
# The length of a handle that approximates a quarter circle, relative to the radius.
ARC_HANDLE_LENGTH = 4 / 3 * (2**0.5 - 1)


def make_smooth_spline(control_points: Array, closed: bool) -> Array:
    """Return the Catmull-Rom spline through `control_points` (P, 2)."""
    if len(control_points) == 1:
        tangents: Array = POINT_HANDLE_OFFSET[None]
    elif closed:
        tangents = (np.roll(control_points, -1, axis=0) - np.roll(control_points, 1, axis=0)) / 6
    else:
        tangents = np.gradient(control_points, axis=0) / 3
    return _attach_handles(control_points, tangents)


def make_straight_spline(control_points: Array, closed: bool) -> Array:
    """Return the spline that joins `control_points` (P, 2) with line segments."""
    if len(control_points) == 1:
        return make_smooth_spline(control_points, closed)
    left_handles, right_handles = (
        control_points + (np.roll(control_points, step, axis=0) - control_points) / 3 for step in (1, -1)
    )
    return np.stack([left_handles, control_points, right_handles], axis=1)


def make_spline(control_points: Array, closed: bool, is_corner: NDArray[np.bool_]) -> Array:
    """Return the spline through `control_points` (P, 2) that is smooth except where `is_corner` (P,)."""
    straight, smooth = (
        make_straight_spline(control_points, closed),
        make_smooth_spline(control_points, closed),
    )
    return np.where(is_corner[:, None, None], straight, smooth)


def make_ellipse_spline(control_points: Array) -> Array:
    """Return the spline of the ellipse that fits `control_points` (4, 2) best."""
    points = sample_ellipse(control_points, ELLIPSE_POINT_COUNT)
    return _attach_handles(points, ARC_HANDLE_LENGTH * (np.roll(points, -1, axis=0) - points.mean(axis=0)))


def is_straight(spline: Array, closed: bool) -> bool:
    return bool(np.allclose(spline, make_straight_spline(spline[:, 1], closed), atol=POSITION_TOLERANCE))


def find_corners(spline: Array, closed: bool) -> NDArray[np.bool_]:
    """Return (P,): whether each control point's handles are nearer to a corner's than to smooth ones."""
    if is_straight(spline, closed):
        return np.ones(len(spline), bool)
    straight_errors, smooth_errors = (
        np.abs(make(spline[:, 1], closed) - spline).max(axis=(1, 2))
        for make in (make_straight_spline, make_smooth_spline)
    )
    return np.asarray(straight_errors + POSITION_TOLERANCE < smooth_errors)


def move_control_points(spline: Array, control_points: Array, closed: bool, shape: Shape) -> Array:
    """Return `spline` through new `control_points` (P, 2). Handles that were set by hand are translated."""
    if shape == "ellipse":
        return make_ellipse_spline(control_points)
    is_corner = find_corners(spline, closed)
    if len(spline) > 1 and np.allclose(
        spline, make_spline(spline[:, 1], closed, is_corner), atol=POSITION_TOLERANCE
    ):
        return make_spline(control_points, closed, is_corner)
    return spline + (control_points - spline[:, 1])[:, None]


def flatten_spline(spline: Array, closed: bool) -> Array:
    """Return `spline` as a polyline (K, 2)."""
    return spline[:, 1] if len(spline) == 1 or is_straight(spline, closed) else sample_spline(spline, closed)


def sample_spline(spline: Array, closed: bool) -> Array:
    """Return (K, D) points of `spline` (P, 3, D): `SAMPLES_PER_SEGMENT` a segment, and any last point."""
    following = np.roll(spline, -1, axis=0)
    segments = np.concatenate([spline[:, 1:], following[:, :2]], axis=1)
    polyline = (_compute_bernstein_basis()[:-1] @ segments).reshape(-1, spline.shape[-1])
    return polyline if closed else polyline[: 1 - SAMPLES_PER_SEGMENT]


def compute_outline_basis(spline: Array, closed: bool, shape: Shape) -> Array:
    """Return (K, P), the matrix that takes the control points of a spline like this one to its outline."""
    identity = np.eye(len(spline))
    if shape == "ellipse" or len(spline) == 1:
        return compute_outline(identity, shape)
    return sample_spline(make_spline(identity, closed, find_corners(spline, closed)), closed)


def recover_spline(polyline: Array, closed: bool) -> Array | None:
    """Return the `make_spline` whose `sample_spline` is `polyline` (K, 2), or None if there is none."""
    vertices = np.concatenate([polyline, polyline[:1]]) if closed else polyline
    if len(vertices) % SAMPLES_PER_SEGMENT != 1 or len(polyline) <= SAMPLES_PER_SEGMENT:
        return None
    starts = np.arange(0, len(vertices) - 1, SAMPLES_PER_SEGMENT)
    segments = (
        np.linalg.pinv(_compute_bernstein_basis())
        @ vertices[starts[:, None] + np.arange(SAMPLES_PER_SEGMENT + 1)]
    )
    control_points = polyline[::SAMPLES_PER_SEGMENT]
    fitted = make_smooth_spline(control_points, closed)
    fitted[: len(starts), 2] = segments[:, 1]
    fitted[(np.arange(len(starts)) + 1) % len(fitted), 0] = segments[:, 2]
    spline = make_spline(control_points, closed, find_corners(fitted, closed))
    return spline if np.allclose(sample_spline(spline, closed), polyline, atol=RECOVERY_TOLERANCE) else None


def _attach_handles(control_points: Array, tangents: Array) -> Array:
    return np.stack([control_points - tangents, control_points, control_points + tangents], axis=1)


def _compute_bernstein_basis() -> Array:
    """Return (SAMPLES_PER_SEGMENT + 1, 4), the weights of a segment's points from its start to its end."""
    t = np.linspace(0, 1, SAMPLES_PER_SEGMENT + 1)
    return np.stack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3], axis=1)
