"""Measuring whether a frame shows anything, and whether it shows what another frame does."""

import numpy as np

from ...core.sampling import Array, resize_image
from ..config.video import ReferenceConfig
from ..features.image_features import PatchFeatures
from ..features.proxy import Proxy

INTENSITY_SIZE = 56
OUTLIER_FRACTION = 0.01


def measure_contrast(proxy: Proxy) -> float:
    """Return the range of the square-root intensity, without outliers and with no exposure correction."""
    low, high = np.quantile(_compute_intensity(proxy), [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION])
    # Resampling leaves rounding noise in a uniform image.
    return round(float(high - low), 5)


def measure_brightness(proxy: Proxy) -> float:
    """Return the median of the same intensity."""
    return float(np.median(_compute_intensity(proxy)))


def measure_novelty(patches: PatchFeatures, other_descriptors: Array, config: ReferenceConfig) -> float:
    """Return the weighted fraction of `patches` that have no similar patch in another frame."""
    is_novel = (patches.descriptors @ other_descriptors.T).max(axis=1) < config.min_patch_similarity
    return float(np.average(is_novel, weights=patches.weights.ravel()))


def _compute_intensity(proxy: Proxy) -> Array:
    return np.sqrt(np.abs(resize_image(proxy.linear, INTENSITY_SIZE)[..., :3]).mean(axis=-1))
