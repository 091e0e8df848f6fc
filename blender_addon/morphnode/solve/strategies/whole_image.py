"""One warp of the whole image, because the user or the model allows no other."""

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import (
    LayerPlan,
    plan_matched_base,
)
from .base import Decision, Strategy, accept_pair, reject_pair


class WholeImageStrategy(Strategy):
    name = StrategyName.WHOLE_IMAGE

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if pair.settings.layers == 1:
            return accept_pair("One layer was requested.")
        if not pair.has_sam:
            return accept_pair("A version 1 model has no segmenter, so it solves one layer.")
        return reject_pair("One layer was not requested.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return [plan_matched_base()]
