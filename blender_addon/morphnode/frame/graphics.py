"""The formula for a layer of flat graphics, such as a title or a logo.

Where the two warped graphics differ, the outline is the zero level of their interpolated signed distance
fields, and each side is filled out to it with its nearest ink color. Where they agree, the plates' own
antialiasing is kept. `graphic_maps` has the part that is the same for all frames, and gives the units.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .formula import apply_offsets
from .graphic_maps import GraphicMaps
from .operations import Operations, PointwiseOperations, SamplingOperations, Value, formula_step
from .pixels import blend_images

# Antialiasing reaches less than this many pixels beyond an outline.
MAX_EDGE_WIDTH = 3.0
# The blur, in canvas units, over which the parts that only one side has are balanced.
BALANCE_SIGMA = 0.12


@formula_step
def estimate_depth_gain(ops: Operations[Value], shape_a: Value, shape_b: Value, field: Value) -> Value:
    """Return how much the parts that only one side has are deepened, as (n, n, 1) on the halfway image.

    Plain interpolation erodes a thin part with no counterpart almost at once. With this gain, such parts
    last for half of the morph on average, so the amount of ink changes evenly.
    """
    grid = ops.get_pixel_grid(field)
    (distance_a, coverage_a), (distance_b, coverage_b) = (
        ops.split(ops.sample(shape, grid + displacement * 0.5), 1, 1)
        for shape, displacement in zip((shape_a, shape_b), ops.split(field, 2, 2), strict=True)
    )
    weight = abs(coverage_a - coverage_b)
    # A bold graphic loses little ink without a gain, and its outline is smoother.
    deficit = (distance_a + distance_b + ops.maximum(distance_a, distance_b) * 0.5) * -weight
    depth = _compress_depth(ops, ops.maximum(distance_a, distance_b)) * weight * weight
    deficit, depth = ops.split(
        ops.blur(ops.halve_image(ops.halve_image(ops.join(deficit, depth))), BALANCE_SIGMA), 1, 1
    )
    return ops.maximum(deficit, 0.0) / (depth + 1e-4)


def _compress_depth(ops: PointwiseOperations[Value], distance: Value) -> Value:
    """Return the fourth root of the depth, so that a part retracts along its length more than it thins."""
    return ops.signed_sqrt(ops.signed_sqrt(ops.maximum(distance + 0.5, 0.0)))


class GraphicSample(NamedTuple):
    """One warped plate's RGBA `image`, and its `GraphicMaps` at the same points."""

    image: Value
    shape: Value
    ink: Value
    backdrop: Value


def sample_graphic(
    ops: SamplingOperations[Value], maps: GraphicMaps, warped: Value, points: Value
) -> GraphicSample:
    """Sample `maps` at the source `points`, at which the plate has the color `warped`."""
    backdrop = ops.join(0.0, 0.0, 0.0, 0.0) if maps.backdrop is None else ops.sample(maps.backdrop, points)
    return GraphicSample(warped, ops.sample(maps.shape, points), ops.sample(maps.ink, points), backdrop)


def get_neighbor_points(ops: PointwiseOperations[Value], grid: Value, pixel_size: Value) -> list[Value]:
    """Return `grid` moved by one pixel each way along x, then along y. `pixel_size` is in canvas units."""
    width, height = ops.split(pixel_size, 1, 1)
    step_x, step_y = ops.join(width, 0.0), ops.join(0.0, height)
    return [grid - step_x, grid + step_x, grid - step_y, grid + step_y]


def render_graphics(
    ops: SamplingOperations[Value],
    graphics: Sequence[GraphicMaps],
    warped: Sequence[Value],
    sample_maps: Callable[[Value], Sequence[Value]],
    grid: Value,
    pixel_size: Value,
) -> tuple[Value, Value]:
    """Return `blend_graphics` at the points `grid`, where the plates have the colors `warped`.

    `sample_maps` returns `FrameMaps.offsets` and `mix` at any points. The level function is evaluated five
    times for each pixel, and so needs no buffer.
    """

    def sample_level(points: Value) -> Value:
        offsets, mix = sample_maps(points)
        sources = zip(graphics, apply_offsets(ops, points, offsets), strict=True)
        shape_a, shape_b = (ops.sample(maps.shape, source) for maps, source in sources)
        return interpolate_shapes(ops, shape_a, shape_b, mix)

    offsets, mix = sample_maps(grid)
    sides = zip(graphics, warped, apply_offsets(ops, grid, offsets), strict=True)
    a, b = (sample_graphic(ops, *side) for side in sides)
    levels = map(sample_level, (grid, *get_neighbor_points(ops, grid, pixel_size)))
    return blend_graphics(ops, a, b, mix, list(levels))


def blend_graphics(
    ops: PointwiseOperations[Value], a: GraphicSample, b: GraphicSample, mix: Value, levels: Sequence[Value]
) -> tuple[Value, Value]:
    """Return the layer's RGBA and the graphic's coverage.

    `levels` is `interpolate_shapes` at each pixel, and then at its `get_neighbor_points`.
    """
    coverage = _compute_coverage(ops, a.shape, b.shape, mix, *levels)
    reshaped_a, reshaped_b = (_reshape_graphic(ops, *side, coverage) for side in (a, b))
    return blend_images(ops, reshaped_a, reshaped_b, mix, bounded=False, corrected=False), coverage


@formula_step
def interpolate_shapes(ops: PointwiseOperations[Value], shape_a: Value, shape_b: Value, mix: Value) -> Value:
    """Return the level function between two warped shapes. It is positive inside the frame's graphic."""
    distance_a, coverage_a = ops.split(shape_a, 1, 1)
    distance_b, coverage_b = ops.split(shape_b, 1, 1)
    t, depth_gain = ops.split(mix, 1, 1)
    level_a, level_b = (
        distance + _compress_depth(ops, distance) * ops.maximum(excess, 0.0) * depth_gain
        for distance, excess in ((distance_a, coverage_a - coverage_b), (distance_b, coverage_b - coverage_a))
    )
    return ops.lerp(level_a, level_b, t)


@formula_step
def _compute_coverage(
    ops: PointwiseOperations[Value],
    shape_a: Value,
    shape_b: Value,
    mix: Value,
    level: Value,
    *neighbors: Value,
) -> Value:
    """Return the antialiased coverage of the frame's graphic.

    Only differences toward the zero level measure the slope, so that a crease does not look like an outline.
    """
    distance_a, coverage_a = ops.split(shape_a, 1, 1)
    distance_b, coverage_b = ops.split(shape_b, 1, 1)
    t, _, outline_weight = ops.split(mix, 1, 1, 1)
    # Faint coverage away from both outlines, such as the tail of a glow, dissolves.
    outline_weight = outline_weight * ops.clamp(ops.maximum(distance_a, distance_b) + MAX_EDGE_WIDTH)
    sign = ops.greater(level, 0.0) * 2 - 1
    left, right, above, below = ((level - ops.split(neighbor, 1)[0]) * sign for neighbor in neighbors)
    slope_x, slope_y = (ops.maximum(ops.maximum(*pair), 0.0) for pair in ((left, right), (above, below)))
    slope = ops.signed_sqrt(slope_x * slope_x + slope_y * slope_y + 1e-6)
    coverage = ops.clamp(
        level / slope + 0.5, ops.minimum(coverage_a, coverage_b), ops.maximum(coverage_a, coverage_b)
    )
    return ops.lerp(ops.lerp(coverage_a, coverage_b, t), coverage, outline_weight)


@formula_step
def _reshape_graphic(
    ops: PointwiseOperations[Value], image: Value, shape: Value, ink: Value, backdrop: Value, coverage: Value
) -> Value:
    """Return the warped `image`, mixed with its `backdrop` or its `ink` until it has `coverage`."""
    own_coverage = ops.split(shape, 1, 1)[1]
    erased = ops.maximum(own_coverage - coverage, 0.0) / ops.maximum(own_coverage, 1e-4)
    filled = ops.maximum(coverage - own_coverage, 0.0) / ops.maximum(1 - own_coverage, 0.01)
    channels = zip(*(ops.split(value, 1, 1, 1, 1) for value in (image, ink, backdrop)), strict=True)
    return ops.join(
        *(
            ops.lerp(ops.lerp(own, back, erased), back + difference, filled)
            for own, difference, back in channels
        )
    )
