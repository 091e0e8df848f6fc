"""Parallel rendering in horizontal strips that fit the CPU cache."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import ceil
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array
from ..core.steps import limit_blas_threads
from ..core.threads import get_thread_count

Size = tuple[int, int]
"""(width, height) in pixels."""

# With smaller strips, threads contend for the GIL. Larger ones do not fit the cache.
STRIP_PIXELS = 2**16
MAX_STRIPS_PER_BAND = 8

Band = list[slice]
"""The row ranges of consecutive strips, which one thread renders with one set of buffers."""

StripEncoder = Callable[[Array], NDArray[Any]]
"""Converts a scene-linear (rows, W, 4) strip to an output format."""


@runtime_checkable
class SqrtStripEncoder(Protocol):
    """A `StripEncoder` that also accepts the square-root encoding, which saves a decoding pass."""

    def encode_from_sqrt(self, strip: Array, /) -> NDArray[Any]: ...


_thread_state = threading.local()


def disable_strip_threads() -> None:
    """Render this thread's strips on this thread. For a caller that already renders one frame per core."""
    _thread_state.is_serial = True


def assemble_strips(size: Size, render_band: Callable[[Band], Iterator[NDArray[Any]]]) -> NDArray[Any]:
    """Return the image made of the strips that `render_band` yields, with their dtype and channels."""
    image: NDArray[Any] | None = None
    allocation_lock = threading.Lock()

    def fill_band(band: Band) -> None:
        nonlocal image
        for rows, strip in zip(band, render_band(band), strict=True):
            with allocation_lock:
                if image is None:
                    image = np.empty((size[1], *strip.shape[1:]), strip.dtype)
            image[rows] = strip

    for_each_band(size, fill_band)
    assert image is not None
    return image


def for_each_band(size: Size, function: Callable[[Band], None]) -> None:
    """Call `function` on each band of an image of `size`, in parallel, and wait for all calls."""
    if getattr(_thread_state, "is_serial", False) or size[0] * size[1] <= STRIP_PIXELS:
        for band in _split_into_bands(size, thread_count=1):
            function(band)
    else:
        with limit_blas_threads():
            list(_get_pool(os.getpid()).map(function, _split_into_bands(size, get_thread_count())))


def _split_into_bands(size: Size, thread_count: int) -> list[Band]:
    """The band count is a multiple of `thread_count` where possible, to balance the load."""
    width, height = size
    strip_height = max(1, STRIP_PIXELS // width)
    strips = [slice(top, min(top + strip_height, height)) for top in range(0, height, strip_height)]
    bands_per_thread = ceil(len(strips) / (thread_count * MAX_STRIPS_PER_BAND))
    band_count = min(len(strips), thread_count * bands_per_thread)
    return [
        strips[len(strips) * index // band_count : len(strips) * (index + 1) // band_count]
        for index in range(band_count)
    ]


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool for each `process_id`, because threads do not survive a fork."""
    return ThreadPoolExecutor(get_thread_count())
