"""Updates what the editor displays when the node changes, in time slices.

An edit is first solved here as a draft, for the displayed frame only. The node's own solve follows later.
Even before that draft, the edit is applied to the displayed solution, whose blend maps stay.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import bpy
import numpy as np

from ...core.errors import OUT_OF_MEMORY_MESSAGE, MorphError, is_out_of_memory
from ...core.sampling import Array, resize_image
from ...core.steps import Steps
from ...frame.solution import Solution
from ...solve.diagnostics import get_diagnostics
from ...solve.edit_queries import preview_edit
from ...solve.settings import LayerMode, Settings
from ...solve.solver import Solver
from ..files import get_model_path
from ..guides.pairing import synchronize_pairs
from ..guides.reading import FrameGuides, GuideTracks, read_frame_guides
from ..inputs.capture import PREVIEW_INPUTS, CapturedInputs, capture_whole_inputs
from ..inputs.quality import DRAFT_QUALITY
from ..inputs.rendering import allow_async_render
from ..invalidation.events import SceneEdit
from ..invalidation.fingerprint import clear_fingerprint_cache
from ..invalidation.scene_check import get_scene_edit
from ..invalidation.state import get_node_state, has_moving_inputs, select_solve_frames
from ..jobs.frame_reader import build_solver_settings
from ..jobs.notices import add_remedies
from ..jobs.scheduler import scheduler_state
from ..jobs.solvers import get_solver
from ..jobs.solving import get_cached_capture, limit_layers
from ..nodes import MorphNode, NodeHandle, get_source_socket, resolve_handle
from ..ownership import is_rendering
from ..storage import baked
from ..storage.layer_edit_properties import describe_strokes_and_links
from ..storage.settings import LAYER_EDIT_DEFAULTS
from .cropping import list_cropped_inputs
from .textures import FrameContent

TIME_SLICE_SECONDS = 0.45  # most drafts finish within one slice, and so without a redraw
# The delay of the node's own solve after an edit. Solving a range would block the next edit.
STILL_DEBOUNCE_SECONDS = 0.7
RANGE_DEBOUNCE_SECONDS = 4.0
MAX_FOOTAGE_SIZE = 1280
WHOLE_IMAGE_SIZE = 1024
MAX_CACHED_INPUT_BYTES = 2**30
EDITABLE_SETTINGS = (
    "model",
    "layers",
    "exact_masks",
    "mix",
    "stiffness",
    "mirror_b",
    "placement_a",
    "placement_b",
    "even_pace",
    "follow",
    "automatic",
    *LAYER_EDIT_DEFAULTS,
)


class _NodeSummary(NamedTuple):
    """Comparable summaries of all that the preview depends on, cheap enough to take at every tick."""

    inputs: object = None
    edits: object = None
    solution: object = None
    frame: int | None = None
    is_crop_tool: bool = False


class Preview:
    """`content` and `guides` are the latest available, and belong to the scene frame `frame`.

    `is_range` says that each frame has its own solution. With the Crop tool, `whole_content` holds the
    uncropped image of each side whose crop can be moved.
    """

    def __init__(self, handle: NodeHandle) -> None:
        self.content: FrameContent | None = None
        self.whole_content: FrameContent | None = None
        self.guides = FrameGuides([], [])
        self.frame = 0
        self.error = ""
        self.has_moving_inputs = False
        self.is_range = False
        self._handle = handle
        self._needs_draft = False
        self._is_solver_warm = False
        self._has_node_changed = True
        self._input_fingerprint = get_node_state(self._morph).fingerprint.parts.get("inputs")
        self._scene_hint = scheduler_state.scene_hints.get(self._morph.tree_uid)
        self._summary = _NodeSummary()
        self._update: Steps[None] | None = None
        self._query: Steps[None] | None = None
        self._query_tool = ""
        self._resume_time = 0.0
        # Whether the update has yet to reach its draft, which `postpone_solves` delays.
        self._is_before_draft = False
        # The frame of a node with one solution.
        self._still_frame = 0
        self._inputs_by_frame: dict[int, CapturedInputs] = {}
        self._content_by_frame: dict[int, FrameContent] = {}

    @property
    def is_busy(self) -> bool:
        return self._update is not None

    @property
    def edit_state(self) -> object:
        """A value that changes whenever a solve of the displayed frame could."""
        return self._summary.inputs, self._summary.edits, self.frame

    @property
    def warnings(self) -> Sequence[str]:
        """The solver's warnings about the displayed solution: a draft's own, or else the node's."""
        morph = self._morph
        if self.content and get_diagnostics(self.content.solution):
            return add_remedies(morph, self.content.solution.warnings)
        return morph.settings.warnings.splitlines()

    @property
    def _morph(self) -> MorphNode:
        """Resolved at each use, since the user may free the node between two steps."""
        return resolve_handle(self._handle)

    def advance_work(self) -> bool:
        """Work for one time slice, and return whether the editor needs a redraw."""
        if is_rendering():
            return False
        self._poll_node()
        if self._query_tool != bpy.context.window_manager.morphnode.tool:
            self._cancel_query()
        steps = self._update or self._query
        if steps is None or self._is_postponed():
            return False
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        displayed_content = self.content
        token = allow_async_render.set(True)
        try:
            for _ in steps:
                needs_redraw = time.monotonic() > deadline or self.content is not displayed_content
                if needs_redraw or is_rendering() or self._is_postponed():
                    return True
            self.error = ""
        except (MorphError, MemoryError) as error:
            self.error = OUT_OF_MEMORY_MESSAGE if is_out_of_memory(error) else str(error)
        finally:
            allow_async_render.reset(token)
        self._update = self._query = None
        self._is_before_draft = False
        return True

    def postpone_solves(self) -> None:
        """Start no draft and no solve of the node for a moment, since either would block the next edit."""
        self._resume_time = time.monotonic() + STILL_DEBOUNCE_SECONDS
        scheduler_state.debounce_deadline = max(scheduler_state.debounce_deadline, self._resume_time)

    def start_query(self, steps: Steps[None]) -> None:
        """Run the active tool's `steps` in time slices, unless other work is running or has failed.

        A change of the node or of the tool cancels them, and so does an undo.
        """
        if self.content and not (self._update or self._query or self.error):
            self._query = steps
            self._query_tool = bpy.context.window_manager.morphnode.tool

    def read_solver_inputs(
        self, layers: LayerMode | None = None
    ) -> Steps[tuple[Solver, Array, Array, Settings]]:
        """Return the solver, A, B and the settings for a draft. `layers` replaces the node's setting."""
        frame = self.frame if self.is_range else self._still_frame
        inputs = yield from get_cached_capture(self._morph, frame)
        morph = self._morph
        settings = build_solver_settings(morph, inputs, _read_guides(morph, frame, inputs))
        settings = replace(settings, layers=layers or settings.layers, is_draft=True)
        settings = settings if self.is_range else limit_layers(settings, morph)
        return get_solver(get_model_path(morph.tree)), inputs.a, inputs.b, settings

    def reload_guides(self) -> None:
        if self.content:
            morph = self._morph
            frame = self.frame if self.has_moving_inputs else morph.current_frame_range[0]
            self.guides = _read_guides(morph, frame, self.content.inputs)

    def invalidate_solution(self) -> None:
        """Cancel the update in progress, and start a new one at the next `advance_work`."""
        self._cancel_update()
        self._summary = self._summary._replace(solution=None)

    def close(self) -> None:
        self._cancel_update()
        baked.clear_atlas_cache()

    def _is_postponed(self) -> bool:
        return not self._is_before_draft and time.monotonic() < self._resume_time

    def _cancel_update(self) -> None:
        if self._update:
            self._update.close()
        self._update = None
        self._cancel_query()

    def _cancel_query(self) -> None:
        if self._query:
            self._query.close()
        self._query = None

    def _poll_node(self) -> None:
        """Restart the update if the node has changed, or the frame of moving inputs."""
        morph = self._morph
        # These two are slow to compute, so they come from the scheduler's last poll, if it has one.
        self._scene_hint = scheduler_state.scene_hints.get(morph.tree_uid, self._scene_hint)
        if state := scheduler_state.states.get(morph.tree_uid):
            self._input_fingerprint = state.fingerprint.parts.get("inputs") or self._input_fingerprint
        previous = self._summary
        current = self._summary = _NodeSummary(
            inputs=(self._input_fingerprint, self._scene_hint, _summarize_canvas(morph)),
            edits=_summarize_edits(morph),
            solution=getattr(morph.tree.nodes["field"].image, "session_uid", 0),
            frame=morph.current_frame_range[0],
            is_crop_tool=bpy.context.window_manager.morphnode.tool == "CROP",
        )
        if not current.is_crop_tool:
            self.whole_content = None
        has_frame_changed = current.frame != previous.frame
        has_node_changed = current != previous._replace(frame=current.frame)
        if not (has_node_changed or (self.has_moving_inputs and has_frame_changed)):
            return
        if current.inputs != previous.inputs:
            self._inputs_by_frame.clear()
        # Keyed guides change with the frame, which is no edit.
        if current.edits != previous.edits and not has_frame_changed:
            debounce_seconds = RANGE_DEBOUNCE_SECONDS if self.is_range else STILL_DEBOUNCE_SECONDS
            scheduler_state.is_job_superseded = True
            scheduler_state.debounce_deadline = time.monotonic() + debounce_seconds
        self._cancel_update()
        self._has_node_changed |= has_node_changed
        self._is_before_draft = True
        self._update = self._run_update(self._has_node_changed)

    def _run_update(self, has_node_changed: bool) -> Steps[None]:
        if has_node_changed:
            self._read_node_state()
        morph = self._morph
        frame = morph.current_frame_range[0] if self.has_moving_inputs else self._still_frame
        if frame not in self._inputs_by_frame:
            self._cache_inputs(frame, (yield from get_cached_capture(morph, frame, viewable=True)))
        inputs = self._inputs_by_frame[frame]
        self.guides = _read_guides(self._morph, frame, inputs)
        # The last draft stays on screen until the next one replaces it.
        keeps_draft = self._needs_draft and self.content and self.content.inputs is inputs
        if frame not in self._content_by_frame and not keeps_draft:
            self._content_by_frame[frame] = FrameContent(inputs, baked.load_solution(self._morph.tree, frame))
        self.frame = frame
        self.content = self._content_by_frame.get(frame, self.content)
        self._has_node_changed = False
        yield 0.0
        yield from self._update_whole_content(frame, inputs)
        # A draft takes seconds, so playing a stale range shows its last solution.
        needs_draft = self._needs_draft and has_node_changed
        # One draft in advance fills the solver's caches, so that the first edit is quick too.
        needs_warm_up = not (self._is_solver_warm or self.is_range or scheduler_state.progress is not None)
        if needs_draft or needs_warm_up:
            solver, a, b, settings = yield from self.read_solver_inputs()
            if needs_draft and self._is_solver_warm and self.content:
                previous = self.content.solution
                if edited := (yield from preview_edit(solver, a, b, settings, previous)):
                    self.content = FrameContent(inputs, edited)
            self._is_before_draft = False
            yield 0.0
            draft = yield from solver.solve_stepwise(a, b, settings)
            self._is_solver_warm = True
            if self._needs_draft:
                self.content = self._content_by_frame[frame] = FrameContent(inputs, draft)

    def _update_whole_content(self, frame: int, inputs: CapturedInputs) -> Steps[None]:
        names = list_cropped_inputs(self._morph, inputs) if self._summary.is_crop_tool else []
        if not names:
            self.whole_content = None
            return
        (whole_inputs,) = yield from capture_whole_inputs(
            self._morph, [frame], names, WHOLE_IMAGE_SIZE, DRAFT_QUALITY
        )
        images = {
            name: np.nan_to_num(image, posinf=0, neginf=0) for name, image in whole_inputs.images.items()
        }
        self.whole_content = FrameContent(replace(whole_inputs, images=images), Solution.create_dissolve())

    def _read_node_state(self) -> None:
        morph = self._morph
        clear_fingerprint_cache("Mask")
        synchronize_pairs(morph.settings.guides)
        self._content_by_frame.clear()
        may_be_stale = get_node_state(morph).is_stale or get_scene_edit(morph) is not SceneEdit.NONE
        self._needs_draft = may_be_stale and morph.settings.automatic
        solve_frames = select_solve_frames(morph)
        self._still_frame = solve_frames[0]
        self.is_range = len(solve_frames) > 1
        self.has_moving_inputs = self.is_range or (not morph.needs_3d_render() and has_moving_inputs(morph))

    def _cache_inputs(self, frame: int, inputs: CapturedInputs) -> None:
        """Cache `inputs`, downscaled if they are footage, and evict the oldest frames beyond the limit."""
        scale = min(MAX_FOOTAGE_SIZE / max(inputs.a.shape[:2]), 1) if self.has_moving_inputs else 1
        height, width = (max(round(length * scale), 1) for length in inputs.a.shape[:2])
        images = {}
        for name, image in inputs.images.items():
            finite_image = np.nan_to_num(np.atleast_3d(image), posinf=0, neginf=0)
            images[name] = resize_image(finite_image, height, width).reshape(height, width, *image.shape[2:])
        self._inputs_by_frame[frame] = replace(inputs, images=images)
        bytes_per_frame = sum(image.nbytes for image in images.values())
        while (len(self._inputs_by_frame) - 1) * bytes_per_frame > MAX_CACHED_INPUT_BYTES:
            oldest_frame = next(iter(self._inputs_by_frame))
            del self._inputs_by_frame[oldest_frame]
            self._content_by_frame.pop(oldest_frame, None)


def _read_guides(morph: MorphNode, frame: int, inputs: CapturedInputs) -> FrameGuides:
    return read_frame_guides(morph, frame, inputs, GuideTracks.load(morph.tree))


def _summarize_canvas(morph: MorphNode) -> object:
    settings = morph.settings
    render = morph.scene.render
    sockets = morph.node.inputs
    linked_names = [name for name in PREVIEW_INPUTS if name in sockets and get_source_socket(sockets[name])]
    return (
        settings.size,
        settings.fit,
        settings.scaling,
        settings.flips_a,
        settings.flips_b,
        settings.placement_a,
        settings.placement_b,
        render.resolution_x,
        render.resolution_y,
        linked_names,
    )


def _summarize_edits(morph: MorphNode) -> object:
    """Return all that the user can change from the editor."""
    settings = [getattr(morph.settings, name) for name in EDITABLE_SETTINGS]
    mask = morph.settings.guides
    if mask is None:
        return settings
    points = [point.co[:] for layer in mask.layers for spline in layer.splines for point in spline.points]
    pairs = [_summarize_pair(pair) for pair in mask.morphnode.pairs]
    clicks = [(click.side, click.position[:]) for click in mask.morphnode.clicks]
    return settings, points, pairs, clicks, describe_strokes_and_links(mask, is_range=False)


def _summarize_pair(pair: Any) -> object:
    corrections = [(keyframe.frame, list(keyframe["centres"])) for keyframe in pair.corrections]
    return pair.muted, pair.timing, pair.follow, pair.rigid, pair.locked, corrections
