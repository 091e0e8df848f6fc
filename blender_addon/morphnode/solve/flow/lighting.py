"""Removing differences of exposure, white balance and shadow, so that they are not mistaken for motion."""

import numpy as np

from ...core.sampling import Array
from ..config.tolerances import NOISE_LEVEL
from .matching import (
    QUARTER_SIZE,
    WINDOW_SIGMA,
    Pyramid,
    build_pyramid,
    convert_to_one_sided,
    measure_covisibility,
    warp_to_halfway,
)
from .planar import (
    EPSILON,
    blur_planes,
    differentiate_planes,
    fill_planes,
    resize_planes,
    saturate_error,
    sum_squares,
    warp_planes,
)

# Both the deviation of a log ratio from its neighborhood's, and the density of matches, that count half.
GAIN_TOLERANCE = 0.2


def equalize_lighting(pyramid: Pyramid, flow: Array) -> Pyramid:
    """Return `pyramid` with a smooth gain on each image that gives both their mean lighting.

    The gain is measured where the halfway `flow` (2, QUARTER_SIZE, QUARTER_SIZE) aligns texture.
    """
    a, b = (np.log(image + NOISE_LEVEL) for image in warp_to_halfway(pyramid[QUARTER_SIZE], flow))
    gradient_a, gradient_b = (
        np.concatenate(differentiate_planes(image.mean(axis=0, keepdims=True))) for image in (a, b)
    )
    terms = [sum_squares(gradient_a - gradient_b), sum_squares(gradient_a) + sum_squares(gradient_b)]
    error, energy = blur_planes(np.concatenate(terms), WINDOW_SIGMA) + (NOISE_LEVEL / 2) ** 2
    weights = is_aligned = np.maximum(1 - error / energy, 0) ** 8 * measure_covisibility(flow) + 1e-5
    for _ in range(3):
        sums = blur_planes(np.concatenate([(b - a) * weights, weights]), 3)
        log_gain = fill_planes(sums[:3] / sums[3:], saturate_error(sums[3:] ** 2, GAIN_TOLERANCE))
        weights = is_aligned * (1 - saturate_error(sum_squares(b - a - log_gain), GAIN_TOLERANCE)) + EPSILON

    images = []
    for side, one_sided in enumerate(convert_to_one_sided(flow, QUARTER_SIZE)):
        image = pyramid[max(pyramid)][side]
        gain = np.exp(warp_planes(log_gain, one_sided / 2) * (0.5 - side))
        images.append((image + NOISE_LEVEL) * resize_planes(gain, image.shape[-1]) - NOISE_LEVEL)
    return build_pyramid(images)
