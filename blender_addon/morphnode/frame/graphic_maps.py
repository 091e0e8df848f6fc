"""The maps that a flat graphic derives from its plate, once for all frames: coverage, distance and ink.

They come from the plates that are rendered, so they have the plates' resolution, and footage needs no maps of
its own. Colors are premultiplied and in the encoding of the blend. Distances are in pixels of the plates.
"""

from typing import NamedTuple

from .operations import Operations, PointwiseOperations, Value, formula_step

# Level k of a pyramid has a blur of about 2 ** k pixels, and measures distances of up to three times that.
PYRAMID_LEVELS = 9
# In pixels of the top level, so that its blur reaches the whole canvas.
GLOBAL_SIGMA = 8.0
# The distance from the border, in canvas units, at which the backdrop's color is read.
CORNER_INSET = 0.004
# The range of contrast with the backdrop. The upper bound keeps its ninth power finite.
MIN_CONTRAST = 0.05
MAX_CONTRAST = 1e3
# An ink must have this fraction of the strongest ink's contrast to count as full coverage.
MIN_RELATIVE_CONTRAST = 0.25
# Coverage within this of 0 or 1 is noise, from which no distance is measured.
COVERAGE_TOLERANCE = 0.2
EPSILON = 1e-30


class GraphicMaps(NamedTuple):
    """One plate's graphic, as maps that cover the canvas.

    shape: 2 channels at the plate's size: the signed distance to the outline, positive inside, and coverage.
    ink: RGBA at half that size: the nearest ink's color minus the backdrop's.
    backdrop: a few RGBA pixels of the backdrop's color, or None if the plate is transparent there.
    """

    shape: Value
    ink: Value
    backdrop: Value


class KeyedGraphic(NamedTuple):
    """A plate's `coverage` from 0 to 1, and its RGB `difference` from the backdrop, both at its size.

    `opacity` is the ink's alpha minus the backdrop's. It and `backdrop` have only a few pixels.
    """

    coverage: Value
    difference: Value
    opacity: Value
    backdrop: Value


def key_graphic(ops: Operations[Value], image: Value, has_backdrop: bool) -> KeyedGraphic:
    """Separate the graphic in `image` (H, W, 4) from a plain backdrop, or else from transparency."""
    if not has_backdrop:
        color, alpha = ops.split(image, 3, 1)
        opacity = _snap_opacity(ops, _estimate_global_peak(ops, _compute_powers(ops, alpha)))
        return KeyedGraphic(_normalize_alpha(ops, alpha, ops.upsample(opacity, image)), color, opacity, None)
    backdrop = _estimate_backdrop(ops, image)
    difference, contrast = _subtract_backdrop(ops, image, ops.upsample(backdrop, image))
    peak = _estimate_global_peak(ops, _compute_powers(ops, contrast))
    min_contrast = ops.upsample(peak * MIN_RELATIVE_CONTRAST, image)
    statistics = ops.blur_pixels(_compute_key_statistics(ops, contrast, min_contrast), 1.0)
    coverage = _normalize_contrast(ops, contrast, min_contrast, statistics)
    return KeyedGraphic(coverage, difference, peak * 0.0, backdrop)


def split_graphic(
    ops: Operations[Value], image: Value, region: Value, *, has_backdrop: bool
) -> tuple[Value, Value]:
    """Return the part of the graphic in `image` (H, W, 4) under `region` (M, M, 1), and what remains.

    The part has alpha, also if it lay on a backdrop. Composited over the remainder, it gives `image`.
    """
    weight = ops.upsample(region, image)
    if not has_backdrop:
        return _lift_part(ops, image, weight, 0.0, ops.join(0.0, 0.0, 0.0, 0.0))
    coverage, _, _, backdrop = key_graphic(ops, image, has_backdrop)
    return _lift_part(ops, image, weight, coverage, ops.upsample(backdrop, image))


@formula_step
def _lift_part(
    ops: PointwiseOperations[Value], image: Value, weight: Value, coverage: Value, backdrop: Value
) -> tuple[Value, Value]:
    channels = list(zip(ops.split(image, 1, 1, 1, 1), ops.split(backdrop, 1, 1, 1, 1), strict=True))
    part = ops.join(*((channel - back * (1 - coverage)) * weight for channel, back in channels))
    return part, ops.join(*(ops.lerp(channel, back, weight) for channel, back in channels))


def extract_graphic(ops: Operations[Value], image: Value, *, has_backdrop: bool) -> GraphicMaps:
    """Return the maps of the graphic in `image` (H, W, 4).

    The distance to a region is the inverse fourth root of its convolution with `1 / radius ** 6`, which a
    Gaussian pyramid approximates in linear time. Unlike an exact transform, that is smooth in the plate's
    antialiasing, and the same kernel interpolates the nearest ink color.
    """
    coverage, difference, opacity, backdrop = key_graphic(ops, image, has_backdrop)
    pyramid = [ops.blur_pixels(_weight_ink(ops, coverage, difference), 1.0)]
    for _ in range(PYRAMID_LEVELS - 1):
        pyramid.append(ops.blur_pixels(ops.halve_image(pyramid[-1]), 1.0))
    ink, distances = _start_propagation(ops, ops.blur_pixels(pyramid[-1], GLOBAL_SIGMA))
    for index in reversed(range(1, PYRAMID_LEVELS)):
        level = pyramid[index]
        ink, distances = _refine_propagation(
            ops, level, ops.upsample(ink, level), ops.upsample(distances, level), 2.0**index
        )
    shape = _finish_shape(ops, pyramid[0], ops.upsample(distances, image), coverage)
    return GraphicMaps(shape, ops.join(ink, ops.upsample(opacity, ink)), backdrop)


def _estimate_backdrop(ops: Operations[Value], image: Value) -> Value:
    """Return the median of the four corners of `image`, as 2 x 2 equal RGBA pixels."""
    x, y = ops.split((ops.get_pixel_grid(image, 2) - 0.5) * (2 - 4 * CORNER_INSET), 1, 1)
    corners = [
        ops.split(ops.sample(image, ops.join(0.5 + x * sign_x, 0.5 + y * sign_y)), 3)[0]
        for sign_x in (-1.0, 1.0)
        for sign_y in (-1.0, 1.0)
    ]
    low = ops.maximum(ops.minimum(*corners[:2]), ops.minimum(*corners[2:]))
    high = ops.minimum(ops.maximum(*corners[:2]), ops.maximum(*corners[2:]))
    return ops.reduce_to_constant(ops.join((low + high) * 0.5, 1.0))


def _estimate_global_peak(ops: Operations[Value], powers: Value) -> Value:
    """Return a soft maximum over the whole image, at a few pixels, given its `_compute_powers`."""
    for _ in range(PYRAMID_LEVELS - 1):
        powers = ops.halve_image(powers)
    ninth, eighth = ops.split(ops.blur_pixels(powers, GLOBAL_SIGMA), 1, 1)
    return ops.maximum(ninth / (eighth + EPSILON), MIN_CONTRAST)


@formula_step
def _compute_powers(ops: PointwiseOperations[Value], contrast: Value) -> Value:
    """Return the ninth and the eighth power. The ratio of their local means is near the local maximum."""
    contrast = ops.clamp(contrast, 0.0, MAX_CONTRAST)
    square = contrast * contrast
    eighth = (square * square) * (square * square)
    return ops.join(eighth * contrast, eighth)


def _snap_opacity(ops: PointwiseOperations[Value], peak_alpha: Value) -> Value:
    """The soft maximum of a thin opaque stroke is a little under 1."""
    return ops.lerp(peak_alpha, 1.0, ops.clamp((peak_alpha - 0.85) * 10))


@formula_step
def _normalize_alpha(ops: PointwiseOperations[Value], alpha: Value, opacity: Value) -> Value:
    return ops.clamp(alpha / opacity)


@formula_step
def _subtract_backdrop(ops: PointwiseOperations[Value], image: Value, backdrop: Value) -> tuple[Value, Value]:
    """Return the RGB difference, and its largest magnitude."""
    difference = ops.split(image, 3)[0] - ops.split(backdrop, 3)[0]
    red, green, blue = ops.split(abs(difference), 1, 1, 1)
    return difference, ops.maximum(ops.maximum(red, green), blue)


@formula_step
def _compute_key_statistics(ops: PointwiseOperations[Value], contrast: Value, min_contrast: Value) -> Value:
    """Return `_compute_powers`, and a third channel that is 1 on the backdrop and 0 on any ink."""
    is_backdrop = ops.clamp(1 - contrast / min_contrast)
    return ops.join(*ops.split(_compute_powers(ops, contrast), 1, 1), is_backdrop)


@formula_step
def _normalize_contrast(
    ops: PointwiseOperations[Value], contrast: Value, min_contrast: Value, statistics: Value
) -> Value:
    """Return the coverage. It is partial only near the backdrop, and not where two inks meet."""
    ninth, eighth, backdrop_fraction = ops.split(statistics, 1, 1, 1)
    coverage = ops.minimum(contrast / ops.maximum(ninth / (eighth + EPSILON), min_contrast), 1.0)
    return ops.lerp(coverage, 1.0, ops.clamp(1 - backdrop_fraction * 20))


@formula_step
def _weight_ink(ops: PointwiseOperations[Value], coverage: Value, difference: Value) -> Value:
    """Return the ink's RGB times a weight, and that weight, which is `coverage` without its noise."""
    weight = ops.clamp((coverage - COVERAGE_TOLERANCE) / (1 - 2 * COVERAGE_TOLERANCE))
    return ops.join(difference * (weight / ops.maximum(coverage, COVERAGE_TOLERANCE)), weight)


@formula_step
def _start_propagation(ops: PointwiseOperations[Value], level: Value) -> tuple[Value, Value]:
    """Return the mean ink color of `level`, and the largest distance in both channels."""
    color, weight = ops.split(level, 3, 1)
    max_distance = weight * 0.0 + 2.0 ** (PYRAMID_LEVELS + 2)
    return color / (weight + EPSILON), ops.join(max_distance, max_distance)


@formula_step
def _refine_propagation(
    ops: PointwiseOperations[Value], level: Value, ink: Value, distances: Value, sigma: Value
) -> tuple[Value, Value]:
    """Add one `level` with a blur of `sigma` to the coarser `ink`, and `distances` to ink and backdrop."""
    color, weight = ops.split(level, 3, 1)
    # The offset hides the blur's rounding error, which would seem to be backdrop inside the ink.
    weights = weight, 1 - weight - 1e-4
    gains = []
    for distance, region_weight in zip(ops.split(distances, 1, 1), weights, strict=True):
        square = (distance / sigma) * (distance / sigma)
        gains.append(1 + ops.maximum(region_weight, 0.0) * square * square)
    refined = (
        distance / ops.signed_sqrt(ops.signed_sqrt(gain))
        for distance, gain in zip(ops.split(distances, 1, 1), gains, strict=True)
    )
    return ops.lerp(color / (weight + EPSILON), ops.split(ink, 3)[0], 1 / gains[0]), ops.join(*refined)


@formula_step
def _finish_shape(ops: PointwiseOperations[Value], level: Value, distances: Value, coverage: Value) -> Value:
    """Return `GraphicMaps.shape`. Coverage restores the slope that the blur removes at the outline."""
    to_ink, to_backdrop = ops.split(_refine_propagation(ops, level, level, distances, 1.0)[1], 1, 1)
    return ops.join(to_backdrop - to_ink + (coverage - 0.5), coverage)
