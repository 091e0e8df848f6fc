"""Evaluates `formula` for a `Solution`, whose maps are arrays."""

from typing import NamedTuple

import numpy as np

from ..core.sampling import Array, resize_image
from . import extrapolation, formula
from .formula import FrameMaps, PlateMaps, StoredMaps, TimeOffsets
from .operations import NUMPY_OPS, SamplingOperations, Value
from .solution import Layer, LayerSpec, Solution


def make_constant(*channels: float) -> Array:
    """Return a (1, 1, C) array, which the operations treat as the same value at every pixel."""
    return np.array([[channels]], np.float32)


ZERO_TIME_OFFSETS = TimeOffsets(make_constant(0), make_constant(0))


class FrameParameters(NamedTuple):
    """Content `time`, `style` time (by default the same) and `generator` strength, each from 0 to 1.

    With `extrapolate`, a `time` outside that range continues the warp. Otherwise it is clamped.
    """

    time: float
    style: float | None = None
    generator: float = 1.0
    time_offsets: TimeOffsets = ZERO_TIME_OFFSETS
    extrapolate: bool = False


def build_time_offsets(
    solution: Solution, timing_matte: Array | None = None, spread: float = 0.5
) -> TimeOffsets:
    """Combine the solution's time offsets with those of an (H, W) `timing_matte` that covers A."""
    if timing_matte is None and solution.time_offsets is None:
        return ZERO_TIME_OFFSETS
    matte, guide_offsets = (
        make_constant(neutral) if image is None else resize_image(image[..., None], solution.top_layer.size)
        for image, neutral in ((timing_matte, 0.5), (solution.time_offsets, 0))
    )
    return TimeOffsets(
        *formula.compute_time_offsets(
            NUMPY_OPS, matte, make_constant(spread), guide_offsets, solution.time_offset_sigma
        )
    )


def get_remapped_time(solution: Solution, time: float) -> Array:
    """Clamp `time` to [0, 1] and apply the solution's time remapping. Return (1, 1, 1)."""
    clamped = NUMPY_OPS.clamp(make_constant(time))
    if solution.time_remap is None:
        return clamped
    return formula.remap_time(NUMPY_OPS, clamped, solution.time_remap[None, :, None])


def get_style_time(solution: Solution, parameters: FrameParameters) -> Array:
    """Return the remapped style time, as (1, 1, 1)."""
    return get_remapped_time(solution, parameters.time if parameters.style is None else parameters.style)


def evaluate_frame_maps(
    solution: Solution,
    layer: Layer,
    plate_maps: PlateMaps | None,
    parameters: FrameParameters,
    ops: SamplingOperations[Value] = NUMPY_OPS,
) -> FrameMaps:
    """Return the warp and blend maps of `layer` for one frame. `ops` must accept arrays as values."""
    maps = formula.compute_frame_maps(ops, *gather_formula_inputs(solution, layer, plate_maps, parameters))
    inverse = evaluate_inverse_displacement(layer, parameters, ops)
    return maps if inverse is None else extrapolation.displace_frame_maps(ops, maps, inverse)


def evaluate_displacement(layer: Layer, time: float, ops: SamplingOperations[Value] = NUMPY_OPS) -> Value:
    """Return `extrapolation.compute_displacement` for `layer`, or None if it is not displaced at `time`."""
    if 0 <= time <= 1 or layer.is_static:
        return None
    return extrapolation.compute_displacement(
        ops,
        layer.field,
        make_constant(1, 1) if layer.mattes is None else layer.mattes,
        extrapolation.compute_overshoot(NUMPY_OPS, make_constant(time)),
        halfway=layer.halfway,
        has_border_detail=layer.has_border_detail,
    )


def evaluate_inverse_displacement(
    layer: Layer, parameters: FrameParameters, ops: SamplingOperations[Value]
) -> Value:
    """Return the inverse of `evaluate_displacement`, or None if the frame does not extrapolate `layer`."""
    displacement = evaluate_displacement(layer, parameters.time, ops) if parameters.extrapolate else None
    return None if displacement is None else extrapolation.invert_contraction(ops, displacement)


def gather_formula_inputs(
    solution: Solution, layer: Layer, plate_maps: PlateMaps | None, parameters: FrameParameters
) -> tuple[LayerSpec, StoredMaps, PlateMaps | None, Array, Array, float, TimeOffsets]:
    """Return the arguments of `formula.compute_frame_maps` that follow `ops`."""
    time, _, generator_strength, time_offsets, _ = parameters
    t = get_remapped_time(solution, time)
    s = get_style_time(solution, parameters)
    spec = layer.spec if generator_strength > 0 else layer.spec._replace(style_count=0, has_arrival_map=False)
    stored = StoredMaps(layer.field, layer.atlas, layer.arrival_map)
    return spec, stored, plate_maps, t, s, generator_strength, time_offsets
