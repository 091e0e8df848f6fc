"""The full-resolution half of the frame formula: pointwise steps on premultiplied RGBA.

All operands of a step have the same size. Steps compute one channel at a time, which is the fastest way on
every back end.
"""

from .operations import PointwiseOperations, Value, formula_step

MIN_ALPHA = 1e-4
# Between closer colors, the line that joins them has no reliable direction.
MIN_SQUARED_COLOR_DISTANCE = 1e-6
# Halfway between p1 and p2, the cubic interpolant exceeds the linear one by CUBIC_GAIN * (p1 + p2 - p0 - p3).
CUBIC_GAIN = 0.125
# That correction is clamped to this fraction of abs(p2 - p1). The corrections of both axes together then
# cannot leave the range of the four nearest pixels, so there is no ringing.
MAX_CUBIC_CORRECTION = 0.25


@formula_step
def encode_sqrt(ops: PointwiseOperations[Value], image: Value) -> Value:
    """Convert linear RGB to the square-root encoding, in which a linear blend looks perceptually even.

    The result is the square root of the straight color, premultiplied again.
    """
    *color, alpha = ops.split(image, 1, 1, 1, 1)
    safe_alpha = ops.maximum(alpha, MIN_ALPHA)
    return ops.join(*(ops.signed_sqrt(channel * safe_alpha) for channel in color), alpha)


@formula_step
def decode_sqrt(ops: PointwiseOperations[Value], image: Value) -> Value:
    """Invert `encode_sqrt`."""
    *color, alpha = ops.split(image, 1, 1, 1, 1)
    safe_alpha = ops.maximum(alpha, MIN_ALPHA)
    return ops.join(*(channel * abs(channel) / safe_alpha for channel in color), alpha)


def compute_linear_to_sqrt_gain(ops: PointwiseOperations[Value], encoded_a: Value, encoded_b: Value) -> Value:
    """Return the RGB gain that converts a linear difference between two images to the square-root encoding.

    It follows from `a - b = (sqrt(a) - sqrt(b)) * (sqrt(a) + sqrt(b))`, regularized near black.
    """
    return 1 / (ops.split(encoded_a, 3, 1)[0] + ops.split(encoded_b, 3, 1)[0] + 0.1)


@formula_step
def apply_color_key(ops: PointwiseOperations[Value], image: Value, key: Value) -> Value:
    """Return the matte of `image` under `key`, which is from `matting.fit_color_key`."""
    *slopes, matte = ops.split(key, 1, 1, 1, 1)
    for channel, slope in zip(ops.split(image, 1, 1, 1), slopes, strict=True):
        matte = matte + channel * slope
    return ops.clamp(matte)


@formula_step
def extract_foreground(
    ops: PointwiseOperations[Value], image: Value, matte: Value, fill: Value, clean_plate: Value
) -> tuple[Value, Value]:
    """Return the foreground under `matte` and the background. Foreground over background equals `image`.

    `fill` holds the inpainted RGB, and in its fourth channel the hole to fill. What is filled outside the
    matte goes to the foreground, with no alpha. `clean_plate` is the artist's background, which is composited
    over the inpainted color, or a transparent constant.
    """
    *color, alpha = ops.split(image, 1, 1, 1, 1)
    *fill_color, hole = ops.split(fill, 1, 1, 1, 1)
    *clean_color, clean_alpha = ops.split(clean_plate, 1, 1, 1, 1)
    hole = ops.maximum(hole, matte)
    foreground_alpha = matte * alpha
    background = [
        ops.lerp(channel, (clean + ops.lerp(inpainted, 0.0, clean_alpha)) * alpha, hole)
        for channel, inpainted, clean in zip(color, fill_color, clean_color, strict=True)
    ]
    transparency = 1 - foreground_alpha
    foreground = [channel - back * transparency for channel, back in zip(color, background, strict=True)]
    return ops.join(*foreground, foreground_alpha), ops.join(*background, alpha)


@formula_step
def compute_cubic_correction(
    ops: PointwiseOperations[Value], pixel_0: Value, pixel_1: Value, pixel_2: Value, pixel_3: Value
) -> Value:
    """Return the clamped cubic minus the linear interpolant, halfway between `pixel_1` and `pixel_2`.

    The four pixels are consecutive along one axis.
    """

    def correct_channel(p0: Value, p1: Value, p2: Value, p3: Value) -> Value:
        limit = abs(p2 - p1) * MAX_CUBIC_CORRECTION
        return ops.clamp((p1 + p2 - p0 - p3) * CUBIC_GAIN, -limit, limit)

    taps = (pixel_0, pixel_1, pixel_2, pixel_3)
    *colors, alphas = zip(*(ops.split(tap, 1, 1, 1, 1) for tap in taps), strict=True)
    alpha_correction = correct_channel(*alphas)
    alpha_sum = ops.maximum(alphas[1] + alphas[2], MIN_ALPHA)
    # At an alpha edge the color is scaled with alpha. Otherwise the straight color would have bright specks.
    alpha_variation = abs(alphas[1] - alphas[0]) + abs(alphas[2] - alphas[1]) + abs(alphas[3] - alphas[2])
    edge_weight = ops.minimum(8 * alpha_variation / alpha_sum, 1.0)
    alpha_gain = alpha_correction / alpha_sum
    color_corrections = (
        ops.lerp(correct_channel(*values), (values[1] + values[2]) * alpha_gain, edge_weight)
        for values in colors
    )
    return ops.join(*color_corrections, alpha_correction)


def compute_cubic_weight(fraction: Value) -> Value:
    """Return the weight of a cubic correction at a subpixel `fraction`: 0 at pixel centers, 1 halfway."""
    return 1 - abs(2 * fraction - 1)


@formula_step
def add_cubic_corrections(
    ops: PointwiseOperations[Value],
    bilinear: Value,
    correction_x: Value,
    correction_y: Value,
    fractions: Value,
) -> Value:
    """Add each axis's cubic correction to a `bilinear` sample at the subpixel (x, y) `fractions`."""
    weight_x, weight_y = map(compute_cubic_weight, ops.split(fractions, 1, 1))
    images = (bilinear, correction_x, correction_y)
    channels = zip(*(ops.split(image, 1, 1, 1, 1) for image in images), strict=True)
    return ops.join(
        *(value + along_x * weight_x + along_y * weight_y for value, along_x, along_y in channels)
    )


@formula_step
def blend_images(
    ops: PointwiseOperations[Value],
    warped_a: Value,
    warped_b: Value,
    mix: Value,
    *,
    bounded: bool,
    corrected: bool = True,
) -> Value:
    """Blend by the weight in `mix`, and add its color residual if `corrected`. See `FrameMaps.mix`.

    The weight is clamped here, after upsampling, so that a transition edge stays sharp. With `bounded`, the
    residual only moves the result along the line between the two pixels, so it can make no new hue.
    """
    *color_a, alpha_a = ops.split(warped_a, 1, 1, 1, 1)
    *color_b, alpha_b = ops.split(warped_b, 1, 1, 1, 1)
    *residuals, weight = ops.split(mix, 1, 1, 1, 1)
    weight = ops.clamp(weight)
    red, green, blue = steps = [b - a for a, b in zip(color_a, color_b, strict=True)]
    if corrected and bounded:
        projection = residuals[0] * red + residuals[1] * green + residuals[2] * blue
        # Without alpha, equal colors would leave the weight to noise, which draws specks along an outline.
        alpha_step = alpha_b - alpha_a
        squared_length = red * red + green * green + blue * blue + alpha_step * alpha_step
        squared_length = squared_length + MIN_SQUARED_COLOR_DISTANCE
        weight = ops.clamp(weight + ops.minimum(alpha_a, alpha_b) * projection / squared_length)
    alpha = ops.lerp(alpha_a, alpha_b, weight)
    channels = [a + step * weight for a, step in zip(color_a, steps, strict=True)]
    if corrected and not bounded:
        channels = [
            ops.maximum(blend + residual * alpha, ops.minimum(blend, 0.0))
            for blend, residual in zip(channels, residuals, strict=True)
        ]
    return ops.join(*channels, alpha)


@formula_step
def composite_over(ops: PointwiseOperations[Value], front: Value, back: Value) -> Value:
    """Apply the Porter-Duff over operator."""
    front_channels, back_channels = ops.split(front, 1, 1, 1, 1), ops.split(back, 1, 1, 1, 1)
    transparency = 1 - front_channels[3]
    pairs = zip(front_channels, back_channels, strict=True)
    return ops.join(*(upper + lower * transparency for upper, lower in pairs))


@formula_step
def select_front(ops: PointwiseOperations[Value], front_alpha: Value, front: Value, back: Value) -> Value:
    """Return `front` where `front_alpha` is over 0.5, else `back`. For data passes, which must not blend."""
    is_front = ops.greater(front_alpha, 0.5)
    pairs = zip(ops.split(front, 1, 1, 1, 1), ops.split(back, 1, 1, 1, 1), strict=True)
    return ops.join(*(ops.lerp(lower, upper, is_front) for upper, lower in pairs))
