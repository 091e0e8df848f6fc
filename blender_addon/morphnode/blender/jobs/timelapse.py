"""Align and Match Color: placing every image of a chain, and solving it with the features of that pass."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from ...core.errors import MorphError
from ...core.placement import MIRROR_MATRIX
from ...core.steps import Steps, scale_progress
from ...solve.timelapse.chain import ChainStabilizer, SourceImage
from ...solve.timelapse.images import MAX_PYRAMID_SIDE
from ..files import get_model_path
from ..graph.mirroring import list_mirrored_inputs
from ..inputs.capture import capture_whole_inputs
from ..inputs.quality import DRAFT_QUALITY
from ..inputs.reloading import reload_changed_images
from ..invalidation.fingerprint import clear_fingerprint_cache
from ..invalidation.state import has_moving_inputs, select_solve_frames, validate_inputs
from ..nodes import MorphNode, NodeHandle, get_source_socket, resolve_handle
from ..ownership import require_editable
from ..sync.placements import apply_placements, get_placement
from ..titles import get_source_name
from .scheduler import scheduler_state
from .solvers import get_solver
from .solving import get_cached_capture, solve_stale_nodes

# Where the progress stands once every image is placed.
PLACED_PROGRESS = 0.25


class _ChainInput(NamedTuple):
    """The input, "A" or "B", at which one image of the chain arrives."""

    handle: NodeHandle
    name: str


def stabilize_and_solve(
    morphs: Sequence[MorphNode], is_loop: bool, *, align: bool, match_color: bool
) -> Steps[None]:
    """Change the crop settings of a chain's `morphs`, which are in order, and solve them.

    No setting changes until every image has been analyzed.
    """
    for morph in morphs:
        _validate_node(morph, align)
    handles = [morph.handle for morph in morphs]
    sides = [(morph, "A") for morph in morphs] + [(morphs[-1], "B")] * (not is_loop)
    inputs = [_ChainInput(morph.handle, name) for morph, name in sides]
    placements = [get_placement(morph.node, name.lower()) for morph, name in sides]
    mirrored_indices = {
        index for index, (morph, name) in enumerate(sides) if name in list_mirrored_inputs(morph.tree)
    }
    render = morphs[0].scene.render
    canvas_size = render.resolution_x, render.resolution_y
    model_path = get_model_path(morphs[0].tree)
    yield 0.0
    with closing(ChainStabilizer(get_solver(model_path), canvas_size, mirrored_indices)) as stabilizer:
        steps = stabilizer.compute_placements(
            lambda index: _capture_source(inputs[index]), placements, align=align, match_color=match_color
        )
        result = yield from scale_progress(0, PLACED_PROGRESS, steps)
        sockets = [resolve_handle(handle).node.inputs[name] for handle, name in inputs]
        apply_placements(
            [socket.node for socket in sockets],
            dict(zip(map(get_source_socket, sockets), result.placements, strict=True)),
        )
        for index, warning in result.warnings.items():
            source_name = get_source_name(resolve_handle(inputs[index].handle), sockets[index])
            scheduler_state.warnings.append(f"{source_name} {warning}")
        node_progress = (1 - PLACED_PROGRESS) / len(handles)
        for index, handle in enumerate(handles):
            start = PLACED_PROGRESS + index * node_progress
            image_indices = index, (index + 1) % len(inputs)
            yield from scale_progress(
                start, start + node_progress, _solve_with_features(handle, stabilizer, image_indices)
            )


def _validate_node(morph: MorphNode, align: bool) -> None:
    require_editable(morph.tree)
    if morph.strip:
        raise MorphError("Align and Match Color are for a chain in the compositor, and not for a transition.")
    validate_inputs(morph, morph.solved_frames)
    if has_moving_inputs(morph):
        raise MorphError(f"Align and Match Color are for stills, and the inputs of {morph.node.name} move.")
    if align and (morph.settings.fit, morph.settings.size) != ("FILL", "RENDER"):
        raise MorphError(
            f"Align crops to the render's shape, so {morph.node.name} needs Fill and Size Render."
        )


def _capture_source(chain_input: _ChainInput) -> Steps[SourceImage]:
    handle, name = chain_input
    morph = resolve_handle(handle)
    frames = morph.solved_frames[:1]
    reload_changed_images(morph, frames)
    (captured,) = yield from capture_whole_inputs(morph, frames, [name], MAX_PYRAMID_SIDE, DRAFT_QUALITY)
    if name not in captured.images:
        raise MorphError(f"Input {name} of a Morph node was disconnected before its image was read.")
    return SourceImage(captured.images[name], captured.get_mapping(name).size)


def _solve_with_features(
    handle: NodeHandle, stabilizer: ChainStabilizer, image_indices: tuple[int, int]
) -> Steps[None]:
    """The solve finds this capture in the cache, and the features of its images in the solver's."""
    clear_fingerprint_cache()
    morph = resolve_handle(handle)
    captured = yield from scale_progress(0, 0, get_cached_capture(morph, select_solve_frames(morph)[0]))
    for name, index in zip("AB", image_indices, strict=True):
        to_source = captured.get_mapping(name).to_source
        if name in captured.mirrored_inputs:
            to_source = to_source @ MIRROR_MATRIX
        stabilizer.share_features(index, captured.images[name], to_source)
    yield from solve_stale_nodes([resolve_handle(handle)])
