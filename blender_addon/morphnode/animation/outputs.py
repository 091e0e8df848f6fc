"""A job's main output: validated before any solve, and then rendered and written in parallel."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.atomic import report_write_errors
from ..core.color import srgb_to_linear
from ..core.errors import MorphError
from ..core.prefetch import map_prefetched
from ..core.steps import limit_blas_threads
from ..core.threads import get_thread_count
from ..media.animation_writer import (
    ANIMATION_WRITERS,
    MOVIE_OUTPUT_SUFFIXES,
    SINGLE_FILE_SUFFIXES,
    check_animation_limits,
    select_animation_encoding,
)
from ..media.color_spaces import find_common_color_space
from ..media.encoding import Encoding
from ..media.sequences import SequencePattern
from ..media.write import DEPTHS_BY_SUFFIX, select_image_encoding, write_exr, write_samples
from ..render import Morph
from ..render.passes import PASSES
from ..render.strips import disable_strip_threads
from .inputs import Inputs
from .job import Reporter
from .timeline import TimelineEntry

_PASS_CHANNEL_NAMES = [
    channel if layer == "image" else f"{layer}.{channel}" for layer in PASSES for channel in PASSES[layer]
]
# Limits the number of frames that are rendered concurrently.
_MAX_WORKING_BYTES = 2**30

T = TypeVar("T")


class Frame(NamedTuple):
    """`position` is the frame's index in the timeline."""

    position: int
    entry: TimelineEntry
    morph: Morph


class Output:
    """Numbered frames, one still, or a single movie or animation file."""

    def __init__(self, path: Path, inputs: Inputs, timeline: Sequence[TimelineEntry]) -> None:
        self._path = path
        self._job = job = inputs.job
        self._inputs = inputs
        self._timeline = timeline
        suffix = path.suffix.lower()
        self._is_single_file = suffix in SINGLE_FILE_SUFFIXES
        if not self._is_single_file and suffix not in DEPTHS_BY_SUFFIX:
            raise MorphError(
                f"Cannot tell what to write from {path}: name numbered frames, such as frames/f_####.png"
                " (or .exr, .tif, .jpg), or an .mp4, .mov, .webm, .gif or .webp file."
            )
        is_sequence = not self._is_single_file and job.time is None
        self._pattern = SequencePattern.parse(path) if is_sequence else None
        if is_sequence and not self._pattern:
            raise MorphError(f"{path} needs #### where the frame's number goes, or --time for one still.")
        self.encoding = select_encoding(path, inputs)
        if self._is_single_file:
            check_animation_limits(path, inputs.size, len(timeline), job.fps)
        frame_numbers = range(job.start_frame, job.start_frame + len(timeline))
        self.files = list(map(self._pattern.format_path, frame_numbers)) if self._pattern else [path]

    def write_frames(
        self, frames: Iterable[Frame], staged_paths: Mapping[Path, Path], reporter: Reporter
    ) -> None:
        """`staged_paths` maps each of `files` to the path to write instead."""

        def write_frame(frame: Frame) -> None:
            self._write_frame(frame, staged_paths[self.files[frame.position]])

        with report_write_errors(self._path):
            if self._is_single_file:
                with self._map_in_parallel(self._render_frame, frames, reporter) as rendered:
                    self._write_single_file(staged_paths[self._path], rendered, reporter)
            else:
                with self._map_in_parallel(write_frame, frames, reporter) as written:
                    deque(written, maxlen=0)

    def find_stale_frames(self) -> list[Path]:
        """Return the existing files of the same pattern that this job does not write."""
        written = set(self.files)
        existing = self._pattern.find_files().values() if self._pattern else ()
        return [path for path in existing if path not in written]

    def _write_single_file(self, path: Path, frames: Iterator[NDArray[Any]], reporter: Reporter) -> None:
        suffix = path.suffix.lower()
        if suffix in MOVIE_OUTPUT_SUFFIXES:
            from ..media.movie_writer import write_movie  # PyAV is slow to load
            from .audio_mix import mix_audio

            audio = mix_audio(self._inputs, self._timeline, reporter.show_warning)
            write_movie(path, frames, self._inputs.rate, self.encoding.color_space, audio)
        else:
            ANIMATION_WRITERS[suffix](path, frames, self._inputs.rate, self.encoding.color_space)

    def _render_frame(self, frame: Frame) -> NDArray[Any]:
        job = self._job
        return frame.morph.frame(
            frame.entry.time, job.style, job.generator, self.encoding, extrapolate=job.uses_extrapolation
        )

    def _write_frame(self, frame: Frame, path: Path) -> None:
        if self._job.passes:
            entry = frame.entry
            passes = frame.morph.render_stacked_passes(
                entry.time,
                self._job.style,
                self._job.generator,
                entry.previous_time,
                entry.next_time,
                extrapolate=self._job.uses_extrapolation,
            )
            write_exr(path, passes, _PASS_CHANNEL_NAMES, self.encoding.chromaticities)
        else:
            write_samples(path, self._render_frame(frame), self.encoding)

    def _count_workers(self) -> int:
        # Without passes, a worker holds three RGBA copies: the frame, and its filtered and compressed forms.
        pixel_bytes = 4 * len(_PASS_CHANNEL_NAMES) if self._job.passes else 3 * self.encoding.depth // 2
        width, height = self._inputs.size
        max_frame_count = _MAX_WORKING_BYTES // (pixel_bytes * width * height)
        return max(1, min(get_thread_count(), max_frame_count, len(self._timeline)))

    @contextmanager
    def _map_in_parallel(
        self, function: Callable[[Frame], T], frames: Iterable[Frame], reporter: Reporter
    ) -> Iterator[Iterator[T]]:
        """Provide the results in order, with a bounded number in memory. No worker outlives the block."""
        worker_count = self._count_workers()
        initializer = disable_strip_threads if worker_count == get_thread_count() else None
        pool = ThreadPoolExecutor(worker_count, initializer=initializer)

        def iter_results() -> Iterator[T]:
            for result in map_prefetched(pool, function, frames, worker_count):
                yield result
                reporter.advance_progress()

        with limit_blas_threads():
            try:
                yield iter_results()
            finally:
                pool.shutdown(cancel_futures=True)


def select_encoding(path: Path, inputs: Inputs) -> Encoding:
    """By default, keep the inputs' depth, alpha and color space as far as the format allows."""
    job = inputs.job
    headers = [clip.header for clip in inputs.clips]
    gammas = {header.gamma for header in headers}
    red, green, blue = srgb_to_linear(np.array(job.background or (0, 0, 0)) / 255)
    requested = Encoding(
        depth=job.depth or max(16 if inputs.is_hdr else 8, *(header.depth for header in headers)),
        alpha=job.background is None and (job.fit == "fit" or any(header.has_alpha for header in headers)),
        gamma=gammas.pop() if len(gammas) == 1 else None,
        chromaticities=inputs.chromaticities,
        color_space=find_common_color_space([header.color_space for header in headers]),
        background=(red, green, blue),
    )
    suffix = path.suffix.lower()
    select = select_animation_encoding if suffix in SINGLE_FILE_SUFFIXES else select_image_encoding
    encoding = select(path, requested)
    if job.depth not in (None, encoding.depth):
        raise MorphError(f"A {suffix} file cannot be written with --depth {job.depth}.")
    return encoding


def describe_clipping(path: Path, encoding: Encoding) -> str:
    """Return the warning for the input `path`, if `encoding.would_clip` it."""
    name = encoding.color_space.name
    return f"{path} goes beyond {name}'s range, which only EXR and 32-bit TIFF frames keep."


def check_output_paths(output_paths: list[Path], input_paths: list[Path], overwrite: bool) -> None:
    """Raise `MorphError` if two outputs coincide, or if one exists and `overwrite` is False."""
    resolved_paths = set()
    for path in output_paths:
        if (resolved_path := path.resolve()) in resolved_paths:
            raise MorphError(f"Two outputs are both {path}, and each needs a name of its own.")
        resolved_paths.add(resolved_path)
    input_ids = {_get_file_id(path) for path in input_paths}
    for path in filter(os.path.exists, output_paths):
        if path.is_dir():
            raise MorphError(f"Cannot write {path}: it is a directory.")
        if not overwrite:
            problem = "is one of the inputs" if _get_file_id(path) in input_ids else "already exists"
            raise MorphError(f"{path} {problem}: choose another name, or add --overwrite.")


def _get_file_id(path: Path) -> tuple[int, int]:
    """The ID is the same through a link, and for a name in another case."""
    status = path.stat()
    return status.st_dev, status.st_ino
