"""What a guides mask stores besides its splines: the properties of each pair, and the subject clicks."""

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    StringProperty,
)

from .layer_edit_properties import SIDE_ITEMS, MorphSubjectLink, MorphSubjectStroke

# The custom property of a Morph tree that holds its `guides.reading.GuideTracks`.
TRACKS_KEY = "morphnode_tracks"
# As in `guides.shapes`. A "polyline" pairs control points, and may be curved between them.
SHAPE_ITEMS = [("curve", "Curve", "", 0), ("polyline", "Polyline", "", 1), ("ellipse", "Ellipse", "", 2)]


class MorphGuideKeyframe(bpy.types.PropertyGroup):
    """A correction on one frame. Its custom property "centres" holds flat control points, in mask units."""

    frame: IntProperty()
    side: EnumProperty(items=SIDE_ITEMS)


class MorphPairProperties(bpy.types.PropertyGroup):
    name: StringProperty(name="Name")
    number: IntProperty()
    shape: EnumProperty(items=SHAPE_ITEMS, options=set())
    rigid: BoolProperty(
        name="Rigid", description="Move the inside of a closed guide as one piece (R)", options=set()
    )
    locked: BoolProperty(
        name="Locked",
        description="Keep the guides below it in the list from changing the inside of a closed guide (K)",
        options=set(),
    )
    muted: BoolProperty(name="Mute", description="Keep the pair, but let it do nothing", options=set())
    timing: FloatProperty(
        name="Timing",
        description="Above 0 this part changes before the rest, and below 0 after it",
        min=-1,
        max=1,
        options=set(),
    )
    follow: BoolProperty(name="Follow", description="Follow its feature through footage", options=set())
    frame: IntProperty()
    corrections: CollectionProperty(type=MorphGuideKeyframe)
    # Each spline's last known first point, which identifies it after a deletion in the Mask editor.
    seen_a: FloatVectorProperty(size=2)
    seen_b: FloatVectorProperty(size=2)


class MorphSubjectClick(bpy.types.PropertyGroup):
    side: EnumProperty(items=SIDE_ITEMS)
    position: FloatVectorProperty(size=2)  # In mask units.
    remove: BoolProperty()
    after_strokes: IntProperty(min=0)
    follow: BoolProperty(default=True)
    frame: IntProperty()


class MorphGuideProperties(bpy.types.PropertyGroup):
    pairs: CollectionProperty(type=MorphPairProperties)  # In the order of the splines.
    clicks: CollectionProperty(type=MorphSubjectClick)
    strokes: CollectionProperty(type=MorphSubjectStroke)
    links: CollectionProperty(type=MorphSubjectLink)
    selected: IntProperty(name="Selected Pair", default=-1, options=set())


CLASSES = (
    MorphGuideKeyframe,
    MorphPairProperties,
    MorphSubjectClick,
    MorphSubjectStroke,
    MorphSubjectLink,
    MorphGuideProperties,
)
