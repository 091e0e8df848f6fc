"""Turns a press, a drag and a release in a pane into an edit. A `pixel` (2,) is a region's."""

from abc import ABC, abstractmethod

import numpy as np

from ...core.sampling import Array
from .panes import Pane
from .state import Editor

# In pixels at a UI scale of 1.
POINT_HIT_RADIUS = 10
DRAG_THRESHOLD = 3


class Gesture(ABC):
    """Nothing is stored before `handle_release`."""

    def __init__(self, editor: Editor, pane: Pane, pixel: Array) -> None:
        assert editor.preview.content is not None
        self.editor = editor
        self.pane = pane
        self.start_pixel = pixel
        self.solution = editor.preview.content.solution
        self.frame = editor.morph.current_frame_range[0]

    @abstractmethod
    def handle_drag(self, pixel: Array) -> None: ...

    @abstractmethod
    def handle_release(self) -> bool:
        """Store the edit, and return whether it needs an undo step."""

    def to_canvas(self, pixel: Array) -> Array:
        return np.clip(self.pane.to_canvas(pixel), 0, 1)
