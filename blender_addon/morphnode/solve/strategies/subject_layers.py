"""What the strategies with subject layers share: checking the mattes, and planning the background."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from ...core.morphology import dilate_mask
from ...core.sampling import Array, resize_image
from ...frame.fields import HalfwayField
from ...frame.solution import LayerRole
from ..analysis.global_alignment import ALIGNMENT_SIZE, measure_aligned_fraction
from ..analysis.pair import PairAnalysis, fit_plan_field
from ..features.image_features import PATCH_GRID_SIZE, PatchFeatures
from ..plan import PLAN_FIELD_SIZE, LayerPlan, MattePair, plan_fixed_base, plan_static_base, plan_subject
from ..segmentation.sam import PATCH_WIDTH
from .base import Decision, Strategy, Verdict, plan_overlays, reject_pair


class SubjectStrategy(Strategy):
    """Subjects over a background. Subclasses differ in how they find the subjects."""

    @abstractmethod
    def check_applicability(self, pair: PairAnalysis) -> Decision:
        """As `evaluate_pair`, without the check for empty mattes."""

    @abstractmethod
    def find_subjects(self, pair: PairAnalysis) -> list[MattePair]:
        """Return the subjects from back to front."""

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        decision = self.check_applicability(pair)
        if decision.verdict is Verdict.ACCEPTED and any(map(has_empty_matte, self.find_subjects(pair))):
            return reject_pair("A subject's matte is empty.")
        return decision

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        return plan_subject_layers(pair, self.find_subjects(pair)) + plan_overlays(pair)


def has_empty_matte(subject: MattePair) -> bool:
    return any(matte.alpha.max() < 0.5 for matte in subject)


def plan_subject_layers(pair: PairAnalysis, subjects: list[MattePair]) -> list[LayerPlan]:
    """Return the background's layer, and then one for each of `subjects`."""
    plans = [plan_subject(*mattes) for mattes in subjects]
    background = plan_background(pair, plans)
    # A single subject before an unrelated background is matched with that background as context.
    uses_context = len(plans) == 1 and not pair.settings.has_mask and not background.is_same_scene
    return [background, *(replace(plan, is_same_scene=not uses_context) for plan in plans)]


def plan_background(pair: PairAnalysis, subjects: list[LayerPlan]) -> LayerPlan:
    """Return the layer behind `subjects`. It is static unless a warp aligns what they leave visible."""
    if len(subjects) == 1 and all(image.cues.outline for image in pair.images):
        return replace(plan_static_base(is_same_scene=False), role=LayerRole.BACKDROP)
    alignment = pair.estimate_alignment()
    if not alignment.is_same_scene:
        return plan_static_base(is_same_scene=False)

    alphas = np.max([plan.mattes for plan in subjects if plan.mattes is not None], axis=0)
    is_covered = dilate_mask(resize_image(alphas, ALIGNMENT_SIZE).max(axis=-1) > 0.5, PATCH_WIDTH)
    visibility = (~is_covered).astype(np.float32)
    affine_fraction = 0.0
    if alignment.is_affine:
        affine_fraction = measure_aligned_fraction(alignment.high_pass, alignment.field, visibility)
        pair.record_measurement("background_affine_aligned_fraction", affine_fraction)
    min_smooth_fraction = max(
        pair.config.global_alignment.min_aligned_fraction,
        affine_fraction + pair.config.strategy.min_background_improvement,
    )
    if min_smooth_fraction < 1:
        field = _fit_background_field(pair, alphas, visibility)
        smooth_fraction = measure_aligned_fraction(alignment.high_pass, field, visibility)
        pair.record_measurement("background_smooth_aligned_fraction", smooth_fraction)
        if smooth_fraction > min_smooth_fraction:
            return plan_fixed_base(field)
    return plan_fixed_base(resize_image(alignment.field, PLAN_FIELD_SIZE), is_same_scene=alignment.is_affine)


def _fit_background_field(pair: PairAnalysis, alphas: Array, visibility: Array) -> HalfwayField:
    """Fit a field outside the subjects' `alphas` (M, M, 2), and refine it where `visibility` (n, n) is 1."""
    weights = np.clip(1 - 3 * resize_image(alphas, PATCH_GRID_SIZE), 1e-3, 1)
    a, b = pair.images
    coarse = fit_plan_field(
        PatchFeatures(a.descriptors, weights[..., :1]), PatchFeatures(b.descriptors, weights[..., 1:])
    )
    refinement_weight = resize_image(visibility[..., None], PLAN_FIELD_SIZE)
    return HalfwayField(coarse + (pair.refine_plan_field(coarse) - coarse) * refinement_weight)
