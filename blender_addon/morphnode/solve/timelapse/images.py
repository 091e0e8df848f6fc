"""One image of a chain, and sampling it in a subject's coordinates."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures
from ..features.proxy import PROXY_SIZE

Positions: TypeAlias = NDArray[np.complexfloating[Any, Any]]

# A subject's template extends this many radii from its center.
TEMPLATE_EXTENT = 1.5
MAX_PYRAMID_SIDE = 2 * PROXY_SIZE


class Pose(NamedTuple):
    """Subject point `w` is at `center + axis * w`: `abs(axis)` is the radius, and its angle the roll."""

    center: complex
    axis: complex

    def to_image(self, points: Positions) -> Positions:
        return self.center + self.axis * points


class ChainImage:
    """The `features` of scene-linear `pixels` (H, W, 4), and a pyramid of their intensity.

    The intensity is the square root of the mean of RGB.
    `aspect` is the source's width over its height. `pixels` may be stretched to any other.
    """

    def __init__(self, features: ImageFeatures, pixels: Array, aspect: float) -> None:
        self.features = features
        self.aspect = aspect
        self.patch_size = float(np.sqrt(aspect)) / PATCH_GRID_SIZE
        with np.errstate(invalid="ignore", over="ignore"):
            linear = pixels @ np.array([1 / 3] * 3 + [0], np.float32)
        linear = np.nan_to_num(linear, copy=False, posinf=0, neginf=0)[..., None]
        height = min(max(pixels.shape[0], pixels.shape[1] / aspect), MAX_PYRAMID_SIDE / max(aspect, 1))
        self._pyramid: list[Array] = []
        while not self._pyramid or height >= 1:
            linear = resize_image(linear, max(round(height), 1), max(round(height * aspect), 1))
            self._pyramid.append(np.sqrt(np.maximum(linear, 0) * np.float32(features.proxy.gain)))
            height /= 2

    def to_uv(self, positions: Positions) -> Array:
        """Convert `positions` (...) to (..., 2) points from 0 to 1."""
        return np.stack([positions.real / self.aspect, positions.imag], axis=-1).astype(np.float32)

    def get_grid_positions(self, size: int) -> Positions:
        """Return the (size, size) positions of the pixels of a map that covers the image."""
        return get_pixel_grid(size) @ np.array([self.aspect, 1j])

    def contains_positions(self, positions: Positions) -> NDArray[np.bool_]:
        x, y = positions.real, positions.imag
        return (x >= 0) & (x < self.aspect) & (y >= 0) & (y < 1)

    def sample_map(self, values: Array, pose: Pose, size: int) -> Array:
        """Return the (size, size, C) template of `values` (h, w, C), which cover the image."""
        return sample_bilinear(values, self.to_uv(pose.to_image(get_template_points(size))))

    def sample_visibility(self, pose: Pose, size: int) -> Array:
        """Return (size, size, 1): 1 where the template is inside the image, and 0 elsewhere."""
        return self.contains_positions(pose.to_image(get_template_points(size)))[..., None].astype(np.float32)

    def sample_intensity(self, pose: Pose, size: int) -> Array:
        """Return the (size, size, 1) template of intensity, from a level that does not alias."""
        min_height = size / (2 * TEMPLATE_EXTENT * abs(pose.axis))
        level = next((level for level in self._pyramid[::-1] if len(level) >= min_height), self._pyramid[0])
        return self.sample_map(level, pose, size)


def get_template_points(size: int) -> Positions:
    """Return the (size, size) subject coordinates of a template's pixels."""
    return (get_pixel_grid(size) - 0.5) @ np.array([1, 1j]) * (2 * TEMPLATE_EXTENT)
