"""Whether the subjects of two images face the same way."""

import numpy as np

from ..features.image_features import PATCH_GRID_SIZE, PatchFeatures, get_patch_centers


def measure_handedness(a: PatchFeatures, b: PatchFeatures) -> float:
    """Return 1 if the matching patches of `a` and `b` lie in the same order, and -1 if in mirrored order.

    It is the determinant of their positions' cross-correlation, so no scale changes it. Unrelated
    positions give 0, and a subject that is turned over never counts as mirrored.
    """
    centers = get_patch_centers()
    similarities = a.descriptors @ b.descriptors.T
    nearest_in_b, nearest_in_a = similarities.argmax(axis=1), similarities.argmax(axis=0)
    indices = np.arange(len(centers))
    indices_a, indices_b = np.r_[indices, nearest_in_a], np.r_[nearest_in_b, indices]
    # A match counts if it is salient in both images, and if matching back returns to its start.
    round_trips = centers[np.r_[nearest_in_a[nearest_in_b], nearest_in_b[nearest_in_a]]]
    cycle_errors = np.linalg.norm(round_trips - np.r_[centers, centers], axis=1)
    saliency = a.weights.ravel()[indices_a] * b.weights.ravel()[indices_b]
    weights = saliency**2 * np.exp(-((cycle_errors * PATCH_GRID_SIZE / 2) ** 2))

    covariance = np.cov(np.c_[centers[indices_a], centers[indices_b]].T, aweights=weights, ddof=0)
    spread = np.linalg.det(covariance[:2, :2]) * np.linalg.det(covariance[2:, 2:])
    handedness = float(np.linalg.det(covariance[:2, 2:]) / np.sqrt(max(spread, 1e-20)))
    # Descriptors confuse the left and right of a subject that is upside down.
    return handedness if covariance[1, 3] > 0 else abs(handedness)
