"""Whether a node's solution is up to date, and which frames a new solve would cover."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from ...core.errors import MorphError
from ...core.steps import Steps
from ..files import get_source_datablock, list_node_files, require_file
from ..nodes import MorphNode, get_keyframe_curve, get_source_socket, resolve_handle
from ..ownership import has_newer_version
from ..storage.baked import describe_missing_map
from ..storage.upgrade_record import may_follow_footage
from ..strips import is_footage, list_strip_files
from .fingerprint import Fingerprinter, clear_fingerprint_cache
from .legacy_fingerprint import LegacyFingerprinter
from .record import NodeFingerprint, compute_node_fingerprint, has_legacy_record, list_changed_parts
from .scene_check import check_scene, discard_findings, has_scene_changed, is_scene_moving, uses_probes


class NodeStatus(Enum):
    UP_TO_DATE = auto()
    # An input is unconnected or its file is missing, so the node cannot be solved.
    INVALID_INPUTS = auto()
    UNSOLVED = auto()
    # The transition has left the solved frames.
    OUTSIDE_SOLVED_RANGE = auto()
    # One frame was solved, but the inputs vary during the transition.
    INPUTS_MOVE = auto()
    CHANGED = auto()
    # Only the maps' files are missing. They may be restored, so only an explicit Solve replaces them.
    MAPS_MISSING = auto()


STATUS_MESSAGES = {
    NodeStatus.UNSOLVED: "It has not been solved.",
    NodeStatus.OUTSIDE_SOLVED_RANGE: "The transition has left the frames that were solved.",
    NodeStatus.INPUTS_MOVE: "The input images move.",
}


@dataclass(frozen=True)
class NodeState:
    """`can_auto_solve` says that the timer may solve the node: it needs no new 3D render, and is editable."""

    status: NodeStatus = NodeStatus.UP_TO_DATE
    fingerprint: NodeFingerprint = field(default_factory=NodeFingerprint)
    can_auto_solve: bool = False
    # For CHANGED, the names of the fingerprint's parts that did.
    changed_parts: tuple[str, ...] = ()
    # For INVALID_INPUTS and MAPS_MISSING, a sentence that names the input or the file.
    error: str = ""
    # The frames on which probes have just shown the 3D scene to be unchanged.
    verified_frames: frozenset[int] = frozenset()

    @property
    def is_stale(self) -> bool:
        return self.status is not NodeStatus.UP_TO_DATE

    @property
    def message(self) -> str:
        """Why the node needs solving, for the user. Empty if it is up to date."""
        if self.status is NodeStatus.CHANGED:
            return f"The {' and the '.join(self.changed_parts)} changed."
        return STATUS_MESSAGES.get(self.status, self.error)


def get_node_state(morph: MorphNode) -> NodeState:
    """Return the state without rendering anything. For a 3D scene, that is the last check's result."""
    if has_newer_version(morph.tree):
        return NodeState()
    is_legacy = has_legacy_record(morph)
    try:
        frames = select_solve_frames(morph, is_legacy)
        validate_inputs(morph, frames)
        fingerprint = compute_node_fingerprint(morph, frames, is_legacy)
    except MorphError as error:
        return NodeState(NodeStatus.INVALID_INPUTS, error=str(error))
    is_editable = morph.tree.is_editable
    can_auto_solve = is_editable and not morph.needs_3d_render()
    if not morph.settings.solved_from:
        return NodeState(NodeStatus.UNSOLVED, fingerprint, can_auto_solve)
    if frames != morph.solved_frames:
        had_range = len(morph.solved_frames) > 1 or morph.strip
        status = NodeStatus.OUTSIDE_SOLVED_RANGE if had_range else NodeStatus.INPUTS_MOVE
        return NodeState(status, fingerprint, can_auto_solve)
    changed_parts = list_changed_parts(morph, fingerprint)
    if has_scene_changed(morph) and "inputs" not in changed_parts:
        changed_parts.insert(0, "inputs")
    if changed_parts:
        can_reuse_capture = len(frames) == 1 and {"inputs", "canvas settings"}.isdisjoint(changed_parts)
        can_auto_solve |= is_editable and can_reuse_capture
        return NodeState(NodeStatus.CHANGED, fingerprint, can_auto_solve, tuple(changed_parts))
    if missing_map := describe_missing_map(morph.tree):
        return NodeState(NodeStatus.MAPS_MISSING, fingerprint, error=missing_map)
    return NodeState(NodeStatus.UP_TO_DATE, fingerprint)


def check_node_state(morph: MorphNode, rendered_frames: Sequence[int] | None = None) -> Steps[NodeState]:
    """Return the state that a render must go by: no cache is trusted, and a 3D scene's pixels are compared.

    `rendered_frames` are the frames about to be rendered, or None if they are unknown.
    """
    clear_fingerprint_cache()
    discard_findings(morph)
    state = get_node_state(morph)
    if state.is_stale or has_newer_version(morph.tree) or not uses_probes(morph):
        return state
    handle = morph.handle
    verified_frames = yield from check_scene(morph, rendered_frames)
    return replace(get_node_state(resolve_handle(handle)), verified_frames=frozenset(verified_frames))


def has_moving_inputs(morph: MorphNode, is_legacy: bool = False) -> bool:
    """Return whether the input images vary during the transition, other than by a grade."""
    if any(map(is_footage, morph.contributing_strips)) or (not is_legacy and is_scene_moving(morph)):
        return True
    for node in morph.contributing_nodes:
        source = get_source_datablock(node)
        if source and source.source == "MOVIE" and getattr(node, "frame_duration", 2) > 1:
            return True
    transition = _get_transition(morph, is_legacy)
    fingerprinter_type = LegacyFingerprinter if is_legacy else Fingerprinter
    digests = {
        fingerprinter_type(morph, range(frame, frame + 1), ignore_grades=True).hash_inputs()
        for frame in (transition[0], transition[len(transition) // 2], transition[-1])
    }
    return len(digests) > 1


def select_solve_frames(morph: MorphNode, is_legacy: bool = False) -> range:
    """Return the solved frames, unless the inputs move or the transition has left a solved range.

    With `is_legacy`, the rules are those of the version that solved the node.
    """
    settings = morph.settings
    solved = morph.solved_frames
    transition = _get_transition(morph, is_legacy)
    may_start_following = bool(morph.strip) or len(solved) == 1
    if is_legacy:
        # Version 3 began to follow footage by default, and version 4 a 3D scene in the compositor.
        may_start_following &= may_follow_footage(morph.tree) and (
            bool(morph.strip) or not morph.needs_3d_render()
        )
    if settings.follow and may_start_following and transition and has_moving_inputs(morph, is_legacy):
        return transition
    if morph.strip:
        if len(solved) == 1 and solved[0] in transition:
            return solved
        return _get_middle_frame(transition) or solved[:1]
    if not settings.follow:
        return _get_middle_frame(solved)
    if len(solved) == 1 or (transition[0] in solved and transition[-1] in solved):
        return solved
    recorded_transition = range(settings.transition[0], settings.transition[1] + 1)
    # Without keyframes the transition is the whole scene, which says nothing of a range that the user chose.
    follows_transition = get_keyframe_curve(morph.node.inputs["Time"]) or solved == recorded_transition
    return transition if follows_transition and transition != recorded_transition else solved


def validate_inputs(morph: MorphNode, frames: range) -> None:
    """Raise MorphError if the node cannot be solved on `frames`."""
    node_name = morph.node.name
    if morph.is_used_twice:
        raise MorphError(f"{node_name} is in a group that is used twice: give each use its own copy.")
    for input_name in ("A", "B"):
        if get_source_socket(morph.node.inputs[input_name]) is None:
            raise MorphError(f"Connect an image to input {input_name} of {node_name}.")
    if morph.is_blend and len(frames) > 1:
        raise MorphError(
            f"The inputs of {node_name} move, but a blend is solved on one frame: connect stills, "
            "or turn on Allow Moving Inputs."
        )
    if morph.strip and not morph.transition_frames:
        raise MorphError(f"The strips of {morph.strip.name} no longer overlap.")
    for strip in morph.contributing_strips:
        for path in list_strip_files(strip):
            require_file(path)
    for node in morph.contributing_nodes:
        if node.type == "IMAGE" and node.image is None:
            raise MorphError(f"Choose an image in the node {node.name}, which feeds {node_name}.")
        for path in list_node_files(node, frames):
            require_file(path)


def record_missing_file_digests(morph: MorphNode, state: NodeState) -> None:
    """Data version 1 recorded only samples of footage. Files that pass that check are taken as solved."""
    settings = morph.settings
    if state.is_stale or settings.file_stamps or has_newer_version(morph.tree) or not morph.tree.is_editable:
        return
    settings.file_stamps = state.fingerprint.stat_digest
    settings.file_contents = state.fingerprint.hash_file_contents()


def _get_transition(morph: MorphNode, is_legacy: bool) -> range:
    return morph.get_transition_frames(1.0) if is_legacy else morph.transition_frames


def _get_middle_frame(frames: range) -> range:
    return frames[len(frames) // 2 :][:1]
