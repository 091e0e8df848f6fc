"""The sides of a morph, and the (x, y) positions on them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import MorphError
from ..core.sampling import Array

Side = Literal["a", "b"]
SIDES: tuple[Side, Side] = ("a", "b")
PointTransform = Callable[[Side, Array], Array]
"""Maps the (P, 2) points of one side to another coordinate system."""


def parse_points(points: ArrayLike) -> Array:
    """Validate one (x, y) position or several, and return them as float64 (P, 2)."""
    array = np.atleast_2d(np.asarray(points, np.float64))
    if array.ndim != 2 or array.shape[1] != 2 or not array.size or not np.isfinite(array).all():
        raise MorphError("A guide's positions must be pairs of finite numbers.")
    return array
