"""Splitting mattes into separate subjects, and assigning each of A's subjects to one of B's."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from ...core.morphology import BinaryMask, dilate_mask, find_components
from ...core.sampling import Array, get_pixel_grid, resize_image
from ...frame.matting import MATTE_SIZE
from ...frame.solution import MatteMode
from ..config.segmentation import InstanceConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures, get_patch_centers
from ..plan import Matte, MattePair
from .groups import split_group
from .sam import resize_mask

DISTANCE_GRID_SIZE = 56


class _Embedding(NamedTuple):
    """A subject's mean patch descriptor, mean display color and centroid."""

    descriptor: Array
    color: Array
    centroid: Array


def find_subjects(image: ImageFeatures, matte: Matte, config: InstanceConfig) -> list[Matte]:
    """Like `find_instances`, and with SAM it also separates subjects that touch."""
    return [
        member
        for instance in find_instances(matte, config)
        for member in split_group(image, instance, config)
    ]


def find_instances(matte: Matte, config: InstanceConfig) -> list[Matte]:
    """Return the separate subjects of `matte`, largest first. Together they are all of it."""
    if matte.mode not in (MatteMode.REFINED, MatteMode.COMPONENT):
        return [matte]
    mask = matte.alpha > 0.5
    components = [mask & region for region in find_components(dilate_mask(mask, config.merge_radius))]
    min_area = config.min_relative_area * max((component.sum() for component in components), default=0)
    subjects = sorted((part for part in components if part.sum() > min_area), key=lambda part: -part.sum())
    if len(subjects) < 2:
        return [matte] * len(subjects)
    alphas = partition_alpha(matte.alpha, [Matte(subject.astype(np.float32)) for subject in subjects])
    return [Matte(alpha, matte.mode) for alpha in alphas]


def split_instances(
    images: tuple[ImageFeatures, ImageFeatures], mattes: MattePair, config: InstanceConfig
) -> list[MattePair]:
    """Return one pair per subject if both mattes have equally many separate ones, and else `[mattes]`."""
    instances_a, instances_b = (find_instances(matte, config) for matte in mattes)
    if 1 < len(instances_a) == len(instances_b) <= config.max_count:
        return assign_instances(images, instances_a, instances_b, config)
    return [mattes]


def assign_instances(
    images: tuple[ImageFeatures, ImageFeatures],
    instances_a: list[Matte],
    instances_b: list[Matte],
    config: InstanceConfig,
) -> list[MattePair]:
    """Return the most similar one-to-one pairs, from back to front. Unpaired subjects are left out."""
    instances_a, instances_b = instances_a[: config.max_count], instances_b[: config.max_count]
    pair_count = min(len(instances_a), len(instances_b))
    if not pair_count:
        return []
    embeddings_a = [_embed_instance(images[0], matte) for matte in instances_a]
    embeddings_b = [_embed_instance(images[1], matte) for matte in instances_b]
    similarity = np.array([[_compute_similarity(a, b, config) for b in embeddings_b] for a in embeddings_a])
    assignments = (
        (rows, columns)
        for rows in permutations(range(len(instances_a)), pair_count)
        for columns in permutations(range(len(instances_b)), pair_count)
    )
    rows, columns = max(assignments, key=lambda assignment: similarity[assignment].sum())
    pairs = [(instances_a[row], instances_b[column]) for row, column in zip(rows, columns, strict=True)]
    return sort_by_depth(pairs)


def sort_by_depth(pairs: list[MattePair]) -> list[MattePair]:
    """Return `pairs` from back to front. The smallest is in front, where no other can hide it."""
    return sorted(pairs, key=lambda pair: -float(pair[0].alpha.sum() + pair[1].alpha.sum()))


def are_editable(subjects: list[Matte]) -> bool:
    """Return whether the renderer cuts `subjects` along their alphas, and not along a mask or the plate's."""
    return all(subject.mode in (MatteMode.REFINED, MatteMode.PLAIN) for subject in subjects)


def merge_alphas(subjects: list[Matte]) -> Array:
    """Return the (M, M) union of `subjects`. Where two meet, their alphas add up."""
    union = np.zeros((MATTE_SIZE, MATTE_SIZE), np.float32)
    for subject in subjects:
        union += subject.alpha
    return np.minimum(union, 1)


def partition_alpha(alpha: Array, subjects: list[Matte]) -> list[Array]:
    """Return, for each of `subjects`, the part of `alpha` (M, M) that is nearest to it."""
    if len(subjects) == 1:
        return [alpha]
    nearest = np.argmin([_compute_distances(subject.alpha > 0.5) for subject in subjects], axis=0)
    return [alpha * (nearest == index) for index in range(len(subjects))]


def add_to_subject(subjects: list[Matte], index: int, addition: Array) -> list[Matte]:
    """Return `subjects` with the alpha `addition` (M, M) added to the one at `index`, or as the first one."""
    if not subjects:
        return [Matte(addition)]
    edited = subjects[index]._replace(alpha=np.clip(subjects[index].alpha + addition, 0, 1))
    return [*subjects[:index], edited, *subjects[index + 1 :]]


def find_nearest_subject(subjects: list[Matte], point: Array) -> int:
    """Return the index of the subject nearest to `point` (2,), or 0 if there is none."""
    if len(subjects) < 2:
        return 0
    return int(np.argmin([measure_subject_distance(subject, point) for subject in subjects]))


def measure_subject_distance(subject: Matte, point: Array) -> float:
    """Return the distance from `point` (2,) to `subject` in canvas units, or infinity if that is empty."""
    positions = get_pixel_grid(len(subject.alpha))[subject.alpha > 0.5]
    return float(np.linalg.norm(positions - point, axis=-1).min(initial=np.inf))


def _compute_distances(mask: BinaryMask) -> Array:
    """Return each pixel's approximate distance from `mask` (M, M) in canvas units, or 2 if it is empty."""
    grid = get_pixel_grid(DISTANCE_GRID_SIZE) @ np.array([1, 1j], np.complex64)
    distances = np.abs(grid[..., None] - grid[resize_mask(mask, DISTANCE_GRID_SIZE) > 0]).min(-1, initial=2)
    return np.where(mask, -1, resize_mask(distances, len(mask)))


def _embed_instance(image: ImageFeatures, matte: Matte) -> _Embedding:
    patch_weights = resize_image(np.ascontiguousarray(matte.alpha[..., None]), PATCH_GRID_SIZE).ravel() + 1e-9
    descriptor = patch_weights @ image.descriptors
    colors = image.proxy.get_display_image(MATTE_SIZE).reshape(-1, 4)
    return _Embedding(
        descriptor / np.linalg.norm(descriptor),
        np.average(colors, 0, matte.alpha.ravel() + 1e-9),
        np.average(get_patch_centers(), 0, patch_weights),
    )


def _compute_similarity(a: _Embedding, b: _Embedding, config: InstanceConfig) -> Array:
    return (
        a.descriptor @ b.descriptor
        - config.color_weight * np.linalg.norm(a.color - b.color)
        - config.position_weight * np.linalg.norm(a.centroid - b.centroid)
    )
