"""The two layouts of a displacement field. Both are square, with (x, y) vectors in canvas units.

They are distinct types, so that mypy rejects one in place of the other. At run time both are plain arrays.
"""

from typing import NewType

import numpy as np

from ..core.sampling import Array

HalfwayField = NewType("HalfwayField", Array)
"""(N, N, 2), `v`: point `p` of the halfway image lies at `p - v` in A and at `p + v` in B.

The solver optimizes this layout. Its motion paths are straight.
"""

TwoWayField = NewType("TwoWayField", Array)
"""(N, N, 4), `fa` then `fb`: point `p` of the halfway image lies at `p + fa / 2` in A and `p + fb / 2` in B.

A `Layer` stores this layout. The motion path is the parabola through the three points, and is straight
where `fa = -fb`.
"""


def to_two_way_field(field: HalfwayField) -> TwoWayField:
    """Convert `field` to the layout of a `Layer`, with straight motion paths."""
    return TwoWayField(np.concatenate([-2 * field, 2 * field], axis=-1))


def decompose_field(field: TwoWayField) -> tuple[HalfwayField, Array]:
    """Return the straight part of `field`, and its (N, N, 2) bend: from `p` to the midpoint of both ends."""
    to_a, to_b = field[..., :2], field[..., 2:]
    return HalfwayField((to_b - to_a) / 4), (to_b + to_a) / 4


def compose_field(straight: HalfwayField, bend: Array) -> TwoWayField:
    """Invert `decompose_field`."""
    return TwoWayField(np.dstack([2 * (bend - straight), 2 * (bend + straight)]))
