"""Reading animated GIF, WebP, PNG and AVIF through Pillow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .header import Header, create_damaged_file_error, require_file
from .pillow_reader import create_deep_animation_error, open_pillow_image
from .read import apply_orientation
from .timing import Indices, Timing

ANIMATION_SUFFIXES = frozenset({".gif", ".webp", ".png", ".apng", ".avif", ".avifs"})
_ANIMATED_FORMATS = ("GIF", "WEBP", "PNG", "AVIF")
# Browsers replace a delay of 10 ms or less with 100 ms, and files rely on that.
_MAX_IGNORED_DELAY_MS = 10
_DEFAULT_DELAY_MS = 100


@dataclass(frozen=True, eq=False)
class Animation:
    """`first_frame_index` is 1 for a PNG whose default image is not part of its animation."""

    path: Path
    header: Header
    timing: Timing
    first_frame_index: int

    @classmethod
    def open(cls, path: Path) -> "Animation | None":
        """Return None for a still. Decodes every frame, which is the only way to get its delay and alpha."""
        require_file(path, "an image")
        with open_pillow_image(path) as file:
            image = file.image
            frame_count = getattr(image, "n_frames", 1) if image.format in _ANIMATED_FORMATS else 1
            first_frame_index = int(image.info.get("default_image", False))
            if frame_count - first_frame_index < 2:
                return None
            if file.header.depth > 8:
                raise create_deep_animation_error(path)
            delays = []
            has_alpha = False
            for index in range(first_frame_index, frame_count):
                image.seek(index)
                image.load()
                if image.size != file.header.stored_size:
                    raise create_damaged_file_error(path)
                if image.has_transparency_data and not has_alpha:
                    has_alpha = bool(np.asarray(image.convert("RGBA"))[..., 3].min() < 255)
                delay_ms = image.info.get("duration", 0)
                delays.append((delay_ms if delay_ms > _MAX_IGNORED_DELAY_MS else _DEFAULT_DELAY_MS) / 1000)
        timing = Timing.from_timestamps(np.cumsum([0, *delays[:-1]]), delays[-1])
        header = replace(file.header, has_alpha=has_alpha)
        if image.format == "GIF":  # a gray first frame does not make the others gray
            header = replace(header, color_channel_count=3)
        return cls(path, header, timing, first_frame_index)

    def decode_frames(self, indices: Indices) -> Iterator[NDArray[Any]]:
        """Yield the (H, W, C) samples of the frames at strictly increasing `indices`."""
        with open_pillow_image(self.path) as file:
            file = replace(file, header=self.header)
            for index in indices:
                file.image.seek(self.first_frame_index + int(index))
                yield apply_orientation(file.decode_frame(), self.header.orientation)
