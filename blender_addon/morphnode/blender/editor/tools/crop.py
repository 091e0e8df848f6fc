"""The tool that moves each side's crop."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....core.placement import Placement, snap_window_center
from ....core.sampling import Array
from ...nodes import MorphNode
from ...sync.placements import set_placement
from ...ui.panel import draw_crop_settings
from ..cropping import CropView
from ..gestures import DRAG_THRESHOLD, Gesture
from ..panes import Pane
from ..state import Editor, get_ui_scale
from .base import Tool


class CropTool(Tool):
    hint = "Drag the frame over A or B. Guides stay on their features."

    def get_hint(self) -> str:
        preview = self.editor.preview
        if preview.whole_content or preview.is_busy:
            return self.hint
        if self.editor.morph.strip:
            return "A transition shows each strip as it plays: move it with the strip's own Transform."
        return "Neither image is cropped."

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        view = self.editor.get_crop_view(pane)
        return DragCrop(self.editor, view, pixel) if view else None

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        if not morph.strip:
            draw_crop_settings(layout.column(), morph)


class DragCrop(Gesture):
    """Moves a side's crop window over its whole image. That turns the automatic crop off."""

    def __init__(self, editor: Editor, view: CropView, pixel: Array) -> None:
        super().__init__(editor, view.pane, pixel)
        self._view = view
        self._placement: Placement | None = None

    def handle_drag(self, pixel: Array) -> None:
        if (
            not self._placement
            and np.linalg.norm(pixel - self.start_pixel) <= DRAG_THRESHOLD * get_ui_scale()
        ):
            return
        view = self._view
        offset = self.pane.to_canvas(pixel) - self.pane.to_canvas(self.start_pixel)
        window_size = view.placement.compute_window_size(view.image_size, view.canvas_size)
        center = snap_window_center(view.window_corners.mean(axis=0) + offset, window_size, view.image_size)
        self._placement = replace(view.placement, center=center)
        self.editor.dragged_crop = self.pane.side, self._placement

    def handle_release(self) -> bool:
        if self._placement:
            set_placement(self.editor.morph.node, self.pane.side, self._placement)
        return self._placement is not None
