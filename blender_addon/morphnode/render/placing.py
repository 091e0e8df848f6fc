"""Putting a caller's images on the canvas: with the crop that a solve chooses, or that it recorded."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..core.canvas import check_size
from ..core.placement import Placement
from ..frame.solution import Solution
from ..solve.cropping.planner import CropPlanner, CropSample, has_movable_crop
from .plates import Plate, Size, copy_as_rgba, get_image_size, parse_mask, validate_image


def resolve_image_placement(
    planner: CropPlanner,
    placement: Placement,
    frames: Iterable[tuple[ArrayLike, ArrayLike | None]],
    name: str,
) -> Placement:
    """Return `placement` with a center. `frames` are one source's (image, mask). Errors use `name`."""
    frames = list(frames)

    def read_samples() -> Iterator[CropSample]:
        for image, mask in frames:
            pixels = validate_image(image, name)
            rgba = pixels if pixels.shape[2] == 4 else copy_as_rgba(pixels, name)
            yield CropSample(rgba, None if mask is None else parse_mask(mask, f"{name}'s mask"))

    image_size = get_image_size(validate_image(frames[0][0], name))
    return planner.resolve_placement(placement, image_size, read_samples())


def is_image_cropped(image: ArrayLike | Plate, name: str, placement: Placement, canvas_size: Size) -> bool:
    """Return whether the fit mode "fill" has a crop to choose for `image`. Errors use `name`."""
    if isinstance(image, Plate):
        return False
    return has_movable_crop(placement, get_image_size(validate_image(image, name)), canvas_size)


def get_canvas_size(a: ArrayLike | Plate, requested_size: Size | None) -> Size:
    """Return the size of a solve's canvas: that of the plate `a`, or `requested_size`, or the image's."""
    if isinstance(a, Plate):
        return a.size
    image_size = get_image_size(validate_image(a, "A"))
    size = image_size if requested_size is None else requested_size
    check_size(size, "The output")
    return size


def record_placements(solution: Solution, a: Plate, b: Plate) -> Solution:
    """Return `solution` with all that `restore_plates` needs to make the plates again."""
    (width, height), (source_width, source_height) = a.size, a.source_size
    return replace(
        solution,
        mirrored=(a.is_mirrored, b.is_mirrored),
        placements=(a.placement, b.placement),
        fits=(a.fit, b.fit),
        aspect=None if width * source_height == height * source_width else width / height,
    )


def restore_plates(solution: Solution, a: ArrayLike | Plate, b: ArrayLike | Plate) -> tuple[Plate, Plate]:
    """Crop and flip both images as for the solve, on the largest canvas of the solve's shape within A."""
    size = get_canvas_size(a, None)
    if solution.aspect is not None and not isinstance(a, Plate):
        width, height = np.maximum(np.round([size[1] * solution.aspect, size[0] / solution.aspect]), 1)
        size = min(size[0], int(width)), min(size[1], int(height))

    def restore_plate(image: ArrayLike | Plate, side: int) -> Plate:
        if not isinstance(image, Plate):
            fit, placement = solution.fits[side], solution.placements[side]
            image = Plate.from_image(image, "AB"[side], size, fit, placement=placement)
        return image.with_mirroring(solution.mirrored[side])

    return restore_plate(a, 0), restore_plate(b, 1)
