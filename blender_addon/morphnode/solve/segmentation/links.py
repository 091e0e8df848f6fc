"""Pairing and ordering the subjects by the user's links."""

from collections.abc import Sequence

import numpy as np

from ...core.sampling import Array, get_pixel_grid, sample_bilinear
from ...frame.matting import MATTE_SIZE
from ...guides.layer_edits import SubjectLink
from ...guides.points import SIDES
from ..config.segmentation import InstanceConfig
from ..features.image_features import ImageFeatures
from ..plan import Matte, MattePair
from .instances import (
    are_editable,
    assign_instances,
    find_nearest_subject,
    find_subjects,
    partition_alpha,
    sort_by_depth,
)
from .sam import MASK_SIZE, resize_mask, segment_region


def link_subjects(
    images: tuple[ImageFeatures, ImageFeatures],
    subjects: tuple[list[Matte], list[Matte]],
    links: Sequence[SubjectLink],
    config: InstanceConfig,
) -> list[MattePair]:
    """Return the pairs of A's and B's `subjects` from back to front. Unlinked ones pair by similarity."""
    if not all(subjects):
        return []
    (linked_a, unlinked_a), (linked_b, unlinked_b) = (
        _select_linked(image, image_subjects, np.array([link.get_point(side) for link in links]), config)
        for image, image_subjects, side in zip(images, subjects, SIDES, strict=True)
    )
    behind: list[MattePair] = []
    in_front: list[MattePair] = []
    for link, matte_a, matte_b in zip(links, linked_a, linked_b, strict=True):
        if matte_a and matte_b:
            (in_front if link.in_front else behind).append((matte_a, matte_b))
    free_count = max(config.max_count - len(behind) - len(in_front), 0)
    behind += assign_instances(images, unlinked_a, unlinked_b, config)[:free_count]
    return sort_by_depth(behind) + in_front


def _select_linked(
    image: ImageFeatures, subjects: list[Matte], points: Array, config: InstanceConfig
) -> tuple[list[Matte | None], list[Matte]]:
    """Return the subject of each of `points` (K, 2), and the subjects that have no point.

    A subject with several points is divided among them. If it cannot be, the last one gets it.
    """
    if len(subjects) == 1:
        subjects = find_subjects(image, subjects[0], config)
    owners = np.array([find_nearest_subject(subjects, point) for point in points])
    linked: list[Matte | None] = [None] * len(points)
    unlinked = []
    for subject_index, subject in enumerate(subjects):
        point_indices = np.flatnonzero(owners == subject_index)
        if len(point_indices) > 1 and are_editable([subject]):
            parts = _divide_subject(image, subject, points[point_indices])
            for point_index, part in zip(point_indices, parts, strict=True):
                linked[point_index] = part
        elif len(point_indices):
            linked[point_indices[-1]] = subject
        else:
            unlinked.append(subject)
    return linked, unlinked


def _divide_subject(image: ImageFeatures, subject: Matte, points: Array) -> list[Matte]:
    """Return a part of `subject` for each of `points` (K, 2): SAM's object there, or what is nearest."""
    distances = np.linalg.norm(get_pixel_grid(MATTE_SIZE)[..., None, :] - points, axis=-1)
    owner = distances.argmin(axis=-1)
    cells = [resize_mask(subject.alpha * (owner == index), MASK_SIZE) > 0.5 for index in range(len(points))]
    if all(cell.any() for cell in cells):
        logits = np.dstack(
            [resize_mask(segment_region(image.sam, cell).logits, MATTE_SIZE) for cell in cells]
        )
        if np.array_equal(sample_bilinear(logits, points).argmax(axis=-1), range(len(points))):
            # Where SAM finds neither object, the logits are noise.
            owner = np.where(logits.max(axis=-1) > 0, logits.argmax(axis=-1), -1)
            seeds = [Matte((owner == index).astype(np.float32)) for index in range(len(points))]
            return [subject._replace(alpha=alpha) for alpha in partition_alpha(subject.alpha, seeds)]
    return [subject._replace(alpha=subject.alpha * (owner == index)) for index in range(len(points))]
