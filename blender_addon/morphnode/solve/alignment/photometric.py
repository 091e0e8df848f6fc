"""Dense rows that align two images' pixels: fine detail where it correlates, and the outlines of alphas.

Rows are (n, n, 5) arrays, which can be scaled and summed. See `Objective.from_dense_rows`.
"""

import numpy as np

from ...core.sampling import (
    Array,
    compute_gradients,
    gaussian_blur,
    get_pixel_grid,
    resize_image,
    sample_bilinear,
)
from ...frame.fields import HalfwayField
from ..filters import compute_normalized_detail
from .objective import RIDGE, SplineDomain

CORRELATION_SIGMA = 0.02
# The energy of two high-pass images below which they count as noise.
NOISE_ENERGY = 0.2


def compute_high_pass(image: Array) -> Array:
    """Return the (n, n, 1) finest band of `image` (n, n, 4), normalized to unit local contrast."""
    return compute_normalized_detail(image @ np.full((4, 1), 1 / 3, np.float32))


def warp_to_halfway(images: list[Array], field: HalfwayField, size: int | None = None) -> list[Array]:
    """Return A and B (m, m, C) on a halfway grid of `size`, which by default is their own."""
    grid = get_pixel_grid(size or len(images[0]))
    displacement = resize_image(field, len(grid))
    return [sample_bilinear(images[0], grid - displacement), sample_bilinear(images[1], grid + displacement)]


def build_target_rows(domain: SplineDomain, target: Array) -> Array:
    """Return rows of unit weight that pull the field to `target` (n, n, 2)."""
    ones = np.ones_like(target[..., :1])
    return np.dstack([ones, 0 * ones, ones, target * domain.shape.astype(np.float32)])


def build_detail_rows(domain: SplineDomain, high_passes: list[Array], field: HalfwayField) -> Array:
    """Return rows that align two (m, m, 1) high-pass images, only where `field` makes them correlate."""
    a, b = warp_to_halfway(high_passes, field)
    product, energy = (
        gaussian_blur(resize_image(term, domain.size), CORRELATION_SIGMA) for term in (a * b, a * a + b * b)
    )
    correlation = np.maximum(2 * product / (energy + NOISE_ENERGY), 0)
    # The power separates chance correlation, as of hair with hair, from a true match.
    return _linearize_difference(domain, a, b, field, 1.0) * correlation**4


def build_alpha_rows(
    domain: SplineDomain, alphas: list[Array], field: HalfwayField, min_agreement: Array | float = 0
) -> Array:
    """Return rows that align two blurred (m, m, 1) alphas, only where `field` brings their outlines close.

    They constrain the field across an outline, and leave it free along it. `min_agreement`, a scalar or
    (m, m, 1), is the weight of an outline that has no counterpart nearby.
    """
    a, b = warp_to_halfway(alphas, field)
    (ay, ax), (by, bx) = compute_gradients(a), compute_gradients(b)
    agreement = 2 * (ax * bx + ay * by) / (ax * ax + ay * ay + bx * bx + by * by + RIDGE)
    return _linearize_difference(domain, a, b, field, np.maximum(agreement, min_agreement))


def _linearize_difference(
    domain: SplineDomain, a: Array, b: Array, field: HalfwayField, weight: Array | float
) -> Array:
    """Return the Gauss-Newton rows, about `field`, of the difference of two warped (m, m, 1) images."""
    width, height = domain.shape.astype(np.float32)
    dy, dx = compute_gradients(a + b)
    displacement = resize_image(field, len(a))
    target = (a - b) / len(a) + dx * displacement[..., :1] + dy * displacement[..., 1:]
    dx, dy = dx / width, dy / height
    entries = (dx * dx, dx * dy, dy * dy, dx * target, dy * target)
    return np.dstack([resize_image(entry * weight, domain.size) for entry in entries])
