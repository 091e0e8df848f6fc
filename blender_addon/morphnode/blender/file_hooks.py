"""Blender's handlers for opening, saving and closing a file."""

import atexit
from pathlib import Path
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..core.errors import MorphError
from .inputs.reloading import register_new_images
from .invalidation.events import Event, publish_event
from .jobs.notices import queue_notice
from .nodes import find_morph_nodes
from .ownership import remove_scratch_datablocks, remove_unused_datablocks
from .render_hooks.overrides import revert_overrides
from .storage import range_directories
from .sync import synchronize_morphs


@persistent
def _before_close(*_: Any) -> None:
    publish_event(Event.CLOSE)
    range_directories.delete_unsaved_directories()


@persistent
def _after_load(*_: Any) -> None:
    remove_scratch_datablocks()  # the file may have been saved while a solve was waiting for a render
    register_new_images(bpy.context.scene)


@persistent
def _before_save(path: str, *_: Any) -> None:
    if not bpy.app.is_job_running("RENDER"):
        revert_overrides()
        morphs = [morph for scene in bpy.data.scenes for morph in find_morph_nodes(scene)]
        synchronize_morphs(morphs, read_files=True)
    remove_unused_datablocks()
    try:
        if path:  # the startup file has none
            range_directories.copy_maps_before_save(Path(path))
    except MorphError as error:
        queue_notice(f"The saved file uses the maps in their old directory. {error}")


@persistent
def _after_save(path: str, *_: Any) -> None:
    range_directories.update_paths_after_save(Path(path))


@persistent
def _after_failed_save(*_: Any) -> None:
    range_directories.update_paths_after_save(None)


HANDLERS = {
    "load_pre": _before_close,
    "load_post": _after_load,
    "save_pre": _before_save,
    "save_post": _after_save,
    "save_post_fail": _after_failed_save,
}
# From Blender 5.1. The bpy module calls it only after Python has been finalized.
if hasattr(bpy.app.handlers, "exit_pre") and not bpy.app.module:
    HANDLERS["exit_pre"] = _before_close


def register() -> None:
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)
    if bpy.app.module:
        atexit.register(_before_close)


def unregister() -> None:
    atexit.unregister(_before_close)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
