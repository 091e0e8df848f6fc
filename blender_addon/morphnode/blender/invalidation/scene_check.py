"""Checking by probes whether a node's 3D scene still shows what was solved, and whether it moves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...core.steps import Steps
from ..inputs.sources import list_scene_inputs
from ..nodes import MorphNode, NodeHandle, resolve_handle
from .events import Event, SceneEdit, reset_on
from .probes import capture_probe, decode_probe, matches_probe
from .record import SCENE_MOVES_KEY, has_legacy_record, read_record
from .scene_hints import SceneHint, compute_scene_hint, get_dependent_frames, has_keyframed_motion


@dataclass
class _Findings:
    """What probes have shown of one node's scene since the file was opened. None means unknown."""

    has_changed: bool = False
    moves: bool | None = None
    edit_count: int | None = None


_findings: dict[int, _Findings] = {}


@reset_on(Event.UNDO, Event.CLOSE)
def _clear_findings() -> None:
    _findings.clear()


def discard_findings(morph: MorphNode) -> None:
    findings = _get_findings(morph)
    findings.has_changed = False
    findings.moves = None


def uses_probes(morph: MorphNode) -> bool:
    """Return whether the node's solution came from a 3D scene, and is checked by its pixels."""
    return bool(morph.settings.solved_from and not has_legacy_record(morph) and list_scene_inputs(morph))


def has_scene_changed(morph: MorphNode) -> bool:
    """Return the last check's result, without rendering."""
    return _get_findings(morph).has_changed


def is_scene_moving(morph: MorphNode) -> bool:
    """Return the last check's or solve's result, without rendering."""
    moves = _get_findings(morph).moves
    moves = read_record(morph).get(SCENE_MOVES_KEY, False) if moves is None else moves
    return moves and bool(list_scene_inputs(morph))


def get_scene_edit(morph: MorphNode) -> SceneEdit:
    if not uses_probes(morph):
        return SceneEdit.NONE
    hint = compute_scene_hint(morph, morph.solved_frames)
    findings = _get_findings(morph)
    if findings.edit_count is None:
        findings.edit_count = hint.edit_count
    if hint.fingerprint != morph.settings.scene_fingerprint:
        return SceneEdit.FINGERPRINT_CHANGED
    return SceneEdit.NONE if hint.edit_count == findings.edit_count else SceneEdit.REPORTED


def mark_scene_verified(morph: MorphNode, hint: SceneHint) -> None:
    """Record that the solution was right for the scene from which `hint` was computed."""
    _findings[morph.tree_uid] = _Findings(edit_count=hint.edit_count)
    if morph.tree.is_editable and morph.settings.scene_fingerprint != hint.fingerprint:
        morph.settings.scene_fingerprint = hint.fingerprint


def check_scene(morph: MorphNode, rendered_frames: Sequence[int] | None) -> Steps[set[int]]:
    """Compare the scene with the stored probes, for `has_scene_changed` and `is_scene_moving` to report.

    `rendered_frames` are the frames about to be rendered, or None if they are unknown.
    Return the frames that were found unchanged.
    """
    handle = morph.handle
    solved_frames = morph.solved_frames
    dependent_frames = get_dependent_frames(morph, solved_frames)
    hint = compute_scene_hint(morph, solved_frames)
    is_edited = hint.fingerprint != morph.settings.scene_fingerprint
    may_vary = len(solved_frames) > 1 or (is_edited and has_keyframed_motion(morph, dependent_frames))
    if rendered_frames is None:
        rendered_frames = [morph.scene.frame_current, dependent_frames[0], dependent_frames[-1]]
        # The edit may show on a few frames only, and a job cannot solve once it has begun.
        rendered_frames += dependent_frames if is_edited and may_vary else ()
    elif morph.strip and not set(rendered_frames) & set(morph.transition_frames):
        return set()
    frames = list(dict.fromkeys([solved_frames[0], *_clamp_frames(rendered_frames, dependent_frames)]))
    for index, frame in enumerate(frames):
        if not (yield from matches_solved_frame(handle, frame)):
            findings = _get_findings(resolve_handle(handle))
            if frame in solved_frames:
                findings.has_changed = True
            else:
                findings.moves = True
            return set(frames[:index])
        yield (index + 1) / len(frames)
    if not may_vary or set(frames).issuperset(dependent_frames):
        mark_scene_verified(resolve_handle(handle), hint)
    return set(frames)


def matches_solved_frame(handle: NodeHandle, frame: int) -> Steps[bool]:
    """Return whether the scene on `frame` shows what the solution that serves `frame` came from."""
    morph = resolve_handle(handle)
    (solved_frame,) = _clamp_frames([frame], morph.solved_frames)
    reference = decode_probe(morph.settings.input_probes, solved_frame)
    return reference is not None and (yield from matches_probe(handle, frame, reference))


def detect_scene_motion(morph: MorphNode, rendered_frames: Sequence[int] | None = None) -> Steps[None]:
    """Find whether the scene's image varies during the transition, for `is_scene_moving` to report."""
    handle = morph.handle
    transition = morph.transition_frames
    if not (list_scene_inputs(morph) and transition) or _get_findings(morph).moves:
        return
    candidates = [transition[0], transition[-1], transition[len(transition) // 2], morph.scene.frame_current]
    candidates += transition if has_keyframed_motion(morph, transition) else rendered_frames or ()
    first_frame, *other_frames = dict.fromkeys(_clamp_frames(candidates, transition))
    reference = yield from capture_probe(morph, first_frame)
    moves = False
    for index, frame in enumerate(other_frames):
        yield index / len(other_frames)
        if moves := not (yield from matches_probe(handle, frame, reference)):
            break
    _get_findings(resolve_handle(handle)).moves = moves


def _get_findings(morph: MorphNode) -> _Findings:
    return _findings.setdefault(morph.tree_uid, _Findings())


def _clamp_frames(frames: Iterable[int], limits: range) -> list[int]:
    return [min(max(frame, limits[0]), limits[-1]) for frame in frames]
