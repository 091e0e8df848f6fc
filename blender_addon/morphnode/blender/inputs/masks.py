"""Evaluating a mask's splines on any frame, with their shape keys and tracker parents."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from numpy.typing import ArrayLike

from ...core.sampling import Array
from ..internals import read_mask_parent


@dataclass(frozen=True, eq=False)
class Spline:
    """An evaluated mask spline.

    points: (P, 3, 2) in mask units, each control point's left handle, position and right handle.
    local_points: the same without the motion of any tracker parent.
    """

    points: Array
    local_points: Array
    feather: list[float]
    closed: bool


MaskLayers = dict[str, list[Spline]]


def mask_to_canvas(points: ArrayLike, size: tuple[int, int]) -> Array:
    """Convert `points` (..., 2) from the mask units of a frame of `size` pixels to its unit square, y down.

    Mask units span the longer side, with y up.
    """
    return 0.5 + (np.asarray(points) - 0.5) * max(size) / np.array([size[0], -size[1]])


def canvas_to_mask(points: ArrayLike, size: tuple[int, int]) -> Array:
    """Invert `mask_to_canvas`."""
    return 0.5 + (np.asarray(points) - 0.5) * np.array([size[0], -size[1]]) / max(size)


def evaluate_mask_layers(mask: Any, frames: range) -> list[MaskLayers]:
    """Return the splines on each of `frames`. A temporary scene keeps the user's on its current frame."""
    scene = bpy.data.scenes.new(".Morph masks")
    try:
        layers_by_frame = []
        for frame in frames:
            scene.frame_set(frame)
            layers = mask.evaluated_get(scene.view_layers[0].depsgraph).layers
            layers_by_frame.append(
                {layer.name: [_read_spline(spline, frame) for spline in layer.splines] for layer in layers}
            )
        return layers_by_frame
    finally:
        bpy.data.scenes.remove(scene)


def _read_spline(spline: Any, frame: int) -> Spline:
    local_points = np.array([[point.handle_left, point.co, point.handle_right] for point in spline.points])
    points = [
        _apply_parent(local_point, point.parent, frame)
        for local_point, point in zip(local_points, spline.points, strict=True)
    ]
    feather = [point.weight for point in spline.points]
    return Spline(np.array(points), local_points, feather, spline.use_cyclic)


def _apply_parent(points: Array, parent: Any, frame: int) -> Array:
    """Move `points` (N, 2), in mask units, with the point or plane tracker that `parent` names."""
    clip = parent.id
    if clip is None or not min(clip.size):
        return points
    tracking_object = clip.tracking.objects.get(parent.parent)
    if tracking_object is None:
        return points
    is_plane = parent.type == "PLANE_TRACK"
    track = (tracking_object.plane_tracks if is_plane else tracking_object.tracks).get(parent.sub_parent)
    if not track:
        return points
    state = read_mask_parent(parent)
    marker = track.markers.find_frame(frame - clip.frame_start + 1, exact=False)
    # Clip units run from 0 to 1 on both axes.
    clip_extent = np.array(clip.size) / max(clip.size)
    if not is_plane:
        return points + 0.5 + (np.array(marker.co) + track.offset - 0.5) * clip_extent - state.origin
    clip_points = 0.5 + (points - 0.5) / clip_extent
    moved_points = _apply_homography(clip_points, np.array(state.corners), np.array(marker.corners))
    return 0.5 + (moved_points - 0.5) * clip_extent


def _apply_homography(points: Array, source_corners: Array, target_corners: Array) -> Array:
    """Map `points` (N, 2) by the homography that takes `source_corners` (4, 2) to `target_corners`."""
    rows = []
    for (x, y), (u, v) in zip(source_corners, target_corners, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    coefficients = np.linalg.lstsq(np.array(rows), target_corners.ravel(), rcond=None)[0]
    matrix = np.append(coefficients, 1).reshape(3, 3)
    homogeneous = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return homogeneous[:, :2] / homogeneous[:, 2:]
