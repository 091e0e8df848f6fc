"""A rough foreground probability from DINOv2's patches, as a (P, P) map with P = PATCH_GRID_SIZE."""

import numpy as np

from ...core.sampling import Array, lerp, resize_image
from ..alignment.similarity import SOFTMAX_TEMPERATURE
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures

# In units of cosine similarity.
WALK_TEMPERATURE = 0.12
WALK_LENGTH = 4
# The ratio of attention to border at which the probability is one half.
DECISION_RATIO = 2
# The random walk's weight in `combine_priors`. Above one half, it decides where the two disagree.
WALK_WEIGHT = 0.6


def get_foreground_prior(image: ImageFeatures) -> Array:
    """Return the learnt prior, or `propagate_saliency_labels(image)` if the model has none."""
    if image.foreground_prior is not None:
        return image.foreground_prior
    return image.get_or_compute(propagate_saliency_labels)


def combine_priors(image: ImageFeatures) -> Array:
    """Return a weighted mean of the learnt prior and of `propagate_saliency_labels(image)`.

    They fail in different ways. The first drops parts of objects unlike those that it was trained on, such as
    a bottle's neck. The second drops a person's clothes, and is too wide.
    """
    return lerp(get_foreground_prior(image), image.get_or_compute(propagate_saliency_labels), WALK_WEIGHT)


def propagate_saliency_labels(image: ImageFeatures) -> Array:
    """Return how much more a random walk over similar patches meets attention than the image's border."""
    size = PATCH_GRID_SIZE
    border = np.zeros((size, size), np.float32)
    # The bottom is left out, since a portrait extends into it.
    border[0] = border[: size * 3 // 4, [0, -1]] = 1
    seeds = np.c_[np.minimum(image.saliency.ravel() * size**2, 4) ** 2, border.ravel()]
    state = (seeds / seeds.sum(axis=0) / (DECISION_RATIO, 1)).astype(np.float32)
    transition = _compute_transitions(image.descriptors, image.descriptors, WALK_TEMPERATURE)
    np.fill_diagonal(transition, 0)
    transition /= transition.sum(axis=1, keepdims=True)
    for _ in range(WALK_LENGTH):
        state = transition @ state
    foreground, background = state.T**2
    return (foreground / (foreground + background + 1e-30)).reshape(size, size)


def transfer_mask(descriptors: Array, source_descriptors: Array, source_mask: Array) -> Array:
    """Return `source_mask` (n, n) of another image, transferred by soft nearest-neighbor voting."""
    labels = resize_image(source_mask[..., None], PATCH_GRID_SIZE).ravel()
    votes = _compute_transitions(descriptors, source_descriptors, SOFTMAX_TEMPERATURE) @ labels
    return votes.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE)


def average_over_similar_patches(image: ImageFeatures, values: Array, weights: Array) -> Array:
    """Return for each patch the mean of `values` under `weights` over similar patches. All are (P, P)."""
    transition = _compute_transitions(image.descriptors, image.descriptors, WALK_TEMPERATURE)
    sums = transition @ np.c_[(values * weights).ravel(), weights.ravel()]
    return (sums[:, 0] / (sums[:, 1] + 1e-9)).reshape(values.shape)


def _compute_transitions(descriptors: Array, targets: Array, temperature: float) -> Array:
    """Return (P * P, P * P): for each of `descriptors`, the softmax of its similarities to `targets`."""
    similarity = descriptors @ targets.T
    weights = np.exp((similarity - similarity.max(axis=1, keepdims=True)) / np.float32(temperature))
    return weights / weights.sum(axis=1, keepdims=True)
