"""The tools that add and edit guides."""

from typing import Any

from ....core.sampling import Array
from ...nodes import MorphNode
from ..gestures import Gesture
from ..guide_gestures import AddPoint, AdjustOrRedraw, DragPair, DrawCurve, DrawEllipse, DrawShape
from ..hit_testing import Hit, find_hit
from ..panes import RESULT_PANE, Pane
from ..primitives import WHITE, draw_circle, draw_polyline
from ..state import Editor
from .base import Tool


class GuideTool(Tool):
    """A press on any guide moves it, unless Ctrl is held. Any other press adds the tool's kind of guide."""

    # What the artist does to correct the proposed side of a new pair.
    correction_hint = "Click the same feature"

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        # The name of the pane under the pointer, the pointer's pixel, and what a press there would move.
        self._hover: tuple[str, Array, Hit] | None = None

    def get_hint(self) -> str:
        if pending_side := self.editor.pending_side:
            side_name = pending_side.side.upper()
            return f"{self.correction_hint} in {side_name}, unless the guide there is already right."
        if self._hover:
            return "Drag to move it, with Shift for both sides. X deletes, M mutes. Ctrl adds a new guide."
        return self.hint

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        hit = None if event.ctrl else self._find_hit(pane, pixel)
        pending_index = self._find_pending_index(pane)
        self.editor.pending_side = self._hover = None
        if hit and (event.shift or hit.pair_index != pending_index):
            return DragPair(self.editor, pane, pixel, hit, both_sides=event.shift)
        return self.begin_drawing(pane, pixel, None if event.shift else pending_index, hit)

    def begin_drawing(
        self, pane: Pane, pixel: Array, pending_index: int | None, hit: Hit | None
    ) -> Gesture | None:
        """Return the gesture that adds a pair, or corrects the one at `pending_index`, which `hit` is on."""
        raise NotImplementedError

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        previous = self._hover and self._hover[::2]
        self._hover = None
        if pane and pane.name != RESULT_PANE and not event.ctrl and (hit := self._find_hit(pane, pixel)):
            self._hover = pane.name, pixel, hit
        return previous != (self._hover and self._hover[::2])

    def draw_overlay(self, pane: Pane) -> None:
        """Highlight what a press would move."""
        # The hit is found again, because a deletion, an undo or a zoom does not move the pointer.
        if self._hover and self._hover[0] == pane.name and (hit := self._find_hit(pane, self._hover[1])):
            pair = self.editor.pairs[hit.pair_index]
            if hit.point_index is None:
                draw_polyline(pane.to_pixels(pair.get_polyline(pane.side)), WHITE, 2, pair.closed)
            else:
                draw_circle(pane.to_pixels(pair.get_control_points(pane.side)[hit.point_index]), 6, WHITE, 3)

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        """Without guides, draw the same rows from placeholders, so that adding the first moves no button."""
        options = context.window_manager.morphnode
        mask = morph.settings.guides
        guides = mask.morphnode if mask else options.placeholder_guides
        layout.prop(options, "snap")
        layout.template_list("MORPHNODE_UL_pairs", "", guides, "pairs", guides, "selected", rows=6, maxrows=6)
        has_selection = 0 <= guides.selected < len(guides.pairs)
        pair = guides.pairs[guides.selected] if has_selection else options.placeholder_pair
        column = layout.column()
        column.enabled = has_selection
        column.prop(pair, "timing", text="Late / Early")
        row = column.row(align=True)
        index = self.editor.selected_index
        row.enabled = index is not None and self.editor.pairs[index].is_region
        row.prop(pair, "rigid", toggle=True)
        row.prop(pair, "locked", toggle=True)
        if self.editor.preview.is_range:
            row = column.row()
            row.prop(pair, "follow")
            row.operator("morphnode.clear_corrections")
        column.operator("morphnode.delete_pair", icon="X")

    def _find_hit(self, pane: Pane, pixel: Array) -> Hit | None:
        """Return what a press would move. Correcting a proposal takes precedence over a near miss."""
        hit = find_hit(self.editor.pairs, self.editor.selected_index, pane, pixel)
        if hit and hit.is_near_miss and self._find_pending_index(pane) not in (None, hit.pair_index):
            return None
        return hit

    def _find_pending_index(self, pane: Pane) -> int | None:
        """Return the index of the pair whose proposed side is in `pane`, if there is one."""
        sides = [(pair.number, pane.side) for pair in self.editor.preview.guides.pairs]
        return next((index for index, side in enumerate(sides) if side == self.editor.pending_side), None)


class PointTool(GuideTool):
    hint = "Click a feature in A or B. Drag to move a guide, with Shift for both. X deletes, M mutes."
    adds_pins = False

    def begin_drawing(
        self, pane: Pane, pixel: Array, pending_index: int | None, hit: Hit | None
    ) -> Gesture | None:
        if not pane.is_on_image(pixel):
            return None
        if pending_index is None:
            return AddPoint(self.editor, pane, pixel, self.adds_pins)
        return DragPair(self.editor, pane, pixel, Hit(pending_index, 0), snap_to_pointer=True)


class PinTool(PointTool):
    hint = "Click a point that must stay still."
    adds_pins = True


class ShapeTool(GuideTool):
    def begin_drawing(
        self, pane: Pane, pixel: Array, pending_index: int | None, hit: Hit | None
    ) -> Gesture | None:
        gesture = self.create_gesture(pane, pixel, pending_index)
        return AdjustOrRedraw(DragPair(self.editor, pane, pixel, hit), gesture) if hit else gesture

    def create_gesture(self, pane: Pane, pixel: Array, pair_index: int | None) -> DrawShape:
        raise NotImplementedError


class CurveTool(ShapeTool):
    hint = "Draw along a line in A or B. End where you began for a closed curve. S snaps to edges."
    correction_hint = "Draw the same line"

    def create_gesture(self, pane: Pane, pixel: Array, pair_index: int | None) -> DrawShape:
        return DrawCurve(self.editor, pane, pixel, pair_index)


class EllipseTool(ShapeTool):
    hint = "Drag a box around a round feature. S snaps to edges. R holds the inside rigid, and K locks it."
    correction_hint = "Drag a box around the same feature"

    def create_gesture(self, pane: Pane, pixel: Array, pair_index: int | None) -> DrawShape:
        return DrawEllipse(self.editor, pane, pixel, pair_index)
