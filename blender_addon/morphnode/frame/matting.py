"""The low-resolution maps that a layer derives from its plates, once for all frames.

A solution stores no plate colors, so inpainting and matte refinement are computed here. Images are
square, premultiplied RGBA in the encoding of the blend. Mattes have one channel. Sigmas are in canvas units.
"""

from .operations import Operations, Value, formula_step

MATTE_SIZE = 448
PYRAMID_SIZES = (128, 64, 32, 16, 8, 4, 2)
# The expected distance between a plate's edge and the stored matte's.
EDGE_SIGMA = 1.3 / MATTE_SIZE
DILATION_SIGMA = 4 / MATTE_SIZE
# The same for the narrower hole in a textured background.
RIM_SIGMA = 3 / MATTE_SIZE
# A matte of this value is a full hole under `dilate_matte`, and is transparent under `MATTE_GAIN`. So only
# the color key gives it alpha, and it is the unknown region of a trimap.
FRINGE_LEVEL = 0.1875
# Contrast gains around alpha 0.5, for the color key and for the upsampled matte.
KEY_GAIN = 1.4
MATTE_GAIN = 2.0
# A background is plain up to this mean deviation from its local color, summed over the channels, and
# textured from twice that.
MAX_PLAIN_DEVIATION = 0.025
# Texture is copied into a hole from a multiple of this distance, if the mean colors differ by less than about
# this fraction.
PATCH_WIDTH = 0.08
TEXTURE_TOLERANCE = 0.25
EPSILON = 1e-20


@formula_step
def fill_push_pull(ops: Operations[Value], weighted_color: Value, weight: Value) -> Value:
    """Return `weighted_color / weight`, extrapolated smoothly to where `weight` is 0.

    The result has three channels, and at most `PYRAMID_SIZES[0]` pixels a side.
    """
    level = ops.join(weighted_color, weight)
    pyramid = []
    for size in PYRAMID_SIZES:
        level = ops.sample(ops.blur(level, 0.5 / size), ops.get_pixel_grid(level, size))
        pyramid.append(level)
    color_sum, weight_sum = ops.split(ops.blur(pyramid.pop(), 0.5), 3, 1)
    result = color_sum / ops.maximum(weight_sum, EPSILON)
    for level in reversed(pyramid):
        color_sum, weight_sum = ops.split(level, 3, 1)
        confidence = ops.minimum(weight_sum * 2, 1.0)
        result = ops.lerp(
            ops.upsample(result, level), color_sum / ops.maximum(weight_sum, EPSILON), confidence
        )
    return result


@formula_step
def dilate_matte(ops: Operations[Value], matte: Value, *, sigma: float = DILATION_SIGMA) -> Value:
    """Return the hole to inpaint: `matte`, dilated to include the subject's fringe."""
    return ops.clamp(ops.blur(matte, sigma) * 6 - 0.1)


@formula_step
def inpaint_background(ops: Operations[Value], image: Value, hole: Value) -> Value:
    """Return the straight RGB of `image` outside `hole`, extrapolated across it by `fill_push_pull`."""
    color, alpha = ops.split(image, 3, 1)
    outside = ops.clamp(1 - ops.blur(hole, EDGE_SIGMA) * 5)
    return fill_push_pull(ops, color * outside, alpha * outside)


@formula_step
def build_fill(
    ops: Operations[Value],
    image: Value,
    matte: Value,
    hole: Value,
    background: Value,
    clean_alpha: Value,
    *,
    is_exact: bool = False,
) -> Value:
    """Return the `fill` of `pixels.extract_foreground`, given the result of `inpaint_background`.

    Within `hole`, any difference from a plain background is the subject's fringe, and moves with it. A
    textured background gives up only the rim of `matte`, where the pixels are mixed, which is narrower
    if `is_exact`. More of its detail would travel as a halo, and give hues that neither image has.
    Where `clean_alpha` is 1, the artist's clean plate has that detail, and the whole hole is filled.
    Behind the matte, a textured background continues with texture from beside it.
    """
    grid = ops.get_pixel_grid(background)
    color, alpha = ops.split(ops.sample(image, grid), 3, 1)
    local_mean = ops.split(ops.blur(background, 2 * DILATION_SIGMA), 3)[0]
    red, green, blue = ops.split(abs(color - local_mean * alpha), 1, 1, 1)
    outside = ops.clamp(1 - ops.split(ops.sample(hole, grid), 1)[0] * 5)
    weighted_deviation = ops.join((red + green + blue) * outside, outside)
    deviation, weight = ops.split(ops.blur(weighted_deviation, 3 * DILATION_SIGMA), 1, 1)
    plainness = ops.upsample(ops.clamp(2 - deviation / (weight * MAX_PLAIN_DEVIATION + EPSILON)), hole)
    rim = ops.minimum(dilate_matte(ops, matte, sigma=DILATION_SIGMA / 2 if is_exact else RIM_SIGMA), hole)

    # `background` comes from beyond `hole`. Beside a shadow or an edge its error would become a colored rim.
    smooth = ops.upsample(background, hole)
    color, alpha = ops.split(image, 3, 1)
    is_beyond_rim = ops.clamp(1 - rim * 5)
    adjacent = ops.blur(ops.join(color * is_beyond_rim, alpha * is_beyond_rim), RIM_SIGMA)
    color_sum, weight_sum = ops.split(adjacent, 3, 1)
    extended = ops.lerp(smooth, color_sum / ops.maximum(weight_sum, EPSILON), ops.clamp(weight_sum * 200))
    texture, texture_weight = _copy_texture(ops, image, local_mean, outside, smooth)
    textured = ops.lerp(extended, texture, texture_weight * ops.clamp(matte * 2 - 1))
    return ops.join(
        ops.lerp(textured, smooth, plainness), ops.lerp(rim, hole, ops.maximum(plainness, clean_alpha))
    )


def _copy_texture(
    ops: Operations[Value], image: Value, local_mean: Value, outside: Value, smooth: Value
) -> tuple[Value, Value]:
    """Return straight RGB from beyond the nearest edge of a hole, and its weight against `smooth`.

    `outside` is 1 beyond the hole, and has the size of `local_mean`. The others have the size of `image`.
    Whole patches are copied, along a row where possible, which continues a horizon or a fence.
    """
    coarse_grid = ops.get_pixel_grid(outside)
    position_sum, weight_sum = ops.split(
        ops.blur(ops.join(coarse_grid * outside, outside), PATCH_WIDTH), 2, 1
    )
    exits = (position_sum - coarse_grid * weight_sum) / ops.maximum(weight_sum * PATCH_WIDTH, 1e-6)
    exit_x, exit_y = ops.split(ops.upsample(exits * 1.5, smooth), 1, 1)
    steepness = abs(exit_y) - abs(exit_x) * 2 - 0.25
    is_vertical = ops.greater(steepness, 0.0)
    distance = ops.lerp(exit_x, exit_y, is_vertical)
    patch_index = ops.floor(distance)
    shift = (patch_index + ops.greater(patch_index, -0.5)) * PATCH_WIDTH
    points = ops.get_pixel_grid(smooth) + ops.join(1 - is_vertical, is_vertical) * shift

    color, alpha = ops.split(ops.sample(image, points), 3, 1)
    source_mean, is_outside = ops.split(ops.sample(ops.join(local_mean, outside), points), 3, 1)
    difference = source_mean - smooth
    squared_tolerance = ops.dot(smooth, smooth) * TEXTURE_TOLERANCE**2 + 1e-6
    similarity = ops.clamp(1.5 - ops.dot(difference, difference) / squared_tolerance)
    # The weight is 0 on a seam, where rounding would decide the patch, and beyond the frame.
    seam_distance = ops.minimum(0.5 - abs(distance - patch_index - 0.5), abs(steepness))
    margin_x, margin_y = ops.split((0.5 - abs(points - 0.5)) / PATCH_WIDTH, 1, 1)
    seam_distance = ops.minimum(seam_distance, ops.minimum(margin_x, margin_y))
    weight = ops.clamp(seam_distance * 20) * similarity * is_outside * alpha
    return color / ops.maximum(alpha, 1e-4), weight


@formula_step
def fit_color_key(
    ops: Operations[Value], image: Value, matte: Value, background: Value, *, sigma: float
) -> Value:
    """Return a local linear model `alpha = dot(slope, rgb) + intercept`, as (slope, intercept).

    The model recovers the edge of `matte` in a plate of any resolution. Within about `sigma` of the edge it
    keys the local foreground color against `background`, wherever that key agrees with `matte` further out.
    Elsewhere the slope is 0 and the intercept is the matte. `image`, `matte` and the result have one size.
    """
    color, alpha = ops.split(image, 3, 1)
    blurred_matte = ops.blur(matte, sigma)
    interior = ops.clamp(blurred_matte * 5 - 3.5) * matte
    foreground = fill_push_pull(ops, color * interior, alpha * interior)
    difference = foreground - background
    midpoint = (foreground + background) * 0.5
    contrast = ops.dot(difference, difference)
    regularized_contrast = contrast + ops.dot(midpoint, midpoint) * 0.004 + EPSILON
    key_axis = difference * (KEY_GAIN / regularized_contrast)
    coarse_key = ops.join(key_axis, 0.5 - ops.dot(midpoint, key_axis))
    slope, intercept = ops.split(ops.upsample(coarse_key, matte), 3, 1)

    edge_band = ops.clamp(ops.minimum(blurred_matte, 1 - blurred_matte) * 8 - 0.1)
    residual = abs(ops.clamp(ops.dot(color, slope) + intercept) - matte) * (1 - edge_band)
    residual_sum, weight_sum = ops.split(ops.blur(ops.join(residual, 1 - edge_band), 1.5 * sigma), 1, 1)
    mean_residual = residual_sum / (weight_sum + 1e-3)
    confidence = edge_band * ops.clamp(1.3 - 5 * mean_residual)
    confidence = confidence * ops.upsample(ops.clamp(contrast / regularized_contrast * 2 - 0.7), matte)
    return ops.join(slope * confidence, ops.lerp((matte - 0.5) * MATTE_GAIN + 0.5, intercept, confidence))
