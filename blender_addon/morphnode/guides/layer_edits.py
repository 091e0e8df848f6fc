"""The user's edits of a morph's layers: brush strokes, matte edges, subject links and the strategy.

Positions and lengths are in pixels or canvas units, as each caller states. A length is one number, or one
along x and one along y, since canvas units differ between the axes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import MorphError
from ..core.sampling import Array
from .points import SIDES, PointTransform, Side, parse_points

MAX_STROKE_POINTS = 20_000  # of all strokes together
MAX_LINKS = 3
# Tracking follows this many points of a stroke, and interpolates their motion along it.
STROKE_ANCHOR_COUNT = 5

StrategyChoice = Literal[
    "flat_graphics", "cutout_components", "cutout", "dense_flow", "subjects", "single_warp", "rigid_warp"
]
STRATEGY_CHOICES: tuple[StrategyChoice, ...] = get_args(StrategyChoice)


class Anchor(NamedTuple):
    """The `points` (P, 2) of `side` that tracking follows from `frame`. With None they are not tracked."""

    side: Side
    points: Array
    frame: int | None


@dataclass(frozen=True, eq=False)
class SubjectStroke:
    """Paints all within `radius` of the polyline `points` into the subject of `side`, or erases it.

    `frame` is as in `GuidePair`.
    """

    side: Side
    points: ArrayLike
    radius: ArrayLike
    _: KW_ONLY
    remove: bool = False
    frame: int | None = 0

    def __post_init__(self) -> None:
        _check_side(self.side, "A subject stroke")
        parse_points(self.points)
        if parse_length(self.radius, "A subject stroke's radius").min() <= 0:
            raise MorphError(f"A subject stroke's radius must be greater than 0, not {self.radius!r}.")


@dataclass(frozen=True, eq=False)
class MatteEdge:
    """Moves the edge of the mattes of `side` outward by `grow`, and then fades it out over `feather`."""

    side: Side
    _: KW_ONLY
    grow: ArrayLike = 0.0
    feather: ArrayLike = 0.0

    def __post_init__(self) -> None:
        _check_side(self.side, "A matte edge")
        if parse_length(self.grow, "A matte edge's grow").prod() < 0:
            raise MorphError(f"A matte edge's grow must have one sign along x and y, not {self.grow}.")
        if parse_length(self.feather, "A matte edge's feather").min() < 0:
            raise MorphError(f"A matte edge's feather must be at least 0, not {self.feather}.")


@dataclass(frozen=True, eq=False)
class SubjectLink:
    """Morphs the subject at the position `a` in A into the one at `b` in B.

    in_front: whether it passes in front of the other subjects, apart from those of later such links.
    frame: as in `GuidePair`.
    """

    a: ArrayLike
    b: ArrayLike
    _: KW_ONLY
    in_front: bool = False
    frame: int | None = 0

    def __post_init__(self) -> None:
        if len(parse_points(self.a)) != 1 or len(parse_points(self.b)) != 1:
            raise MorphError("A subject link needs one position in A and one in B.")

    def get_point(self, side: Side) -> Array:
        """Return the (2,) position on `side`."""
        return parse_points(self.a if side == "a" else self.b)[0]


@dataclass(frozen=True, kw_only=True)
class LayerEdits:
    """First `links` apply, then the subject clicks and `strokes` in order, and then `edges`.

    strategy: the strategy to use in place of the one that scores best.
    """

    strokes: Sequence[SubjectStroke] = ()
    edges: Sequence[MatteEdge] = ()
    links: Sequence[SubjectLink] = ()
    strategy: StrategyChoice | None = None

    def __post_init__(self) -> None:
        for name in ("strokes", "edges", "links"):  # Tuples keep the edits immutable and hashable.
            object.__setattr__(self, name, tuple(getattr(self, name)))
        point_count = sum(len(parse_points(stroke.points)) for stroke in self.strokes)
        if point_count > MAX_STROKE_POINTS:
            raise MorphError(f"The strokes have {point_count} points, and the limit is {MAX_STROKE_POINTS}.")
        if len(self.links) > MAX_LINKS:
            raise MorphError(f"There are {len(self.links)} subject links, and the limit is {MAX_LINKS}.")
        if len({edge.side for edge in self.edges}) < len(self.edges):
            raise MorphError("Each side takes at most one matte edge.")
        if self.strategy is not None and self.strategy not in STRATEGY_CHOICES:
            raise MorphError(
                f"The strategy must be one of {', '.join(STRATEGY_CHOICES)}, not {self.strategy!r:.40}."
            )

    def get_strokes(self, side: Side) -> list[SubjectStroke]:
        return [stroke for stroke in self.strokes if stroke.side == side]

    def get_edge(self, side: Side) -> MatteEdge:
        return next((edge for edge in self.edges if edge.side == side), MatteEdge(side))

    def transform_points(self, transform: PointTransform) -> "LayerEdits":
        """Return a copy with the affine `transform` applied to every position and length."""
        strokes = [
            replace(
                stroke,
                points=transform(stroke.side, parse_points(stroke.points)),
                radius=_transform_length(transform, stroke.side, stroke.radius),
            )
            for stroke in self.strokes
        ]
        edges = [
            MatteEdge(
                edge.side,
                grow=_transform_length(transform, edge.side, edge.grow),
                feather=_transform_length(transform, edge.side, edge.feather),
            )
            for edge in self.edges
        ]
        links = [
            replace(
                link, a=transform("a", parse_points(link.a))[0], b=transform("b", parse_points(link.b))[0]
            )
            for link in self.links
        ]
        return replace(self, strokes=strokes, edges=edges, links=links)

    def map_frames(self, convert_frame: Callable[[int | None], int | None]) -> "LayerEdits":
        """Return a copy with `convert_frame` applied to the `frame` of each stroke and link."""
        return replace(
            self,
            strokes=[replace(stroke, frame=convert_frame(stroke.frame)) for stroke in self.strokes],
            links=[replace(link, frame=convert_frame(link.frame)) for link in self.links],
        )

    def list_anchors(self) -> list[Anchor]:
        """Return what tracking must follow: an anchor for each stroke, and then two for each link."""
        anchors = []
        for stroke in self.strokes:
            points = parse_points(stroke.points)
            anchors.append(Anchor(stroke.side, points[_select_anchor_indices(len(points))], stroke.frame))
        return anchors + [
            Anchor(side, link.get_point(side)[None], link.frame) for link in self.links for side in SIDES
        ]

    def move_anchors(self, positions: Iterable[Array]) -> "LayerEdits":
        """Return a copy whose anchors are at `positions`, which has (P, 2) for each of `list_anchors`."""
        remaining = iter(positions)
        strokes = []
        for stroke in self.strokes:
            points = parse_points(stroke.points)
            indices = _select_anchor_indices(len(points))
            offsets = next(remaining) - points[indices]
            motion = np.stack([np.interp(np.arange(len(points)), indices, axis) for axis in offsets.T], -1)
            strokes.append(replace(stroke, points=points + motion))
        links = [replace(link, a=next(remaining)[0], b=next(remaining)[0]) for link in self.links]
        return replace(self, strokes=strokes, links=links)


NO_EDITS = LayerEdits()


def parse_length(length: ArrayLike, name: str = "A length") -> Array:
    """Validate `length`, and return it as float64 (2,), along x and along y. The error uses `name`."""
    array = np.asarray(length, np.float64)
    if array.shape not in ((), (2,)) or not np.isfinite(array).all():
        raise MorphError(f"{name} must be a finite number, or one each for x and y.")
    return np.broadcast_to(array, 2)


def serialize_arrays(*arrays: ArrayLike) -> tuple[bytes, ...]:
    """Return positions or lengths in canvas units as a cache key, without their rounding errors."""
    return tuple(np.asarray(array, np.float64).round(5).tobytes() for array in arrays)


def _transform_length(transform: PointTransform, side: Side, length: ArrayLike) -> Array:
    """Return the half extents of the ellipse with the semi-axes `length` after `transform`, with its sign."""
    semi_axes = parse_length(length)
    points = transform(side, np.vstack([np.zeros(2), np.diag(semi_axes)]))
    return np.linalg.norm(points[1:] - points[0], axis=0) * np.sign(semi_axes.sum())


def _select_anchor_indices(point_count: int) -> NDArray[np.intp]:
    return np.linspace(0, point_count - 1, min(point_count, STROKE_ANCHOR_COUNT)).round().astype(np.intp)


def _check_side(side: object, subject: str) -> None:
    if side not in SIDES:
        raise MorphError(f'{subject} needs the side "a" or "b", not {side!r:.40}.')
