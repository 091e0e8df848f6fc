"""Solving a job's morphs lazily, with the next one prepared on a thread while frames are rendered."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby, repeat
from math import prod

import numpy as np

from ..core.prefetch import map_prefetched
from ..core.sampling import Array
from ..media.timing import Indices
from ..render import Morph
from ..render.layers import MAX_CACHED_PIXELS
from ..render.model import Options
from ..render.plates import Plate
from ..render.warmup import warm_up_jit
from ..solve.cropping.planner import CropPlanner
from ..solve.solver import Solver
from ..solve.timelapse.chain import ChainStabilizer
from ..solve.video.sequence import get_sample_indices
from .auxiliary import AuxiliaryFrame, AuxiliaryReader
from .cached_model import CachedModel
from .cropping import PendingPlates, resolve_footage_placements
from .inputs import Inputs
from .memory import release_freed_memory, retain_freed_memory
from .solve_canvas import compute_aspect_ratio, compute_solve_size
from .timeline import TimelineEntry

# Reading is faster than solving, and each prefetched frame holds two plates in memory.
_PREFETCH_FRAME_COUNT = 1
# Up to this many frames, preparing a morph's layers costs more time than it saves.
_MAX_UNPREPARED_FRAME_COUNT = 6


class JobSolver:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._job = inputs.job
        self._is_large = prod(inputs.size) > MAX_CACHED_PIXELS
        self._stabilizer: ChainStabilizer | None = None
        # Whether each solve depends on its own two images alone.
        self.has_independent_pairs = not (inputs.is_footage or self._job.align or self._job.match_color)
        sizes = inputs.clips[0].header.size, inputs.size
        self._aspect_ratio = compute_aspect_ratio(*sizes) if self.has_independent_pairs else inputs.size
        self._solve_size = compute_solve_size(*sizes) if self.has_independent_pairs else inputs.size
        self.auxiliary_readers = [
            AuxiliaryReader(inputs, index) for index in range(self._job.transition_count)
        ]

    def iter_morphs(
        self,
        timeline: Sequence[TimelineEntry],
        load_model: Callable[[], CachedModel],
        stabilizer: ChainStabilizer | None = None,
    ) -> Iterator[Morph]:
        """Yield the morph for each entry of `timeline`. A `stabilizer` has placed the inputs."""
        self._stabilizer = stabilizer
        if not self._is_large:
            retain_freed_memory()
        if self._inputs.is_footage:
            return self._solve_footage(load_model)
        return self._solve_stills(timeline, load_model)

    def _solve_stills(
        self, timeline: Sequence[TimelineEntry], load_model: Callable[[], CachedModel]
    ) -> Iterator[Morph]:
        inputs = self._inputs
        groups = groupby(entry.transition for entry in timeline)
        segments = [(transition, len(list(entries))) for transition, entries in groups]
        with ThreadPoolExecutor(2) as pool:

            @lru_cache(maxsize=2)
            def submit_plates(index: int) -> PendingPlates:
                return PendingPlates(inputs, index % len(inputs.clips), self._solve_size, pool)

            # The first pair is decoded while the model loads.
            submit_plates(0)
            submit_plates(1)
            # Each solve pops one reference, so the model is freed before the last segment is rendered.
            single_frame = segments[0][1] <= _MAX_UNPREPARED_FRAME_COUNT
            model_references = [self._load_and_warm_up(load_model, pool, single_frame)] * len(segments)

            def create_solve_task(transition: int) -> Callable[[], Morph]:
                plates = submit_plates(transition), submit_plates(transition + 1)
                return partial(self._solve_transition, *model_references.pop(), transition, *plates)

            prefetched: Future[Morph] | None = None
            for next_index, (transition, frame_count) in enumerate(segments, 1):
                morph = prefetched.result() if prefetched else create_solve_task(transition)()
                prefetched = None
                if self._is_large:
                    release_freed_memory()
                elif next_index < len(segments):
                    # A solve does not saturate the cores, so the next one overlaps with rendering.
                    prefetched = pool.submit(create_solve_task(segments[next_index][0]))
                if frame_count <= _MAX_UNPREPARED_FRAME_COUNT:
                    morph = morph.optimize_for_one_frame()
                elif self._job.output:
                    morph = morph.prepare()  # uses every core here, but only one inside a frame's worker
                yield from repeat(morph, frame_count)

    def _solve_transition(
        self, model: CachedModel, planner: CropPlanner, transition: int, *pending_plates: PendingPlates
    ) -> Morph:
        reader, indices = self.auxiliary_readers[transition], np.arange(1)
        numbers = self._job.get_input_numbers(transition)
        a, b = (
            pending.get_plates(planner, reader.read_masks(side, indices)).with_mirroring(
                self._job.is_mirrored(numbers[side])
            )
            for side, pending in enumerate(pending_plates)
        )
        auxiliary = next(reader.read_frames(indices))
        if self._stabilizer:
            for number, (_, plate) in zip(numbers, (a, b), strict=True):
                self._stabilizer.share_features(number - 1, plate.pixels, plate.to_source)
        options = self._create_options(auxiliary, transition)
        morph = model.solve_plates((a.output, b.output), (a.solver, b.solver), options).detach_model()
        return self._apply_timing_matte(morph, auxiliary.timing_matte)

    def _solve_footage(self, load_model: Callable[[], CachedModel]) -> Iterator[Morph]:
        frame_count = self._inputs.footage_frame_count
        timing_mattes: deque[Array | None] = deque()

        def read_all_frames() -> Iterator[tuple[Plate, Plate, Options]]:
            for a, b, auxiliary in self._read_footage(np.arange(frame_count)):
                timing_mattes.append(auxiliary.timing_matte)
                yield a, b, self._create_options(auxiliary)

        samples = (
            (a, b, self._create_options(auxiliary))
            for a, b, auxiliary in self._read_footage(np.array(get_sample_indices(frame_count)))
        )
        # One thread reads the frames in order while this one solves.
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as pool:
            model, planner = self._load_and_warm_up(load_model, pool, single_frame=True)
            resolve_footage_placements(self._inputs, planner, self.auxiliary_readers[0])
            frames = map_prefetched(
                reader, next, repeat(read_all_frames(), frame_count), _PREFETCH_FRAME_COUNT
            )
            for morph in model.solve_range(frames, samples=samples):
                yield self._apply_timing_matte(morph, timing_mattes.popleft())

    def _read_footage(self, indices: Indices) -> Iterator[tuple[Plate, Plate, AuxiliaryFrame]]:
        inputs = self._inputs
        plates = inputs.read_footage(
            lambda side, image: inputs.create_plate(side, inputs.convert_to_rgba(image)), indices
        )
        for auxiliary in self.auxiliary_readers[0].read_frames(indices):
            yield *next(plates), auxiliary

    def _load_and_warm_up(
        self, load_model: Callable[[], CachedModel], pool: ThreadPoolExecutor, single_frame: bool
    ) -> tuple[CachedModel, CropPlanner]:
        """Return the model and its planner. Once its networks load, `pool` loads SAM and compiles kernels."""
        job = self._job

        def submit_warm_up(solver: Solver) -> None:
            if job.layers != 1:
                pool.submit(solver.load_segmenter)
            # Any other job uses different kernels.
            if job.model is None and job.mix == "perceptual" and not self._is_large:
                pool.submit(warm_up_jit, job.layers != 1, single_frame)

        model = load_model()
        if not any(clip.header.has_alpha for clip in self._inputs.clips):
            model.call_when_loaded(submit_warm_up)
        return model, model.create_crop_planner(self._aspect_ratio, job.fit)

    def _create_options(self, auxiliary: AuxiliaryFrame, transition: int = 0) -> Options:
        job = self._job
        mirror_a, mirror_b = map(job.is_mirrored, job.get_input_numbers(transition))
        return Options(
            mirror_a=mirror_a,
            mirror_b=mirror_b,
            guides=auxiliary.guides,
            mask_a=auxiliary.mask_a,
            mask_b=auxiliary.mask_b,
            clean_a=auxiliary.clean_a,
            clean_b=auxiliary.clean_b,
            exact_masks=job.exact_masks,
            layers=job.layers,
            mix=job.mix,
            stiffness=job.stiffness,
            even_pace=job.even_pace,
            separate_style=job.style is not None or job.grid is not None,
        )

    def _apply_timing_matte(self, morph: Morph, matte: Array | None) -> Morph:
        return morph if matte is None else morph.with_matte(matte, self._job.spread)
