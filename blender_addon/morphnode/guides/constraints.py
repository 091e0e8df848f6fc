"""The guides as the solver takes them: point pairs, in order, with the structure that the warp must keep.

All positions are in canvas units. A point pair is (2, 2): a point in A and the corresponding point in B.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import MorphError
from ..core.sampling import Array, get_pixel_grid
from .cropping import are_pairs_visible
from .curves import CURVE_SPACING, compute_signed_distances, fit_affine
from .types import GuidePair, Guides

MAX_POINT_PAIRS = 2000
# The interior of a rigid region is sampled on a grid with at most this many points a side.
INTERIOR_GRID_SIZE = 12


class Constraint(NamedTuple):
    """The `point_pairs` (K, 2, 2) of one guide, or of one segment of a polyline.

    keeps_shape: whether they lie on one layer, and keep their affine relations at every time.
    rigid_outline: (P, 2, 2) around a region that moves by one affine transform.
    locked_outline: (P, 2, 2) around a region that later constraints do not change. It has no `point_pairs`.
    """

    point_pairs: Array
    keeps_shape: bool = False
    rigid_outline: Array | None = None
    locked_outline: Array | None = None


@dataclass(frozen=True, eq=False)
class Constraints:
    """`parts` are in the order of their guides."""

    parts: Sequence[Constraint]

    def __post_init__(self) -> None:
        if (count := len(self.point_pairs)) > MAX_POINT_PAIRS:
            raise MorphError(f"There are {count} guide points, and the limit is {MAX_POINT_PAIRS}.")

    @classmethod
    def from_point_pairs(cls, point_pairs: Array) -> "Constraints":
        """Return independent points, from `point_pairs` (K, 2, 2)."""
        return cls([Constraint(point_pairs)])

    @classmethod
    def from_guides(cls, guides: Guides) -> "Constraints":
        """Return the constraints of the active pairs, without the points that are cropped away."""
        return cls([part for pair in guides.active_pairs for part in _build_parts(pair)])

    @cached_property
    def point_pairs(self) -> Array:
        """(K, 2, 2), of all parts."""
        return np.concatenate([np.empty((0, 2, 2), np.float32), *(part.point_pairs for part in self.parts)])

    def split_by_layer(self, layer_indices: NDArray[np.intp]) -> dict[int, "Constraints"]:
        """Return the constraints of each layer that has any, given (K,) the layer under each point pair.

        A part that keeps its shape goes whole to the layer under most of it. A lock goes to every layer.
        """
        boundaries = np.cumsum([len(part.point_pairs) for part in self.parts])[:-1]
        indices_by_part = [
            np.full_like(indices, np.bincount(indices).argmax()) if part.keeps_shape else indices
            for part, indices in zip(self.parts, np.split(layer_indices, boundaries), strict=True)
        ]
        return {
            layer_index: Constraints(
                [
                    part._replace(point_pairs=part.point_pairs[indices == layer_index])
                    for part, indices in zip(self.parts, indices_by_part, strict=True)
                    if layer_index in indices or part.locked_outline is not None
                ]
            )
            for layer_index in np.unique(np.concatenate(indices_by_part)).tolist()
        }

    def iter_stages(self) -> Iterator[tuple["Constraints", "Constraints", Array | None]]:
        """Yield, up to each lock and then to the end: all parts, the new ones, and that lock's outline."""
        start = 0
        for end, part in enumerate(self.parts, 1):
            if part.locked_outline is not None or end == len(self.parts):
                yield Constraints(self.parts[:end]), Constraints(self.parts[start:end]), part.locked_outline
                start = end


def _build_parts(pair: GuidePair) -> Iterator[Constraint]:
    segments = pair.sample_segments()
    outline = np.concatenate(segments)
    # Outlines of opposite winding would be fitted by a collapse. As they are, they are reported as crossing.
    is_rigid = pair.rigid and _measure_signed_area(outline[:, 0]) * _measure_signed_area(outline[:, 1]) > 0
    if is_rigid:
        outline, interior = _fit_rigid_region(outline)
        segments = [np.concatenate([outline, interior])]
    keeps_shape = is_rigid or pair.shape != "curve"
    for point_pairs in segments:
        if len(visible_pairs := point_pairs[are_pairs_visible(point_pairs)].astype(np.float32)):
            yield Constraint(visible_pairs, keeps_shape, outline if is_rigid else None)
    if pair.locked:
        yield Constraint(np.empty((0, 2, 2), np.float32), locked_outline=outline)


def _measure_signed_area(polygon: Array) -> float:
    """Return the area of `polygon` (P, 2) by the shoelace formula. Its sign is the winding."""
    x, y = polygon.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def _fit_rigid_region(outline: Array) -> tuple[Array, Array]:
    """Return the point pairs on and inside `outline` (P, 2, 2), under the affine transform that fits it best.

    The fit is from the midpoints, so swapping A and B gives the same transform.
    """
    midpoints = outline.mean(axis=1)
    to_point_pairs = fit_affine(midpoints, outline.reshape(-1, 4))
    corner, extent = midpoints.min(axis=0), np.ptp(midpoints, axis=0)
    grid_size = int(np.clip(extent.max() / CURVE_SPACING, 1, INTERIOR_GRID_SIZE))
    grid = corner + extent * get_pixel_grid(grid_size).reshape(-1, 2)
    interior = grid[compute_signed_distances(midpoints, grid) < 0]
    return to_point_pairs(midpoints).reshape(-1, 2, 2), to_point_pairs(interior).reshape(-1, 2, 2)
