"""The result of a solve: how to warp and blend two images, independent of resolution and time."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.canvas import FitMode
from ..core.placement import CENTERED, Placement
from ..core.sampling import Array
from .fields import TwoWayField

# The generator is evaluated at this many evenly spaced times, from 0 to 1.
TIME_SLICES = 9


class LayerRole(StrEnum):
    """What a layer contains. The values are stored in `.blend` files."""

    BASE = "base"  # the background, or the whole image if it is the only layer
    BACKDROP = "backdrop"  # a featureless base
    SUBJECT = "subject"
    OVERLAY = "held"  # static content that is the same in both images, such as a caption


class MatteMode(StrEnum):
    """How a layer is extracted from a plate. The values are stored in `.blend` files."""

    REFINED = "refined"  # by its matte, refined to the plate's edges with a color key
    EXACT = "exact"  # by the artist's full-resolution mask, or by the unrefined matte if there is none
    PLAIN = "plain"  # by its unrefined matte
    ALPHA = "alpha"  # the plate is a cutout, and all of it is the layer
    COMPONENT = "piece"  # the plate is a cutout, and the part under the dilated matte is the layer


class LayerSpec(NamedTuple):
    """The properties of a `Layer` that select branches of the formula. Compiled code is cached by them.

    `style_count` is the S of `Layer.correction`, or 0 if there is no correction.
    """

    halfway: bool
    style_count: int
    bounded: bool
    has_border_detail: tuple[bool, bool]
    role: LayerRole
    matte_modes: tuple[MatteMode, MatteMode]
    is_static: bool
    has_arrival_map: bool
    is_same_scene: bool
    is_same_content: bool
    is_flat: bool

    @property
    def has_backdrops(self) -> tuple[bool, ...]:
        """For A and B, whether the layer is a flat graphic on its backdrop, whose alpha is no matte."""
        is_flat_base = self.is_flat and self.role is not LayerRole.SUBJECT
        return tuple(is_flat_base and mode is MatteMode.REFINED for mode in self.matte_modes)

    @property
    def has_tint(self) -> bool:
        """Whether a side can be missing, so that its color must be restored. Not so in a plain dissolve."""
        return self.is_same_scene or not self.is_static

    @property
    def is_in_matte(self) -> bool:
        """Whether the layer is part of the matte pass."""
        return self.is_flat or self.role is LayerRole.SUBJECT


@dataclass(frozen=True, eq=False)
class Layer:
    """One smooth warp and its blend, as square low-resolution maps, top row first.

    field: (N, N, 4) displacements to A and to B, in canvas units.
    halfway: whether the maps lie on the halfway image, as `TwoWayField` describes. If not, as in the paper,
        they lie on the output frame, which samples A at the offset `t * fa` and B at `(1 - t) * fb`.
    confidence: (c, c) match confidence, from 0 to 1.
    correction: (T, S, n, n, 4), the generator's color residual (3) and blend-weight residual (1), at T
        content times and S style times. With S = 1, style time equals content time in each slice.
    bounded: whether the corrected color stays on the line between the two warped images' colors.
    has_border_detail: for A and B, whether clamping samples to the edge would leave visible streaks.
    mattes: (M, M, 2), the layer's alpha in A and in B. The base layer has none: it is the remainder.
    matte_modes: how the layer is extracted from A and from B.
    is_static: whether `field` is zero, so that the warp can be skipped.
    arrival_map: (N, N, 4), for content that is in only one image: the style time at which each point
        switches to B, the rate of that switch, its weight against the normal blend, and B's alpha minus A's.
    is_same_scene: whether either image can replace the other where a front layer occludes it.
    is_same_content: whether the warp aligns the same surfaces, so that their mean colors differ by lighting.
    is_flat: whether both images are flat graphics, whose outlines `graphics` interpolates. A side whose
        matte mode is REFINED is keyed from a plain backdrop, and any other has alpha.
    """

    field: TwoWayField
    halfway: bool
    confidence: Array
    correction: Array | None = None
    bounded: bool = True
    has_border_detail: tuple[bool, bool] = (False, False)
    role: LayerRole = LayerRole.BASE
    mattes: Array | None = None
    matte_modes: tuple[MatteMode, MatteMode] = (MatteMode.REFINED, MatteMode.REFINED)
    is_static: bool = False
    arrival_map: Array | None = None
    is_same_scene: bool = True
    is_same_content: bool = False
    is_flat: bool = False

    def __post_init__(self) -> None:
        if self.field.shape[2:] != (4,):
            raise ValueError(f"field must be a TwoWayField of shape (N, N, 4), not {self.field.shape}.")

    @property
    def size(self) -> int:
        """N, the side of `field` in pixels."""
        return len(self.field)

    @property
    def spec(self) -> LayerSpec:
        return LayerSpec(
            halfway=self.halfway,
            style_count=0 if self.correction is None else self.correction.shape[1],
            bounded=self.bounded,
            has_border_detail=self.has_border_detail,
            role=self.role,
            matte_modes=self.matte_modes,
            is_static=self.is_static,
            has_arrival_map=self.arrival_map is not None,
            is_same_scene=self.is_same_scene,
            is_same_content=self.is_same_content,
            is_flat=self.is_flat,
        )

    @cached_property
    def atlas(self) -> Array | None:
        """`correction` as one (T * n, S * n, 4) texture, with content time along y and style time along x."""
        if self.correction is None:
            return None
        time_count, style_count, size = self.correction.shape[:3]
        return self.correction.transpose(0, 2, 1, 3, 4).reshape(time_count * size, style_count * size, 4)


@dataclass(frozen=True, eq=False)
class Solution:
    """Everything that rendering needs besides the plates.

    layers: from back to front.
    time_remap: (K,) lookup table from K evenly spaced input times to morph times.
    warnings: messages for the user, such as a weak match.
    basic_rendering: render with bilinear sampling, mirrored borders and no tint. Paper models and stored
        solutions of version 1 models use this.
    perceptual: whether colors blend in the square-root encoding. Color residuals are then in it too.
    white_level: the maximum to which a tint may raise a color, in the encoding of the blend.
    time_offsets: (n, n) over A, from the guides: how early each point changes, as a fraction of the morph.
    mirrored: for A and B, whether the library's `Morph` flips that image left to right before it warps it.
    placements, fits: for A and B, how that image was put on the canvas, before it was flipped.
    aspect: the canvas's width over its height, if A has another shape.
    """

    layers: tuple[Layer, ...]
    time_remap: Array | None = None
    warnings: tuple[str, ...] = ()
    basic_rendering: bool = True
    perceptual: bool = False
    white_level: float = 1.0
    time_offsets: Array | None = None
    mirrored: tuple[bool, bool] = (False, False)
    placements: tuple[Placement, Placement] = (CENTERED, CENTERED)
    fits: tuple[FitMode, FitMode] = ("fill", "fill")
    aspect: float | None = None

    @classmethod
    def from_field(cls, field: TwoWayField, halfway: bool = True) -> Self:
        """Return a single warp with a cross-dissolve."""
        return cls((Layer(field, halfway, np.ones((1, 1), np.float32)),))

    @classmethod
    def create_dissolve(cls) -> Self:
        """Return a cross-dissolve with no warp."""
        return cls.from_field(TwoWayField(np.zeros((2, 2, 4), np.float32)), halfway=False)

    @property
    def top_layer(self) -> Layer:
        return self.layers[-1]

    @cached_property
    def time_offset_sigma(self) -> float:
        """The blur, in canvas units, that keeps a hard-edged timing matte from tearing the warp.

        It is proportional to the 95th percentile of the displacement.
        """
        magnitudes = (np.linalg.norm(layer.field[..., 2:], axis=-1) for layer in self.layers)
        displacement = max(float(np.quantile(magnitude, 0.95)) for magnitude in magnitudes)
        return round(float(np.clip(0.7 * displacement, 0.03, 0.3)), 2)

    def replace_in_layers(self, **changes: Any) -> Self:
        """Return a copy with `dataclasses.replace(layer, **changes)` applied to every layer."""
        return replace(self, layers=tuple(replace(layer, **changes) for layer in self.layers))
