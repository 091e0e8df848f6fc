"""One-sided flows in both directions. They keep motion boundaries, and disagree at occlusions."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.parallel import map_pair
from ...core.sampling import Array, lerp, sample_bilinear
from ..alignment.similarity import SOFTMAX_TEMPERATURE
from ..features.image_features import PATCH_GRID_SIZE
from .matching import (
    COST_TEMPERATURE,
    HALF_SIZE,
    LEVEL_SIZES,
    NEUTRAL_COST,
    QUARTER_SIZE,
    WINDOW_SIGMA,
    Pyramid,
    build_descriptors,
    compute_cost,
    convert_to_one_sided,
)
from .planar import (
    EPSILON,
    SIDES,
    ArrayPair,
    blur_planes,
    compute_softmax,
    get_coordinates,
    measure_inside,
    resize_flow,
    resize_planes,
    saturate_error,
    shift_planes,
    splat_planes,
    sum_squares,
    to_planar,
    warp_planes,
)
from .variational import compute_flow_update

# An exhaustive search finds an object that the coarser levels blur away. Its radius is in its own pixels.
SEARCH_SIZE = QUARTER_SIZE // 2
SEARCH_RADIUS = 7


class Correspondences(NamedTuple):
    """For A and for B: a one-sided flow (2, n, n), and the weight (1, n, n) of each vector, from 0 to 1."""

    flows: ArrayPair
    weights: ArrayPair

    @property
    def size(self) -> int:
        return self.flows[0].shape[-1]

    def scale_weights(self, factors: ArrayPair) -> "Correspondences":
        return self._replace(weights=[self.weights[side] * factors[side] for side in SIDES])

    def measure_deviation(self, flow: Array) -> list[Array]:
        """Return each vector's squared distance, in pixels, from the halfway `flow` (2, n, n)."""
        return [
            sum_squares(sign * one_sided - warp_planes(flow, one_sided / 2))
            for one_sided, sign in zip(self.flows, (1, -1), strict=True)
        ]


class PatchMatcher:
    """Compares DINOv2's patches, which match across changes of pose and shading but only to a few pixels.

    `descriptors` are (P * P, C) for A and for B. `matches` lead to the most similar patches.
    """

    def __init__(self, descriptors: ArrayPair) -> None:
        self.descriptors = descriptors
        similarity = descriptors[0] @ descriptors[1].T
        similarities = similarity, np.ascontiguousarray(similarity.T)
        self._deficits = [values.max(axis=1, keepdims=True) - values for values in similarities]
        grid = get_coordinates(PATCH_GRID_SIZE)
        flows = [
            (grid.reshape(2, -1) @ compute_softmax(values / SOFTMAX_TEMPERATURE)).reshape(grid.shape) - grid
            for values in similarities[::-1]
        ]
        self.matches = Correspondences(flows, _measure_consistency(flows))

    def compute_cost(self, side: int, flow: Array) -> Array:
        """Return (1, n, n): the best patch's similarity minus that of the patch that `flow` leads to."""
        size = PATCH_GRID_SIZE
        targets = np.clip(get_coordinates(size) + resize_flow(flow, size), 0, size - 1)
        # Each patch's row is an image of the other side. They are stacked, and sampled together.
        rows = np.arange(size * size).reshape(size, size) * size + targets[1]
        points = np.dstack([(targets[0] + 0.5) / size, (rows + 0.5) / size**3])
        deficit = sample_bilinear(self._deficits[side].reshape(-1, size, 1), points).astype(np.float32)
        return resize_planes(to_planar(deficit), flow.shape[-1])


def estimate_correspondences(pyramid: Pyramid, patches: PatchMatcher, camera_flow: Array) -> Correspondences:
    """Return the flows at HALF_SIZE, from coarse to fine. `camera_flow` is the dominant halfway flow.

    At each level a pixel chooses among candidates, which recovers large motions of small objects. Variational
    steps then give subpixel accuracy.
    """
    camera_flows = convert_to_one_sided(camera_flow, camera_flow.shape[-1])
    searched = map_pair(partial(_search_locally, pyramid), SIDES, camera_flows)

    def estimate_level(descriptors: ArrayPair, initial: ArrayPair, side: int) -> Array:
        source, target = descriptors[side], descriptors[1 - side]
        size = source.shape[-1]
        candidates = [
            initial[side],
            _reverse_flow(initial[1 - side], initial[side]),
            resize_flow(camera_flows[side], size),
            resize_flow(patches.matches.flows[side], size),
        ]
        if size in (SEARCH_SIZE, QUARTER_SIZE):
            candidates.append(resize_flow(searched[side], size))
        # These neighbors lie just beyond the window of the matching cost.
        candidates += shift_planes(initial[side], 2 * WINDOW_SIGMA)
        flow = _select_flow(
            candidates,
            np.concatenate([compute_flow_cost(source, target, candidate) for candidate in candidates]),
            np.concatenate([patches.compute_cost(side, candidate) for candidate in candidates]),
        )
        for _ in range(2):
            warped = warp_planes(target, flow)
            flow = flow + compute_flow_update(source, warped, flow, measure_inside(flow), is_halfway=False)
        return flow

    flows: ArrayPair = camera_flows
    for size in sorted(size for size in LEVEL_SIZES if size <= HALF_SIZE):
        descriptors = [build_descriptors(image) for image in pyramid[size]]
        initial = [resize_flow(flow, size) for flow in flows]
        flows = map_pair(partial(estimate_level, descriptors, initial), SIDES)

    costs = (compute_flow_cost(descriptors[side], descriptors[1 - side], flows[side]) for side in SIDES)
    match_weights = [np.exp(-blur_planes(cost, 1) / NEUTRAL_COST) for cost in costs]
    return Correspondences(flows, _measure_consistency(flows)).scale_weights(match_weights)


def compute_flow_cost(source: Array, target: Array, flow: Array) -> Array:
    """Return the (1, n, n) cost of a one-sided `flow`, smooth or not, between two arrays of descriptors."""
    cost = compute_cost(source, warp_planes(target, flow))
    return lerp(cost, np.full_like(cost, 2 * NEUTRAL_COST), 1 - measure_inside(flow))


def _search_locally(pyramid: Pyramid, side: int, flow: Array) -> Array:
    """Return the one-sided `flow` plus the best of all whole-pixel offsets within SEARCH_RADIUS."""
    size = SEARCH_SIZE
    flow = resize_flow(flow, size)
    source = build_descriptors(pyramid[size][side])
    target = build_descriptors(warp_planes(pyramid[size][1 - side], flow))
    padded = np.pad(target, ((0, 0), *[(SEARCH_RADIUS, SEARCH_RADIUS)] * 2), "edge")
    shifted = sliding_window_view(padded, (size, size), axis=(1, 2)).reshape(len(target), -1, size, size)
    offsets = get_coordinates(2 * SEARCH_RADIUS + 1).reshape(2, -1) - SEARCH_RADIUS
    costs = blur_planes(compute_cost(source[:, None], shifted)[0], 1)
    lengths = np.linalg.norm(offsets, axis=0)[:, None, None]
    return flow + np.tensordot(offsets, compute_softmax(-costs / COST_TEMPERATURE - lengths / 2), 1)


def _select_flow(candidates: list[Array], pixel_costs: Array, patch_costs: Array) -> Array:
    """Return the soft minimum of the K `candidates` by both costs (K, n, n). A tie goes to the first."""
    costs = blur_planes(pixel_costs, WINDOW_SIGMA)
    best_cost = blur_planes(costs.min(axis=0, keepdims=True), WINDOW_SIGMA)
    # The patches decide where no candidate matches the pixels, as on a face that turns.
    costs += patch_costs * (best_cost / NEUTRAL_COST) ** 2
    departures = saturate_error(np.concatenate([sum_squares(flow - candidates[0]) for flow in candidates]), 1)
    weights = compute_softmax(-costs / COST_TEMPERATURE - 2 * departures)
    return np.einsum("kij,kcij->cij", weights, candidates)


def _reverse_flow(flow: Array, default: Array) -> Array:
    """Return the one-sided `flow` as seen from the other image, and `default` where no vector arrives."""
    sums = splat_planes(np.concatenate([-flow, np.ones_like(flow[:1])]), flow)
    default_weight = EPSILON**0.5
    return (sums[:2] + default_weight * default) / (sums[2:] + default_weight)


def _measure_consistency(flows: ArrayPair) -> list[Array]:
    """Return 1 where a round trip returns to its start, within half a pixel or a tenth of its length."""
    weights = []
    for flow, reverse in zip(flows, flows[::-1], strict=True):
        tolerance = np.sqrt(0.5**2 + sum_squares(flow / 10))
        error = sum_squares(flow + warp_planes(reverse, flow))
        weights.append(measure_inside(flow) * (1 - saturate_error(error, tolerance)))
    return weights
