"""One layer's halfway flow, from the correspondences that lie on that layer."""

import numpy as np

from ...core.sampling import Array, lerp
from .affine import AffineMotion
from .correspondences import Correspondences
from .matching import (
    COST_TEMPERATURE,
    WINDOW_SIGMA,
    Pyramid,
    align_descriptors,
    compute_cost,
    measure_covisibility,
    measure_texture_match,
)
from .planar import (
    EPSILON,
    ArrayPair,
    blur_planes,
    compute_sigmoid,
    differentiate_planes,
    dilate_planes,
    fill_planes,
    resize_flow,
    saturate_error,
    splat_planes,
    sum_squares,
    warp_planes,
)
from .variational import compute_flow_update

# The sum of weights at which a halfway pixel takes half of its flow from its own correspondences.
MIN_MATCH_WEIGHT = 0.02
# With this weight at every pixel, the flow returns to the affine motion far from any match.
MIN_AFFINE_WEIGHT = 0.01


def splat_to_halfway(pyramid: Pyramid, matches: Correspondences, motion: AffineMotion) -> Array:
    """Return an invertible halfway flow that interpolates `matches`, and extrapolates to `motion`."""
    affine = motion.evaluate_flow(matches.size)
    sums = np.zeros((3, matches.size, matches.size), np.float32)
    for flow, weight, sign in zip(*matches, (1, -1), strict=True):
        residual = sign * flow - warp_planes(affine, flow / 2)
        sums += splat_planes(np.concatenate([residual * weight, weight]), flow / 2)
    residual = sums[:2] / (sums[2:] + EPSILON**2)
    weight = saturate_error(sums[2:] ** 2, MIN_MATCH_WEIGHT)

    # A repeating pattern also matches a period away, and a plain area anywhere. So a vector counts if it
    # matches better than `motion`, and `motion` counts where it aligns texture. Where `motion` leaves an
    # image there is nothing to compare, and a pixel's best match is usually a wrong one.
    by_affine, by_matches = (
        align_descriptors(pyramid, flow) for flow in (affine, affine + fill_planes(residual, weight))
    )
    gain = blur_planes(compute_cost(*by_affine) - compute_cost(*by_matches), WINDOW_SIGMA)
    is_better = compute_sigmoid(gain / COST_TEMPERATURE - 2)
    weight *= np.maximum(is_better, 1 - saturate_error(sum_squares(residual), 1)) * measure_covisibility(
        affine
    )
    affine_weight = np.maximum(saturate_error(measure_texture_match(*by_affine) ** 2, 0.5), MIN_AFFINE_WEIGHT)
    total_weight = weight + (1 - weight) * affine_weight
    return _unfold_flow(affine + fill_planes(residual * weight / total_weight, total_weight))


def refine_halfway_flow(
    pyramid: Pyramid, flow: Array, motion: AffineMotion, support: ArrayPair | None, *sizes: int
) -> Array:
    """Return `flow` after variational steps at each of `sizes`, on the pixels in `support`."""
    for size in sizes:
        affine = motion.evaluate_flow(size)
        flow = resize_flow(flow, size)
        for _ in range(2):
            weights = measure_covisibility(flow, support)
            descriptors = align_descriptors(pyramid, flow)
            flow = flow + compute_flow_update(*descriptors, flow - affine, weights, is_halfway=True)
    return flow


def measure_area_scales(flow: Array) -> Array:
    """Return (2, n, n): the area in A and in B of each pixel of the halfway `flow`. A fold is negative."""
    dx, dy = differentiate_planes(flow / 2)
    trace, determinant = dx[0] + dy[1], dx[0] * dy[1] - dx[1] * dy[0]
    return np.stack([1 - trace + determinant, 1 + trace + determinant])


def _unfold_flow(flow: Array) -> Array:
    """Blur `flow` around its folds with a growing radius, in proportion to their depth."""
    for sigma in np.geomspace(1, 16, 9):
        depth = np.maximum(-measure_area_scales(flow).min(axis=0, keepdims=True), 0)
        flow = lerp(flow, blur_planes(flow, sigma), dilate_planes(depth, sigma))
    return flow
