"""Separating people who touch, such as two who stand shoulder to shoulder."""

import numpy as np

from ...core.morphology import compute_iou, find_components
from ...core.sampling import Array, get_pixel_grid
from ...frame.matting import MATTE_SIZE
from ...frame.solution import MatteMode
from ..config.segmentation import InstanceConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures, get_patch_centers
from ..plan import Matte
from .sam import MASK_SIZE, PATCH_WIDTH, resize_mask, segment_region


def split_group(image: ImageFeatures, matte: Matte, config: InstanceConfig) -> list[Matte]:
    """Return the members of the connected `matte`, or `[matte]` if it is one subject.

    Each member has a head that resembles the others', and SAM must find a whole object below each head.
    An object can pass both tests, as a motorcycle does with its two lamps, so the image must show skin.
    """
    if image.cues.skin is not None and image.cues.skin.max() < 0.5:
        return [matte]
    head_positions = _find_heads(image, matte.alpha, config)
    if len(head_positions) < 2 or matte.mode is not MatteMode.REFINED:
        return [matte]
    mask = resize_mask(matte.alpha, MASK_SIZE) > 0.5
    nearest_head = np.abs(get_pixel_grid(MASK_SIZE)[..., :1] - head_positions).argmin(axis=-1)
    columns = [mask & (nearest_head == index) for index in range(len(head_positions))]
    if min(column.sum() for column in columns) <= config.min_relative_area * mask.sum():
        return [matte]
    members = [segment_region(image.sam, column) for column in columns]
    if compute_iou(np.sum([member.mask for member in members], axis=0), mask) < config.min_tiling_iou:
        return [matte]
    owner = np.argmax([resize_mask(member.logits, MATTE_SIZE) for member in members], axis=0)
    return [matte._replace(alpha=matte.alpha * (owner == index)) for index in range(len(members))]


def _find_heads(image: ImageFeatures, alpha: Array, config: InstanceConfig) -> Array:
    """Return the (K,) x of each separate region that resembles the top of the subject `alpha` (M, M)."""
    centers = get_patch_centers()
    is_inside = resize_mask(alpha, PATCH_GRID_SIZE).ravel() > 0.5
    is_top = is_inside & (np.linalg.norm(centers - centers[is_inside.argmax()], axis=1) < 4 * PATCH_WIDTH)
    descriptor = is_top @ image.descriptors
    similarity = image.descriptors @ descriptor / (np.linalg.norm(descriptor) + 1e-9)
    is_similar = (is_inside & (similarity > config.min_head_similarity)).reshape(PATCH_GRID_SIZE, -1)
    heads = find_components(is_similar, config.min_relative_area, config.max_count)
    return np.array([centers[head.ravel(), 0].mean() for head in heads])
