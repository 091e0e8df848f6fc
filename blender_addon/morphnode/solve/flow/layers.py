"""Splitting one scene into a background and the objects that move against it, each with a smooth flow.

One invertible flow stretches the background around a moving object. Where that shows, and a matte removes
nearly all of the mismatch, the object gets a layer. Otherwise it stays in the one flow, which cannot tear.
"""

from typing import NamedTuple

import numpy as np

from ...core.parallel import run_parallel
from ...core.sampling import Array
from ..config.analysis import MotionLayerConfig
from .affine import AffineMotion, find_camera_motion, fit_affine_motion, refine_affine_motion
from .correspondences import Correspondences, PatchMatcher, compute_flow_cost, estimate_correspondences
from .halfway import MIN_MATCH_WEIGHT, refine_halfway_flow, splat_to_halfway
from .lighting import equalize_lighting
from .matching import (
    FULL_SIZE,
    HALF_SIZE,
    NEUTRAL_COST,
    QUARTER_SIZE,
    Pyramid,
    build_descriptors,
    compute_one_sided_cost,
    convert_to_one_sided,
    measure_covisibility,
    measure_mismatch,
    warp_to_halfway,
)
from .motion_mattes import MotionSegmenter, compute_patch_affinity
from .planar import (
    EPSILON,
    SIDES,
    ArrayPair,
    blur_planes,
    dilate_planes,
    resize_flow,
    resize_planes,
    saturate_error,
    sum_squares,
    warp_planes,
)


class FlowLayer(NamedTuple):
    """Arrays are FULL_SIZE pixels a side.

    flow: (2, n, n), a halfway flow. motion: its affine approximation.
    mismatch: (1, n, n) on the halfway grid, from 0 to 1. It is 0 unless both images show the layer.
    alphas: (1, n, n) in A and in B, or None for the background.
    """

    flow: Array
    motion: AffineMotion
    mismatch: Array
    alphas: ArrayPair | None = None


class _Proposal(NamedTuple):
    """A layer's halfway flow at HALF_SIZE, before it has a matte."""

    flow: Array
    motion: AffineMotion


class SceneMatches(NamedTuple):
    """What dense flow starts from. `camera_motion` is a first estimate, from the patches."""

    pyramid: Pyramid
    patches: PatchMatcher
    camera_motion: AffineMotion


def estimate_flow_layers(
    scene: SceneMatches, visibility: Array, max_object_count: int, config: MotionLayerConfig
) -> list[FlowLayer]:
    """Return the background, and then up to `max_object_count` objects from back to front.

    `visibility` (1, FULL_SIZE, FULL_SIZE) is 0 at the pixels to ignore in both images.
    """
    camera_flow = scene.camera_motion.evaluate_flow(QUARTER_SIZE)
    pyramid = equalize_lighting(scene.pyramid, camera_flow)
    matches = estimate_correspondences(pyramid, scene.patches, camera_flow)
    matches = matches.scale_weights([resize_planes(visibility, HALF_SIZE)] * 2)
    camera_motion = find_camera_motion(pyramid, matches, HALF_SIZE)

    def build_whole_layer() -> FlowLayer:
        flow = splat_to_halfway(pyramid, matches, camera_motion)
        return _build_layer(pyramid, _Proposal(flow, camera_motion), [visibility] * 2)

    def find_proposals() -> list[_Proposal]:
        advantage = _measure_advantage(pyramid, matches, camera_motion.evaluate_flow(HALF_SIZE))
        moving = matches.scale_weights(advantage)
        objects = _propose_objects(pyramid, matches, moving, camera_motion, max_object_count, config)
        return [_propose_background(pyramid, matches, moving, camera_motion), *objects] if objects else []

    if not max_object_count:
        return [build_whole_layer()]
    whole, proposals = run_parallel(build_whole_layer, find_proposals)
    if not proposals or whole.mismatch.mean() < config.min_area:
        return [whole]
    return _select_layers(pyramid, scene.patches, whole, proposals, visibility, config)


def _select_layers(
    pyramid: Pyramid,
    patches: PatchMatcher,
    whole: FlowLayer,
    proposals: list[_Proposal],
    visibility: Array,
    config: MotionLayerConfig,
) -> list[FlowLayer]:
    """Return the layers of the `proposals` (background first) that improve on `whole`, or else it."""
    background, *proposals = proposals
    affinity = compute_patch_affinity(patches.descriptors)
    # Most proposals fail, which a test at half size finds at a quarter of the cost.
    for size in (HALF_SIZE, FULL_SIZE):
        level_visibility = resize_planes(visibility, size)
        flow = resize_flow(whole.flow, size)
        reference = measure_mismatch(pyramid, flow) * measure_covisibility(flow, [level_visibility] * 2)
        segmenter = MotionSegmenter(pyramid[size], [item.flow for item in (background, *proposals)], affinity)
        objects = []
        for index, proposal in enumerate(proposals, start=1):
            alphas = [
                alpha * level_visibility for alpha in segmenter.segment_layer(index, config.min_relative_area)
            ]
            objects.append(_build_layer(pyramid, proposal, alphas)._replace(alphas=alphas))

        # The background changes when an object is dropped, so the others are tested again.
        while objects:
            covers = np.max([layer.alphas for layer in objects if layer.alphas], axis=0)
            support = [(1 - dilate_planes(cover, size / HALF_SIZE)) * level_visibility for cover in covers]
            layers = [_build_layer(pyramid, background, support), *objects]
            mismatch = np.sum([layer.mismatch for layer in layers], axis=0)
            objects = [
                layer
                for layer in objects
                if _measure_mismatch_ratio(layer, reference, mismatch, config) < config.max_mismatch_ratio
            ]
            if size == HALF_SIZE or len(objects) == len(layers) - 1:
                break
        if not objects:
            return [whole]
        proposals = [_Proposal(layer.flow, layer.motion) for layer in objects]
    return layers


def _build_layer(pyramid: Pyramid, proposal: _Proposal, support: ArrayPair) -> FlowLayer:
    """Return `proposal` refined on the pixels in `support`, at the size of `support`."""
    sizes = sorted({HALF_SIZE, support[0].shape[-1]})
    flow = refine_halfway_flow(pyramid, *proposal, support, *sizes)
    mismatch = measure_mismatch(pyramid, flow) * measure_covisibility(flow, support)
    return FlowLayer(flow, proposal.motion, mismatch)


def _measure_advantage(pyramid: Pyramid, matches: Correspondences, flow: Array) -> list[Array]:
    """Return, from 0 to 1, how much better each match explains both of its ends than the halfway `flow`."""
    images = pyramid[HALF_SIZE]
    descriptors = [build_descriptors(image) for image in images]
    gains = []
    for side, one_sided in enumerate(convert_to_one_sided(flow, HALF_SIZE)):
        rival_cost = compute_one_sided_cost(descriptors[side], images[1 - side], one_sided, 0.5)
        cost = compute_flow_cost(descriptors[side], descriptors[1 - side], matches.flows[side])
        gains.append(np.maximum(blur_planes(rival_cost - cost, 1), 0))
    deviations = matches.measure_deviation(flow)
    return [
        np.minimum(gains[side], warp_planes(gains[1 - side], matches.flows[side]))
        * saturate_error(deviations[side] ** 2, 2**2)
        for side in SIDES
    ]


def _propose_objects(
    pyramid: Pyramid,
    matches: Correspondences,
    moving: Correspondences,
    camera_motion: AffineMotion,
    max_count: int,
    config: MotionLayerConfig,
) -> list[_Proposal]:
    """Return the flows that most of the `moving` matches follow, the largest first."""
    camera_flow = camera_motion.evaluate_flow(HALF_SIZE)

    def find_members(motion: AffineMotion) -> list[Array]:
        """Return 1 for the matches that leave the camera's flow in about the direction that `motion` does."""
        direction = motion.evaluate_flow(HALF_SIZE) - camera_flow
        members = []
        for flow, sign in zip(matches.flows, (1, -1), strict=True):
            relative = sign * flow - warp_planes(camera_flow, flow / 2)
            expected = warp_planes(direction, flow / 2)
            scale = np.clip((relative * expected).sum(axis=0) / (sum_squares(expected) + 1), 0, 2)
            deviation = sum_squares(relative - scale * expected)
            members.append(saturate_error(sum_squares(relative) ** 2, 9 * deviation + 1))
        return members

    proposals: list[_Proposal] = []
    min_area = config.min_area
    while len(proposals) < max_count:
        motion = fit_affine_motion(moving, tolerance=2)
        members = find_members(motion)
        weights = moving.scale_weights(members).weights
        area = float(np.mean(weights))
        if area < min_area:
            break
        min_area = max(min_area, config.min_relative_area * area)
        support = [saturate_error(weight**4, MIN_MATCH_WEIGHT**2) for weight in weights]
        motion = refine_affine_motion(pyramid, motion, HALF_SIZE, support)
        # A match that departs from the motion must beat it at both ends. One leg also matches another.
        affine = motion.evaluate_flow(HALF_SIZE)
        advantages = _measure_advantage(pyramid, matches, affine)
        for side, deviation in enumerate(matches.measure_deviation(affine)):
            is_better = saturate_error(advantages[side] ** 4, NEUTRAL_COST**2)
            support[side] *= np.maximum(is_better, 1 - saturate_error(deviation**2, 2**2)) ** 4
        flow = splat_to_halfway(pyramid, matches.scale_weights(support), motion)
        proposals.append(_Proposal(refine_halfway_flow(pyramid, flow, motion, support, HALF_SIZE), motion))
        remaining = matches.scale_weights(_measure_advantage(pyramid, matches, proposals[-1].flow))
        moving = moving._replace(
            weights=[
                np.minimum(moving.weights[side] * (1 - members[side]), remaining.weights[side])
                for side in SIDES
            ]
        )
    return proposals


def _propose_background(
    pyramid: Pyramid, matches: Correspondences, moving: Correspondences, camera_motion: AffineMotion
) -> _Proposal:
    deviations = matches.measure_deviation(camera_motion.evaluate_flow(HALF_SIZE))
    support = [
        (1 - dilate_planes(2 * moving.weights[side], 3)) * (1 - saturate_error(deviations[side] ** 2, 1))
        for side in SIDES
    ]
    flow = splat_to_halfway(pyramid, matches.scale_weights(support), camera_motion)
    return _Proposal(refine_halfway_flow(pyramid, flow, camera_motion, support, HALF_SIZE), camera_motion)


def _measure_mismatch_ratio(
    layer: FlowLayer, before: Array, after: Array, config: MotionLayerConfig
) -> float:
    """Return the fraction of the mismatch along the path of `layer` that remains from `before` to `after`."""
    assert layer.alphas
    path = np.max([*layer.alphas, *warp_to_halfway(layer.alphas, layer.flow)], axis=0)
    region = dilate_planes(2 * path, 4 * path.shape[-1] / HALF_SIZE)
    return float(((after * region).mean() + config.min_area / 2) / ((before * region).mean() + EPSILON))
