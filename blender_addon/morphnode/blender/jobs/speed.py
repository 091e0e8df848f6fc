"""Keyframing Speed and Acceleration: the Vector output needs Time on adjacent frames, which no node reads."""

from typing import Any

import numpy as np

from ...core.sampling import Array
from ...core.steps import Steps
from ...frame.extrapolation import get_time_range
from ..graph.builder import Graph, Output
from ..graph.morph import clear_tree
from ..inputs.scratch import MIN_RENDER_SIZE, open_scratch_scene
from ..invalidation.fingerprint import hash_value
from ..invalidation.scene_hints import HintFingerprinter
from ..nodes import MorphNode, get_fcurves, get_keyframe_curve, resolve_handle

# The frames that are rendered in one step.
BATCH_SIZE = 16


def get_unbaked_time_fingerprint(morph: MorphNode) -> str:
    """Return Time's fingerprint if the Vector output is in use and Speed was not baked from it, or ""."""
    if morph.is_blend:
        return ""
    node = morph.node
    speed = node.inputs["Speed"]
    is_set_by_user = speed.is_linked or any(fcurve.driver for fcurve in _get_socket_fcurves(speed))
    if is_set_by_user or not (node.outputs["Vector"].is_linked and node.id_data.is_editable):
        return ""
    # A constant Time says nothing of the motion that the user wants to see.
    if not (node.inputs["Time"].is_linked or _get_socket_fcurves(node.inputs["Time"])):
        return ""
    frames = _get_padded_frames(morph.scene)
    frame_rate = morph.scene.render.fps / morph.scene.render.fps_base
    time_description = HintFingerprinter(morph, frames).describe_input(node.inputs["Time"])
    fingerprint = hash_value((time_description, frames, frame_rate, len(node.inputs)))
    fingerprint += " extrapolated" * morph.settings.extrapolate
    return "" if fingerprint == morph.settings.timed_from and get_keyframe_curve(speed) else fingerprint


def bake_speed_keyframes(morph: MorphNode) -> Steps[None]:
    """Keyframe Time's change per frame. A driven or linked Time takes a tiny render for each frame."""
    if not (fingerprint := get_unbaked_time_fingerprint(morph)):
        return
    handle = morph.handle
    frames = _get_padded_frames(morph.scene)
    keyframe_times = [frame * morph.time_scale for frame in frames]
    values = []
    if fcurve := get_keyframe_curve(morph.node.inputs["Time"]):
        values = [fcurve.evaluate(keyframe_time) for keyframe_time in keyframe_times]
    while len(values) < len(frames):
        values += yield from _render_time_values(resolve_handle(handle), frames[len(values) :][:BATCH_SIZE])
        yield len(values) / len(frames)
    morph = resolve_handle(handle)
    clamped = np.clip(values, *get_time_range(morph.settings.extrapolate))
    speeds = (clamped[2:] - clamped[:-2]) / 2
    _replace_keyframes(morph.node.inputs["Speed"], keyframe_times[1:-1], speeds)
    _replace_keyframes(morph.node.inputs["Acceleration"], keyframe_times[1:-1], np.diff(clamped, 2))
    morph.settings.timed_from = fingerprint


def _get_padded_frames(scene: Any) -> range:
    return range(scene.frame_start - 1, scene.frame_end + 2)


def _get_socket_fcurves(socket: Any) -> list[Any]:
    return get_fcurves(socket.id_data).get(socket.path_from_id("default_value"), [])


def _render_time_values(morph: MorphNode, frames: range) -> Steps[list[float]]:
    with open_scratch_scene(morph, ["Time"]) as scratch:
        # The node's copy is made to pass Time straight through.
        tree = scratch.node.node_tree = morph.tree.copy()
        clear_tree(tree)
        inner_graph = Graph(tree)
        inner_time = inner_graph.call_node_named("NodeGroupInput")["Time"]
        inner_graph.add_node("NodeGroupOutput", {"Image": inner_time})
        render = scratch.scene.render
        render.resolution_x = render.resolution_y = MIN_RENDER_SIZE
        render.resolution_percentage = 100
        pixel_grid = scratch.graph.get_pixel_grid(scratch.add_seed_image())
        time_image = pixel_grid.multiply_add(0, Output(scratch.graph, scratch.node.outputs[0]))
        rendered_frames = yield from scratch.render_outputs({"Time": time_image}, frames)
    return [float(rendered["Time"][0, 0, 0]) for rendered in rendered_frames]


def _replace_keyframes(socket: Any, keyframe_times: list[float], values: Array) -> None:
    if not _get_socket_fcurves(socket):
        socket.keyframe_insert("default_value", frame=keyframe_times[0])
    if fcurve := get_keyframe_curve(socket):
        fcurve.keyframe_points.clear()
        for keyframe_time, value in zip(keyframe_times, values, strict=True):
            fcurve.keyframe_points.insert(keyframe_time, value, options={"FAST"})
        fcurve.update()
        fcurve.id_data.update_tag()
