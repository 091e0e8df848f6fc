"""Two cutouts: one warp that aligns their alpha."""

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import (
    LayerPlan,
    plan_matched_base,
)
from .base import Decision, Strategy, accept_pair, reject_pair


class CutoutStrategy(Strategy):
    name = StrategyName.CUTOUT

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if pair.are_cutouts:
            return accept_pair("Both images are cutouts, so there is no background to separate.")
        return reject_pair("The images are not both cutouts.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return [plan_matched_base()]
