"""The Morph node in Blender. The only layer that imports bpy."""

import bpy

from . import editor, file_hooks, undo, upgrade
from .jobs import scheduler
from .render_hooks import handlers, render_buttons
from .storage import guide_properties
from .storage.preferences import MorphPreferences
from .storage.settings import MorphSettings
from .sync import mirroring, placements, preview
from .ui import operators, panel, timing_panel

CLASSES = (MorphPreferences, MorphSettings, *guide_properties.CLASSES, *operators.CLASSES, *panel.CLASSES)
MENUS = {"NODE_MT_add": panel.draw_add_menu, "SEQUENCER_MT_add_transitions": panel.draw_transition_menu}
PARTS = (
    mirroring,
    placements,
    preview,
    timing_panel,
    undo,
    upgrade,
    scheduler,
    handlers,
    render_buttons,
    file_hooks,
    editor,
)


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.CompositorNodeTree.morphnode = bpy.props.PointerProperty(type=MorphSettings)
    bpy.types.Mask.morphnode = bpy.props.PointerProperty(type=guide_properties.MorphGuideProperties)
    for menu, draw in MENUS.items():
        getattr(bpy.types, menu).append(draw)
    for part in PARTS:
        part.register()


def unregister() -> None:
    for part in reversed(PARTS):
        part.unregister()
    for menu, draw in MENUS.items():
        getattr(bpy.types, menu).remove(draw)
    del bpy.types.CompositorNodeTree.morphnode, bpy.types.Mask.morphnode
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
