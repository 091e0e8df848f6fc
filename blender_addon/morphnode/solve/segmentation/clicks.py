"""Adding a part to a subject's matte, or removing one, where the user clicked."""

import numpy as np

from ...core.morphology import BinaryMask, blur_mask, dilate_mask, label_components
from ...core.sampling import Array, get_pixel_grid, resize_image
from ...frame import matting
from ...frame.matting import MATTE_SIZE
from ...frame.operations import NUMPY_OPS
from ...guides.types import SubjectClick
from ..config import DEFAULT_CONFIG
from ..features.image_features import ImageFeatures
from ..plan import Matte
from .foreground_prior import get_foreground_prior
from .instances import add_to_subject, find_nearest_subject, merge_alphas
from .mattes import build_matte
from .sam import MASK_SIZE, PATCH_WIDTH, MaskProposal, propose_from_point, resize_mask

# The width over which the part's outline and the subject's may disagree.
SEAM_WIDTH = 0.012
# The blurred alpha above which a pixel lies between two outlines or inside one, rather than beside one.
INTERIOR_LEVEL = 0.65
# A removal leaves at least this fraction of the subjects' foreground prior, so one of two people can go.
MIN_REMAINING_FRACTION = 0.25
# Where SAM finds no part, a click changes at most a disk of this radius.
LOCAL_RADIUS = 0.05


def apply_click(image: ImageFeatures, subjects: list[Matte], click: SubjectClick) -> list[Matte]:
    """Return `subjects` after `click`, which adds to the nearest one."""
    union = merge_alphas(subjects)
    edited = edit_alpha(image, union, click)
    if click.remove:
        return [subject._replace(alpha=np.minimum(subject.alpha, edited)) for subject in subjects]
    return add_to_subject(subjects, find_nearest_subject(subjects, click.point), edited - union)


def edit_alpha(image: ImageFeatures, alpha: Array, click: SubjectClick) -> Array:
    """Return `alpha` (M, M) with the part under `click` added or removed."""
    subject = resize_mask(alpha, MASK_SIZE) > 0.5
    distance = np.linalg.norm(get_pixel_grid(MASK_SIZE) - click.point, axis=-1)
    clicked_pixel = distance == distance.min()
    if subject[clicked_pixel].any() != click.remove:
        return alpha
    # Negative points go on the rest of the subject.
    excluded = subject & (distance > np.median(distance[subject])) if click.remove else subject
    proposals = propose_from_point(image.sam, click.point.astype(np.float32), excluded)
    min_quality = DEFAULT_CONFIG.mask.min_quality
    parts = [_select_clicked_component(part, distance) for part in proposals if part.quality >= min_quality]
    parts = [part for part in parts if part.mask.any() and not _is_flood(image, part.mask, subject, click)]
    if not parts:
        return _edit_locally(image, alpha, click)
    best = max(parts, key=lambda part: _score_part(part, subject, click.remove))
    part = build_matte(image, best.logits).alpha
    near_part = dilate_mask(part > 0.5, SEAM_WIDTH)
    if click.remove:
        # The two outlines never coincide, and their difference would remain as a thin rim.
        remainder = alpha * (1 - part)
        near_remainder = dilate_mask(blur_mask(remainder, SEAM_WIDTH / 2) > INTERIOR_LEVEL, SEAM_WIDTH)
        return remainder * ~(near_part & ~near_remainder)
    union = np.maximum(alpha, part)
    seam = near_part & dilate_mask(alpha > 0.5, SEAM_WIDTH) & (blur_mask(union, SEAM_WIDTH) > INTERIOR_LEVEL)
    return np.maximum(union, seam).astype(np.float32)


def _select_clicked_component(proposal: MaskProposal, distance: Array) -> MaskProposal:
    """Return the components of `proposal` at the click. `distance` is each pixel's from the click."""
    labels = label_components(proposal.mask)
    is_clicked = proposal.mask & np.isin(labels, labels[distance < SEAM_WIDTH])
    logits = np.where(
        dilate_mask(is_clicked, 2 / MASK_SIZE), proposal.logits, np.minimum(proposal.logits, -4)
    )
    return proposal._replace(logits=logits.astype(np.float32))


def _is_flood(image: ImageFeatures, part: BinaryMask, subject: BinaryMask, click: SubjectClick) -> bool:
    """Return whether `click` would remove nearly all of `subject` with `part`, or add background to it.

    An object that the foreground prior missed is smaller than the subject, and leaves the frame only at the
    bottom. A backdrop is larger, or continues beyond the top or a side.
    """
    prior = resize_mask(get_foreground_prior(image), MASK_SIZE)
    if click.remove:
        return bool(prior[subject & ~part].sum() < MIN_REMAINING_FRACTION * prior[subject].sum())
    addition = part & ~subject
    if (prior * addition).sum() >= 0.5 * addition.sum():
        return False
    vicinity = dilate_mask(addition, PATCH_WIDTH)
    leaves_frame = vicinity[0].any() or vicinity[:, [0, -1]].any()
    return bool(leaves_frame or addition.sum() > (subject.sum() or subject.size / 2))


def _edit_locally(image: ImageFeatures, alpha: Array, click: SubjectClick) -> Array:
    """Remove a small disk at `click`, or add what differs from the background around it, such as strands."""
    distance = np.linalg.norm(get_pixel_grid(MATTE_SIZE) - click.point, axis=-1).astype(np.float32)
    if click.remove:
        return alpha * np.clip((distance - SEAM_WIDTH) * MATTE_SIZE, 0, 1)
    is_near = distance < LOCAL_RADIUS
    display = image.proxy.get_display_image(MATTE_SIZE)
    hole = matting.dilate_matte(NUMPY_OPS, np.maximum(alpha, is_near)[..., None])
    background = resize_image(matting.inpaint_background(NUMPY_OPS, display, hole), MATTE_SIZE)
    contrast = np.linalg.norm(display[..., :3] - background, axis=-1)
    opacity = np.clip(contrast / DEFAULT_CONFIG.mask.gap_color_tolerance - 1, 0, 1) * is_near
    labels = label_components(opacity > 0)
    return np.maximum(alpha, opacity * np.isin(labels, labels[distance < SEAM_WIDTH]))


def _score_part(part: MaskProposal, subject: BinaryMask, remove: bool) -> float:
    """Prefer a good mask that leaves most of the subject. Of two equals, the larger saves clicks."""
    removed_fraction = (part.mask & subject).sum() / subject.sum() if remove else 0
    changed_area = (part.mask & (subject == remove)).mean()
    return float(part.quality - max(removed_fraction - 0.5, 0) + 0.25 * min(changed_area, 0.2) ** 0.5)
