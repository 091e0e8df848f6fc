"""Affine motions: fitting them to correspondences, refining them on the images, and finding the camera's."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array, get_pixel_grid
from .correspondences import Correspondences
from .matching import Pyramid, align_descriptors, measure_covisibility, measure_texture_match, warp_to_halfway
from .planar import (
    EPSILON,
    SIDES,
    ArrayPair,
    get_coordinates,
    resize_planes,
    saturate_error,
)
from .variational import linearize_data_term

# The fit takes at most this many correspondences a side, and starts from a grid of local windows.
SAMPLE_GRID_SIZE = 56
WINDOW_GRID_SIZE = 6


class AffineMotion(NamedTuple):
    """`matrix` (2, 3) takes a halfway point's `(x - 0.5, y - 0.5, 1)` to its flow, all in canvas units."""

    matrix: Array

    def evaluate_flow(self, size: int) -> Array:
        """Return the halfway flow (2, size, size)."""
        return np.tensordot(self.matrix * size, _get_design_matrix(size), 1).astype(np.float32)


STATIC_MOTION = AffineMotion(np.zeros((2, 3), np.float32))


def fit_affine_motion(matches: Correspondences, tolerance: float) -> AffineMotion:
    """Return the motion that the most weight follows within `tolerance` pixels."""
    size = matches.size
    stride = max(size // SAMPLE_GRID_SIZE, 1)
    columns = []
    for flow, weight, sign in zip(*matches, (1, -1), strict=True):
        midpoints = _get_design_matrix(size) + np.concatenate([flow, np.zeros_like(weight)]) / (2 * size)
        samples = np.concatenate([midpoints, sign * flow / size, weight + EPSILON**2])
        columns.append(samples[:, stride // 2 :: stride, stride // 2 :: stride].reshape(len(samples), -1))
    design, targets, (weights,) = np.split(np.hstack(columns), (3, 5))
    design_products, target_products = (
        (design[:, None] * factors).reshape(-1, len(weights)).T for factors in (design, targets)
    )
    # Matches that spread over less than the spacing of the samples give little more than a translation.
    ridge = np.diag([SAMPLE_GRID_SIZE**-2] * 2 + [1e-9])

    def fit_matrices(sample_weights: Array) -> Array:
        sample_weights = sample_weights / (sample_weights.sum(axis=1, keepdims=True) + EPSILON**4)
        normal = (sample_weights @ design_products).reshape(-1, 3, 3) + ridge
        solution = np.linalg.solve(normal, (sample_weights @ target_products).reshape(-1, 3, 2))
        return solution.swapaxes(1, 2).astype(np.float32)

    def find_inliers(matrices: Array, radius: float) -> Array:
        return 1 / (1 + np.square((matrices @ design - targets) * (size / radius)).sum(axis=1)) ** 2

    centers = get_pixel_grid(WINDOW_GRID_SIZE).reshape(-1, 2, 1) - 0.5
    windows = weights / (1 + np.square((design[:2] - centers) * 2 * WINDOW_GRID_SIZE).sum(axis=1)) ** 3
    matrices = fit_matrices(windows)
    for scale in (8, 4, 2, 1):
        matrices = fit_matrices(windows * find_inliers(matrices, scale * tolerance))
    for _ in range(3):
        matrices = fit_matrices(weights * find_inliers(matrices, tolerance))
    return AffineMotion(matrices[np.argmax(find_inliers(matrices, tolerance) @ weights)])


def refine_affine_motion(
    pyramid: Pyramid, motion: AffineMotion, size: int, support: ArrayPair | None = None
) -> AffineMotion:
    """Return `motion` after Gauss-Newton steps at `size // 2` and at `size`, on the pixels in `support`."""
    for level_size in (size // 2, size):
        design = _get_design_matrix(level_size).reshape(3, -1)
        for _ in range(3):
            flow = motion.evaluate_flow(level_size)
            weights = measure_covisibility(flow)
            if support is not None:
                level_support = [resize_planes(alpha, level_size) for alpha in support]
                weights *= np.maximum(*warp_to_halfway(level_support, flow))
            tensor = linearize_data_term(*align_descriptors(pyramid, flow)) * weights
            xx, xy, yy, xr, yr = tensor.reshape(5, -1)
            normal = np.block([[(design * term) @ design.T for term in row] for row in ((xx, xy), (xy, yy))])
            step = np.linalg.solve(normal + np.eye(6), np.r_[design @ xr, design @ yr])
            motion = AffineMotion(motion.matrix - step.reshape(2, 3) / level_size)
    return motion


def find_camera_motion(pyramid: Pyramid, matches: Correspondences, size: int) -> AffineMotion:
    """Return the motion that aligns the most texture near the top and the sides, at the level `size`.

    A subject may fill most of the frame, but it is usually in the middle and enters from the bottom.
    """
    motions = [STATIC_MOTION]
    matches = matches.scale_weights([np.sqrt(_get_periphery_weights(matches.size))] * 2)
    for _ in range(2):
        motion = fit_affine_motion(matches, tolerance=1)
        motions.append(refine_affine_motion(pyramid, motion, size))
        deviations = matches.measure_deviation(motion.evaluate_flow(matches.size))
        matches = matches.scale_weights([saturate_error(deviations[side] ** 2, 2) for side in SIDES])

    def score_motion(motion: AffineMotion) -> float:
        flow = motion.evaluate_flow(size)
        correlation = measure_texture_match(*align_descriptors(pyramid, flow))
        periphery = np.minimum(*warp_to_halfway([_get_periphery_weights(size)] * 2, flow))
        return float((correlation * periphery * measure_covisibility(flow)).sum())

    return max(motions, key=score_motion)


@lru_cache(maxsize=8)
def _get_design_matrix(size: int) -> Array:
    """Return (3, size, size): each pixel's `(x - 0.5, y - 0.5, 1)`."""
    return np.concatenate([(get_coordinates(size) + 0.5) / size - 0.5, np.ones((1, size, size), np.float32)])


def _get_periphery_weights(size: int) -> Array:
    x, y, _ = _get_design_matrix(size)
    return (2 * np.maximum(np.abs(x), -y)[None]) ** 4
