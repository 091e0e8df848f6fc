"""Discards the second click of a double click whose first click has replaced the window's layout."""

import math
from typing import Any

import bpy


class MORPHNODE_OT_discard_double_click(bpy.types.Operator):
    """Ignore the left button until the pointer moves, or the time for a double click has passed"""

    bl_idname = "morphnode.discard_double_click"
    bl_label = "Discard Double Click"
    bl_options = {"INTERNAL"}

    def invoke(self, context: Any, event: Any) -> set[str]:
        self._start_position = event.mouse_x, event.mouse_y
        # Blender delivers queued clicks before a timer's event, so a slow first draw does not end the guard.
        interval_seconds = context.preferences.inputs.mouse_double_click_time / 1000
        self._timer = context.window_manager.event_timer_add(interval_seconds, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        preferences = context.preferences
        max_distance = preferences.inputs.drag_threshold_tablet * preferences.system.ui_scale
        has_moved = math.dist(self._start_position, (event.mouse_x, event.mouse_y)) > max_distance
        if has_moved or (event.type == "TIMER" and self._timer.time_duration > 0):
            self.cancel(context)
            return {"CANCELLED", "PASS_THROUGH"}
        return {"RUNNING_MODAL" if event.type == "LEFTMOUSE" else "PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        context.window_manager.event_timer_remove(self._timer)


def discard_double_click(window: Any) -> None:
    with bpy.context.temp_override(window=window):
        bpy.ops.morphnode.discard_double_click("INVOKE_DEFAULT")
