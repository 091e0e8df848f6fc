"""Two identical images: no warp."""

from ..analysis.pair import PairAnalysis
from ..config.tolerances import NOISE_LEVEL
from ..diagnostics import StrategyName
from ..plan import (
    LayerPlan,
    plan_static_base,
)
from .base import Decision, Strategy, accept_pair, reject_pair


class IdenticalStrategy(Strategy):
    name = StrategyName.IDENTICAL

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if pair.settings.is_footage:
            return reject_pair("Two clips that are identical in one frame may differ in another.")
        if pair.measure_max_difference() < NOISE_LEVEL:
            return accept_pair("The images are identical.")
        return reject_pair("The images differ.")

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return [plan_static_base()]
