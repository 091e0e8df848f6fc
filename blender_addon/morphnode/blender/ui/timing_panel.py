"""The Timing section of the sidebar, and its settings `frames`, `hold` and `easing`.

They store nothing: they read and write the keyframes of the node's chain.
"""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.props import EnumProperty, IntProperty

from ...core.easing import Easing
from ...core.errors import MorphError
from ..nodes import MorphNode, find_morph_nodes
from ..storage.settings import MorphSettings
from .easing import EASING_ITEMS
from .timing import DEFAULT_FRAME_COUNT, ChainTiming, Parameter

# The arguments of each property, which Morph From Files shares.
FRAMES_PROPERTY = {
    "name": "Frames",
    "description": "Frames per transition, with both ends",
    "default": DEFAULT_FRAME_COUNT,
    "min": 2,
    "max": 100_000,
    "soft_max": 1000,
}
HOLD_PROPERTY = {
    "name": "Hold",
    "description": "Extra frames for which each image stays",
    "min": 0,
    "soft_max": 1000,
}
EASING_PROPERTY = {
    "name": "Easing",
    "description": "How Time speeds up and slows down",
    "items": EASING_ITEMS,
}
_EASINGS = [Easing[identifier] for identifier, *_ in EASING_ITEMS]


def draw_timing(column: Any, morph: MorphNode) -> None:
    column.use_property_split = True
    column.use_property_decorate = False
    if timing := _read_timing(morph.tree):
        column.prop(morph.settings, "frames")
        column.prop(morph.settings, "hold")
        if timing.get_value("easing"):
            column.prop(morph.settings, "easing")
    column.prop(morph.settings, "extrapolate")
    if timing and (edited_nodes := timing.list_edited_nodes()):
        count = len(edited_nodes)
        column.label(text=f"Keeps the edited keys of {count} transition{'s' * (count > 1)}", icon="KEYFRAME")
        column.operator("morphnode.reset_timing", icon="LOOP_BACK").node = morph.node.name


def _find_morph(tree: Any) -> MorphNode | None:
    scenes = (bpy.context.scene, *bpy.data.scenes)
    return next((morph for scene in scenes for morph in find_morph_nodes(scene) if morph.tree == tree), None)


def _read_timing(tree: Any) -> ChainTiming | None:
    """Return None unless keyframes set each Time in the chain of the node of `tree`."""
    morph = _find_morph(tree)
    try:
        return ChainTiming(morph) if morph and "Time" in morph.node.inputs else None
    except MorphError:
        return None


def _create_accessors(
    parameter: Parameter, to_property: Callable[[Any], int], from_property: Callable[[int], Any]
) -> dict[str, Any]:
    """Return the `get` and `set` arguments of the property of `parameter`. It is 0 if there is no value."""

    def get_value(settings: Any) -> int:
        timing = _read_timing(settings.id_data)
        value = timing and timing.get_value(parameter)
        return 0 if value is None else to_property(value)

    def set_value(settings: Any, value: int) -> None:
        if timing := _read_timing(settings.id_data):
            timing.set_value(parameter, from_property(value))

    return {"get": get_value, "set": set_value, "options": set()}


def register() -> None:
    frames = _create_accessors("duration", lambda duration: round(duration) + 1, lambda count: count - 1)
    MorphSettings.frames = IntProperty(**FRAMES_PROPERTY, **frames)
    MorphSettings.hold = IntProperty(**HOLD_PROPERTY, **_create_accessors("hold", round, int))
    easing = _create_accessors("easing", _EASINGS.index, _EASINGS.__getitem__)
    MorphSettings.easing = EnumProperty(**EASING_PROPERTY, **easing)


def unregister() -> None:
    del MorphSettings.frames, MorphSettings.hold, MorphSettings.easing
