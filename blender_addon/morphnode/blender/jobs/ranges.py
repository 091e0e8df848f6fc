"""Solving and storing every frame of a range, with the guides tracking their features."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...core.atomic import report_write_errors
from ...core.steps import Steps, scale_progress
from ...solve.diagnostics import DiagnosedSolution
from ...solve.solver import Solver
from ...solve.video.sequence import solve_range_stepwise
from ..guides.reading import GuideTracks
from ..guides.tracking import find_tracked_frames, track_guides
from ..inputs.sources import list_scene_inputs
from ..invalidation.probes import Probe, capture_probe
from ..nodes import NodeHandle, resolve_handle
from ..storage import baked, range_directories
from .frame_reader import FrameReader

# The fraction of the remaining progress that each stage takes, if it runs.
PROBING_FRACTION = 0.1
RENDERING_FRACTION = 0.7
TRACKING_FRACTION = 0.3


@dataclass(frozen=True)
class SolveResult:
    """What a solve reports beside the maps that it stored.

    `solution` is that of its last frame, or None for a blend.
    """

    solution: DiagnosedSolution | None
    canvas_size: tuple[int, int]
    warnings: tuple[str, ...]
    probes: dict[int, Probe] = field(default_factory=dict)


def solve_range(solver: Solver, handle: NodeHandle, frames: range) -> Steps[SolveResult]:
    """Solve `frames` and store their maps in the node."""
    reader = FrameReader(partial(resolve_handle, handle), frames)
    tracked_frames = find_tracked_frames(resolve_handle(handle), frames)
    tracks = GuideTracks()
    probes: dict[int, Probe] = {}
    progress = 0.0

    def reserve_progress(fraction: float) -> tuple[float, float]:
        nonlocal progress
        start = progress
        progress += (1 - progress) * fraction
        return start, progress

    # Probes come first, so that the next check notices an edit that is made during the captures.
    if list_scene_inputs(resolve_handle(handle)):
        probes = yield from scale_progress(
            *reserve_progress(PROBING_FRACTION), _capture_probes(handle, frames)
        )
    with report_write_errors(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as spool_file:
        if resolve_handle(handle).needs_3d_render():
            spooling = reader.spool_frames(tracked_frames or frames, spool_file)
            yield from scale_progress(*reserve_progress(RENDERING_FRACTION), spooling)
        if tracked_frames:
            tracking = track_guides(handle, frames, reader.read_captures)
            tracks = yield from scale_progress(*reserve_progress(TRACKING_FRACTION), tracking)
        reference = yield from scale_progress(
            progress, progress, reader.solve_reference(solver, frames, tracks)
        )
        steps = solve_range_stepwise(solver, reader.read_solver_inputs(frames, tracks), reference)
        storing = _store_solutions(steps, reader, handle, frames)
        solution, warnings = yield from scale_progress(*reserve_progress(1), storing)
    tracks.store(resolve_handle(handle).tree)
    return SolveResult(solution, reader.canvas_size, warnings, probes)


def _capture_probes(handle: NodeHandle, frames: range) -> Steps[dict[int, Probe]]:
    probes = {}
    for index, frame in enumerate(frames):
        start, end = index / len(frames), (index + 1) / len(frames)
        probes[frame] = yield from scale_progress(start, end, capture_probe(resolve_handle(handle), frame))
        yield end
    return probes


def _store_solutions(
    steps: Iterator[DiagnosedSolution | float], reader: FrameReader, handle: NodeHandle, frames: range
) -> Steps[tuple[DiagnosedSolution, tuple[str, ...]]]:
    """Pack the maps if they fit, or else write them to a directory. Return the last solution and warnings."""
    atlas_builder = baked.AtlasBuilder(frames)
    directory = None
    solved_count = 0
    warnings: dict[str, None] = {}
    try:
        for step in steps:
            if isinstance(step, DiagnosedSolution):
                solution = step
                if not solved_count and not baked.can_pack(solution, frames):
                    directory = range_directories.choose_range_directory()
                if directory:
                    with report_write_errors(directory.parent):
                        directory.mkdir(parents=True, exist_ok=bool(solved_count))
                        baked.write_frame_maps(directory, solved_count + 1, solution)
                else:
                    atlas_builder.add(solved_count, solution)
                solved_count += 1
                warnings |= dict.fromkeys(solution.warnings)
            yield solved_count / len(frames)
        tree = resolve_handle(handle).tree
        placed_solution = reader.apply_placements(solution)
        if directory:
            baked.store_range_sequences(tree, placed_solution, directory, frames, reader.has_non_finite)
            range_directories.register_unsaved_directory(directory)
        else:
            atlas_builder.store(tree, placed_solution, reader.has_non_finite)
    except BaseException:
        if directory:
            shutil.rmtree(directory, ignore_errors=True)
        raise
    return solution, tuple(warnings)
