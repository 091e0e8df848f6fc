"""Easing curves: a transition's time as a function of the fraction of its frames that has elapsed."""

import math
from collections.abc import Callable
from enum import StrEnum

# Robert Penner's constants, which Blender uses too. The first gives an overshoot of 10%.
BACK_STRENGTH = 1.70158
ELASTIC_PERIOD = 0.3


class Easing(StrEnum):
    LINEAR = "linear"
    IN = "in"
    OUT = "out"
    IN_OUT = "in-out"
    BACK = "back"
    ELASTIC = "elastic"

    @property
    def overshoots(self) -> bool:
        """Whether the time exceeds 1 before it ends there, which only extrapolation can show."""
        return self in (Easing.BACK, Easing.ELASTIC)

    def compute_time(self, fraction: float) -> float:
        """Return the time at `fraction`, which is from 0 to 1. Both ends are exact."""
        return fraction if fraction in (0, 1) else _CURVES[self](fraction)


_CURVES: dict[Easing, Callable[[float], float]] = {
    Easing.LINEAR: lambda t: t,
    Easing.IN: lambda t: t * t,
    Easing.OUT: lambda t: t * (2 - t),
    Easing.IN_OUT: lambda t: t * t * (3 - 2 * t),
    Easing.BACK: lambda t: 1 + (t - 1) ** 2 * ((BACK_STRENGTH + 1) * (t - 1) + BACK_STRENGTH),
    Easing.ELASTIC: lambda t: 1 - math.exp2(-10 * t) * math.cos(math.tau * t / ELASTIC_PERIOD),
}
