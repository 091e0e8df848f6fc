"""The NumPy back end. It has no other dependency, so it also runs inside Blender."""

import math
from itertools import accumulate, pairwise

import numpy as np

from ...core import sampling
from ...core.sampling import Array
from .interface import Operations, get_half_length


class NumpyOps(Operations[Array]):
    """Values are (H, W, C) arrays, and a constant is (1, 1, C)."""

    def split(self, image: Array, /, *channel_counts: int) -> list[Array]:
        return [image[..., start:end] for start, end in pairwise(accumulate(channel_counts, initial=0))]

    def join(self, *parts: Array | float) -> Array:
        arrays = [np.atleast_3d(np.asarray(part, np.float32)) for part in parts]
        size = np.broadcast_shapes(*(array.shape[:2] for array in arrays))
        return np.dstack([np.broadcast_to(array, (*size, array.shape[2])) for array in arrays])

    def minimum(self, x: Array, y: Array | float, /) -> Array:
        return np.minimum(x, y)

    def maximum(self, x: Array, y: Array | float, /) -> Array:
        return np.maximum(x, y)

    def floor(self, x: Array, /) -> Array:
        return np.floor(x)

    def signed_sqrt(self, x: Array, /) -> Array:
        return np.copysign(np.sqrt(np.abs(x)), x)

    def greater(self, x: Array, y: Array | float, /) -> Array:
        return (x > y).astype(np.float32)

    def get_width(self, image: Array, /) -> int:
        return image.shape[1]

    def get_pixel_grid(self, image: Array, max_size: int | None = None) -> Array:
        return sampling.get_pixel_grid(min(len(image), max_size or len(image)))

    def sample(self, image: Array, points: Array, /) -> Array:
        return image if image.shape[:2] == (1, 1) else sampling.sample_bilinear(image, points)

    def upsample(self, image: Array, reference: Array, /) -> Array:
        return sampling.resize_image(np.ascontiguousarray(image), *reference.shape[:2])

    def halve_image(self, image: Array, /) -> Array:
        height, width = map(get_half_length, image.shape[:2])
        x, y = ((np.arange(length, dtype=np.float32) + 0.5) / length for length in (width, height))
        return sampling.sample_bilinear(image, np.stack(np.meshgrid(x, y), axis=-1))

    def blur_pixels(self, image: Array, sigma: float, /) -> Array:
        radius = math.ceil(3 * sigma)
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1, dtype=np.float32) / sigma) ** 2)
        for _ in range(2):
            padded = np.pad(image, ((radius, radius), (0, 0), (0, 0)), mode="edge")
            blurred = np.zeros_like(image)
            for start, weight in enumerate(kernel / kernel.sum()):
                blurred += weight * padded[start : start + len(image)]
            image = blurred.swapaxes(0, 1)
        return image

    def blur(self, image: Array, sigma: float, /) -> Array:
        return sampling.gaussian_blur(np.ascontiguousarray(image), sigma)


NUMPY_OPS = NumpyOps()
