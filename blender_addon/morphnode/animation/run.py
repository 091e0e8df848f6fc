"""Running one job, from validation to the committed output files."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..core.atomic import FileTransaction, describe_stale_frames, report_write_errors
from ..core.errors import MorphError
from ..core.placement import UNIT_GAIN
from ..core.sampling import Array
from ..core.solver_warnings import add_mirror_remedy
from ..media.write import check_image_suffix, write_staged_image
from ..render import Morph
from ..render.plates import Plate
from .cached_model import CachedModel
from .debug_output import DebugOutput
from .directories import expand_input_directories
from .inputs import Inputs
from .job import Job, Reporter
from .outputs import Frame, Output, check_output_paths, describe_clipping
from .sheets import (
    create_proxy_morph,
    render_frame_sheet,
    render_style_grid,
    render_thumbnail,
    select_sheet_frames,
)
from .solving import JobSolver
from .timelapse import open_stabilizer
from .timeline import build_timeline


class JobRunner:
    """The constructor validates the job from file headers alone, and `run` executes it."""

    def __init__(self, job: Job, reporter: Reporter) -> None:
        self._job = job = expand_input_directories(job)
        self._reporter = reporter
        self._inputs = inputs = Inputs(job)
        self._solver = JobSolver(inputs)
        self._timeline = build_timeline(job, inputs.transition_frame_count)
        self._sheet_paths = [path for path in (job.sheet, job.grid) if path]
        if not (job.output or self._sheet_paths or job.debug_directory):
            raise MorphError("Say what to write, with -o, --sheet, --grid or --debug-dir.")
        if job.passes and not job.writes_exr:
            raise MorphError("--passes needs EXR frames, such as -o frames/f_####.exr.")
        for path in self._sheet_paths:
            check_image_suffix(path)
        self._output = job.output and Output(job.output, inputs, self._timeline)
        self._debug_output = job.debug_directory and DebugOutput(job.debug_directory, inputs)
        inputs.tone_map = not (self._output and self._output.encoding.stores_hdr)
        self._frame_paths = self._output.files if self._output else []
        self._extra_paths = self._sheet_paths + (self._debug_output.files if self._debug_output else [])
        check_output_paths(self._frame_paths + self._extra_paths, self._list_input_files(), job.overwrite)
        self._shown_warnings: set[str] = set()
        self._thumbnails: list[Array] = []
        self._style_grid: Array

    def run(self) -> None:
        job = self._job
        with FileTransaction(job.overwrite) as transaction:
            # Staging comes before the solve, so that an unwritable directory fails at once.
            staged_paths = {}
            for path in self._frame_paths + self._extra_paths:
                with report_write_errors(path if path in self._extra_paths else job.output or path):
                    staged_paths[path] = transaction.stage_file(path)
            frames = self._iter_frames(staged_paths)
            if self._output:
                self._output.write_frames(frames, staged_paths, self._reporter)
            else:
                for _ in frames:
                    self._reporter.advance_progress()
            for path in self._sheet_paths:
                with report_write_errors(path):
                    image = render_frame_sheet(self._thumbnails) if path == job.sheet else self._style_grid
                    write_staged_image(staged_paths[path], image)
        self._show_summary()

    def _list_input_files(self) -> list[Path]:
        files = [file for clip in self._inputs.clips for file in clip.files]
        files += [file for reader in self._solver.auxiliary_readers for file in reader.files]
        if self._job.model and self._job.model.exists():
            files.append(self._job.model)
        return files

    def _load_model(self) -> CachedModel:
        job = self._job
        # The cache holds no diagnostics.
        use_cache = self._solver.has_independent_pairs and not (job.no_cache or job.debug_directory)
        model = CachedModel(job, use_cache)
        self._reporter.show_message(f"Solving on {model.provider}.")
        return model

    def _iter_morphs(self) -> Iterator[Morph]:
        """Yield the morph of each frame, after any pass that aligns the inputs or matches their color."""

        def start_solving(model: CachedModel) -> CachedModel:
            self._reporter.start_progress(len(self._timeline))
            return model

        if not (self._job.align or self._job.match_color):
            yield from self._solver.iter_morphs(self._timeline, lambda: start_solving(self._load_model()))
            return
        model = self._load_model()
        with open_stabilizer(self._inputs, model, self._reporter) as stabilizer:
            yield from self._solver.iter_morphs(self._timeline, lambda: start_solving(model), stabilizer)

    def _iter_frames(self, staged_paths: Mapping[Path, Path]) -> Iterator[Frame]:
        """Yield each frame, after collecting what the sheets and the debug output need from it."""
        job = self._job
        sheet_indices = select_sheet_frames(len(self._timeline), job.transition_count) if job.sheet else set()
        tone_map_sheets = self._inputs.is_hdr and not self._inputs.tone_map
        morphs = self._iter_morphs()
        previous_morph = None
        for index, (entry, morph) in enumerate(zip(self._timeline, morphs, strict=True)):
            if morph is not previous_morph:
                self._show_warnings(morph, entry.transition)
                get_proxy = cache(partial(create_proxy_morph, morph, tone_map_sheets))
            if index in sheet_indices:
                self._thumbnails.append(render_thumbnail(get_proxy(), entry.time, job.style, job.generator))
            if job.grid and index == 0:
                self._style_grid = render_style_grid(get_proxy(), job.generator)
            if self._debug_output:
                self._debug_output.record_frame(index, entry.transition, morph, staged_paths)
            previous_morph = morph
            yield Frame(index, entry, morph)

    def _show_warnings(self, morph: Morph, transition: int) -> None:
        path_a, path_b = (clip.path for clip in self._inputs.get_clip_pair(transition))
        remedy = self._job.describe_mirror_remedy(transition)
        warnings = [
            f"{path_a} to {path_b}: {warning}"
            for warning in add_mirror_remedy(morph.solution.warnings, remedy)
        ]
        if self._output and self._output.encoding.depth < 32:
            encoding = self._output.encoding
            warnings += [
                describe_clipping(path, encoding)
                for path, plate in ((path_a, morph.a), (path_b, morph.b))
                if encoding.would_clip(_remove_gain(plate))
            ]
        for warning in warnings:
            if warning not in self._shown_warnings:
                self._shown_warnings.add(warning)
                self._reporter.show_warning(warning)

    def _show_summary(self) -> None:
        if self._output:
            width, height = self._inputs.size
            count = f"{len(self._timeline)} frames" if len(self._timeline) > 1 else "1 frame"
            self._reporter.show_message(f"Wrote {self._job.output}: {count} at {width}x{height}.")
            if stale_frames := self._output.find_stale_frames():
                self._reporter.show_warning(describe_stale_frames(stale_frames))
        for path in self._sheet_paths:
            self._reporter.show_message(f"Wrote {path}.")
        if self._debug_output:
            self._reporter.show_message(f"Wrote diagnostics to {self._job.debug_directory}.")


def _remove_gain(plate: Plate) -> Array:
    """Return the pixels in the file's own range. Highlights that color matching clips are not its fault."""
    gain = plate.placement.gain
    return plate.pixels if gain == UNIT_GAIN else plate.pixels / np.array([*gain, 1], np.float32)
