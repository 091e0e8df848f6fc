"""A subject's fringe: the zone around its matte in which loose hair and a contact shadow belong to it.

The fringe is the unknown region of a trimap, and is stored in the matte as `FRINGE_LEVEL`. At that level the
renderer inpaints the background fully, and keys the plate's own pixels against it. So the subject takes along
whatever differs from the background there, at the plate's resolution, and nothing else.
"""

from typing import NamedTuple

import numpy as np

from ...core.morphology import BinaryMask, blur_mask, dilate_mask, label_components
from ...core.sampling import Array, resize_image
from ...frame.matting import FRINGE_LEVEL, MATTE_SIZE
from ..config.blending import BlendingConfig
from ..filters import average_within

MEAN_SIZE = 224


class FringedMatte(NamedTuple):
    """alpha: (M, M), with the fringe. strands: (M, M), 1 on the loose detail within the fringe."""

    alpha: Array
    strands: Array


def add_fringe(alpha: Array, image: Array, config: BlendingConfig) -> FringedMatte:
    """Return `alpha` (M, M) with a fringe wherever the background of the display `image` (M, M, 4) is plain.

    Inpainting loses nothing of a plain background, but would blur a textured one into a halo.
    """
    subject = alpha > 0.5
    is_outside = ~dilate_mask(subject, 2 / MATTE_SIZE)
    is_far = ~dilate_mask(subject, config.fringe_width)
    contrast = _measure_contrast(image, is_outside, config)
    is_detail = contrast > config.detail_tolerance
    # Detail that continues beyond the fringe is the background's, such as the edge of a door.
    labels = label_components(is_detail)
    is_background_detail = np.isin(labels, labels[is_detail & is_far])
    # What the background has of its own, further out, is no evidence of a strand.
    noise = np.sqrt(average_within(contrast[..., None] ** 2, is_far, config.fringe_width / 2)[..., 0])
    is_textured = dilate_mask(is_background_detail, config.detail_sigma) | (
        noise > config.detail_tolerance / 2
    )
    # A fringe also takes along the error of the inpainting, so it covers only what may be a strand.
    is_strand = contrast > np.maximum(config.detail_tolerance / 2, 3 * noise)
    is_loose = dilate_mask(subject | is_strand, config.detail_sigma)
    fringe = blur_mask(is_loose & ~is_far & ~is_textured, 2 / MATTE_SIZE)
    return FringedMatte(np.maximum(alpha, FRINGE_LEVEL * fringe), is_detail * fringe)


def _measure_contrast(image: Array, is_outside: BinaryMask, config: BlendingConfig) -> Array:
    """Return the color distance of each pixel of `is_outside` from the robust local mean of such pixels."""
    # The mean is smooth, so a low resolution is enough.
    weight = resize_image(is_outside[..., None].astype(np.float32), MEAN_SIZE)[..., 0]
    coarse = resize_image(image * is_outside[..., None], MEAN_SIZE) / (weight[..., None] + 1e-6)
    residual = np.linalg.norm(coarse - average_within(coarse, weight, config.detail_sigma), axis=-1)
    weight = weight / (1 + (residual / config.detail_tolerance) ** 2)
    difference = image - resize_image(average_within(coarse, weight, config.detail_sigma), len(image))
    return is_outside * np.sqrt(np.einsum("yxc,yxc->yx", difference, difference))
