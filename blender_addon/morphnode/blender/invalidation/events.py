"""Blender's updates, as events that reset caches and hint at an edit.

Each cache's owner subscribes its one reset function here. Blender's handlers therefore need not import those
owners, which load the solver.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

import bpy

from ..ownership import OWNED_KEY

Reset = TypeVar("Reset", bound=Callable[..., None])


class Event(Enum):
    MASK_UPDATE = auto()
    # Any update of a datablock other than a mask, a movie clip or a compositor tree.
    DATA_UPDATE = auto()
    # The subset of those that suggests a visible change in a 3D scene.
    SCENE_EDIT = auto()
    # An undo or a redo.
    UNDO = auto()
    # The file is closed, or the add-on is disabled.
    CLOSE = auto()
    # Follows CLOSE when the add-on is disabled.
    DISABLE = auto()


class SceneEdit(Enum):
    """What the hints say of a 3D scene since its pixels were last compared."""

    NONE = auto()
    REPORTED = auto()
    FINGERPRINT_CHANGED = auto()


_subscribers: dict[Event, list[Callable[[], None]]] = {event: [] for event in Event}


def reset_on(*events: Event) -> Callable[[Reset], Reset]:
    """Return a decorator that subscribes a function to `events`."""

    def subscribe(reset: Reset) -> Reset:
        for event in events:
            _subscribers[event].append(reset)
        return reset

    return subscribe


def publish_event(event: Event) -> None:
    for reset in _subscribers[event]:
        reset()


def classify_update(update: Any) -> set[Event]:
    """Return the events that one of `depsgraph.updates` stands for."""
    datablock = update.id
    if isinstance(datablock, bpy.types.Mask | bpy.types.MovieClip):
        return {Event.MASK_UPDATE}
    if isinstance(datablock, bpy.types.CompositorNodeTree):
        return set()
    # Any update of the scene itself, such as a new output path, also tags its collections, and each object's
    # shading. An edit of a compositor keyframe tags an action.
    is_edit = not isinstance(datablock, bpy.types.Scene | bpy.types.Collection | bpy.types.Action)
    if isinstance(datablock, bpy.types.Image):
        is_edit = OWNED_KEY not in datablock.original
    elif isinstance(datablock, bpy.types.Object):
        is_edit = update.is_updated_geometry or update.is_updated_transform
    return {Event.DATA_UPDATE, Event.SCENE_EDIT} if is_edit else {Event.DATA_UPDATE}
