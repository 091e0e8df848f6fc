"""Aligning one layer: from its plan to a field on the canvas."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array, get_pixel_grid, lerp, resize_image, sample_bilinear
from ...frame.fields import TwoWayField
from ...guides.constraints import Constraints
from ...model.sessions import Sessions
from ..config import SolverConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures
from ..plan import LayerPlan
from ..settings import Settings
from .coarse import CoarseFit, fit_coarse_field
from .field_fit import fit_layer_field
from .foldovers import remove_foldovers
from .guides import FAR_REACH, REACH_MAP_SIZE, constrain_layer_field
from .layer_inputs import prepare_layer_inputs
from .pose import CANVAS_BOX, map_field_to_canvas
from .similarity import measure_confidence

SOLUTION_SIZE = 256


class LayerField(NamedTuple):
    """field: (SOLUTION_SIZE, SOLUTION_SIZE, 4) on the canvas. confidence: (c, c), from 0 to 1."""

    field: TwoWayField
    confidence: Array


@dataclass(frozen=True, eq=False)
class LayerWarp:
    """A layer's alignment without guides, to which guides can be added without running a network.

    reach: as for `constrain_layer_field`. It is short on the salient parts, such as a face.
    """

    unguided: LayerField
    coarse_fit: CoarseFit
    reach: Array
    aspect: float

    def compute_field(self, guides: Constraints | None) -> LayerField:
        """Return the layer's field, constrained by any `guides`."""
        if guides is None:
            return self.unguided
        field, _ = constrain_layer_field(self.unguided.field, guides, self.aspect, self.reach)
        return self.unguided._replace(field=field)


def compute_fixed_field(plan: LayerPlan, aspect: float) -> LayerField:
    """Return the field of a plan whose source is FIXED, with a confidence of 1."""
    assert plan.field is not None
    ones = np.ones((8, 8, 1), np.float32)
    field = map_field_to_canvas(
        remove_foldovers(plan.field), (CANVAS_BOX, CANVAS_BOX), ones, aspect, SOLUTION_SIZE
    )
    return LayerField(field, ones[..., 0])


class LayerAligner:
    """Aligns the layers of one pair. `stn_size` is the side of the images that the STN takes, in pixels."""

    def __init__(
        self,
        sessions: Sessions,
        stn_size: int,
        features: tuple[ImageFeatures, ImageFeatures],
        settings: Settings,
        config: SolverConfig,
    ) -> None:
        self._sessions = sessions
        self._stn_size = stn_size
        self._features = features
        self._settings = settings
        self._config = config

    def align_layer(self, plan: LayerPlan) -> LayerWarp:
        """Run the networks and fit the field, for a plan whose source is NETWORKS."""
        sessions, settings = self._sessions, self._settings
        inputs = prepare_layer_inputs(sessions, self._stn_size, self._features, plan, settings, self._config)
        boxes, aspect = inputs.boxes, inputs.canvas_aspect
        coarse_fit = fit_coarse_field(*inputs.patches, settings.stiffness, boxes, inputs.aspect)
        fit = fit_layer_field(sessions, inputs, coarse_fit, settings.stiffness)

        halfway = remove_foldovers(fit.evaluate_field(SOLUTION_SIZE))
        shared_mask = inputs.compute_shared_mask(resize_image(halfway, inputs.field_size))
        field = map_field_to_canvas(halfway, boxes, shared_mask, aspect, SOLUTION_SIZE)

        grid = get_pixel_grid(REACH_MAP_SIZE)
        offsets = resize_image(field, len(grid)) / 2
        points = (
            boxes[0].from_canvas(grid + offsets[..., :2]) + boxes[1].from_canvas(grid + offsets[..., 2:])
        ) / 2
        confidence = sample_bilinear(measure_confidence(*inputs.patches, halfway)[..., None], points)
        reach: Array = np.full(grid.shape[:2], FAR_REACH, np.float32)
        box_scale = float(np.mean([abs(np.linalg.det(box.axes)) ** 0.5 for box in boxes]))
        for part in fit.parts:
            window = np.minimum(8 * part.weight * part.evaluate_window(points, fit.domain.shape), 1)
            reach = np.minimum(reach, lerp(reach, np.full_like(reach, part.sigma * box_scale / 2), window))
        unguided = LayerField(field, resize_image(confidence, PATCH_GRID_SIZE)[..., 0])
        return LayerWarp(unguided, coarse_fit, reach, aspect)
