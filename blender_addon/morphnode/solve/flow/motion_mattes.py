"""Mattes from motion: the pixels of A and of B that one flow explains better than the others do."""

import numpy as np

from ...core.morphology import label_components
from ...core.sampling import Array, lerp
from ..alignment.similarity import SOFTMAX_TEMPERATURE
from ..config.tolerances import COLOR_TOLERANCE
from ..features.image_features import PATCH_GRID_SIZE
from .matching import (
    COLOR,
    COST_TEMPERATURE,
    NEUTRAL_COST,
    build_descriptors,
    compute_one_sided_cost,
    convert_to_one_sided,
)
from .planar import (
    EPSILON,
    SIDES,
    ArrayPair,
    EdgeAwareFilter,
    blur_planes,
    compute_sigmoid,
    compute_softmax,
    dilate_planes,
    measure_inside,
    resize_planes,
    warp_planes,
)

HISTOGRAM_SIZE = 16


def compute_patch_affinity(patch_descriptors: ArrayPair) -> Array:
    """Return the transition matrix (2 P * P, 2 P * P) between the similar patches of both images."""
    patches = np.concatenate(patch_descriptors)
    return compute_softmax(patches @ patches.T / SOFTMAX_TEMPERATURE)


def _remove_specks(alpha: Array, min_relative_area: float) -> Array:
    """Return `alpha` (1, n, n) with the components under `min_relative_area` of its largest faded out."""
    labels = label_components(alpha[0] > 0.5)
    areas = np.bincount(labels.ravel(), alpha.ravel()) * (np.arange(labels.max() + 1) > 0)
    weights = np.clip(areas / (min_relative_area / 2 * areas.max() + 1) - 1, 0, 1).astype(np.float32)
    return alpha * dilate_planes(weights[labels][None], 2)


class MotionSegmenter:
    """Labels both images by the halfway `flows`, of which the first is the background's.

    Motion says nothing of a pixel that is untextured, occluded or outside the other image. There, its color
    and its DINOv2 descriptor decide. `images` are (3, n, n).
    """

    def __init__(self, images: ArrayPair, flows: list[Array], patch_affinity: Array) -> None:
        self._size = images[0].shape[-1]
        self._affinity = patch_affinity
        descriptors = [build_descriptors(image) for image in images]
        self._flows = [convert_to_one_sided(flow, self._size) for flow in flows]
        self._costs = np.array(
            [
                [
                    compute_one_sided_cost(descriptors[side], images[1 - side], pair[side], NEUTRAL_COST)
                    for side in SIDES
                ]
                for pair in self._flows
            ]
        )
        # Evidence spreads over one patch, the resolution of the semantic prior, or up to an edge.
        self._filters = [
            EdgeAwareFilter(image[COLOR], self._size / PATCH_GRID_SIZE, COLOR_TOLERANCE)
            for image in descriptors
        ]
        colors = np.stack([image[COLOR] for image in descriptors], axis=1) * HISTOGRAM_SIZE
        self._color_bins = np.ravel_multi_index(colors.astype(np.intp), (HISTOGRAM_SIZE,) * 3, "clip")

    def segment_layer(self, index: int, min_relative_area: float) -> list[Array]:
        """Return A's and B's (1, n, n) alpha of the pixels that follow flow `index`."""
        flows = self._flows[index]

        def fetch_correspondences(values: Array) -> Array:
            return np.stack(
                [warp_planes(values[1 - side], flows[side]) * measure_inside(flows[side]) for side in SIDES]
            )

        # An earlier flow wins a tie. Otherwise two flows that explain the same pixels would both lose them.
        rivals = np.concatenate([self._costs[:index], self._costs[index + 1 :] + 2 * NEUTRAL_COST])
        rival_costs = rivals.min(axis=0)
        advantage = rival_costs - self._costs[index]
        # Both ends must gain. If only one does, it is background that the other image hides.
        evidence = 2 * np.minimum(advantage, fetch_correspondences(advantage))
        background_match = np.exp(-2 * self._costs[0] / NEUTRAL_COST) * NEUTRAL_COST / 2
        votes = np.maximum(evidence, 0), np.maximum(-evidence, 0) + background_match
        # A unanimous prior weighs as much as unanimous neighbors do below.
        evidence += (
            NEUTRAL_COST * (self._compute_color_prior(votes) + self._compute_semantic_prior(votes)) / 2
        )
        scores = np.stack(
            [blur_planes(self._filters[side].filter_planes(evidence[side]), 1) for side in SIDES]
        )
        scores += fetch_correspondences(scores)

        # Mean-field steps. An unexplained pixel beside the layer joins it, unless the layer occludes it.
        unexplained = np.maximum(rival_costs - NEUTRAL_COST, 0)
        alphas = list(compute_sigmoid(scores / (2 * COST_TEMPERATURE)))
        for _ in range(3):
            energies = []
            for side in SIDES:
                neighbors = blur_planes(alphas[side], 3)
                is_visible = 1 - warp_planes(alphas[1 - side], self._flows[0][side])
                smoothness = NEUTRAL_COST * (2 * neighbors - 1)
                energies.append(scores[side] + smoothness + 2 * neighbors * is_visible * unexplained[side])
            alphas = [compute_sigmoid(energy / (2 * COST_TEMPERATURE)) for energy in energies]
        return [_remove_specks(alpha, min_relative_area) for alpha in alphas]

    def _compute_color_prior(self, votes: ArrayPair) -> Array:
        """Return (2, 1, n, n), from -1 to 1: the balance of `votes` (for, against) among similar colors."""
        bins = np.arange(HISTOGRAM_SIZE)
        kernel = np.exp(-np.square(np.subtract.outer(bins, bins)))
        counts = [np.bincount(self._color_bins.ravel(), vote.ravel(), HISTOGRAM_SIZE**3) for vote in votes]
        histograms = np.reshape(counts, (2, *[HISTOGRAM_SIZE] * 3))
        for _ in range(3):
            histograms = np.moveaxis(histograms @ kernel, -1, 1)
        positive, negative = histograms.astype(np.float32).reshape(2, -1)
        return ((positive - negative) / (positive + negative + 1))[self._color_bins[:, None]]

    def _compute_semantic_prior(self, votes: ArrayPair) -> Array:
        """The same among similar patches, by label propagation."""
        labels = seeds = np.stack([resize_planes(vote[:, 0], PATCH_GRID_SIZE).ravel() for vote in votes])
        for _ in range(8):
            labels = lerp(labels @ self._affinity, seeds, 1 / 10)
        positive, negative = labels.reshape(2, 2, PATCH_GRID_SIZE, PATCH_GRID_SIZE)
        balance = (positive - negative) / (positive + negative + EPSILON**0.5)
        return resize_planes(balance, self._size)[:, None]
