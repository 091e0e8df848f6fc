"""The first half of a `general` model's solve: one pair's layers, selected and aligned."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.parallel import run_parallel
from ..core.sampling import Array
from ..core.steps import Steps
from ..frame.solution import LayerRole, Solution
from ..guides.constraints import Constraints
from .alignment.guides import NEAR_REACH
from .alignment.layer_warp import LayerAligner, LayerField, LayerWarp, compute_fixed_field
from .analysis.pair import PairAnalysis
from .diagnostics import CandidateScore, SolveDiagnostics, StrategyName
from .guide_mapping import assign_guides_to_layers
from .match import LayerMatch, PairMatch, ReferenceLayout, ScoredSolution
from .mismatch import diagnose_mismatch
from .plan import FieldSource, LayerPlan
from .scoring.scorer import MidpointScorer
from .segmentation.instances import merge_alphas
from .strategies.base import Strategy
from .strategies.choice import resolve_choice, select_chosen
from .strategies.clicked_subjects import (
    accepts_subject_edits,
    apply_keyframe_edits,
    apply_links,
    apply_matte_edits,
    edit_subjects,
    get_links_key,
    get_matte_edits_key,
)
from .strategies.reference_layout import plan_from_layout
from .strategies.selection import Selection, select_layers

# Blends a match with the default settings, which therefore cannot change the selection.
MatchBlender = Callable[[PairMatch], Steps[Solution]]


class PairMatcher:
    """Matches one pair. It keeps its results, so a call with other guides or edits repeats no selection."""

    def __init__(
        self, aligner: LayerAligner, create_scorer: Callable[[], MidpointScorer], blend_match: MatchBlender
    ) -> None:
        self._aligner = aligner
        self._create_scorer = create_scorer
        self._blend_match = blend_match
        self._scorer: MidpointScorer | None = None
        self._analysis: PairAnalysis | None = None
        # By the chosen strategy, or None for the automatic selection.
        self._selections: dict[StrategyName | None, Selection] = {}
        self._linked: tuple[object, Selection] | None = None
        self._edited: tuple[object, Selection] | None = None
        self._warps: dict[LayerPlan, LayerWarp] = {}
        self._scored: dict[tuple[LayerPlan, ...], ScoredSolution] = {}

    def match_layers(self, pair: PairAnalysis, layout: ReferenceLayout | None) -> Steps[PairMatch]:
        """Return the layers of `pair` under its guides and edits. With a `layout`, they are that one's."""
        if layout:
            selection = Selection(plan_from_layout(pair, layout), layout.diagnostics)
            plans, diagnostics = apply_keyframe_edits(selection, pair, layout)
            choice_warnings: tuple[str, ...] = ()
        else:
            pair, choice_warnings = resolve_choice(self.reuse_measurements(pair))
            plans, diagnostics = yield from self._select_and_edit(pair)

        match = yield from self._match_plans(pair, plans, pair.settings.guides, diagnostics)
        if diagnostics.candidates:
            is_unedited = pair.settings.guides is None
            match = match._replace(scorer=self._get_scorer(), unguided=self._scored.get(tuple(plans)))
            if is_unedited and not layout:
                match = self._add_warnings(pair, match)
        descriptors = pair.images[0].descriptors, pair.images[1].descriptors
        warnings = layout.warnings if layout else choice_warnings + match.warnings
        return match._replace(
            warnings=warnings,
            layout=ReferenceLayout(plans, match.diagnostics, descriptors, warnings=warnings),
        )

    def compute_subject_alpha(self, pair: PairAnalysis, side: int) -> Steps[Array | None]:
        """Return the (M, M) union of the edited subjects of `side`, or None if `pair` takes no such edits."""
        pair, _ = resolve_choice(self.reuse_measurements(pair))
        if not accepts_subject_edits(pair):
            return None
        return merge_alphas(edit_subjects(pair, (yield from self._select_and_link(pair)).plans, side))

    def plan_layers(self, pair: PairAnalysis) -> Steps[list[LayerPlan]]:
        """Return the layers that `match_layers` will have, without aligning an edited subject."""
        pair, _ = resolve_choice(self.reuse_measurements(pair))
        return (yield from self._select_and_edit(pair)).plans

    def get_guide_reach(self, plan: LayerPlan) -> Array | float:
        """Return `LayerWarp.reach` of `plan`, or the default if the networks have not aligned it."""
        return self._warps[plan].reach if plan in self._warps else NEAR_REACH

    def reuse_measurements(self, pair: PairAnalysis) -> PairAnalysis:
        """Return `pair` with all that earlier calls have measured, which no guide or edit can change."""
        self._analysis = self._analysis or pair
        return self._analysis.with_settings(pair.settings)

    def build_plans(self, pair: PairAnalysis, strategy: Strategy) -> list[LayerPlan]:
        """Build and align the layers of `strategy`, while the idle cores prepare the scorer."""

        def build_and_align() -> list[LayerPlan]:
            plans = strategy.build_layers(pair)
            for plan in plans:
                if plan.field_source is FieldSource.NETWORKS:
                    self._compute_field(pair, plan, None)
            return plans

        return run_parallel(build_and_align, self._get_scorer().extract_references)[0]

    def score_plans(self, pair: PairAnalysis, plans: list[LayerPlan]) -> Steps[CandidateScore]:
        placeholder = SolveDiagnostics(StrategyName.WHOLE_IMAGE, "")
        match = yield from self._match_plans(pair, plans, None, placeholder)
        solution = yield from self._blend_match(match)
        score = self._get_scorer().score_solution(solution)
        self._scored[tuple(plans)] = ScoredSolution(solution, score)
        return score

    def _select_layers(self, pair: PairAnalysis) -> Steps[Selection]:
        strategy = pair.settings.edits.strategy
        name = StrategyName(strategy) if strategy else None
        if name not in self._selections:
            plans, diagnostics = yield from (
                select_chosen(pair, self, name) if name else select_layers(pair, self)
            )
            self._selections[name] = Selection(
                plans, replace(diagnostics, measurements=dict(pair.measurements))
            )
        return self._selections[name]

    def _select_and_link(self, pair: PairAnalysis) -> Steps[Selection]:
        selection = yield from self._select_layers(pair)
        cache_key = get_links_key(pair.settings)
        if self._linked is None or self._linked[0] != cache_key:
            self._linked = cache_key, apply_links(selection, pair)
        return self._linked[1]

    def _select_and_edit(self, pair: PairAnalysis) -> Steps[Selection]:
        selection = yield from self._select_and_link(pair)
        cache_key = get_matte_edits_key(pair.settings)
        if self._edited is None or self._edited[0] != cache_key:
            plans, diagnostics = apply_matte_edits(selection, pair)
            self._edited = cache_key, Selection(list(map(self._find_aligned_plan, plans)), diagnostics)
        edited = self._edited[1]
        self._discard_unused({plan for used in (*self._selections.values(), edited) for plan in used.plans})
        return edited

    def _find_aligned_plan(self, plan: LayerPlan) -> LayerPlan:
        """Return an equal subject plan that is aligned already, or `plan`. An edit often changes only one."""
        if plan in self._warps or plan.role is not LayerRole.SUBJECT or plan.dense_maps:
            return plan
        equal_plans = (
            aligned
            for aligned in self._warps
            if (aligned.matte_modes, aligned.is_same_scene) == (plan.matte_modes, plan.is_same_scene)
            and aligned.mattes is not None
            and plan.mattes is not None
            and np.array_equal(aligned.mattes, plan.mattes)
        )
        return next(equal_plans, plan)

    def _match_plans(
        self,
        pair: PairAnalysis,
        plans: list[LayerPlan],
        guides: Constraints | None,
        diagnostics: SolveDiagnostics,
    ) -> Steps[PairMatch]:
        guides_by_layer = assign_guides_to_layers(plans, guides)
        layers = []
        for index, plan in enumerate(plans):
            layer_guides = guides_by_layer.get(index)
            layers.append(LayerMatch(plan, *self._compute_field(pair, plan, layer_guides), layer_guides))
            yield 1.0
        a, b = pair.images
        cues = a.cues.with_mask(pair.settings.mask_a), b.cues.with_mask(pair.settings.mask_b)
        return PairMatch(cues, layers, (), diagnostics)

    def _compute_field(self, pair: PairAnalysis, plan: LayerPlan, guides: Constraints | None) -> LayerField:
        if plan.dense_maps:
            return LayerField(plan.dense_maps.field, plan.dense_maps.confidence)
        if plan.field_source is FieldSource.FIXED:
            return compute_fixed_field(plan, pair.settings.aspect or pair.images[0].proxy.aspect)
        if plan not in self._warps:
            self._warps[plan] = self._aligner.align_layer(plan)
        return self._warps[plan].compute_field(guides)

    def _add_warnings(self, pair: PairAnalysis, match: PairMatch) -> PairMatch:
        """Return `match` with its warnings, and with the measurements behind them."""
        pair.measurements |= match.diagnostics.measurements
        fits = {
            index: self._warps[layer.plan].coarse_fit
            for index, layer in enumerate(match.layers)
            if layer.plan in self._warps
        }
        for index, fit in fits.items():
            pair.record_measurement(f"layer_{index}_confidence", fit.mean_confidence)
        is_weak = any(fit.is_weak(pair.config.alignment) for fit in fits.values())
        is_poor = match.unguided is not None and match.unguided.score.is_poor(pair.config.scoring)
        warnings = diagnose_mismatch(pair, match.diagnostics.measurements, is_weak, is_poor)
        measurements = dict(pair.measurements)
        return match._replace(
            warnings=warnings, diagnostics=replace(match.diagnostics, measurements=measurements)
        )

    def _get_scorer(self) -> MidpointScorer:
        self._scorer = self._scorer or self._create_scorer()
        return self._scorer

    def _discard_unused(self, plans: set[LayerPlan]) -> None:
        """Free the results of the candidates that lost, and of earlier edits."""
        self._warps = {plan: warp for plan, warp in self._warps.items() if plan in plans}
        self._scored = {key: scored for key, scored in self._scored.items() if plans.issuperset(key)}
