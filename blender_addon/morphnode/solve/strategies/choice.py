"""Using the strategy that the user chose, whatever its score."""

from dataclasses import replace

from ...core.steps import Steps
from ..analysis.pair import PairAnalysis
from ..diagnostics import SolveDiagnostics, StrategyName
from .base import Decision, Strategy, Verdict, accept_pair, reject_pair
from .cutout import CutoutStrategy
from .cutout_components import CutoutComponentsStrategy
from .dense_flow import DenseFlowStrategy
from .flat_graphics import FlatGraphicsStrategy
from .rigid_warp import RigidWarpStrategy
from .selection import UNSCORED_STRATEGIES, CandidateBuilder, Selection
from .single_warp import SingleWarpStrategy
from .subjects import SubjectsStrategy

UNUSABLE_CHOICE_WARNING = "The chosen strategy, {}, does not apply and was ignored. {}"


def list_usable_strategies(pair: PairAnalysis) -> list[StrategyName]:
    """Return the strategies that the user may choose for `pair`."""
    return [
        name
        for name in _create_strategies(pair)
        if evaluate_choice(pair, name).verdict is not Verdict.REJECTED
    ]


def resolve_choice(pair: PairAnalysis) -> tuple[PairAnalysis, tuple[str, ...]]:
    """Return `pair` and its warnings. An unusable chosen strategy is removed, and gets a warning."""
    settings = pair.settings
    if settings.edits.strategy is None:
        return pair, ()
    name = StrategyName(settings.edits.strategy)
    verdict, reason = evaluate_choice(pair, name)
    if verdict is not Verdict.REJECTED:
        return pair, ()
    automatic = replace(settings, edits=replace(settings.edits, strategy=None))
    return pair.with_settings(automatic), (UNUSABLE_CHOICE_WARNING.format(name.label, reason),)


def evaluate_choice(pair: PairAnalysis, name: StrategyName) -> Decision:
    """Decide whether the strategy `name` can build layers for `pair`, however poor they may be."""
    layer_mode = pair.settings.layers
    if layer_mode == 2 and name is not StrategyName.SUBJECTS:
        return reject_pair("A subject layer was requested.")
    if layer_mode == 1 and name in (StrategyName.SUBJECTS, StrategyName.CUTOUT_COMPONENTS):
        return reject_pair("One layer was requested.")
    if pair.are_cutouts and name in (StrategyName.SUBJECTS, StrategyName.SINGLE_WARP):
        return reject_pair("Both images are cutouts.")
    if name is StrategyName.RIGID_WARP:
        return accept_pair("Only the positions and sizes of the subjects are aligned.")
    if name is StrategyName.SUBJECTS:
        if not pair.has_sam:
            return reject_pair("A version 1 model has no segmenter.")
        pair = pair.with_settings(replace(pair.settings, layers=2))
    return _create_strategies(pair)[name].evaluate_pair(pair)


def select_chosen(pair: PairAnalysis, builder: CandidateBuilder, name: StrategyName) -> Steps[Selection]:
    """Return the layers of the strategy `name`, which `evaluate_choice` must have accepted."""
    strategy = _create_strategies(pair)[name]
    diagnostics = SolveDiagnostics(name, "This strategy was chosen.")
    if name in UNSCORED_STRATEGIES:
        return Selection(strategy.build_layers(pair), diagnostics)
    plans = builder.build_plans(pair, strategy)
    if pair.settings.layers == 1:
        plans = plans[:1]
    score = yield from builder.score_plans(pair, plans)
    return Selection(plans, replace(diagnostics, candidates={name: score}))


def _create_strategies(pair: PairAnalysis) -> dict[StrategyName, Strategy]:
    strategies = (
        FlatGraphicsStrategy(),
        CutoutComponentsStrategy(),
        CutoutStrategy(),
        SubjectsStrategy(),
        SingleWarpStrategy(),
        RigidWarpStrategy(),
        DenseFlowStrategy(single_layer=pair.settings.layers == 1),
    )
    return {strategy.name: strategy for strategy in strategies}
