"""Draws the editor over an empty Image editor. Positions are region pixels, and sizes are at UI scale 1."""

from collections.abc import Sequence
from typing import Any

import gpu
import numpy as np

from ..guides.reading import SplinePair
from ..titles import get_source_name
from .cropping import CropView
from .guide_drawing import draw_guides
from .options import get_pair_color
from .panes import CAPTION_HEIGHT, MARGIN, RESULT_PANE, Box, Pane
from .primitives import (
    BACKGROUND_COLOR,
    TEXT_COLOR,
    UNIT_CIRCLE,
    WHITE,
    draw_polyline,
    draw_text,
    draw_texture,
    fill_box,
)
from .state import Editor, get_ui_scale

TIME_BAR_COLOR = (0.1, 0.1, 0.1, 1.0)
ELAPSED_COLOR = (0.28, 0.45, 0.7, 1.0)
ERROR_COLOR = (1.0, 0.55, 0.4, 1.0)
WARNING_BACKGROUND_COLOR = (0.16, 0.16, 0.16, 0.75)
CROPPED_AWAY_COLOR = (0.0, 0.0, 0.0, 0.65)
UNIT_DIAMOND = UNIT_CIRCLE[::5]


def draw_editor(editor: Editor, context: Any) -> None:
    options = context.window_manager.morphnode
    ui_scale = get_ui_scale()
    content = editor.preview.content
    settings = editor.get_display_settings(options)
    panes, time_bar, warning_lines = editor.get_layout(context.area)
    crop_views = {pane.name: view for pane in panes if (view := editor.get_crop_view(pane))}
    panes = [crop_views[pane.name].pane if pane.name in crop_views else pane for pane in panes]
    textures = [
        editor.textures.get_texture(pane_content, pane, settings)
        for pane in panes
        if (pane_content := editor.preview.whole_content if pane.name in crop_views else content)
    ]
    gpu.state.blend_set("NONE")
    fill_box(Box(0, 0, context.region.width, context.region.height), BACKGROUND_COLOR)
    for pane, texture in zip(panes, textures, strict=True):
        draw_texture(pane.image_box, texture)
    gpu.state.blend_set("ALPHA")
    for pane, texture in zip(panes, textures, strict=True):
        box = pane.image_box
        caption_position = box.left, box.bottom + box.height + 0.3 * CAPTION_HEIGHT * ui_scale
        draw_text(_get_caption(editor, pane, options), caption_position, TEXT_COLOR)
        if pane.name in crop_views:
            _draw_crop_window(crop_views[pane.name], texture)
        else:
            _draw_overlays(editor, pane)
    editor.tool.draw_region_overlay(panes)
    _draw_time_bar(editor, time_bar)
    _draw_warnings(warning_lines, time_bar)
    hint_position = MARGIN * ui_scale, MARGIN * ui_scale
    if editor.preview.error:
        draw_text(editor.preview.error, hint_position, ERROR_COLOR)
    else:
        draw_text(editor.tool.get_hint() if content else "Reading the images...", hint_position, TEXT_COLOR)
    gpu.state.blend_set("NONE")


def _get_caption(editor: Editor, pane: Pane, options: Any) -> str:
    if pane.name != RESULT_PANE:
        morph = editor.morph
        socket_name = pane.name.upper()
        caption = f"{socket_name}   {get_source_name(morph, morph.node.inputs[socket_name])}"
        content = editor.preview.content
        return (
            f"{caption}   mirrored" if content and socket_name in content.inputs.mirrored_inputs else caption
        )
    caption = "Onion skin: A orange, B blue" if options.onion else "Result"
    return f"{caption}   pink where the midpoint is damaged" if options.unsure else caption


def _draw_crop_window(view: CropView, texture: Any) -> None:
    """Dim the whole image, whose `texture` has been drawn, everywhere but in the crop window."""
    box = view.pane.image_box
    corners = view.pane.to_pixels(view.window_corners)
    fill_box(box, CROPPED_AWAY_COLOR)
    draw_texture(box, texture, corners[[0, 1, 3, 2]].astype(np.float32))
    draw_polyline(corners[[0, 1, 2, 3, 0]], WHITE, 1.5)


def _draw_overlays(editor: Editor, pane: Pane) -> None:
    previous_scissor = gpu.state.scissor_get()
    gpu.state.scissor_test_set(True)
    gpu.state.scissor_set(*pane.box)
    if pane.name != RESULT_PANE:
        draw_guides(editor, pane)
    editor.tool.draw_overlay(pane)
    gpu.state.scissor_set(*previous_scissor)


def _draw_time_bar(editor: Editor, bar: Box) -> None:
    ui_scale = get_ui_scale()
    frames = editor.frames
    playhead = editor.playhead
    playhead_width = 2 * ui_scale
    playhead_left = bar.left + (bar.width - playhead_width) * playhead
    fill_box(bar, TIME_BAR_COLOR)
    fill_box(bar._replace(width=round(bar.width * playhead)), ELAPSED_COLOR)
    fill_box(bar._replace(left=round(playhead_left), width=round(playhead_width)), WHITE)
    label = f"Time {editor.morph_time:.2f}"
    if frames:
        label += f"     Frame {editor.morph.scene.frame_current}"
    draw_text(label, (bar.left + MARGIN * ui_scale, bar.bottom + bar.height * 0.33), WHITE)
    if frames and editor.preview.is_range and (index := editor.selected_index) is not None:
        _draw_keyframes(editor.pairs[index], frames, bar)


def _draw_warnings(lines: Sequence[str], time_bar: Box) -> None:
    """Draw `lines` above `time_bar`, on a box that keeps them legible."""
    ui_scale = get_ui_scale()
    line_height = round(CAPTION_HEIGHT * ui_scale)
    for index, line in enumerate(reversed(lines)):
        box = time_bar._replace(
            bottom=time_bar.bottom + time_bar.height + index * line_height, height=line_height
        )
        fill_box(box, WARNING_BACKGROUND_COLOR)
        draw_text(line, (box.left + MARGIN * ui_scale, box.bottom + 0.3 * line_height), ERROR_COLOR)


def _draw_keyframes(pair: SplinePair, frames: range, bar: Box) -> None:
    for frame in {pair.frame, *(keyframe.frame for keyframe in pair.keyframes)}:
        if frame is not None:
            fraction = (frame - frames[0]) / max(len(frames) - 1, 1)
            center = bar.left + bar.width * fraction, bar.bottom + bar.height / 2
            draw_polyline(UNIT_DIAMOND * 5 * get_ui_scale() + center, (*get_pair_color(pair.number), 1.0), 2)
