"""Propose, score, select: try the strategies that apply, and keep the one whose midpoint scores best."""

import logging
from typing import NamedTuple, Protocol

from ...core.steps import Steps, scale_progress
from ..analysis.pair import PairAnalysis
from ..config.strategies import ScoringConfig
from ..diagnostics import CandidateScore, SolveDiagnostics, StrategyName
from ..plan import LayerPlan
from .base import Decision, Strategy, Verdict
from .cutout import CutoutStrategy
from .cutout_components import CutoutComponentsStrategy
from .dense_flow import DenseFlowStrategy
from .flat_graphics import FlatGraphicsStrategy
from .identical import IdenticalStrategy
from .rigid_warp import RigidWarpStrategy
from .single_warp import SingleWarpStrategy
from .subjects import SubjectsStrategy
from .whole_image import WholeImageStrategy

logger = logging.getLogger(__name__)

# In order of preference. `SingleWarpStrategy` accepts every pair.
STRATEGIES: tuple[Strategy, ...] = (
    FlatGraphicsStrategy(),
    DenseFlowStrategy(single_layer=True),
    WholeImageStrategy(),
    CutoutComponentsStrategy(),
    CutoutStrategy(),
    IdenticalStrategy(),
    DenseFlowStrategy(),
    SubjectsStrategy(),
    SingleWarpStrategy(),
    RigidWarpStrategy(),
)
# Later strategies compete with these. Any other that accepts a pair is the last to be tried.
CONTESTED_STRATEGIES = {StrategyName.DENSE_FLOW, StrategyName.SUBJECTS, StrategyName.SINGLE_WARP}
# The score describes photographs, so these get none.
UNSCORED_STRATEGIES = {StrategyName.IDENTICAL, StrategyName.FLAT_GRAPHICS}


class CandidateBuilder(Protocol):
    """The stages after a strategy, which the selection runs for each candidate."""

    def build_plans(self, pair: PairAnalysis, strategy: Strategy) -> list[LayerPlan]:
        """Return the layers of `strategy`, and prepare to score them."""

    def score_plans(self, pair: PairAnalysis, plans: list[LayerPlan]) -> Steps[CandidateScore]:
        """Blend, render and score `plans`."""


class Selection(NamedTuple):
    """`plans` run from back to front."""

    plans: list[LayerPlan]
    diagnostics: SolveDiagnostics


def select_layers(pair: PairAnalysis, builder: CandidateBuilder) -> Steps[Selection]:
    """Return the best layers for `pair`."""
    config = pair.config.scoring
    requires_subjects = pair.settings.layers == 2 or pair.settings.has_mask
    decisions: dict[StrategyName, Decision] = {}
    plans: dict[StrategyName, list[LayerPlan]] = {}
    scores: dict[StrategyName, CandidateScore] = {}
    for index, strategy in enumerate(STRATEGIES):
        name = strategy.name
        progress = index / len(STRATEGIES)
        decisions[name] = strategy.evaluate_pair(pair)
        if decisions[name].verdict is not Verdict.REJECTED:
            yield progress
            is_scored = name not in UNSCORED_STRATEGIES
            plans[name] = builder.build_plans(pair, strategy) if is_scored else strategy.build_layers(pair)
            decisions[name] = strategy.verify_layers(pair, plans[name]) or decisions[name]
        if decisions[name].verdict is Verdict.REJECTED:
            logger.debug("Rejected strategy %s: %s", name, decisions[name].reason)
            continue
        if name in UNSCORED_STRATEGIES:
            scores.clear()
            break
        score = scores[name] = yield from scale_progress(
            progress, progress, builder.score_plans(pair, plans[name])
        )
        logger.debug("Scored strategy %s: %s", name, score.to_dict())
        is_final = requires_subjects or name not in CONTESTED_STRATEGIES
        if is_final or (score.is_good(config) and decisions[name].verdict is Verdict.ACCEPTED):
            break

    preference = sorted(scores, key=lambda name: decisions[name].verdict is Verdict.DOUBTFUL)
    selected = choose_candidate({name: scores[name] for name in preference}, config) if scores else name
    reasons = {name: decision.reason for name, decision in decisions.items()}
    reason = reasons.pop(selected)
    for name, score in scores.items():
        if name != selected:
            reasons[name] = f"Its midpoint scored {score.total:.2f}, against {scores[selected].total:.2f}."
            if score.is_poor(config):
                reasons[name] = (
                    f"Its damage of {score.damage:.2f} or distortion of {score.distortion:.2f} is poor."
                )
    if len(scores) > 1:
        reason += f" It is the best of {len(scores)} candidates."
    return Selection(plans[selected], SolveDiagnostics(selected, reason, reasons, candidates=scores))


def choose_candidate(scores: dict[StrategyName, CandidateScore], config: ScoringConfig) -> StrategyName:
    """Return the first of `scores` that ties with the best, or the least distorted if all are poor.

    Preferring the first keeps the choice when the inputs are swapped or rounded.
    """
    totals = {name: score.total for name, score in scores.items() if not score.is_poor(config)}
    if not totals:
        return min(scores, key=lambda name: scores[name].distortion)
    return next(name for name, total in totals.items() if total <= min(totals.values()) + config.tie_margin)
