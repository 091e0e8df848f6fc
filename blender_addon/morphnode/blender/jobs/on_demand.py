"""Solving only those frames of a range that a background render needs.

Blender does not say which they will be, and crashes if data is replaced once an animation has begun. So the
node is pointed at an empty directory as the render starts, and each frame's maps are written just in time.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from ...core.steps import run_steps
from ...frame.solution import Solution
from ...solve.video.sequence import (
    get_first_required_index,
    solve_range_stepwise,
)
from ..files import get_model_path
from ..guides.reading import GuideTracks
from ..inputs.reloading import reload_changed_images
from ..inputs.sources import list_scene_inputs
from ..invalidation.events import Event, reset_on
from ..invalidation.probes import Probe, capture_probe, matches_probe
from ..invalidation.record import compute_node_fingerprint
from ..invalidation.scene_hints import compute_scene_hint
from ..invalidation.state import validate_inputs
from ..nodes import MorphNode, resolve_handle
from ..storage import baked
from .frame_reader import FrameReader
from .notices import add_remedies, label_warnings, print_notice
from .solvers import get_solver


class RangeOnDemand:
    """Every render gets the same maps for a frame, whichever other frames it renders."""

    def __init__(self, morph: MorphNode, frames: range) -> None:
        self._frames = frames
        self._handle = morph.handle
        self._request = _describe_request(morph, frames)
        self._has_scene = bool(list_scene_inputs(morph))
        reload_changed_images(morph, frames)
        # Of the first frame, and of each frame whose maps have been written.
        self._probes: dict[int, Probe] = {}
        self._refresh_probe(frames[0])
        self._solver = get_solver(get_model_path(morph.tree))
        self._reader = FrameReader(lambda: resolve_handle(self._handle), frames)
        self._reference = run_steps(self._reader.solve_reference(self._solver, frames, GuideTracks()))
        self._directory = Path(tempfile.mkdtemp(prefix="morphnode", dir=bpy.app.tempdir))
        # For each frame whose maps have been written.
        self._warnings_by_frame: dict[int, tuple[str, ...]] = {}
        self._printed_warnings: set[str] = set()
        self._solutions: Iterator[tuple[int, Solution]] = iter(())
        # The frame that `_solutions` gives next, or None if it cannot continue.
        self._next_frame: int | None = None

    def is_reusable(self, morph: MorphNode, frames: range) -> bool:
        """Return whether its maps can serve another render of `morph`."""
        self._handle = morph.handle
        return self._request == _describe_request(morph, frames) and not self._refresh_probe(frames[0])

    def install_substitute(self, scene: Any, substitute_tree: Any) -> None:
        """Point `substitute_tree` at the maps. Any frame may turn out to hold NaN, so all are cleaned."""
        baked.store_range_sequences(
            substitute_tree,
            self._reader.apply_placements(self._reference.solution),
            self._directory,
            self._frames,
            needs_cleaning=True,
        )
        self._handle = scene.session_uid, substitute_tree.session_uid
        self._printed_warnings.clear()

    def solve_frame(self, frame: int) -> None:
        """Write the maps that the node reads on `frame`, and print any warning that is new in this render."""
        frames = self._frames
        frame = min(max(frame, frames[0]), frames[-1])
        if self._refresh_probe(frame):
            self._warnings_by_frame.clear()
            self._next_frame = None
        if frame not in self._warnings_by_frame:
            self._write_maps(frame)
        morph = resolve_handle(self._handle)
        for warning in label_warnings(morph, add_remedies(morph, self._warnings_by_frame[frame])):
            if warning not in self._printed_warnings:
                self._printed_warnings.add(warning)
                print_notice(warning)

    def _write_maps(self, frame: int) -> None:
        frames = self._frames
        required_frames = frames[get_first_required_index(frames.index(frame)) :]
        # Continuing from the last frame is quicker, unless this frame can start later than that.
        if self._next_frame is None or not required_frames[0] <= self._next_frame <= frame:
            inputs = self._reader.read_solver_inputs(required_frames, GuideTracks())
            steps = solve_range_stepwise(self._solver, inputs, self._reference)
            solutions = (step for step in steps if isinstance(step, Solution))
            self._solutions = zip(required_frames, solutions, strict=True)
        self._next_frame = None
        solution = next(solution for solved_frame, solution in self._solutions if solved_frame == frame)
        baked.write_frame_maps(self._directory, frames.index(frame) + 1, solution)
        self._warnings_by_frame[frame] = solution.warnings
        self._next_frame = frame + 1

    def _refresh_probe(self, frame: int) -> bool:
        """Probe a 3D scene on `frame`, and return whether it differs from the last probe of that frame."""
        if not self._has_scene:
            return False
        probe = run_steps(capture_probe(resolve_handle(self._handle), frame))
        reference = self._probes.setdefault(frame, probe)
        has_changed = not run_steps(matches_probe(self._handle, frame, reference, probe))
        if has_changed:
            self._probes[frame] = probe
        return has_changed


_ranges: dict[int, RangeOnDemand] = {}


def get_range_on_demand(morph: MorphNode, frames: range) -> RangeOnDemand:
    """Return the node's range from an earlier render in this process, if it still holds, or a new one."""
    validate_inputs(morph, frames)
    range_on_demand = _ranges.pop(morph.tree_uid, None)
    if range_on_demand is None or not range_on_demand.is_reusable(morph, frames):
        range_on_demand = RangeOnDemand(morph, frames)
    _ranges[morph.tree_uid] = range_on_demand
    return range_on_demand


@reset_on(Event.CLOSE)
def _clear_ranges() -> None:
    _ranges.clear()


def _describe_request(morph: MorphNode, frames: range) -> object:
    scene_fingerprint = compute_scene_hint(morph, frames).fingerprint if list_scene_inputs(morph) else ""
    return frames, compute_node_fingerprint(morph, frames), scene_fingerprint
