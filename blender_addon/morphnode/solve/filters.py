"""Filters that several stages share."""

import numpy as np

from ..core.morphology import BinaryMask
from ..core.sampling import Array, gaussian_blur


def compute_normalized_detail(intensity: Array) -> Array:
    """Return the finest band of the display-encoded `intensity` (n, n, 1), at unit local contrast."""
    pixel = 1 / len(intensity)
    smooth = gaussian_blur(intensity, pixel)
    band = smooth - gaussian_blur(smooth, 3 * pixel)
    return band / np.sqrt(gaussian_blur(band * band, 6 * pixel) + 1e-4)


def average_within(image: Array, weight: BinaryMask | Array, sigma: float) -> Array:
    """Return the local mean of `image` (n, n, C) under `weight` (n, n), or 0 where no weight is near.

    `sigma` is in canvas units.
    """
    sums = gaussian_blur(np.dstack([image * weight[..., None], weight]).astype(np.float32), sigma)
    return sums[..., :-1] / (sums[..., -1:] + 1e-12)
