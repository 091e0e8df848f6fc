"""The common crop: the largest window, fixed to the subject, that stays inside every image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.sampling import Array
from .images import TEMPLATE_EXTENT, Pose, Positions

# The subject's position on the canvas is searched in steps of this many canvas units.
ANCHOR_STEP = 1 / 64
# Up to this fraction of a chain may be left out, where the crop would have under half the typical size.
MAX_OUTLIER_FRACTION = 0.05


class Window(NamedTuple):
    """The canvas in one image: its `center`, and an `axis` whose length is its height and angle its roll.

    If `is_inside` is False, the window crosses the image's border.
    """

    center: complex
    axis: complex
    is_inside: bool


def compute_windows(poses: Sequence[Pose], aspects: Sequence[float], canvas_aspect: float) -> list[Window]:
    """Return a window for each image, such that the subject has one pose in all of them.

    The subject keeps its median roll, and stays near its median position. `aspects` are width over height.
    """
    centers = np.array([pose.center for pose in poses])
    axes = np.array([pose.axis for pose in poses])
    mean_direction = np.exp(1j * np.angle((axes / np.abs(axes)).sum()))
    axes = axes / (mean_direction * np.exp(1j * np.median(np.angle(axes / mean_direction))))

    # An anchor is the subject's position on the canvas. Heights of windows are in subject radii.
    median_x, median_y = np.median(centers.real / np.array(aspects)), np.median(centers.imag)
    anchors_x, anchors_y = (
        np.arange(median % ANCHOR_STEP, 1, ANCHOR_STEP) for median in (median_x, median_y)
    )
    anchors = (anchors_x * canvas_aspect + 1j * anchors_y[:, None]).ravel()
    corners = np.array([0, canvas_aspect, 1j, canvas_aspect + 1j])[:, None] - anchors
    max_heights = np.stack(
        [_compute_max_scale(*pose, corners) for pose in zip(centers, axes, aspects, strict=True)]
    )
    is_inside = _select_inliers(max_heights, min_height=2 / min(canvas_aspect, 1))
    heights = max_heights[is_inside].min(axis=0)

    # Space on each side of the subject's center counts, but little beyond its template.
    visible_area = np.ones(len(anchors))
    for offset, side in ((anchors.real, canvas_aspect), (anchors.imag, 1)):
        visible_area *= np.tanh(np.stack([offset, side - offset]) * heights / TEMPLATE_EXTENT).prod(axis=0)
    displacement = (anchors.real / canvas_aspect - median_x) ** 2 + (anchors.imag - median_y) ** 2
    best = np.argmax(heights * visible_area * np.exp(-displacement))
    axes = axes * heights[best]
    centers = centers + axes * (complex(canvas_aspect, 1) / 2 - anchors[best])
    return list(map(Window, centers.tolist(), axes.tolist(), is_inside.tolist()))


def _select_inliers(max_heights: Array, min_height: float) -> NDArray[np.bool_]:
    """Return (N,), False for the few images that would ruin the crop. `max_heights` is (N, anchor count).

    Any minority may be left out to reach `min_height`, at which the crop shows the subject.
    """
    count = len(max_heights)
    target_height = np.median(max_heights.max(axis=1)) / 2
    is_inlier = np.ones(count, bool)
    for outlier_count in range(1, (count + 1) // 2):
        heights = max_heights[is_inlier]
        lowest, second_lowest = np.partition(heights, 1, axis=0)[:2]
        is_allowed = outlier_count <= MAX_OUTLIER_FRACTION * count or lowest.max() < min_height
        if lowest.max() >= target_height or not is_allowed:
            break
        is_inlier[np.flatnonzero(is_inlier)[heights[:, second_lowest.argmax()].argmin()]] = False
    return is_inlier


def _compute_max_scale(center: complex, axis: complex, aspect: float, corners: Positions) -> Array:
    """Return (K,): the largest scale that keeps `center + scale * axis * corners` (4, K) inside the image."""
    offsets = axis * corners
    margins = np.maximum([center.real, aspect - center.real, center.imag, 1 - center.imag], 1e-6)
    extents = np.stack([-offsets.real, offsets.real, -offsets.imag, offsets.imag]).max(axis=1)
    return 1 / (extents / margins[:, None]).max(axis=0)
