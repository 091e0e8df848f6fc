"""The abstract operations of the frame formula, in three levels. A back end implements the level it needs.

A back end's value type `V` is an image with one to four channels, or a constant: the same at every pixel.
It supports `+`, `-`, `*`, `/`, unary `-` and `abs`, with another value or a float on either side, and
broadcasts one channel over several. Portable code splits four channels before any arithmetic, because
Blender's math nodes drop the fourth.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Generic, TypeAlias, TypeVar, cast

V = TypeVar("V")
Function = TypeVar("Function", bound=Callable[..., Any])

Value: TypeAlias = Any
"""The value type of whichever back end runs the formula: an array, a tensor, a symbol or a node socket."""


class PointwiseOperations(ABC, Generic[V]):
    """Operations whose result at a pixel depends only on their operands at that pixel."""

    def run_step(self, function: Callable[..., Any], values: Sequence[Any], options: dict[str, Any]) -> Any:
        """Call a `formula_step`. Blender's back end overrides this to build a shared node group."""
        return function(self, *values, **options)

    @abstractmethod
    def split(self, image: V, /, *channel_counts: int) -> list[V]:
        """Split `image` into consecutive groups of channels. Any remaining channels are dropped."""

    @abstractmethod
    def join(self, *parts: V | float) -> V:
        """Concatenate channels: two to four scalars, two points, or a color and a scalar."""

    @abstractmethod
    def minimum(self, x: V, y: V | float, /) -> V:
        """Return the smaller operand in each channel."""

    @abstractmethod
    def maximum(self, x: V, y: V | float, /) -> V:
        """Return the larger operand in each channel."""

    @abstractmethod
    def floor(self, x: V, /) -> V:
        """Round toward negative infinity."""

    @abstractmethod
    def signed_sqrt(self, x: V, /) -> V:
        """Return `sign(x) * sqrt(abs(x))` of a scalar."""

    @abstractmethod
    def greater(self, x: V, y: V | float, /) -> V:
        """Return 1 where the scalar `x` is greater than `y`, and 0 elsewhere."""

    def lerp(self, start: V, end: V | float, weight: V | float, /) -> V:
        """Interpolate linearly. `weight` is not clamped."""
        origin: Value = start
        return origin + (end - origin) * weight

    def clamp(self, x: V, low: V | float = 0.0, high: V | float = 1.0, /) -> V:
        return self.minimum(self.maximum(x, low), high)

    def dot(self, x: V, y: V, /) -> V:
        """Return the scalar product of two three-channel values."""
        product: Value = cast(Value, x) * y
        channels: list[Value] = self.split(product, 1, 1, 1)
        return channels[0] + channels[1] + channels[2]


class SamplingOperations(PointwiseOperations[V]):
    """Adds reads at arbitrary points. Points have two channels, (x, y) in canvas units."""

    @abstractmethod
    def get_width(self, image: V, /) -> V | int:
        """Return the width of `image` in pixels."""

    @abstractmethod
    def get_pixel_grid(self, image: V, max_size: int | None = None) -> V:
        """Return the pixel centers of the square `image`, or of a grid of `max_size` if that is smaller."""

    @abstractmethod
    def sample(self, image: V, points: V, /) -> V:
        """Sample `image` bilinearly, clamped to its edge, at the size of `points`. A constant stays one."""


class Operations(SamplingOperations[V]):
    """Adds filters over whole images. This level is enough for the entire formula."""

    def reduce_to_constant(self, uniform_image: V, /) -> V:
        """Return an image whose pixels are all equal, or a constant if that is cheaper to sample."""
        return uniform_image

    @abstractmethod
    def upsample(self, image: V, reference: V, /) -> V:
        """Resize `image` bilinearly to the size of the larger `reference`. Neither has to be square."""

    @abstractmethod
    def halve_image(self, image: V, /) -> V:
        """Sample `image` bilinearly at half its width and height, rounded up and at least 2."""

    @abstractmethod
    def blur_pixels(self, image: V, sigma: float, /) -> V:
        """Like `blur`, for an image of any shape and a `sigma` in pixels."""

    @abstractmethod
    def blur(self, image: V, sigma: Any, /) -> V:
        """Apply a Gaussian blur, clamped to the edge. `sigma` is a float or a constant, in canvas units."""


def get_half_length(length: int) -> int:
    """Return a side of the result of `Operations.halve_image`, in pixels."""
    return max((length + 1) // 2, 2)


def formula_step(function: Function) -> Function:
    """Mark a function of the formula that Blender builds as one shared node group.

    Its positional parameters after `ops` are values. Its keyword parameters are plain Python options, and
    each combination of them gets a group of its own.
    """

    @wraps(function)
    def wrapper(ops: PointwiseOperations[Value], *values: Value, **options: Any) -> Any:
        return ops.run_step(function, values, options)

    return cast(Function, wrapper)
