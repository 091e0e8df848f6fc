"""Whether aligned images share their fine detail, as two views of one object do and two objects do not."""

import numpy as np

from ...core.sampling import Array, gaussian_blur, resize_image, sample_bilinear
from ..features.image_features import ImageFeatures
from ..features.proxy import PROXY_SIZE
from ..plan import LayerPlan
from .midpoint import compute_layer_geometry

WINDOW_GRID_SIZE = PROXY_SIZE // 8
# Detail counts half at this display-encoded amplitude, so that noise counts little.
MIN_CONTRAST = 0.01


def measure_detail_correlation(
    images: tuple[ImageFeatures, ImageFeatures], plans: list[LayerPlan]
) -> tuple[float, float]:
    """Return the mean local correlation, from -1 to 1, of the detail that the dense `plans` align.

    The first value is over all detail, and the second is weighted toward the salient part.
    """
    grays = [image.proxy.get_display_image(PROXY_SIZE)[..., :3].mean(-1, keepdims=True) for image in images]
    layers = [(plan.dense_maps.field, plan.mattes) for plan in plans if plan.dense_maps]
    sums: Array = np.zeros((WINDOW_GRID_SIZE, WINDOW_GRID_SIZE, 2), np.float32)
    for endpoints, visibility in compute_layer_geometry(layers, PROXY_SIZE):
        a, b = (_compute_high_pass(sample_bilinear(*pair)) for pair in zip(grays, endpoints, strict=True))
        sums += resize_image(np.dstack([2 * a * b, a * a + b * b]) * visibility[..., None], WINDOW_GRID_SIZE)
    product, energy = np.moveaxis(sums, -1, 0)
    correlation = product / (energy + 1e-12)
    texture = energy / (energy + 2 * MIN_CONTRAST**2) + 1e-12
    saliency = resize_image(images[0].cues.patch_weights + images[1].cues.patch_weights, WINDOW_GRID_SIZE)
    overall, salient = (
        np.average(correlation, weights=texture * weight) for weight in (1, saliency[..., 0] ** 2)
    )
    return float(overall), float(salient)


def _compute_high_pass(image: Array) -> Array:
    return image - gaussian_blur(image, 1.5 / len(image))
