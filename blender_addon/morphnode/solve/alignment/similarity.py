"""Comparing two images' patch descriptors. P is the number of patches a side."""

import numpy as np

from ...core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ..features.image_features import PatchFeatures

SOFTMAX_TEMPERATURE = 0.04
# The cosine similarities of two patches that give a confidence of 0 and of 1.
COSINE_RANGE = (0.1, 0.8)


def compute_match_logits(a: PatchFeatures, b: PatchFeatures) -> Array:
    """Return the (P * P, P * P) scaled cosine similarities of A's patches to B's, which are at most 0."""
    return (a.descriptors @ b.descriptors.T - 1) / np.float32(SOFTMAX_TEMPERATURE)


def measure_confidence(a: PatchFeatures, b: PatchFeatures, field: Array) -> Array:
    """Return `measure_cosines` as a confidence from 0 to 1."""
    return np.interp(measure_cosines(a, b, field), COSINE_RANGE, (0, 1)).astype(np.float32)


def measure_cosines(a: PatchFeatures, b: PatchFeatures, field: Array) -> Array:
    """Return the (P, P) cosine similarities of the patches that the halfway `field` (n, n, 2) pairs."""
    size = len(a.weights)
    grid, displacement = get_pixel_grid(size), resize_image(field, size)
    warped_a = sample_bilinear(a.descriptors.reshape(size, size, -1), grid - displacement)
    warped_b = sample_bilinear(b.descriptors.reshape(size, size, -1), grid + displacement)
    product, energy_a, energy_b = (
        np.einsum("yxc,yxc->yx", *operands)
        for operands in ((warped_a, warped_b), (warped_a, warped_a), (warped_b, warped_b))
    )
    return np.asarray(product / np.sqrt(energy_a * energy_b))
