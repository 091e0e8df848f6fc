"""Tracking a node's guides through a range of footage."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.sampling import Array
from ...core.steps import Steps
from ...guides.layer_edits import Anchor, LayerEdits
from ...guides.tracking import track_guides_in_steps
from ...guides.types import SIDES, GuidePair, Guides, Key, Side, SubjectClick
from ..nodes import MorphNode, NodeHandle, resolve_handle
from .layer_edits import read_layer_edits
from .reading import FrameGuides, GuideTracks, SplinePair, evaluate_guides
from .space import GuideSpace, get_guide_space

if TYPE_CHECKING:
    from ..inputs.capture import CapturedInputs


def find_tracked_frames(morph: MorphNode, frames: range) -> range:
    """Return `frames`, extended to include the guides' anchor frames. It is empty if none is tracked."""
    (guides,) = evaluate_guides(morph.settings.guides, frames[:1])
    return _extend_frames(
        frames, _list_anchor_frames(guides._replace(edits=read_layer_edits(morph.settings)))
    )


def track_guides(
    handle: NodeHandle, frames: range, read_inputs: Callable[[range], Iterator["CapturedInputs"]]
) -> Steps[GuideTracks]:
    """Track the guides over `find_tracked_frames`. `read_inputs` captures the node's inputs on a range."""
    settings = resolve_handle(handle).settings
    guides_by_frame = evaluate_guides(settings.guides, frames)
    guides = guides_by_frame[0]._replace(edits=read_layer_edits(settings))
    anchor_frames = _list_anchor_frames(guides)
    tracked_frames = _extend_frames(frames, anchor_frames)
    if not tracked_frames:
        return GuideTracks()
    # An animated upstream transform places the images differently on each frame.
    spaces: dict[int, GuideSpace] = {}

    def read_frames(frame_range: range) -> Iterator["CapturedInputs"]:
        for frame, inputs in zip(frame_range, read_inputs(frame_range), strict=True):
            spaces[frame] = get_guide_space(resolve_handle(handle), inputs, frame)
            yield inputs

    for frame in anchor_frames:
        (anchor_inputs,) = read_frames(range(frame, frame + 1))
        yield 0.0
    width, height = anchor_inputs.size
    pairs = [pair for pair in guides.pairs if pair.frame is not None]
    clicks = [click for click in guides.clicks if click.frame is not None]
    request = _build_request(pairs, clicks, spaces, tracked_frames[0])
    results = yield from track_guides_in_steps(
        replace(request, edits=_place_anchors(guides.edits, spaces, tracked_frames[0])),
        ((inputs.a, inputs.b) for inputs in read_frames(tracked_frames)),
        len(tracked_frames),
        width / height,
    )

    def convert_path(side: Side, canvas_path: list[Array]) -> Array:
        by_frame = zip(tracked_frames, canvas_path, strict=True)
        return np.array([spaces[frame].canvas_to_mask(side, points) for frame, points in by_frame])

    tracks = GuideTracks(tracked_frames[0])
    for index, pair in enumerate(pairs):
        assert pair.frame is not None
        for side in _list_static_sides(guides.pairs.index(pair), guides_by_frame):
            path = convert_path(side, [result.pairs[index].get_points(side) for result in results])
            tracks = tracks.with_path(side, pair.get_control_points(side), pair.frame, path)
    for index, click in enumerate(clicks):
        assert click.frame is not None
        path = convert_path(click.side, [result.clicks[index].point for result in results])
        tracks = tracks.with_path(click.side, click.point[None], click.frame, path)
    anchors_by_frame = [result.edits.list_anchors() for result in results]
    for index, (side, points, anchor_frame) in enumerate(guides.edits.list_anchors()):
        if anchor_frame is not None:
            path = convert_path(side, [anchors[index].points for anchors in anchors_by_frame])
            tracks = tracks.with_path(side, points, anchor_frame, path)
    return tracks


def _list_anchor_frames(guides: FrameGuides) -> list[int]:
    """Return the scene frames on which a tracked guide was placed or corrected."""
    keyframes = (keyframe for pair in guides.pairs for keyframe in pair.keyframes)
    anchored: list[SplinePair | SubjectClick | Key | Anchor] = [*guides.pairs, *guides.clicks, *keyframes]
    anchored += guides.edits.list_anchors()
    return sorted({guide.frame for guide in anchored if guide.frame is not None})


def _extend_frames(frames: range, anchor_frames: list[int]) -> range:
    if not anchor_frames:
        return range(0)
    return range(min(frames[0], *anchor_frames), max(frames[-1], *anchor_frames) + 1)


def _list_static_sides(pair_index: int, guides_by_frame: list[FrameGuides]) -> list[Side]:
    """Return the sides of a pair that neither shape keys nor a tracker move. Those override a track."""
    first, *others = (guides.pairs[pair_index].splines for guides in guides_by_frame)
    return [side for side in SIDES if all(np.array_equal(other[side], first[side]) for other in others)]


def _place_anchors(edits: LayerEdits, spaces: dict[int, GuideSpace], first_frame: int) -> LayerEdits:
    """Return `edits` with the tracked anchors in canvas units, and frames counted from `first_frame`."""
    placed = edits.move_anchors(
        points if frame is None else spaces[frame].mask_to_canvas(side, points)
        for side, points, frame in edits.list_anchors()
    )
    return placed.map_frames(lambda frame: None if frame is None else frame - first_frame)


def _build_request(
    pairs: list[SplinePair], clicks: list[SubjectClick], spaces: dict[int, GuideSpace], first_frame: int
) -> Guides:
    """Return the control points in canvas units, with frames counted from the scene frame `first_frame`."""
    requested_pairs = []
    for pair in pairs:
        assert pair.frame is not None
        space = spaces[pair.frame]
        keyframes = [
            Key(frame - first_frame, side, spaces[frame].mask_to_canvas(side, points))
            for frame, side, points in pair.keyframes
        ]
        control_points = (space.mask_to_canvas(side, pair.get_control_points(side)) for side in SIDES)
        requested_pairs.append(
            GuidePair(*control_points, closed=pair.closed, frame=pair.frame - first_frame, keys=keyframes)
        )
    requested_clicks = []
    for click in clicks:
        assert click.frame is not None
        position = spaces[click.frame].mask_to_canvas(click.side, click.point)
        requested_clicks.append(replace(click, position=position, frame=click.frame - first_frame))
    return Guides(requested_pairs, requested_clicks)
