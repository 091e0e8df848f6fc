"""Subjects that face opposite ways: any warp between their parts would crush them, so none bends."""

import numpy as np

from ...core.sampling import Array, get_pixel_grid
from ...frame.fields import HalfwayField
from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..features.image_features import ImageFeatures, get_patch_centers
from ..plan import PLAN_FIELD_SIZE, LayerPlan, plan_fixed_base
from .base import Decision, Strategy, accept_pair, plan_overlays, reject_pair


class RigidWarpStrategy(Strategy):
    name = StrategyName.RIGID_WARP

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if pair.measure_handedness() >= pair.config.scoring.max_mirrored_handedness:
            return reject_pair("The subjects do not face opposite ways.")
        return accept_pair("The subjects face opposite ways, so only their positions and sizes are aligned.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        (center_a, radius_a), (center_b, radius_b) = map(_measure_salient_region, pair.images)
        offsets = get_pixel_grid(PLAN_FIELD_SIZE) - (center_a + center_b) / 2
        field = (center_b - center_a) / 2 + offsets * (radius_b - radius_a) / (radius_a + radius_b)
        return [plan_fixed_base(HalfwayField(field.astype(np.float32))), *plan_overlays(pair)]


def _measure_salient_region(image: ImageFeatures) -> tuple[Array, float]:
    """Return the (2,) centroid of the saliency and its root-mean-square radius, in canvas units."""
    centers = get_patch_centers()
    weights = image.cues.patch_weights.ravel() ** 2
    centroid = np.average(centers, axis=0, weights=weights)
    return centroid, float(np.average(((centers - centroid) ** 2).sum(axis=1), weights=weights) ** 0.5)
