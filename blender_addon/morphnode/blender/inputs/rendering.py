"""Temporary scenes, and rendering one either synchronously or as a Blender job that Esc can cancel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import bpy

from ...core.errors import MorphError
from ...core.steps import Steps
from ..ownership import PART_KEY, SCRATCH_KEY

# True while steps run between interface events, so that a step may yield with a render job running.
allow_async_render = ContextVar("allow_async_render", default=False)

# For each open temporary scene, by session UID: the UIDs of the datablocks that must outlive it.
_permanent_uids: dict[int, set[int]] = {}


class RenderCancelledError(MorphError):
    """The user cancelled the render. It is not reported as a failure."""


@contextmanager
def open_temporary_scene(create_scene: Callable[[], Any]) -> Iterator[Any]:
    """Yield the scene that `create_scene` returns, then remove it and every datablock created for it."""
    permanent_uids = set(_list_datablocks())
    scene = create_scene()
    scene_uid = scene.session_uid
    _permanent_uids[scene_uid] = permanent_uids
    try:
        scene[SCRATCH_KEY] = True
        yield scene
    finally:
        bpy.data.batch_remove(_list_temporary_datablocks(_permanent_uids.pop(scene_uid)))


def is_temporary_scene_open() -> bool:
    return bool(_permanent_uids)


def render_scene(scene: Any, frame: int, is_slow: bool, subject: str, **options: bool) -> Steps[None]:
    """Render `frame` of a temporary scene. `subject` names it in errors, and `options` go to the operator."""
    try:
        if is_slow and allow_async_render.get():
            yield from _render_as_job(scene, frame, options)
        else:
            _render_synchronously(scene, frame, options)
    except RuntimeError as error:
        reason = str(error).removeprefix("Error: ").strip().splitlines()[0].rstrip(".")
        raise MorphError(f"Blender could not render {subject}: {reason}.") from error


def _render_synchronously(scene: Any, frame: int, options: dict[str, bool]) -> None:
    # The operator takes its frame from the context's scene, whichever scene it renders.
    context_scene = bpy.context.scene
    original_frame = context_scene.frame_current
    original_subframe = context_scene.frame_subframe
    try:
        if frame != original_frame:
            context_scene.frame_current = frame
        bpy.ops.render.render(scene=scene.name, **options)
    finally:
        if frame != original_frame:
            context_scene.frame_set(original_frame, subframe=original_subframe)


def _render_as_job(scene: Any, frame: int, options: dict[str, bool]) -> Steps[None]:
    permanent_uids = _permanent_uids[scene.session_uid]
    # While the job runs, temporary datablocks can get into an undo step or a saved file.
    for datablock in _list_temporary_datablocks(permanent_uids):
        if PART_KEY not in datablock:
            datablock[SCRATCH_KEY] = True
    uids_before_job = _list_datablocks().keys()
    is_complete = False

    def on_render_complete(*_: Any) -> None:
        nonlocal is_complete
        is_complete = True

    scene.frame_current = frame
    bpy.app.handlers.render_complete.append(on_render_complete)
    try:
        _start_job_without_window(scene, options)
        while bpy.app.is_job_running("RENDER"):
            yield 0.0
    finally:
        bpy.app.handlers.render_complete.remove(on_render_complete)
        created_by_user = _list_datablocks().keys() - uids_before_job
        for uids in _permanent_uids.values():
            uids.update(created_by_user)
    if not is_complete:
        raise RenderCancelledError("The render was cancelled.")


def _start_job_without_window(scene: Any, options: dict[str, bool]) -> None:
    preferences = bpy.context.preferences
    display_type = preferences.view.render_display_type
    was_dirty = preferences.is_dirty
    preferences.view.render_display_type = "NONE"
    try:
        bpy.ops.render.render("INVOKE_DEFAULT", scene=scene.name, **options)
    finally:
        preferences.view.render_display_type = display_type
        preferences.is_dirty = was_dirty


def _list_temporary_datablocks(permanent_uids: set[int]) -> list[Any]:
    # Blender's own Render Result must outlive a render that is in progress.
    return [
        datablock
        for uid, datablock in _list_datablocks().items()
        if uid not in permanent_uids and getattr(datablock, "source", "") != "VIEWER"
    ]


def _list_datablocks() -> dict[int, Any]:
    collections = (bpy.data.scenes, bpy.data.node_groups, bpy.data.actions, bpy.data.images, bpy.data.sounds)
    return {datablock.session_uid: datablock for collection in collections for datablock in collection}
