"""The timer that polls Morph nodes in the interface, and starts a solve when editing pauses.

The solver is not imported until a scene has a Morph node.
"""

import time
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import bpy
from bpy.app.handlers import persistent

from ...core.errors import OUT_OF_MEMORY_MESSAGE, MorphError, is_out_of_memory
from ..guides.pairing import synchronize_pairs
from ..inputs.reloading import register_new_images
from ..inputs.rendering import RenderCancelledError, is_temporary_scene_open
from ..invalidation.events import Event, SceneEdit, classify_update, publish_event, reset_on
from ..nodes import MorphNode, find_context_morphs, separate_duplicates
from ..ownership import is_rendering
from ..sync import synchronize_morphs
from ..titles import update_label
from ..upgrade import upgrade_data
from .notices import show_queued_notices

if TYPE_CHECKING:
    from ..invalidation.scene_hints import SceneHint
    from ..invalidation.state import NodeState

POLL_INTERVAL_SECONDS = 0.5
RETRY_INTERVAL_SECONDS = 20.0
# The largest fraction of the interface's time that polling a heavy scene may take.
MAX_POLL_DUTY_CYCLE = 0.05
# Long enough for a file browser to close, and for the editors behind it to be drawn.
START_DELAY_SECONDS = 0.15
# No poll runs while a modal operator with one of these prefixes does.
EDITING_OPERATORS = (
    "TRANSFORM_OT", "MASK_OT", "NODE_OT", "PAINT_OT", "SCULPT_OT", "CLIP_OT", "ANIM_OT", "MORPHNODE_OT",
)  # fmt: skip


class SolveRequest(NamedTuple):
    """New nodes to solve, by session UIDs, since an undo in the meantime frees every reference."""

    tree_uids: list[int]
    scene_uids: set[int]
    before_solve: Callable[[], None] | None


@dataclass
class SchedulerState:
    """The dictionaries are keyed by `MorphNode.tree_uid`."""

    # The results of the last poll.
    states: dict[int, "NodeState"] = field(default_factory=dict)
    scene_edits: dict[int, SceneEdit] = field(default_factory=dict)
    scene_hints: dict[int, "SceneHint"] = field(default_factory=dict)
    # A node that stays in such a state is solved only on request.
    suppressed_states: dict[int, "NodeState"] = field(default_factory=dict)
    # The error of each node whose last solve failed, until its state changes.
    failures: dict[int, str] = field(default_factory=dict)
    # The fingerprint of each Time that a job has been started for.
    time_fingerprints: dict[int, str] = field(default_factory=dict)
    is_first_poll: bool = True
    was_edited: bool = False

    # The steps of the modal operator that is running, its progress from 0 to 1, and the last one's error.
    job: Generator[float, None, None] | None = None
    progress: float | None = None
    error: str = ""
    # The solver's warnings since that operator began, each with its node's name.
    warnings: list[str] = field(default_factory=list)
    solve_requests: list[SolveRequest] = field(default_factory=list)
    # The options of a render that waits for the job to end.
    queued_render: dict[str, bool] | None = None
    # Set by the Morph editor: the job is solving old guides, and no new one may start before the deadline.
    is_job_superseded: bool = False
    debounce_deadline: float = 0.0


scheduler_state = SchedulerState()


@reset_on(Event.CLOSE)
def reset_scheduler() -> None:
    """Abort the job, while its references are still valid, and discard all state."""
    if scheduler_state.job:
        scheduler_state.job.close()
    vars(scheduler_state).update(vars(SchedulerState()))


def poll_nodes(context: Any) -> set[int]:
    """Update states and labels, and return the tree UIDs of the nodes that are due for a job."""
    due_uids = set()
    if find_context_morphs(context):
        upgrade_data()
        separate_duplicates()
        synchronize_morphs(find_context_morphs(context), read_files=False)
        due_uids = {morph.tree_uid for morph in find_context_morphs(context) if _poll_node(morph)}
    scheduler_state.is_first_poll = False
    return due_uids


def schedule_solve(morphs: list[MorphNode], before_solve: Callable[[], None] | None = None) -> None:
    """Solve new nodes shortly, for an operator whose window may be about to close."""
    scheduler_state.is_first_poll = False
    scene_uids = {morph.scene.session_uid for morph in morphs}
    request = SolveRequest([morph.tree_uid for morph in morphs], scene_uids, before_solve)
    scheduler_state.solve_requests.append(request)
    if not bpy.app.timers.is_registered(_start_requested_solves):
        bpy.app.timers.register(_start_requested_solves, first_interval=START_DELAY_SECONDS)


@contextmanager
def record_failure(tree_uid: int) -> Iterator[None]:
    """Keep an error that the block raises in `scheduler_state.failures`, or else discard the last one."""
    try:
        yield
    except RenderCancelledError:
        raise
    except (MorphError, MemoryError) as error:
        scheduler_state.failures[tree_uid] = OUT_OF_MEMORY_MESSAGE if is_out_of_memory(error) else str(error)
        raise
    scheduler_state.failures.pop(tree_uid, None)


def redraw_editors() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type in ("NODE_EDITOR", "IMAGE_EDITOR", "SEQUENCE_EDITOR", "PROPERTIES"):
                area.tag_redraw()


def _poll_node(morph: MorphNode) -> bool:
    """Return whether the node is due for a job."""
    from ..invalidation.state import get_node_state, record_missing_file_digests
    from .speed import get_unbaked_time_fingerprint

    uid = morph.tree_uid
    synchronize_pairs(morph.settings.guides)
    previous_state = scheduler_state.states.get(uid)
    state = scheduler_state.states[uid] = get_node_state(morph)
    if state != previous_state:
        if previous_state:
            scheduler_state.error = ""
            scheduler_state.failures.pop(uid, None)
        redraw_editors()
    # A node that is out of date when its file is opened waits for a request.
    if scheduler_state.is_first_poll:
        scheduler_state.suppressed_states[uid] = state
    elif state != scheduler_state.suppressed_states.get(uid):
        scheduler_state.suppressed_states.pop(uid, None)
    update_label(morph, state.is_stale and bool(morph.settings.solved_from))
    record_missing_file_digests(morph, state)
    if state.fingerprint.parts:
        _poll_scene(morph)

    if time.monotonic() < scheduler_state.debounce_deadline:
        return False
    if state.is_stale:
        return (
            state.can_auto_solve
            and state == previous_state
            and morph.settings.automatic
            and not morph.node.mute
            and uid not in scheduler_state.suppressed_states
        )
    time_fingerprint = get_unbaked_time_fingerprint(morph)
    if time_fingerprint in ("", scheduler_state.time_fingerprints.get(uid)):
        return False
    scheduler_state.time_fingerprints[uid] = time_fingerprint
    return True


def _poll_scene(morph: MorphNode) -> None:
    from ..inputs.sources import list_scene_inputs
    from ..invalidation.scene_check import get_scene_edit
    from ..invalidation.scene_hints import compute_scene_hint

    uid = morph.tree_uid
    scene_edit = get_scene_edit(morph)
    if scene_edit != scheduler_state.scene_edits.get(uid):
        scheduler_state.scene_edits[uid] = scene_edit
        redraw_editors()
    if list_scene_inputs(morph):
        scheduler_state.scene_hints[uid] = compute_scene_hint(morph, morph.solved_frames)


def _run_tick() -> float:
    """Return the seconds until the next tick."""
    start_time = time.perf_counter()
    windows = list(bpy.context.window_manager.windows)
    was_edited = scheduler_state.was_edited
    scheduler_state.was_edited = False
    if was_edited or scheduler_state.job or is_rendering() or any(map(_is_window_busy, windows)):
        return POLL_INTERVAL_SECONDS
    try:
        for window in windows[:1]:
            with bpy.context.temp_override(window=window):
                _start_due_work(bpy.context)
    except Exception:
        # Blender unregisters a timer that raises, and no node would be polled again.
        traceback.print_exc()
        return RETRY_INTERVAL_SECONDS
    return max(POLL_INTERVAL_SECONDS, (time.perf_counter() - start_time) / MAX_POLL_DUTY_CYCLE)


def _start_due_work(context: Any) -> None:
    show_queued_notices()
    if (render_options := scheduler_state.queued_render) is not None:
        scheduler_state.queued_render = None
        bpy.ops.morphnode.render("INVOKE_DEFAULT", **render_options)
    elif due_uids := poll_nodes(context):
        # Whether this solve fails or is cancelled, it must not start again by itself.
        scheduler_state.suppressed_states |= {uid: scheduler_state.states[uid] for uid in due_uids}
        _start_auto_solve(sorted(due_uids))


def _start_requested_solves() -> None:
    while scheduler_state.solve_requests:
        request = scheduler_state.solve_requests.pop(0)
        for window in bpy.context.window_manager.windows:
            scenes = filter(None, (window.scene, window.workspace.sequencer_scene))
            if request.scene_uids.isdisjoint(scene.session_uid for scene in scenes):
                continue
            with bpy.context.temp_override(window=window):
                if request.before_solve:
                    request.before_solve()
                if not scheduler_state.job:
                    poll_nodes(bpy.context)
                    _start_auto_solve(request.tree_uids)
            break


def _start_auto_solve(tree_uids: list[int]) -> None:
    bpy.ops.morphnode.auto_solve("INVOKE_DEFAULT", nodes=" ".join(map(str, tree_uids)))


def _is_window_busy(window: Any) -> bool:
    is_editing = any(operator.bl_idname.startswith(EDITING_OPERATORS) for operator in window.modal_operators)
    return is_editing or window.screen.is_animation_playing


@persistent
def _on_depsgraph_update(scene: Any, depsgraph: Any) -> None:
    scheduler_state.was_edited = True
    register_new_images(scene)
    events = {event for update in depsgraph.updates for event in classify_update(update)}
    if is_temporary_scene_open():  # a capture moves the current frame, which updates every animated object
        events.discard(Event.SCENE_EDIT)
    for event in events:
        publish_event(event)


@persistent
def _before_undo(*_: Any) -> None:
    reset_scheduler()
    # An undo step can hold the solution from before an automatic solve, which must then run again.
    scheduler_state.is_first_poll = False


@persistent
def _after_undo(*_: Any) -> None:
    publish_event(Event.UNDO)


HANDLERS = {
    "depsgraph_update_post": _on_depsgraph_update,
    "undo_pre": _before_undo,
    "redo_pre": _before_undo,
    "undo_post": _after_undo,
    "redo_post": _after_undo,
}


def register() -> None:
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)
    bpy.app.timers.register(_run_tick, first_interval=POLL_INTERVAL_SECONDS, persistent=True)


def unregister() -> None:
    for timer in filter(bpy.app.timers.is_registered, (_run_tick, _start_requested_solves)):
        bpy.app.timers.unregister(timer)
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    publish_event(Event.CLOSE)
    publish_event(Event.DISABLE)
