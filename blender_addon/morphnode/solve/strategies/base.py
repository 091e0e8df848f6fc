"""The interface of a strategy."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import numpy as np

from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..plan import LayerPlan, plan_overlay


class Verdict(Enum):
    ACCEPTED = auto()  # the strategy is worth trying
    DOUBTFUL = auto()  # it is, but any other that scores about as well is preferred
    REJECTED = auto()


class Decision(NamedTuple):
    """`reason` is a sentence for the user."""

    verdict: Verdict
    reason: str


def accept_pair(reason: str) -> Decision:
    return Decision(Verdict.ACCEPTED, reason)


def reject_pair(reason: str) -> Decision:
    return Decision(Verdict.REJECTED, reason)


class Strategy(ABC):
    """One way to split a pair into layers. It holds no state: `PairAnalysis` caches what it measures."""

    name: ClassVar[StrategyName]

    @abstractmethod
    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        """Decide whether this strategy is worth trying. `selection.py` judges its result."""

    @abstractmethod
    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        """Return the layers from back to front. Call it only after `evaluate_pair` has accepted `pair`."""

    def verify_layers(self, pair: PairAnalysis, plans: list[LayerPlan]) -> Decision | None:
        """Return another decision, if the built `plans` give evidence against the first."""
        return None


def plan_overlays(pair: PairAnalysis) -> list[LayerPlan]:
    """Return the layer of the pair's static overlay, or no layer if it has none."""
    mask = pair.detect_overlay()
    return [] if mask is None else [plan_overlay(mask.astype(np.float32))]
