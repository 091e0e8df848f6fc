"""The tool that corrects a subject's matte with clicks."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ....core.sampling import Array
from ....core.steps import Steps
from ....guides.types import SubjectClick
from ....solve.edit_queries import preview_click
from ....solve.segmentation.matte_editor import get_edit_key
from ..gestures import POINT_HIT_RADIUS, Gesture
from ..panes import RESULT_PANE, Pane
from ..primitives import draw_circle, draw_polyline
from ..state import Editor, get_ui_scale
from .mattes import ADD_COLOR, REMOVE_COLOR, MatteChange, MatteTool

# A preview blocks the interface briefly, so it waits until the pointer rests.
PREVIEW_DEBOUNCE_SECONDS = 0.1
# A smaller change of the matte is not visible.
MIN_VISIBLE_CHANGE = 0.5


class SubjectTool(MatteTool):
    """`click_preview` is what a click at the pointer would change, once that is known."""

    hint = "Click to add the green part, Ctrl-click to remove the red one. Click a marker to delete it."
    collection_name = "clicks"

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.click_preview: MatteChange | None = None
        self._hovered_click: SubjectClick | None = None
        self._preview_deadline = 0.0
        self._previewed_state: object = None

    def get_hint(self) -> str:
        click = self._hovered_click
        if reason := self.get_disabled_reason(click.side if click else None):
            return reason
        if click and self.click_preview and np.abs(self.click_preview.change).max() < MIN_VISIBLE_CHANGE:
            if click.remove:
                return "A Ctrl-click here removes nothing. The Brush erases any shape."
            return "A click here adds nothing. Hold Ctrl to remove a part, or paint with the Brush."
        return self.hint

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        if not pane.is_on_image(pixel) or self.get_disabled_reason(pane.side):
            return None
        self._hovered_click = self.click_preview = None
        return ClickSubject(self.editor, pane, pixel, remove=event.ctrl)

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        previous = self._hovered_click
        click = None
        is_on_input = pane and pane.name != RESULT_PANE and pane.is_on_image(pixel)
        if pane and is_on_input and _find_marker(self.editor, pane, pixel) is None:
            click = _create_click(self.editor, pane, pixel, remove=event.ctrl)
        if (click and get_edit_key(click)) == (previous and get_edit_key(previous)):
            return False
        needs_redraw = self.click_preview is not None or getattr(click, "side", "") != getattr(
            previous, "side", ""
        )
        self._hovered_click = click
        self.click_preview = None
        self._preview_deadline = time.monotonic() + PREVIEW_DEBOUNCE_SECONDS
        return needs_redraw

    def advance_work(self) -> bool:
        preview = self.editor.preview
        if self.click_preview and self._previewed_state != preview.edit_state:
            self.click_preview = None
            return True
        click = self._hovered_click
        is_due = time.monotonic() > self._preview_deadline and not self.editor.is_playing
        if click and is_due and not self.click_preview and not self.get_disabled_reason(click.side):
            preview.start_query(self._preview_click(click))
        return False

    def draw_overlay(self, pane: Pane) -> None:
        if self.click_preview:
            self.click_preview.draw(pane)
        for click in self.editor.preview.guides.clicks:
            if click.side == pane.name:
                _draw_click(pane, click)

    def _preview_click(self, click: SubjectClick) -> Steps[None]:
        preview = self.editor.preview
        change = yield from preview_click(*(yield from preview.read_solver_inputs()), click)
        if click is self._hovered_click:
            self.click_preview = MatteChange(click.side, np.zeros((2, 2)) if change is None else change)
            self._previewed_state = preview.edit_state


class ClickSubject(Gesture):
    """Adds a subject click, or deletes the one under the pointer."""

    def __init__(self, editor: Editor, pane: Pane, pixel: Array, remove: bool) -> None:
        super().__init__(editor, pane, pixel)
        self._remove = remove

    def handle_drag(self, pixel: Array) -> None:
        """The click stays where the button was pressed."""

    def handle_release(self) -> bool:
        if (index := _find_marker(self.editor, self.pane, self.start_pixel)) is not None:
            self.editor.edit_guides().remove_click(index)
            return True
        click = _create_click(self.editor, self.pane, self.start_pixel, self._remove)
        self.editor.edit_guides().add_click(replace(click, frame=self.frame))
        return True


def _create_click(editor: Editor, pane: Pane, pixel: Array, remove: bool) -> SubjectClick:
    stroke_count = len(editor.preview.guides.edits.strokes)
    return SubjectClick(pane.side, pane.to_canvas(pixel), remove=remove, after_strokes=stroke_count)


def _find_marker(editor: Editor, pane: Pane, pixel: Array) -> int | None:
    """Return the index of the click whose marker is at `pixel`."""
    for index, click in enumerate(editor.preview.guides.clicks):
        distance = np.linalg.norm(pane.to_pixels(click.point) - pixel)
        if click.side == pane.side and distance < POINT_HIT_RADIUS * get_ui_scale():
            return index
    return None


def _draw_click(pane: Pane, click: SubjectClick) -> None:
    """Draw a circled minus or plus sign."""
    center = pane.to_pixels(click.point)
    color = REMOVE_COLOR if click.remove else ADD_COLOR
    draw_circle(center, 8, color, 1.5)
    for arm in np.eye(2)[: 1 if click.remove else 2] * 4.5 * get_ui_scale():
        draw_polyline(np.array([center - arm, center + arm]), color, 2)
