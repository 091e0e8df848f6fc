"""Prepares a caller's image for warping: float32 RGBA, finite, and resampled to the canvas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..core.canvas import FitMode, check_size
from ..core.errors import MorphError
from ..core.placement import CENTERED, MIRROR_MATRIX, UNIT_GAIN, Placement, transform_points
from ..core.sampling import Array
from .filters import add_alpha, blur_gaussian, convolve_separable, flip_horizontally, warp_affine
from .strips import Size as Size

Scaling = Literal["smooth", "nearest"]

# Masks and timing mattes only affect the low-resolution maps, so they need no more pixels a side.
MAX_MASK_SIDE = 512
_FILTERS = {"smooth": Image.Resampling.BILINEAR, "nearest": Image.Resampling.NEAREST}


def get_image_size(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]


@dataclass(frozen=True, eq=False)
class Plate:
    """An image on the canvas.

    pixels: (H, W, 4) at the canvas size: float32, scene-linear and premultiplied.
    source_size: the size of the image before resampling.
    to_source: (3, 3), the matrix from canvas units to that image's units. It includes any mirroring.
    opaque: whether every alpha is exactly 1.
    fit, placement: how the image was put on the canvas, before any mirroring.
    """

    pixels: Array
    source_size: Size
    to_source: Array
    opaque: bool
    scaling: Scaling = "smooth"
    fit: FitMode = "fill"
    placement: Placement = CENTERED

    @classmethod
    def from_image(
        cls,
        image: ArrayLike,
        name: str,
        size: Size | None = None,
        fit: FitMode = "fill",
        scaling: Scaling = "smooth",
        placement: Placement = CENTERED,
    ) -> "Plate":
        """Validate and copy `image` (h, w, 3 or 4). Errors use `name`. `size` defaults to the image's."""
        return cls.from_owned_rgba(copy_as_rgba(image, name), size, fit, scaling, placement)

    @classmethod
    def from_owned_rgba(
        cls,
        pixels: Array,
        size: Size | None = None,
        fit: FitMode = "fill",
        scaling: Scaling = "smooth",
        placement: Placement = CENTERED,
    ) -> "Plate":
        """Like `from_image` without the copy: take ownership of float32 `pixels` (h, w, 4)."""
        if scaling not in _FILTERS:
            raise MorphError(f"The scaling must be smooth or nearest, not {scaling!r}.")
        source_size = get_image_size(pixels)
        size = source_size if size is None else size
        check_size(size, "The output")
        to_source = placement.compute_matrix(source_size, size, fit)
        pixels = resample_to_canvas(repair_non_finite(pixels), size, to_source, scaling)
        if placement.gain != UNIT_GAIN:
            pixels *= np.array([*placement.gain, 1], np.float32)
        return cls(pixels, source_size, to_source, bool((pixels[..., 3] == 1).all()), scaling, fit, placement)

    @property
    def size(self) -> Size:
        """The size of the canvas."""
        return get_image_size(self.pixels)

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.to_source) < 0)

    def with_mirroring(self, is_mirrored: bool) -> "Plate":
        """Return the plate flipped left to right from its source image if `is_mirrored`, else unflipped."""
        if is_mirrored == self.is_mirrored:
            return self
        return replace(self, pixels=flip_horizontally(self.pixels), to_source=self.to_source @ MIRROR_MATRIX)

    def iter_strips(self, band: list[slice]) -> Iterator[Array]:
        return (self.pixels[rows] for rows in band)

    def to_canvas(self, points: Array) -> Array:
        """Convert `points` (..., 2) from pixels of the source image to canvas units."""
        return transform_points(np.linalg.inv(self.to_source), points / np.array(self.source_size))

    def to_source_pixels(self, points: Array) -> Array:
        """Invert `to_canvas`."""
        return transform_points(self.to_source, points) * np.array(self.source_size)

    def resample_mask(self, mask: ArrayLike, name: str, max_side: int = MAX_MASK_SIDE) -> Array:
        """Resample `mask` (h, w), which covers the source image, to cover the canvas. Errors use `name`.

        The result is in [0, 1], with at most `max_side` pixels a side.
        """
        values = parse_mask(mask, name)[..., None]
        size = limit_size(self.size, max_side)
        # At full resolution the mask uses the plate's filter, so that their edges coincide.
        scaling = self.scaling if size == self.size else "smooth"
        to_source = self.to_source @ MIRROR_MATRIX if self.is_mirrored else self.to_source
        resampled = resample_to_canvas(values, size, to_source, scaling)
        return (flip_horizontally(resampled) if self.is_mirrored else resampled)[..., 0]


def parse_mask(mask: ArrayLike, name: str) -> Array:
    """Validate `mask`, and return it as float32 (h, w) from 0 to 1. Errors use `name`."""
    values = np.asarray(mask, np.float32)
    if values.ndim != 2 or not values.size:
        raise MorphError(f"{name} must have the shape (height, width), not {values.shape}.")
    return np.clip(np.nan_to_num(values), 0, 1)


def limit_size(size: Size, max_side: int) -> Size:
    """Scale `size` down, with its aspect ratio, until neither side exceeds `max_side`."""
    zoom = min(1.0, max_side / max(size))
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def resample_to_canvas(
    pixels: Array, size: Size, to_source: Array | None = None, scaling: Scaling = "smooth"
) -> Array:
    """Resample float32 `pixels` (h, w, C) to a canvas of `size`, which is 0 outside the image.

    `to_source` is from `Placement.compute_matrix`. Without it, the image is stretched to the canvas.
    The smooth filter is a triangle that widens with the reduction, so it neither aliases nor rings.
    """
    to_source = np.eye(3) if to_source is None else to_source
    if get_image_size(pixels) == size and np.array_equal(to_source, np.eye(3)):
        return pixels
    uv_scale = to_source.diagonal()[:2]
    if to_source[0, 1] or uv_scale.min() < 0:
        return _resample_rotated(pixels, size, to_source, scaling)
    corners = np.clip(transform_points(to_source, [(0, 0), (1, 1)]), 0, 1) * get_image_size(pixels)
    crop_box = tuple(corners.ravel().tolist())
    width, height = (max(1, round(side / max(scale, 1))) for side, scale in zip(size, uv_scale, strict=True))
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    canvas = np.zeros((size[1], size[0], pixels.shape[2]), np.float32)
    for channel in range(pixels.shape[2]):
        plane = Image.fromarray(np.ascontiguousarray(pixels[..., channel]))
        resized = plane.resize((width, height), _FILTERS[scaling], crop_box)
        canvas[top : top + height, left : left + width, channel] = np.asarray(resized)
    return canvas


def _resample_rotated(pixels: Array, size: Size, to_source: Array, scaling: Scaling) -> Array:
    """`resample_to_canvas` for a rotated window inside the image, with the same filter as the node."""
    to_pixels = np.diag([*get_image_size(pixels), 1]) @ to_source @ np.diag([1 / size[0], 1 / size[1], 1])
    reduction = float(np.linalg.norm(to_pixels[:2, 0]))
    filtered = pixels
    if reduction > 1.0001:
        # Together with the bilinear sample, this blur approximates a triangle filter of width `reduction`.
        sigma = ((reduction**2 - 1) / 6) ** 0.5
        filtered = blur_gaussian(pixels, sigma)
    canvas = warp_affine(filtered, size, to_pixels[:2], scaling == "nearest" and filtered is pixels)
    # The filters' rounding errors must not make an opaque image translucent.
    canvas[..., -1] = np.clip(canvas[..., -1], pixels[..., -1].min(), pixels[..., -1].max())
    return canvas


def repair_non_finite(pixels: Array) -> Array:
    """Replace each NaN or infinity in `pixels` (H, W, C) with the mean of its finite neighbors, in place."""
    if np.isfinite([pixels.min(), pixels.max()]).all():
        return pixels
    box_weights = [1 / 3] * 3
    for channel in range(pixels.shape[2]):
        plane = pixels[..., channel : channel + 1]
        is_invalid = ~np.isfinite(plane)
        plane[is_invalid] = 0
        box_mean = convolve_separable(plane, box_weights)[is_invalid]
        valid_fraction = convolve_separable(~is_invalid, box_weights)[is_invalid]
        plane[is_invalid] = box_mean / np.maximum(valid_fraction, 0.1)
    return pixels


def validate_image(image: ArrayLike, name: str) -> Array:
    """Return `image` as a float (h, w, 3 or 4) array, without a copy. Errors use `name`."""
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] not in (3, 4):
        raise MorphError(f"{name} must have the shape (height, width, 3 or 4), not {image.shape}.")
    if image.dtype.kind != "f":
        raise MorphError(f"{name} must hold scene-linear floats, not {image.dtype} values.")
    check_size(get_image_size(image), name)
    return image


def copy_as_rgba(image: ArrayLike, name: str) -> Array:
    """Validate `image` (h, w, 3 or 4), and return a float32 (h, w, 4) copy. Errors use `name`."""
    image = validate_image(image, name)
    if image.shape[2] == 3:
        return add_alpha(image)
    return np.array(image, np.float32, order="C")
