"""Editing a node's guides, a whole pair at a time. Positions are in canvas units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np

from ...core.errors import MorphError
from ...core.sampling import Array
from ...frame.solution import Solution
from ...guides.layer_edits import NO_EDITS, LayerEdits, SubjectLink
from ...guides.shapes import Shape
from ...guides.types import MAX_CLICKS, SIDES, Key, Side, SubjectClick
from ...solve.guide_mapping import propose_control_points
from ..inputs.masks import Spline, evaluate_mask_layers
from ..nodes import MorphNode
from ..ownership import mark_owned, require_editable
from . import bezier
from .layer_edits import read_layer_edits, write_layer_edits
from .pairing import get_layer_names, list_splines, remove_spline, synchronize_pairs
from .reading import SplinePair, evaluate_guides
from .space import get_guide_space

if TYPE_CHECKING:
    from ..inputs.capture import CapturedInputs

# An arbitrary feather weight, which `_has_shape_keys` writes and reads back.
PROBE_WEIGHT = 0.987


def create_pair(
    solution: Solution | None,
    side: Side,
    spline: Array,
    frame: int,
    closed: bool = False,
    shape: Shape = "curve",
) -> SplinePair:
    """Pair `spline` (P, 3, 2) on `side` with the match that `solution` proposes. With None it is a pin."""
    pair = SplinePair(dict.fromkeys(SIDES, spline), closed, 0, shape=shape)
    if solution is None:
        return pair
    basis = bezier.compute_outline_basis(spline, closed, shape)
    points = propose_control_points(solution, side, spline[:, 1], basis, closed)
    if shape != "ellipse":  # A point beyond the canvas could not be dragged.
        points = np.clip(points, 0, 1)
    return replace(pair, frame=frame).with_control_points("b" if side == "a" else "a", points)


class GuideEditor:
    """Edits the guides on the current frame, over `inputs`. It creates the node's mask if there is none."""

    def __init__(self, morph: MorphNode, inputs: "CapturedInputs") -> None:
        require_editable(morph.tree)
        settings = morph.settings
        if settings.guides is None:
            settings.guides = mark_owned(bpy.data.masks.new("Morph Guides"))
        if not settings.guides.is_editable:
            raise MorphError(
                "These guides are linked from another file: change them there, or make them local."
            )
        self._settings = settings
        self.mask = settings.guides
        self.properties = self.mask.morphnode
        self._frame_range = morph.current_frame_range
        self._space = get_guide_space(morph, inputs, morph.scene.frame_current)
        for side in SIDES:
            if not get_layer_names(self.mask.layers.keys(), side):
                self.mask.layers.new(name=side.upper())
        synchronize_pairs(self.mask)
        evaluate_guides(self.mask, self._frame_range)  # Raises if the splines do not pair up.

    def add_pairs(self, *pairs: SplinePair) -> None:
        """Append `pairs` with the next numbers, and select the last."""
        first_index = len(self.properties.pairs)
        for side in SIDES:
            splines = self._ensure_unkeyed_layer(side).splines
            for pair in pairs:
                spline = splines.new()
                spline.use_fill = False
                spline.use_cyclic = pair.closed
                spline.points.add(len(pair.splines[side]) - 1)
                for point in spline.points:
                    point.handle_type = "FREE"
                _write_spline(spline, self._space.canvas_to_mask(side, pair.splines[side]))
        self._tag_update()
        for properties, pair in zip(self.properties.pairs[first_index:], pairs, strict=True):
            properties.name = pair.name
            properties.shape = pair.shape
            properties.rigid = pair.rigid
            properties.locked = pair.locked
            properties.muted = pair.muted
            properties.timing = pair.timing
            properties.follow = pair.frame is not None
            properties.frame = pair.frame or 0
            for keyframe in pair.keyframes:
                self._set_keyframe(properties, keyframe)
        self.properties.selected = len(self.properties.pairs) - 1

    def move_spline(self, index: int, side: Side, spline: Array, following: bool) -> None:
        """Move one side of a pair to `spline` (P, 3, 2).

        While the node is `following` footage, a tracked pair gets a keyframe on any but its anchor frame.
        """
        layer, moved_spline = list_splines(self.mask, side)[index]
        properties = self.properties.pairs[index]
        frame = self._frame_range[0]
        is_keyed = self._has_shape_keys(layer)
        has_parent = any(point.parent.id for point in moved_spline.points)
        if following and properties.follow and properties.frame != frame and not (is_keyed or has_parent):
            self._set_keyframe(properties, Key(frame, side, spline[:, 1]))
        else:
            # A shape key stores every spline of its layer, so the others take their evaluated positions.
            for mask_spline, evaluated in zip(layer.splines, self._evaluate_layer(layer), strict=True):
                if mask_spline == moved_spline:
                    offset = self._space.canvas_to_mask(side, spline) - evaluated.points
                    _write_spline(mask_spline, evaluated.local_points + offset)
                elif is_keyed:
                    _write_spline(mask_spline, evaluated.local_points)
            if is_keyed:
                _insert_shape_key(self.mask, moved_spline)
        self._tag_update()

    def remove_pair(self, index: int) -> None:
        for side in SIDES:
            remove_spline(*list_splines(self.mask, side)[index])
        self.properties.pairs.remove(index)
        self.properties.selected = -1
        self._tag_update()

    def clear(self) -> None:
        for index in reversed(range(len(self.properties.pairs))):
            self.remove_pair(index)
        self.properties.clicks.clear()
        write_layer_edits(self._settings, NO_EDITS)

    def add_layer_edits(self, edits: LayerEdits) -> None:
        """Append the strokes and links of `edits`. Its edges and strategy, if any, replace the node's."""
        stored = read_layer_edits(self._settings)
        added = edits.transform_points(self._space.canvas_to_mask)
        merged = LayerEdits(
            strokes=[*stored.strokes, *added.strokes],
            edges=list({edge.side: edge for edge in (*stored.edges, *added.edges)}.values()),
            links=[*stored.links, *added.links],
            strategy=added.strategy or stored.strategy,
        )
        write_layer_edits(self._settings, merged)

    def set_links(self, links: Sequence[SubjectLink]) -> None:
        """Replace the node's subject links."""
        mask_links = LayerEdits(links=links).transform_points(self._space.canvas_to_mask).links
        write_layer_edits(self._settings, replace(read_layer_edits(self._settings), links=mask_links))

    def add_click(self, click: SubjectClick) -> None:
        if len(self.properties.clicks) >= MAX_CLICKS:
            raise MorphError(f"A node takes at most {MAX_CLICKS} subject clicks.")
        properties = self.properties.clicks.add()
        properties.side = click.side
        properties.position = self._space.canvas_to_mask(click.side, click.point)
        properties.remove = click.remove
        properties.after_strokes = click.after_strokes
        properties.follow = click.frame is not None
        properties.frame = click.frame or 0
        self._tag_update()

    def remove_click(self, index: int) -> None:
        self.properties.clicks.remove(index)
        self._tag_update()

    def _set_keyframe(self, pair_properties: Any, keyframe: Key) -> None:
        frame, side, points = keyframe
        keyframes = pair_properties.corrections
        existing = (stored for stored in keyframes if (stored.frame, stored.side) == (frame, side))
        stored = next(existing, None) or keyframes.add()
        stored.frame = frame
        stored.side = side
        stored["centres"] = self._space.canvas_to_mask(side, points).ravel().tolist()

    def _ensure_unkeyed_layer(self, side: Side) -> Any:
        last_name = get_layer_names(self.mask.layers.keys(), side)[-1]
        layer = self.mask.layers[last_name]
        if not self._has_shape_keys(layer):
            return layer
        _, _, number = last_name.partition("+")
        return self.mask.layers.new(name=f"{side.upper()} +{int(number or 0) + 1}")

    def _has_shape_keys(self, layer: Any) -> bool:
        """Python cannot read a layer's shape keys, so test whether evaluation overrides a changed point."""
        if not layer.splines:
            return False
        point = layer.splines[0].points[0]
        original_weight = point.weight
        point.weight = PROBE_WEIGHT
        evaluated_weight = self._evaluate_layer(layer)[0].feather[0]
        point.weight = original_weight
        return abs(evaluated_weight - PROBE_WEIGHT) > 1e-6

    def _evaluate_layer(self, layer: Any) -> list[Spline]:
        return evaluate_mask_layers(self.mask, self._frame_range)[0][layer.name]

    def _tag_update(self) -> None:
        synchronize_pairs(self.mask)
        self.mask.update_tag()


def swap_sides(mask: Any) -> None:
    """Exchange the guides of A and B, for a node whose inputs have been exchanged."""
    synchronize_pairs(mask)
    layers_by_new_name = {
        other_side.upper() + name[1:]: mask.layers[name]
        for side, other_side in ("ab", "ba")
        for name in get_layer_names(mask.layers.keys(), side)
    }
    for suffix in (" ", ""):  # Two passes, because layer names must be unique at every step.
        for name, layer in layers_by_new_name.items():
            layer.name = name + suffix
    keyframes = (keyframe for pair in mask.morphnode.pairs for keyframe in pair.corrections)
    for properties in (*mask.morphnode.clicks, *keyframes):
        properties.side = "b" if properties.side == "a" else "a"
    synchronize_pairs(mask)


def _write_spline(spline: Any, points: Array) -> None:
    """Set a mask spline to `points` (P, 3, 2), in mask units."""
    for point, (left_handle, position, right_handle) in zip(spline.points, points, strict=True):
        point.co = position
        point.handle_left = left_handle
        point.handle_right = right_handle


def _insert_shape_key(mask: Any, spline: Any) -> None:
    """Key the layer of `spline`. The operator needs an Image editor in Mask mode, and a selected point."""
    for layer in mask.layers:
        for point in (point for layer_spline in layer.splines for point in layer_spline.points):
            point.select = False
    spline.points[0].select = True
    space = bpy.context.space_data
    previous_mode = space.mode
    previous_mask = space.mask
    space.mode = "MASK"
    space.mask = mask
    try:
        bpy.ops.mask.shape_key_insert()
    finally:
        space.mode = previous_mode
        space.mask = previous_mask
