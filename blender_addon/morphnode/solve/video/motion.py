"""A smooth motion of the whole canvas: an affine map plus a low-resolution displacement."""

from typing import NamedTuple

import numpy as np

from ...core.morphology import compute_bounding_box
from ...core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ..config.tolerances import MAX_ITERATIONS

MOTION_SIZE = 64


class Motion(NamedTuple):
    """Point `p` moves to `p @ linear + translation + residual(p)`. The affine part extends past the border.

    linear: (2, 2). translation: (2,). residual: (MOTION_SIZE, MOTION_SIZE, 2).
    """

    linear: Array
    translation: Array
    residual: Array

    @classmethod
    def fit_affine(cls, sources: Array, targets: Array, weights: Array) -> "Motion":
        """Return the weighted least-squares affine motion from (..., 2) `sources` to `targets`."""
        design = np.c_[sources.reshape(-1, 2), np.ones(weights.size)]
        weighted = design.T * (weights.ravel() / (weights.sum() + 1e-12))
        rhs = weighted @ (targets - sources).reshape(-1, 2)
        parameters = np.linalg.solve(weighted @ design + 1e-9 * np.eye(3), rhs).astype(np.float32)
        return cls(IDENTITY.linear + parameters[:2], parameters[2], IDENTITY.residual)

    @classmethod
    def from_targets(cls, targets: Array, weights: Array) -> "Motion":
        """Return the motion that takes the pixel grid to `targets` (MOTION_SIZE, MOTION_SIZE, 2)."""
        grid = get_pixel_grid(MOTION_SIZE)
        affine = cls.fit_affine(grid, targets, weights)
        return affine._replace(residual=targets - affine.transform_points(grid))

    def transform_points(self, points: Array) -> Array:
        return points @ self.linear + self.translation + sample_bilinear(self.residual, points)

    def transform_grid(self, size: int, window: tuple[slice, slice] = np.s_[:, :]) -> Array:
        """Return `transform_points` of the (size, size, 2) pixel grid, or of a `window` of it."""
        centers = get_pixel_grid(size)[0, :, 0]
        x_terms = (centers[window[1], None] * self.linear[0] + self.translation).ravel()
        # Adding whole rows is much faster than broadcasting over the last axis of two.
        y_terms = centers[window[0], None] * np.tile(self.linear[1], len(x_terms) // 2)
        return (x_terms + y_terms).reshape(len(y_terms), -1, 2) + resize_image(self.residual, size)[window]

    def compute_inverse(self) -> "Motion":
        if self is IDENTITY:
            return self
        linear = np.linalg.pinv(self.linear)
        affine_sources = (get_pixel_grid(MOTION_SIZE) - self.translation) @ linear
        residual = IDENTITY.residual
        for _ in range(MAX_ITERATIONS):
            residual = -sample_bilinear(self.residual, affine_sources + residual) @ linear
        return Motion(linear, -self.translation @ linear, residual)

    def warp_backward(self, image: Array, size: int | None = None) -> Array:
        """Return (size, size, C): at each pixel, the value of `image` (n, n, C) where that pixel moves to."""
        size = size or len(image)
        return (
            resize_image(image, size)
            if self is IDENTITY
            else sample_bilinear(image, self.transform_grid(size))
        )

    def warp_mask_forward(self, mask: Array) -> Array:
        """Return `mask` (n, n) moved by this motion."""
        if self is IDENTITY:
            return mask
        image = np.ascontiguousarray(mask)[..., None]
        inverse = self.compute_inverse()
        result = np.zeros_like(image)
        # A subject fills little of a matte, so only its bounding box is sampled.
        support = inverse.warp_backward(resize_image(image, MOTION_SIZE // 2), MOTION_SIZE)[..., 0] > 1e-5
        if support.any():
            (left, top), (right, bottom) = np.round(compute_bounding_box(support) * len(mask)).astype(int)
            window = np.s_[top:bottom, left:right]
            result[window] = sample_bilinear(image, inverse.transform_grid(len(mask), window))
        return result[..., 0]


IDENTITY = Motion(
    np.eye(2, dtype=np.float32), np.zeros(2, np.float32), np.zeros((MOTION_SIZE, MOTION_SIZE, 2), np.float32)
)
