"""Marks each transition that needs attention in the Sequencer's timeline. It changes no data."""

from typing import Any, NamedTuple

import bpy

from ..nodes import find_morph_nodes
from ..ui.status import get_failure, get_headline

FAILURE_COLOR = (0.85, 0.1, 0.08)
NOTICE_COLOR = (0.7, 0.42, 0.0)
STRIP_TINT_ALPHA = 0.55
# In pixels at a UI scale of 1.
BADGE_HEIGHT = 20
BADGE_PADDING = 6

_draw_handlers: list[Any] = []


class Badge(NamedTuple):
    strip: Any
    text: str
    color: tuple[float, float, float]


def list_badges(scene: Any) -> list[Badge]:
    """Return failures last. A transition in a closed meta strip gives its badge to that strip."""
    badges = []
    for morph in find_morph_nodes(scene):
        if not (morph.strip and (strip := _find_visible_strip(scene, morph.strip))):
            continue
        headline = get_headline(morph)
        if failure := get_failure(morph):
            badges.append(Badge(strip, f"{headline.text}: {failure}", FAILURE_COLOR))
        elif headline.icon != "CHECKMARK":
            badges.append(Badge(strip, headline.text, NOTICE_COLOR))
    return sorted(badges, key=lambda badge: badge.color == FAILURE_COLOR)


def _find_visible_strip(scene: Any, strip: Any) -> Any:
    """Return `strip` or its ancestor on the level that the timeline shows, or None."""
    meta_stack = scene.sequence_editor.meta_stack
    open_meta = meta_stack[-1] if meta_stack else None
    while strip and strip.parent_meta() != open_meta:
        strip = strip.parent_meta()
    return strip


def _draw_badges() -> None:
    context = bpy.context
    for badge in list_badges(context.sequencer_scene) if context.sequencer_scene else ():
        _draw_badge(badge, context.region, context.preferences.system.ui_scale)


def _draw_badge(badge: Badge, region: Any, ui_scale: float) -> None:
    """Tint the strip, and draw the text above it, inside `region`."""
    import gpu

    from .panes import Box
    from .primitives import WHITE, draw_text, fill_box, measure_text

    strip = badge.strip
    left, bottom = region.view2d.view_to_region(strip.left_handle, strip.channel, clip=False)
    right, top = region.view2d.view_to_region(strip.right_handle, strip.channel + 1, clip=False)
    if right < 0 or left > region.width or top < 0 or bottom > region.height:
        return
    padding, height = round(BADGE_PADDING * ui_scale), round(BADGE_HEIGHT * ui_scale)
    width = round(measure_text(badge.text)) + 2 * padding
    label = Box(max(min(left, region.width - width), 0), min(top, region.height - height), width, height)
    gpu.state.blend_set("ALPHA")
    fill_box(Box(left, bottom, right - left, top - bottom), (*badge.color, STRIP_TINT_ALPHA))
    fill_box(label, (*badge.color, 1.0))
    draw_text(badge.text, (label.left + padding, label.bottom + 0.3 * height), WHITE)
    gpu.state.blend_set("NONE")


def register() -> None:
    _draw_handlers.append(
        bpy.types.SpaceSequenceEditor.draw_handler_add(_draw_badges, (), "WINDOW", "POST_PIXEL")
    )


def unregister() -> None:
    bpy.types.SpaceSequenceEditor.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
