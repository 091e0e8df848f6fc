"""The editor's pointer operators: editing guides, scrubbing, panning and zooming.

They are registered at start-up, so they import NumPy and the editor's other modules only when they run.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import bpy

from ...core.errors import MorphError
from .host import advance_before_redraw, get_editor
from .operators import EditorOperator

if TYPE_CHECKING:
    from ...core.sampling import Array
    from .panes import Pane
    from .state import Editor

WHEEL_ZOOM_FACTORS = {"WHEELUPMOUSE": 1.25, "WHEELDOWNMOUSE": 1 / 1.25}
PINCH_PIXELS_PER_DOUBLING = 150


def _get_pointer_pixel(event: Any) -> "Array":
    import numpy as np

    return np.array([event.mouse_region_x, event.mouse_region_y], float)


def _find_pane_under_pointer(editor: "Editor", context: Any, event: Any) -> "Pane | None":
    pixel = _get_pointer_pixel(event)
    return next((pane for pane in editor.get_panes(context.area) if pane.box.contains(pixel)), None)


class _DragOperator(EditorOperator):
    """Runs modally from a button's press to its release."""

    def invoke(self, context: Any, event: Any) -> set[str]:
        editor = get_editor(context)
        assert editor is not None
        self._editor = editor
        self._button = event.type
        if not self.begin_drag(context, event):
            return {"PASS_THROUGH"}
        context.area.tag_redraw()
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if get_editor(context) is not self._editor or event.type in ("ESC", "RIGHTMOUSE"):
            self.cancel(context)
            return {"CANCELLED"}
        if event.type in ("MOUSEMOVE", "INBETWEEN_MOUSEMOVE"):
            self.update_drag(context, event)
            context.region.tag_redraw()
        if (event.type, event.value) != (self._button, "RELEASE"):
            return {"RUNNING_MODAL"}
        result = self.execute(context)
        self.cancel(context)
        return result

    def cancel(self, context: Any) -> None:
        self._editor.dragged_pair = self._editor.dragged_crop = self._editor.stroke = None
        self._editor.tool.end_gesture()
        if context.area:
            context.area.tag_redraw()

    def begin_drag(self, context: Any, event: Any) -> bool:
        """Return whether the press starts a drag."""
        raise NotImplementedError

    def update_drag(self, context: Any, event: Any) -> None:
        raise NotImplementedError

    def run_command(self, editor: "Editor") -> bool:
        return True


class MORPHNODE_OT_place(_DragOperator, bpy.types.Operator):
    """Add, select or move a guide, correct the subject, or move a crop"""

    bl_idname = "morphnode.place"
    bl_label = "Edit Guides"
    bl_options = {"INTERNAL", "UNDO"}

    def begin_drag(self, context: Any, event: Any) -> bool:
        from .panes import RESULT_PANE

        editor = self._editor
        self._gesture = editor.tool.begin_region_gesture(_get_pointer_pixel(event), event)
        if self._gesture:
            return True
        pane = _find_pane_under_pointer(editor, context, event)
        if pane is None or pane.name == RESULT_PANE:
            return False
        if editor.preview.has_moving_inputs:  # a guide belongs to the frame that is displayed
            editor.is_playing = False
            editor.morph.scene.frame_current = editor.preview.frame
        try:
            editor.preview.reload_guides()
        except MorphError as error:
            self.report({"ERROR"}, str(error))
            return False
        self._gesture = editor.tool.begin_gesture(pane, _get_pointer_pixel(event), event)
        return self._gesture is not None

    def update_drag(self, context: Any, event: Any) -> None:
        if self._gesture:
            self._gesture.handle_drag(_get_pointer_pixel(event))

    def run_command(self, editor: "Editor") -> bool:
        from .guide_gestures import GuideGesture

        has_changed = bool(self._gesture and self._gesture.handle_release())
        editor.preview.reload_guides()
        # A guide is on screen from its drag, and its draft is fast. Other edits need their redraw first.
        if has_changed and isinstance(self._gesture, GuideGesture):
            advance_before_redraw()
        return has_changed


class MORPHNODE_OT_hover(EditorOperator, bpy.types.Operator):
    """Tell the tool where the pointer is"""

    bl_idname = "morphnode.hover"
    bl_label = "Hover"

    def invoke(self, context: Any, event: Any) -> set[str]:
        if editor := get_editor(context):
            pane = _find_pane_under_pointer(editor, context, event)
            with suppress(MorphError):  # the node is gone, and the next tick closes the editor
                if editor.tool.update_hover(pane, _get_pointer_pixel(event), event):
                    context.region.tag_redraw()
        return {"PASS_THROUGH"}


class MORPHNODE_OT_scrub(_DragOperator, bpy.types.Operator):
    """Drag along the time bar"""

    bl_idname = "morphnode.scrub"
    bl_label = "Scrub"

    def begin_drag(self, context: Any, event: Any) -> bool:
        self._time_bar = self._editor.get_time_bar(context.area)
        if not self._time_bar.contains(_get_pointer_pixel(event)):
            return False
        self._editor.is_playing = False
        self.update_drag(context, event)
        return True

    def update_drag(self, context: Any, event: Any) -> None:
        self._editor.playhead = (event.mouse_region_x - self._time_bar.left) / self._time_bar.width


class MORPHNODE_OT_pan(_DragOperator, bpy.types.Operator):
    """Pan all three images"""

    bl_idname = "morphnode.pan"
    bl_label = "Pan"

    def begin_drag(self, context: Any, event: Any) -> bool:
        self._start_pixel = _get_pointer_pixel(event)
        self._last_pixel = self._start_pixel.copy()
        if event.type != "TRACKPADPAN":
            return True
        # A trackpad sends its whole motion in one event.
        self._last_pixel -= (event.mouse_x - event.mouse_prev_x, event.mouse_y - event.mouse_prev_y)
        self.update_drag(context, event)
        context.area.tag_redraw()
        return False

    def update_drag(self, context: Any, event: Any) -> None:
        from .panes import pan_view

        pixel = _get_pointer_pixel(event)
        pan_view(
            self._editor.view,
            self._editor.get_panes(context.area),
            self._start_pixel,
            pixel - self._last_pixel,
        )
        self._last_pixel = pixel


class MORPHNODE_OT_zoom(EditorOperator, bpy.types.Operator):
    """Zoom in on a feature, and on the corresponding point in the other images"""

    bl_idname = "morphnode.zoom"
    bl_label = "Zoom"

    def invoke(self, context: Any, event: Any) -> set[str]:
        from ...solve.guide_mapping import find_correspondences
        from .panes import RESULT_PANE, zoom_view

        editor = get_editor(context)
        if not (
            editor and editor.preview.content and (pane := _find_pane_under_pointer(editor, context, event))
        ):
            return {"FINISHED"}
        point = pane.to_canvas(_get_pointer_pixel(event))
        pivots = dict.fromkeys(("a", RESULT_PANE, "b"), point)
        if pane.name != RESULT_PANE:
            (correspondence,) = find_correspondences(editor.preview.content.solution, point[None], pane.side)
            pivots["b" if pane.side == "a" else "a"] = correspondence
            pivots[RESULT_PANE] = pivots["a"] + (pivots["b"] - pivots["a"]) * editor.morph_time
        pinch_factor = 2 ** ((event.mouse_x - event.mouse_prev_x) / PINCH_PIXELS_PER_DOUBLING)
        factor = WHEEL_ZOOM_FACTORS.get(event.type, pinch_factor)
        zoom_view(editor.view, editor.get_panes(context.area), factor, pivots)
        context.area.tag_redraw()
        return {"FINISHED"}


class MORPHNODE_OT_enlarge_pane(EditorOperator, bpy.types.Operator):
    """Show the image under the pointer alone, or all three again"""

    bl_idname = "morphnode.enlarge_pane"
    bl_label = "Enlarge"

    def invoke(self, context: Any, event: Any) -> set[str]:
        if editor := get_editor(context):
            pane = _find_pane_under_pointer(editor, context, event)
            editor.view.solo_pane = pane.name if pane and not editor.view.solo_pane else ""
            context.area.tag_redraw()
        return {"FINISHED"}


CLASSES = (
    MORPHNODE_OT_place,
    MORPHNODE_OT_hover,
    MORPHNODE_OT_scrub,
    MORPHNODE_OT_pan,
    MORPHNODE_OT_zoom,
    MORPHNODE_OT_enlarge_pane,
)
