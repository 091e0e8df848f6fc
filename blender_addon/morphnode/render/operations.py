"""An array back end whose slow operations are JIT kernels. It computes the maps of layer extraction."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.sampling import Array
from ..frame.operations import NumpyOps, Value, get_half_length
from .filters import blur_gaussian, map_pixels, resize_bilinear
from .images import CanvasImage, FloatPair, to_float_pair
from .jit import JitOps, run_kernel
from .plates import Size, get_image_size
from .sampler import BilinearSampler


class JitArrayOps(NumpyOps):
    """`NumpyOps` with faster sampling, filters and channel copies. `sample` also takes a `CanvasImage`."""

    def __init__(self, canvas_size: Size) -> None:
        self._canvas_size = to_float_pair(*canvas_size)

    def split(self, image: Array, /, *channel_counts: int) -> list[Array]:
        """Return contiguous copies, because NumPy is slow on a strided view of a few channels."""
        if channel_counts == (3, 1):
            return [*run_kernel(_split_alpha_kernel, image)]
        return [np.ascontiguousarray(part) for part in super().split(image, *channel_counts)]

    def join(self, *parts: Array | float) -> Array:
        if np.shape(parts[0])[2:] != (3,) or np.shape(parts[0])[:2] != np.shape(parts[1])[:2]:
            return super().join(*parts)
        return run_kernel(JitOps.join, *parts)

    def dot(self, x: Array, y: Array, /) -> Array:
        return map_pixels(JitOps.dot, 1, x, y) if x.shape == y.shape else super().dot(x, y)

    def blur_pixels(self, image: Array, sigma: float, /) -> Array:
        return blur_gaussian(image, sigma)

    def halve_image(self, image: Array, /) -> Array:
        height, width = map(get_half_length, image.shape[:2])
        return resize_bilinear(image, (width, height))

    def upsample(self, image: Array, reference: Array, /) -> Array:
        if len(reference) < len(image):
            return super().upsample(image, reference)
        return resize_bilinear(image, get_image_size(reference))

    def sample(self, image: Array | CanvasImage, points: Array, /) -> Array:
        if not isinstance(image, np.ndarray):
            return run_kernel(_sample_canvas_image_kernel, image, points, self._canvas_size)
        return image if image.shape[:2] == (1, 1) else run_kernel(JitOps.sample, image, points)


class JitStepOps(JitArrayOps):
    """Runs each formula step that has no options as one kernel. Such a step must not use a filter."""

    def run_step(self, function: Callable[..., Any], values: Sequence[Any], options: dict[str, Any]) -> Any:
        return super().run_step(function, values, options) if options else run_kernel(function, *values)


def _sample_canvas_image_kernel(ops: JitOps, image: CanvasImage, points: Value, size: FloatPair) -> Value:
    return BilinearSampler(image)(ops, *ops.split(points * ops.join(*size) - 0.5, 1, 1))


def _split_alpha_kernel(ops: JitOps, image: Value) -> tuple[Value, ...]:
    return tuple(ops.split(image, 3, 1))
