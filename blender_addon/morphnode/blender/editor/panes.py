"""The layout of the three panes and the time bar, and the zoom and pan of each pane.

Region pixels have y up. Canvas points run from 0 to 1, with y down.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.sampling import Array
from ...guides.types import Side
from ..ui.status import CHARACTER_WIDTH

RESULT_PANE = "result"
# In pixels at a UI scale of 1.
MARGIN = 8
CAPTION_HEIGHT = 22
TIME_BAR_HEIGHT = 28
HINT_HEIGHT = 26
MAX_ZOOM = 64.0
# With large sources, the minimum size of the result relative to theirs.
THUMBNAIL_RATIO = 1 / 3


class Box(NamedTuple):
    """A rectangle in region pixels."""

    left: int
    bottom: int
    width: int
    height: int

    def contains(self, pixel: ArrayLike) -> bool:
        x, y = np.asarray(pixel)
        return bool(0 <= x - self.left < self.width and 0 <= y - self.bottom < self.height)


@dataclass
class View:
    """The zoom that the panes share, and by pane name the canvas point at its center.

    `solo_pane` names a pane that is shown alone.
    """

    zoom: float = 1.0
    centers: dict[str, Array] = field(default_factory=dict)
    solo_pane: str = ""


@dataclass(frozen=True, eq=False)
class Pane:
    """`scale` (2,) is the size of the whole canvas in pixels, and `center` (2,) a canvas point."""

    name: str
    box: Box
    scale: Array
    center: Array

    @property
    def side(self) -> Side:
        """Of pane "a" or "b"."""
        return "b" if self.name == "b" else "a"

    @property
    def image_box(self) -> Box:
        """The part of `box` that the image covers."""
        origin = np.array(self.box[:2])
        corners = np.clip(self.to_pixels([(0, 1), (1, 0)]).round(), origin, origin + self.box[2:])
        (left, bottom), (right, top) = corners.astype(int).tolist()
        return Box(left, bottom, max(right - left, 1), max(top - bottom, 1))

    @property
    def _box_center(self) -> Array:
        return np.array([self.box.left + self.box.width / 2, self.box.bottom + self.box.height / 2])

    def is_on_image(self, pixel: ArrayLike) -> bool:
        return bool(np.abs(self.to_canvas(pixel) - 0.5).max() <= 0.5)

    def to_pixels(self, points: ArrayLike) -> Array:
        """Convert canvas points (..., 2) to region pixels."""
        return self._box_center + (np.asarray(points) - self.center) * self.scale * (1, -1)

    def to_canvas(self, pixels: ArrayLike) -> Array:
        """Convert region pixels (..., 2) to canvas points."""
        return self.center + (np.asarray(pixels) - self._box_center) / self.scale * (1, -1)


class Layout(NamedTuple):
    """`warning_lines` are drawn above `time_bar`, each `CAPTION_HEIGHT` high."""

    panes: list[Pane]
    time_bar: Box
    warning_lines: list[str]


class _Arrangement(NamedTuple):
    """`boxes` are by pane name, and exclude the captions."""

    boxes: dict[str, Box]
    time_bar: Box


def lay_out_editor(
    region_size: tuple[int, int],
    ui_scale: float,
    canvas_size: tuple[int, int],
    view: View,
    has_large_sources: bool = False,
    warnings: Sequence[str] = (),
) -> Layout:
    """Return the arrangement that shows the images largest. `warnings` take space from the result alone."""
    min_result_ratio = THUMBNAIL_RATIO if has_large_sources else 1.0

    def get_fit_scale(box: Box) -> float:
        return float(np.divide(box[2:], canvas_size).min())

    def score_arrangement(arrangement: _Arrangement) -> float:
        """Return a weighted geometric mean of the scales, so that no pane is sacrificed to another."""
        weights = {RESULT_PANE: min_result_ratio}
        return math.prod(
            get_fit_scale(box) ** weights.get(name, 1.0) for name, box in arrangement.boxes.items()
        )

    aspect_ratio = canvas_size[0] / canvas_size[1]
    arrangements = _list_arrangements(region_size, ui_scale, aspect_ratio, min_result_ratio, view.solo_pane)
    boxes, time_bar = max(arrangements, key=score_arrangement)
    line_length = max(int((time_bar.width / ui_scale - MARGIN) / CHARACTER_WIDTH), 1)
    warning_lines = [line for warning in warnings for line in textwrap.wrap(warning, line_length)]
    if box := boxes.get(RESULT_PANE):
        offset = len(warning_lines) * round(CAPTION_HEIGHT * ui_scale)
        boxes[RESULT_PANE] = _create_box(box.left, box.bottom + offset, box.width, box.height - offset)
    panes = [
        Pane(
            name,
            box,
            np.array(canvas_size) * get_fit_scale(box) * view.zoom,
            view.centers.get(name, np.full(2, 0.5)),
        )
        for name, box in boxes.items()
    ]
    return Layout(panes, time_bar, warning_lines)


def _list_arrangements(
    region_size: tuple[int, int],
    ui_scale: float,
    aspect_ratio: float,
    min_result_ratio: float,
    solo_pane: str,
) -> list[_Arrangement]:
    """In each, A and B are as large as leaves the result `min_result_ratio` of their size."""
    margin, caption_height, hint_height, bar_height = (
        length * ui_scale for length in (MARGIN, CAPTION_HEIGHT, HINT_HEIGHT, TIME_BAR_HEIGHT)
    )
    bottom = hint_height + bar_height + margin
    top = region_size[1] - caption_height
    width, height = region_size[0] - 2 * margin, top - bottom
    half_width = (width - margin) / 2

    def create_time_bar(left: float) -> Box:
        return _create_box(left, hint_height, margin + width - left, bar_height)

    def arrange_in_row() -> _Arrangement:
        source_width = (width - 2 * margin) / (2 + min_result_ratio)
        boxes = {
            "a": _create_box(margin, bottom, source_width, height),
            RESULT_PANE: _create_box(
                2 * margin + source_width, bottom, source_width * min_result_ratio, height
            ),
            "b": _create_box(margin + width - source_width, bottom, source_width, height),
        }
        return _Arrangement(boxes, create_time_bar(margin))

    def arrange_above_result() -> _Arrangement:
        source_height = min(half_width / aspect_ratio, (height - caption_height) / (1 + min_result_ratio))
        boxes = {
            "a": _create_box(margin, top - source_height, half_width, source_height),
            RESULT_PANE: _create_box(margin, bottom, width, height - source_height - caption_height),
            "b": _create_box(2 * margin + half_width, top - source_height, half_width, source_height),
        }
        return _Arrangement(boxes, create_time_bar(margin))

    def arrange_beside_result() -> _Arrangement:
        source_height = (top - hint_height - caption_height) / 2
        source_width = min(source_height * aspect_ratio, (width - margin) / (1 + min_result_ratio))
        result_left = 2 * margin + source_width
        boxes = {
            "a": _create_box(margin, top - source_height, source_width, source_height),
            RESULT_PANE: _create_box(result_left, bottom, width - source_width - margin, height),
            "b": _create_box(margin, hint_height, source_width, source_height),
        }
        return _Arrangement(boxes, create_time_bar(result_left))

    if solo_pane:
        return [
            _Arrangement({solo_pane: _create_box(margin, bottom, width, height)}, create_time_bar(margin))
        ]
    return [arrange_in_row(), arrange_above_result(), arrange_beside_result()]


def _create_box(left: float, bottom: float, width: float, height: float) -> Box:
    return Box(round(left), round(bottom), max(int(width), 1), max(int(height), 1))


def zoom_view(view: View, panes: list[Pane], factor: float, pivots: dict[str, Array]) -> None:
    """Zoom each pane about its own canvas point in `pivots`. At a zoom of 1 the panes are centered again."""
    factor = float(np.clip(view.zoom * factor, 1, MAX_ZOOM)) / view.zoom
    view.zoom *= factor
    view.centers = {
        pane.name: pivots[pane.name] + (pane.center - pivots[pane.name]) / factor for pane in panes
    }
    if view.zoom < 1.001:
        view.centers = {}


def pan_view(view: View, panes: list[Pane], start_pixel: Array, pixel_offset: Array) -> None:
    """Move the image under `start_pixel` by `pixel_offset`, and the others by as many canvas units."""
    scales = [pane.scale for pane in panes if pane.box.contains(start_pixel)] + [pane.scale for pane in panes]
    view.centers = {
        pane.name: np.clip(pane.center - pixel_offset / scales[0] * (1, -1), 0, 1) for pane in panes
    }
