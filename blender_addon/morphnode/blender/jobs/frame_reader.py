"""Reading the solver's inputs for a node, frame by frame."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import IO

from ...core.steps import Steps, run_steps, scale_progress
from ...frame.solution import Solution
from ...solve.settings import LayerMode, Settings
from ...solve.solver import Solver
from ...solve.video import sequence
from ...solve.video.sequence import FrameInputs, Reference
from ..guides.reading import FrameGuides, GuideTracks, read_frame_guides
from ..inputs.capture import CapturedInputs, capture_inputs
from ..inputs.quality import DRAFT_QUALITY
from ..nodes import MorphNode
from .cropping import Placements, correct_crops, guess_placements

LAYER_MODES: dict[str, LayerMode] = {"AUTO": "auto", "ONE": 1, "TWO": 2}
# Frames that share one scratch scene, and one opening of each movie.
BATCH_SIZE = 4


def build_solver_settings(morph: MorphNode, inputs: CapturedInputs, guides: FrameGuides) -> Settings:
    settings = morph.settings
    return Settings(
        stiffness=settings.stiffness,
        mask_a=inputs.images.get("Mask A"),
        mask_b=inputs.images.get("Mask B"),
        separate_style=morph.uses_separate_style,
        even_pace=settings.even_pace,
        exact_masks=settings.exact_masks,
        layers=LAYER_MODES[settings.layers],
        mix=settings.mix.lower(),
        aspect=inputs.size[0] / inputs.size[1],
    ).with_guides(guides.as_guides())


class FrameReader:
    """Captures the frames of a range, a 3D scene's at draft quality.

    `get_morph` finds the node again after the user has had a turn. `canvas_size` and `has_non_finite`
    describe the frames that have been read. All `shot_frames` share the crops in `placements`, which
    the first capture resolves.
    """

    def __init__(self, get_morph: Callable[[], MorphNode], shot_frames: range) -> None:
        self.placements: Placements | None = None
        self._shot_frames = shot_frames
        self._get_morph = get_morph
        self._spooled: dict[int, tuple[IO[bytes], int]] = {}
        self.canvas_size = (0, 0)
        self.has_non_finite = False

    def spool_frames(self, frames: range, file: IO[bytes]) -> Steps[None]:
        """Capture `frames` into `file` now. Only here can the interface stay responsive during a render."""
        for index, frame in enumerate(frames):
            start, end = index / len(frames), (index + 1) / len(frames)
            (inputs,) = yield from scale_progress(start, end, self._capture_drafts([frame]))
            self._spooled[frame] = file, file.seek(0, 2)
            pickle.dump(inputs, file)
            yield end

    def read_captures(self, frames: Sequence[int]) -> Iterator[CapturedInputs]:
        # A 3D frame that is read ahead could be wasted, or be edited before the next render.
        batch_size = 1 if self._get_morph().needs_3d_render() else BATCH_SIZE
        for start in range(0, len(frames), batch_size):
            batch = frames[start : start + batch_size]
            for inputs in (
                map(self._read_spooled, batch) if self._spooled else run_steps(self._capture_drafts(batch))
            ):
                self.canvas_size = inputs.size
                self.has_non_finite |= inputs.has_non_finite
                yield inputs

    def read_solver_inputs(self, frames: Sequence[int], tracks: GuideTracks) -> Iterator[FrameInputs]:
        for frame, inputs in zip(frames, self.read_captures(frames), strict=True):
            morph = self._get_morph()
            guides = read_frame_guides(morph, frame, inputs, tracks)
            yield inputs.a, inputs.b, build_solver_settings(morph, inputs, guides)

    def solve_reference(self, solver: Solver, frames: range, tracks: GuideTracks) -> Steps[Reference]:
        """Solve the frame that gives every solution of `frames` its layout."""
        sample_frames = [frames[index] for index in sequence.get_sample_indices(len(frames))]
        return sequence.solve_reference(solver, self.read_solver_inputs(sample_frames, tracks))

    def apply_placements(self, solution: Solution) -> Solution:
        """Return `solution` with the crops of the frames that have been read."""
        assert self.placements is not None, "No frame has been read."
        return replace(solution, placements=(self.placements["A"], self.placements["B"]))

    def _capture_drafts(self, frames: Sequence[int]) -> Steps[list[CapturedInputs]]:
        morph = self._get_morph()
        handle = morph.handle
        placements = self.placements or guess_placements(morph)
        captures = yield from capture_inputs(morph, frames, quality=DRAFT_QUALITY, placements=placements)
        if self.placements is None:
            captures = yield from correct_crops(
                handle, frames, captures, self._shot_frames, quality=DRAFT_QUALITY
            )
            self.placements = captures[0].placements
        return captures

    def _read_spooled(self, frame: int) -> CapturedInputs:
        file, offset = self._spooled[frame]
        file.seek(offset)
        return pickle.load(file)
