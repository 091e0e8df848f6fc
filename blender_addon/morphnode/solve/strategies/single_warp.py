"""One warp of the whole image, which any pair can have. It looks better than torn layers."""

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import (
    LayerPlan,
    plan_matched_base,
)
from .base import Decision, Strategy, accept_pair, plan_overlays


class SingleWarpStrategy(Strategy):
    name = StrategyName.SINGLE_WARP

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        return accept_pair("The whole image gets one warp.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return [plan_matched_base(), *plan_overlays(pair)]
