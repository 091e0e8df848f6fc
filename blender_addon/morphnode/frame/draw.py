"""Renders whole frames with bilinear sampling, for the solver, for training and for the Morph editor."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple

from ..core.sampling import Array, get_pixel_grid
from . import formula, pixels
from .formula import FrameMaps
from .graphics import render_graphics
from .maps import FrameParameters, evaluate_frame_maps, get_style_time, make_constant
from .operations import NUMPY_OPS, PointwiseOperations, SamplingOperations, Value
from .solution import Solution
from .stack import LayerExtractor, LayerImages, PlateInputs, blend_layer

TRANSPARENT = make_constant(0, 0, 0, 0)


class RenderedLayer(NamedTuple):
    """One layer of a frame: the blended RGBA `image`, `warped` A and B, and the `maps` that made them."""

    image: Value
    warped: tuple[Value, Value]
    maps: FrameMaps


def extract_layer_images(
    solution: Solution, inputs_a: PlateInputs, inputs_b: PlateInputs, extractor: LayerExtractor
) -> list[LayerImages]:
    """Return the images of each layer of `solution`, from back to front."""
    if solution.basic_rendering:
        return [LayerImages(inputs_a.image, inputs_b.image, None)]
    specs, fields, mattes = zip(
        *((layer.spec, layer.field, layer.mattes) for layer in solution.layers), strict=True
    )
    return extractor.extract_layers(specs, fields, mattes, inputs_a, inputs_b)


def render_layers(
    ops: SamplingOperations[Value],
    solution: Solution,
    layer_images: list[LayerImages],
    grid: Value,
    pixel_size: Array,
    parameters: FrameParameters,
) -> Iterator[RenderedLayer]:
    """Yield each layer from back to front, at the points `grid` (H, W, 2), which are in canvas units.

    `pixel_size` (1, 1, 2) is the spacing of those points.
    """
    style_time = get_style_time(solution, parameters)
    for layer, (image_a, image_b, plate_maps, graphics) in zip(solution.layers, layer_images, strict=True):
        maps = evaluate_frame_maps(solution, layer, plate_maps, parameters, ops)
        points_a, points_b = formula.compute_source_points(ops, grid, maps.offsets)
        warped = ops.sample(image_a, points_a), ops.sample(image_b, points_b)
        if graphics:
            image, _ = render_graphics(
                ops, graphics, warped, partial(_sample_maps, ops, maps), grid, pixel_size
            )
        else:
            tint = None if maps.tint is None else ops.sample(maps.tint, grid)
            image = blend_layer(
                ops, layer.spec, *warped, ops.sample(maps.mix, grid), tint, solution.white_level, style_time
            )
        yield RenderedLayer(image, warped, maps)


def _sample_maps(ops: SamplingOperations[Value], maps: FrameMaps, points: Value) -> tuple[Value, Value]:
    return ops.sample(maps.offsets, points), ops.sample(maps.mix, points)


def flatten_layers(ops: PointwiseOperations[Value], solution: Solution, images: Iterable[Value]) -> Value:
    """Composite `images`, which are ordered from back to front, and return scene-linear RGBA."""
    frame = reduce(lambda back, front: pixels.composite_over(ops, front, back), images)
    return pixels.decode_sqrt(ops, frame) if solution.perceptual else frame


def render_small_frames(
    solution: Solution, plate_a: Array, plate_b: Array, frame_parameters: Iterable[FrameParameters]
) -> Iterator[Array]:
    """Yield frames in NumPy. The plates and the frames are (n, n, 4), scene-linear and premultiplied.

    The library and the node render the same formula at full resolution, with cubic sampling.
    """
    inputs_a, inputs_b = (
        PlateInputs(pixels.encode_sqrt(NUMPY_OPS, plate) if solution.perceptual else plate, None, TRANSPARENT)
        for plate in (plate_a, plate_b)
    )
    layer_images = extract_layer_images(solution, inputs_a, inputs_b, LayerExtractor(NUMPY_OPS))
    size = len(plate_a)
    grid, pixel_size = get_pixel_grid(size), make_constant(1 / size, 1 / size)
    for parameters in frame_parameters:
        layers = render_layers(NUMPY_OPS, solution, layer_images, grid, pixel_size, parameters)
        yield flatten_layers(NUMPY_OPS, solution, (layer.image for layer in layers))
