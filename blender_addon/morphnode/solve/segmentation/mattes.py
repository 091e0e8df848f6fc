"""From a foreground probability to a (MATTE_SIZE, MATTE_SIZE) alpha that follows the image's edges."""

from functools import reduce

import numpy as np

from ...core.morphology import BinaryMask, blur_mask, dilate_mask, find_components, label_components
from ...core.sampling import Array, compute_gradients
from ...frame import matting, pixels
from ...frame.matting import MATTE_SIZE
from ...frame.operations import NUMPY_OPS
from ..config import DEFAULT_CONFIG
from ..config.segmentation import MaskConfig
from ..features.image_features import ImageFeatures
from ..features.proxy import PROXY_SIZE
from ..plan import Matte
from .foreground_prior import transfer_mask
from .sam import MASK_SIZE, MAX_LOGIT, PATCH_WIDTH, MaskProposal, fit_mask, merge_proposals, resize_mask

# The uncertainty of SAM's outline, in canvas units.
EDGE_SEARCH_SIGMA = 2.5 / MATTE_SIZE


def mask_to_alpha(mask: Array, size: int = MATTE_SIZE) -> Array:
    """Return the user's (H, W) `mask` as a (size, size) alpha from 0 to 1."""
    return resize_mask(np.clip(np.nan_to_num(mask), 0, 1), size)


def fit_subject_mask(image: ImageFeatures, prior: Array, config: MaskConfig) -> MaskProposal | None:
    """Return SAM's mask of every large region of the probability `prior` (n, n), or None if it has none."""
    prior = resize_mask(prior, MASK_SIZE)
    regions = find_components(prior > 0.5, config.min_region_fraction)
    # The prior may miss a thin joint, such as the root of a tail.
    fragments = find_components(prior > 0.5)[len(regions) :]
    masks = []
    for region in regions:
        vicinity = dilate_mask(region, 2 * PATCH_WIDTH)
        parts = [fragment for fragment in fragments if (fragment & vicinity).any()]
        masks.append(fit_mask(image.sam, prior, reduce(np.logical_or, parts, region)))
    return reduce(merge_proposals, masks) if masks else None


def build_matte(image: ImageFeatures, logits: Array, config: MaskConfig = DEFAULT_CONFIG.mask) -> Matte:
    """Return the matte of SAM's `logits` (MASK_SIZE, MASK_SIZE)."""
    # Where the logits are near zero the outline is ragged, so the neighborhood decides.
    logits = logits + 2 * blur_mask(np.clip(logits, -2, 2), 2 * EDGE_SEARCH_SIGMA)
    logits = resize_mask(_remove_small_regions(logits, config), MATTE_SIZE)
    gradient = blur_mask(np.hypot(*compute_gradients(logits)), EDGE_SEARCH_SIGMA)
    return Matte(snap_to_edges(image, np.clip(0.5 + logits / (2 * gradient + 1e-5), 0, 1)))


def segment_from_prior(image: ImageFeatures, prior: Array, config: MaskConfig = DEFAULT_CONFIG.mask) -> Matte:
    """Return the matte that best fits the probability `prior` (n, n). It is empty if the prior is."""
    proposal = fit_subject_mask(image, prior, config)
    if proposal is None:
        return Matte(np.zeros((MATTE_SIZE, MATTE_SIZE), np.float32))
    return build_matte(image, proposal.logits, config)


def segment_from_example(
    image: ImageFeatures,
    example_descriptors: Array,
    example_alpha: Array,
    config: MaskConfig = DEFAULT_CONFIG.mask,
) -> Matte:
    """Return the matte of the subject that `example_alpha` marks in another frame of the same footage."""
    prior = transfer_mask(image.descriptors, example_descriptors, example_alpha)
    return segment_from_prior(image, normalize_prior(prior, config), config)


def normalize_prior(prior: Array, config: MaskConfig) -> Array:
    """Scale `prior` to a peak of 1, since a subject that is smaller than a patch has a weak one."""
    return prior / max(float(prior.max()), config.min_prior_peak)


def snap_to_edges(image: ImageFeatures, alpha: Array) -> Array:
    """Return `alpha` keyed against the local colors, as the renderer keys it on a full-size plate."""
    display = image.proxy.get_display_image(PROXY_SIZE)
    matte = alpha[..., None]
    background = matting.inpaint_background(NUMPY_OPS, display, matting.dilate_matte(NUMPY_OPS, matte))
    key = matting.fit_color_key(NUMPY_OPS, display, matte, background, sigma=EDGE_SEARCH_SIGMA)
    keyed = pixels.apply_color_key(NUMPY_OPS, display, key)[..., 0]
    # The key also picks up specks of texture, which the blur removes.
    return np.clip(0.5 + 2 * (blur_mask(0.75 * keyed + 0.25 * alpha, 1 / MATTE_SIZE) - 0.5), 0, 1)


def _remove_small_regions(logits: Array, config: MaskConfig) -> Array:
    """Return `logits` with small holes filled and small islands removed."""
    mask = logits > 0
    islands = _find_small_components(mask, config.max_island_fraction * mask.sum())
    holes = _find_small_components(~mask, config.max_hole_fraction * mask.sum())
    return np.where(holes, MAX_LOGIT / 2, np.where(islands, -MAX_LOGIT / 2, logits)).astype(np.float32)


def _find_small_components(mask: BinaryMask, max_area: float) -> BinaryMask:
    labels = label_components(mask)
    return mask & (np.bincount(labels.ravel())[labels] < max_area)
