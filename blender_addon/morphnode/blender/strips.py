"""The Sequencer's Compositor effect strips (Blender 5.2 and later), and the strips upstream of them."""

from pathlib import Path
from typing import Any

import bpy

from .files import get_file_path, resolve_path

HAS_TRANSITIONS = bpy.app.version >= (5, 2)
# The indices of the Group Input sockets in an effect strip's tree.
INPUT_1, INPUT_2, FADE = range(3)
NEUTRAL_STRIP_SETTINGS = {
    "blend_alpha": 1,
    "color_multiply": 1,
    "color_saturation": 1,
    "strobe": 1,
    "use_flip_x": False,
    "use_flip_y": False,
    "use_reverse_frames": False,
}
IDENTITY_TRANSFORM = {"offset_x": 0, "offset_y": 0, "rotation": 0, "scale_x": 1, "scale_y": 1}
ZERO_CROP = {"min_x": 0, "min_y": 0, "max_x": 0, "max_y": 0}


def find_compositor_strips(scene: Any) -> list[Any]:
    strips = scene.sequence_editor.strips_all if scene.sequence_editor else ()
    return [strip for strip in strips if strip.type == "COMPOSITOR" and strip.node_group]


def get_strip_frames(strip: Any) -> range:
    return range(strip.left_handle, strip.right_handle)


def get_input_strip(effect: Any, socket: Any) -> Any:
    """Return the strip that arrives at `socket`, an output of the effect's Group Input. None for the fade."""
    index = list(socket.node.outputs).index(socket)
    return getattr(effect, f"input_{index + 1}", None) if index < FADE else None


def find_upstream_strips(strip: Any) -> list[Any]:
    """Return the strip's inputs, its modifiers' mask strips and a meta strip's children, recursively."""
    visited = [strip]
    for current in visited:
        inputs = (getattr(current, name, None) for name in ("input_1", "input_2"))
        modifiers = getattr(current, "modifiers", ())
        masks = (getattr(modifier, "input_mask_strip", None) for modifier in modifiers)
        sources = (*inputs, *masks, *getattr(current, "strips", ()))
        visited += [source for source in sources if source and source not in visited]
    return visited[1:]


def list_strip_files(strip: Any) -> list[Path]:
    library = strip.id_data.library
    if strip.type == "MOVIE":
        return [resolve_path(strip.filepath, library)]
    if strip.type == "IMAGE":
        directory = resolve_path(strip.directory, library)
        return [directory / element.filename for element in strip.elements]
    if strip.type == "MOVIECLIP" and strip.clip:
        return [get_file_path(strip.clip)]
    return []


def is_footage(strip: Any) -> bool:
    """Return whether the strip's image can change between frames without any keyframe."""
    if strip.type == "IMAGE":
        return len(strip.elements) > 1
    return strip.type not in ("COLOR", "TEXT", "SOUND")


def isolate_strip(scene: Any, effect: Any) -> None:
    """Make the temporary `scene` render only the unmodified output of the tree of `effect`."""
    editor = scene.sequence_editor
    editor.use_cache_raw = editor.use_cache_final = editor.use_prefetch = False
    visible_strip = effect
    while visible_strip:
        container = visible_strip.parent_meta() or editor
        for strip in container.strips:
            strip.mute = strip != visible_strip
        for channel in container.channels:
            channel.mute = False
        _reset_strip(visible_strip)
        visible_strip = visible_strip.parent_meta()


def _reset_strip(strip: Any) -> None:
    strip.modifiers.clear()
    strip.blend_type = "REPLACE"
    for owner, settings in (
        (strip, NEUTRAL_STRIP_SETTINGS),
        (strip.transform, IDENTITY_TRANSFORM),
        (strip.crop, ZERO_CROP),
    ):
        for name, value in settings.items():
            setattr(owner, name, value)
