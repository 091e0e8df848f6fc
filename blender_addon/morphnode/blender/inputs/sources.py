"""Classifying what lies upstream of a Morph node's inputs, which decides how a capture may render them."""

from collections.abc import Iterable

from ..nodes import SOLVED_INPUTS, MorphNode, expand_groups, get_source_socket
from ..ownership import is_user_group
from ..strips import find_upstream_strips, get_input_strip

# Suffixes of the `bl_idname` of nodes that only grade colors.
GRADE_NODES = (
    "Exposure", "BrightContrast", "ColorBalance", "ColorCorrection", "CurveRGB", "Gamma", "HueSat",
    "HueCorrect", "Tonemap",
)  # fmt: skip
# The same for nodes that have no parameter in pixels.
SCALE_INVARIANT_NODES = (
    *GRADE_NODES,
    "NodeReroute", "NodeFrame", "NodeGroupInput", "NodeGroupOutput", "NodeRGB", "NodeValue", "NodeMath",
    "NodeMix", "NodeMixRGB", "NodeClamp", "NodeMapRange", "NodeValToRGB", "NodeRGBCurve", "NodeInvert",
    "NodeRGBToBW", "NodeSeparateColor", "NodeCombineColor", "NodeConvertColorSpace", "NodeSetAlpha",
    "NodePremulKey", "NodeAlphaOver", "NodeZcombine", "NodeNormalize", "NodeIDMask", "NodeDenoise",
    "NodeSwitch",
)  # fmt: skip
FILE_NODE_TYPES = ("IMAGE", "MOVIECLIP")


def list_linked_inputs(morph: MorphNode, input_names: Iterable[str] = SOLVED_INPUTS) -> list[str]:
    return [socket.name for socket in morph.get_input_sockets(input_names) if get_source_socket(socket)]


def list_scene_inputs(morph: MorphNode) -> list[str]:
    """Return the names of the solved inputs that depend on a 3D scene."""
    return [name for name in list_linked_inputs(morph) if _depends_on_scene(morph, name)]


def is_scale_invariant(morph: MorphNode, input_names: Iterable[str]) -> bool:
    """Return whether these inputs show the same content at any render resolution.

    That is false after a Translate or a Blur in pixels, a render laid over a file, or Freestyle's lines.
    """
    if morph.strip or morph.settings.fit == "NONE":
        return False
    for name in input_names:
        for node in expand_groups(morph.find_upstream_nodes([name])):
            if scene := getattr(node, "scene", None):
                is_invariant = node.type != "DEFOCUS" and not scene.render.use_freestyle
            elif node.type in FILE_NODE_TYPES:
                is_invariant = not _depends_on_scene(morph, name)
            else:
                is_invariant = is_user_group(node) or node.bl_idname.endswith(SCALE_INVARIANT_NODES)
            if not is_invariant:
                return False
    return not morph.scene.render.use_freestyle


def _depends_on_scene(morph: MorphNode, input_name: str) -> bool:
    source = get_source_socket(morph.node.inputs[input_name])
    if morph.strip and source.node.type == "GROUP_INPUT" and not morph.parents:
        strip = get_input_strip(morph.strip, source)
        strips = [strip, *find_upstream_strips(strip)] if strip else []
        return any(strip.type == "SCENE" for strip in strips)
    nodes = expand_groups(morph.find_upstream_nodes([input_name]))
    return (
        morph.needs_3d_render([input_name])
        or any(getattr(node, "scene", None) and not node.mute for node in nodes)
        or any(strip.type == "SCENE" for strip in morph.contributing_strips)
    )
