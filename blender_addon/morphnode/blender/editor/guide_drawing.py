"""Draws the guides over A and B. Sizes are in pixels at a UI scale of 1."""

import numpy as np

from ..guides.reading import SplinePair
from ..ui.status import CHARACTER_WIDTH
from .hit_testing import get_editable_points
from .options import get_pair_color
from .panes import Pane
from .primitives import WHITE, draw_circle, draw_polyline, draw_text
from .state import Editor, get_ui_scale

MUTED_COLOR = (0.6, 0.6, 0.6, 0.7)
# The opacity of the guides while a tool works on the subject.
INACTIVE_OPACITY = 0.4
LABEL_SIZE = 13


def draw_guides(editor: Editor, pane: Pane) -> None:
    selected_index = editor.selected_index
    opacity = INACTIVE_OPACITY if editor.tool.shows_subject else 1.0
    for index, pair in enumerate(editor.pairs):
        _draw_pair(pane, pair, index == selected_index, opacity)
    if editor.stroke and editor.stroke[0] == pane.side:
        draw_polyline(pane.to_pixels(editor.stroke[1]), WHITE, 2)


def _draw_pair(pane: Pane, pair: SplinePair, is_selected: bool, opacity: float) -> None:
    color = MUTED_COLOR if pair.muted else (*get_pair_color(pair.number), opacity)
    polyline = pane.to_pixels(pair.get_polyline(pane.side))
    if len(polyline) > 1:
        draw_polyline(polyline, color, 2.5 if is_selected else 1.5, pair.closed)
    for point in pane.to_pixels(get_editable_points(pair, pane.side)[1:]):
        draw_circle(point, 3.5 if is_selected else 2.5, color, 2 if is_selected else 1.5)
    start = pane.to_pixels(pair.get_control_points(pane.side)[0])
    draw_circle(start, 6, color, 2)
    if is_selected:
        draw_circle(start, 9, WHITE, 1.2)
    states = {"early": pair.timing > 0, "late": pair.timing < 0, "rigid": pair.rigid, "locked": pair.locked}
    label = " ".join([str(pair.number), *(name for name, is_set in states.items() if is_set)])
    label_size = np.array([len(label) * CHARACTER_WIDTH, LABEL_SIZE]) * get_ui_scale()
    position = start + np.array([10, 8]) * get_ui_scale()
    if pane.box.contains(start):
        position = np.minimum(position, np.add(pane.box[:2], pane.box[2:]) - label_size)
    draw_text(label, position, color, size=LABEL_SIZE)
