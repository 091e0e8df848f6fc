"""Choosing the preview divisor of each Morph tree, and telling its driver whether a render has begun."""

from dataclasses import dataclass
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ..graph.preview_divisor import DIVISOR_NODE, INTERACTIVE_PROPERTY, get_preview_divisor
from ..ownership import is_morph_tree
from ..storage.preferences import get_preferences

DIVISORS = {"AUTO": 2, "FULL": 1, "HALF": 2, "QUARTER": 4}
POLL_INTERVAL_SECONDS = 0.25


@dataclass
class _PreviewState:
    # Only the timer clears this, since renders nest and a failed one calls no handler at its end.
    has_render_begun: bool = False
    # The last result of `select_divisor` that the trees were given.
    divisor: int = 1


_state = _PreviewState()


def is_interactive() -> bool:
    """Return whether the compositor now runs for a window, and not for a render."""
    # A script may have cleared Blender's list of handlers.
    can_detect_render = _on_render_init in bpy.app.handlers.render_init
    return _has_window() and can_detect_render and not _state.has_render_begun


def select_divisor() -> int:
    """Return the divisor of the canvas's sides that the preference and the windows call for."""
    if not is_interactive():
        return 1
    quality = getattr(get_preferences(), "preview_quality", "AUTO")
    screens = [window.screen for window in bpy.context.window_manager.windows]
    if quality == "AUTO" and not any(map(_is_playing, screens)):
        return 1
    # While Render Result is on screen, the interactive compositor overwrites it, and the user can save that.
    return 1 if any(map(_shows_render_result, screens)) else DIVISORS[quality]


def update_preview_divisors() -> None:
    """Give every Morph tree the result of `select_divisor`, or 1 if a Sequencer strip uses it."""
    divisor = _state.divisor = select_divisor()
    trees = _list_preview_trees()
    # The Sequencer renders the original trees, which keep the value that a driver last gave the viewport.
    strip_trees = _list_strip_trees() if trees and divisor > 1 else []
    for tree in trees:
        tree_divisor = 1 if any(parent.contains_tree(tree) for parent in strip_trees) else divisor
        if get_preview_divisor(tree) != tree_divisor:
            tree.nodes[DIVISOR_NODE].outputs[0].default_value = tree_divisor


def _has_window() -> bool:
    return not bpy.app.background


def _is_playing(screen: Any) -> bool:
    return screen.is_animation_playing or screen.is_scrubbing


def _shows_render_result(screen: Any) -> bool:
    images = (area.spaces.active.image for area in screen.areas if area.type == "IMAGE_EDITOR")
    return any(image and image.type == "RENDER_RESULT" for image in images)


def _list_preview_trees() -> list[Any]:
    return [tree for tree in bpy.data.node_groups if is_morph_tree(tree) and DIVISOR_NODE in tree.nodes]


def _list_strip_trees() -> list[Any]:
    """Return the trees of all scenes' Compositor strips and Compositor strip modifiers."""
    editors = filter(None, (scene.sequence_editor for scene in bpy.data.scenes))
    strips = (strip for editor in editors for strip in editor.strips_all)
    owners = (owner for strip in strips for owner in (strip, *getattr(strip, "modifiers", ())))
    return list({tree for owner in owners if (tree := getattr(owner, "node_group", None))})


@persistent
def _on_render_init(*_: Any) -> None:
    """This may run on the render thread, so it changes no data."""
    _state.has_render_begun = True


@persistent
def _on_frame_change(*_: Any) -> None:
    """Reduce the first frame of a playback too, without waiting for the timer."""
    if is_interactive() and select_divisor() != _state.divisor:
        update_preview_divisors()


def _poll_preview() -> float:
    """Return the timer's interval. No timer runs during a render on the main thread."""
    if bpy.app.is_job_running("RENDER"):
        return POLL_INTERVAL_SECONDS
    if _state.has_render_begun:
        _state.has_render_begun = False
        for tree in _list_preview_trees():
            if get_preview_divisor(tree) > 1:
                tree.update_tag()  # its driver may have been evaluated during the render
    update_preview_divisors()
    return POLL_INTERVAL_SECONDS


HANDLERS = {"render_init": _on_render_init, "frame_change_pre": _on_frame_change}


def register() -> None:
    # With a getter and no setter, the scene stores nothing.
    interactive = bpy.props.BoolProperty(get=lambda _scene: is_interactive(), options={"HIDDEN"})
    setattr(bpy.types.Scene, INTERACTIVE_PROPERTY, interactive)
    # First in each list, since another handler may start a nested render or change the frame.
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).insert(0, handler)
    bpy.app.timers.register(_poll_preview, persistent=True)


def unregister() -> None:
    if bpy.app.timers.is_registered(_poll_preview):
        bpy.app.timers.unregister(_poll_preview)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    update_preview_divisors()
    delattr(bpy.types.Scene, INTERACTIVE_PROPERTY)
