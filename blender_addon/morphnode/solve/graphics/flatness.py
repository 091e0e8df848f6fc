"""Recognizing a flat graphic, and keying it at the proxy's resolution."""

from typing import NamedTuple

import numpy as np

from ...core.color import to_display
from ...core.morphology import BinaryMask
from ...core.sampling import Array, compute_gradients, resize_image
from ...frame.graphic_maps import COVERAGE_TOLERANCE, key_graphic
from ...frame.operations import NUMPY_OPS
from ...frame.pixels import encode_sqrt
from ..config.graphics import GraphicsConfig
from ..features.proxy import Proxy
from .pose import Shape


class Graphic(NamedTuple):
    """A keyed proxy. Both maps are (h, w, 1) at its size, from 0 to 1.

    inner_edges: the strength of the boundaries between two inks.
    """

    coverage: Array
    inner_edges: Array

    def apply_region(self, region: Array) -> "Graphic":
        """Return the part under `region` (M, M), which covers the canvas."""
        weight = resize_image(region[..., None], *self.coverage.shape[:2])
        return Graphic(self.coverage * weight, self.inner_edges * weight)

    def to_shape(self, aspect: float) -> Shape | None:
        """Return None for a blank image. `aspect` is the canvas's width over its height."""
        return Shape.from_density(np.dstack(self), aspect)


def key_proxy(proxy: Proxy, has_backdrop: bool) -> Graphic:
    """Key `proxy` as the frame formula keys the plate."""
    image = encode_sqrt(NUMPY_OPS, proxy.linear * np.float32([proxy.gain] * 3 + [1]))
    coverage, difference, _, _ = key_graphic(NUMPY_OPS, image, has_backdrop)
    contrast = np.hypot(*compute_gradients(difference)).max(axis=-1, keepdims=True)
    is_interior = _compute_local_range(coverage)[0] > 1 - COVERAGE_TOLERANCE
    return Graphic(coverage, np.minimum(2 * contrast, 1) * is_interior)


def measure_shaded_fraction(proxy: Proxy, has_backdrop: bool, config: GraphicsConfig) -> float:
    """Return the fraction of the graphic that is neither a flat ink, nor an edge, nor a thin stroke.

    It is 1 for an image with no graphic, or with one that the frame formula could not key.
    """
    image = to_display(proxy.linear, proxy.gain)
    backdrop = np.median(image[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    contrast = np.abs(image - backdrop).max(axis=-1, keepdims=True)
    is_graphic = contrast[..., 0] > config.min_edge_sharpness * contrast.max()
    if not is_graphic.any() or abs(backdrop[3] - has_backdrop) > config.color_tolerance:
        return 1.0
    low, high = _compute_local_range(image)
    is_ink = _find_inks(image, is_graphic & ((high - low).max(axis=-1) < 2 * config.color_tolerance), config)
    # An ink that is keyed as partial coverage is a translucent shadow, or too near the backdrop's color.
    coverage = proxy.get_or_compute(key_proxy, has_backdrop).coverage[..., 0]
    is_ink &= coverage > 1 - COVERAGE_TOLERANCE
    is_flat = (_compute_local_range(is_ink[..., None].astype(np.float32))[1][..., 0] > 0) | ~is_graphic
    high_pass = np.abs(image - NUMPY_OPS.blur_pixels(image, 1.0)).max(axis=-1, keepdims=True)
    sharpness, mean_contrast = NUMPY_OPS.blur_pixels(np.dstack([high_pass, contrast]), 1.0).transpose(2, 0, 1)
    is_edge = sharpness > config.min_edge_sharpness * np.sqrt(mean_contrast * contrast.max())
    # A soft outline counts double, because the frame formula would harden it.
    return min(float((2 - coverage)[~is_flat & ~is_edge].sum() / is_graphic.sum()), 1.0)


def _find_inks(image: Array, is_uniform: BinaryMask, config: GraphicsConfig) -> BinaryMask:
    """Return the pixels of `is_uniform` that have one of the most frequent colors there."""
    colors = image[is_uniform]
    is_assigned = np.zeros(len(colors), bool)
    bins = np.round(colors / config.color_tolerance).astype(np.int64) @ 256 ** np.arange(4)
    for _ in range(config.max_ink_count):
        if is_assigned.all():
            break
        values, counts = np.unique(bins[~is_assigned], return_counts=True)
        ink = colors[bins == values[counts.argmax()]].mean(axis=0)
        is_assigned |= np.abs(colors - ink).max(axis=-1) <= config.color_tolerance
    is_ink = np.zeros_like(is_uniform)
    is_ink[is_uniform] = is_assigned
    return is_ink


def _compute_local_range(image: Array) -> tuple[Array, Array]:
    """Return the minimum and the maximum of each 3 x 3 neighborhood of `image` (h, w, C)."""
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")

    def reduce_neighborhoods(select: np.ufunc) -> Array:
        rows = select(select(padded[:-2], padded[1:-1]), padded[2:])
        return select(select(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])

    return reduce_neighborhoods(np.minimum), reduce_neighborhoods(np.maximum)
