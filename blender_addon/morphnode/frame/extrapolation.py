"""The frame formula for a time below 0 or above 1.

Each layer is drawn at the nearer end, and then displaced: every point continues along its own motion path.
Paths can cross there, so the displacement's slope is limited until it is a contraction. Adding a contraction
to the identity cannot fold, whatever the field is, and fixed-point iteration always inverts it.

An overshoot is the time minus the nearer end. Points and displacements are in canvas units.
"""

from .formula import INVERSE_GRID_SIZE, FrameMaps, compute_source_offsets, invert_warp
from .operations import PointwiseOperations, SamplingOperations, Value, formula_step

# An extrapolated time is clamped to this range.
MIN_TIME = -1.0
MAX_TIME = 2.0
# Bounds each entry of the displacement's Jacobian, so the warp's determinant is at least 1 - 2 * MAX_SLOPE.
MAX_SLOPE = 0.4
# Each iteration multiplies the error by at most 2 * MAX_SLOPE.
INVERSE_ITERATIONS = 16
# A matte covers a point fully from the reciprocal of this value on, which includes its fringe.
MATTE_GAIN = 8.0


def get_time_range(extrapolate: bool) -> tuple[float, float]:
    """Return the minimum and the maximum to which a content time is clamped."""
    return (MIN_TIME, MAX_TIME) if extrapolate else (0.0, 1.0)


def compute_overshoot(ops: PointwiseOperations[Value], time: Value) -> Value:
    """Return how far `time` is below 0 (negative) or above 1 (positive), within MIN_TIME and MAX_TIME."""
    return ops.clamp(time, MIN_TIME, MAX_TIME) - ops.clamp(time)


@formula_step
def compute_displacement(
    ops: SamplingOperations[Value],
    field: Value,
    mattes: Value,
    overshoot: Value,
    *,
    halfway: bool,
    has_border_detail: tuple[bool, bool],
) -> Value:
    """Return (n, n, 2): how far each point of the nearer image has moved at `overshoot`.

    `field` and `mattes` are a `Layer`'s. For a layer without mattes, `mattes` is the constant (1, 1).
    """
    is_b = ops.greater(overshoot, 0.0)
    grid = ops.get_pixel_grid(field, INVERSE_GRID_SIZE)
    if halfway:
        field = ops.sample(field, invert_warp(ops, field, is_b))
    to_a, to_b = ops.split(compute_source_offsets(ops, field, is_b + overshoot, halfway=halfway), 2, 2)
    displacement = ops.sample(-ops.lerp(to_a, to_b, is_b), grid)
    matte_a, matte_b = ops.split(ops.sample(mattes, grid), 1, 1)
    coverage = ops.clamp(ops.lerp(matte_a, matte_b, is_b) * MATTE_GAIN)
    displacement = _limit_slope(ops, displacement, coverage)
    if not any(has_border_detail):
        return displacement
    detail_a, detail_b = map(float, has_border_detail)
    detail = coverage * (is_b * (detail_b - detail_a) + detail_a)
    # Both limits obey MAX_SLOPE, so the clamped displacement still does.
    upper, negated_lower = (_compute_border_limit(ops, grid, detail, border) for border in (0.0, 1.0))
    return ops.clamp(displacement, -negated_lower, upper)


def _compute_border_limit(ops: SamplingOperations[Value], grid: Value, detail: Value, border: float) -> Value:
    """Return how far each point may move away from the line x = `border`, and from y = `border`.

    A border on which `detail` is 1 anywhere must not move into the frame, as there are no pixels beyond it.
    The image stretches instead. Any other border sets no limit.
    """
    x, y = ops.split(grid, 1, 1)
    detail_x, detail_y = (
        ops.split(ops.sample(detail, points), 1)[0] for points in (ops.join(border, y), ops.join(x, border))
    )
    limit = (abs(grid - border) - 0.5 / ops.get_width(grid)) * MAX_SLOPE
    # Adding the grid gives a constant `detail` a size.
    return limit + _erode_map(ops, 1 - ops.join(detail_x, detail_y) + grid * 0.0, slope=0.0)


def _limit_slope(ops: SamplingOperations[Value], displacement: Value, coverage: Value) -> Value:
    """Return the mean of the lower and the upper envelope of `displacement` with slopes up to MAX_SLOPE.

    Both equal `displacement` where it is that smooth already. Points without `coverage` do not count, and
    get the McShane-Whitney extension of the others.
    """
    penalty = 1 - coverage
    lower, negated_upper = (
        _erode_map(ops, values + penalty, MAX_SLOPE) for values in (displacement, -displacement)
    )
    return (lower - negated_upper) * 0.5


def _erode_map(ops: SamplingOperations[Value], values: Value, slope: float) -> Value:
    """Return the minimum over all pixels of their `values` plus `slope` times their Manhattan distance."""
    pixel_size = 1 / ops.get_width(values)
    # Every distance in pixels is a sum of distinct powers of two.
    for exponent in range((INVERSE_GRID_SIZE - 1).bit_length()):
        distance = pixel_size * 2**exponent
        for step_x, step_y in ((distance, 0.0), (0.0, distance)):
            values = _erode_once(ops, values, step_x, step_y, slope)
    return values


@formula_step
def _erode_once(
    ops: SamplingOperations[Value], values: Value, step_x: Value, step_y: Value, slope: Value
) -> Value:
    grid, step = ops.get_pixel_grid(values), ops.join(step_x, step_y)
    neighbors = ops.minimum(ops.sample(values, grid - step), ops.sample(values, grid + step))
    return ops.minimum(values, neighbors + (step_x + step_y) * slope)


@formula_step
def invert_contraction(ops: SamplingOperations[Value], displacement: Value) -> Value:
    """Return (n, n, 2): the offset from each pixel to the point that `displacement` moves to it."""
    points = grid = ops.get_pixel_grid(displacement)
    for _ in range(INVERSE_ITERATIONS):
        points = grid - ops.sample(displacement, points)
    return points - grid


def displace_frame_maps(ops: SamplingOperations[Value], maps: FrameMaps, inverse: Value) -> FrameMaps:
    """Return the `maps` of an end, moved by the displacement whose `invert_contraction` is `inverse`."""
    grid = ops.get_pixel_grid(maps.offsets)
    shift = ops.sample(inverse, grid)
    points = grid + shift
    displaced = FrameMaps(*(None if image is None else ops.sample(image, points) for image in maps))
    to_a, to_b = ops.split(displaced.offsets, 2, 2)
    return displaced._replace(
        offsets=ops.join(to_a + shift, to_b + shift), time_offset=ops.split(displaced.time_offset, 1)[0]
    )


@formula_step
def add_overshoot_motion(
    ops: SamplingOperations[Value],
    motion: Value,
    inverse: Value,
    previous_displacement: Value,
    next_displacement: Value,
    pixel_scale: Value,
) -> Value:
    """Extend `motion`, the result of `compute_motion_vectors` at the clamped times, beyond the ends.

    `inverse` belongs to the current frame. It and the displacements are zero for a time from 0 to 1.
    """
    grid = ops.get_pixel_grid(motion)
    points = grid + ops.sample(inverse, grid)
    backward, forward = ops.split(motion, 2, 2)
    previous, following = points + backward / pixel_scale, points - forward / pixel_scale
    previous = previous + ops.sample(previous_displacement, previous)
    following = following + ops.sample(next_displacement, following)
    return ops.join((previous - grid) * pixel_scale, (grid - following) * pixel_scale)
