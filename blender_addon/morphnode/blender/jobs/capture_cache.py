"""The last frame's captures, which are kept because moving a guide changes neither image."""

from dataclasses import dataclass, field

from ...core.steps import Steps
from ..inputs.capture import CapturedInputs, capture_inputs
from ..inputs.quality import DRAFT_QUALITY
from ..inputs.sources import list_scene_inputs
from ..invalidation.events import Event, reset_on
from ..invalidation.probes import Probe, capture_probe, matches_probe
from ..invalidation.record import compute_node_fingerprint
from ..invalidation.scene_hints import SceneHint, compute_scene_hint
from ..invalidation.state import select_solve_frames, validate_inputs
from ..nodes import MorphNode, resolve_handle
from .cropping import correct_crops, guess_placements


@dataclass
class _CacheEntry:
    """For a 3D scene, `probe` was rendered just before the captures, and last matched at `hint`."""

    probe: Probe | None = None
    hint: SceneHint | None = None
    # By whether they are viewable.
    captures: dict[bool, CapturedInputs] = field(default_factory=dict)


_entries: dict[object, _CacheEntry] = {}


@reset_on(Event.CLOSE)
def clear_capture_cache() -> None:
    _entries.clear()


def get_capture_with_probe(
    morph: MorphNode, frame: int, trust_hints: bool, viewable: bool = False
) -> Steps[tuple[CapturedInputs, Probe | None]]:
    """Return the inputs on `frame`, and if they come from a 3D scene the probe that stands for them.

    With `trust_hints`, a scene is probed again only if it seems to have been edited.
    """
    handle = morph.handle
    frames = range(frame, frame + 1)
    validate_inputs(morph, frames)
    fingerprint = compute_node_fingerprint(morph, frames)
    has_scene = bool(list_scene_inputs(morph))
    quality = DRAFT_QUALITY if has_scene and len(select_solve_frames(morph)) > 1 else None
    # A 3D render is too slow to repeat for the editor, so one capture serves both.
    viewable |= morph.needs_3d_render()
    digests = fingerprint.parts["inputs"], fingerprint.parts["canvas settings"], fingerprint.stat_digest
    key = (morph.tree_uid, frame, morph.settings.scaling, quality, *digests)
    entry = _entries.get(key) or _CacheEntry()
    hint = compute_scene_hint(morph, frames) if has_scene else None
    if has_scene and not (trust_hints and hint == entry.hint):
        probe = yield from capture_probe(morph, frame)
        if entry.probe is None or not (yield from matches_probe(handle, frame, entry.probe, probe)):
            entry = _CacheEntry(probe)
        entry.hint = hint
    clear_capture_cache()
    _entries[key] = entry
    if viewable not in entry.captures:
        morph = resolve_handle(handle)
        captures = yield from capture_inputs(
            morph, frames, viewable, quality, placements=guess_placements(morph)
        )
        (inputs,) = yield from correct_crops(handle, frames, captures, viewable=viewable, quality=quality)
        entry.captures[viewable] = inputs
    return entry.captures[viewable], entry.probe
