"""Renders a frame together with its passes: warped images, ST maps, motion vectors, confidence and matte."""

from collections.abc import Iterator
from functools import reduce
from operator import mul

import numpy as np

from ..core.sampling import Array
from ..frame import extrapolation, formula, pixels
from ..frame.maps import evaluate_displacement, get_remapped_time, make_constant
from ..frame.operations import NUMPY_OPS, Value
from ..frame.solution import Layer, LayerRole, Solution
from .images import FloatPair, to_canvas_point, to_float_pair
from .jit import JitOps, run_kernel
from .plates import Plate
from .renderer import FrameLayer, FrameRenderer, MotionMaps
from .strips import Band, assemble_strips

# Each pass's channel names.
PASSES = {
    "image": "RGBA",
    "warped_a": "RGBA",
    "warped_b": "RGBA",
    "st_a": "RGB",
    "st_b": "RGB",
    "motion": "XYZW",
    "confidence": "Y",
    "matte": "Y",
    "subject_st_a": "RGB",
    "subject_st_b": "RGB",
    "background_st_a": "RGB",
    "background_st_b": "RGB",
}
# The `side` argument of `FrameRenderer.render_strips` for each of the first three passes.
_COLOR_PASS_SIDES = (None, 0, 1)
_DATA_CHANNEL_COUNT = sum(map(len, PASSES.values())) - 4 * len(_COLOR_PASS_SIDES)

# The columns of the matrix from canvas units to image units: the x axis, the y axis and the origin.
SourceTransform = tuple[FloatPair, ...]


def render_passes(
    plates: tuple[Plate, Plate], renderer: FrameRenderer, times: tuple[float, float, float]
) -> Array:
    """Return (H, W, C) with the channels of `PASSES` in order.

    `times` are those of the previous, the current and the next frame. Any outside [0, 1] is extrapolated.
    """
    width, height = plates[0].size
    layers = renderer.solution.layers
    pixel_scale = make_constant(width, -height)  # the motion pass has y up
    motion_vectors = []
    confidences = []
    for layer, maps in zip(layers, renderer.motion_maps, strict=True):
        motion_vectors.append(_compute_motion(renderer.solution, layer, maps, times, pixel_scale))
        confidences.append(NUMPY_OPS.sample(layer.confidence[..., None], maps.points))
    subject_indices = tuple(index for index, layer in enumerate(layers) if layer.role is LayerRole.SUBJECT)
    arguments = (
        tuple(renderer.layers),
        tuple(motion_vectors),
        tuple(confidences),
        tuple(_get_source_transform(plate) for plate in plates),
        subject_indices or (0,),
        tuple(index for index, layer in enumerate(layers) if layer.spec.is_in_matte) or (0,),
    )

    def render_band(band: Band) -> Iterator[Array]:
        color_passes = (renderer.render_strips(band, side) for side in _COLOR_PASS_SIDES)
        for rows, *color_strips in zip(band, *color_passes, strict=True):
            data_strip = np.empty((rows.stop - rows.start, width, _DATA_CHANNEL_COUNT), np.float32)
            run_kernel(_data_passes_kernel, *arguments, float(rows.start), out=data_strip)
            yield np.dstack([*color_strips, data_strip])

    return assemble_strips((width, height), render_band)


def _get_source_transform(plate: Plate) -> SourceTransform:
    return tuple(to_float_pair(*column) for column in plate.to_source[:2].T)


def _compute_motion(
    solution: Solution, layer: Layer, maps: MotionMaps, times: tuple[float, float, float], pixel_scale: Array
) -> Value:
    """Return the (N, N, 4) motion pass of `layer`."""
    previous, current, following = (get_remapped_time(solution, time) for time in times)
    motion = formula.compute_motion_vectors(
        NUMPY_OPS,
        maps.field,
        maps.time_offset,
        previous,
        current,
        following,
        pixel_scale,
        halfway=layer.halfway,
    )
    displacements = [maps.inverse_displacement, *(evaluate_displacement(layer, time) for time in times[::2])]
    if all(displacement is None for displacement in displacements):
        return motion
    inverse, previous, following = (make_constant(0, 0) if item is None else item for item in displacements)
    return extrapolation.add_overshoot_motion(NUMPY_OPS, motion, inverse, previous, following, pixel_scale)


def _data_passes_kernel(
    ops: JitOps,
    layers: tuple[FrameLayer, ...],
    motion_vectors: tuple[Value, ...],
    confidences: tuple[Value, ...],
    source_transforms: tuple[SourceTransform, SourceTransform],
    subject_indices: tuple[int, ...],
    matte_indices: tuple[int, ...],
    first_row: Value,
) -> Value:
    """Return the channels of the passes from "st_a" on."""
    column, row = ops.column, ops.row + first_row
    canvas_size = layers[0].canvas_size
    point = to_canvas_point(ops, column, row, canvas_size)
    all_indices = tuple(range(len(layers)))
    layer_alphas = [ops.split(layer.read_blended(ops, column, row), 3, 1)[1] for layer in layers]

    def select_top_layer(values: list[Value], alphas: list[Value], indices: tuple[int, ...]) -> Value:
        result = values[indices[0]]
        for index in indices[1:]:
            result = pixels.select_front(ops, alphas[index], values[index], result)
        return result

    def compute_st_maps(indices: tuple[int, ...]) -> Iterator[Value]:
        for side, transform in enumerate(source_transforms):
            alphas = [ops.split(layer.read_warped(ops, column, row, side), 3, 1)[1] for layer in layers]
            sources = [layer.compute_source_pixels(ops, column, row)[side] for layer in layers]
            st_maps = [_compute_st(ops, source, canvas_size, transform) for source in sources]
            yield ops.split(select_top_layer(st_maps, alphas, indices), 3)[0]

    confidence_pixels = [ops.join(*[ops.sample(confidence, point)] * 4) for confidence in confidences]
    return ops.join(
        *compute_st_maps(all_indices),
        select_top_layer([ops.sample(motion, point) for motion in motion_vectors], layer_alphas, all_indices),
        ops.split(select_top_layer(confidence_pixels, layer_alphas, all_indices), 1)[0],
        1 - reduce(mul, (1 - layers[index].read_with_matte(ops, column, row)[1] for index in matte_indices)),
        *compute_st_maps(subject_indices),
        *compute_st_maps((0,)),
    )


def _compute_st(
    ops: JitOps, source: tuple[Value, Value], size: FloatPair, transform: SourceTransform
) -> Value:
    """Convert canvas pixel coordinates to (S, T, inside, 0) on the source image, with T up."""
    # Clamped to pixel centers, so that a tool that samples black outside the image still repeats the edge.
    x, y = (
        (ops.clamp(coordinate, 0.0, length - 1) + 0.5) / length
        for coordinate, length in zip(source, size, strict=True)
    )
    u, v = (x * per_x + y * per_y + origin for per_x, per_y, origin in zip(*transform, strict=True))
    return ops.join(u, 1 - v, 1 - ops.greater(ops.maximum(abs(u - 0.5), abs(v - 0.5)), 0.5), 0.0)
