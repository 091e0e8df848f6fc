"""All uses of Blender's private API, memory layout and undocumented behavior. Check them on each release."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import bpy

from ..core.errors import MorphError

Point = tuple[float, float]

_undo_mode_overrides = ExitStack()


class DrawOverride:
    """Replaces Blender's own draw function of a menu or header, and keeps those that add-ons have appended.

    `draw` receives the menu or header, the context and Blender's own function.
    """

    def __init__(self, type_name: str, draw: Callable[[Any, Any, Any], None]) -> None:
        self._type_name = type_name
        self._builtin_draw: Any = None

        # Blender sets attributes on draw functions, which a bound method does not allow.
        def draw_override(owner: Any, context: Any) -> None:
            draw(owner, context, self._builtin_draw)

        self._draw_override = draw_override

    def register(self) -> None:
        functions = self._get_draw_functions()
        for index, function in enumerate(functions):
            if function.__module__.startswith("bl_ui."):
                self._builtin_draw = function
                functions[index] = self._draw_override
                return

    def unregister(self) -> None:
        functions = self._get_draw_functions()
        if self._draw_override in functions:
            functions[functions.index(self._draw_override)] = self._builtin_draw

    def _get_draw_functions(self) -> list[Any]:
        return getattr(bpy.types, self._type_name)._dyn_ui_initialize()


class MaskParentState(NamedTuple):
    """Where a tracker was when a mask point was parented to it.

    `origin` is a point track's position in mask units, and `corners` a plane track's four in clip units.
    """

    origin: Point
    corners: tuple[Point, ...]


class _MaskParent(ctypes.Structure):
    """The layout of `MaskParent` in Blender's DNA_mask_types.h."""

    _fields_ = (
        ("id_type", ctypes.c_int),
        ("type", ctypes.c_int),
        ("id", ctypes.c_void_p),
        ("parent", ctypes.c_char * 64),
        ("sub_parent", ctypes.c_char * 64),
        ("parent_orig", ctypes.c_float * 2),
        ("parent_corners_orig", ctypes.c_float * 2 * 4),
    )


def read_mask_parent(parent: Any) -> MaskParentState:
    """Read the fields of a `bpy.types.MaskParent` that the Python API does not expose."""
    struct = _MaskParent.from_address(parent.as_pointer())
    if struct.sub_parent != parent.sub_parent.encode():
        raise MorphError("Guides cannot follow trackers in this version of Blender.")
    x, y = struct.parent_orig
    return MaskParentState((x, y), tuple((corner[0], corner[1]) for corner in struct.parent_corners_orig))


def force_full_undo() -> None:
    """From an `undo_pre` or `redo_pre` handler, make Blender re-read every datablock of the target step.

    Blender reuses no datablock from memory while Global Undo is off. Call `restore_undo_mode` afterwards.
    """
    preferences = bpy.context.preferences
    _undo_mode_overrides.callback(setattr, preferences, "is_dirty", preferences.is_dirty)
    _undo_mode_overrides.callback(
        setattr, preferences.edit, "use_global_undo", preferences.edit.use_global_undo
    )
    preferences.edit.use_global_undo = False


def restore_undo_mode() -> None:
    _undo_mode_overrides.close()
