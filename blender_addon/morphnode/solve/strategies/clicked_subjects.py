"""Editing the selected layers by the user's subject links, clicks, strokes and matte edges."""

from dataclasses import replace
from functools import partial

from ...core.parallel import map_pair
from ...core.sampling import Array
from ...frame.solution import LayerRole
from ...guides.layer_edits import serialize_arrays
from ...guides.types import SIDES, SubjectClick, parse_points
from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..match import ReferenceLayout
from ..plan import LayerPlan, Matte, filter_by_role, plan_matched_base, plan_subject
from ..segmentation.clicks import SEAM_WIDTH, edit_alpha
from ..segmentation.cosegmentation import cosegment_pair
from ..segmentation.instances import are_editable, measure_subject_distance, merge_alphas
from ..segmentation.links import link_subjects
from ..segmentation.matte_editor import MatteEditor, get_edit_key, list_matte_edits
from ..segmentation.painting import apply_matte_edge
from ..settings import Settings
from .selection import Selection
from .subject_layers import has_empty_matte, plan_subject_layers
from .subjects import SubjectsStrategy


def accepts_subject_edits(pair: PairAnalysis) -> bool:
    """Return whether the settings and the images allow subject layers with editable mattes."""
    return (
        pair.settings.layers != 1
        and pair.settings.edits.strategy in (None, "subjects")
        and pair.has_sam
        and not pair.are_cutouts
    )


def get_links_key(settings: Settings) -> object:
    """Return a value that is equal for settings with which `apply_links` gives the same result."""
    edits = settings.edits
    return edits.strategy, [(link.in_front, serialize_arrays(link.a, link.b)) for link in edits.links]


def get_matte_edits_key(settings: Settings) -> object:
    """Return a value that is equal for settings with which `apply_matte_edits` gives the same result."""
    edges = [(edge.side, serialize_arrays(edge.grow, edge.feather)) for edge in settings.edits.edges]
    return get_links_key(settings), list(map(get_edit_key, list_matte_edits(settings))), edges


def apply_links(selection: Selection, pair: PairAnalysis) -> Selection:
    """Return `selection` with its subjects paired and ordered by the links, which may add subjects."""
    plans = selection.plans
    links = pair.settings.edits.links
    has_cutout_parts = selection.diagnostics.strategy is StrategyName.CUTOUT_COMPONENTS
    if not (links and (has_cutout_parts or accepts_subject_edits(pair))):
        return selection

    def find_subjects(side: int) -> list[Matte]:
        subjects = [] if plans[0].is_flat else _get_subjects(plans, side)
        # Where one warp scored best, the subjects that were found still serve if a link confirms them.
        if not subjects and _find_automatic_subject(pair, side, links[0].get_point(SIDES[side])):
            subjects = pair.find_subjects()[side]
        for link in links:
            subjects = _add_linked_subject(pair, subjects, side, link.get_point(SIDES[side]))
        return subjects

    subjects = find_subjects(0), find_subjects(1)
    linked = link_subjects(pair.images, subjects, links, pair.config.instances)
    if has_cutout_parts:
        return selection._replace(plans=[plans[0], *(plan_subject(*mattes) for mattes in linked)])
    return _replace_subjects(selection, pair, [matte for matte, _ in linked], [matte for _, matte in linked])


def apply_matte_edits(selection: Selection, pair: PairAnalysis) -> Selection:
    """Return `selection` with the clicks, strokes and edges applied, which may add or remove layers."""
    plans = selection.plans
    has_edges = pair.settings.edits.edges and _get_subjects(plans, 0) and not plans[0].is_flat
    if not ((list_matte_edits(pair.settings) or has_edges) and accepts_subject_edits(pair)):
        return selection
    return _replace_subjects(selection, pair, *map_pair(partial(edit_subjects, pair, plans), (0, 1)))


def apply_keyframe_edits(selection: Selection, pair: PairAnalysis, layout: ReferenceLayout) -> Selection:
    """`apply_matte_edits` for a keyframe of footage. It keeps the layers and the pairing of `layout`."""
    plans = selection.plans
    subject_plans = filter_by_role(plans, LayerRole.SUBJECT)
    if not (subject_plans and (list_matte_edits(pair.settings) or pair.settings.edits.edges)):
        return selection

    def edit_side(side: int) -> list[Matte]:
        # A tracked matte has its edits already, and must not grow again at each keyframe.
        return _get_subjects(plans, side) if layout.tracked_alphas[side] else edit_subjects(pair, plans, side)

    edited = (
        replace(plan, mattes=plan_subject(*mattes).mattes)
        for plan, *mattes in zip(subject_plans, *map_pair(edit_side, (0, 1)), strict=True)
    )
    return selection._replace(plans=[plans[0], *edited, *filter_by_role(plans, LayerRole.OVERLAY)])


def edit_subjects(pair: PairAnalysis, plans: list[LayerPlan], side: int) -> list[Matte]:
    """Return the subjects that `plans` have in A (`side` 0) or B (1), after its clicks, strokes and edge."""
    settings = pair.settings
    subjects = _get_subjects(plans, side) or _find_initial_subjects(pair, plans, side)
    edits = [edit for edit in list_matte_edits(settings) if edit.side == SIDES[side]]
    edited = pair.images[side].get_or_compute(MatteEditor).apply_edits(subjects, edits)
    return apply_matte_edge(edited, settings.edits.get_edge(SIDES[side]))


def _replace_subjects(
    selection: Selection, pair: PairAnalysis, subjects_a: list[Matte], subjects_b: list[Matte]
) -> Selection:
    """Return `selection` with a layer for each pair of nonempty subjects, or else with one warp."""
    plans, diagnostics = selection
    subjects = [mattes for mattes in zip(subjects_a, subjects_b, strict=False) if not has_empty_matte(mattes)]
    if subjects:
        edited_plans = plan_subject_layers(pair, subjects)
        strategy, reason = StrategyName.CLICKED_SUBJECTS, "The subjects were edited by hand."
    elif _get_subjects(plans, 0):
        edited_plans = [plan_matched_base()]
        strategy, reason = StrategyName.SINGLE_WARP, "The edits left a matte empty."
    else:
        return selection
    rejected = dict(diagnostics.rejected)
    if diagnostics.strategy is not StrategyName.CLICKED_SUBJECTS:
        rejected[diagnostics.strategy] = f"Overridden by edits. {diagnostics.reason}"
    return Selection(
        edited_plans + filter_by_role(plans, LayerRole.OVERLAY),
        replace(diagnostics, strategy=strategy, reason=reason, rejected=rejected),
    )


def _find_initial_subjects(pair: PairAnalysis, plans: list[LayerPlan], side: int) -> list[Matte]:
    """Return the subjects that the edits of `side` start from, in a pair that has no subject layer.

    If the first addition lies on a subject that cosegmentation finds, both images get theirs. Otherwise it
    begins a new subject, and the other image gets the corresponding one.
    """
    first = next((edit for edit in list_matte_edits(pair.settings) if not edit.remove), None)
    if first is None:
        return []
    first_side = SIDES.index(first.side)
    point = first.point if isinstance(first, SubjectClick) else parse_points(first.points)[0]
    if _find_automatic_subject(pair, first_side, point):
        return [mattes[side] for mattes in SubjectsStrategy().find_subjects(pair)]
    return [] if side == first_side else _segment_counterpart(pair, plans, side)


def _segment_counterpart(pair: PairAnalysis, plans: list[LayerPlan], side: int) -> list[Matte]:
    """Return the subject of `side` that corresponds to the one that the edits define in the other image."""
    other = Matte(merge_alphas(edit_subjects(pair, plans, 1 - side)))
    if other.alpha.max() < 0.5:
        return []
    cosegmentation = cosegment_pair(pair.images, (other, None) if side else (None, other), pair.config.mask)
    return [cosegmentation.mattes[side]] if cosegmentation else []


def _add_linked_subject(pair: PairAnalysis, subjects: list[Matte], side: int, point: Array) -> list[Matte]:
    """Return `subjects`, with a new one if none lies at `point` (2,)."""
    is_covered = any(measure_subject_distance(subject, point) < SEAM_WIDTH for subject in subjects)
    if is_covered or not are_editable(subjects):
        return subjects
    union = merge_alphas(subjects)
    if unpaired := _find_automatic_subject(pair, side, point):
        return [*subjects, unpaired._replace(alpha=unpaired.alpha * (1 - union))]
    addition = edit_alpha(pair.images[side], union, SubjectClick(SIDES[side], point)) - union
    return [*subjects, Matte(addition)] if addition.max() > 0.5 else subjects


def _find_automatic_subject(pair: PairAnalysis, side: int, point: Array) -> Matte | None:
    """Return the subject that cosegmentation finds at `point` (2,), whether or not it got a layer."""
    subjects = pair.find_subjects()[side] if pair.cosegment_images() else []
    return next(
        (subject for subject in subjects if measure_subject_distance(subject, point) < SEAM_WIDTH), None
    )


def _get_subjects(plans: list[LayerPlan], side: int) -> list[Matte]:
    return [plan.get_matte(side) for plan in filter_by_role(plans, LayerRole.SUBJECT)]
