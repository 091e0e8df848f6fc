"""Keying out the backdrop that shows between strands of hair, which SAM's mask encloses."""

import numpy as np

from ...core.morphology import blur_mask, dilate_mask, label_components
from ...core.sampling import Array, lerp, resize_image
from ...frame.matting import MATTE_SIZE, fill_push_pull
from ...frame.operations import NUMPY_OPS
from ..config.segmentation import MaskConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures
from ..features.subject import CUE_SIZE
from ..filters import average_within
from .foreground_prior import average_over_similar_patches
from .sam import PATCH_WIDTH, resize_mask

STRAND_WIDTH = 2 / MATTE_SIZE


def remove_gaps(image: ImageFeatures, alpha: Array, config: MaskConfig) -> Array:
    """Return `alpha` (M, M) without the parts near its edge that have the color of a plain backdrop.

    The subject's material there, judged by similar patches further inside, must contrast with the backdrop.
    So a shirt of the backdrop's color stays whole.
    """
    coarse_image = image.proxy.get_display_image(CUE_SIZE)[..., :3]
    coarse_subject = resize_mask(alpha, CUE_SIZE) > 0.5
    is_outside = ~dilate_mask(coarse_subject, PATCH_WIDTH / 2)
    surround = is_outside & dilate_mask(coarse_subject, 2 * PATCH_WIDTH)
    texture = np.linalg.norm(coarse_image - average_within(coarse_image, is_outside, PATCH_WIDTH), axis=-1)
    if ((texture < config.gap_color_tolerance / 2) & surround).sum() <= config.min_plainness * surround.sum():
        return alpha

    weight = is_outside[..., None].astype(np.float32)
    backdrop = resize_image(fill_push_pull(NUMPY_OPS, coarse_image * weight, weight), MATTE_SIZE)
    distance = np.linalg.norm(image.proxy.get_display_image(MATTE_SIZE)[..., :3] - backdrop, axis=-1)
    subject = alpha > 0.5
    interior = resize_mask(~dilate_mask(~coarse_subject, PATCH_WIDTH), PATCH_GRID_SIZE)
    patch_contrast = average_over_similar_patches(image, resize_mask(distance, PATCH_GRID_SIZE), interior)
    has_contrast = resize_mask(patch_contrast, MATTE_SIZE) > config.min_strand_contrast
    is_gap = subject & has_contrast & (distance < config.gap_color_tolerance)
    is_gap &= blur_mask(is_gap, STRAND_WIDTH) > 0.25  # not a line where shading passes through that color
    if not is_gap.any():
        return alpha
    # At most a strand separates a gap from the backdrop. A highlight is enclosed by more.
    labels = label_components(dilate_mask(is_gap, STRAND_WIDTH) | ~subject)
    is_gap &= np.isin(labels, np.unique(labels[resize_mask(is_outside, MATTE_SIZE) > 0.5]))
    zone = np.minimum(8 * blur_mask(is_gap, 2 * STRAND_WIDTH), 1)
    opacity = np.clip(distance / config.gap_color_tolerance - 1, 0, 2) / 2
    return lerp(alpha, np.minimum(alpha, opacity), zone).astype(np.float32)
