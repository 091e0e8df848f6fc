"""What a solve depends on, as a fingerprint, and the record of it that is stored with the solution."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..files import compute_checksum, compute_full_checksum, get_model_path, get_stat_signature
from ..graph.mirroring import list_mirrored_inputs
from ..graph.morph import is_extrapolating
from ..nodes import MorphNode
from ..storage.layer_edit_properties import describe_strokes_and_links
from ..storage.settings import list_layer_edit_settings
from ..storage.upgrade_record import translate_inputs_fingerprint
from .fingerprint import Fingerprinter, hash_value
from .legacy_fingerprint import LegacyFingerprinter

# The keys of the JSON in `solved_from`, beside those of `NodeFingerprint.parts`.
MODEL_SETTING_KEY = "model setting"
# Present from data version 4, so a record without it is a legacy one.
PROBES_KEY = "probes"
SCENE_MOVES_KEY = "scene moves"


@dataclass(frozen=True)
class NodeFingerprint:
    """`parts` are digests, by the name that the interface shows.

    `tracked_files` are too large to read at each poll, so `stat_digest` stands for them until it changes.
    """

    parts: dict[str, str] = field(default_factory=dict)
    tracked_files: tuple[Path, ...] = ()
    physics_digest: str = ""
    stat_digest: str = ""

    def hash_file_contents(self) -> str:
        return hash_value((self.physics_digest, [compute_full_checksum(path) for path in self.tracked_files]))


def compute_node_fingerprint(morph: MorphNode, frames: range, is_legacy: bool = False) -> NodeFingerprint:
    fingerprinter = (LegacyFingerprinter if is_legacy else Fingerprinter)(morph, frames)
    settings = morph.settings
    inputs_digest = fingerprinter.hash_inputs()
    fingerprinter.time_scale = 1.0  # guides are read on the plain frame
    model_checksum = compute_checksum(get_model_path(morph.tree))
    guide_properties_digest = _hash_guide_properties(settings.guides, is_range=len(frames) > 1)
    parts = {
        "inputs": inputs_digest,
        "canvas settings": _hash_canvas_settings(morph, is_legacy),
        "guides": fingerprinter.hash_struct(settings.guides) + guide_properties_digest,
        "settings": _hash_solver_settings(morph),
        "model": f"{settings.model}?" if model_checksum is None else str(model_checksum),
    }
    paths = fingerprinter.list_tracked_files()
    physics_digest = fingerprinter.hash_physics()
    stat_digest = hash_value((physics_digest, [get_stat_signature(path) for path in paths]))
    return NodeFingerprint(parts, paths, physics_digest, stat_digest)


def read_record(morph: MorphNode) -> dict[str, Any]:
    """Return an empty record for a node that has not been solved."""
    return json.loads(morph.settings.solved_from or "{}")


def has_legacy_record(morph: MorphNode) -> bool:
    """Return whether the node was last solved with data version 3 or earlier."""
    return bool(morph.settings.solved_from) and PROBES_KEY not in read_record(morph)


def write_record(
    morph: MorphNode,
    frames: range,
    fingerprint: NodeFingerprint,
    contents_digest: str,
    encoded_probes: str,
    scene_moves: bool,
) -> None:
    """Store what the solution for `frames` came from."""
    settings = morph.settings
    # A Morph node downstream hashes `solved_from`, so it must change whenever the probes do.
    settings.solved_from = json.dumps(
        fingerprint.parts
        | {
            MODEL_SETTING_KEY: settings.model,
            PROBES_KEY: hash_value(encoded_probes),
            SCENE_MOVES_KEY: scene_moves,
        }
    )
    settings.input_probes = encoded_probes
    settings.file_stamps = fingerprint.stat_digest
    settings.file_contents = contents_digest
    settings.frame_start, settings.frame_end = frames[0], frames[-1]
    settings.transition = morph.transition_frames[0], morph.transition_frames[-1]


def list_changed_parts(morph: MorphNode, fingerprint: NodeFingerprint) -> list[str]:
    """Return the names of the parts of `fingerprint` that differ from the node's record."""
    settings = morph.settings
    parts = fingerprint.parts
    record = read_record(morph)
    record["inputs"] = translate_inputs_fingerprint(morph.tree, record["inputs"])
    # A machine that lacks the model can still render its solution, and an update of the bundled model must
    # not change a shot that has been approved.
    both_bundled = not (record[MODEL_SETTING_KEY] or settings.model)
    if both_bundled or parts["model"] == f"{record[MODEL_SETTING_KEY]}?":
        record["model"] = parts["model"]
    if (
        record["inputs"] == parts["inputs"]
        and settings.file_stamps not in ("", fingerprint.stat_digest)
        and fingerprint.hash_file_contents() != settings.file_contents
    ):
        del record["inputs"]
    if settings.extrapolate != is_extrapolating(morph.tree):
        del record["settings"]
    return [name for name in parts if parts[name] != record.get(name)]


def _hash_canvas_settings(morph: MorphNode, is_legacy: bool) -> str:
    settings = morph.settings
    render = morph.scene.render
    # A change of resolution alone leaves the match as it is, unless the images keep their size in pixels.
    keeps_pixel_size = settings.fit == "NONE" or (bool(morph.strip) and not is_legacy)
    shape = round(render.resolution_x / render.resolution_y, 3), render.resolution_x * keeps_pixel_size
    # No mirroring and centered crops add nothing, so that a node from before those settings stays up to date.
    placements = settings.placement_a, settings.placement_b
    later_settings = *list_mirrored_inputs(morph.tree), *(placements if any(placements) else ())
    return hash_value((settings.fit, settings.size == "RENDER" and shape, *later_settings))


def _hash_solver_settings(morph: MorphNode) -> str:
    settings = morph.settings
    values = [round(settings.stiffness, 4), settings.even_pace, morph.uses_separate_style]
    # At their defaults the later settings add nothing, so that a node from before them stays up to date.
    layer_settings = settings.layers, settings.exact_masks, settings.mix
    if layer_settings != ("AUTO", False, "PERCEPTUAL"):
        values += layer_settings
    if settings.scaling == "NEAREST":
        values.append("NEAREST")
    values += list_layer_edit_settings(settings)
    return hash_value(tuple(values))


def _hash_guide_properties(mask: Any, is_range: bool) -> str:
    """Return "" while all are at their defaults, as for a mask from before they existed."""
    if mask is None:
        return ""
    pairs = list(enumerate(mask.morphnode.pairs))
    values: list[object] = [
        (index, pair.muted, pair.timing) for index, pair in pairs if pair.muted or pair.timing
    ]
    values += [
        (index, pair.shape, pair.rigid, pair.locked)
        for index, pair in pairs
        if pair.shape != "curve" or pair.rigid or pair.locked
    ]
    values += [
        (index, pair.frame, [(key.frame, key.side, list(key["centres"])) for key in pair.corrections])
        for index, pair in pairs
        if is_range and pair.follow
    ]
    values += [
        (click.side, click.position[:], click.remove, is_range and click.follow and click.frame)
        for click in mask.morphnode.clicks
    ]
    values += describe_strokes_and_links(mask, is_range)
    return hash_value(values) if values else ""
