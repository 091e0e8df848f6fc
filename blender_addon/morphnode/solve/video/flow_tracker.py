"""Tracking the dense flow between two clips of one scene.

Each frame refines the flow of the one before it on its own pixels. When that fits worse than it did, the flow
is estimated afresh, and the new estimate is taken only where it matches better, so that little flickers.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...core.sampling import lerp
from ...core.steps import Steps
from ...frame.solution import Layer
from ..analysis.global_alignment import match_scene
from ..flow.dense_maps import build_dense_maps
from ..flow.halfway import refine_halfway_flow
from ..flow.layers import FlowLayer, estimate_flow_layers
from ..flow.lighting import equalize_lighting
from ..flow.matching import (
    COST_TEMPERATURE,
    FULL_SIZE,
    HALF_SIZE,
    QUARTER_SIZE,
    WINDOW_SIGMA,
    Pyramid,
    align_descriptors,
    build_proxy_pyramid,
    compute_cost,
    measure_covisibility,
    measure_mismatch,
)
from ..flow.planar import blur_planes, compute_sigmoid, resize_flow, resize_planes
from ..solver import Solver
from ..strategies.dense_flow import compute_overlay_visibility
from .propagation import downsample_layer
from .reference import Reference
from .tracker import SequenceTracker


class DenseFlowTracker(SequenceTracker):
    """For a reference with one dense layer, and any static overlay. Flows are at HALF_SIZE."""

    def __init__(self, solver: Solver, reference: Reference) -> None:
        super().__init__(solver, reference)
        self._visibility = compute_overlay_visibility([layer.plan for layer in reference.match.layers[1:]])
        self._layer: FlowLayer | None = None
        self._proxies = reference.frame.proxies
        self._keyframe_index = 0
        self._min_mismatch = 0.0  # since the keyframe

    def track_layers(self, is_restart: bool) -> Steps[Sequence[Layer]]:
        is_held = self.frame.proxies == self._proxies
        self._proxies = self.frame.proxies
        if self._layer is None or is_restart or not is_held:
            self._layer = yield from self._track_flow(None if is_restart else self._layer)
        settings = self.frame.settings
        maps = build_dense_maps(
            self._layer._replace(
                flow=resize_flow(self._layer.flow, FULL_SIZE),
                mismatch=resize_planes(self._layer.mismatch, FULL_SIZE),
            ),
            settings.stiffness,
            settings.aspect or self.frame.proxies[0].aspect,
        )
        base, *overlays = self.reference.solution.layers
        base = replace(base, field=maps.field, confidence=maps.confidence)
        return [downsample_layer(base, is_dense=True), *overlays]

    def _track_flow(self, previous: FlowLayer | None) -> Steps[FlowLayer]:
        pyramid = build_proxy_pyramid(self.frame.proxies)
        if previous is None:
            layer = self._estimate_layer()
            pyramid = equalize_lighting(pyramid, resize_flow(layer.flow, QUARTER_SIZE))
            layer = self._refine_layer(pyramid, layer)
        else:
            pyramid = equalize_lighting(pyramid, resize_flow(previous.flow, QUARTER_SIZE))
            layer = self._refine_layer(pyramid, previous, QUARTER_SIZE // 2, QUARTER_SIZE)
            yield 0.1
            if self._needs_keyframe(layer):
                layer = self._refine_layer(pyramid, _fuse_layers(pyramid, layer, self._estimate_layer()))
        mismatch = float(layer.mismatch.mean())
        if self.solved_keyframe:
            self._keyframe_index, self._min_mismatch = self.frame_index, mismatch
        self._min_mismatch = min(self._min_mismatch, mismatch)
        return layer

    def _estimate_layer(self) -> FlowLayer:
        self.solved_keyframe = True
        scene = match_scene(*self._pipeline.features.extract_pair(*self.frame.proxies, may_segment=False))
        (layer,) = estimate_flow_layers(scene, self._visibility, 0, self._config.motion_layers)
        return layer._replace(flow=resize_flow(layer.flow, HALF_SIZE))

    def _refine_layer(self, pyramid: Pyramid, layer: FlowLayer, *coarse_sizes: int) -> FlowLayer:
        """The steps at `coarse_sizes` follow the motion since the last frame, and keep the flow's detail."""
        support = [self._visibility] * 2
        flow = layer.flow
        for size in coarse_sizes:
            coarse = resize_flow(flow, size)
            step = refine_halfway_flow(pyramid, coarse, layer.motion, support, size) - coarse
            flow = flow + resize_flow(step, HALF_SIZE)
        flow = refine_halfway_flow(pyramid, flow, layer.motion, support, HALF_SIZE)
        return FlowLayer(
            flow, layer.motion, measure_mismatch(pyramid, flow) * measure_covisibility(flow, support)
        )

    def _needs_keyframe(self, layer: FlowLayer) -> bool:
        config = self._config.keyframe
        increase = float(layer.mismatch.mean()) - self._min_mismatch
        self.lost_tracking = increase > config.max_unmatted_tracking_error
        is_check_due = self.frame_index - self._keyframe_index >= config.check_interval
        return self.lost_tracking or (is_check_due and increase > self._config.motion_layers.min_area)


def _fuse_layers(pyramid: Pyramid, tracked: FlowLayer, fresh: FlowLayer) -> FlowLayer:
    """Return whichever flow matches better in each region, or their mean where neither does."""
    tracked_cost, fresh_cost = (
        compute_cost(*align_descriptors(pyramid, layer.flow)) for layer in (tracked, fresh)
    )
    advantage = blur_planes(tracked_cost - fresh_cost, WINDOW_SIGMA)
    weight = blur_planes(compute_sigmoid(advantage / COST_TEMPERATURE), WINDOW_SIGMA)
    return fresh._replace(flow=lerp(tracked.flow, fresh.flow, weight))
