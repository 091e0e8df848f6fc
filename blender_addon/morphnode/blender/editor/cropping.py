"""The Crop tool's view of a side: the whole image, with the crop window on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.placement import Placement, Size, transform_points
from ...core.sampling import Array
from ...solve.cropping.planner import has_movable_crop
from ..inputs.capture import CapturedInputs
from ..nodes import MorphNode
from .panes import Pane

CANVAS_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))


class CropView(NamedTuple):
    """The points of `pane` are image units. `placement` is the crop that is displayed."""

    pane: Pane
    placement: Placement
    image_size: Size
    canvas_size: Size

    @classmethod
    def from_pane(cls, pane: Pane, inputs: CapturedInputs, placement: Placement) -> "CropView":
        """Fit the whole image of the side of `pane` in its box. `inputs` supply an automatic center."""
        name = pane.name.upper()
        image_size = inputs.get_mapping(name).size
        scale = np.multiply(image_size, np.divide(pane.box[2:], image_size).min())
        placement = replace(placement, center=placement.center or inputs.placements[name].center)
        return cls(Pane(pane.name, pane.box, scale, np.full(2, 0.5)), placement, image_size, inputs.size)

    @property
    def window_corners(self) -> Array:
        """(4, 2) in image units, clockwise from the top left."""
        return transform_points(
            self.placement.compute_matrix(self.image_size, self.canvas_size), CANVAS_CORNERS
        )


def list_cropped_inputs(morph: MorphNode, inputs: CapturedInputs) -> list[str]:
    """Return those of "A" and "B" whose crop can be moved."""
    if morph.strip or morph.settings.fit != "FILL":
        return []
    return [
        name
        for name, placement in inputs.placements.items()
        if has_movable_crop(placement, inputs.get_mapping(name).size, inputs.size)
    ]
