"""Prompting SAM for mask proposals. Masks and priors are (MASK_SIZE, MASK_SIZE) over the canvas."""

from typing import NamedTuple

import numpy as np

from ...core.morphology import (
    BinaryMask,
    blur_mask,
    compute_bounding_box,
    compute_iou,
    dilate_mask,
    find_components,
)
from ...core.sampling import Array, get_pixel_grid, resize_image
from ..features.image_features import PATCH_GRID_SIZE, SamPredictor

MASK_SIZE = 112
# SAM's point labels.
BACKGROUND_LABEL = 0
FOREGROUND_LABEL = 1
BOX_CORNER_LABELS = (2, 3)
# The prior cannot resolve anything narrower than a patch.
PATCH_WIDTH = 1 / PATCH_GRID_SIZE
POINT_COUNT = 6
# The prior above which a pixel may belong to the subject.
FAINT_PRIOR = 0.2
# Logits are clipped to this magnitude before masks are averaged or joined.
MAX_LOGIT = 8
# Proposals that score within about this of the best are averaged, so that a near-tie cannot flip the result.
SCORE_TEMPERATURE = 0.012


class MaskProposal(NamedTuple):
    """logits: positive on the subject. quality: the mean of predicted IoU and stability score, up to 1."""

    logits: Array
    quality: float

    @property
    def mask(self) -> BinaryMask:
        return self.logits > 0


def resize_mask(mask: Array | BinaryMask, size: int) -> Array:
    """Return `mask` (H, W) as float32 (size, size)."""
    return resize_image(np.array(mask[..., None], np.float32), size)[..., 0]


def fit_mask(sam: SamPredictor, prior: Array, region: BinaryMask) -> MaskProposal:
    """Return the mask that best explains the foreground probability `prior` around the nonempty `region`."""
    prior = prior * (blur_mask(region, 2 * PATCH_WIDTH) > blur_mask((prior > 0.5) & ~region, 2 * PATCH_WIDTH))
    # The prior may fade toward hair and clothes, and SAM would cut them off at the region's box.
    extent = max(find_components(region | (prior > FAINT_PRIOR)), key=lambda part: (part & region).sum())
    body = _average_best(_propose_from_region(sam, region, extent | region), prior)
    # SAM returns one object, so a hat, a bag or a pair of trousers may need a prompt of its own.
    is_missing = blur_mask(region & ~body.mask, PATCH_WIDTH / 2) > 0.8
    for missing in find_components(is_missing, max_count=3):
        parts = _run_prompt(sam, _build_point_prompt(missing, 1, FOREGROUND_LABEL))
        body = _average_best([body, *(merge_proposals(body, part) for part in parts)], prior)
    return body


def segment_region(sam: SamPredictor, region: BinaryMask) -> MaskProposal:
    """Return the single object that best fits the nonempty `region`.

    It prompts with points alone, since SAM would cut any object off at the edge of a box.
    """
    points = _build_point_prompt(region, POINT_COUNT, FOREGROUND_LABEL)
    return _average_best(_run_prompt(sam, points) + _run_prompt(sam, points[:2]), region)


def _average_best(proposals: list[MaskProposal], prior: Array | BinaryMask) -> MaskProposal:
    """Return the mean of `proposals`, weighted by the softmax of quality plus IoU with `prior`."""
    scores = np.array([compute_iou(proposal.mask, prior) + proposal.quality for proposal in proposals])
    weights = np.exp((scores - scores.max()) / SCORE_TEMPERATURE)
    logits, qualities = zip(*proposals, strict=True)
    return MaskProposal(
        np.average(np.clip(logits, -MAX_LOGIT, MAX_LOGIT), axis=0, weights=weights).astype(np.float32),
        float(np.average(qualities, weights=weights)),
    )


def _propose_from_region(sam: SamPredictor, region: BinaryMask, extent: BinaryMask) -> list[MaskProposal]:
    """Return the proposals prompted by points inside `region`, and by its box or by that of `extent`."""
    inside = _build_point_prompt(region, POINT_COUNT, FOREGROUND_LABEL)
    outside = _build_point_prompt(~dilate_mask(extent, 2 * PATCH_WIDTH), POINT_COUNT, BACKGROUND_LABEL)
    box, wide_box = (
        np.c_[compute_bounding_box(mask), BOX_CORNER_LABELS].astype(np.float32) for mask in (region, extent)
    )
    prompts = (box, np.r_[wide_box, inside], np.r_[inside, outside], inside[:2])
    return [proposal for prompt in prompts for proposal in _run_prompt(sam, prompt)]


def propose_from_point(sam: SamPredictor, point: Array, excluded: BinaryMask) -> list[MaskProposal]:
    """Return the proposals for a click at `point` (2,), without and with negative points in `excluded`."""
    click = _label_points(point[None], FOREGROUND_LABEL)
    negatives = _build_point_prompt(excluded, POINT_COUNT // 2, BACKGROUND_LABEL)
    return _run_prompt(sam, click) + _run_prompt(sam, np.r_[click, negatives])


def _run_prompt(sam: SamPredictor, prompt: Array) -> list[MaskProposal]:
    logits, predicted_ious = sam.decode_masks(prompt)
    stability_scores = (logits > 1).sum(axis=(1, 2)) / ((logits > -1).sum(axis=(1, 2)) + 1)
    return list(map(MaskProposal, logits, ((predicted_ious + stability_scores) / 2).tolist()))


def merge_proposals(body: MaskProposal, part: MaskProposal) -> MaskProposal:
    """Return the union of both masks, with their area-weighted quality."""
    areas = np.array([body.mask.sum(), (part.mask & ~body.mask).sum()]) + 1e-6
    # Where two masks meet, both have logits just below zero.
    seam = np.minimum(blur_mask(body.mask, 1 / MASK_SIZE), blur_mask(part.mask & ~body.mask, 1 / MASK_SIZE))
    return MaskProposal(
        np.logaddexp(body.logits, part.logits) + MAX_LOGIT * seam,
        float(np.average([body.quality, part.quality], weights=areas)),
    )


def _build_point_prompt(region: BinaryMask, count: int, label: int) -> Array:
    return _label_points(_sample_interior_points(region, count), label)


def _label_points(points: Array, label: int) -> Array:
    return np.c_[points, np.full(len(points), label)].astype(np.float32)


def _sample_interior_points(region: BinaryMask, count: int) -> Array:
    """Return (count, 2) points deep inside `region`, by farthest-point sampling, or none if it is empty."""
    if not region.any():
        return np.zeros((0, 2), np.float32)
    grid = get_pixel_grid(len(region))
    depth = blur_mask(np.pad(region, 1), PATCH_WIDTH)[1:-1, 1:-1] * region
    depth = (depth / depth.max()) ** 4
    # The first point is near the centroid. The offset breaks ties, which rounding would otherwise decide.
    distance = 2 - np.linalg.norm(grid - grid[region].mean(axis=0) - (1e-5, 1e-6), axis=-1)
    points: list[Array] = []
    for _ in range(count):
        points.append(grid.reshape(-1, 2)[(depth * distance).argmax()])
        distance = np.minimum(distance, np.linalg.norm(grid - points[-1], axis=-1))
    return np.array(points)
