"""Two cutouts with equally many separate parts: one layer for each part."""

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import (
    LayerPlan,
    plan_static_base,
    plan_subject,
)
from .base import Decision, Strategy, accept_pair, reject_pair


class CutoutComponentsStrategy(Strategy):
    name = StrategyName.CUTOUT_COMPONENTS

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if not pair.are_cutouts:
            return reject_pair("The images are not both cutouts.")
        if pair.settings.has_mask:
            return reject_pair("A subject mask was given.")
        part_count = len(pair.split_cutouts())
        if part_count == 1:
            return reject_pair("The cutouts do not split into equally many separate parts of similar size.")
        return accept_pair(f"Both images are cutouts with {part_count} separate parts.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return [plan_static_base(), *(plan_subject(*mattes) for mattes in pair.split_cutouts())]
