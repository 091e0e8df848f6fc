"""Planning a keyframe of footage, which keeps the layers of the shot's reference frame."""

from dataclasses import replace
from functools import partial

from ...core.parallel import map_pair
from ...frame.solution import LayerRole
from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..match import ReferenceLayout
from ..plan import LayerPlan, Matte, filter_by_role, plan_matched_base, plan_subject
from ..segmentation.mattes import segment_from_example
from .rigid_warp import RigidWarpStrategy
from .subject_layers import plan_background


def plan_from_layout(pair: PairAnalysis, layout: ReferenceLayout) -> list[LayerPlan]:
    """Return the layers of `layout`, with mattes and a background for the frame `pair`."""
    reference_subjects = filter_by_role(layout.plans, LayerRole.SUBJECT)
    overlays = filter_by_role(layout.plans, LayerRole.OVERLAY)
    if layout.diagnostics.strategy is StrategyName.RIGID_WARP:
        return [RigidWarpStrategy().build_layers(pair)[0], *overlays]
    if not reference_subjects:
        return [plan_matched_base(), *overlays]

    def find_matte(index: int, side: int) -> Matte:
        if tracked_alphas := layout.tracked_alphas[side]:
            return Matte(tracked_alphas[index])
        if len(reference_subjects) == 1 and (known := pair.find_known_matte(side)):
            return known
        example_alpha = reference_subjects[index].get_matte(side).alpha
        return segment_from_example(pair.images[side], layout.descriptors[side], example_alpha)

    subjects = [
        replace(
            plan_subject(*map_pair(partial(find_matte, index), (0, 1))),
            matte_modes=reference.matte_modes,
            is_same_scene=reference.is_same_scene,
        )
        for index, reference in enumerate(reference_subjects)
    ]
    return [replace(plan_background(pair, subjects), role=layout.plans[0].role), *subjects, *overlays]
