"""The tool that paints and erases the subject."""

from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from ....core.sampling import Array
from ....frame.matting import MATTE_SIZE
from ....guides.layer_edits import LayerEdits, SubjectStroke
from ....solve.segmentation.painting import rasterize_stroke
from ...nodes import MorphNode
from ..gestures import Gesture
from ..panes import RESULT_PANE, Pane
from ..primitives import draw_circle
from ..state import Editor, get_ui_scale
from .mattes import ADD_COLOR, REMOVE_COLOR, MatteChange, MatteTool

RADIUS_FACTORS = {"LEFT_BRACKET": 1 / 1.25, "RIGHT_BRACKET": 1.25}
# The least distance between two stored points of a stroke, as a fraction of its radius.
POINT_SPACING = 0.25
SEVERAL_SUBJECTS_HINT = "A stroke adds to the subject that it starts on."


class BrushTool(MatteTool):
    """`stroke_previews` are the strokes whose solve is not displayed yet. The last may be in progress."""

    hint = "Drag to paint the subject, Ctrl-drag to erase it. [ and ] change the brush's size."
    collection_name = "strokes"

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.stroke_previews: list[MatteChange] = []
        self.is_painting = False
        self.pointer: tuple[Pane, Array] | None = None
        self._is_erasing = False

    def get_hint(self) -> str:
        return self.get_disabled_reason(self.pointer[0].side if self.pointer else None) or (
            f"{self.hint} {SEVERAL_SUBJECTS_HINT}" if len(self.get_subjects("a")) > 1 else self.hint
        )

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        if self.get_disabled_reason(pane.side):
            return None
        self._is_erasing = event.ctrl
        self.is_painting = True
        return PaintStroke(self, pane, pixel, remove=event.ctrl)

    def end_gesture(self) -> None:
        self.is_painting = False

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        was_visible = self.pointer is not None
        self.pointer = (pane, pixel) if pane and pane.name != RESULT_PANE else None
        self._is_erasing = event.ctrl
        return was_visible or self.pointer is not None

    def press_key(self, event: Any) -> bool:
        bpy.context.window_manager.morphnode.brush_radius *= RADIUS_FACTORS.get(event.type, 1)
        return event.type in RADIUS_FACTORS

    def advance_work(self) -> bool:
        if self.is_painting:
            self.editor.preview.postpone_solves()
        if not self.stroke_previews or self.is_painting or self.editor.preview.is_busy:
            return False
        self.stroke_previews = []
        return True

    def draw_overlay(self, pane: Pane) -> None:
        for stroke_preview in self.stroke_previews:
            stroke_preview.draw(pane)
        if self.pointer and pane.name != RESULT_PANE and pane.box.contains(self.pointer[1]):
            radius = bpy.context.window_manager.morphnode.brush_radius
            draw_circle(self.pointer[1], radius, REMOVE_COLOR if self._is_erasing else ADD_COLOR, 1.5)

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        layout.prop(context.window_manager.morphnode, "brush_radius")
        super().draw_sidebar(layout, context, morph)


class PaintStroke(Gesture):
    def __init__(self, tool: BrushTool, pane: Pane, pixel: Array, remove: bool) -> None:
        super().__init__(tool.editor, pane, pixel)
        self._tool = tool
        self._pixel_radius = bpy.context.window_manager.morphnode.brush_radius * get_ui_scale()
        # A stroke must cover a pixel of the matte, however far the view is zoomed in.
        radius = self._pixel_radius / pane.scale
        radius *= max(1 / (MATTE_SIZE * radius.min()), 1)
        self._stroke = SubjectStroke(
            pane.side, pane.to_canvas(pixel), radius, remove=remove, frame=self.frame
        )
        self._pixels = [pixel]
        self._coverage = np.zeros((MATTE_SIZE, MATTE_SIZE), np.float32)
        self._earlier_previews = tool.stroke_previews
        self._add_segment(pixel)

    def handle_drag(self, pixel: Array) -> None:
        self._tool.pointer = self.pane, pixel
        if np.linalg.norm(pixel - self._pixels[-1]) >= POINT_SPACING * self._pixel_radius:
            self._add_segment(pixel)
            self._pixels.append(pixel)

    def handle_release(self) -> bool:
        if not self._coverage.any():
            return False
        stroke = replace(self._stroke, points=self.pane.to_canvas(self._pixels))
        self.editor.edit_guides().add_layer_edits(LayerEdits(strokes=[stroke]))
        self.editor.preview.postpone_solves()
        return True

    def _add_segment(self, pixel: Array) -> None:
        segment = replace(self._stroke, points=self.pane.to_canvas([self._pixels[-1], pixel]))
        self._coverage = np.maximum(self._coverage, rasterize_stroke(segment))
        change = -self._coverage if segment.remove else self._coverage
        self._tool.stroke_previews = [*self._earlier_previews, MatteChange(self.pane.side, change)]
