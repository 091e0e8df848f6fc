"""The interface of a tool. A `pixel` (2,) is a region's."""

from typing import TYPE_CHECKING, Any

from ....core.sampling import Array
from ...nodes import MorphNode
from ..panes import Pane

if TYPE_CHECKING:
    from ..gestures import Gesture
    from ..state import Editor


class Tool:
    """An instance lives while its tool is active. It may hold state, but no reference to Blender's data."""

    hint = ""
    # Whether the panes outline the subject and dim the background.
    shows_subject = False

    def __init__(self, editor: "Editor") -> None:
        self.editor = editor

    def get_hint(self) -> str:
        """Return the line of help under the panes."""
        return self.hint

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> "Gesture | None":
        """Return the gesture that a press of the left button in pane A or B starts."""
        return None

    def begin_region_gesture(self, pixel: Array, event: Any) -> "Gesture | None":
        """Return the gesture that a press anywhere in the region starts. It precedes `begin_gesture`."""
        return None

    def end_gesture(self) -> None:
        """Handle the release or the cancellation of a gesture."""

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        """Handle a pointer motion outside any gesture. Return whether the editor needs a redraw."""
        return False

    def press_key(self, event: Any) -> bool:
        """Handle one of the keys that are bound to `morphnode.tool_key`. Return whether it was consumed."""
        return False

    def confirm_edit(self) -> bool:
        """Store an edit that takes several gestures, on Enter. Return whether it needs an undo step."""
        return False

    def advance_work(self) -> bool:
        """Do deferred work, at each tick of the editor's timer. Return whether the editor needs a redraw."""
        return False

    def draw_overlay(self, pane: Pane) -> None:
        """Draw over `pane`, which may be the result's. Drawing is clipped to its box."""

    def draw_region_overlay(self, panes: list[Pane]) -> None:
        """Draw over all of `panes`, without clipping."""

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        """Draw the tool's section of the sidebar."""
