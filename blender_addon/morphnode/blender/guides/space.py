"""The coordinate systems of guides, and the transforms between them.

mask units: Blender's, in which guides are stored. 0 to 1 spans the longer side of the guide's own image,
    the center is (0.5, 0.5), and y points up. The Mask editor and trackers use them over that image.
image units: 0 to 1 on both axes of an image as it arrives at the node, with y down.
canvas units: 0 to 1 on both axes of the canvas, with y down. The solver and the Morph editor use them.

Before data version 4, mask units spanned the canvas. Python cannot rewrite a mask's shape keys, so such a
mask keeps its coordinates and records the canvas that they refer to: its reference canvas.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.placement import transform_points
from ...core.sampling import Array
from ...guides.types import SIDES, Side
from ..inputs.masks import canvas_to_mask, mask_to_canvas
from ..nodes import MorphNode, get_fcurves

if TYPE_CHECKING:
    from ..inputs.capture import CapturedInputs

REFERENCE_KEY = "morphnode_reference_canvas"
# In canvas units. A transform this near to the identity differs from it only by float32 rounding.
IDENTITY_TOLERANCE = 1e-5
# The relative error that rounding to whole pixels leaves in the aspect ratio of a small capture.
ASPECT_TOLERANCE = 0.03
STRIP_TRANSFORM_PROPERTIES = ("offset_x", "offset_y", "scale_x", "scale_y", "rotation")

# Width and height, in pixels.
Size = tuple[int, int]


class Rectangle(NamedTuple):
    """A rectangle of `size` pixels. `to_canvas` (3, 3) maps its unit square, y down, to canvas units."""

    size: Size
    to_canvas: Array

    def mirror_horizontally(self) -> "Rectangle":
        """Return the rectangle after the canvas has been flipped left to right."""
        return self._replace(to_canvas=_make_matrix((-1, 1), (1, 0)) @ self.to_canvas)


@dataclass(frozen=True, eq=False)
class GuideSpace:
    """By side, where the image lies on one frame, and where the rectangle that mask units span does.

    `is_mirrored` says that the node flips exactly one side. The methods take and return points as (..., 2).
    """

    images: dict[Side, Rectangle]
    mask_extents: dict[Side, Rectangle]
    is_mirrored: bool

    def mask_to_canvas(self, side: Side, points: ArrayLike) -> Array:
        size, to_canvas = self.mask_extents[side]
        return transform_points(to_canvas, mask_to_canvas(points, size))

    def canvas_to_mask(self, side: Side, points: ArrayLike) -> Array:
        size, to_canvas = self.mask_extents[side]
        return canvas_to_mask(transform_points(_invert_matrix(to_canvas), points), size)

    def pixels_to_canvas(self, side: Side, points: ArrayLike) -> Array:
        size, to_canvas = self.images[side]
        return transform_points(to_canvas, np.divide(points, size))

    def canvas_to_pixels(self, side: Side, points: ArrayLike) -> Array:
        size, to_canvas = self.images[side]
        return transform_points(_invert_matrix(to_canvas), points) * size


def get_guide_space(morph: MorphNode, inputs: "CapturedInputs", frame: int) -> GuideSpace:
    """Return the node's guide space, given the `inputs` that were captured on the scene frame `frame`."""
    images = {side: _locate_image(morph, side, inputs, frame) for side in SIDES}
    mask_extents = dict(images)
    if (reference := _get_reference_canvas(morph)) is not None:
        mask_extents = {
            side: _locate_reference_canvas(morph, side, reference, images[side], inputs, frame)
            for side in SIDES
        }
    mirrored_sides = [side for side in SIDES if side.upper() in inputs.mirrored_inputs]
    for side in mirrored_sides:
        images[side] = images[side].mirror_horizontally()
        mask_extents[side] = mask_extents[side].mirror_horizontally()
    return GuideSpace(images, mask_extents, is_mirrored=len(mirrored_sides) == 1)


def record_reference_canvas(morph: MorphNode, canvas_size: Size, fit: str, render_size: Size) -> None:
    """Record that the node's mask units span a canvas of `canvas_size` pixels with the Fit mode `fit`."""
    reference: dict[str, Any] = {"size": canvas_size, "fit": fit, "render_size": render_size}
    for side in SIDES:
        if strip := morph.find_input_strip(side.upper()):
            curves = get_fcurves(morph.scene)
            reference[side] = {
                name: getattr(strip.transform, name)
                for name in STRIP_TRANSFORM_PROPERTIES
                if strip.transform.path_from_id(name) not in curves
            }
    mask = morph.settings.guides
    if REFERENCE_KEY not in mask:
        mask[REFERENCE_KEY] = reference
    if mask.library:  # Changes to it are not saved.
        morph.tree[REFERENCE_KEY] = reference


def _get_reference_canvas(morph: MorphNode) -> Any:
    mask = morph.settings.guides
    if mask is None:
        return None
    return mask.get(REFERENCE_KEY, morph.tree.get(REFERENCE_KEY) if mask.library else None)


def _locate_image(morph: MorphNode, side: Side, inputs: "CapturedInputs", frame: int) -> Rectangle:
    if strip := morph.find_input_strip(side.upper()):
        size = _get_strip_size(strip) or inputs.size
        transform = _evaluate_strip_transform(morph, strip, frame)
        return Rectangle(size, _compute_strip_matrix(strip, transform, size, inputs.size))
    size, to_source = inputs.get_mapping(side.upper())
    return Rectangle(size, _invert_matrix(to_source))


def _locate_reference_canvas(
    morph: MorphNode, side: Side, reference: Any, image: Rectangle, inputs: "CapturedInputs", frame: int
) -> Rectangle:
    """Return where the reference canvas would lie now, had it moved and scaled together with `image`."""
    reference_size = tuple(reference["size"])
    # A 3D render takes the render's size. Any other image had the size that it has now.
    old_size = tuple(reference["render_size"]) if _is_rendered_image(morph, side, image.size) else image.size
    if strip := morph.find_input_strip(side.upper()):
        old_size = _get_strip_size(strip) or reference_size
        transform = _evaluate_strip_transform(morph, strip, frame) | dict(reference.get(side, {}))
        old_to_reference = _compute_strip_matrix(strip, transform, old_size, reference_size)
    else:
        # What Fit does not explain is an upstream translation, whose length in pixels is the same on both.
        fitted = _compute_fit_matrix(image.size, inputs.size, morph.settings.fit)
        if morph.settings.fit == "FILL":
            fitted = _invert_matrix(inputs.placements[side.upper()].compute_matrix(image.size, inputs.size))
        translation = (image.to_canvas - fitted)[:2, 2] * inputs.size
        old_to_reference = _compute_fit_matrix(old_size, reference_size, reference["fit"])
        old_to_reference[:2, 2] += translation / reference_size
    # When a camera's frame changes shape, its view keeps its scale along the longer side, as mask units do.
    scale = np.divide(old_size, max(old_size)) / np.divide(image.size, max(image.size))
    matrix = image.to_canvas @ _make_matrix(scale, 0.5 - scale / 2) @ _invert_matrix(old_to_reference)
    is_identity = np.allclose(matrix, np.eye(3), rtol=0, atol=IDENTITY_TOLERANCE)
    return Rectangle(reference_size, np.eye(3) if is_identity else matrix)


def _is_rendered_image(morph: MorphNode, side: Side, size: Size) -> bool:
    render = morph.scene.render
    aspect_error = size[0] / size[1] * render.resolution_y / render.resolution_x - 1
    return abs(aspect_error) < ASPECT_TOLERANCE and morph.needs_3d_render([side.upper()])


def _compute_fit_matrix(image_size: Size, canvas_size: Size, fit: str) -> Array:
    """Return the matrix from image to canvas units by which `graph.canvas.fit_to_canvas` places an image."""
    ratios = np.divide(canvas_size, image_size)
    scales: dict[str, Any] = {"FILL": ratios.max(), "FIT": ratios.min(), "STRETCH": ratios, "NONE": 1}
    extent = np.array(image_size) * scales[fit]
    corner = (canvas_size - extent) / 2
    if fit in ("FIT", "NONE"):  # These align the image's edges to whole pixels.
        extent = np.maximum(np.floor(extent + 0.5), 1)
        corner = (canvas_size - extent) // 2
    return _make_matrix(extent / canvas_size, corner / canvas_size)


def _get_strip_size(strip: Any) -> Size | None:
    """Return the size of an image or movie strip's source. Other strips take the render's size."""
    if strip.type not in ("IMAGE", "MOVIE") or not strip.elements or not strip.elements[0].orig_width:
        return None
    return strip.elements[0].orig_width, strip.elements[0].orig_height


def _evaluate_strip_transform(morph: MorphNode, strip: Any, frame: int) -> dict[str, float]:
    curves = get_fcurves(morph.scene)
    values = {}
    for name in STRIP_TRANSFORM_PROPERTIES:
        keyed = [curve for curve in curves.get(strip.transform.path_from_id(name), ()) if not curve.driver]
        values[name] = (
            keyed[0].evaluate(frame * morph.time_scale) if keyed else getattr(strip.transform, name)
        )
    return values


def _compute_strip_matrix(
    strip: Any, transform: Mapping[str, float], image_size: Size, canvas_size: Size
) -> Array:
    """Return the matrix from image to canvas units by which the Sequencer places a strip."""
    # The Sequencer works in pixels from the center, with y up, and mirrors last.
    width, height = image_size
    pivot = np.subtract(strip.transform.origin, 0.5) * image_size
    cosine, sine = np.cos(transform["rotation"]), np.sin(transform["rotation"])
    mirror = np.array([-1 if strip.use_flip_x else 1, -1 if strip.use_flip_y else 1])
    # It centers the image at a whole number of pixels from the corner.
    margin = np.subtract(canvas_size, image_size) / 2
    offset = np.trunc(margin) - margin + (transform["offset_x"], transform["offset_y"])
    return (
        _make_matrix(mirror * (1, -1) / canvas_size, (0.5, 0.5))
        @ _make_matrix((1, 1), pivot + offset)
        @ np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
        @ _make_matrix((transform["scale_x"], transform["scale_y"]), (0, 0))
        @ _make_matrix((width, -height), np.subtract((-width / 2, height / 2), pivot))
    )


def _make_matrix(scale: ArrayLike, translation: ArrayLike) -> Array:
    matrix = np.diag(np.append(np.asarray(scale, np.float64), 1))
    matrix[:2, 2] = translation
    return matrix


def _invert_matrix(matrix: Array) -> Array:
    """Return the pseudo-inverse, because an image can be scaled to nothing."""
    return np.linalg.pinv(matrix)
