"""Mattes that need no foreground prior: from the user's mask, from alpha, or from a plain backdrop."""

import numpy as np

from ...core.morphology import compute_iou, dilate_mask, find_holes
from ...core.sampling import Array, compute_gradients
from ...frame.matting import FRINGE_LEVEL, MATTE_SIZE
from ...frame.solution import MatteMode
from ..config import SolverConfig
from ..config.tolerances import NOISE_LEVEL
from ..features.image_features import ImageFeatures
from ..features.subject import OutlineSource
from ..plan import Matte
from .foreground_prior import combine_priors
from .mattes import build_matte, fit_subject_mask, mask_to_alpha, snap_to_edges
from .sam import MASK_SIZE, PATCH_WIDTH, resize_mask

KnownMattes = tuple[Matte | None, Matte | None]


def find_known_matte(
    image: ImageFeatures, other: ImageFeatures, mask: Array | None, exact: bool, config: SolverConfig
) -> Matte | None:
    """Return the matte of `image` from its most reliable source, or None if it has none.

    `other` is the image that it is morphed with. `mask` (H, W) is the user's, used unchanged if `exact`.
    """
    if mask is not None:
        alpha = mask_to_alpha(mask)
        return Matte(alpha, MatteMode.EXACT) if exact else _snap_user_mask(image, alpha, config)
    if image.cues.outline is None:
        return None
    alpha = image.cues.remove_backdrop(image.proxy.get_display_image(MATTE_SIZE))[..., 3]
    if image.cues.outline is OutlineSource.ALPHA:
        return Matte(alpha, MatteMode.ALPHA)
    if not _is_valid_key(image, alpha, config):
        return None
    return Matte(_complete_key(image, alpha, other.cues.outline is None, config))


def _complete_key(image: ImageFeatures, alpha: Array, separate_shadow: bool, config: SolverConfig) -> Array:
    """Return the key `alpha` merged with SAM's mask, which includes parts of the backdrop's color.

    A key includes the contact shadow, which over another background would be an opaque, pale patch. With
    `separate_shadow` it becomes fringe: it travels with the subject, and darkens what is behind it.
    """
    key = resize_mask(alpha, MASK_SIZE)
    prior = np.maximum(key, find_holes(key > 0.5))
    is_foreground = resize_mask(combine_priors(image), MASK_SIZE) > 0.5
    proposal = fit_subject_mask(image, prior * is_foreground if separate_shadow else prior, config.mask)
    if proposal is None or compute_iou(proposal.mask, prior) < config.known_matte.min_key_iou:
        return alpha
    if separate_shadow:
        fringe = FRINGE_LEVEL * dilate_mask(alpha > 0.5, PATCH_WIDTH)
        body = dilate_mask(proposal.mask, 1 / MASK_SIZE)
        alpha = np.maximum(alpha * resize_mask(body.astype(np.float32), MATTE_SIZE), fringe, dtype=np.float32)
    return np.maximum(alpha, np.clip(resize_mask(proposal.logits, MATTE_SIZE) / 2 - 0.5, 0, 1))


def _is_valid_key(image: ImageFeatures, alpha: Array, config: SolverConfig) -> bool:
    """A plain border may be only a photograph's frame, or the edge of an unevenly lit backdrop."""
    pixel = 1 / MATTE_SIZE
    mask = alpha > 0.5
    boundary = dilate_mask(mask, pixel) & dilate_mask(~mask, pixel)
    if not boundary.any() or mask.mean() > config.mask.max_area:
        return False
    gradient = np.hypot(*compute_gradients(image.proxy.get_display_image(MATTE_SIZE))).max(axis=-1)
    edges = dilate_mask(gradient > NOISE_LEVEL, pixel)
    return bool(edges[boundary].mean() > config.known_matte.min_boundary_edge_fraction)


def _snap_user_mask(image: ImageFeatures, alpha: Array, config: SolverConfig) -> Matte:
    """Return the matte of the subject that a rough `alpha` selects."""
    prior = resize_mask(alpha, MASK_SIZE)
    if proposal := fit_subject_mask(image, prior, config.mask):
        mask = proposal.mask
        containment = (mask & dilate_mask(prior > 0.5, PATCH_WIDTH)).sum() / (mask.sum() + 1e-6)
        min_iou, max_iou = config.known_matte.snap_iou_range
        if (
            containment > config.known_matte.min_snap_containment
            and min_iou < compute_iou(mask, prior) < max_iou
            and proposal.quality > config.mask.min_quality
        ):
            return build_matte(image, proposal.logits, config.mask)
    return Matte(snap_to_edges(image, alpha))
