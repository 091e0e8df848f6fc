"""Blender's render handlers. The solver is not imported until a render uses a Morph node."""

import threading
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..invalidation.events import SceneEdit
from ..jobs.notices import queue_notice
from ..jobs.scheduler import scheduler_state
from ..nodes import MorphNode, find_rendered_morphs
from ..ownership import is_rendering, is_scratch
from .overrides import get_overrides, revert_overrides

REVERT_INTERVAL_SECONDS = 0.5


@persistent
def on_render_init(scene: Any, *_: Any) -> None:
    if is_scratch(scene) or not (morphs := find_rendered_morphs(scene)):
        return
    if threading.current_thread() is threading.main_thread():
        from .preparation import prepare_render

        prepare_render(scene)
        return
    # The interface's render thread can neither capture nor solve, so the timer's last poll decides.
    # Only a render that bypassed the add-on's own operator gets here with a stale node.
    for morph in morphs:
        if morph.settings.automatic and (message := _get_polled_message(morph)):
            notice = f"{morph.node.name} is out of date. {message}"
            queue_notice(notice)
            get_overrides(scene).block_output(scene, notice)


@persistent
def on_render_frame(scene: Any, *_: Any) -> None:
    if not is_scratch(scene):
        for callback in get_overrides(scene).frame_callbacks:
            callback(scene.frame_current)


@persistent
def on_render_end(scene: Any, *_: Any) -> None:
    revert_overrides(scene)


@persistent
def _before_undo(*_: Any) -> None:
    revert_overrides()


def _revert_after_render() -> float:
    """Blender calls no handler after a render that cannot open its movie. Return the timer's interval."""
    if not is_rendering():
        revert_overrides()
    return REVERT_INTERVAL_SECONDS


def _get_polled_message(morph: MorphNode) -> str:
    """Return why the last poll found the node out of date, or ""."""
    state = scheduler_state.states.get(morph.tree_uid)
    if state is None or state.is_stale:
        return state.message if state else ""
    is_edited = scheduler_state.scene_edits.get(morph.tree_uid) is SceneEdit.FINGERPRINT_CHANGED
    return "The 3D scene changed." if is_edited else ""


HANDLERS = {
    "render_init": on_render_init,
    "render_pre": on_render_frame,
    "render_complete": on_render_end,
    "render_cancel": on_render_end,
    "undo_pre": _before_undo,
    "redo_pre": _before_undo,
}


def register() -> None:
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)
    bpy.app.timers.register(_revert_after_render, persistent=True)


def unregister() -> None:
    if bpy.app.timers.is_registered(_revert_after_render):
        bpy.app.timers.unregister(_revert_after_render)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
