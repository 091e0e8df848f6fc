"""A subject's appearance in its own coordinates, averaged over the images that were registered to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.color import linear_to_srgb, srgb_to_linear, unpremultiply
from ...core.sampling import Array, resize_image
from ..config.tolerances import NOISE_LEVEL
from ..features.image_features import PATCH_GRID_SIZE, normalize_descriptors
from ..filters import compute_normalized_detail
from ..segmentation.foreground_prior import get_foreground_prior
from .images import TEMPLATE_EXTENT, ChainImage, Pose, get_template_points
from .subjects import Subject

DESCRIPTOR_GRID_SIZE = 16
DETAIL_SIZES = (24, 48, 96)
COLOR_GRID_SIZE = 32
# The linear value of a channel that shows only noise.
BLACK_LEVEL = float(srgb_to_linear(np.array(NOISE_LEVEL)))


class Appearance(NamedTuple):
    """Square templates that are premultiplied by their validity, so that they can be averaged.

    descriptors: (n, n, C) DINOv2 tokens.
    details: for each of `DETAIL_SIZES`, (n, n, 1) contrast-normalized band-pass intensity.
    log_colors: (n, n, 3) linear RGB in stops. `color_validity` has the same shape.
    """

    descriptors: Array
    details: tuple[Array, ...]
    log_colors: Array
    color_validity: Array

    @classmethod
    def from_mean(cls, appearances: Sequence["Appearance"]) -> "Appearance":
        descriptors, details, log_colors, color_validity = zip(*appearances, strict=True)
        return cls(
            np.mean(descriptors, axis=0),
            tuple(np.mean(level, axis=0) for level in zip(*details, strict=True)),
            np.mean(log_colors, axis=0),
            np.mean(color_validity, axis=0),
        )

    def remove_color_offset(self, offset: Array) -> "Appearance":
        """Return the appearance with `offset` (3,), in stops, subtracted from its colors."""
        return self._replace(log_colors=self.log_colors - offset * self.color_validity)


class Template(NamedTuple):
    """`weights` (n, n, 1) select the pixels that decide a pose, and `color_weights` those for the color."""

    appearance: Appearance
    weights: Array
    color_weights: Array

    def omit_finest_detail(self) -> "Template":
        """Return a template that registers faster, and less precisely."""
        return self._replace(appearance=self.appearance._replace(details=self.appearance.details[:-1]))


def create_template(image: ChainImage, subject: Subject) -> Template:
    size = DETAIL_SIZES[-1]
    # The weight is near 1 within the subject's radius, and near 0 at the template's edge.
    window = np.exp(-3 * np.abs(get_template_points(size) / TEMPLATE_EXTENT) ** 6)[..., None]
    window = window.astype(np.float32) * image.sample_visibility(subject.pose, size)
    mask = image.sample_map(subject.mask, subject.pose, size)
    # Hair and the outline help to find a face, but only its skin keeps its color from day to day.
    foreground = image.sample_map(get_foreground_prior(image.features)[..., None], subject.pose, size)
    return Template(
        sample_appearance(image, subject.pose),
        window * (np.maximum(mask, foreground / 2) + 1e-6),
        resize_image(window * mask**2, COLOR_GRID_SIZE),
    )


def sample_appearance(image: ChainImage, pose: Pose) -> Appearance:
    details = tuple(sample_detail(image, pose, size) for size in DETAIL_SIZES)
    return Appearance(sample_descriptors(image, pose), details, *_sample_log_colors(image, pose))


def sample_descriptors(image: ChainImage, pose: Pose) -> Array:
    tokens = image.features.descriptors.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1)
    descriptors = normalize_descriptors(image.sample_map(tokens, pose, DESCRIPTOR_GRID_SIZE))
    return descriptors * image.sample_visibility(pose, DESCRIPTOR_GRID_SIZE)


def sample_detail(image: ChainImage, pose: Pose, size: int) -> Array:
    """Return (size, size, 1) band-pass intensity of about unit variance, which lighting barely changes."""
    return compute_normalized_detail(image.sample_intensity(pose, size)) * image.sample_visibility(pose, size)


def _sample_log_colors(image: ChainImage, pose: Pose) -> tuple[Array, Array]:
    size = 2 * COLOR_GRID_SIZE
    samples = image.sample_map(image.features.proxy.linear, pose, size)
    colors = unpremultiply(samples)
    # A value near 1 was clipped by the camera.
    is_valid = (colors > BLACK_LEVEL) & (np.abs(linear_to_srgb(colors) - 1) > NOISE_LEVEL)
    is_visible = (samples[..., 3:] > 0.5) * image.sample_visibility(pose, size)
    # Invalid samples keep a nonzero weight, for a subject that has no others.
    validity = resize_image(is_valid * is_visible, COLOR_GRID_SIZE) ** 8
    validity += resize_image(is_visible, COLOR_GRID_SIZE) ** 8 * 1e-9
    return np.log2(np.maximum(resize_image(colors, COLOR_GRID_SIZE), BLACK_LEVEL)) * validity, validity
