"""The low-resolution copy of an input image that a solve works on."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ...core.color import compute_exposure_gain, to_display
from ...core.errors import MorphError
from ...core.sampling import Array, resize_image

PROXY_SIZE = 448
STRIP_ROWS = 16
MAX_HALF_FLOAT = np.finfo(np.float16).max.astype(np.float32)

Result = TypeVar("Result")


class Proxy:
    """A copy of a scene-linear, premultiplied (H, W, 4) image.

    `linear` has at most `PROXY_SIZE` pixels a side and only finite values. `aspect` is W / H.
    """

    def __init__(self, image: Array) -> None:
        if image.ndim != 3 or image.shape[2] != 4 or not image.size:
            raise MorphError(f"An image must have the shape (height, width, 4), not {image.shape}.")
        image = np.ascontiguousarray(image, np.float32)
        height, width = (min(side, PROXY_SIZE) for side in image.shape[:2])
        with np.errstate(invalid="ignore", over="ignore"):
            resized = resize_image(downsample_by_halving(image), height, width)
        if not np.isfinite(resized).all():
            finite = np.nan_to_num(image, posinf=0, neginf=0)
            resized = resize_image(downsample_by_halving(finite), height, width)
        # This limit keeps every later sum finite.
        self.linear = np.clip(resized, -MAX_HALF_FLOAT, MAX_HALF_FLOAT)
        self.aspect = image.shape[1] / image.shape[0]
        self._display_images: dict[int, Array] = {}
        self._memo: dict[object, Any] = {}

    @cached_property
    def gain(self) -> float:
        """The factor that brings `linear` into the networks' exposure range."""
        stride = max(1, min(self.linear.shape[:2]) // 100)
        return compute_exposure_gain(self.linear[::stride, ::stride])

    @cached_property
    def is_emissive(self) -> bool:
        """Whether it has color where alpha is 0, as a rendered flame does."""
        magnitude = np.abs(self.linear) @ np.array([1, 1, 1, 0], np.float32)
        return bool(magnitude[self.linear[..., 3] < 1e-4].sum() > 1e-3 * magnitude.sum())

    def resize_to_square(self) -> Array:
        """Return `linear` as (PROXY_SIZE, PROXY_SIZE, 4)."""
        return resize_image(self.linear, PROXY_SIZE)

    def apply_matte(self, alpha: Array) -> "Proxy":
        """Return the cutout under `alpha` (PROXY_SIZE, PROXY_SIZE), with this proxy's gain."""
        square = self.resize_to_square()
        return self.with_image(square * np.minimum(alpha[..., None] / np.maximum(square[..., 3:], 1e-6), 1))

    def with_image(self, image: Array) -> "Proxy":
        """Return a proxy of `image` that keeps this one's gain."""
        proxy = Proxy(image)
        proxy.gain = self.gain
        return proxy

    def get_display_image(self, size: int) -> Array:
        """Return the (size, size, 4) display image that the networks take."""
        if size not in self._display_images:
            self._display_images[size] = to_display(resize_image(self.linear, size), self.gain)
        return self._display_images[size]

    def get_or_compute(self, compute: Callable[..., Result], *arguments: object) -> Result:
        """Return `compute(self, *arguments)`, which is evaluated once and kept with this proxy."""
        cache_key = compute, *arguments
        if cache_key not in self._memo:
            self._memo[cache_key] = compute(self, *arguments)
        return self._memo[cache_key]


def downsample_by_halving(image: Array) -> Array:
    """Average pixel pairs along each axis of (H, W, C) while it is even and stays `PROXY_SIZE` or more.

    Blender's capture does the same in the compositor, so that both solve from identical values.
    """
    y_halvings, x_halvings = (_count_halvings(side) for side in image.shape[:2])
    if not y_halvings + x_halvings:
        return image
    height, width, channel_count = image.shape
    result = np.empty((height >> y_halvings, width >> x_halvings, channel_count), image.dtype)
    for top in range(0, len(result), STRIP_ROWS):  # a strip stays in the CPU cache
        strip = image[top << y_halvings : (top + STRIP_ROWS) << y_halvings]
        for _ in range(y_halvings):
            strip = strip[::2] + strip[1::2]
        for _ in range(x_halvings):
            strip = _add_column_pairs(strip)
        np.divide(strip, 2 ** (y_halvings + x_halvings), out=result[top : top + STRIP_ROWS])
    return result


def _count_halvings(side: int) -> int:
    return 1 + _count_halvings(side // 2) if side % 2 == 0 and side >= 2 * PROXY_SIZE else 0


def _add_column_pairs(image: Array) -> Array:
    """Return (H, W / 2, C). A matrix product gives the same sums as slicing, several times faster."""
    channel_count = image.shape[2]
    summation = np.tile(np.eye(channel_count, dtype=image.dtype), (2, 1))
    return (image.reshape(-1, 2 * channel_count) @ summation).reshape(len(image), -1, channel_count)
