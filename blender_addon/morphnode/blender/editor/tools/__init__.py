"""The registry of the editor's tools. To add one, subclass `base.Tool` in this package and list it here.

The registry is read at start-up. A tool's module may import NumPy, because it is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..state import Editor
    from .base import Tool


class ToolEntry(NamedTuple):
    """`class_path` is "module.Class" in this package, and `key` the event type of the tool's shortcut."""

    label: str
    class_path: str
    key: str
    icon: str
    description: str

    @property
    def identifier(self) -> str:
        return self.label.upper()


# The header draws each group as one row of joined buttons.
TOOL_GROUPS = (
    (
        ToolEntry("Point", "guides.PointTool", "ONE", "RADIOBUT_ON", "Match a feature in both images"),
        ToolEntry("Curve", "guides.CurveTool", "TWO", "CURVE_BEZCURVE", "Draw a curve in both images"),
        ToolEntry(
            "Line", "line.LineTool", "L", "IPO_LINEAR", "Draw a line or a polyline that stays straight"
        ),
        ToolEntry("Ellipse", "guides.EllipseTool", "E", "MESH_CIRCLE", "Draw an ellipse that stays one"),
        ToolEntry("Pin", "guides.PinTool", "THREE", "PINNED", "Click a point that must stay still"),
    ),
    (
        ToolEntry("Subject", "subject.SubjectTool", "FOUR", "USER", "Add or remove a part of the subject"),
        ToolEntry("Brush", "brush.BrushTool", "B", "BRUSH_DATA", "Paint or erase the subject"),
        ToolEntry(
            "Link", "link.LinkTool", "J", "LINKED", "Say which subject becomes which, and which is in front"
        ),
    ),
    (
        ToolEntry("Crop", "crop.CropTool", "FIVE", "OBJECT_HIDDEN", "Drag the frame over A or B"),
        ToolEntry(
            "Compare",
            "compare.CompareTool",
            "C",
            "IMGDISPLAY",
            "See each strategy's midpoint, and choose one",
        ),
    ),
)
TOOLS = {entry.identifier: entry for group in TOOL_GROUPS for entry in group}


def create_tool(identifier: str, editor: "Editor") -> "Tool":
    module_name, class_name = TOOLS[identifier].class_path.split(".")
    return getattr(import_module(f".{module_name}", __name__), class_name)(editor)
