"""Reading a node's guides on a frame, with their shape keys, tracker parents and feature tracks applied."""

import zlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.errors import MorphError
from ...core.sampling import Array
from ...guides.layer_edits import NO_EDITS, LayerEdits
from ...guides.shapes import ELLIPSE_POINT_COUNT, Shape, compute_outline
from ...guides.types import SIDES, GuidePair, Guides, Key, Side, SubjectClick, mirror_points
from ..inputs.masks import MaskLayers, canvas_to_mask, evaluate_mask_layers, mask_to_canvas
from ..nodes import MorphNode
from ..storage.guide_properties import TRACKS_KEY
from . import bezier
from .layer_edits import read_layer_edits
from .pairing import get_layer_names
from .space import GuideSpace, Size, get_guide_space

if TYPE_CHECKING:
    from ..inputs.capture import CapturedInputs


@dataclass(frozen=True, eq=False)
class SplinePair:
    """A guide pair as splines.

    splines: by side, (P, 3, 2) as in `bezier`.
    number: its label in the Morph editor.
    frame: the scene frame from which its feature is tracked, or None if it is not tracked.
    keyframes: corrections of its control points on other scene frames.
    shape, rigid, locked: as in `GuidePair`.
    """

    splines: dict[Side, Array]
    closed: bool
    number: int
    name: str = ""
    muted: bool = False
    timing: float = 0.0
    frame: int | None = None
    keyframes: list[Key] = field(default_factory=list)
    shape: Shape = "curve"
    rigid: bool = False
    locked: bool = False

    @property
    def is_region(self) -> bool:
        """Whether it encloses an area, and so can be rigid or locked."""
        return self.closed and all(len(self.get_polyline(side)) > 2 for side in SIDES)

    @property
    def is_pin(self) -> bool:
        """Whether it is untracked and has the same position on both sides. It must be in canvas units."""
        points_a, points_b = map(self.get_control_points, SIDES)
        return (
            self.frame is None
            and points_a.shape == points_b.shape
            and np.allclose(points_a, points_b, atol=bezier.POSITION_TOLERANCE)
        )

    @property
    def kind_name(self) -> str:
        """The name of the tool that draws such a pair. It must be in canvas units."""
        if len(self.splines["a"]) == 1:
            return "Pin" if self.is_pin else "Point"
        if self.shape == "polyline" and bezier.is_straight(self.splines["a"], self.closed):
            return "Line"
        return "Ellipse" if self.shape == "ellipse" else "Curve"

    def restore_mirrored_pin(self) -> "SplinePair":
        """If it was a pin before one side was flipped, move B back onto A. It must be in canvas units."""
        unflipped = replace(self, splines=self.splines | {"b": mirror_points(self.splines["b"])})
        return replace(self, splines=dict.fromkeys(SIDES, self.splines["a"])) if unflipped.is_pin else self

    def get_control_points(self, side: Side) -> Array:
        return self.splines[side][:, 1]

    def get_polyline(self, side: Side) -> Array:
        if self.shape == "ellipse":
            return compute_outline(self.get_control_points(side), self.shape)
        return bezier.flatten_spline(self.splines[side], self.closed)

    def compute_guide_points(self, side: Side) -> Array:
        """Return the (K, 2) points that a `GuidePair` of this shape has on `side`."""
        if self.shape == "ellipse":
            return self.get_control_points(side)
        is_straight = all(bezier.is_straight(spline, self.closed) for spline in self.splines.values())
        if self.shape == "polyline" and not is_straight:  # Both sides need equal counts.
            return bezier.sample_spline(self.splines[side], self.closed)
        return self.get_polyline(side)

    def with_spline(self, side: Side, spline: Array) -> "SplinePair":
        return replace(self, splines=self.splines | {side: spline})

    def with_control_points(self, side: Side, control_points: Array) -> "SplinePair":
        spline = bezier.move_control_points(self.splines[side], control_points, self.closed, self.shape)
        return self.with_spline(side, spline)

    def as_guide(self) -> GuidePair:
        return GuidePair(
            *map(self.compute_guide_points, SIDES),
            shape=self.shape,
            closed=self.closed,
            rigid=self.rigid,
            locked=self.locked,
            timing=self.timing,
            muted=self.muted,
            name=self.name,
        )


class FrameGuides(NamedTuple):
    """A node's guides on one frame. The `frame` of a click or an edit is a scene frame here."""

    pairs: list[SplinePair]
    clicks: list[SubjectClick]
    edits: LayerEdits = NO_EDITS

    def to_canvas(self, space: GuideSpace) -> "FrameGuides":
        """Convert from mask units to canvas units."""
        pairs = [
            replace(
                pair,
                splines={side: space.mask_to_canvas(side, pair.splines[side]) for side in SIDES},
                keyframes=[
                    keyframe._replace(points=space.mask_to_canvas(keyframe.side, keyframe.points))
                    for keyframe in pair.keyframes
                ],
            )
            for pair in self.pairs
        ]
        if space.is_mirrored:
            pairs = [pair.restore_mirrored_pin() for pair in pairs]
        clicks = [
            replace(click, position=space.mask_to_canvas(click.side, click.point)) for click in self.clicks
        ]
        return FrameGuides(pairs, clicks, self.edits.transform_points(space.mask_to_canvas))

    def as_guides(self) -> Guides:
        """Return the solver's guides. They must be in canvas units."""
        return Guides([pair.as_guide() for pair in self.pairs], self.clicks, edits=self.edits)


class GuideTracks(NamedTuple):
    """The tracked positions of a node's guides.

    paths: by `get_track_name`, (frame_count, P, 2) from the scene frame `first_frame`. They are stored as
        the canvas units of a canvas of `canvas_size` that mask units span.
    """

    first_frame: int = 0
    paths: dict[str, Array] = {}
    canvas_size: Size = (1, 1)

    def get_track_name(self, side: Side, points: Array, anchor_frame: int) -> str:
        """Name a track by the `points` (P, 2) that it starts from, so that moving a guide orphans it."""
        position = mask_to_canvas(points, self.canvas_size).round(5)
        return f"{side} {anchor_frame} {zlib.crc32(position.tobytes())}"

    def with_path(self, side: Side, points: Array, anchor_frame: int, path: Array) -> "GuideTracks":
        """Add the `path` (frame_count, P, 2) of `points` (P, 2), both in mask units."""
        name = self.get_track_name(side, points, anchor_frame)
        return self._replace(paths=self.paths | {name: mask_to_canvas(path, self.canvas_size)})

    def find_points(self, side: Side, points: Array, anchor_frame: int | None, frame: int) -> Array | None:
        """Return where `points` (P, 2) were tracked to on `frame`, in mask units, if they were."""
        if anchor_frame is None or anchor_frame == frame:
            return None
        path = self.paths.get(self.get_track_name(side, points, anchor_frame))
        if path is None:
            return None
        tracked_points = path.reshape(-1, *points.shape).take(frame - self.first_frame, axis=0, mode="clip")
        return canvas_to_mask(tracked_points, self.canvas_size)

    def store(self, tree: Any) -> None:
        paths = {name: path.ravel().tolist() for name, path in self.paths.items()}
        tree[TRACKS_KEY] = {"first": self.first_frame, "size": self.canvas_size} | paths

    @classmethod
    def load(cls, tree: Any) -> "GuideTracks":
        stored = dict(tree.get(TRACKS_KEY, {}))
        first_frame = stored.pop("first", 0)
        width, height = stored.pop("size", (1, 1))
        return cls(first_frame, {name: np.array(path) for name, path in stored.items()}, (width, height))


def read_frame_guides(
    morph: MorphNode, frame: int, inputs: "CapturedInputs", tracks: GuideTracks | None = None
) -> FrameGuides:
    """Return the node's guides on the scene frame `frame`, in the canvas units of `inputs`.

    With `tracks`, guides that follow their features move to their tracked or keyframed positions.
    """
    edits = read_layer_edits(morph.settings)
    if morph.settings.guides is None and not edits.edges:
        return FrameGuides([], [], edits)
    (mask_guides,) = evaluate_guides(morph.settings.guides, range(frame, frame + 1))
    mask_guides = mask_guides._replace(edits=edits)
    space = get_guide_space(morph, inputs, frame)
    if tracks is None:
        return mask_guides.to_canvas(space)

    def find_mask_position(side: Side, points: Array, anchor_frame: int | None) -> Array:
        tracked_points = tracks.find_points(side, points, anchor_frame, frame)
        return points if tracked_points is None else tracked_points

    def find_position(side: Side, points: Array, anchor_frame: int | None) -> Array:
        return space.mask_to_canvas(side, find_mask_position(side, points, anchor_frame))

    pairs = []
    for mask_pair, pair in zip(mask_guides.pairs, mask_guides.to_canvas(space).pairs, strict=True):
        keyframes = {keyframe.side: keyframe for keyframe in pair.keyframes if keyframe.frame == frame}
        for side in SIDES if pair.frame is not None else ():
            if side in keyframes:
                points = np.asarray(keyframes[side].points)
            else:
                points = find_position(side, mask_pair.get_control_points(side), pair.frame)
            pair = pair.with_control_points(side, points)
        pairs.append(pair)
    clicks = [
        replace(click, position=find_position(click.side, click.point[None], click.frame))
        for click in mask_guides.clicks
    ]
    edits = edits.move_anchors(find_mask_position(*anchor) for anchor in edits.list_anchors())
    return FrameGuides(pairs, clicks, edits.transform_points(space.mask_to_canvas))


def evaluate_guides(mask: Any, frames: range) -> list[FrameGuides]:
    """Return the guides in `mask` on each of `frames`, in mask units and without feature tracks."""
    if mask is None:
        return [FrameGuides([], [])] * len(frames)
    clicks = [
        SubjectClick(
            click.side,
            click.position[:],
            remove=click.remove,
            frame=click.frame if click.follow else None,
            after_strokes=click.after_strokes,
        )
        for click in mask.morphnode.clicks
    ]
    return [
        FrameGuides(_read_pairs(layers, mask.morphnode.pairs), clicks)
        for layers in evaluate_mask_layers(mask, frames)
    ]


def _read_pairs(layers: MaskLayers, pair_properties: Any) -> list[SplinePair]:
    if not all(get_layer_names(layers, side) for side in SIDES):
        raise MorphError("The guides' mask needs one layer named A and one named B.")
    splines_a, splines_b = (
        [spline for name in get_layer_names(layers, side) for spline in layers[name]] for side in SIDES
    )
    if len(splines_a) != len(splines_b):
        raise MorphError(
            f"Guides come in pairs, but layer A has {len(splines_a)} splines "
            f"and layer B has {len(splines_b)}."
        )
    pairs = []
    for index, (spline_a, spline_b) in enumerate(zip(splines_a, splines_b, strict=True)):
        closed = spline_a.closed and spline_b.closed and len(spline_a.points) > 1
        pair = SplinePair({"a": spline_a.points, "b": spline_b.points}, closed, index + 1)
        if index < len(pair_properties):
            pair = _apply_properties(pair, pair_properties[index])
        if (len(spline_a.points) == 1) != (len(spline_b.points) == 1):
            raise MorphError(f"Guide {pair.number} is a point on one layer and a curve on the other.")
        pairs.append(pair)
    return pairs


def _apply_properties(pair: SplinePair, properties: Any) -> SplinePair:
    keyframes = [
        Key(keyframe.frame, keyframe.side, np.reshape(keyframe["centres"], (-1, 2)))
        for keyframe in properties.corrections
        if properties.follow and len(keyframe["centres"]) == pair.get_control_points(keyframe.side).size
    ]
    return replace(
        pair,
        number=properties.number,
        name=properties.name,
        muted=properties.muted,
        timing=properties.timing,
        frame=properties.frame if properties.follow else None,
        keyframes=keyframes,
        shape=_resolve_shape(pair, properties.shape),
        rigid=properties.rigid and pair.is_region,
        locked=properties.locked and pair.is_region,
    )


def _resolve_shape(pair: SplinePair, shape: Shape) -> Shape:
    """Return `shape`, unless points were added or removed in the Mask editor so that only a curve fits."""
    count_a, count_b = (len(pair.splines[side]) for side in SIDES)
    if not count_a == count_b > 1:
        return "curve"
    return (
        "polyline" if shape == "ellipse" and not (pair.closed and count_a == ELLIPSE_POINT_COUNT) else shape
    )
