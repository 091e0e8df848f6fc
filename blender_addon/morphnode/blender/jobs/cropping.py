"""Resolving a node's automatic crops.

An input's size is known only once it has been captured. So a capture first uses `guess_placements`, and
`correct_crops` then repeats it where that guess was wrong. An image of the canvas's shape is captured once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.placement import AUTOMATIC, CENTERED, IMAGE_CENTER, Placement, Size
from ...core.steps import Steps
from ...solve.cropping.planner import (
    MIN_CUT_FRACTION,
    CropPlanner,
    CropSample,
    SubjectLocator,
    has_movable_crop,
)
from ...solve.features.proxy import PROXY_SIZE
from ...solve.video.sequence import get_sample_indices
from ..files import get_model_path
from ..graph.blend_interface import BLEND_INPUTS
from ..graph.mirroring import INPUTS_BY_SIDE
from ..inputs.capture import CapturedInputs, capture_inputs, capture_whole_inputs
from ..inputs.quality import DRAFT_QUALITY, RenderQuality
from ..invalidation.events import Event, reset_on
from ..invalidation.record import compute_node_fingerprint
from ..invalidation.state import NodeStatus, get_node_state, has_moving_inputs, select_solve_frames
from ..nodes import MorphNode, NodeHandle, find_morph_nodes, resolve_handle
from ..storage.maps import decode_placements
from ..sync.placements import get_placement, list_sides_with_same_image
from .solvers import get_solver

# By the name of an image's input.
Placements = dict[str, Placement]

# By tree UID: the last result of `_resolve_placements`, after the digests of what it came from.
_resolved_placements: dict[int, tuple[object, Placements]] = {}


@reset_on(Event.CLOSE)
def _clear_resolved_placements() -> None:
    _resolved_placements.clear()


def guess_placements(morph: MorphNode) -> Placements:
    """Return the node's settings, with the last known center for each automatic crop."""
    _, last_placements = _resolved_placements.get(morph.tree_uid, (None, _get_solved_placements(morph)))
    return {
        name: replace(setting, center=setting.center or last_placements.get(name, CENTERED).center)
        for name, setting in _get_settings(morph).items()
    }


def correct_crops(
    handle: NodeHandle,
    frames: Sequence[int],
    captures: list[CapturedInputs],
    shot_frames: range | None = None,
    viewable: bool = False,
    quality: RenderQuality | None = None,
) -> Steps[list[CapturedInputs]]:
    """Return `captures`, made on `frames` with `guess_placements`, with each automatic crop on its subject.

    `shot_frames` share that crop, and are by default all that the node's solution serves.
    """
    guessed = captures[0].placements
    placements = yield from _resolve_placements(handle, captures[0], shot_frames)
    moved_names = [
        name
        for name, placement in placements.items()
        if not np.array_equal(
            _compute_matrix(captures[0], name, placement), _compute_matrix(captures[0], name, guessed[name])
        )
    ]
    corrections = captures
    if moved_names:
        input_names = [
            input_name for name in moved_names for input_name in INPUTS_BY_SIDE.get(name.lower(), (name,))
        ]
        corrections = yield from capture_inputs(
            resolve_handle(handle), frames, viewable, quality, input_names, placements
        )
    return [
        replace(
            inputs,
            images=inputs.images | corrected.images,
            mappings=inputs.mappings | corrected.mappings,
            placements=placements,
        )
        for inputs, corrected in zip(captures, corrections, strict=True)
    ]


def _get_settings(morph: MorphNode) -> Placements:
    """A transition's strips have placed its images. Any fit other than Fill uses only the gain."""
    if morph.strip:
        return dict.fromkeys("AB", CENTERED)
    if morph.is_blend:
        return dict.fromkeys(BLEND_INPUTS, AUTOMATIC if morph.settings.fit == "FILL" else CENTERED)
    settings = {name: get_placement(morph.node, name.lower()) for name in "AB"}
    if morph.settings.fit == "FILL":
        return settings
    return {name: replace(CENTERED, gain=setting.gain) for name, setting in settings.items()}


def _get_solved_placements(morph: MorphNode) -> Placements:
    return dict(zip("AB", decode_placements(morph.settings.forms), strict=True))


def _compute_matrix(inputs: CapturedInputs, name: str, placement: Placement) -> np.ndarray:
    return placement.compute_matrix(inputs.get_mapping(name).size, inputs.size)


def _resolve_placements(
    handle: NodeHandle, inputs: CapturedInputs, shot_frames: range | None
) -> Steps[Placements]:
    morph = resolve_handle(handle)
    settings = _get_settings(morph)
    cropped_names = [name for name in settings if _can_move_crop(inputs, name)]
    placements = {
        name: setting if name in cropped_names else replace(setting, center=setting.center or IMAGE_CENTER)
        for name, setting in settings.items()
    }
    for name, placement in placements.items():
        if placement.center is None and not morph.is_blend:
            placements[name] = replace(placement, center=_find_solved_center(morph, name, inputs.size))
    if all(placement.center for placement in placements.values()):
        _resolved_placements.pop(morph.tree_uid, None)
        return placements

    shot_frames = shot_frames or _get_shot_frames(morph)
    fingerprint = compute_node_fingerprint(morph, shot_frames)
    key = (*map(fingerprint.parts.get, ("inputs", "model")), fingerprint.stat_digest, inputs.size, placements)
    if _resolved_placements.get(morph.tree_uid, (None,))[0] != key:
        cropped_placements = {name: placements[name] for name in cropped_names}
        located = yield from _locate_subjects(handle, cropped_placements, inputs, shot_frames)
        _resolved_placements[handle[1]] = key, placements | located
    return _resolved_placements[handle[1]][1]


def _can_move_crop(inputs: CapturedInputs, name: str) -> bool:
    """An image that a node upstream has translated is framed by the artist, and keeps the centered crop."""
    size, to_source = inputs.get_mapping(name)
    if not has_movable_crop(inputs.placements[name], size, inputs.size):
        return False
    difference = to_source - _compute_matrix(inputs, name, inputs.placements[name])
    return bool(np.abs(difference[:2] @ (0.5, 0.5, 1) * size).max() < 0.1)


def _get_shot_frames(morph: MorphNode) -> range:
    frames = select_solve_frames(morph)
    return morph.transition_frames if len(frames) == 1 and has_moving_inputs(morph) else frames


def _find_solved_center(morph: MorphNode, name: str, canvas_size: Size) -> tuple[float, float] | None:
    """Return the center that a solve in the node's chain chose for the image, if it still holds.

    The other nodes come first, so that the chain agrees even on footage, whose frames differ between nodes.
    """
    sides = list_sides_with_same_image(morph.node, name.lower())
    morphs = {other.node: other for other in find_morph_nodes(morph.scene)} if sides else {}
    for other, other_name in [*((morphs[node], side.upper()) for node, side in sides), (morph, name)]:
        if _get_settings(other)[other_name] != _get_settings(morph)[name]:
            continue
        state = get_node_state(other)
        is_current = state.status in (NodeStatus.UP_TO_DATE, NodeStatus.MAPS_MISSING) or (
            state.status is NodeStatus.CHANGED
            and {"inputs", "canvas settings"}.isdisjoint(state.changed_parts)
        )
        if is_current and _have_same_shape(other.settings.canvas, canvas_size):
            return _get_solved_placements(other)[other_name].center
    return None


def _locate_subjects(
    handle: NodeHandle, placements: Mapping[str, Placement], inputs: CapturedInputs, shot_frames: range
) -> Steps[Placements]:
    """Return `placements` with centers, from whole images on frames that are spread over `shot_frames`."""
    frames = [shot_frames[index] for index in get_sample_indices(len(shot_frames))]
    names = [*placements, *(f"Mask {name}" for name in placements)]
    samples = yield from capture_whole_inputs(
        resolve_handle(handle), frames, names, PROXY_SIZE, DRAFT_QUALITY
    )
    locator = SubjectLocator(get_solver(get_model_path(resolve_handle(handle).tree)))
    is_blend = resolve_handle(handle).is_blend
    planner = CropPlanner(locator, inputs.size)
    resolved = {}
    # A side whose crop is known goes first, so that the other can share it if the camera is static.
    for name, placement in sorted(placements.items(), key=lambda item: item[1].center is None):
        if is_blend:  # whose inputs have no order, so no crop may depend on the one before it
            planner = CropPlanner(locator, inputs.size)
        size = inputs.get_mapping(name).size
        mask_name = f"Mask {name}"
        # A mask of another shape lies over the canvas, so it says nothing of a position in the image.
        has_mask = mask_name in samples[0].mappings and _have_same_shape(
            samples[0].mappings[mask_name].size, size
        )
        crop_samples = (
            CropSample(sample.images[name], sample.images[mask_name] if has_mask else None)
            for sample in samples
        )
        resolved[name] = planner.resolve_placement(placement, size, crop_samples)
        yield 0.0
    return resolved


def _have_same_shape(size: Size, other_size: Size) -> bool:
    return abs(size[0] * other_size[1] / (size[1] * other_size[0]) - 1) < MIN_CUT_FRACTION
