"""Remapping time so that equal steps give equal visible change."""

from dataclasses import replace

import numpy as np

from ...core.color import to_display
from ...core.sampling import Array, resize_image
from ...frame.draw import render_small_frames
from ...frame.maps import FrameParameters
from ...frame.matting import PYRAMID_SIZES
from ...frame.solution import Solution

REMAP_SIZE = 33
# The frames of a version 1 paper model are pinned, and were measured at this size.
BASIC_FRAME_SIZE = 96


def compute_even_time_remap(solution: Solution, a: Array, b: Array, gain: float) -> Array:
    """Return the (REMAP_SIZE,) times that divide the morph of `a` and `b` (H, W, 4) into equal changes."""
    size = BASIC_FRAME_SIZE if solution.basic_rendering else PYRAMID_SIZES[0]
    layers = tuple(replace(layer, field=resize_image(layer.field, size)) for layer in solution.layers)
    # Denser at the ends, where a dark pixel gains brightness fastest.
    times = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 21))
    frames = render_small_frames(
        replace(solution, layers=layers),
        resize_image(a, size),
        resize_image(b, size),
        map(FrameParameters, times),
    )
    displays = np.stack([to_display(frame, gain) for frame in frames])
    # The second term keeps time linear in a morph with no visible change.
    changes = np.abs(np.diff(displays, axis=0)).mean(axis=(1, 2, 3)) + 1e-3 * np.diff(times)
    cumulative = np.r_[0, changes.cumsum()]
    return np.interp(np.linspace(0, 1, REMAP_SIZE), cumulative / cumulative[-1], times).astype(np.float32)
