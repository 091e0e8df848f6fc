"""Encoding frames and the scene's sound as a movie, through the Sequencer of a temporary scene."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import MorphError
from ...core.steps import Steps
from ..inputs.color_spaces import assign_srgb_color_space, assign_srgb_display, assign_standard_view
from ..inputs.copying import unshare_actions
from ..inputs.rendering import open_temporary_scene, render_scene
from .sound import find_free_channel


class MovieFormat(NamedTuple):
    """`frame_depth` is the bit depth of the intermediate PNG frames."""

    suffix: str
    container: str
    video_codec: str
    audio_codec: str
    has_alpha: bool
    frame_depth: str = "8"


MOVIE_FORMATS = {
    "MP4": MovieFormat(".mp4", "MPEG4", "H264", "AAC", has_alpha=False),
    "PRORES": MovieFormat(".mov", "QUICKTIME", "PRORES", "PCM", has_alpha=True, frame_depth="16"),
    "WEBM": MovieFormat(".webm", "WEBM", "WEBM", "OPUS", has_alpha=True),
}


def encode_movie(
    source_scene: Any, frame_paths: dict[int, Path], movie_format: MovieFormat, output_path: Path
) -> Steps[None]:
    """`frame_paths` maps frame numbers to PNG files that have been through the view transform."""
    first_path, *other_paths = frame_paths.values()
    with open_temporary_scene(source_scene.copy) as scene:
        strips = unshare_actions(scene).sequence_editor_create().strips
        while visual_strip := next((strip for strip in strips if strip.type != "SOUND"), None):
            strips.remove(visual_strip)
        scene.frame_start, scene.frame_end = min(frame_paths), max(frame_paths)
        scene.frame_step = 1
        _disable_image_processing(scene)
        _configure_encoder(scene.render, movie_format, has_sound=bool(strips))
        channel = find_free_channel(strips)
        scene.sequence_editor.channels[channel].mute = False
        strip = strips.new_image("Morph", str(first_path), channel, scene.frame_start)
        assign_srgb_color_space(strip.colorspace_settings)
        strip.use_float = movie_format.frame_depth != "8"
        for path in other_paths:
            strip.elements.append(path.name)
        _set_resolution(scene, strip, needs_even_size=not movie_format.has_alpha)
        encoded_path = first_path.with_name(f"movie{movie_format.suffix}")
        scene.render.filepath = str(encoded_path)
        yield from render_scene(scene, scene.frame_start, True, "the movie", animation=True)
    if not encoded_path.is_file():
        raise MorphError(f"Blender could not write a {movie_format.suffix} movie of these frames.")
    shutil.copyfile(encoded_path, output_path)


def _disable_image_processing(scene: Any) -> None:
    """Make the scene render its strips with their pixel values unchanged."""
    render = scene.render
    render.use_sequencer = True
    render.use_compositing = render.use_border = render.use_multiview = render.use_stamp = False
    render.dither_intensity = 0
    render.resolution_percentage = 100
    assign_srgb_display(scene.display_settings)
    view = scene.view_settings
    assign_standard_view(view)
    view.look = "None"
    view.exposure = 0
    view.gamma = 1
    view.use_curve_mapping = view.use_white_balance = False


def _configure_encoder(render: Any, movie_format: MovieFormat, has_sound: bool) -> None:
    render.use_file_extension = True
    if hasattr(render, "save_output"):
        render.save_output = True
    image_settings = render.image_settings
    image_settings.media_type = "VIDEO"
    image_settings.color_management = "FOLLOW_SCENE"
    ffmpeg = render.ffmpeg
    ffmpeg.format = movie_format.container
    ffmpeg.codec = movie_format.video_codec
    ffmpeg.ffmpeg_prores_profile = "4444"
    ffmpeg.constant_rate_factor = "PERC_LOSSLESS"
    ffmpeg.use_autosplit = False
    ffmpeg.audio_codec = movie_format.audio_codec if has_sound else "NONE"
    image_settings.color_mode = "RGBA" if movie_format.has_alpha else "RGB"
    image_settings.color_depth = "8" if movie_format.frame_depth == "8" else "10"


def _set_resolution(scene: Any, strip: Any, needs_even_size: bool) -> None:
    """H.264 needs an even width and height, so an odd one is stretched by a pixel."""
    frame_size = strip.elements[0].orig_width, strip.elements[0].orig_height
    width, height = (length + length % 2 * needs_even_size for length in frame_size)
    scene.render.resolution_x, scene.render.resolution_y = width, height
    strip.transform.scale_x, strip.transform.scale_y = width / frame_size[0], height / frame_size[1]
