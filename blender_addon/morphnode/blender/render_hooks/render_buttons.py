"""Redirecting the Render menu and the render shortcuts to the add-on's operator, which solves first."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import bpy

from ..internals import DrawOverride

BLENDER_OPERATOR = "render.render"
ADDON_OPERATOR = "morphnode.render"
RENDER_OPTIONS = ("animation", "write_still", "use_viewport", "use_sequencer_scene")
KEY_MODIFIERS = ("shift", "ctrl", "alt", "oskey", "key_modifier")
# Keymaps load after add-ons do, and the user may change them at any time.
SYNC_INTERVAL_SECONDS = 0.5


@dataclass
class _Shortcuts:
    """The add-on's keymap items, each with its keymap, and a description of those that they mirror."""

    items: list[tuple[Any, Any]] = field(default_factory=list)
    mirrored: list[object] = field(default_factory=list)


_shortcuts = _Shortcuts()


class _RedirectingLayout:
    """A layout on which Blender's menu draws itself as usual, except for the operator that it calls."""

    def __init__(self, layout: Any) -> None:
        vars(self)["_layout"] = layout

    def operator(self, name: str, **options: Any) -> Any:
        return self._layout.operator(ADDON_OPERATOR if name == BLENDER_OPERATOR else name, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layout, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layout, name, value)


def _draw_menu(menu: Any, context: Any, draw_original: Any) -> None:
    has_morphs = bpy.ops.morphnode.render.poll()
    draw_original(SimpleNamespace(layout=_RedirectingLayout(menu.layout)) if has_morphs else menu, context)


_menu_override = DrawOverride("TOPBAR_MT_render", _draw_menu)


def _sync_shortcuts() -> float:
    """Bind the add-on's operator to the user's render shortcuts. Return the seconds until the next call."""
    keyconfigs = bpy.context.window_manager.keyconfigs
    user_keymap = keyconfigs.user and keyconfigs.user.keymaps.get("Screen")
    if not user_keymap or not keyconfigs.addon:
        return SYNC_INTERVAL_SECONDS
    originals = [item for item in user_keymap.keymap_items if item.idname == BLENDER_OPERATOR and item.active]
    description: list[object] = [
        (item.to_string(), [getattr(item.properties, name) for name in RENDER_OPTIONS]) for item in originals
    ]
    if description != _shortcuts.mirrored:
        _remove_shortcuts()
        _shortcuts.mirrored = description
        keymap = keyconfigs.addon.keymaps.new(name="Screen")
        for original in originals:
            modifiers = {name: getattr(original, name) for name in KEY_MODIFIERS}
            item = keymap.keymap_items.new(ADDON_OPERATOR, original.type, original.value, **modifiers)
            for name in filter(original.properties.is_property_set, RENDER_OPTIONS):
                setattr(item.properties, name, getattr(original.properties, name))
            _shortcuts.items.append((keymap, item))
    return SYNC_INTERVAL_SECONDS


def _remove_shortcuts() -> None:
    _shortcuts.mirrored = []
    while _shortcuts.items:
        keymap, item = _shortcuts.items.pop()
        keymap.keymap_items.remove(item)


def register() -> None:
    _menu_override.register()
    bpy.app.timers.register(_sync_shortcuts, first_interval=SYNC_INTERVAL_SECONDS, persistent=True)


def unregister() -> None:
    if bpy.app.timers.is_registered(_sync_shortcuts):
        bpy.app.timers.unregister(_sync_shortcuts)
    _remove_shortcuts()
    _menu_override.unregister()
