"""Solving nodes in short steps, so that the interface stays responsive and Esc can cancel.

The user may edit between steps, which can free every reference, so a node is found again by its handle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core.errors import MorphError
from ...core.steps import Steps, scale_progress
from ...solve.settings import Settings
from ...solve.solver import Solver
from ..files import get_model_path
from ..guides.pairing import synchronize_pairs
from ..guides.reading import GuideTracks, read_frame_guides
from ..inputs.capture import CapturedInputs
from ..inputs.reloading import reload_changed_images
from ..inputs.rendering import RenderCancelledError
from ..inputs.sources import list_scene_inputs
from ..invalidation.fingerprint import clear_fingerprint_cache
from ..invalidation.probes import encode_probes
from ..invalidation.record import compute_node_fingerprint, write_record
from ..invalidation.scene_check import (
    detect_scene_motion,
    discard_findings,
    is_scene_moving,
    mark_scene_verified,
    uses_probes,
)
from ..invalidation.scene_hints import compute_scene_hint
from ..invalidation.state import (
    NodeStatus,
    check_node_state,
    get_node_state,
    has_moving_inputs,
    select_solve_frames,
    validate_inputs,
)
from ..nodes import MorphNode, NodeHandle, resolve_handle, separate_duplicates
from ..ownership import require_editable
from ..storage import baked
from .blend_solving import solve_blend_node
from .capture_cache import clear_capture_cache, get_capture_with_probe
from .frame_reader import build_solver_settings
from .notices import add_remedies, label_warnings
from .ranges import SolveResult, solve_range
from .scheduler import record_failure, scheduler_state
from .solvers import get_solver
from .speed import bake_speed_keyframes

# Where a node's progress stands once its state is known, and once its frames are.
CHECKED_PROGRESS = 0.05
PLANNED_PROGRESS = 0.1


def solve_stale_nodes(
    morphs: list[MorphNode],
    replace_missing_maps: bool = False,
    rendered_frames: Mapping[int, Sequence[int] | None] | None = None,
    trust_hints: bool = False,
) -> Steps[None]:
    """Solve each node that is out of date, in order. One failure does not stop the rest.

    `rendered_frames` holds, by tree UID, the frames about to be rendered, on which a 3D scene is checked.
    With `trust_hints`, as for the timer, no scene is probed unless it seems to have been edited.
    """
    separate_duplicates()
    first_error = None
    for index, handle in enumerate([morph.handle for morph in morphs]):
        frames = (rendered_frames or {}).get(handle[1])
        steps = _solve_if_stale(handle, replace_missing_maps, frames, trust_hints)
        try:
            with record_failure(handle[1]):
                yield from scale_progress(index / len(morphs), (index + 1) / len(morphs), steps)
        except RenderCancelledError:
            raise
        except MorphError as error:
            first_error = first_error or error
    if first_error:
        raise first_error


def solve_on_request(morph: MorphNode) -> Steps[None]:
    """Solve the node whatever its state: on the current frame, unless it needs a range."""
    separate_duplicates()
    handle = morph.handle
    discard_findings(morph)
    yield from scale_progress(0, PLANNED_PROGRESS, _detect_motion(morph))
    morph = resolve_handle(handle)
    frames = select_solve_frames(morph)
    if len(frames) == 1 and not morph.strip:
        frames = morph.current_frame_range
    yield from scale_progress(PLANNED_PROGRESS, 1, solve_node(morph, frames))


def solve_node(morph: MorphNode, frames: range, trust_hints: bool = False) -> Steps[None]:
    """Solve `frames` and store the solution. The node does not change until the last step."""
    separate_duplicates()
    clear_fingerprint_cache()
    require_editable(morph.tree)
    synchronize_pairs(morph.settings.guides)
    validate_inputs(morph, frames)
    reload_changed_images(morph, frames)
    if not get_node_state(morph).is_stale:
        # Solving an up-to-date node is how the user reports a change that no check sees.
        clear_capture_cache()
    handle = morph.handle
    model_path = get_model_path(morph.tree)
    fingerprint = compute_node_fingerprint(morph, frames)
    scene_hint = compute_scene_hint(morph, frames) if list_scene_inputs(morph) else None
    yield 0.0
    solver = get_solver(model_path)
    contents_digest = fingerprint.hash_file_contents()
    yield 0.0
    if resolve_handle(handle).is_blend:
        result = yield from solve_blend_node(solver, handle, frames[0], trust_hints)
    elif len(frames) > 1:
        result = yield from solve_range(solver, handle, frames)
    else:
        result = yield from _solve_still(solver, handle, frames[0], trust_hints)

    morph = resolve_handle(handle)
    encoded_probes = encode_probes(result.probes) if result.probes else ""
    write_record(morph, frames, fingerprint, contents_digest, encoded_probes, is_scene_moving(morph))
    discard_findings(morph)
    if scene_hint:
        mark_scene_verified(morph, scene_hint)
    _write_summary(morph, solver, result)
    if morph.strip:
        morph.strip.invalidate_cache("RAW")


def limit_layers(settings: Settings, morph: MorphNode) -> Settings:
    """Return `settings` for a frame whose solution every frame of the transition will use."""
    if settings.layers == "auto" and has_moving_inputs(morph):
        return replace(settings, layers=1)  # one frame's mattes would cut through the subject on others
    return settings


def get_cached_capture(morph: MorphNode, frame: int, viewable: bool = False) -> Steps[CapturedInputs]:
    """Return the inputs on `frame` for display. Only a hint of an edit makes it probe a 3D scene again."""
    inputs, _ = yield from get_capture_with_probe(morph, frame, trust_hints=True, viewable=viewable)
    return inputs


def _solve_if_stale(
    handle: NodeHandle, replace_missing_maps: bool, rendered_frames: Sequence[int] | None, trust_hints: bool
) -> Steps[None]:
    morph = resolve_handle(handle)
    synchronize_pairs(morph.settings.guides)
    if trust_hints:
        clear_fingerprint_cache()
        state = get_node_state(morph)
    else:
        state = yield from scale_progress(0, CHECKED_PROGRESS, check_node_state(morph, rendered_frames))
    if state.status is NodeStatus.MAPS_MISSING and not replace_missing_maps:
        raise MorphError(state.message)
    if state.is_stale:
        morph = resolve_handle(handle)
        if not (trust_hints and uses_probes(morph)):
            yield from scale_progress(
                CHECKED_PROGRESS, PLANNED_PROGRESS, _detect_motion(morph, rendered_frames)
            )
        morph = resolve_handle(handle)
        yield from scale_progress(
            PLANNED_PROGRESS, 1, solve_node(morph, select_solve_frames(morph), trust_hints)
        )
    yield from bake_speed_keyframes(resolve_handle(handle))


def _detect_motion(morph: MorphNode, rendered_frames: Sequence[int] | None = None) -> Steps[None]:
    require_editable(morph.tree)
    validate_inputs(morph, select_solve_frames(morph))
    return detect_scene_motion(morph, rendered_frames)


def _solve_still(solver: Solver, handle: NodeHandle, frame: int, trust_hints: bool) -> Steps[SolveResult]:
    inputs, probe = yield from get_capture_with_probe(resolve_handle(handle), frame, trust_hints)
    morph = resolve_handle(handle)
    guides = read_frame_guides(morph, frame, inputs)
    settings = limit_layers(build_solver_settings(morph, inputs, guides), morph)
    solution = yield from solver.solve_stepwise(inputs.a, inputs.b, settings)
    tree = resolve_handle(handle).tree
    solution = replace(solution, placements=(inputs.placements["A"], inputs.placements["B"]))
    baked.store_solution(tree, solution, inputs.has_non_finite)
    GuideTracks().store(tree)
    return SolveResult(solution, inputs.size, solution.warnings, {} if probe is None else {frame: probe})


def _write_summary(morph: MorphNode, solver: Solver, result: SolveResult) -> None:
    settings = morph.settings
    settings.canvas = result.canvas_size
    settings.warnings = "\n".join(add_remedies(morph, result.warnings))
    scheduler_state.warnings += label_warnings(morph)
    settings.model_name = solver.info.name
    settings.provider = solver.provider
    if result.solution:
        settings.strategy = result.solution.diagnostics.strategy.label
        settings.strategy_reason = result.solution.diagnostics.reason
