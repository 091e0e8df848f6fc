"""Cheap signs that a node's 3D scene was edited. They miss changes and report false ones.

They serve where nothing can be rendered, and for choosing the frames that are worth a probe.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..inputs.sources import list_scene_inputs
from ..nodes import MorphNode
from .events import Event, reset_on
from .fingerprint import Fingerprinter
from .legacy_fingerprint import LegacyFingerprinter


class SceneHint(NamedTuple):
    """Two hints differ if Blender reported an edit between them, or the scene's fingerprint changed."""

    edit_count: int
    fingerprint: str


@dataclass
class _EditCounter:
    count: int = 0


_edit_counter = _EditCounter()


@reset_on(Event.SCENE_EDIT, Event.UNDO)
def _count_edit() -> None:
    _edit_counter.count += 1


class HintFingerprinter(LegacyFingerprinter):
    """The legacy traversal of a 3D scene, but with Time Stretching and without add-ons' properties."""

    def __init__(self, morph: MorphNode, frames: range) -> None:
        super().__init__(morph, frames)
        self.time_scale = morph.time_scale

    def is_addon_property(self, struct: Any, definition: Any) -> bool:
        return Fingerprinter.is_addon_property(self, struct, definition)


def get_dependent_frames(morph: MorphNode, solved_frames: range) -> range:
    """Return the frames on which the inputs must be as they were solved.

    With Follow Footage, one frame's solution serves only while the whole transition shows that frame's image.
    """
    serves_transition = len(solved_frames) == 1 and morph.settings.follow
    return (serves_transition and morph.transition_frames) or solved_frames


def compute_scene_hint(morph: MorphNode, solved_frames: range) -> SceneHint:
    return SceneHint(_edit_counter.count, _hash_scene(morph, get_dependent_frames(morph, solved_frames)))


def has_keyframed_motion(morph: MorphNode, frames: range) -> bool:
    """Return whether any keyframed value in the scene varies over `frames`, visibly or not."""
    return _hash_scene(morph, frames) != _hash_scene(morph, frames[:1])


def _hash_scene(morph: MorphNode, frames: range) -> str:
    fingerprinter = HintFingerprinter(morph, frames)
    return fingerprinter.hash_inputs(list_scene_inputs(morph)) + fingerprinter.hash_physics()
