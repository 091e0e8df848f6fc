"""The JIT back end of the operations. It computes nothing, and records each operation in a `Graph`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from ...frame.operations import SamplingOperations
from .graph import Graph
from .ir import LANES

_MAX_SHIFT = 2.0**30


class Extent(NamedTuple):
    """A size known at run time: that of the image with index `image`, limited to `max_size` a side."""

    image: int
    max_size: int | None = None


class PixelFormat(NamedTuple):
    """The interleaved channels of an image, which are float32, or unsigned integers of `integer_bits`."""

    channel_count: int
    integer_bits: int | None = None


class Stage(NamedTuple):
    """One loop over `extent`.

    outputs: for each image that it writes, the node of each channel.
    skip_condition: a node that is 1 at the pixels that need not be written.
    """

    extent: Extent | None
    outputs: dict[int, tuple[int, ...]]
    skip_condition: int | None = None


def _make_operator(opcode: str, reflected: bool = False) -> Callable[["Symbol", "Symbol | float"], "Symbol"]:
    return lambda symbol, other: symbol.ops.apply(
        opcode, *((other, symbol) if reflected else (symbol, other))
    )


@dataclass(eq=False)
class Symbol:
    """A traced value, with one node for each channel.

    `extent` is None for a constant. `image` is the index of its buffer, if it is in memory.
    """

    ops: "JitOps"
    nodes: tuple[int, ...]
    extent: Extent | None = None
    image: int | None = None

    __add__ = __radd__ = _make_operator("add")
    __mul__ = __rmul__ = _make_operator("multiply")
    __sub__ = _make_operator("subtract")
    __rsub__ = _make_operator("subtract", reflected=True)
    __truediv__ = _make_operator("divide")
    __rtruediv__ = _make_operator("divide", reflected=True)

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on an image or a float.")

    def __abs__(self) -> "Symbol":
        return self.ops.apply("abs", self)

    def __neg__(self) -> "Symbol":
        return self.ops.apply("negative", self)


class JitOps(SamplingOperations[Symbol]):
    """Fuses all operations into one loop. Only sampling a computed image adds a stage, which stores it."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.pixel_formats: list[PixelFormat] = []  # by image index
        self.stages: list[Stage] = []
        self.skip_condition: int | None = None
        # The integer coordinates of the current pixel.
        self.column = self._add_leaf("column")
        self.row = self._add_leaf("row")

    def add_image(self, pixel_format: PixelFormat) -> int:
        """Declare an image buffer, and return its index."""
        self.pixel_formats.append(pixel_format)
        return len(self.pixel_formats) - 1

    def add_image_argument(self, pixel_format: PixelFormat, is_constant: bool) -> Symbol:
        """Declare an input image. A constant has a single pixel."""
        image = self.add_image(pixel_format)
        x, y = map(self.to_symbol, (0.0, 0.0) if is_constant else (self.column, self.row))
        pixel = self._read_buffer(image, x, y)
        return Symbol(self, pixel.nodes, None if is_constant else Extent(image), image)

    def add_scalar_argument(self, index: int) -> Symbol:
        return self._add_leaf("scalar", index)

    def to_symbol(self, value: Symbol | float) -> Symbol:
        """Wrap a float as a constant. A symbol is returned unchanged."""
        return value if isinstance(value, Symbol) else Symbol(self, (self.graph.add_constant(value),))

    def apply(self, opcode: str, *values: Symbol | float) -> Symbol:
        """Apply one operation to each channel. An operand with one channel is broadcast."""
        symbols = [self.to_symbol(value) for value in values]
        count = max(len(symbol.nodes) for symbol in symbols)
        channels = zip(*(symbol.nodes * (count // len(symbol.nodes)) for symbol in symbols), strict=True)
        nodes = tuple(self.graph.add_node(opcode, *operands) for operands in channels)
        return Symbol(self, nodes, _find_extent(symbols))

    def skip_where(self, condition: Symbol) -> None:
        """Declare that the result equals the present contents of `out` wherever `condition` is 1."""
        (self.skip_condition,) = condition.nodes

    def read_pixel(self, image: Symbol, column: Symbol, row: Symbol) -> Symbol:
        """Read `image` at integer coordinates, clamped to its edge."""
        return self._read_buffer(self._materialize_image(image), column, row)

    def read_bilinear(self, image: Symbol, x: Symbol, y: Symbol, prefetch: bool = False) -> Symbol:
        """Sample `image`, clamped to its edge. `x` and `y` are in pixels, with the first center at 0.

        `prefetch` speeds up the warp of an image that is too large for the CPU's cache.
        """
        index = self._materialize_image(image)
        x, y = self._clamp_coordinates(index, x, y, footprint=1)
        left, top = self._clamp_coordinates(index, self.floor(x), self.floor(y), footprint=2)
        fraction_x, fraction_y = x - left, y - top
        weights = (
            weight_x * weight_y
            for weight_y in (1 - fraction_y, fraction_y)
            for weight_x in (1 - fraction_x, fraction_x)
        )
        return self._load_pixel(
            "load_prefetched" if prefetch else "load_bilinear", index, left, top, *weights
        )

    def sample_stretched(
        self, image: Symbol, column: Symbol, row: Symbol, size: Sequence[Symbol | float]
    ) -> Symbol:
        """Sample `image`, stretched over a canvas of `size` (width, height), at one of that canvas's pixels.

        For a low-resolution map this is several times faster than `sample`, if `column` and `row` are the
        kernel's own plus a float.
        """
        points = (self.join(column, row) + 0.5) * (1 / self.join(*size))
        if image.extent is None or self._find_shift(column, row) is None:
            return self.sample(image, points)
        index = self._materialize_image(image)
        width, height = self._add_leaf("width", index), self._add_leaf("height", index)
        x, y = self.split(points * self.join(width, height) - 0.5, 1, 1)
        x, y = self._clamp_coordinates(index, x, y, footprint=1)
        _, top = self._clamp_coordinates(index, 0.0, self.floor(y), footprint=2)
        # The number of source columns under one vector. The clamp keeps every load inside the image.
        column_count = self.clamp(2 - self.floor(width * (1 - LANES) / size[0]), 1.0, width)
        row_offset = self.graph.add_node("row_offset", *top.nodes, immediate=index)
        inputs = *x.nodes, row_offset, *self.join(1 - (y - top), y - top, column_count).nodes
        return Symbol(self, self._add_loads("load_stretched", index, *inputs))

    def sqrt(self, x: Symbol) -> Symbol:
        return self.apply("sqrt", x)

    def multiply_add(self, x: Symbol | float, y: Symbol | float, addend: Symbol | float) -> Symbol:
        """Return `x * y + addend`, as one fused instruction where the CPU has it."""
        return self.apply("multiply_add", x, y, addend)

    def split(self, image: Symbol, /, *channel_counts: int) -> list[Symbol]:
        symbol = self.to_symbol(image)
        ranges = pairwise(accumulate(channel_counts, initial=0))
        return [Symbol(self, symbol.nodes[start:end], symbol.extent) for start, end in ranges]

    def join(self, *parts: Symbol | float) -> Symbol:
        symbols = [self.to_symbol(part) for part in parts]
        return Symbol(self, tuple(node for symbol in symbols for node in symbol.nodes), _find_extent(symbols))

    def minimum(self, x: Symbol, y: Symbol | float, /) -> Symbol:
        return self.apply("minimum", x, y)

    def maximum(self, x: Symbol | float, y: Symbol | float, /) -> Symbol:
        return self.apply("maximum", x, y)

    def floor(self, x: Symbol, /) -> Symbol:
        return self.apply("floor", x)

    def signed_sqrt(self, x: Symbol, /) -> Symbol:
        return self.apply("copy_sign", self.sqrt(abs(x)), x)

    def greater(self, x: Symbol | float, y: Symbol | float, /) -> Symbol:
        return self.apply("greater", x, y)

    def lerp(self, start: Symbol, end: Symbol | float, weight: Symbol | float, /) -> Symbol:
        return self.multiply_add(end - start, weight, start)

    def get_width(self, image: Symbol, /) -> Symbol:
        return self._add_leaf("width", self._materialize_image(image))

    def get_pixel_grid(self, image: Symbol, max_size: int | None = None) -> Symbol:
        if image.extent is None:
            raise ValueError("image is a constant, which has no pixel grid.")
        extent = image.extent._replace(max_size=max_size or image.extent.max_size)
        size = self._add_leaf("height", extent.image)
        centers = self.join(self.column, self.row) + 0.5
        points = centers / (self.minimum(size, extent.max_size) if extent.max_size else size)
        return Symbol(self, points.nodes, extent)

    def sample(self, image: Symbol, points: Symbol, /) -> Symbol:
        if self.to_symbol(image).extent is None:
            return image
        index = self._materialize_image(image)
        x, y = self.split(points, 1, 1)
        return self.read_bilinear(
            image, x * self._add_leaf("width", index) - 0.5, y * self._add_leaf("height", index) - 0.5
        )

    def _materialize_image(self, image: Symbol) -> int:
        """Return the index of the buffer of `image`, adding a stage that stores it if it has none."""
        if image.image is None:
            image.image = self.add_image(PixelFormat(len(image.nodes)))
            self.stages.append(Stage(image.extent, {image.image: image.nodes}))
        return image.image

    def _clamp_coordinates(
        self, image: int, x: Symbol | float, y: Symbol | float, footprint: int
    ) -> list[Symbol]:
        """Clamp so that a square of `footprint` pixels lies inside `image`. NaN becomes 0.

        The memory safety of every load depends on this.
        """
        limits = (self.maximum(self._add_leaf(axis, image) - footprint, 0.0) for axis in ("width", "height"))
        return [
            self.minimum(self.maximum(value, 0.0), limit) for value, limit in zip((x, y), limits, strict=True)
        ]

    def _read_buffer(self, image: int, column: Symbol, row: Symbol) -> Symbol:
        """Like `read_pixel`, for the index of an `image`."""
        x, y = self._clamp_coordinates(image, column, row, footprint=1)
        if (shift := self._find_shift(column, row)) is None:
            return self._load_pixel("load", image, x, y)
        # The load clamps its own columns. These limits only keep NaN and overflow out of its arithmetic.
        shift = self.floor(self.clamp(shift, -_MAX_SHIFT, _MAX_SHIFT))
        row_offset = self.graph.add_node("row_offset", *y.nodes, immediate=image)
        nodes = self._add_loads("load_adjacent", image, *shift.nodes, row_offset, *self.column.nodes)
        return Symbol(self, nodes, _find_extent([column, row]))

    def _load_pixel(self, opcode: str, image: int, column: Symbol, row: Symbol, *weights: Symbol) -> Symbol:
        """Load one pixel, or with four `weights` the weighted sum of the 2 x 2 block that starts at it."""
        add_node = self.graph.add_node
        channel_count = self.pixel_formats[image].channel_count
        column_offset = add_node("column_offset", *column.nodes, immediate=channel_count)
        row_offset = add_node("row_offset", *row.nodes, immediate=image)
        inputs = add_node("offset", column_offset, row_offset), *(weight.nodes[0] for weight in weights)
        return Symbol(self, self._add_loads(opcode, image, *inputs), _find_extent([column, row]))

    def _find_shift(self, column: Symbol, row: Symbol) -> Symbol | None:
        """Return `column` minus the kernel's own, if the lanes of a vector are adjacent pixels of one row."""
        shift = self.graph.find_column_shift(*column.nodes)
        return Symbol(self, (shift,)) if shift is not None and self.graph.is_uniform(*row.nodes) else None

    def _add_loads(self, opcode: str, image: int, *inputs: int) -> tuple[int, ...]:
        """Return a node for each channel of `image`."""
        channels = range(self.pixel_formats[image].channel_count)
        return tuple(self.graph.add_node(opcode, *inputs, immediate=(image, channel)) for channel in channels)

    def _add_leaf(self, opcode: str, immediate: int | None = None) -> Symbol:
        return Symbol(self, (self.graph.add_node(opcode, immediate=immediate),))


def _find_extent(symbols: list[Symbol]) -> Extent | None:
    return next((symbol.extent for symbol in symbols if symbol.extent), None)
