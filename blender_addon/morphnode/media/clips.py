"""One interface to every kind of input: a still, a numbered sequence, a movie or an animation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.errors import MorphError
from .animation_reader import ANIMATION_SUFFIXES, Animation
from .decode import read_header
from .header import Header
from .read import DecodedImage, decode_image
from .sequences import expand_sequence
from .timing import Indices, Timing

MOVIE_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mxf", ".mts", ".m2ts"})

T = TypeVar("T")


class VideoFile(Protocol):
    """A single file of timed frames: a movie or an animation."""

    @property
    def header(self) -> Header: ...
    @property
    def timing(self) -> Timing: ...
    def decode_frames(self, indices: Indices) -> Iterator[NDArray[Any]]: ...


@dataclass(frozen=True)
class Clip:
    """`frame_count` is None for a still. `video` is None for a still or a numbered sequence."""

    path: Path
    files: list[Path]
    header: Header
    frame_count: int | None = None
    video: VideoFile | None = None

    @classmethod
    def open(cls, path: Path) -> "Clip":
        """Read the metadata of `path`. No pixels stay in memory."""
        if path.suffix.lower() in MOVIE_SUFFIXES:
            from .movie_reader import Movie  # PyAV is slow to load

            return cls._from_video(path, Movie.open(path))
        files = expand_sequence(path)
        if files != [path]:
            return cls(path, files, read_header(files[0]), len(files))
        if path.suffix.lower() in ANIMATION_SUFFIXES and (animation := Animation.open(path)):
            return cls._from_video(path, animation)
        return cls(path, files, read_header(path))

    @classmethod
    def _from_video(cls, path: Path, video: VideoFile) -> "Clip":
        return cls(path, [path], video.header, len(video.timing.start_times), video)

    @property
    def is_still(self) -> bool:
        return self.frame_count is None

    def read_frames(
        self, convert: Callable[[DecodedImage], T], indices: Indices | None = None
    ) -> Iterator[T]:
        """Yield the converted frames at non-decreasing `indices`, or all frames. A still repeats forever."""
        if self.frame_count is None:
            yield from repeat(convert(decode_image(self.path)))
            return
        if indices is None:
            indices = np.arange(self.frame_count)
        unique_indices, repeat_counts = np.unique(indices, return_counts=True)
        for frame, count in zip(self._decode_frames(unique_indices), repeat_counts.tolist(), strict=True):
            yield from repeat(convert(frame), count)

    def _decode_frames(self, indices: Indices) -> Iterator[DecodedImage]:
        if self.video:
            yield from (DecodedImage(samples, self.header) for samples in self.video.decode_frames(indices))
            return
        for index in indices:
            frame = decode_image(self.files[index])
            if frame.header.size != self.header.size:
                raise MorphError(f"{self.files[index]} is not the same size as {self.files[0]}.")
            yield frame
