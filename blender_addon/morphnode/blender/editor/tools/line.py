"""The Line tool: one drag draws a line, and a series of clicks a polyline."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....core.sampling import Array
from ....guides.curves import align_curve
from ...guides import bezier
from ..gestures import POINT_HIT_RADIUS, Gesture
from ..guide_gestures import DrawShape
from ..panes import Pane
from ..primitives import WHITE, draw_circle, draw_polyline
from ..state import Editor, get_ui_scale
from .guides import ShapeTool

MIN_POLYGON_VERTEX_COUNT = 3


@dataclass
class OpenPolyline:
    """A polyline that is not stored yet, in canvas units.

    pane: as it was at the last press.
    pair_number: that of the pair whose side it replaces, or None. An undo can change that pair's index.
    pointer: the end of the segment that the next click would add.
    """

    pane: Pane
    pair_number: int | None
    vertices: list[Array] = field(default_factory=list)
    pointer: Array | None = None


class LineTool(ShapeTool):
    hint = "Drag along a straight edge, or click each corner of a polyline. S snaps to edges."
    correction_hint = "Draw the same line"

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.polyline: OpenPolyline | None = None

    def get_hint(self) -> str:
        if self.polyline is None:
            return super().get_hint()
        return "Click the next corner, or the first to close. Enter finishes. Backspace removes a corner."

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        if self.polyline is None:
            return super().begin_gesture(pane, pixel, event)
        return (
            self._continue_polyline(self.polyline, pane, pixel)
            if pane.name == self.polyline.pane.name
            else None
        )

    def create_gesture(self, pane: Pane, pixel: Array, pair_index: int | None) -> "AddVertices":
        return AddVertices(self, pane, pixel, pair_index)

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        if self.polyline is None:
            return super().update_hover(pane, pixel, event)
        self.polyline.pointer = (
            pane.to_canvas(pixel) if pane and pane.name == self.polyline.pane.name else None
        )
        return True

    def press_key(self, event: Any) -> bool:
        if self.polyline is None or event.type not in ("ESC", "BACK_SPACE"):
            return False
        self.polyline.vertices.pop()
        if event.type == "ESC" or not self.polyline.vertices:
            self.polyline = None
        return True

    def confirm_edit(self) -> bool:
        if self.polyline is None:
            return False
        return self._continue_polyline(self.polyline, self.polyline.pane, np.zeros(2)).finish_polyline()

    def draw_overlay(self, pane: Pane) -> None:
        super().draw_overlay(pane)
        if (polyline := self.polyline) and polyline.pane.name == pane.name:
            pointer = [] if polyline.pointer is None else [polyline.pointer]
            draw_polyline(pane.to_pixels(polyline.vertices + pointer), WHITE, 2)
            for vertex in pane.to_pixels(polyline.vertices):
                draw_circle(vertex, 3.5, WHITE, 2)

    def _continue_polyline(self, polyline: OpenPolyline, pane: Pane, pixel: Array) -> "AddVertices":
        numbers = [pair.number for pair in self.editor.preview.guides.pairs]
        pair_index = numbers.index(polyline.pair_number) if polyline.pair_number in numbers else None
        return self.create_gesture(pane, pixel, pair_index)


class AddVertices(DrawShape):
    """A click adds a vertex where it is released. A polyline's first press adds one too."""

    def __init__(self, tool: LineTool, pane: Pane, pixel: Array, pair_index: int | None) -> None:
        super().__init__(tool.editor, pane, pixel, pair_index)
        self._tool = tool
        self._pixel = pixel
        self._polyline = tool.polyline or OpenPolyline(pane, self.pair.number if self.pair else None)
        self._polyline.pane = pane

    def handle_drag(self, pixel: Array) -> None:
        self._pixel = pixel
        self._polyline.pointer = self.to_canvas(pixel)
        if not self._polyline.vertices:
            self.editor.stroke = self.pane.side, [self.to_canvas(self.start_pixel), self.to_canvas(pixel)]

    def handle_release(self) -> bool:
        vertices = self._polyline.vertices
        is_first_press = not vertices
        self._tool.polyline = self._polyline
        if is_first_press:
            vertices.append(self.to_canvas(self.start_pixel))
        if self._is_released_on(vertices[-1]):
            return False if is_first_press else self.finish_polyline()
        if len(vertices) >= MIN_POLYGON_VERTEX_COUNT and self._is_released_on(vertices[0]):
            return self.finish_polyline(closed=True)
        vertices.append(self.to_canvas(self._pixel))
        is_complete = len(vertices) == len(self.pair.splines[self.pane.side]) if self.pair else is_first_press
        return is_complete and self.finish_polyline()

    def finish_polyline(self, closed: bool = False) -> bool:
        """Store the vertices, and return whether there were enough. A partner decides `closed` itself."""
        self._tool.polyline = None
        points = np.array(self._polyline.vertices)
        if len(points) < 2:
            return False
        if pair := self.pair:
            closed = pair.closed
            proposed_points = pair.get_control_points(self.pane.side)
            if len(points) == len(proposed_points):
                points = align_curve(points, proposed_points, closed)
            else:
                points = self.fit_to_partner(pair, points).points
        self.store_spline(bezier.make_straight_spline(points, closed), closed, "polyline")
        return True

    def _is_released_on(self, vertex: Array) -> bool:
        distance = np.linalg.norm(
            self.pane.to_pixels(vertex) - self.pane.to_pixels(self.to_canvas(self._pixel))
        )
        return bool(distance < POINT_HIT_RADIUS * get_ui_scale())
