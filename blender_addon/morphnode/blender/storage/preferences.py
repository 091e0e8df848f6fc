"""The add-on's preferences. They belong to the machine, and no .blend stores them."""

from typing import Any

import bpy
from bpy.props import EnumProperty

ADDON_NAME = __name__.removesuffix(".blender.storage.preferences")


class MorphPreferences(bpy.types.AddonPreferences):
    bl_idname = ADDON_NAME

    preview_quality: EnumProperty(
        name="Preview",
        description="Resolution of every Morph node in the backdrop and the viewport. Renders never use it",
        items=[
            ("AUTO", "Auto", "Half during playback and scrubbing, and otherwise Full", 0),
            ("FULL", "Full", "The pixels of a final render", 1),
            ("HALF", "Half", "Half of the width and height", 2),
            ("QUARTER", "Quarter", "A quarter of the width and height", 3),
        ],
    )

    def draw(self, _context: Any) -> None:
        self.layout.prop(self, "preview_quality")


def get_preferences() -> Any:
    """Return the `MorphPreferences`, or None if a script has registered the add-on without enabling it."""
    addon = bpy.context.preferences.addons.get(ADDON_NAME)
    return addon and addon.preferences
