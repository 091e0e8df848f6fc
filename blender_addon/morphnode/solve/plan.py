"""What a strategy hands to the later stages: a description of each layer, before it is aligned."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..core.sampling import Array
from ..frame.fields import HalfwayField, TwoWayField
from ..frame.solution import LayerRole, MatteMode

PLAN_FIELD_SIZE = 128


class Matte(NamedTuple):
    """One subject in one image. `alpha` is (MATTE_SIZE, MATTE_SIZE), from 0 to 1."""

    alpha: Array
    mode: MatteMode = MatteMode.REFINED


MattePair = tuple[Matte, Matte]


class FieldSource(Enum):
    """Where a layer's field comes from."""

    NETWORKS = auto()  # the coarse fit and the STN
    FIXED = auto()  # the plan's field as it is
    DENSE = auto()  # the plan's `dense_maps` as they are


class DenseMaps(NamedTuple):
    """A layer's finished maps from optical flow, as in `Layer`. Their sizes are the same for every pair.

    field: (N, N, 4). It must not be smoothed or downsampled for a still.
    confidence: (c, c), 0 where the aligned images differ by more than occlusion and lighting explain.
    """

    field: TwoWayField
    confidence: Array


@dataclass(frozen=True, eq=False)
class LayerPlan:
    """One layer. `role`, `mattes`, `matte_modes`, `is_same_scene` and `is_flat` are as in `Layer`.

    field: (PLAN_FIELD_SIZE, PLAN_FIELD_SIZE, 2), or None if `field_source` is NETWORKS or DENSE.
    dense_maps: None unless `field_source` is DENSE.
    """

    role: LayerRole
    field_source: FieldSource
    field: HalfwayField | None = None
    mattes: Array | None = None
    matte_modes: tuple[MatteMode, MatteMode] = (MatteMode.REFINED, MatteMode.REFINED)
    is_same_scene: bool = True
    dense_maps: DenseMaps | None = None
    is_flat: bool = False

    def get_matte(self, side: int) -> Matte:
        """Return the matte of A (`side` 0) or B (1). The base layer has none."""
        assert self.mattes is not None
        return Matte(self.mattes[..., side], self.matte_modes[side])


def plan_matched_base() -> LayerPlan:
    """Return a base layer that the networks align."""
    return LayerPlan(LayerRole.BASE, FieldSource.NETWORKS)


def plan_fixed_base(field: HalfwayField, is_same_scene: bool = True) -> LayerPlan:
    """Return a base layer that moves by `field`."""
    return LayerPlan(LayerRole.BASE, FieldSource.FIXED, field, is_same_scene=is_same_scene)


def plan_static_base(is_same_scene: bool = True) -> LayerPlan:
    """Return a base layer that does not move."""
    return plan_fixed_base(_create_zero_field(), is_same_scene)


def plan_subject(matte_a: Matte, matte_b: Matte) -> LayerPlan:
    """Return a subject layer, which the networks align."""
    return LayerPlan(
        LayerRole.SUBJECT,
        FieldSource.NETWORKS,
        mattes=np.dstack([matte_a.alpha, matte_b.alpha]).astype(np.float32),
        matte_modes=(matte_a.mode, matte_b.mode),
    )


def plan_overlay(alpha: Array) -> LayerPlan:
    """Return a static layer that covers `alpha` (MATTE_SIZE, MATTE_SIZE) in both images."""
    return LayerPlan(
        LayerRole.OVERLAY,
        FieldSource.FIXED,
        _create_zero_field(),
        np.dstack([alpha, alpha]),
        (MatteMode.PLAIN, MatteMode.PLAIN),
    )


def filter_by_role(plans: list[LayerPlan], role: LayerRole) -> list[LayerPlan]:
    return [plan for plan in plans if plan.role is role]


def _create_zero_field() -> HalfwayField:
    return HalfwayField(np.zeros((PLAN_FIELD_SIZE, PLAN_FIELD_SIZE, 2), np.float32))
