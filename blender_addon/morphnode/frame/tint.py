"""The tint, which restores the low-frequency color of a side that shows less than its weight.

Images are premultiplied RGBA in the encoding of the blend, and mean colors are straight RGB.
"""

from .matting import PYRAMID_SIZES, fill_push_pull
from .operations import Operations, PointwiseOperations, SamplingOperations, Value, formula_step

# The blur of the mean colors, in canvas units.
TINT_SIGMA = 0.025
# Up to this distance between the mean colors, a background's blend bias needs no tint to go unnoticed.
MAX_UNTINTED_DISTANCE = 0.06
EPSILON = 1e-12


def estimate_mean_colors(
    ops: Operations[Value], image_a: Value, image_b: Value, field: Value, occlusion: Value
) -> tuple[Value, Value]:
    """Return `PlateMaps.mean_colors`, extrapolated from where both images are visible."""
    points_a, points_b, visibility = _find_covisible_points(ops, field, occlusion)
    a, b = ops.sample(image_a, points_a), ops.sample(image_b, points_b)
    return _smooth_color(ops, a, b, visibility), _smooth_color(ops, b, a, visibility)


@formula_step
def _find_covisible_points(
    ops: SamplingOperations[Value], field: Value, occlusion: Value
) -> tuple[Value, ...]:
    """Return a coarse halfway grid's points in A and in B, and a weight that is 1 where both are visible."""
    grid = ops.get_pixel_grid(field, PYRAMID_SIZES[0])
    source_points = []
    visibility = 1.0
    for side, displacement in enumerate(ops.split(ops.sample(field, grid), 2, 2)):
        points = grid + displacement * 0.5
        inside_x, inside_y = ops.split(ops.clamp((0.51 - abs(points - 0.5)) * 100), 1, 1)
        visibility = visibility * inside_x * inside_y
        visibility = visibility * (1 - ops.split(ops.sample(occlusion, points), 1, 1)[side])
        source_points.append(points)
    return *source_points, visibility


@formula_step
def _smooth_color(ops: Operations[Value], image: Value, other_image: Value, weight: Value) -> Value:
    color, alpha = ops.split(image, 3, 1)
    other_alpha = ops.split(other_image, 3, 1)[1]
    shared_alpha = alpha * other_alpha
    # Semi-transparent edges contain background color, so they get little weight.
    weight = weight * shared_alpha * shared_alpha * other_alpha
    weighted = ops.join(color * weight, alpha * weight)
    return fill_push_pull(ops, *ops.split(ops.blur(weighted, TINT_SIGMA), 3, 1))


@formula_step
def compute_tint(
    ops: SamplingOperations[Value],
    mean_a: Value,
    mean_b: Value,
    points: Value,
    weight: Value,
    *,
    is_same_content: bool,
) -> Value:
    """Return `FrameMaps.tint` at the halfway `points`. `weight` is B's missing fraction, or minus A's.

    It is the RGB for `add_tint` if `is_same_content`, and else the four channels for `pull_toward_tint`.
    """
    color_a, color_b = (ops.split(ops.sample(mean, points), 3)[0] for mean in (mean_a, mean_b))
    offset = (color_b - color_a) * weight
    if is_same_content:
        return offset
    # Many pixels have a weight of 0, where a step would leave the target to rounding.
    target = ops.lerp(color_a, color_b, ops.clamp(weight * 20 + 0.5))
    return ops.join(target, ops.signed_sqrt(ops.dot(offset, offset)))


@formula_step
def limit_blend_bias(
    ops: SamplingOperations[Value], mean_a: Value, mean_b: Value, points: Value, mix: Value, weight: Value
) -> Value:
    """Return `mix` with its bias undone as far as the mean colors differ. `weight` is as in `compute_tint`.

    Where both sides have a color, this does the work of a tint at no cost for each pixel of the frame.
    """
    color_a, color_b = (ops.split(ops.sample(mean, points), 3)[0] for mean in (mean_a, mean_b))
    difference = color_b - color_a
    distance = ops.maximum(ops.signed_sqrt(ops.dot(difference, difference)), MAX_UNTINTED_DISTANCE)
    residual, blend_weight = ops.split(mix, 3, 1)
    return ops.join(residual, blend_weight + weight * (1 - MAX_UNTINTED_DISTANCE / distance))


@formula_step
def add_tint(ops: PointwiseOperations[Value], image: Value, tint: Value, white_level: Value) -> Value:
    """Add the straight RGB `tint`, without moving a color below 0 or above `white_level`.

    Where both images show the same surfaces, this follows a change of exposure and keeps all of the detail.
    """
    *color, alpha = ops.split(image, 1, 1, 1, 1)
    black, white = alpha * 0.0, alpha * white_level
    channels = (
        ops.clamp(channel + offset * alpha, ops.minimum(channel, black), ops.maximum(channel, white))
        for channel, offset in zip(color, ops.split(tint, 1, 1, 1), strict=True)
    )
    return ops.join(*channels, alpha)


@formula_step
def pull_toward_tint(ops: PointwiseOperations[Value], image: Value, tint: Value, s: Value) -> Value:
    """Move each color toward the straight RGB in `tint`, by at most the distance in its fourth channel.

    The result is a mix of the inputs' colors. An offset is not: gray minus green is purple. It keeps
    at least as much detail as a dissolve at style time `s` keeps of its weaker side.
    """
    *color, alpha = ops.split(image, 1, 1, 1, 1)
    *target, max_distance = ops.split(tint, 1, 1, 1, 1)
    red, green, blue = steps = [end * alpha - start for start, end in zip(color, target, strict=True)]
    distance = ops.signed_sqrt(red * red + green * green + blue * blue + EPSILON)
    fraction = ops.minimum(max_distance * alpha / distance, ops.maximum(s, 1 - s))
    return ops.join(*(start + step * fraction for start, step in zip(color, steps, strict=True)), alpha)
