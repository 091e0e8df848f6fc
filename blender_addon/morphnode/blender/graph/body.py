"""The shared group that does all of a Morph node's work. A new solve mostly only links other maps to it."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache, reduce
from typing import Any

from ...frame import formula, pixels
from ...frame.solution import LayerRole, LayerSpec, MatteMode
from ...frame.stack import LayerImages, PlateInputs
from .builder import (
    BOOL,
    COLOR,
    ERROR_COLOR,
    FLOAT,
    SHARED_GROUP_REVISION,
    VECTOR,
    Graph,
    Output,
    Value,
    ensure_shared_group,
    shared_group,
)
from .canvas import FIT_MODES, compute_canvas_size, create_blank_image, fit_to_canvas, replace_non_finite
from .color import convert_to_working_space
from .crop import Crop
from .extrapolation import LayerExtrapolator
from .interface import INPUT_TYPES, REGION_FLAGS
from .layers import Canvas, LayerPasses, composite_outputs, warp_and_blend
from .mirroring import GRAYSCALE_INPUTS, get_image_input_name, mirror_fitted_image
from .operations import NodeOps
from .preview_scaler import PreviewScaler
from .region import DRIVER_EXPRESSIONS, compute_region, crop_to_region, pad_to_frame
from .stack import BoxedLayerExtractor

NO_SIZE_LIMIT = 1e9
SCALAR_INPUTS = (
    "fit_mode", "use_size_of_a", "time_offset_sigma", "white_level", "preview_divisor", *REGION_FLAGS.values()
)  # fmt: skip
# As boolean inputs of the group, these let Blender skip its work before and after the transition.
ENDPOINT_INPUTS = ("is_a", "is_b")
# On the group: its `BodyOptions` as JSON. Those of another revision may give a group with other sockets.
OPTIONS_KEY = f"morphnode_body_options_{SHARED_GROUP_REVISION}"


def get_map_name(kind: str, layer_index: int) -> str:
    return f"{kind}_{layer_index}" if layer_index else kind


@dataclass(frozen=True)
class BodyOptions:
    """Everything that determines the group's nodes. Morph nodes with equal options share one group."""

    map_size: int
    layer_specs: tuple[LayerSpec, ...]
    map_names: tuple[str, ...]
    basic_rendering: bool
    perceptual: bool
    has_non_finite_pixels: bool
    nearest: bool
    working_space: str
    mirrored_inputs: tuple[str, ...]
    extrapolate: bool
    # The fields of `Crop` that either side uses. Each side has a socket for each.
    crop_fields: tuple[str, ...]

    @property
    def socket_types(self) -> dict[str, str]:
        groups = (
            (self.map_names, COLOR),
            (SCALAR_INPUTS, FLOAT),
            (DRIVER_EXPRESSIONS, VECTOR),
            (ENDPOINT_INPUTS, BOOL),
            *(([f"{name} A", f"{name} B"], FLOAT if name == "roll" else VECTOR) for name in self.crop_fields),
        )
        return INPUT_TYPES | {name: socket_type for names, socket_type in groups for name in names}


def add_body(graph: Graph, inputs: dict[str, Value], options: BodyOptions) -> dict[str, Output]:
    """Add the group's node, and return the Morph node's outputs. `inputs` has each of `socket_types`."""
    add_group_node = shared_group(**options.socket_types)(_build_body)
    return add_group_node(graph, *(inputs[name] for name in options.socket_types), options=options)


def swap_body(tree: Any, extrapolate: bool) -> bool:
    """Give the Morph `tree` the group that differs from its own only in `extrapolate`.

    Return False, and change nothing, if its group is from another revision.
    """
    node = next(
        (node for node in tree.nodes if OPTIONS_KEY in (getattr(node, "node_tree", None) or ())), None
    )
    if node is None:
        return False
    options = replace(_decode_options(node.node_tree[OPTIONS_KEY]), extrapolate=extrapolate)
    node.node_tree = ensure_shared_group(_build_body, options.socket_types, {"options": options})
    return True


def _decode_options(text: str) -> BodyOptions:
    def to_tuples(value: Any) -> Any:
        return tuple(map(to_tuples, value)) if isinstance(value, list) else value

    options = BodyOptions(**{name: to_tuples(value) for name, value in json.loads(text).items()})
    specs = [
        spec._replace(role=LayerRole(spec.role), matte_modes=(MatteMode(mode_a), MatteMode(mode_b)))
        for spec in map(LayerSpec._make, options.layer_specs)
        for mode_a, mode_b in [spec.matte_modes]
    ]
    return replace(options, layer_specs=tuple(specs))


def select_style_time(graph: Graph, inputs: dict[str, Output]) -> Output:
    """Return Style if Separate Style is on, else Time. With a Mix node, Blender grays out an unused Style."""
    mix_inputs = {0: inputs["Separate Style"], 2: inputs["Time"], 3: inputs["Style"]}
    return graph.call_node("ShaderNodeMix", mix_inputs)[0]


def _build_body(graph: Graph, *sockets: Output, options: BodyOptions) -> dict[str, Output]:
    graph.tree[OPTIONS_KEY] = json.dumps(asdict(options), default=lambda numpy_scalar: numpy_scalar.item())
    inputs = dict(zip(options.socket_types, sockets, strict=True))
    ops = NodeOps(graph)
    seed = inputs["field"]
    active = inputs["Active"]
    region = compute_region(graph, seed, *(inputs[name] for name in DRIVER_EXPRESSIONS))

    @cache
    def get_full_frame(name: str) -> Output:
        return pad_to_frame(graph, inputs[name], seed, region, inputs[REGION_FLAGS[name]])

    def fit_input(name: str, expand: Value = 0.0) -> dict[str, Output]:
        image = graph.add_switch(active, get_full_frame(name))
        if options.has_non_finite_pixels:
            image = replace_non_finite(graph, image)["image"]
        crop = Crop(
            **{field: inputs[f"{field} {get_image_input_name(name)}"] for field in options.crop_fields}
        )
        if name in GRAYSCALE_INPUTS:
            crop = crop._replace(gain=None)
        fitted = fit_to_canvas(
            graph, image, seed, size, inputs["fit_mode"], expand, nearest=options.nearest, crop=crop
        )
        return mirror_fitted_image(graph, fitted) if name in options.mirrored_inputs else fitted

    def reduce_input(name: str) -> Output:
        return preview.reduce_image(fit_input(name)["image"])

    def reduce_maps(maps: list[Any]) -> list[Any]:
        return [None if image is None else preview.reduce_map(image) for image in maps]

    def encode_image(image: Output) -> Output:
        return pixels.encode_sqrt(ops, image) if options.perceptual else image

    def get_layer_maps(kind: str) -> list[Any]:
        names = (get_map_name(kind, index) for index in range(len(options.layer_specs)))
        return [graph.add_switch(active, inputs[name]) if name in inputs else None for name in names]

    def remap_time(time: Output) -> Output:
        return formula.remap_time(ops, time.clamp(), inputs["pace"]) if "pace" in inputs else time.clamp()

    size = compute_canvas_size(
        graph, get_full_frame("A"), region.frame_size, inputs["use_size_of_a"], NO_SIZE_LIMIT
    )["size"]
    a, b = (fit_input(side, expand=active) for side in "AB")
    preview = PreviewScaler(graph, graph.add_switch(active, seed), size, inputs["preview_divisor"])
    image_a, image_b = (preview.reduce_image(fitted["image"]) for fitted in (a, b))
    canvas = Canvas(image_a, preview.size, graph.get_pixel_grid(image_a))
    fields, mattes = reduce_maps(get_layer_maps("field")), reduce_maps(get_layer_maps("mattes"))
    if options.basic_rendering:
        layer_images = [LayerImages(image_a, image_b, None)]
    else:
        plate_a, plate_b = (
            PlateInputs(
                encode_image(image),
                reduce_input(f"Mask {side}").split()[0],
                encode_image(reduce_input(f"Clean {side}")),
            )
            for side, image in (("A", image_a), ("B", image_b))
        )
        layer_images = BoxedLayerExtractor(ops, canvas.size).extract_layers(
            options.layer_specs, fields, mattes, plate_a, plate_b
        )

    time_offsets = _compute_time_offsets(ops, inputs, reduce_input("Matte"), options.map_size)
    content_time = remap_time(inputs["Time"])
    style_time = remap_time(select_style_time(graph, inputs))
    strength = inputs["Generator"].clamp()
    mean_neighbor_time = inputs["Acceleration"].multiply_add(0.5, inputs["Time"])
    previous_input, next_input = (inputs["Speed"].multiply_add(step, mean_neighbor_time) for step in (-1, 1))
    previous_time, next_time = remap_time(previous_input), remap_time(next_input)

    stored_maps = map(formula.StoredMaps, fields, get_layer_maps("correction"), get_layer_maps("growth"))
    layers = []
    for spec, images, stored, layer_mattes, confidence in zip(
        options.layer_specs, layer_images, stored_maps, mattes, get_layer_maps("confidence"), strict=True
    ):
        maps = formula.compute_frame_maps(
            ops, spec, stored, images.plate_maps, content_time, style_time, strength, time_offsets
        )
        extrapolator = None
        if options.extrapolate and not spec.is_static:
            times = previous_input, inputs["Time"], next_input
            extrapolator = LayerExtrapolator(ops, spec, stored.field, layer_mattes, times)
            maps = extrapolator.displace_maps(maps)
        if not spec.is_flat:
            *residual, blend_weight = maps.mix.split()
            maps = maps._replace(mix=ops.join(convert_to_working_space(graph, residual), blend_weight))
        motion = formula.compute_motion_vectors(
            ops,
            maps.field,
            maps.time_offset,
            previous_time,
            content_time,
            next_time,
            size,
            halfway=spec.halfway,
        )
        if extrapolator:
            motion = extrapolator.extend_motion(motion, size)
        layers.append(
            LayerPasses(
                spec,
                *warp_and_blend(ops, spec, images, maps, canvas, inputs["white_level"], style_time),
                motion=graph.sample(motion, canvas.points),
                confidence=graph.sample(ops.sample(confidence, maps.points), canvas.points),
            )
        )
    outputs = composite_outputs(ops, layers, [a, b], options.perceptual)
    outputs = {name: preview.enlarge_image(output) for name, output in outputs.items()}

    # Sampling has rounding errors, which are visible beside a very bright pixel.
    outputs["Image"] = graph.add_switch(inputs["is_a"], a["image"], outputs["Image"])
    outputs["Image"] = graph.add_switch(inputs["is_b"], b["image"], outputs["Image"])
    has_error = reduce(Output.min, (ops.get_width(inputs[name]) for name in options.map_names)) < 1
    # This term is always 0. Usually only a solve reads the masks, and Blender would gray out their sockets.
    has_error = has_error.max(ops.get_width(inputs["Mask A"]) + ops.get_width(inputs["Mask B"]) < 0)
    return {
        name: graph.add_switch(has_error, ERROR_COLOR, crop_to_region(graph, output, seed, region, size))
        for name, output in outputs.items()
    }


def _compute_time_offsets(
    ops: NodeOps, inputs: dict[str, Output], timing_matte: Output, map_size: int
) -> formula.TimeOffsets:
    """Combine `timing_matte`, at the canvas size, and the guides' timing into maps of `map_size` a side."""
    graph = ops.graph
    seed = inputs["field"]
    size = graph.combine_vector(map_size, map_size)
    matte = fit_to_canvas(graph, timing_matte, seed, size, FIT_MODES.index("STRETCH"), 0.0, nearest=False)
    guide_offsets: Value = 0.0
    if "leads" in inputs:
        guide_offsets = graph.sample(
            inputs["leads"], graph.get_pixel_grid(create_blank_image(graph, seed, size))
        )
    return formula.TimeOffsets(
        *formula.compute_time_offsets(
            ops, matte["image"], inputs["Spread"], guide_offsets, inputs["time_offset_sigma"]
        )
    )
