"""What must be known about a file for the compositor to show it as an image viewer or a player does."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import bpy

from ...core.canvas import check_size
from ...core.errors import MorphError
from .profiles import Profile


@dataclass(frozen=True)
class MovieInfo:
    """`duration` is in seconds. Blender numbers the frames by `frame_rate`."""

    duration: float
    frame_rate: float
    is_interlaced: bool = False

    def count_frames(self, frame_rate: float) -> int:
        return max(round(self.duration * frame_rate), 1)


class DataWindow(NamedTuple):
    """An EXR's display window has `display_size` pixels, and its data starts at `offset`, with y up."""

    display_size: tuple[int, int]
    offset: tuple[int, int]


@dataclass(frozen=True)
class SourceFile:
    """A validated file. `size` is the (width, height) at which it is shown, in square pixels.

    is_scene_referred: it holds scene-linear or HDR values, not SDR display colors.
    pixel_aspect: a stored pixel's width over its height.
    layer_name: the color layer of a multilayer EXR.
    srgb_png: a converted copy to load instead, where nodes cannot apply the file's ICC profile.
    audio_pans: for each audio stream to play, its position from -1 (left) to 1 (right).
    """

    path: Path
    size: tuple[int, int]
    movie: MovieInfo | None = None
    is_scene_referred: bool = False
    orientation: int = 1
    profile: Profile | None = None
    pixel_aspect: float = 1.0
    layer_name: str = ""
    data_window: DataWindow | None = None
    srgb_png: bytes = b""
    audio_pans: tuple[float, ...] = ()


class BlenderView(NamedTuple):
    size: tuple[int, int]
    color_space: str


def probe_with_blender(path: Path) -> BlenderView:
    """Return the size and color space that Blender gives the file, or raise if it cannot decode it."""
    try:
        image = bpy.data.images.load(str(path))
    except RuntimeError as error:
        raise create_unreadable_error(path) from error
    width, height = image.size
    color_space = image.colorspace_settings.name if width else ""
    bpy.data.images.remove(image)
    if not width:
        raise create_unreadable_error(path)
    check_size((width, height), path)
    return BlenderView((width, height), color_space)


def create_unreadable_error(path: Path) -> MorphError:
    return MorphError(f"{path} is not an image or movie that this Blender reads, or it is damaged.")
