"""Resampling and filtering in NumPy.

Points are (x, y) in canvas units: x right, y down, from 0 to 1, with pixel i of n centered at (i + 0.5) / n.
"""

from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
# Resizing and blurring preserve the channel layout, and with it a `NewType` such as `HalfwayField`.
ArrayT = TypeVar("ArrayT", bound=Array)


@lru_cache(maxsize=16)
def get_pixel_grid(size: int) -> Array:
    """Return the pixel centers of a square image, as a read-only (size, size, 2) array of points."""
    centers = (np.arange(size, dtype=np.float32) + 0.5) / size
    points = np.stack(np.meshgrid(centers, centers), axis=-1)
    points.flags.writeable = False
    return points


def sample_bilinear(image: Array, points: Array) -> Array:
    """Sample `image` (H, W, C) at `points` (..., 2), clamped to its edge. Return (..., C)."""
    height, width, channel_count = image.shape
    x = np.clip(points[..., 0] * width - 0.5, 0, width - 1)
    y = np.clip(points[..., 1] * height - 0.5, 0, height - 1)
    left, top = np.floor(x), np.floor(y)
    index = top.astype(np.intp) * width + left.astype(np.intp)
    step_x = left < width - 1
    step_y = (top < height - 1) * width
    flat = image.reshape(-1, channel_count)
    weight_x = _repeat_channels(x - left, channel_count)
    weight_y = _repeat_channels(y - top, channel_count)
    upper = lerp(flat.take(index, axis=0), flat.take(index + step_x, axis=0), weight_x)
    index += step_y
    lower = lerp(flat.take(index, axis=0), flat.take(index + step_x, axis=0), weight_x)
    return lerp(upper, lower, weight_y)


def _repeat_channels(values: Array, channel_count: int) -> Array:
    """Add a channel axis. Up to four channels are copied, because NumPy broadcasts a short axis slowly."""
    return np.stack([values] * channel_count, axis=-1) if 1 < channel_count <= 4 else values[..., None]


def lerp(start: Array, end: Array, weight: Array | float) -> Array:
    return start + (end - start) * weight


def compute_gradients(image: Array) -> tuple[Array, Array]:
    """Return the central differences per pixel along y and then x, each with the shape of `image`."""
    return np.gradient(image, axis=0), np.gradient(image, axis=1)


def resize_image(image: ArrayT, height: int, width: int | None = None) -> ArrayT:
    """Resize `image` (H, W, C) with a triangle filter: bilinear up, antialiased down. Square by default."""
    width = width or height
    if image.shape[:2] == (height, width):
        return image
    filters = _build_triangle_filter(image.shape[0], height), _build_triangle_filter(image.shape[1], width)
    return cast(ArrayT, apply_separable_filter(image, *filters))


def gaussian_blur(image: ArrayT, sigma: float) -> ArrayT:
    """Blur `image` (H, W, C), clamped to its edge. `sigma` is in canvas units."""
    filters = _build_gaussian_filter(image.shape[0], sigma), _build_gaussian_filter(image.shape[1], sigma)
    return cast(ArrayT, apply_separable_filter(image, *filters))


def blur_in_pixels(image: Array, sigma: float) -> Array:
    """Like `gaussian_blur`, with `sigma` in pixels on both axes."""
    filter_y, filter_x = (_build_gaussian_filter(length, sigma / length) for length in image.shape[:2])
    return apply_separable_filter(image, filter_y, filter_x)


class BandedMatrix(NamedTuple):
    """A sparse matrix as `blocks` of (row range, range of nonzero columns, dense weights)."""

    row_count: int
    blocks: list[tuple[slice, slice, Array]]

    @classmethod
    def from_dense(cls, weights: Array, block_height: int = 32) -> "BandedMatrix":
        blocks = []
        for start in range(0, len(weights), block_height):
            rows = slice(start, start + block_height)
            nonzero_columns = np.flatnonzero(weights[rows].any(axis=0))
            columns = slice(nonzero_columns[0], nonzero_columns[-1] + 1)
            blocks.append((rows, columns, weights[rows, columns].copy()))
        return cls(len(weights), blocks)


def apply_separable_filter(image: Array, filter_y: BandedMatrix, filter_x: BandedMatrix) -> Array:
    """Filter `image` (H, W, C) by `filter_y` (h, H) and `filter_x` (w, W). Return float32 (h, w, C)."""
    if image.shape[2] > 1:
        return _transpose_image(_filter_along_y(_transpose_image(_filter_along_y(image, filter_y)), filter_x))
    plane = _filter_along_y(image, filter_y)[..., 0]
    result = np.empty((filter_y.row_count, filter_x.row_count), np.float32)
    for outputs, inputs, weights in filter_x.blocks:
        np.matmul(plane[:, inputs], weights.T, out=result[:, outputs])
    return result[..., None]


def _transpose_image(image: Array) -> Array:
    """Swap x and y. Copying each pixel as one item is several times faster than copying by channel."""
    pixels = image.view(np.dtype((np.void, image.itemsize * image.shape[2])))
    return np.ascontiguousarray(pixels.swapaxes(0, 1)).view(image.dtype)


def _filter_along_y(image: Array, matrix: BandedMatrix) -> Array:
    flat = image.reshape(len(image), -1)
    result = np.empty((matrix.row_count, flat.shape[1]), np.float32)
    for outputs, inputs, weights in matrix.blocks:
        np.matmul(weights, flat[inputs], out=result[outputs])
    return result.reshape(matrix.row_count, *image.shape[1:])


@lru_cache(maxsize=128)
def _build_triangle_filter(source_size: int, target_size: int) -> BandedMatrix:
    scale = source_size / target_size
    centers = (np.arange(target_size, dtype=np.float32)[:, None] + 0.5) * scale - 0.5
    weights = np.maximum(0, 1 - np.abs(np.arange(source_size, dtype=np.float32) - centers) / max(scale, 1))
    return BandedMatrix.from_dense((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


@lru_cache(maxsize=128)
def _build_gaussian_filter(size: int, sigma: float) -> BandedMatrix:
    radius = int(np.ceil(3 * sigma * size))
    offsets = np.arange(-radius, radius + 1)
    kernel = np.exp(-0.5 * (offsets / (sigma * size)) ** 2)
    indices = np.arange(size)[:, None]
    weights = np.zeros((size, size))
    np.add.at(weights, (indices, np.clip(indices + offsets, 0, size - 1)), kernel / kernel.sum())
    return BandedMatrix.from_dense(weights.astype(np.float32))
