"""Two images of one scene: dense optical flow, with a layer for each object that one flow cannot follow."""

import numpy as np

from ...core.sampling import Array
from ...frame.solution import LayerRole, MatteMode
from ..analysis.global_alignment import measure_subject_alignment
from ..analysis.pair import PairAnalysis
from ..diagnostics import StrategyName
from ..flow.dense_maps import build_dense_maps
from ..flow.layers import FlowLayer, estimate_flow_layers
from ..flow.matching import FULL_SIZE
from ..flow.planar import dilate_planes, to_interleaved
from ..plan import FieldSource, LayerPlan
from ..scoring.detail import measure_detail_correlation
from .base import Decision, Strategy, Verdict, accept_pair, plan_overlays, reject_pair


class DenseFlowStrategy(Strategy):
    """The `single_layer` variant serves the pairs that may have one layer only, and the other the rest."""

    name = StrategyName.DENSE_FLOW

    def __init__(self, single_layer: bool = False) -> None:
        self._single_layer = single_layer

    def evaluate_pair(self, pair: PairAnalysis) -> Decision:
        if self._single_layer and pair.settings.layers != 1:
            return reject_pair("One layer was not requested.")
        if pair.settings.has_mask or pair.settings.layers == 2:
            return reject_pair("A subject mask was given, or a subject layer was requested.")
        if pair.are_cutouts:
            return reject_pair("Both images are cutouts.")
        alignment = pair.estimate_alignment()
        evidence = alignment.match_fraction + alignment.aligned_fraction
        if evidence < pair.config.scoring.min_scene_evidence and not _shows_one_subject(pair):
            return reject_pair(
                f"The images show different scenes: {alignment.match_fraction:.0%} of their patches match."
            )
        return accept_pair(
            f"The images show one scene: {alignment.match_fraction:.0%} of their patches match."
        )

    def build_layers(self, pair: PairAnalysis) -> list[LayerPlan]:
        overlays = _plan_camera_overlays(pair)
        # An object that proves itself on one frame of footage may not on the next, and a layer cannot vanish.
        max_object_count = (
            0 if self._single_layer or pair.settings.is_footage else pair.config.instances.max_count
        )
        layers = estimate_flow_layers(
            pair.match_scene(),
            compute_overlay_visibility(overlays),
            max_object_count,
            pair.config.motion_layers,
        )
        plans = [_plan_layer(pair, layer) for layer in layers]
        return plans + [overlay for overlay in overlays if _moves_behind(plans[0], overlay)]

    def verify_layers(self, pair: PairAnalysis, plans: list[LayerPlan]) -> Decision | None:
        """Two people before one backdrop pass for one scene, until their fine detail fails to align."""
        overall, salient = measure_detail_correlation(pair.images, plans)
        min_correlation = pair.config.scoring.min_detail_correlation
        if pair.record_measurement("detail_correlation", overall) < min_correlation:
            return reject_pair(
                f"The images show similar things, not the same: detail correlates by {overall:.2f}."
            )
        if pair.record_measurement("salient_detail_correlation", salient) < min_correlation:
            return Decision(Verdict.DOUBTFUL, "The images show one scene, but its subject differs.")
        return None


def _shows_one_subject(pair: PairAnalysis) -> bool:
    if not pair.estimate_alignment().is_same_scene:
        return False
    fraction = pair.record_measurement(
        "subject_aligned_fraction", measure_subject_alignment(pair.match_scene())
    )
    return fraction > pair.config.global_alignment.min_subject_aligned_fraction


def compute_overlay_visibility(overlays: list[LayerPlan]) -> Array:
    """Return (1, FULL_SIZE, FULL_SIZE): 0 at the pixels that `overlays` cover, and else 1."""
    visibility = np.ones((1, FULL_SIZE, FULL_SIZE), np.float32)
    for overlay in overlays:
        visibility -= dilate_planes(overlay.get_matte(0).alpha[None], 1)
    return visibility


def _plan_camera_overlays(pair: PairAnalysis) -> list[LayerPlan]:
    """Return the overlay's layer if the camera moves. Otherwise the background is as static as an overlay."""
    is_needed = pair.settings.layers != 1 and pair.estimate_alignment().has_camera_motion
    return plan_overlays(pair) if is_needed else []


def _moves_behind(base: LayerPlan, overlay: LayerPlan) -> bool:
    """Return whether `base` moves by over two pixels behind `overlay`, which is else a static part of it."""
    assert base.dense_maps
    distances = np.linalg.norm(base.dense_maps.field[..., 2:], axis=-1) * FULL_SIZE
    return bool(np.average(distances, weights=overlay.get_matte(0).alpha) > 2)


def _plan_layer(pair: PairAnalysis, layer: FlowLayer) -> LayerPlan:
    maps = build_dense_maps(
        layer, pair.settings.stiffness, pair.settings.aspect or pair.images[0].proxy.aspect
    )
    if not layer.alphas:
        return LayerPlan(LayerRole.BASE, FieldSource.DENSE, dense_maps=maps)
    return LayerPlan(
        LayerRole.SUBJECT,
        FieldSource.DENSE,
        # The dilation takes the pixels on the outline along, which would otherwise stay behind as a ghost.
        mattes=to_interleaved(dilate_planes(np.concatenate(layer.alphas), 1)),
        # MatteMode.REFINED would carry a wide fringe of the scene, which would visibly slide.
        matte_modes=(MatteMode.PLAIN, MatteMode.PLAIN),
        dense_maps=maps,
    )
