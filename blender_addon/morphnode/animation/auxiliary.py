"""A transition's auxiliary inputs: its guides, masks, clean plates and timing matte."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import MorphError
from ..core.sampling import Array
from ..guides.file import read_guides
from ..guides.types import Guides
from ..media.clips import Clip
from ..media.read import DecodedImage
from ..media.sequences import expand_sequence
from ..media.timing import Indices
from ..render.plates import Plate
from ..render.tracking import track_guides_in_pixels
from .inputs import Inputs
from .playback import check_clip_length, map_auxiliary_frames

# The command-line option for each per-transition field of `Job`.
_OPTION_NAMES = {
    "guides": "--guides",
    "mask_a": "--mask-a",
    "mask_b": "--mask-b",
    "clean_a": "--clean-a",
    "clean_b": "--clean-b",
    "timing_matte": "--matte",
}

# Yields one value for each of the given output frame indices.
_FrameReader = Callable[[Indices], Iterator[Any]]


class AuxiliaryFrame(NamedTuple):
    """The auxiliary inputs on one frame. Masks and the matte are (h, w), from 0 to 1."""

    guides: Guides | None = None
    mask_a: Array | None = None
    mask_b: Array | None = None
    clean_a: Plate | None = None
    clean_b: Plate | None = None
    timing_matte: Array | None = None


class AuxiliaryReader:
    """Validates one transition's auxiliary `files` on construction, and reads their pixels on demand."""

    def __init__(self, inputs: Inputs, transition: int) -> None:
        self.files: list[Path] = []
        self._inputs = inputs
        self._transition = transition
        self._readers: dict[str, _FrameReader] = {}
        job = inputs.job
        for name, option_name in _OPTION_NAMES.items():
            paths = getattr(job, name)
            if len(paths) not in (0, job.transition_count):
                raise MorphError(
                    f"Give {option_name} once for each transition (here {job.transition_count}),"
                    " with - for one that has none."
                )
            if paths and (path := paths[transition]):
                self._readers[name] = (
                    self._open_guides(path) if name == "guides" else self._open_clip(path, name)
                )

    def read_frames(self, indices: Indices) -> Iterator[AuxiliaryFrame]:
        """Yield the inputs for each of the ascending output frame `indices`."""
        iterators = {name: read(indices) for name, read in self._readers.items()}
        for _ in indices:
            yield AuxiliaryFrame(**{name: next(iterator) for name, iterator in iterators.items()})

    def read_masks(self, side: int, indices: Indices) -> Iterator[Array | None]:
        """Like `read_frames`, for only the mask of `side`: 0 for A, and 1 for B."""
        read = self._readers.get("mask_b" if side else "mask_a")
        return read(indices) if read else repeat(None)

    def _open_clip(self, path: Path, field_name: str) -> _FrameReader:
        inputs = self._inputs
        side = int(field_name.endswith("_b"))
        input_index = inputs.job.get_input_numbers(self._transition)[side] - 1

        def convert_image(image: DecodedImage) -> Plate | Array:
            if field_name.startswith("clean"):
                return inputs.create_plate(input_index, inputs.convert_to_rgba(image))
            return image.to_mask()

        clip = Clip.open(path)
        self.files += clip.files
        if clip.is_still:
            return lambda _: clip.read_frames(convert_image)
        source_indices = map_auxiliary_frames(clip, inputs.clips[side], inputs.skip_counts[side], inputs.rate)
        self._check_length(path, len(source_indices))
        return lambda indices: clip.read_frames(convert_image, source_indices[indices])

    def _open_guides(self, path: Path) -> _FrameReader:
        files = expand_sequence(path)
        self.files += files
        size_a, size_b = (clip.header.size for clip in self._inputs.get_clip_pair(self._transition))
        guides = [read_guides(file, size_a, size_b) for file in files]
        if files != [path]:
            self._check_length(path, len(files))
            return lambda indices: (guides[index] for index in indices)
        if not self._inputs.is_footage:
            return lambda _: repeat(guides[0])
        get_tracked_guides = cache(lambda: self._track_guides(guides[0]))
        return lambda indices: (get_tracked_guides()[index] for index in indices)

    def _track_guides(self, guides: Guides) -> list[Guides]:
        """Make an extra pass over the footage, unless every guide is static."""
        inputs = self._inputs
        frame_count = inputs.footage_frame_count
        frames = inputs.read_footage(
            lambda _, image: image.to_linear_rgba(tone_map=True), np.arange(frame_count)
        )
        return track_guides_in_pixels(
            guides, frames, frame_count, [clip.header.size for clip in inputs.clips]
        )

    def _check_length(self, path: Path, frame_count: int) -> None:
        if not self._inputs.is_footage:
            raise MorphError(f"{path} has several frames, but the images it is for are stills.")
        check_clip_length(path, frame_count, self._inputs.footage_frame_count)
