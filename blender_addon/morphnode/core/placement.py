"""Which part of an image the canvas shows. Sizes are (width, height) in pixels.

Image units run from 0 to 1 on both axes of the source image, with y down, as canvas units do on the canvas.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .canvas import FitMode, compute_uv_scale
from .errors import MorphError
from .sampling import Array

Size = tuple[int, int]

IMAGE_CENTER = (0.5, 0.5)
UNIT_GAIN = (1.0, 1.0, 1.0)
# Flips canvas units or image units left to right.
MIRROR_MATRIX = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])


@dataclass(frozen=True)
class Placement:
    """The crop window of the fit mode "fill" in one image, and a color gain. It suits any resolution.

    The window never leaves the image: `zoom` rises as far as `roll` requires, and `center` is clamped.

    center: the window's (x, y) in image units. With None, a solve puts the window on the subject.
    zoom: the magnification, relative to the largest window that fits.
    roll: the window's clockwise rotation in the image, in radians.
    gain: a factor for each of linear red, green and blue.
    """

    center: tuple[float, float] | None = None
    zoom: float = 1.0
    roll: float = 0.0
    gain: tuple[float, float, float] = UNIT_GAIN

    def __post_init__(self) -> None:
        if self.center is not None:
            center = _parse_numbers(self.center, 2)
            if not center or not all(0 <= value <= 1 for value in center):
                raise MorphError(f"A placement's center must be two numbers from 0 to 1, not {self.center}.")
            object.__setattr__(self, "center", center)
        if not 1 <= self.zoom < math.inf:
            raise MorphError(f"A placement's zoom must be a finite number of at least 1, not {self.zoom}.")
        if not math.isfinite(self.roll):
            raise MorphError(f"A placement's roll must be a finite number, not {self.roll}.")
        gain = _parse_numbers(self.gain, 3)
        if not gain or not all(0 <= value < math.inf for value in gain):
            raise MorphError(f"A placement's gain must be three finite numbers from 0 up, not {self.gain}.")
        object.__setattr__(self, "gain", gain)

    @property
    def is_centered_fill(self) -> bool:
        """Whether the window is the largest upright one, in the image's center."""
        return self.center in (None, IMAGE_CENTER) and self.zoom == 1 and self.roll == 0

    def compute_window_size(self, image_size: Size, canvas_size: Size) -> Array:
        """Return the (2,) size of the window's bounding box, in image units."""
        return np.abs(self._compute_axes(image_size, canvas_size)).sum(axis=1)

    def compute_matrix(self, image_size: Size, canvas_size: Size, fit: FitMode = "fill") -> Array:
        """Return the (3, 3) matrix from canvas units to image units. A `center` of None is the image's."""
        if self.is_centered_fill:
            axes, center = np.diag(compute_uv_scale(image_size, canvas_size, fit)), np.array(IMAGE_CENTER)
        elif fit == "fill":
            axes = self._compute_axes(image_size, canvas_size)
            center = clamp_window_center(self.center or IMAGE_CENTER, np.abs(axes).sum(axis=1))
        else:
            raise MorphError(f"Only the fit fill has a crop that can be moved, but the fit is {fit}.")
        return np.vstack([np.c_[axes, center - axes.sum(axis=1) / 2], (0, 0, 1)])

    def _compute_axes(self, image_size: Size, canvas_size: Size) -> Array:
        """Return (2, 2), whose columns are the window's top edge and left edge in image units."""
        scale_x, scale_y = compute_uv_scale(image_size, canvas_size, "fill")
        cosine, sine = math.cos(self.roll), math.sin(self.roll)
        aspect = canvas_size[0] / canvas_size[1]
        axes = np.array([[cosine, -sine / aspect], [sine * aspect, cosine]]) * [[scale_x], [scale_y]]
        return axes / max(self.zoom, np.abs(axes).sum(axis=1).max())


def clamp_window_center(center: ArrayLike, window_size: Array) -> Array:
    """Return the (2,) point nearest to `center` at which a window of `window_size` is inside the image."""
    max_offset = np.maximum(1 - window_size, 0) / 2
    return 0.5 + np.clip(np.asarray(center, float) - 0.5, -max_offset, max_offset)


def snap_window_center(center: ArrayLike, window_size: Array, image_size: Size) -> tuple[float, float]:
    """Return the clamped `center` with the window's corner on a pixel's, so that a 1:1 crop is not blurred.

    A coordinate of 0.5 is kept.
    """
    clamped = clamp_window_center(center, window_size)
    corner = np.round((clamped - window_size / 2) * image_size) / image_size
    x, y = np.where(clamped == 0.5, 0.5, clamp_window_center(corner + window_size / 2, window_size))
    return float(x), float(y)


def transform_points(matrix: Array, points: ArrayLike) -> Array:
    """Apply the affine (3, 3) `matrix` to `points` (..., 2)."""
    return np.asarray(points) @ matrix[:2, :2].T + matrix[:2, 2]


def _parse_numbers(values: ArrayLike, count: int) -> tuple[float, ...]:
    """Return `values` as floats, or () unless they are `count` numbers."""
    array = np.asarray(values)
    return tuple(map(float, array)) if array.shape == (count,) and array.dtype.kind in "fiu" else ()


# The placement of an image that no solve has placed.
CENTERED = Placement(IMAGE_CENTER)
# The default of a solve.
AUTOMATIC = Placement()
