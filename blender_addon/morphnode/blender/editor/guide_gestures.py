"""The gestures that add, move and redraw guides. A `pixel` (2,) is a region's."""

from dataclasses import replace

import bpy
import numpy as np

from ...core.sampling import Array
from ...guides.curves import align_curve, measure_arc_lengths
from ...guides.freehand import ControlPoints, fit_stroke, fit_stroke_to_partner, trim_overlap
from ...guides.shapes import Shape, compute_outline, make_ellipse
from ...guides.snapping import PARTNER_RADIUS_FRACTION, snap_control_points
from ...guides.types import SIDES, Side
from ..guides import bezier
from ..guides.edits import create_pair
from ..guides.reading import SplinePair
from .gestures import DRAG_THRESHOLD, Gesture
from .hit_testing import Hit
from .panes import Pane
from .state import Editor, PendingSide, get_ui_scale

# In pixels at a UI scale of 1.
MIN_STROKE_LENGTH = 20
CLOSING_RADIUS = 16
MIN_CLOSED_STROKE_LENGTH = 80
MIN_ELLIPSE_RADIUS = 3
SNAP_RADIUS = 12
# How far outside the canvas the box of an ellipse may reach, in canvas units.
MAX_ELLIPSE_OVERHANG = 0.5


class GuideGesture(Gesture):
    @property
    def other_side(self) -> Side:
        return "b" if self.pane.side == "a" else "a"

    def add_pair(self, pair: SplinePair) -> None:
        guide_editor = self.editor.edit_guides()
        guide_editor.add_pairs(pair)
        if pair.frame is not None:
            self.editor.pending_side = PendingSide(guide_editor.properties.pairs[-1].number, self.other_side)

    def move_pair(self, index: int, pair: SplinePair, sides: tuple[Side, ...]) -> None:
        """Select the pair at `index`, and give it the splines of `pair` on `sides`."""
        guide_editor = self.editor.edit_guides()
        guide_editor.properties.selected = index
        for side in sides:
            guide_editor.move_spline(index, side, pair.splines[side], self.editor.preview.is_range)


class AddPoint(GuideGesture):
    def __init__(self, editor: Editor, pane: Pane, pixel: Array, is_pin: bool) -> None:
        super().__init__(editor, pane, pixel)
        self._is_pin = is_pin
        self._number = max((pair.number for pair in editor.pairs), default=0) + 1
        self.handle_drag(pixel)

    def handle_drag(self, pixel: Array) -> None:
        spline = bezier.make_smooth_spline(self.to_canvas(pixel)[None], closed=False)
        pair = create_pair(None if self._is_pin else self.solution, self.pane.side, spline, self.frame)
        self._pair = replace(pair, number=self._number)
        self.editor.dragged_pair = len(self.editor.preview.guides.pairs), self._pair

    def handle_release(self) -> bool:
        self.add_pair(self._pair)
        return True


class DragPair(GuideGesture):
    """Moves a control point or a whole spline. A pin always moves on both sides."""

    def __init__(
        self,
        editor: Editor,
        pane: Pane,
        pixel: Array,
        hit: Hit,
        snap_to_pointer: bool = False,
        both_sides: bool = False,
    ) -> None:
        super().__init__(editor, pane, pixel)
        self._index = hit.pair_index
        self._pair = pair = editor.pairs[hit.pair_index]
        self._sides: tuple[Side, ...] = SIDES if both_sides or pair.is_pin else (pane.side,)
        self._point_index = None if both_sides else hit.point_index
        self._anchor = pair.get_control_points(pane.side)[0] if snap_to_pointer else self.to_canvas(pixel)
        self._has_moved = snap_to_pointer
        self.handle_drag(pixel)

    def handle_drag(self, pixel: Array) -> None:
        self._has_moved |= bool(np.linalg.norm(pixel - self.start_pixel) > DRAG_THRESHOLD * get_ui_scale())
        pair = self._pair
        for side in self._sides if self._has_moved else ():
            points = self._move_points(pair.get_control_points(side), self.to_canvas(pixel) - self._anchor)
            pair = pair.with_control_points(side, points)
        self.editor.dragged_pair = self._index, pair

    def handle_release(self) -> bool:
        was_selected = self.editor.selected_index == self._index
        self.move_pair(self._index, self.editor.pairs[self._index], self._sides if self._has_moved else ())
        return self._has_moved or not was_selected

    def _move_points(self, points: Array, offset: Array) -> Array:
        """Return `points` (P, 2) after a drag by `offset` (2,), both in canvas units."""
        if (index := self._point_index) is None:
            return points + offset
        moved = points.copy()
        moved[index] += offset
        if self._pair.shape == "ellipse":
            # The opposite point stays. The other diameter keeps its length, and its angle to this one.
            old, new = (
                np.roll(state, -index, axis=0) * self.pane.scale @ (1, 1j) for state in (points, moved)
            )
            rotation = np.exp(1j * (np.angle(new[0] - new[2]) - np.angle(old[0] - old[2])))
            new[1::2] = new[::2].mean() + (old[1::2] - old.mean()) * rotation
            moved = np.roll(np.c_[new.real, new.imag] / self.pane.scale, index, axis=0)
        return moved


class DrawShape(GuideGesture):
    """Draws a new pair's shape, or with `pair_index` replaces that pair's shape on this side."""

    def __init__(self, editor: Editor, pane: Pane, pixel: Array, pair_index: int | None) -> None:
        super().__init__(editor, pane, pixel)
        self.pair_index = pair_index
        self.pair = None if pair_index is None else editor.preview.guides.pairs[pair_index]

    def store_spline(self, spline: Array, closed: bool, shape: Shape) -> None:
        """Store `spline` (P, 3, 2), in canvas units. A new pair gets its other side from the solution."""
        side = self.pane.side
        spline = self._snap_spline(side, spline, closed, shape)
        if self.pair and self.pair_index is not None:
            self.move_pair(self.pair_index, self.pair.with_spline(side, spline), (side,))
            return
        pair = create_pair(self.solution, side, spline, self.frame, closed, shape)
        proposed = self._snap_spline(self.other_side, pair.splines[self.other_side], closed, shape)
        self.add_pair(pair.with_spline(self.other_side, proposed))

    def fit_to_partner(self, pair: SplinePair, stroke: Array) -> ControlPoints:
        """Return control points on `stroke` (K, 2) for those of the other side, all in canvas units."""
        scale = self.pane.scale / get_ui_scale()
        partner = ControlPoints(
            pair.get_control_points(self.other_side) * scale,
            bezier.find_corners(pair.splines[self.other_side], pair.closed),
        )
        expected = pair.get_polyline(self.pane.side) * scale
        points, is_corner = fit_stroke_to_partner(stroke * scale, pair.closed, partner, expected)
        return ControlPoints(points / scale, is_corner)

    def _snap_spline(self, side: Side, spline: Array, closed: bool, shape: Shape) -> Array:
        if not bpy.context.window_manager.morphnode.snap:
            return spline
        assert self.editor.preview.content is not None
        image = self.editor.preview.content.inputs.images[side.upper()]
        size = np.array(image.shape[1::-1])
        radius = SNAP_RADIUS * get_ui_scale() * size[0] / self.pane.scale[0]
        radius *= 1 if side == self.pane.side else PARTNER_RADIUS_FRACTION
        basis = bezier.compute_outline_basis(spline, closed, shape)
        points = snap_control_points(image, spline[:, 1] * size, basis, closed, radius) / size
        return bezier.move_control_points(spline, points, closed, shape)


class DrawCurve(DrawShape):
    """A freehand curve, which keeps its corners."""

    def __init__(self, editor: Editor, pane: Pane, pixel: Array, pair_index: int | None) -> None:
        super().__init__(editor, pane, pixel, pair_index)
        self._points = [self.to_canvas(pixel)]

    def handle_drag(self, pixel: Array) -> None:
        self._points.append(self.to_canvas(pixel))
        self.editor.stroke = self.pane.side, self._points

    def handle_release(self) -> bool:
        scale = self.pane.scale / get_ui_scale()
        stroke = np.array(self._points) * scale
        length = measure_arc_lengths(stroke, closed=False)[1][-1]
        if length < MIN_STROKE_LENGTH:
            return False
        has_met_start = (
            length > MIN_CLOSED_STROKE_LENGTH and np.linalg.norm(stroke[0] - stroke[-1]) < CLOSING_RADIUS
        )
        closed = self.pair.closed if self.pair else bool(has_met_start)
        stroke = trim_overlap(stroke) if closed else stroke
        if self.pair:
            points, is_corner = self.fit_to_partner(self.pair, stroke / scale)
        else:
            points, is_corner = fit_stroke(stroke, closed)
            points = points / scale
        self.store_spline(bezier.make_spline(points, closed, is_corner), closed, "polyline")
        return True


class DrawEllipse(DrawShape):
    """An upright ellipse, from one corner of its bounding box to the opposite one."""

    def __init__(self, editor: Editor, pane: Pane, pixel: Array, pair_index: int | None) -> None:
        super().__init__(editor, pane, pixel, pair_index)
        self._points: Array | None = None

    def handle_drag(self, pixel: Array) -> None:
        corners = self.pane.to_canvas([self.start_pixel, pixel])
        corners = np.clip(corners, -MAX_ELLIPSE_OVERHANG, 1 + MAX_ELLIPSE_OVERHANG)
        radii = np.ptp(corners, axis=0) / 2
        self._points = self.editor.stroke = None
        if (radii * self.pane.scale).min() >= MIN_ELLIPSE_RADIUS * get_ui_scale():
            self._points = make_ellipse(corners.mean(axis=0), radii)
            outline = compute_outline(self._points, "ellipse")
            self.editor.stroke = self.pane.side, [*outline, outline[0]]

    def handle_release(self) -> bool:
        if (points := self._points) is None:
            return False
        if self.pair:
            points = align_curve(points, self.pair.get_control_points(self.pane.side), closed=True)
        self.store_spline(bezier.make_ellipse_spline(points), True, "ellipse")
        return True


class AdjustOrRedraw(Gesture):
    """A press on a proposed shape. A short drag adjusts it, and one across half of it draws it again."""

    def __init__(self, adjust: DragPair, redraw: DrawShape) -> None:
        super().__init__(redraw.editor, redraw.pane, redraw.start_pixel)
        assert redraw.pair is not None
        extent = np.ptp(self.pane.to_pixels(redraw.pair.get_polyline(self.pane.side)), axis=0)
        self._min_redraw_distance = max(float(np.linalg.norm(extent)) / 2, MIN_STROKE_LENGTH * get_ui_scale())
        self._adjust = adjust
        self._redraw = redraw
        self._max_distance = 0.0

    @property
    def _is_adjusting(self) -> bool:
        return DRAG_THRESHOLD * get_ui_scale() < self._max_distance < self._min_redraw_distance

    def handle_drag(self, pixel: Array) -> None:
        self._max_distance = max(self._max_distance, float(np.linalg.norm(pixel - self.start_pixel)))
        self._adjust.handle_drag(pixel)
        self._redraw.handle_drag(pixel)
        if self._is_adjusting:
            self.editor.stroke = None
        else:
            self.editor.dragged_pair = None

    def handle_release(self) -> bool:
        return (self._adjust if self._is_adjusting else self._redraw).handle_release()
