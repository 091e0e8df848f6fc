"""The Morph Blend node's tree: `frame/weighted_blend.py` as nodes."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

from ...core.placement import Placement
from ...frame import pixels, weighted_blend
from ...frame.weighted_blend import Warp
from .blend_interface import get_weight_name
from .body import NO_SIZE_LIMIT
from .builder import ERROR_COLOR, TRANSPARENT, Graph, Output
from .canvas import (
    compute_canvas_size,
    create_blank_image,
    fit_to_canvas,
    replace_non_finite,
)
from .crop import encode_crop
from .interface import get_region_flag_name
from .morph import ENDPOINT_TOLERANCE, apply_canvas_settings, clear_tree
from .operations import NodeOps
from .preview_divisor import add_preview_nodes, get_preview_divisor
from .preview_scaler import PreviewScaler
from .region import add_region_drivers, compute_region, crop_to_region, pad_to_frame
from .sampler import sample_cubic


class StoredInput(NamedTuple):
    """What a solve stores for one input. `residual_image` is the datablock of a `Warp`'s residual.

    `center` and `similarity_root` are the rest of that warp. All three have y up.
    """

    residual_image: Any
    center: tuple[float, float]
    similarity_root: tuple[float, float]
    has_border_detail: bool
    placement: Placement


def build_blend_tree(
    tree: Any,
    stored_inputs: Mapping[str, StoredInput],
    aspect: float,
    perceptual: bool,
    has_non_finite_pixels: bool,
) -> None:
    """Replace the nodes of `tree`. It blends the inputs named in `stored_inputs`, and ignores the others."""
    region_flags = {node.name: node.outputs[0].default_value for node in tree.nodes if node.type == "VALUE"}
    preview_divisor = get_preview_divisor(tree)
    clear_tree(tree)
    graph = Graph(tree)
    ops = NodeOps(graph)
    sockets = graph.call_node_named("NodeGroupInput")
    warps = [_add_warp_nodes(graph, name, stored) for name, stored in stored_inputs.items()]
    seed = warps[0].residual
    region = compute_region(graph, seed, *add_region_drivers(graph))

    def pad_input(name: str) -> Output:
        flag_name = get_region_flag_name(name)
        follows_region = graph.add_value(region_flags.get(flag_name, 1.0), flag_name)
        return pad_to_frame(graph, sockets[name], seed, region, follows_region)

    images = [pad_input(name) for name in stored_inputs]
    fit_mode, use_size_of_a = graph.add_value(0, "Fit"), graph.add_value(0, "Size of A")
    apply_canvas_settings(tree)
    size = compute_canvas_size(graph, images[0], region.frame_size, use_size_of_a, NO_SIZE_LIMIT)["size"]
    preview = PreviewScaler(graph, seed, size, add_preview_nodes(graph, preview_divisor))
    grid = graph.get_pixel_grid(create_blank_image(graph, seed, preview.size))
    weights = weighted_blend.normalize_weights(
        ops, [sockets[get_weight_name(name)] for name in stored_inputs]
    )
    inverse = weighted_blend.invert_mean_warp(ops, warps, weights, aspect)

    result, total_weight = graph.combine_color(*TRANSPARENT), 0.0
    plates = []
    for image, stored, warp, weight in zip(images, stored_inputs.values(), warps, weights, strict=True):
        # An input with no weight becomes a single value, on which Blender does almost no work.
        is_active = weight > 0
        image = graph.add_switch(is_active, image)
        if has_non_finite_pixels:
            image = replace_non_finite(graph, image)["image"]
        plate = fit_to_canvas(
            graph,
            image,
            seed,
            size,
            fit_mode,
            is_active,
            nearest=tree.morphnode.scaling == "NEAREST",
            crop=encode_crop(stored.placement),
        )["image"]
        plates.append(plate)
        plate = preview.reduce_image(plate)
        source_map = weighted_blend.compute_source_map(
            ops, inverse, warp, weight, float(stored.has_border_detail), aspect
        )
        offsets, pixel_weight = ops.split(graph.sample(graph.add_switch(is_active, source_map), grid), 2, 1)
        warped = sample_cubic(graph, pixels.encode_sqrt(ops, plate) if perceptual else plate, grid + offsets)
        result, total_weight = weighted_blend.accumulate_image(
            ops, result, total_weight, warped, pixel_weight
        )
    if perceptual:
        result = pixels.decode_sqrt(ops, result)
    result = preview.enlarge_image(result)

    # Sampling has rounding errors, which are visible beside a very bright pixel.
    for plate, weight in zip(plates, weights, strict=True):
        result = graph.add_switch(weight > 1 - ENDPOINT_TOLERANCE, plate, result)
    has_error = reduce(Output.min, (ops.get_width(warp.residual) for warp in warps)) < 1
    output = graph.add_switch(has_error, ERROR_COLOR, crop_to_region(graph, result, seed, region, size))
    graph.add_node("NodeGroupOutput", {"Image": output})


def _add_warp_nodes(graph: Graph, input_name: str, stored: StoredInput) -> Warp:
    node = graph.add_node("CompositorNodeImage", name=f"warp {input_name}", image=stored.residual_image)
    return Warp(
        Output(graph, node.outputs["Image"]),
        graph.combine_vector(*stored.center),
        graph.combine_vector(*stored.similarity_root),
    )
