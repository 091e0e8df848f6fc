"""Separates a static background from moving foreground, so that a guide on an outline tracks the subject."""

from collections.abc import Sequence

import numpy as np

from ..core.sampling import Array, compute_gradients, gaussian_blur

# The frames with which a frame is compared, relative to its index.
COMPARISON_FRAME_OFFSETS = (-40, -16, -6, 6, 16, 40)


def compute_motion_evidence(gray: Array, other_frames: Sequence[Array]) -> Array:
    """Compare `gray` (h, w, 1) with `other_frames` of the same shape.

    Return (h, w, 2) binary masks: texture that is static, and pixels that change.
    """
    pixel_size = 1 / max(gray.shape)
    differences = [gaussian_blur(np.square(other - gray), 1.5 * pixel_size) for other in other_frames]
    noise_variance = max(min(float(np.quantile(image[::4, ::4], 0.3)) for image in differences), 1e-6)
    gradient_y, gradient_x = compute_gradients(gray)
    edge_energy = gaussian_blur(gradient_y * gradient_y + gradient_x * gradient_x, 1.5 * pixel_size)
    # A third of the frames is enough: a subject occludes a background pixel earlier or later, seldom both.
    match_count = np.sum([image < 4 * noise_variance + 0.03 * edge_energy for image in differences], axis=0)
    is_static = match_count >= max(len(differences) // 3, 1)
    return np.dstack([is_static & (edge_energy > noise_variance), ~is_static]).astype(np.float32)


def compute_moving_mask(motion_evidence: Array) -> Array:
    """Return (h, w, 1): 1 on and just around the moving foreground.

    A textureless region takes the label of the nearest evidence.
    """
    pixel_size = 1 / max(motion_evidence.shape)
    votes = np.sum(
        [gaussian_blur(motion_evidence, sigma * pixel_size) / sigma**2 for sigma in (2, 6, 18)], axis=0
    )
    return np.asarray(votes @ np.array([[-1], [3]], np.float32) > 0, np.float32)
