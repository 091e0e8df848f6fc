"""The Morph node's own tree, which links one solution's images to the shared body group."""

from dataclasses import dataclass
from typing import Any

import bpy

from ...core.placement import UNIT_GAIN
from ...frame.extrapolation import get_time_range
from ...frame.solution import Solution
from ..ownership import DATA_VERSION, VERSION_KEY
from .body import BodyOptions, add_body, select_style_time, swap_body
from .builder import COLOR, FLOAT, Graph, Output, Value, shared_group
from .canvas import FIT_MODES
from .chain_gate import connect_chain_gate, has_chain_gate
from .crop import Crop, encode_crop
from .interface import REGION_FLAGS, add_sockets
from .mirroring import list_mirrored_inputs
from .preview_divisor import add_preview_nodes, get_preview_divisor
from .region import DRIVER_EXPRESSIONS, add_region_drivers

ENDPOINT_TOLERANCE = 1e-6
# The name of a Value node that is 1 if the tree's body extrapolates.
EXTRAPOLATE_NODE = "Extrapolate"


@dataclass(frozen=True)
class MapImages:
    """A solution's Image datablocks by map name. With `frames`, each is a sequence over those scene frames.

    With `tile_sizes` too, each is an atlas of those frames, whose tiles have that (width, height).
    """

    images: dict[str, Any]
    frames: range | None = None
    tile_sizes: dict[str, tuple[int, int]] | None = None


def build_morph_tree(
    tree: Any, solution: Solution, maps: MapImages, has_non_finite_pixels: bool = False
) -> None:
    """Replace the nodes of `tree`. Only the flags of `solution` are read: its pixels come from `maps`."""
    region_flags = {
        name: tree.nodes[name].outputs[0].default_value if name in tree.nodes else 1.0
        for name in REGION_FLAGS.values()
    }
    preview_divisor = get_preview_divisor(tree)
    clear_tree(tree)
    add_sockets(tree)
    tree[VERSION_KEY] = DATA_VERSION
    graph = Graph(tree)
    group_inputs = graph.call_node_named("NodeGroupInput")
    content_time = group_inputs["Time"]
    style_time = select_style_time(graph, group_inputs)
    overshoot = abs(content_time - content_time.clamp()) * graph.add_value(0, EXTRAPOLATE_NODE)
    inputs: dict[str, Value] = {
        **group_inputs,
        **{name: _add_map_node(graph, name, maps) for name in maps.images},
        **{name: graph.add_value(value, name) for name, value in region_flags.items()},
        **dict(zip(DRIVER_EXPRESSIONS, add_region_drivers(graph), strict=True)),
        "fit_mode": graph.add_value(0, "Fit"),
        "use_size_of_a": graph.add_value(0, "Size of A"),
        "preview_divisor": add_preview_nodes(graph, preview_divisor),
        "time_offset_sigma": solution.time_offset_sigma,
        "white_level": solution.white_level,
        "is_a": content_time.max(style_time).max(overshoot) < ENDPOINT_TOLERANCE,
        "is_b": content_time.min(style_time).min(1 - overshoot) > 1 - ENDPOINT_TOLERANCE,
    }
    crops = dict(zip("AB", map(encode_crop, solution.placements), strict=True))
    for side, crop in crops.items():
        inputs |= {f"window {side}": crop.window, f"roll {side}": crop.roll or 0.0}
        inputs[f"gain {side}"] = crop.gain or UNIT_GAIN
    apply_canvas_settings(tree)
    _set_time_range(tree)
    options = BodyOptions(
        map_size=solution.top_layer.size,
        layer_specs=tuple(layer.spec for layer in solution.layers),
        map_names=tuple(maps.images),
        basic_rendering=solution.basic_rendering,
        perceptual=solution.perceptual,
        has_non_finite_pixels=bool(has_non_finite_pixels),
        nearest=tree.morphnode.scaling == "NEAREST",
        working_space=bpy.data.colorspace.working_space,
        mirrored_inputs=list_mirrored_inputs(tree),
        extrapolate=tree.morphnode.extrapolate,
        crop_fields=tuple(
            name for name in Crop._fields if any(getattr(crop, name) for crop in crops.values())
        ),
    )
    graph.add_node("NodeGroupOutput", add_body(graph, inputs, options))
    if has_chain_gate(tree):
        connect_chain_gate(tree)


def clear_tree(tree: Any) -> None:
    tree.nodes.clear()
    tree.animation_data_clear()


def apply_canvas_settings(tree: Any) -> None:
    """Copy the Fit and Size settings into their Value nodes."""
    settings = tree.morphnode
    tree.nodes["Fit"].outputs[0].default_value = FIT_MODES.index(settings.fit)
    tree.nodes["Size of A"].outputs[0].default_value = settings.size == "A"


def is_extrapolating(tree: Any) -> bool:
    """Return whether the nodes of `tree` extrapolate. Older nodes follow the setting only after a solve."""
    return EXTRAPOLATE_NODE in tree.nodes and bool(tree.nodes[EXTRAPOLATE_NODE].outputs[0].default_value)


def apply_extrapolate_setting(tree: Any) -> None:
    """Make the nodes of `tree` follow the setting, if they can without a solve."""
    extrapolate = tree.morphnode.extrapolate
    if extrapolate != is_extrapolating(tree) and swap_body(tree, extrapolate):
        _set_time_range(tree)


def _set_time_range(tree: Any) -> None:
    """Copy the Extrapolate setting into its Value node, and into the limits of Time's slider."""
    extrapolate = tree.morphnode.extrapolate
    tree.nodes[EXTRAPOLATE_NODE].outputs[0].default_value = extrapolate
    socket = tree.interface.items_tree["Time"]
    if (socket.min_value, socket.max_value) != get_time_range(extrapolate):
        socket.min_value, socket.max_value = get_time_range(extrapolate)


def _add_map_node(graph: Graph, name: str, maps: MapImages) -> Output:
    """Add the Image node of map `name`, and return the map on the current frame."""
    node = graph.add_node("CompositorNodeImage", name=name, image=maps.images[name])
    if maps.frames and node.image.source == "SEQUENCE":
        node.frame_start = maps.frames.start
        node.frame_duration = len(maps.frames)
        node.frame_offset = 0
        node.use_auto_refresh = True
    image = Output(graph, node.outputs["Image"])
    if maps.frames and maps.tile_sizes:
        return _crop_tile(graph, image, *maps.tile_sizes[name], maps.frames.start, len(maps.frames))["image"]
    return image


# A stored range is read back from this group's node, by the name `atlas` and the order of its inputs.
@shared_group(atlas=COLOR, width=FLOAT, height=FLOAT, first_frame=FLOAT, frame_count=FLOAT)
def _crop_tile(
    graph: Graph, atlas: Output, width: Output, height: Output, first_frame: Output, frame_count: Output
) -> dict[str, Output]:
    """Return the current frame's tile, clamped to the range. Tiles are in rows from the lower left."""
    frame = graph.call_node_named("CompositorNodeSceneTime")["Frame"]
    index = (frame - first_frame + 0.5).floor().clamp(0.0, frame_count - 1)
    column_count = graph.get_size(atlas).split()[0] / width
    row = ((index + 0.5) / column_count).floor()
    return {"image": graph.crop(atlas, width, height, (index - row * column_count) * width, row * height)}
