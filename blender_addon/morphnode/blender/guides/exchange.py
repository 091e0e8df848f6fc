"""Exporting and importing the guides file, whose positions are in each image's own pixels."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...core.sampling import Array
from ...guides.file import get_allowed_overhang, read_guides, write_guides
from ...guides.types import SIDES, GuidePair, Guides, Key, Side
from ..inputs.capture import CapturedInputs
from ..nodes import MorphNode
from . import bezier
from .edits import GuideEditor
from .reading import SplinePair, read_frame_guides
from .space import get_guide_space


def export_guides(morph: MorphNode, inputs: CapturedInputs, path: Path) -> None:
    """Write the guides, with frames counted from the start of the transition.

    Splines that have shape keys or tracker parents are written as they are on the current frame.
    """
    guides = read_frame_guides(morph, morph.scene.frame_current, inputs)
    space = get_guide_space(morph, inputs, morph.scene.frame_current)
    first_frame = morph.transition_frames[0]

    def to_anchor_index(frame: int | None) -> int | None:
        if frame is None:
            return None
        return max(frame - first_frame, 0) if len(morph.solved_frames) > 1 else 0

    def to_pixels(side: Side, points: Array, overhang: float = 0) -> Array:
        size = np.array(space.images[side].size)
        return np.clip(space.canvas_to_pixels(side, points), -overhang * size, (1 + overhang) * size)

    pairs = []
    for pair in guides.pairs:
        keyframes = []
        for keyframe in pair.keyframes:
            corrected_pair = pair.with_control_points(keyframe.side, np.asarray(keyframe.points))
            polyline = corrected_pair.compute_guide_points(keyframe.side)
            keyframes.append(keyframe._replace(frame=max(keyframe.frame - first_frame, 0), points=polyline))
        guide = replace(pair.as_guide(), frame=to_anchor_index(pair.frame), keys=keyframes)
        pairs.append(guide.transform_points(partial(to_pixels, overhang=get_allowed_overhang(pair.shape))))
    clicks = [replace(click, frame=to_anchor_index(click.frame)) for click in guides.clicks]
    edits = guides.edits.map_frames(to_anchor_index).transform_points(space.canvas_to_pixels)
    links = [
        replace(link, a=to_pixels("a", link.get_point("a")), b=to_pixels("b", link.get_point("b")))
        for link in guides.edits.map_frames(to_anchor_index).links
    ]
    pixel_guides = Guides((), clicks).transform_points(to_pixels)
    write_guides(path, replace(pixel_guides, pairs=pairs, edits=replace(edits, links=links)))


def import_guides(morph: MorphNode, inputs: CapturedInputs, path: Path, keep_existing: bool) -> None:
    """Add the file's guides to the node. An invalid file changes nothing."""
    space = get_guide_space(morph, inputs, morph.scene.frame_current)
    first_frame = morph.transition_frames[0]

    def to_scene_frame(index: int | None) -> int | None:
        return None if index is None else index + first_frame

    pixel_guides = read_guides(path, space.images["a"].size, space.images["b"].size)
    guides = pixel_guides.transform_points(space.pixels_to_canvas)
    pairs = [_convert_to_splines(pair, first_frame) for pair in guides.pairs]
    editor = GuideEditor(morph, inputs)
    if not keep_existing:
        editor.clear()
    kept_stroke_count = len(editor.properties.strokes)
    editor.add_layer_edits(guides.edits.map_frames(to_scene_frame))
    editor.add_pairs(*pairs)
    for click in guides.clicks:
        after_strokes = kept_stroke_count + min(click.after_strokes, len(guides.edits.strokes))
        editor.add_click(replace(click, frame=to_scene_frame(click.frame), after_strokes=after_strokes))


def _convert_to_splines(pair: GuidePair, first_frame: int) -> SplinePair:
    """Return `pair` on scene frames. An exported freehand curve gets its few control points back."""
    splines = {side: bezier.make_straight_spline(pair.get_points(side), pair.closed) for side in SIDES}
    stride = 1
    if pair.shape == "ellipse":
        splines = {side: bezier.make_ellipse_spline(pair.get_points(side)) for side in SIDES}
    elif pair.shape == "polyline":
        spline_a, spline_b = (bezier.recover_spline(pair.get_points(side), pair.closed) for side in SIDES)
        if spline_a is not None and spline_b is not None:
            splines = {"a": spline_a, "b": spline_b}
            stride = bezier.SAMPLES_PER_SEGMENT
    return SplinePair(
        splines,
        pair.closed,
        number=0,
        name=pair.name,
        muted=pair.muted,
        timing=pair.timing,
        frame=None if pair.frame is None else pair.frame + first_frame,
        keyframes=[
            Key(frame + first_frame, side, np.asarray(points)[::stride]) for frame, side, points in pair.keys
        ],
        shape=pair.shape,
        rigid=pair.rigid,
        locked=pair.locked,
    )
