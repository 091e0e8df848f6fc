"""The brush strokes and subject links that a guides mask stores. Positions and lengths are in mask units."""

import zlib
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatVectorProperty, IntProperty

SIDE_ITEMS = [("a", "A", "", 0), ("b", "B", "", 1)]


class MorphSubjectStroke(bpy.types.PropertyGroup):
    """Its custom property "points" holds the flat polyline."""

    side: EnumProperty(items=SIDE_ITEMS)
    radius: FloatVectorProperty(size=2)
    remove: BoolProperty()
    follow: BoolProperty(default=True)
    frame: IntProperty()


class MorphSubjectLink(bpy.types.PropertyGroup):
    position_a: FloatVectorProperty(size=2)
    position_b: FloatVectorProperty(size=2)
    in_front: BoolProperty()
    follow: BoolProperty(default=True)
    frame: IntProperty()


def describe_strokes_and_links(mask: Any, is_range: bool) -> list[object]:
    """Return those of `mask` as plain values, which go into stored digests. Tracking matters in a range."""
    strokes = [
        (
            stroke.side,
            zlib.crc32(memoryview(stroke["points"])),
            stroke.radius[:],
            stroke.remove,
            is_range and stroke.follow and stroke.frame,
        )
        for stroke in mask.morphnode.strokes
    ]
    links = [
        (link.position_a[:], link.position_b[:], link.in_front, is_range and link.follow and link.frame)
        for link in mask.morphnode.links
    ]
    click_order = [click.after_strokes for click in mask.morphnode.clicks if strokes]
    return [*strokes, *links, *click_order]
