"""Locating a subject and its head in a whole image, and the crop window that keeps them.

A box is (2, 2): its top left and bottom right (x, y), in image units.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.morphology import blur_mask, compute_bounding_box, find_components, label_components
from ...core.placement import IMAGE_CENTER, clamp_window_center
from ...core.sampling import Array, get_pixel_grid, resize_image
from ..config.segmentation import InstanceConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures
from ..features.subject import CUE_SIZE, OutlineSource
from ..segmentation.foreground_prior import get_foreground_prior

# What a plain backdrop's key keeps is foreground only where the prior exceeds this.
MIN_KEYED_PRIOR = 0.1
# In widths of the focus.
MAX_HEAD_HEIGHT = 1.4
# The space that is kept around a box if there is enough, as a fraction of the window.
MARGIN = 0.08


class SubjectBoxes(NamedTuple):
    """`head` is a person's face, an animal's head, or the salient upper part of anything else.

    `focus` is the peak of the same evidence, such as the eyes. It decides where `head` is too large.
    """

    subject: Array
    head: Array
    focus: Array


def locate_subject(image: ImageFeatures, mask: Array | None, config: InstanceConfig) -> SubjectBoxes | None:
    """Return the boxes of `image`, or None if it has no subject. The user's `mask` (h, w) marks it."""
    is_foreground = _estimate_foreground(image, mask) > 0.5
    if not is_foreground.any():
        return None
    subject = np.any(find_components(is_foreground, config.min_relative_area), axis=0)
    subject_box = compute_bounding_box(subject)

    attention = resize_image(image.saliency, CUE_SIZE)[..., 0]
    skin = 0 if image.cues.skin is None else resize_image(image.cues.skin, CUE_SIZE)[..., 0]
    # Clothes attract attention too, so evidence counts less with its distance below the subject's top.
    mean_width = subject[subject.any(axis=1)].mean() * image.proxy.aspect
    depth = (get_pixel_grid(CUE_SIZE)[..., 1] - subject_box[0, 1]) / mean_width

    def compute_density(salience: Array, weights: Array) -> Array:
        evidence = (salience / salience[subject].max() + skin) * weights
        return blur_mask(evidence, 1 / PATCH_GRID_SIZE)

    focus_density = compute_density(attention**2, subject * np.exp(-(depth**2)))
    peak_index = int(focus_density.argmax())
    head_box, focus_box = (
        np.clip(_find_peak_box(density, peak_index), *subject_box)
        for density in (compute_density(attention, subject.astype(np.float32)), focus_density)
    )
    # The skin of a face continues into the neck.
    max_height = MAX_HEAD_HEIGHT * (focus_box[1, 0] - focus_box[0, 0]) * image.proxy.aspect
    head_box[1, 1] = min(head_box[1, 1], head_box[0, 1] + max_height)
    return SubjectBoxes(subject_box, head_box, focus_box)


def compute_crop_center(samples: Sequence[SubjectBoxes], window_size: Array) -> Array:
    """Return the (2,) center of one window of `window_size` for `samples`, which are frames of one shot.

    The window starts in the image's center, and moves as little as it must to contain the subject, then the
    subject's top, its head and its focus. Each of these overrules those before it.
    """
    center = np.array(IMAGE_CENTER)
    if not samples:
        return center
    subject, head, focus = (
        _merge_boxes(np.stack(boxes), window_size) for boxes in zip(*samples, strict=True)
    )
    padded_subject = _pad_box(subject, window_size)
    center = _move_to_contain(center, padded_subject, window_size)
    is_cut = subject[1] - subject[0] > window_size
    if is_cut[1]:
        center[1] = subject[0, 1] + (0.5 - MARGIN) * window_size[1]
    for box in (head, focus):
        # A box that is too large loses as much on each side.
        moved = _move_to_contain(center, _pad_box(box, window_size), window_size)
        center = np.where(is_cut, np.where(box[1] - box[0] > window_size, box.mean(axis=0), moved), center)
    return clamp_window_center(center, window_size)


def are_heads_visible(samples: Sequence[SubjectBoxes], center: Array, window_size: Array) -> bool:
    """Return whether the window at `center` shows as much of the heads in `samples` as any window can."""
    if not samples:
        return True
    head = _merge_boxes(np.stack([sample.head for sample in samples]), window_size)
    return bool(np.allclose(_move_to_contain(center, head, window_size), center, atol=1 / CUE_SIZE))


def _estimate_foreground(image: ImageFeatures, mask: Array | None) -> Array:
    """Return the (CUE_SIZE, CUE_SIZE) probability of the subject."""
    if (user_mask := image.cues.with_mask(mask).mask) is not None:
        return user_mask[..., 0]
    alpha = image.cues.remove_backdrop(image.proxy.get_display_image(CUE_SIZE))[..., 3]
    if image.cues.outline is OutlineSource.ALPHA:
        return alpha
    prior = resize_image(get_foreground_prior(image)[..., None].astype(np.float32), CUE_SIZE)[..., 0]
    # A key finds every letter of a title, which the prior may not, but it also finds a vignette.
    return alpha * (prior > MIN_KEYED_PRIOR if image.cues.outline else prior)


def _find_peak_box(density: Array, peak_index: int) -> Array:
    """Return the full width at half maximum of the peak of `density` (n, n) at the flat `peak_index`."""
    labels = label_components(density >= density.flat[peak_index] / 2)
    return compute_bounding_box(labels == labels.flat[peak_index])


def _merge_boxes(boxes: Array, window_size: Array) -> Array:
    """Return on each axis the union of `boxes` (N, 2, 2) if it fits the window, and else their median."""
    union = np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
    return np.where(union[1] - union[0] <= window_size, union, np.median(boxes, axis=0))


def _pad_box(box: Array, window_size: Array) -> Array:
    """Return `box` with a margin, which is reduced until the result fits the window."""
    margin = np.clip((window_size - (box[1] - box[0])) / 2, 0, MARGIN * window_size)
    return np.stack([box[0] - margin, box[1] + margin])


def _move_to_contain(center: Array, box: Array, window_size: Array) -> Array:
    """Return the point nearest to `center` at which the window contains `box`, or is inside a larger one."""
    limits = np.sort([box[0] + window_size / 2, box[1] - window_size / 2], axis=0)
    return np.clip(center, limits[0], limits[1])
