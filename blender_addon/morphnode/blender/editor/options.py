"""The editor's tool and overlays. They are stored on the window manager, which undo does not restore."""

import colorsys
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, PointerProperty

from ..storage.guide_properties import MorphGuideProperties, MorphPairProperties
from .tools import TOOLS


def _get_key_label(event_type: str) -> str:
    return bpy.types.Event.bl_rna.properties["type"].enum_items[event_type].name


TOOL_ITEMS = [
    (entry.identifier, entry.label, f"{entry.description} ({_get_key_label(entry.key)})", entry.icon, index)
    for index, entry in enumerate(TOOLS.values())
]
GOLDEN_ANGLE_TURNS = 0.382


def get_pair_color(number: int) -> tuple[float, float, float]:
    """Return the sRGB color of guide pair `number`. Consecutive numbers get distant hues."""
    return colorsys.hsv_to_rgb((0.5 + number * GOLDEN_ANGLE_TURNS) % 1, 0.7, 1)


def _redraw_screen(_options: Any, context: Any) -> None:
    for area in context.screen.areas if context.screen else ():
        area.tag_redraw()


class MorphEditorOptions(bpy.types.PropertyGroup):
    tool: EnumProperty(name="Tool", items=TOOL_ITEMS, update=_redraw_screen)
    onion: BoolProperty(
        name="Onion Skin",
        description="Show warped A over warped B: whatever is not grey is misaligned",
        update=_redraw_screen,
    )
    unsure: BoolProperty(
        name="Unsure",
        description="Tint where the midpoint is damaged, and guides would help",
        update=_redraw_screen,
    )
    outline: BoolProperty(
        name="Outline", description="Show each subject's outline", default=True, update=_redraw_screen
    )
    large_sources: BoolProperty(
        name="Large A and B",
        description="Give A and B most of the window, instead of the result (Tab)",
        update=_redraw_screen,
    )
    snap: BoolProperty(
        name="Snap to Edges",
        description="Move a drawn curve, line or ellipse and its partner onto the nearest edge (S)",
        update=_redraw_screen,
    )
    brush_radius: FloatProperty(
        name="Radius",
        description="The brush's radius on screen",
        default=16,
        min=2,
        max=300,
        precision=0,
        step=100,
        subtype="PIXEL",
    )
    # The sidebar draws these while the node has no guides, or no pair is selected.
    placeholder_guides: PointerProperty(type=MorphGuideProperties)
    placeholder_pair: PointerProperty(type=MorphPairProperties)
