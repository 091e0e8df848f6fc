"""Full-resolution RGBA images for JIT kernels: buffers, and lazy images that are computed on each read.

All are named tuples, so that `run_kernel` can trace them. Inside a kernel, their arrays and floats are
symbols, and so those fields are typed `Value`.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..core.sampling import Array
from ..frame import pixels, stack
from ..frame.operations import Value
from .jit import JitOps, run_kernel
from .plates import Size
from .strips import Band, for_each_band

Window = tuple[slice, slice]
"""The rows and the columns of a rectangle on the canvas."""
FloatPair = tuple[float, float]


class CanvasImage(Protocol):
    @property
    def opaque(self) -> bool:
        """Whether alpha is 1 everywhere, so that the JIT can fold it away."""

    def read_pixel(self, ops: JitOps, column: Value, row: Value) -> Value:
        """Read at integer canvas coordinates, clamped to the edge."""


class BufferImage(NamedTuple):
    """`pixels` (h, w, C) in memory. `origin` is the (x, y) of its first pixel on the canvas."""

    pixels: Value
    opaque: bool = False
    origin: FloatPair = (0.0, 0.0)

    def read_pixel(self, ops: JitOps, column: Value, row: Value) -> Value:
        pixel = ops.read_pixel(self.pixels, column - self.origin[0], row - self.origin[1])
        return self._fold_alpha(ops, pixel)

    def read_bilinear(self, ops: JitOps, x: Value, y: Value) -> Value:
        pixel = ops.read_bilinear(self.pixels, x - self.origin[0], y - self.origin[1], prefetch=True)
        return self._fold_alpha(ops, pixel)

    def _fold_alpha(self, ops: JitOps, pixel: Value) -> Value:
        return ops.join(ops.split(pixel, 3)[0], 1.0) if self.opaque else pixel


class SqrtEncodedImage(NamedTuple):
    """The linear image `source`, in the square-root encoding."""

    source: CanvasImage

    @property
    def opaque(self) -> bool:
        return self.source.opaque

    def read_pixel(self, ops: JitOps, column: Value, row: Value) -> Value:
        return pixels.encode_sqrt(ops, self.source.read_pixel(ops, column, row))


class LayerSplit(Protocol):
    """The split of an image into a foreground layer and the background that remains."""

    @property
    def has_opaque_background(self) -> bool: ...

    def read_parts(self, ops: JitOps, column: Value, row: Value) -> tuple[Value, Value]:
        """Return the foreground and the background at one pixel."""


class KeyedSplit(NamedTuple):
    """A lazy `LayerExtractor.extract_foreground`. `key` and `fill` are (M, M, 4)."""

    source: CanvasImage
    mask: BufferImage | None
    clean_plate: CanvasImage
    key: Value
    fill: Value
    canvas_size: FloatPair

    @property
    def has_opaque_background(self) -> bool:
        return self.source.opaque

    def read_parts(self, ops: JitOps, column: Value, row: Value) -> tuple[Value, Value]:
        mask = None if self.mask is None else self.mask.read_pixel(ops, column, row)
        inputs = stack.PlateInputs(
            self.source.read_pixel(ops, column, row), mask, self.clean_plate.read_pixel(ops, column, row)
        )
        key, fill = (
            ops.sample_stretched(image, column, row, self.canvas_size) for image in (self.key, self.fill)
        )
        return stack.extract_keyed_foreground(ops, inputs, key, fill)


class CutoutSplit(NamedTuple):
    """A lazy `LayerExtractor.split_cutout`. `region` is (M, M, 1)."""

    source: CanvasImage
    region: Value
    canvas_size: FloatPair

    @property
    def has_opaque_background(self) -> bool:
        return False

    def read_parts(self, ops: JitOps, column: Value, row: Value) -> tuple[Value, Value]:
        weight = ops.sample(self.region, to_canvas_point(ops, column, row, self.canvas_size))
        return stack.split_by_weight(ops, self.source.read_pixel(ops, column, row), weight)


class SplitPart(NamedTuple):
    """The foreground or the background of `split`, as a lazy image."""

    split: LayerSplit
    is_background: bool

    @property
    def opaque(self) -> bool:
        return self.is_background and self.split.has_opaque_background

    def read_pixel(self, ops: JitOps, column: Value, row: Value) -> Value:
        return self.split.read_parts(ops, column, row)[self.is_background]


def to_canvas_point(ops: JitOps, column: Value, row: Value, canvas_size: FloatPair) -> Value:
    """Return the center of a pixel in canvas units."""
    return ops.join((column + 0.5) * (1 / canvas_size[0]), (row + 0.5) * (1 / canvas_size[1]))


def to_float_pair(first: float, second: float) -> FloatPair:
    """Convert to floats, which are run-time arguments of a kernel. Each new int would compile it again."""
    return float(first), float(second)


def get_full_window(size: Size) -> Window:
    return slice(0, size[1]), slice(0, size[0])


def materialize_image(image: CanvasImage, window: Window) -> BufferImage:
    """Compute `window` of `image` into a buffer."""
    (buffer,) = _render_buffers(_read_image_kernel, image, window, buffer_count=1)
    return BufferImage(buffer, image.opaque, _get_origin(window))


def materialize_split(
    split: LayerSplit, size: Size, foreground_window: Window
) -> tuple[BufferImage, BufferImage]:
    """Compute the foreground, cropped to `foreground_window`, and the background in one pass."""
    foreground, background = _render_buffers(_read_split_kernel, split, get_full_window(size), buffer_count=2)
    return (
        BufferImage(foreground[foreground_window], False, _get_origin(foreground_window)),
        BufferImage(background, split.has_opaque_background),
    )


def _get_origin(window: Window) -> FloatPair:
    rows, columns = window
    return to_float_pair(columns.start, rows.start)


def _render_buffers(
    kernel: Callable[..., Value], source: CanvasImage | LayerSplit, window: Window, buffer_count: int
) -> list[Array]:
    rows, columns = window
    width, height = columns.stop - columns.start, rows.stop - rows.start
    buffers: list[Array] = [np.empty((height, width, 4), np.float32) for _ in range(buffer_count)]

    def fill_band(band: Band) -> None:
        start, stop = band[0].start, band[-1].stop
        origin = to_float_pair(columns.start, rows.start + start)
        run_kernel(kernel, source, origin, out=tuple(buffer[start:stop] for buffer in buffers))

    for_each_band((width, height), fill_band)
    return buffers


def _read_image_kernel(ops: JitOps, image: CanvasImage, origin: FloatPair) -> Value:
    return image.read_pixel(ops, ops.column + origin[0], ops.row + origin[1])


def _read_split_kernel(ops: JitOps, split: LayerSplit, origin: FloatPair) -> Value:
    return split.read_parts(ops, ops.column + origin[0], ops.row + origin[1])
