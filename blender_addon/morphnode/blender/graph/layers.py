"""Rendering one layer at the canvas size, and compositing all layers into the node's outputs."""

from functools import partial, reduce
from itertools import chain, islice
from typing import NamedTuple

from ...frame import formula, graphics, pixels
from ...frame.formula import FrameMaps
from ...frame.graphics import GraphicSample
from ...frame.solution import LayerRole, LayerSpec
from ...frame.stack import LayerImages, blend_layer, compute_subject_matte
from .boxes import BoxedImage, compute_bounding_box, get_canvas_points, is_inside_box, paste_box
from .builder import COLOR, VECTOR, Graph, Output, shared_group
from .canvas import create_blank_image
from .crop import map_to_source
from .operations import NodeOps
from .sampler import sample_cubic, shift_image

BORDER_INSET = 1e-3  # in canvas units
# In pixels, in the order of `graphics.get_neighbor_points`.
NEIGHBOR_OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1))


class Canvas(NamedTuple):
    """`image` is any image of the canvas `size`, and `points` is its pixel grid."""

    image: Output
    size: Output
    points: Output


class LayerPasses(NamedTuple):
    """One layer at the canvas size. `warped_images` and `source_points` hold A, then B."""

    spec: LayerSpec
    image: Output
    matte: Output
    warped_images: list[Output]
    source_points: list[Output]
    motion: Output
    confidence: Output


def warp_and_blend(
    ops: NodeOps,
    spec: LayerSpec,
    images: LayerImages,
    maps: FrameMaps,
    canvas: Canvas,
    white_level: Output,
    style_time: Output,
) -> tuple[Output, Output, list[Output], list[Output]]:
    """Return the `image`, `matte`, `warped_images` and `source_points` of `LayerPasses`."""
    graph = ops.graph
    a, b, plate_maps, graphic_maps = images
    box = None
    points = canvas.points
    if isinstance(a, BoxedImage) and isinstance(b, BoxedImage):
        region = _compute_coverage(graph, maps.offsets, a.box.scale, a.box.shift, b.box.scale, b.box.shift)
        box = compute_bounding_box(graph, region["mask"], canvas.size)
        points = get_canvas_points(graph, create_blank_image(graph, canvas.image, box.size), box)

    def compute_source_points(points: Output) -> list[Output]:
        if spec.is_static:
            return [points] * 2
        return list(formula.apply_offsets(ops, points, graph.sample(maps.offsets, points)))

    def warp_image(image: Output | BoxedImage, points: Output) -> Output:
        if plate_maps is not None and not spec.is_static:
            return sample_cubic(graph, image, points)
        if isinstance(image, BoxedImage):
            return graph.sample(image.image, image.box.to_box_points(points), "Nearest")
        return image if spec.is_static else graph.sample(image, points)

    source_points = compute_source_points(points)
    warped = list(map(warp_image, (a, b), source_points))
    if graphic_maps:
        a_sample, b_sample = map(partial(graphics.sample_graphic, ops), graphic_maps, warped, source_points)
        image, coverage = _render_graphics(ops, a_sample, b_sample, graph.sample(maps.mix, points), canvas)
        return image, compute_subject_matte(ops, spec, image, coverage), warped, source_points
    if maps.tint is None or spec.style_count or not spec.is_same_content:
        mix = graph.sample(maps.mix, points)
        tint = mix if maps.tint is None else graph.sample(maps.tint, points)
    else:  # without a correction, the tint can use its three channels and save a sample
        mix = tint = graph.sample(ops.join(maps.tint, maps.mix.split()[3]), points)
    image = ops.run_fused(
        _blend_layer, *warped, mix, tint, white_level, style_time, spec=spec, has_tint=maps.tint is not None
    )
    if box is not None:
        image, *warped = (paste_box(graph, part, box, canvas.image, clear=True) for part in (image, *warped))
        source_points = compute_source_points(canvas.points)
    return image, image.split()[3], warped, source_points


def _render_graphics(
    ops: NodeOps, a: GraphicSample, b: GraphicSample, mix: Output, canvas: Canvas
) -> tuple[Output, Output]:
    """Like `graphics.render_graphics`, but the level function is evaluated once and then shifted."""
    level = graphics.interpolate_shapes(ops, a.shape, b.shape, mix)
    neighbors = shift_image(ops.graph, level, NEIGHBOR_OFFSETS)
    sides = ((side.image, side.shape, side.ink, *side.backdrop.split()) for side in (a, b))
    image, coverage = ops.run_fused(_blend_graphics, mix, *chain(*sides), level, *neighbors)
    return image, coverage


def _blend_graphics(ops: NodeOps, mix: Output, *values: Output) -> tuple[Output, Output]:
    """`values` are A's `GraphicSample` with its constant backdrop as four channels, B's, and the levels."""
    remaining = iter(values)
    a, b = (
        GraphicSample(next(remaining), next(remaining), next(remaining), ops.join(*islice(remaining, 4)))
        for _ in "AB"
    )
    return graphics.blend_graphics(ops, a, b, mix, list(remaining))


@shared_group(offsets=COLOR, scale_a=VECTOR, shift_a=VECTOR, scale_b=VECTOR, shift_b=VECTOR)
def _compute_coverage(graph: Graph, offsets: Output, *transforms: Output) -> dict[str, Output]:
    """Return a `mask` of the pixels that sample A or B inside its box, with points clamped to the canvas."""
    source_points = formula.apply_offsets(NodeOps(graph), graph.get_pixel_grid(offsets), offsets)
    inside_a, inside_b = (
        is_inside_box(points.clamp(BORDER_INSET, 1 - BORDER_INSET).multiply_add(scale, shift))
        for points, scale, shift in zip(source_points, transforms[::2], transforms[1::2], strict=True)
    )
    return {"mask": inside_a + inside_b}


def _blend_layer(
    ops: NodeOps,
    a: Output,
    b: Output,
    mix: Output,
    tint: Output,
    white_level: Output,
    style_time: Output,
    *,
    spec: LayerSpec,
    has_tint: bool,
) -> Output:
    # As a per-pixel value, `style_time` does not split the pass.
    style_time = mix.split()[3].multiply_add(0.0, style_time)
    return blend_layer(ops, spec, a, b, mix, tint if has_tint else None, white_level, style_time)


def _composite_and_decode(ops: NodeOps, front: Output, back: Output) -> Output:
    return pixels.decode_sqrt(ops, pixels.composite_over(ops, front, back))


def composite_outputs(
    ops: NodeOps, layers: list[LayerPasses], fitted_inputs: list[dict[str, Output]], perceptual: bool
) -> dict[str, Output]:
    """Return the node's outputs by name, which equal the library's passes.

    `layers` go from back to front. `fitted_inputs` holds the results of `fit_to_canvas` for A and B.
    """

    def composite_pair(back: Output, front: Output) -> Output:
        return pixels.composite_over(ops, front, back)

    def flatten_images(images: list[Output]) -> Output:
        if not perceptual:
            return reduce(composite_pair, images)
        *back_images, front = images
        if not back_images:
            return pixels.decode_sqrt(ops, front)
        return ops.run_fused(_composite_and_decode, front, reduce(composite_pair, back_images))

    def select_front_value(values: list[Output], images: list[Output]) -> Output:
        result = values[0]
        for value, image in zip(values[1:], images[1:], strict=True):
            result = pixels.select_front(ops, image.split()[3], value, result)
        return result

    def compute_st_map(selected_layers: list[LayerPasses], side: int) -> Output:
        points = select_front_value(
            [ops.join(layer.source_points[side], 1.0) for layer in selected_layers],
            [layer.warped_images[side] for layer in selected_layers],
        )
        return map_to_source(ops.graph, fitted_inputs[side], points)

    images = [layer.image for layer in layers]
    subjects = [layer for layer in layers if layer.spec.role is LayerRole.SUBJECT] or layers[:1]
    matte_layers = [layer for layer in layers if layer.spec.is_in_matte] or layers[:1]
    outputs = {
        "Image": flatten_images(images),
        "Vector": select_front_value([layer.motion for layer in layers], images),
        "Confidence": select_front_value([layer.confidence for layer in layers], images).split()[0],
        "Subject": 1 - reduce(Output.__mul__, (1 - layer.matte for layer in matte_layers)),
    }
    st_map_layers = {"ST Map": layers, "Subject ST": subjects, "Background ST": layers[:1]}
    for side, side_name in enumerate("AB"):
        outputs[f"Warped {side_name}"] = flatten_images([layer.warped_images[side] for layer in layers])
        for name, selected_layers in st_map_layers.items():
            outputs[f"{name} {side_name}"] = compute_st_map(selected_layers, side)
    return outputs
