"""Guide pairs and subject clicks. Positions are (x, y), in pixels or canvas units as each caller states."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import MorphError
from ..core.sampling import Array
from .layer_edits import NO_EDITS, LayerEdits
from .points import SIDES as SIDES
from .points import PointTransform
from .points import Side as Side
from .points import parse_points as parse_points
from .shapes import ELLIPSE_POINT_COUNT, SHAPES, Shape, compute_outline, pair_outlines

MAX_CLICKS = 100


class Key(NamedTuple):
    """A keyframe: the position of one side of a pair on `frame`, with as many `points` as that side has."""

    frame: int
    side: Side
    points: ArrayLike


@dataclass(frozen=True, eq=False)
class GuidePair:
    """A point (2,) or a curve (P, 2) in A, and the corresponding one in B.

    shape: how the points are read and paired, as in `shapes`. An ellipse is always `closed`.
    rigid: whether the region inside moves by one affine transform, the best fit of the two outlines.
    locked: whether the pairs after this one leave the warp of the region inside as it is.
    timing: from -1, which changes late, to 1, which changes early.
    frame: the index of the footage frame on which it was placed. With None it is not tracked.
    """

    a: ArrayLike
    b: ArrayLike
    _: KW_ONLY
    shape: Shape = "curve"
    closed: bool = False
    rigid: bool = False
    locked: bool = False
    timing: float = 0.0
    muted: bool = False
    name: str = ""
    frame: int | None = 0
    keys: Sequence[Key] = ()

    def __post_init__(self) -> None:
        count_a, count_b = (len(self.get_points(side)) for side in SIDES)
        if (count_a == 1) != (count_b == 1):
            raise MorphError(
                "A guide must be a point in both images, or a curve in both,"
                f" but its point counts are {count_a} in A and {count_b} in B."
            )
        self._validate_shape(count_a, count_b)
        if not -1 <= self.timing <= 1:
            raise MorphError(f"A guide's timing must be from -1 to 1, not {self.timing}.")
        for key in self.keys:
            key_count, expected_count = len(parse_points(key.points)), len(self.get_points(key.side))
            if key_count != expected_count:
                raise MorphError(
                    f"A guide's key must have as many points as the guide: {expected_count}, not {key_count}."
                )

    def get_points(self, side: Side) -> Array:
        """Return the (P, 2) points of `side`."""
        return parse_points(self.a if side == "a" else self.b)

    def compute_outline(self, side: Side) -> Array:
        """Return the polyline (K, 2) that the points of `side` describe."""
        return compute_outline(self.get_points(side), self.shape)

    def sample_segments(self) -> list[Array]:
        """Return the (K, 2, 2) point pairs of `pair_outlines`. The pair must be in canvas units."""
        return pair_outlines(self.get_points("a"), self.get_points("b"), self.shape, self.closed)

    def transform_points(self, transform: PointTransform) -> "GuidePair":
        """Return a copy with `transform` applied to both sides and every key."""
        a, b = (transform(side, self.get_points(side)) for side in SIDES)
        keys = [key._replace(points=transform(key.side, parse_points(key.points))) for key in self.keys]
        return replace(self, a=a, b=b, keys=keys)

    def _validate_shape(self, count_a: int, count_b: int) -> None:
        counts = f"{count_a} in A and {count_b} in B"
        if self.shape not in SHAPES:
            raise MorphError(f"A guide's shape must be one of {', '.join(SHAPES)}, not {self.shape!r}.")
        if self.shape == "polyline" and not count_a == count_b > 1:
            raise MorphError(f"A polyline must have equal point counts of 2 or more, not {counts}.")
        if self.shape == "ellipse":
            if not count_a == count_b == ELLIPSE_POINT_COUNT:
                raise MorphError(f"An ellipse must have {ELLIPSE_POINT_COUNT} points a side, not {counts}.")
            object.__setattr__(self, "closed", True)
        if (self.rigid or self.locked) and not (self.closed and min(count_a, count_b) > 2):
            raise MorphError("A rigid or locked guide must be closed, with 3 or more points a side.")


@dataclass(frozen=True, eq=False)
class SubjectClick:
    """Adds the region at `position` to the subject of `side`, or removes it. `frame` is as in `GuidePair`.

    after_strokes: how many of `LayerEdits.strokes` apply before it.
    """

    side: Side
    position: ArrayLike
    _: KW_ONLY
    remove: bool = False
    frame: int | None = 0
    after_strokes: int = 0

    def __post_init__(self) -> None:
        if self.side not in SIDES or len(parse_points(self.position)) != 1:
            raise MorphError('A subject click needs the side "a" or "b", and one position.')

    @property
    def point(self) -> Array:
        """`position` as a (2,) array."""
        return parse_points(self.position)[0]


@dataclass(frozen=True, eq=False)
class Guides:
    """All the guide pairs, subject clicks and layer edits of one morph."""

    pairs: Sequence[GuidePair] = ()
    clicks: Sequence[SubjectClick] = ()
    edits: LayerEdits = field(default=NO_EDITS, kw_only=True)

    def __post_init__(self) -> None:
        if len(self.clicks) > MAX_CLICKS:
            raise MorphError(f"There are {len(self.clicks)} subject clicks, and the limit is {MAX_CLICKS}.")

    @property
    def active_pairs(self) -> list[GuidePair]:
        return [pair for pair in self.pairs if not pair.muted]

    def to_point_pairs(self) -> Array:
        """Return the active pairs as (N, 2, 2) points in A and in B. The guides must be in canvas units."""
        point_pairs = (segment for pair in self.active_pairs for segment in pair.sample_segments())
        return np.concatenate([np.empty((0, 2, 2)), *point_pairs])

    def transform_points(self, transform: PointTransform) -> "Guides":
        """Return a copy with `transform` applied to every pair, key, click and edit."""
        pairs = [pair.transform_points(transform) for pair in self.pairs]
        clicks = [
            replace(click, position=transform(click.side, click.point[None])[0]) for click in self.clicks
        ]
        return Guides(pairs, clicks, edits=self.edits.transform_points(transform))

    def restore_mirrored_pins(self) -> "Guides":
        """Move B back onto A in each pair that was a pin before one side was flipped on the canvas."""

        def restore_pin(pair: GuidePair) -> GuidePair:
            points_a, points_b = pair.get_points("a"), mirror_points(pair.get_points("b"))
            is_pin = (
                pair.frame is None and points_a.shape == points_b.shape and np.allclose(points_a, points_b)
            )
            return replace(pair, b=points_a) if is_pin else pair

        return Guides([restore_pin(pair) for pair in self.pairs], self.clicks, edits=self.edits)


@dataclass(frozen=True, eq=False)
class PixelGuides(Guides):
    """Guides in pixels, with A's and B's (width, height). It also behaves as (N, 2, 2) point pairs."""

    sizes: tuple[tuple[int, int], tuple[int, int]] = ((1, 1), (1, 1))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        normalized = self.transform_points(lambda side, points: points / self.sizes[SIDES.index(side)])
        return np.asarray(normalized.to_point_pairs() * np.array(self.sizes), dtype)

    def __len__(self) -> int:
        return len(self.__array__())

    def __iter__(self) -> Iterator[Array]:
        return iter(self.__array__())

    def __getitem__(self, index: Any) -> Array:
        return self.__array__()[index]


def mirror_points(points: Array) -> Array:
    """Flip `points` (..., 2) in canvas units left to right."""
    return np.stack([1 - points[..., 0], points[..., 1]], axis=-1)
