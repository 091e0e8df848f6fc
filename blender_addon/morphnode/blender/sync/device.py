"""Moving a scene to the CPU compositor when a Morph node needs an image that is too large for the GPU's."""

import logging
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy

from ..files import get_file_path, get_stat_signature
from ..graph.interface import IMAGE_INPUTS
from ..nodes import SOLVED_INPUTS, MorphNode, expand_groups, get_keyframe_curve

# From Blender 5.1.2 the GPU compositor silently clamps every intermediate result to this size.
MAX_GPU_SIDE = 8192
# The cubic sampler pads the canvas by 3 pixels. Before 5.2 a blank image is 2 pixels larger, rounded up.
PADDING_PIXELS = 3 if bpy.app.version >= (5, 2) else 6

logger = logging.getLogger(__name__)


def ensure_supported_device(morph: MorphNode, *, read_files: bool) -> None:
    """Set the scene's compositor device to CPU if `morph` would exceed MAX_GPU_SIDE. The change is kept."""
    render = morph.scene.render
    if render.compositor_device != "GPU" or not morph.is_used:
        return
    side = estimate_largest_side(morph, read_files=read_files)
    if side > MAX_GPU_SIDE:
        render.compositor_device = "CPU"
        logger.warning(
            "Switched the compositor device to CPU: %s needs up to %d pixels a side, and the GPU allows %d.",
            morph.node.name,
            side,
            MAX_GPU_SIDE,
        )


def estimate_largest_side(morph: MorphNode, *, read_files: bool) -> int:
    """Return an upper bound in pixels on the sides of the render, the inputs and the maps, with padding."""
    render_side = _get_render_side(morph.scene)
    sides = [render_side, *(_get_source_side(node, render_side, read_files) for node in morph.tree.nodes)]
    for socket in morph.get_input_sockets({*IMAGE_INPUTS, *SOLVED_INPUTS}):
        if socket.is_linked:
            nodes = [node for node in expand_groups(morph.find_nodes_upstream_of([socket])) if not node.mute]
            source_side = max((_get_source_side(node, render_side, read_files) for node in nodes), default=0)
            sides.append(source_side * math.prod(map(_get_magnification, nodes)))
    return math.ceil(max(sides)) + PADDING_PIXELS


def _get_render_side(scene: Any) -> float:
    render = scene.render
    return max(render.resolution_x, render.resolution_y) * render.resolution_percentage // 100


def _get_source_side(node: Any, render_side: float, read_files: bool) -> float:
    """Return the longer side of the image that `node` creates, or 0 if its size comes from its inputs."""
    if node.type == "IMAGE" and node.image:
        return _get_image_side(node.image, read_files)
    if node.type == "MOVIECLIP" and node.clip:
        return max(node.clip.size)
    if node.type == "R_LAYERS" and node.scene:
        return _get_render_side(node.scene)
    if node.type == "SCALE" and node.inputs["Type"].default_value == "Absolute":
        return max(_get_peak_value(node.inputs[axis]) for axis in "XY")
    if node.type == "MASK" and node.inputs["Size Source"].default_value != "Scene Size":
        return max(_get_peak_value(node.inputs[f"Size {axis}"]) for axis in "XY")
    return render_side if node.type in ("MASK", "GROUP_INPUT") else 0


def _get_magnification(node: Any) -> float:
    """Return the largest factor, at least 1, by which `node` enlarges the longer side of an image."""
    factor = 1.0
    if node.type == "SCALE" and node.inputs["Type"].default_value == "Relative":
        factor = max(_get_peak_value(node.inputs[axis]) for axis in "XY")
    if node.type == "TRANSFORM":
        factor = _get_peak_value(node.inputs["Scale"])
    if node.type in ("TRANSFORM", "ROTATE") and _get_peak_value(node.inputs["Angle"]):
        factor *= math.sqrt(2)
    return max(factor, 1.0)


def _get_peak_value(socket: Any) -> float:
    """Return the largest magnitude among the current value and the keyframes of `socket`."""
    keyframes = getattr(get_keyframe_curve(socket), "keyframe_points", ())
    return max(map(abs, [socket.default_value, *(keyframe.co.y for keyframe in keyframes)]))


def _get_image_side(image: Any, read_files: bool) -> int:
    is_in_memory = image.packed_file or image.source == "GENERATED"
    if (image.has_data or (is_in_memory and read_files)) and (side := max(image.size)):
        return side
    if not read_files:
        return 0
    path = get_file_path(image)
    signature = get_stat_signature(path)
    return _read_file_side(path, signature) if signature else 0


@lru_cache(maxsize=1024)
def _read_file_side(path: Path, stat_signature: tuple[int, int, int]) -> int:
    """Load the file into a temporary datablock, so that its pixels do not stay in memory."""
    try:
        image = bpy.data.images.load(str(path))
    except RuntimeError:  # the compositor cannot read it either, and a solve reports that
        return 0
    try:
        return max(image.size)
    finally:
        bpy.data.images.remove(image)
