"""Sound strips for a shot's movies, cross-faded through each morph."""

import math
from collections.abc import Callable
from typing import Any

import bpy

from ..inputs.source_file import SourceFile
from ..nodes import get_fcurves

FADE_KEYFRAME_COUNT = 9


def add_sound_strips(
    scene: Any, source: SourceFile, frame_start: int, warn: Callable[[str], None]
) -> list[Any]:
    """Add a strip for each audio stream of `source`. Sound strips do not replace the compositor's image."""
    pans = source.audio_pans if source.movie else ()
    if len(pans) > 1 and "stream" not in bpy.types.StripsTopLevel.bl_rna.functions["new_sound"].parameters:
        warn(
            f"This Blender plays only the first audio track of {source.path.name}: use Blender 5.2 for both."
        )
        pans = (0.0,)
    sound_strips = []
    for stream_index, pan in enumerate(pans):
        strips = scene.sequence_editor_create().strips
        options = {"stream": stream_index} if stream_index else {}
        strip = strips.new_sound(
            source.path.name, str(source.path), find_free_channel(strips), frame_start, **options
        )
        strip.pan = pan
        sound_strips.append(strip)
    return sound_strips


def find_free_channel(strips: Any) -> int:
    """Return the Sequencer channel above all of `strips`."""
    return max((strip.channel for strip in strips), default=0) + 1


def keyframe_fade(strip: Any, first: int, last: int, rising: bool) -> None:
    """Key an equal-power fade over frames `first` to `last`, unless the volume has keyframes between them."""
    fcurves = get_fcurves(strip.id_data).get(strip.path_from_id("volume"), [])
    keyed_frames = [point.co.x for fcurve in fcurves for point in fcurve.keyframe_points]
    if any(first < frame < last for frame in keyed_frames):
        return
    full_volume = fcurves[0].evaluate(last if rising else first) if keyed_frames else strip.volume
    for index in range(FADE_KEYFRAME_COUNT):
        fraction = index / (FADE_KEYFRAME_COUNT - 1)
        strip.volume = full_volume * math.sin(math.pi / 2 * (fraction if rising else 1 - fraction))
        strip.keyframe_insert("volume", frame=first + fraction * (last - first))
