"""The Morph editor: A, the result and B side by side, drawn over a maximized Image editor."""

from collections.abc import Iterable
from typing import Any

import bpy
from bpy.props import PointerProperty

from ..internals import DrawOverride
from . import controls, guide_operators, host, operators, pointer, strip_badges, subject_operators
from .options import MorphEditorOptions
from .tools import TOOLS

CLASSES = (
    MorphEditorOptions,
    *operators.CLASSES,
    *guide_operators.CLASSES,
    *pointer.CLASSES,
    *subject_operators.CLASSES,
    *controls.CLASSES,
)
# Outside the editor each operator's poll fails, and the event passes on to Blender's own keymap items.
KEYS_BY_OPERATOR = {
    "scrub": ("LEFTMOUSE",),
    "place": ("LEFTMOUSE",),
    "hover": ("MOUSEMOVE", "LEFT_CTRL", "RIGHT_CTRL"),
    "pan": ("MIDDLEMOUSE", "TRACKPADPAN"),
    "zoom": ("WHEELUPMOUSE", "WHEELDOWNMOUSE", "TRACKPADZOOM"),
    "view_all": ("HOME",),
    "enlarge_pane": ("F",),
    "play": ("SPACE",),
    "delete_pair": ("X", "DEL"),
    "confirm_edit": ("RET", "NUMPAD_ENTER"),
    "mute_pair": ("M",),
    "leave_editor": ("ESC",),
    # A later binding takes precedence, so a tool can cancel its own edit before Esc leaves the editor.
    "tool_key": ("LEFT_BRACKET", "RIGHT_BRACKET", "ESC", "BACK_SPACE"),
}
OPTIONS_BY_KEY = {
    **{entry.key: entry.identifier for entry in TOOLS.values()},
    "O": "onion",
    "U": "unsure",
    "TAB": "large_sources",
    "S": "snap",
}
REGION_STATES_BY_KEY = {"R": "rigid", "K": "locked"}
# The active tool's keymap comes first, and would consume every click.
KEYMAP_NAMES = ("Image Editor Tool: Sample", "Image")
# These keys also work over the header and the sidebar, where Space would start Blender's own playback.
AREA_KEYMAP_NAME = "Frames"
AREA_OPERATORS = ("play", "delete_pair", "mute_pair", "view_all", "confirm_edit")

_header_override = DrawOverride("IMAGE_HT_header", controls.draw_header)
_keymap_items: list[tuple[Any, Any]] = []


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.WindowManager.morphnode = PointerProperty(type=MorphEditorOptions)
    for event, handler in host.HANDLERS.items():
        getattr(bpy.app.handlers, event).append(handler)
    _header_override.register()
    strip_badges.register()
    if keyconfig := bpy.context.window_manager.keyconfigs.addon:
        for name in KEYMAP_NAMES:
            _bind_keys(keyconfig.keymaps.new(name=name, space_type="IMAGE_EDITOR"), KEYS_BY_OPERATOR)
        _bind_keys(keyconfig.keymaps.new(name=AREA_KEYMAP_NAME), AREA_OPERATORS)


def unregister() -> None:
    host.close_editor()
    while _keymap_items:
        keymap, item = _keymap_items.pop()
        keymap.keymap_items.remove(item)
    strip_badges.unregister()
    _header_override.unregister()
    for event, handler in host.HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
    del bpy.types.WindowManager.morphnode
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)


def _bind_keys(keymap: Any, operator_names: Iterable[str]) -> None:
    def bind_key(operator_name: str, key: str) -> Any:
        value = "ANY" if key.startswith("TRACKPAD") or operator_name == "hover" else "PRESS"
        ignores_modifiers = operator_name in ("place", "hover")
        item = keymap.keymap_items.new(f"morphnode.{operator_name}", key, value, any=ignores_modifiers)
        _keymap_items.append((keymap, item))
        return item

    for operator_name in operator_names:
        for key in KEYS_BY_OPERATOR[operator_name]:
            bind_key(operator_name, key)
    for key, option in OPTIONS_BY_KEY.items():
        bind_key("set_option", key).properties.option = option
    for key, state in REGION_STATES_BY_KEY.items():
        bind_key("toggle_region", key).properties.state = state
