"""What the tools that edit the subjects' mattes share."""

from typing import Any

import numpy as np

from ....core.sampling import Array
from ....frame.solution import Layer, LayerRole
from ....guides.types import SIDES, Side
from ....solve.plan import Matte
from ....solve.segmentation.instances import are_editable
from ...nodes import MorphNode
from ..panes import Box, Pane
from ..primitives import draw_texture
from ..shaders import upload_texture
from .base import Tool

ADD_COLOR = (0.3, 1.0, 0.4, 1.0)
REMOVE_COLOR = (1.0, 0.3, 0.25, 1.0)
CHANGE_OPACITY = 0.55


class MatteTool(Tool):
    """`collection_name` names the guides mask's collection that holds the tool's edits."""

    shows_subject = True
    collection_name = ""

    def get_hint(self) -> str:
        return self.get_disabled_reason() or self.hint

    def get_disabled_reason(self, side: Side | None = None) -> str:
        """Return why the tool can have no effect on `side`, or on either, or "" if it can."""
        settings = self.editor.morph.settings
        preview = self.editor.preview
        if settings.layers == "ONE":
            return "With Layers set to One there is no subject to correct."
        if settings.layers == "AUTO" and settings.chosen_strategy not in ("AUTO", "SUBJECTS"):
            return "The chosen strategy takes no subject edits. Choose another one with Compare."
        if settings.layers == "AUTO" and preview.has_moving_inputs and not preview.is_range:
            return "Moving images get subject layers only with Follow Footage, or with Layers set to Two."
        if side and not are_editable(self.get_subjects(side)):
            return f"{side.upper()}'s subject is cut by its alpha or its exact mask, so edit that instead."
        return ""

    def get_subjects(self, side: Side) -> list[Matte]:
        """Return the displayed subjects of `side`, from back to front."""
        content = self.editor.preview.content
        layers: tuple[Layer, ...] = content.solution.layers if content else ()
        index = SIDES.index(side)
        return [
            Matte(layer.mattes[..., index], layer.matte_modes[index])
            for layer in layers
            if layer.role is LayerRole.SUBJECT and layer.mattes is not None
        ]

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        for name in ("grow", "feather"):
            row = layout.row(align=True)
            row.label(text=name.capitalize())
            for side in SIDES:
                row.prop(morph.settings, f"{name}_{side}", text=side.upper(), slider=False)
        self.draw_clear_button(layout, morph)

    def draw_clear_button(self, layout: Any, morph: MorphNode) -> None:
        mask = morph.settings.guides
        row = layout.row()
        row.enabled = bool(mask and getattr(mask.morphnode, self.collection_name))
        text = f"Clear {self.collection_name.capitalize()}"
        row.operator("morphnode.clear_subject_edits", text=text, icon="X").collection = self.collection_name


class MatteChange:
    """Tints what an edit adds to the matte of `side` or removes from it. `change` is (M, M), from -1 to 1."""

    def __init__(self, side: Side, change: Array) -> None:
        self.side = side
        self.change = change
        self._texture: Any = None

    def draw(self, pane: Pane) -> None:
        if pane.name != self.side:
            return
        if self._texture is None:
            image = (
                np.where(self.change.sum() < 0, REMOVE_COLOR, ADD_COLOR)
                * np.ones_like(self.change)[..., None]
            )
            image[..., 3] = CHANGE_OPACITY * np.abs(self.change)
            self._texture = upload_texture(np.ascontiguousarray(image[::-1], np.float32))
        (left, bottom), (right, top) = pane.to_pixels([(0, 1), (1, 0)]).round().astype(int).tolist()
        draw_texture(Box(left, bottom, right - left, top - bottom), self._texture)
