"""Proposing the subjects of one image: its faces, and its foreground objects that are no person's body."""

from typing import NamedTuple

import numpy as np

from ...core.morphology import find_components
from ...core.sampling import Array, resize_image
from ..config.segmentation import InstanceConfig
from ..segmentation.foreground_prior import get_foreground_prior
from .images import ChainImage, Pose

MAP_SIZE = 64
# A subject twice as large may match this power of 2 less well, and still be chosen.
PROMINENCE_EXPONENT = 0.25
# The blob detector's response to a disk is 0.74, and to a straight edge 0.24.
MIN_BLOB_RESPONSE = 0.35
# The radius of a body is under this many radii of its face, and typically half as many.
BODY_TO_FACE_RATIO = 8
# An object with a smaller fraction of the attention is a detail of the scene, such as a chimney.
MIN_OBJECT_ATTENTION = 0.15


class Subject(NamedTuple):
    """`mask` (n, n, 1) covers the image. It is 1 on the subject, or for a face on all skin.

    `prominence` is a radius, relative to the square root of the image's area.
    """

    pose: Pose
    mask: Array
    prominence: float


def propose_subjects(image: ChainImage, config: InstanceConfig) -> list[Subject]:
    """Return at least one candidate. If nothing stands out, it is the whole scene."""
    foreground = resize_image(get_foreground_prior(image.features)[..., None], MAP_SIZE)
    skin = image.features.cues.skin
    skin = np.zeros_like(foreground) if skin is None else foreground * resize_image(skin, MAP_SIZE)
    attention = resize_image(image.features.saliency, MAP_SIZE)
    positions = image.get_grid_positions(MAP_SIZE)
    image_side = float(np.sqrt(image.aspect))

    faces = detect_blobs(image, skin[..., 0], config)
    subjects = [Subject(face, skin, BODY_TO_FACE_RATIO / 2 * abs(face.axis) / image_side) for face in faces]
    for component in find_components(foreground[..., 0] > 0.5):
        points = positions[component]
        # The disk with the component's second moment.
        radius = max(float(np.sqrt(2) * points.std()), image.patch_size)
        is_body = any(
            np.abs(points - face.center).min() < image.patch_size
            and radius < BODY_TO_FACE_RATIO * abs(face.axis)
            for face in faces
        )
        if not is_body and attention[component].sum() >= MIN_OBJECT_ATTENTION * attention.sum():
            mask = foreground * component[..., None]
            subjects.append(Subject(Pose(complex(points.mean()), radius), mask, radius / image_side))
    scene = Pose(complex(image.aspect, 1) / 2, image_side / 2)
    # The scene is as prominent as the smallest object.
    return subjects or [Subject(scene, np.ones_like(foreground), image.patch_size / image_side)]


def detect_blobs(image: ChainImage, mask: Array, config: InstanceConfig) -> list[Pose]:
    """Return the disks in `mask` (n, n) that do not overlap, found by a Laplacian of Gaussian."""
    positions = image.get_grid_positions(len(mask))

    def compute_response(radius: float) -> Array:
        """The kernel is `(1 - x - y) * exp(-x - y)`, where `x` and `y` are squared offsets in radii."""
        x, y = (
            np.square((axis[:, None] - axis) / radius) for axis in (positions[0].real, positions[:, 0].imag)
        )
        kernel_x, kernel_y = np.exp(-x), np.exp(-y)
        response = kernel_y @ mask @ ((1 - x) * kernel_x) - (y * kernel_y) @ mask @ kernel_x
        return response * 2 * image.aspect / (np.pi * (len(mask) * radius) ** 2)

    radii = np.arange(image.patch_size, np.sqrt(image.aspect) / 2, np.sqrt(image.aspect) / len(mask))
    responses = np.stack(list(map(compute_response, radii)))
    blobs: list[Pose] = []
    while len(blobs) < config.max_count and responses.max() > MIN_BLOB_RESPONSE:
        # Weighting by radius prefers a face to its neck.
        weighted = (
            np.where(responses > MIN_BLOB_RESPONSE, responses, 0)
            * radii[:, None, None] ** PROMINENCE_EXPONENT
        )
        scale, y, x = np.unravel_index(weighted.argmax(), responses.shape)
        blob = Pose(complex(positions[y, x]), complex(radii[scale]))
        blobs.append(blob)
        responses[np.abs(positions - blob.center) < radii[scale] + radii[:, None, None]] = 0
    # A much smaller blob is a hand, a neck or a passer-by.
    min_area = config.min_relative_area * max((abs(blob.axis) ** 2 for blob in blobs), default=0)
    return [blob for blob in blobs if abs(blob.axis) ** 2 >= min_area]
