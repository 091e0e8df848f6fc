"""A movie's true duration, pixel aspect, interlacing and audio streams, and playing it in an Image node."""

from itertools import takewhile
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import MorphError
from ..graph.drivers import add_exact_driver
from .profiles import SRGB_CURVE, Profile
from .source_file import MovieInfo, SourceFile, probe_with_blender

HDR_TRANSFERS = ("PQ", "HLG")


def inspect_movie(path: Path) -> SourceFile:
    """A movie of one frame is returned as a still."""
    from pymediainfo import MediaInfo

    width, height = probe_with_blender(path).size
    info = MediaInfo.parse(path)
    if info.general_tracks[0].istruncated:
        raise MorphError(f"{path} is truncated or damaged.")
    clip = bpy.data.movieclips.load(str(path))
    frame_rate = clip.fps
    duration = clip.frame_duration / frame_rate
    bpy.data.movieclips.remove(clip)
    if not info.video_tracks:  # a GIF
        return SourceFile(path, (width, height), _discard_single_frame(MovieInfo(duration, frame_rate)))

    video = info.video_tracks[0]
    movie = MovieInfo(
        duration=float(video.duration) / 1000 if video.duration else duration,
        frame_rate=frame_rate,
        is_interlaced=video.scan_type in ("Interlaced", "MBAFF"),
    )
    pixel_aspect = float(video.pixel_aspect_ratio or 1)
    if round(float(video.rotation or 0)) % 180 == 90:
        pixel_aspect = 1 / pixel_aspect
    is_hdr = video.transfer_characteristics in HDR_TRANSFERS
    # Blender treats ProRes 4444's straight alpha as premultiplied, so its edges would glow.
    has_straight_alpha = video.format == "ProRes" and str(video.format_profile).startswith("4444")
    return SourceFile(
        path,
        (round(width * pixel_aspect), height),
        _discard_single_frame(movie),
        is_scene_referred=is_hdr,
        profile=Profile(SRGB_CURVE) if has_straight_alpha and not is_hdr else None,
        pixel_aspect=pixel_aspect,
        audio_pans=_get_audio_pans(info.audio_tracks),
    )


def configure_playback(node: Any, movie: MovieInfo, frame_start: int, scene_frame_rate: float) -> None:
    """Make the Image `node` play its movie in real time from `frame_start`."""
    frame_count = movie.count_frames(scene_frame_rate)
    node.frame_start = frame_start
    node.frame_duration = frame_count
    node.use_auto_refresh = True
    if movie.is_interlaced:
        node.image.use_deinterlace = True
        node.image.reload()  # the node has opened it already
    speed = movie.frame_rate / scene_frame_rate
    if abs(speed - 1) * frame_count > 0.5:
        elapsed = f"clamp(frame - {frame_start}, 0, {frame_count - 1})"
        driver = add_exact_driver(node, "frame_offset")
        driver.expression = f"floor({elapsed} * {speed:.7g} + 0.01) - {elapsed}"


def _discard_single_frame(movie: MovieInfo) -> MovieInfo | None:
    return movie if movie.count_frames(movie.frame_rate) > 1 else None


def _get_audio_pans(tracks: list[Any]) -> tuple[float, ...]:
    """Two leading mono tracks are a stereo pair, as cameras write to MXF. Otherwise the first track plays."""
    mono_count = len(list(takewhile(lambda track: track.channel_s == 1, tracks)))
    return (-1.0, 1.0) if mono_count >= 2 else (0.0,) * bool(tracks)
