"""Image samplers for JIT kernels. Coordinates are in canvas pixels, with the first pixel's center at 0."""

from typing import NamedTuple

import numpy as np

from ..frame import pixels
from ..frame.operations import Value
from .images import BufferImage, CanvasImage
from .jit import JitOps, run_kernel
from .plates import get_image_size
from .strips import Band, for_each_band


class BilinearSampler(NamedTuple):
    image: CanvasImage

    def __call__(self, ops: JitOps, x: Value, y: Value) -> Value:
        if isinstance(self.image, BufferImage):
            return self.image.read_bilinear(ops, x, y)
        left, top = ops.floor(x), ops.floor(y)
        return _interpolate_bilinear(ops, self.image, left, top, x - left, y - top)


class CubicSampler(NamedTuple):
    """A bilinear sample plus a clamped cubic correction on each axis. It is sharp and does not ring."""

    image: CanvasImage

    def __call__(self, ops: JitOps, x: Value, y: Value) -> Value:
        left, top = ops.floor(x), ops.floor(y)
        return _interpolate_cubic(ops, self.image, left, top, x - left, y - top)


class PrecomputedCubicSampler(NamedTuple):
    """The result of `CubicSampler` from 4 taps instead of 12, at four times the memory.

    That interpolant is bilinear between half-pixel positions, so `upsampled` stores it at those positions.
    """

    upsampled: BufferImage

    @classmethod
    def from_image(cls, image: BufferImage) -> "PrecomputedCubicSampler":
        width, height = get_image_size(image.pixels)
        left, top = image.origin
        # Each element holds two horizontally adjacent output pixels.
        pixel_pairs = np.empty((2 * height, width, 8), np.float32)

        def fill_band(band: Band) -> None:
            start, stop = band[0].start, band[-1].stop
            for row_parity in (0, 1):
                rows = pixel_pairs[2 * start + row_parity : 2 * stop : 2]
                run_kernel(_upsample_kernel, image, top + start, row_parity, out=rows)

        for_each_band((width, height), fill_band)
        return cls(BufferImage(pixel_pairs.reshape(2 * height, -1, 4), image.opaque, (2 * left, 2 * top)))

    def __call__(self, ops: JitOps, x: Value, y: Value) -> Value:
        return self.upsampled.read_bilinear(ops, x + x, y + y)


Sampler = BilinearSampler | CubicSampler | PrecomputedCubicSampler


def _upsample_kernel(ops: JitOps, image: BufferImage, top: Value, row_parity: int) -> Value:
    column, row = ops.column + image.origin[0], ops.row + top
    return ops.join(
        *(
            _interpolate_cubic(ops, image, column, row, fraction_x, row_parity / 2)
            for fraction_x in (0.0, 0.5)
        )
    )


def _interpolate_bilinear(
    ops: JitOps, image: CanvasImage, left: Value, top: Value, fraction_x: Value, fraction_y: Value
) -> Value:
    upper, lower = (
        ops.lerp(image.read_pixel(ops, left, row), image.read_pixel(ops, left + 1, row), fraction_x)
        for row in (top, top + 1)
    )
    return ops.lerp(upper, lower, fraction_y)


def _interpolate_cubic(
    ops: JitOps, image: CanvasImage, left: Value, top: Value, fraction_x: Value, fraction_y: Value
) -> Value:
    """Interpolate from a 4 x 4 block without its corners. The JIT merges repeated reads of a pixel."""
    columns, rows = ([start + offset for offset in (-1, 0, 1, 2)] for start in (left, top))
    upper_correction, lower_correction = (
        pixels.compute_cubic_correction(ops, *(image.read_pixel(ops, column, row) for column in columns))
        for row in rows[1:3]
    )
    bilinear = _interpolate_bilinear(ops, image, left, top, fraction_x, fraction_y)
    left_correction, right_correction = (
        pixels.compute_cubic_correction(ops, *(image.read_pixel(ops, column, row) for row in rows))
        for column in columns[1:3]
    )
    correction_x = ops.lerp(upper_correction, lower_correction, fraction_y)
    correction_y = ops.lerp(left_correction, right_correction, fraction_x)
    fractions = ops.join(fraction_x, fraction_y)
    return pixels.add_cubic_corrections(ops, bilinear, correction_x, correction_y, fractions)
