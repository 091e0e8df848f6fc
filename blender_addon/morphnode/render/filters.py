"""Filters and color operations on whole arrays, as JIT kernels. Images are (H, W, C), and results float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..core.sampling import Array
from ..frame.operations import Value
from .jit import JitOps, run_kernel
from .strips import Band, Size, for_each_band

Matrix = tuple[tuple[float, ...], ...]
"""The rows of a matrix, as run-time arguments of a kernel."""

# A longer filter takes several passes, so that one kernel serves every radius.
_TAPS_PER_PASS = 7


def map_pixels(
    kernel: Callable[..., Value],
    channel_count: int,
    image: NDArray[Any],
    *arguments: Any,
    dtype: DTypeLike = np.float32,
) -> NDArray[Any]:
    """Return `kernel(ops, image, *arguments)`, which has `channel_count` channels, as a new array."""
    output = np.empty((*image.shape[:2], channel_count), dtype)
    return run_kernel(kernel, image, *arguments, out=output) if output.size else output


def add_alpha(color: Array, alpha: Array | None = None) -> Array:
    """Return the RGBA of gray or RGB `color`, premultiplied by `alpha` (H, W, 1), which is 1 by default."""
    return map_pixels(_add_alpha_kernel, 4, color, alpha)


def apply_lut(indices: NDArray[Any], lut: Array) -> Array:
    """Return `lut[indices]`, for a float32 `lut` of shape (n,)."""
    rows = indices.reshape(len(indices), -1, 1)
    return map_pixels(look_up_value, 1, rows, lut[None, :, None]).reshape(indices.shape)


def look_up_value(ops: JitOps, index: Value, lut: Value) -> Value:
    """Kernel that reads `lut` (1, n, 1) at the scalar `index`, which is clamped and rounded down."""
    return ops.read_pixel(lut, index, ops.to_symbol(0.0))


def transform_colors(image: Array, matrix: ArrayLike) -> Array:
    """Multiply the RGB of `image` by the (3, 3) `matrix`. Any fourth channel is unchanged."""
    return map_pixels(multiply_by_matrix, image.shape[2], image, to_kernel_matrix(matrix))


def to_kernel_matrix(matrix: ArrayLike) -> Matrix:
    return tuple(map(tuple, np.asarray(matrix, np.float64).tolist()))


def multiply_by_matrix(ops: JitOps, pixel: Value, matrix: Matrix) -> Value:
    """The kernel of `transform_colors`."""
    color, remainder = ops.split(pixel, 3, 1)
    return ops.join(*(ops.dot(color, ops.join(*row)) for row in matrix), remainder)


def flip_horizontally(image: Array) -> Array:
    """Return a mirrored copy. Copying each pixel as one item is five times faster than by channel."""
    pixels = np.ascontiguousarray(image).view(np.dtype((np.void, image.itemsize * image.shape[2])))
    return pixels[:, ::-1].copy().view(image.dtype)


def resize_bilinear(image: Array, size: Size) -> Array:
    """Sample `image` bilinearly at the pixel centers of an image of `size`, with no antialiasing."""
    is_reduced = size[0] < image.shape[1]
    return _render_bands(_resize_kernel, size, image, is_reduced, tuple(map(float, size)))


def warp_affine(image: Array, size: Size, to_pixels: Array, is_nearest: bool) -> Array:
    """Return an image of `size`, sampled from `image` and clamped to its edge.

    `to_pixels` (2, 3) maps a position in the result to one in `image`. Both have pixel centers at 0.5.
    """
    return _render_bands(_warp_affine_kernel, size, image, to_kernel_matrix(to_pixels), is_nearest)


def blur_gaussian(image: Array, sigma: float) -> Array:
    """Blur `image`, clamped to its edge. `sigma` is in pixels, and the filter ends at three times that."""
    radius = math.ceil(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return convolve_separable(image, (weights / weights.sum()).tolist())


def convolve_separable(image: NDArray[Any], weights: list[float]) -> Array:
    """Filter both axes with an odd number of `weights`, clamped to the edge of `image`."""
    height, width, channel_count = image.shape
    radius = len(weights) // 2
    # Each row is one channel, in which horizontal neighbors are `channel_count` apart.
    source = np.ascontiguousarray(image, np.float32).reshape(height, -1, 1)
    result = np.empty_like(source)
    margin = radius * channel_count

    def filter_band(band: Band) -> None:
        buffer = np.empty((band[0].stop - band[0].start, width + 2 * radius, channel_count), np.float32)
        for rows in band:
            padded = buffer[: rows.stop - rows.start]
            flat = padded.reshape(len(padded), -1, 1)
            _convolve_axis(source, weights, (0, rows.start - radius), (0, 1), flat[:, margin:-margin])
            padded[:, :radius] = padded[:, radius : radius + 1]
            padded[:, -radius:] = padded[:, -radius - 1 : -radius]
            _convolve_axis(flat, weights, (0, 0), (channel_count, 0), result[rows])

    for_each_band((width, height), filter_band)
    return result.reshape(image.shape)


def _convolve_axis(
    source: Array, weights: list[float], origin: tuple[int, int], step: tuple[int, int], output: Array
) -> None:
    """Write the weighted sum of `source` at the (x, y) offsets `origin + index * step` to `output`."""
    padded_weights = weights + [0.0] * (-len(weights) % _TAPS_PER_PASS)
    taps = [
        (weight, float(origin[0] + index * step[0]), float(origin[1] + index * step[1]))
        for index, weight in enumerate(padded_weights)
    ]
    for start in range(0, len(taps), _TAPS_PER_PASS):
        pass_taps = tuple(taps[start : start + _TAPS_PER_PASS])
        run_kernel(_sum_taps_kernel, source, pass_taps, output if start else None, out=output)


def _render_bands(kernel: Callable[..., Value], size: Size, image: Array, *arguments: Any) -> Array:
    """Return an image of `size` with the channels of `image`. The kernel's last argument is its first row."""
    source = np.ascontiguousarray(image, np.float32)
    result = np.empty((size[1], size[0], image.shape[2]), np.float32)

    def fill_band(band: Band) -> None:
        start, stop = band[0].start, band[-1].stop
        run_kernel(kernel, source, *arguments, float(start), out=result[start:stop])

    for_each_band(size, fill_band)
    return result


def _add_alpha_kernel(ops: JitOps, color: Value, alpha: Value) -> Value:
    opaque = ops.join(color * ops.join(1.0, 1.0, 1.0), 1.0)
    return opaque if alpha is None else opaque * alpha


def _resize_kernel(ops: JitOps, image: Value, is_reduced: bool, size: Value, first_row: Value) -> Value:
    column, row = ops.column, ops.row + first_row
    if is_reduced:
        return ops.sample(image, (ops.join(column, row) + 0.5) / ops.join(*size))
    return ops.sample_stretched(image, column, row, size)


def _warp_affine_kernel(
    ops: JitOps, image: Value, to_pixels: Matrix, is_nearest: bool, first_row: Value
) -> Value:
    center = ops.join(ops.column + 0.5, ops.row + first_row + 0.5, 1.0)
    x, y = (ops.dot(center, ops.join(*row)) for row in to_pixels)
    if is_nearest:
        return ops.read_pixel(image, ops.floor(x), ops.floor(y))
    return ops.read_bilinear(image, x - 0.5, y - 0.5)


def _sum_taps_kernel(ops: JitOps, image: Value, taps: Value, initial: Value) -> Value:
    total = ops.to_symbol(0.0 if initial is None else initial)
    for weight, x, y in taps:
        total = ops.multiply_add(ops.read_pixel(image, ops.column + x, ops.row + y), weight, total)
    return total
