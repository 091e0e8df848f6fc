"""Preparing Morph nodes for a render that has begun on the main thread, or making that render fail."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from ...core.errors import OUT_OF_MEMORY_MESSAGE, MorphError, is_out_of_memory
from ...core.steps import run_steps
from ..compositors import find_rendered_scenes, get_compositor_trees
from ..guides.pairing import synchronize_pairs
from ..guides.tracking import find_tracked_frames
from ..invalidation.scene_check import detect_scene_motion, matches_solved_frame, uses_probes
from ..invalidation.scene_hints import get_dependent_frames
from ..invalidation.state import (
    NodeStatus,
    check_node_state,
    record_missing_file_digests,
    select_solve_frames,
)
from ..jobs.notices import label_warnings, print_notice
from ..jobs.on_demand import get_range_on_demand
from ..jobs.solving import solve_node
from ..jobs.speed import bake_speed_keyframes
from ..nodes import MorphNode, expand_groups, find_rendered_morphs, separate_duplicates
from ..ownership import remove_unused_datablocks
from ..storage.baked import describe_missing_map
from ..sync import synchronize_morphs
from ..upgrade import upgrade_data
from .error_engine import substitute_error_engine
from .overrides import RenderOverrides, get_overrides, revert_overrides

FrameCallback = Callable[[int], None]


def prepare_render(scene: Any) -> None:
    """Bring each rendered node up to date. If one fails, the render raises its error and writes nothing."""
    revert_overrides(scene)
    overrides = get_overrides(scene)
    upgrade_data()
    separate_duplicates()
    synchronize_morphs(find_rendered_morphs(scene), read_files=True)
    morphs = find_rendered_morphs(scene)
    error_messages = []
    for morph in morphs:
        try:
            frame_callback = _prepare_node(morph, morphs, overrides)
        except Exception as error:
            error_messages.append(_report_failure(morph, error))
            continue
        # A scene strip's render calls the handlers itself, with its own frame.
        if frame_callback and morph.scene == scene:
            overrides.frame_callbacks.append(partial(_prepare_frame, morph, frame_callback))
    synchronize_morphs(morphs, read_files=True)
    if error_messages:
        overrides.frame_callbacks.clear()
        substitute_error_engine(scene, "\n".join(error_messages))


def _prepare_node(
    morph: MorphNode, rendered_morphs: list[MorphNode], overrides: RenderOverrides
) -> FrameCallback | None:
    """Return what remains to be done before each frame, since Blender does not say which it will render."""
    synchronize_pairs(morph.settings.guides)
    state = run_steps(check_node_state(morph))
    record_missing_file_digests(morph, state)
    needs_solve = state.is_stale and state.status is not NodeStatus.MAPS_MISSING
    if needs_solve and not morph.settings.automatic:
        print_notice(f"{morph.node.name} is out of date, and Auto Solve is off. {state.message}")
        needs_solve = False
    if not needs_solve and (missing_map := describe_missing_map(morph.tree)):
        raise MorphError(missing_map)
    if needs_solve and state.status is NodeStatus.INVALID_INPUTS:
        raise MorphError(state.message)

    verified_frames = state.verified_frames
    if needs_solve:
        run_steps(detect_scene_motion(morph))
        frames = select_solve_frames(morph)
        if _can_solve_on_demand(morph, frames, rendered_morphs):
            run_steps(bake_speed_keyframes(morph))
            range_on_demand = get_range_on_demand(morph, frames)
            range_on_demand.install_substitute(morph.scene, _substitute_tree(morph, overrides))
            return range_on_demand.solve_frame
        run_steps(solve_node(morph, frames))
        verified_frames = frozenset(frames)
    for warning in label_warnings(morph):
        print_notice(warning)
    run_steps(bake_speed_keyframes(morph))
    if morph.settings.automatic and uses_probes(morph):
        return partial(_verify_frame, morph, verified_frames)
    return None


def _can_solve_on_demand(morph: MorphNode, frames: range, rendered_morphs: list[MorphNode]) -> bool:
    # Another node's solve, an edit or a tracked guide would need frames that the job does not render.
    is_read_elsewhere = any(
        other.strip or morph.node in other.contributing_nodes for other in rendered_morphs
    )
    return (
        len(frames) > 1
        and not is_read_elsewhere
        and not find_tracked_frames(morph, frames)
        and not morph.scene.render.is_movie_format  # once a movie is open, no handler can fail its render
        and morph.tree.is_editable
        and morph.scene == bpy.context.scene
    )


def _verify_frame(morph: MorphNode, verified_frames: frozenset[int], frame: int) -> None:
    """Catch a change that shows on none of the frames that were probed when the render began."""
    if frame in verified_frames or frame not in get_dependent_frames(morph, morph.solved_frames):
        return
    if not run_steps(matches_solved_frame(morph.handle, frame)):
        raise MorphError(
            f"On frame {frame} its 3D scene is not the one that was solved, and a render that has begun "
            "cannot solve again: go to that frame and press Solve."
        )


def _prepare_frame(morph: MorphNode, frame_callback: FrameCallback, frame: int) -> None:
    try:
        frame_callback(frame)
    except Exception as error:
        _block_outputs(morph.scene, _report_failure(morph, error))


def _report_failure(morph: MorphNode, error: Exception) -> str:
    """Print and return the message for `error`. Blender would only print it, and continue to render."""
    if not isinstance(error, MorphError | MemoryError):
        traceback.print_exception(error)
    reason = OUT_OF_MEMORY_MESSAGE if is_out_of_memory(error) else error
    message = f"{morph.node.name} cannot be rendered. {reason}"
    print_notice(message)
    return message


def _block_outputs(scene: Any, message: str) -> None:
    overrides = get_overrides(scene)
    overrides.block_output(scene, message)
    for rendered_scene in find_rendered_scenes(scene):
        for tree in filter(None, get_compositor_trees(rendered_scene)):
            for node in expand_groups(list(tree.nodes)):
                if node.type == "OUTPUT_FILE":
                    overrides.set_property(node, "mute", True)


def _substitute_tree(morph: MorphNode, overrides: RenderOverrides) -> Any:
    """Give the node a copy of its tree for this render, so that its own solution survives. Return it."""
    overrides.cleanup.callback(remove_unused_datablocks)
    overrides.set_property(morph.tree, "use_fake_user", True)
    tree_copy = morph.tree.copy()
    tree_copy.use_fake_user = False
    overrides.set_property(morph.node, "node_tree", tree_copy)
    return tree_copy
