"""The limits and encodings of single-file outputs, and writing GIF and WebP."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..core.errors import MorphError
from ..render.plates import Size
from .color_spaces import SRGB, ColorSpace
from .encoding import Encoding

Frames = Iterable[NDArray[Any]]

MOVIE_OUTPUT_SUFFIXES = frozenset({".mp4", ".mov", ".webm"})
MAX_SIDE = 16_383
# Pillow buffers every frame of a GIF or WebP until the file is written.
MAX_BUFFERED_PIXELS = 750_000_000
MAX_GIF_RATE = 50  # browsers slow down a GIF whose frames last less than 0.02 s
_GIF_TRANSPARENT_INDEX = 255
# Pillow crops a frame by color, so the transparent entry must not be a common color such as black.
_GIF_PADDING_COLOR = [253, 1, 251]


def select_animation_encoding(path: Path, requested: Encoding) -> Encoding:
    """Return the closest encoding to `requested` that the format of `path` supports."""
    suffix = path.suffix.lower()
    color_space = requested.color_space
    # PyAV's VP9 encoder supports only 8 bits, which would cause banding in HDR.
    is_hdr = color_space.is_hdr and requested.depth > 8 and suffix in (".mp4", ".mov")
    if suffix == ".gif" or (color_space.is_hdr and not is_hdr):
        color_space = SRGB
    elif suffix in MOVIE_OUTPUT_SUFFIXES:
        color_space = color_space.convert_for_movie()
    return replace(
        requested,
        depth=16 if is_hdr or (suffix == ".mov" and requested.depth > 8) else 8,
        gamma=None,
        alpha=requested.alpha and suffix != ".mp4",
        color_space=color_space,
    )


def check_animation_limits(path: Path, size: Size, frame_count: int, requested_rate: Fraction | None) -> None:
    suffix = path.suffix.lower()
    if max(size) > MAX_SIDE:
        raise MorphError(f"{path} can be {MAX_SIDE} pixels a side at most: use --size, or frames.")
    if suffix not in MOVIE_OUTPUT_SUFFIXES and size[0] * size[1] * frame_count > MAX_BUFFERED_PIXELS:
        raise MorphError(
            f"{path} would be over {MAX_BUFFERED_PIXELS // 10**6} megapixels in all:"
            " use --size, fewer frames, or .mp4."
        )
    if suffix == ".gif" and (requested_rate or 0) > MAX_GIF_RATE:
        raise MorphError(f"A GIF cannot play faster than --fps {MAX_GIF_RATE}.")


def write_gif(path: Path, frames: Frames, rate: Fraction, color_space: ColorSpace = SRGB) -> None:
    """Write (H, W, 3 or 4) uint8 frames. Above `MAX_GIF_RATE` frames are dropped, but never the last."""
    stride = math.ceil(rate / MAX_GIF_RATE)
    images = []
    for index, frame in enumerate(frames):
        if not index % stride:
            images.append(_convert_to_palette(frame))
    if index % stride:
        images[max(len(images) - 1, 1) :] = [_convert_to_palette(frame)]
    disposal = 2 if any("transparency" in image.info for image in images) else 1
    _save_animation(path, images, rate / stride, tick_ms=10, format="GIF", disposal=disposal, optimize=False)


def write_webp(path: Path, frames: Frames, rate: Fraction, color_space: ColorSpace = SRGB) -> None:
    """Write (H, W, 3 or 4) uint8 frames."""
    images = [Image.fromarray(frame) for frame in frames]
    profile = color_space.icc_profile
    _save_animation(path, images, rate, tick_ms=1, format="WEBP", quality=90, icc_profile=profile)


ANIMATION_WRITERS: dict[str, Callable[[Path, Frames, Fraction, ColorSpace], None]] = {
    ".gif": write_gif,
    ".webp": write_webp,
}
SINGLE_FILE_SUFFIXES = MOVIE_OUTPUT_SUFFIXES | ANIMATION_WRITERS.keys()


def _save_animation(
    path: Path, images: list[Image.Image], rate: Fraction, tick_ms: int, **options: Any
) -> None:
    # Rounding each frame's start time to the format's tick, and not its duration, avoids drift.
    start_times = [tick_ms * round(1000 * index / rate / tick_ms) for index in range(len(images) + 1)]
    durations = np.diff(start_times).tolist()
    images[0].save(path, save_all=True, append_images=images[1:], duration=durations, loop=0, **options)


def _convert_to_palette(frame: NDArray[Any]) -> Image.Image:
    """Each frame gets its own palette, since colors change throughout a morph."""
    rgb = Image.fromarray(frame[..., :3])
    stride = max(1, max(rgb.size) // 256)
    subsampled = Image.fromarray(frame[::stride, ::stride, :3])
    image = rgb.quantize(palette=subsampled.quantize(_GIF_TRANSPARENT_INDEX, Image.Quantize.FASTOCTREE))
    if frame.shape[2] == 4:
        palette = image.getpalette() or []
        image.putpalette(palette + _GIF_PADDING_COLOR * (256 - len(palette) // 3))
        image.paste(_GIF_TRANSPARENT_INDEX, mask=Image.fromarray(frame[..., 3] < 128))
        image.info["transparency"] = _GIF_TRANSPARENT_INDEX
    return image
