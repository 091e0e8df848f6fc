"""Morph one image into another. This directory is both the Blender extension and the Python library."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import MorphError

if TYPE_CHECKING:
    from .core.placement import Placement
    from .guides.file import read_guides, write_guides
    from .guides.layer_edits import LayerEdits, MatteEdge, SubjectLink, SubjectStroke
    from .guides.shapes import make_ellipse
    from .guides.types import GuidePair, Guides, Key, SubjectClick
    from .media import contact_sheet, read_picture, write_picture
    from .render import Blend, Model, Morph
    from .render.tracking import follow_guides

__all__ = [
    "Blend", "GuidePair", "Guides", "Key", "LayerEdits", "MatteEdge", "Model", "Morph", "MorphError",
    "Placement", "SubjectClick", "SubjectLink", "SubjectStroke",
    "contact_sheet", "follow_guides", "make_ellipse", "read_guides", "read_picture", "write_guides",
    "write_picture",
]  # fmt: skip
_LAZY_EXPORT_MODULES = (
    dict.fromkeys(("Blend", "Model", "Morph"), ".render")
    | dict.fromkeys(("read_guides", "write_guides"), ".guides.file")
    | dict.fromkeys(("GuidePair", "Guides", "Key", "SubjectClick"), ".guides.types")
    | dict.fromkeys(("LayerEdits", "MatteEdge", "SubjectLink", "SubjectStroke"), ".guides.layer_edits")
    | dict.fromkeys(("contact_sheet", "read_picture", "write_picture"), ".media")
    | {"follow_guides": ".render.tracking", "Placement": ".core.placement"}
    | {"make_ellipse": ".guides.shapes"}
)

# By default ONNX Runtime creates a persistent device identifier and sends usage telemetry. It reads this
# variable once, on import, so the variable is set before the library or the exporter imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Exports are lazy: the extension omits `render` and `media`, and must register without importing
    # NumPy or ONNX Runtime.
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORT_MODULES[name], __name__), name)


def register() -> None:
    from . import blender

    blender.register()


def unregister() -> None:
    from . import blender

    blender.unregister()
