"""A job's input clips, validated from their headers. Pixels are read only when a frame needs them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from ..core.canvas import check_size
from ..core.errors import MorphError
from ..core.placement import Placement
from ..core.sampling import Array
from ..frame.extrapolation import MAX_TIME, MIN_TIME, get_time_range
from ..media.clips import Clip
from ..media.read import DecodedImage
from ..media.timing import Indices
from ..render.plates import Plate, Size
from ..solve.cropping.planner import has_movable_crop
from .job import DEFAULT_FRAME_COUNT, DEFAULT_RATE, Job
from .playback import check_clip_length, map_frames

T = TypeVar("T")


class Inputs:
    """The clips, and the size, rate and length of the output that follow from them.

    transition_frame_count: the frames in one transition, with both ends and without any hold.
    tone_map: whether HLG and PQ inputs are tone-mapped. It is cleared for an output that stores HDR.
    chromaticities: the gamut that an EXR output shares with all inputs, which are then not converted.
    placements: one for each clip. Those at `unresolved_indices` are cropped, and have yet to pass through
        a `CropPlanner`.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.clips = [Clip.open(path) for path in job.inputs]
        self.skip_counts = job.skip_a, job.skip_b
        self.is_footage = not all(clip.is_still for clip in self.clips)
        self.is_hdr = any(clip.header.color_space.is_hdr for clip in self.clips)
        self.tone_map = True
        self.rate = job.fps or next(
            (clip.video.timing.rate for clip in self.clips if clip.video), DEFAULT_RATE
        )
        self.size = _compute_output_size(job.size, self.clips[0].header.size)
        gamuts = {clip.header.chromaticities for clip in self.clips}
        self.chromaticities = gamuts.pop() if job.writes_exr and len(gamuts) == 1 else None
        self._check_options()
        self.placements = [Placement(job.crop_centers.get(index + 1)) for index in range(len(self.clips))]
        self.unresolved_indices = {
            index
            for index, clip in enumerate(self.clips)
            if job.fit == "fill" and has_movable_crop(self.placements[index], clip.header.size, self.size)
        }
        self.transition_frame_count = (
            self._count_footage_transition_frames() if self.is_footage else job.frames or DEFAULT_FRAME_COUNT
        )

    @property
    def footage_frame_count(self) -> int:
        return self.transition_frame_count + 2 * self.job.hold

    def get_clip_pair(self, transition: int) -> tuple[Clip, Clip]:
        number_a, number_b = self.job.get_input_numbers(transition)
        return self.clips[number_a - 1], self.clips[number_b - 1]

    def read_footage(
        self, convert: Callable[[int, DecodedImage], T], indices: Indices
    ) -> Iterator[tuple[T, T]]:
        """Yield `convert(side, frame)` of A and of B for each of the ascending output frame `indices`."""
        frames_a, frames_b = (self.read_clip(side, partial(convert, side), indices) for side in (0, 1))
        for _ in indices:
            yield next(frames_a), next(frames_b)

    def read_clip(self, side: int, convert: Callable[[DecodedImage], T], indices: Indices) -> Iterator[T]:
        """Like `read_footage` for one side: 0 for A, and 1 for B."""
        clip = self.clips[side]
        source_indices = (
            None if clip.is_still else map_frames(clip, self.skip_counts[side], self.rate)[indices]
        )
        return islice(clip.read_frames(convert, source_indices), len(indices))

    def convert_to_rgba(self, image: DecodedImage) -> Array:
        """Return the whole `image` as scene-linear, premultiplied (h, w, 4)."""
        if self.chromaticities:
            image = DecodedImage(image.samples, replace(image.header, chromaticities=None))
        return image.to_linear_rgba(self.tone_map)

    def create_plate(self, index: int, rgba: Array) -> Plate:
        """Take ownership of `rgba`, a result of `convert_to_rgba`, and place it as the input at `index`."""
        return Plate.from_owned_rgba(rgba, self.size, self.job.fit, self.job.scaling, self.placements[index])

    def _check_options(self) -> None:
        job = self.job
        if len(job.inputs) < 2:
            raise MorphError("A morph needs two or more images.")
        for number in job.mirror:
            if not 1 <= number <= len(job.inputs):
                raise MorphError(
                    f"--mirror must be an input's number from 1 to {len(job.inputs)}, not {number}."
                )
        if (number := max(job.crop_centers, default=0)) > len(job.inputs):
            raise MorphError(f"--crop must name an input from 1 to {len(job.inputs)}, not {number}.")
        if job.crop_centers and job.fit != "fill":
            raise MorphError(f"Only --fit fill has a crop that can be moved, but the fit is {job.fit}.")
        if job.align and job.fit != "fill":
            raise MorphError(f"--align crops the images, so it needs --fit fill, not {job.fit}.")
        if (job.align or job.match_color) and self.is_footage:
            path = next(clip.path for clip in self.clips if not clip.is_still)
            raise MorphError(f"--align and --match-color are for stills, and {path} is a clip.")
        if job.loop and job.ping_pong:
            raise MorphError("Choose --loop or --ping-pong, not both.")
        is_chain = job.transition_count > 1 or job.ping_pong
        if self.is_footage and is_chain:
            path = next(clip.path for clip in self.clips if not clip.is_still)
            raise MorphError(
                f"{path} is a clip, so it morphs to one other input: it cannot be chained,"
                " looped or ping-ponged."
            )
        if job.time is not None and (self.is_footage or is_chain or job.hold):
            raise MorphError("--time gives one frame of two stills, with no chain, loop, hold or ping-pong.")
        min_time, max_time = get_time_range(job.uses_extrapolation)
        if job.time is not None and not min_time <= job.time <= max_time:
            raise MorphError(
                f"--time must be from 0 to 1, or with --extrapolate from {MIN_TIME:g} to {MAX_TIME:g},"
                f" not {job.time:g}."
            )
        if job.grid and (self.is_footage or len(job.inputs) > 2):
            raise MorphError("--grid needs exactly two stills.")
        if (job.skip_a or job.skip_b) and not self.is_footage:
            raise MorphError("--skip-a and --skip-b are for clips, and these inputs are stills.")

    def _count_footage_transition_frames(self) -> int:
        job = self.job
        shortest_length, path = min(
            (len(map_frames(clip, skip_count, self.rate)), clip.path)
            for clip, skip_count in zip(self.clips, self.skip_counts, strict=True)
            if not clip.is_still
        )
        frame_count = job.frames or max(2, shortest_length - 2 * job.hold)
        check_clip_length(path, shortest_length, frame_count + 2 * job.hold)
        return frame_count


def _compute_output_size(requested: tuple[int, int | None] | None, first_size: Size) -> Size:
    width, height = requested or first_size
    if height is None:
        height = max(1, round(width * first_size[1] / first_size[0]))
    check_size((width, height), "The output")
    return width, height
