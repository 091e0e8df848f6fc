"""Matching a layer's most salient parts again, on crops. A loosely framed face spans only a few patches."""

from typing import NamedTuple

import numpy as np

from ...core.color import to_display
from ...core.parallel import map_pair
from ...core.sampling import Array, gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from ...model.sessions import Sessions
from ..features.image_features import PATCH_GRID_SIZE, PatchFeatures, extract_descriptors
from ..features.proxy import Proxy
from .coarse import CoarseFit, fit_coarse_field
from .layer_inputs import LayerInputs, create_view
from .objective import RIDGE, Matches
from .pose import PoseBox, PoseBoxes, compute_joint_visibility
from .stn import StnView, predict_correspondences

CROP_SIZE = 224
# The side of a crop, in standard deviations of its part.
CROP_EXTENT = 6.0
# Viewers look at a face first, however much detail the clothes have.
SKIN_GAIN = 20
MAX_PART_COUNT = 2
MEAN_SHIFT_ITERATIONS = 4


class Part(NamedTuple):
    """A Gaussian on the halfway grid: `center` (2,), and `sigma` in isotropic units. `weight` is up to 1.

    `face_probability` is 1 if the model has no skin segmenter to tell.
    """

    center: Array
    sigma: float
    weight: float = 1.0
    face_probability: float = 1.0

    def evaluate_window(self, points: Array, shape: Array) -> Array:
        """Return (...), 1 at the center and near 0 at the edge of the crop, at `points` (..., 2)."""
        squared_distances = np.square((points - self.center) * shape).sum(axis=-1)
        return np.exp(-np.square(squared_distances / (2 * self.sigma) ** 2) / 2).astype(np.float32)


def find_salient_parts(inputs: LayerInputs, fit: CoarseFit) -> list[Part]:
    """Return the clusters of salient, unambiguous and similar matches, such as faces, strongest first."""
    shape = inputs.shape
    points = fit.matches.points * shape
    confidences = sample_bilinear(fit.confidence[..., None], fit.matches.points)[:, 0]
    salience = _measure_salience(inputs, fit.matches) * confidences**2
    skin: Array = np.ones(len(points))
    if inputs.skins:
        points_a, points_b = (fit.matches.points + sign * fit.matches.displacements for sign in (-1, 1))
        skin = (sample_bilinear(inputs.skins[0], points_a) + sample_bilinear(inputs.skins[1], points_b))[
            :, 0
        ] / 2
    patch_size = 1 / PATCH_GRID_SIZE
    grid = get_pixel_grid(PATCH_GRID_SIZE)[0, :, 0, None]
    kernel_x, kernel_y = (
        np.exp(-0.5 * np.square((grid * length - axis) / patch_size))
        for axis, length in zip(points.T, shape, strict=True)
    )
    parts: list[Part] = []
    peaks = []
    for _ in range(MAX_PART_COUNT if inputs.skins else 1):
        density = (kernel_y * salience) @ kernel_x.T
        peaks.append(density.max())
        weight = 2 * peaks[-1] / (peaks[0] + 1e-30) - 1
        if weight <= 0 or (len(peaks) > 1 and not parts):
            break
        center, sigma = get_pixel_grid(PATCH_GRID_SIZE).reshape(-1, 2)[density.argmax()] * shape, patch_size
        for _ in range(MEAN_SHIFT_ITERATIONS):
            squared_distances = np.square(points - center).sum(axis=1)
            weights = salience * np.exp(-squared_distances / (2 * sigma) ** 2) + 1e-30
            center = np.average(points, 0, weights)
            variance = np.average(np.square(points - center).mean(axis=1), 0, weights)
            sigma = float(np.sqrt(variance + (patch_size / 2) ** 2))
        confidence = np.average(confidences, 0, weights)
        weight *= np.clip(4 * (confidence - 0.5), 0, 1)
        face_probability = float(np.clip(np.average(skin, 0, weights) * 4 - 2, 0, 1))
        if parts:  # a further crop is worth its time only for a second face
            weight *= face_probability
        if weight > 0:
            parts.append(Part(center / shape, sigma, float(weight), face_probability))
        salience = salience * (np.linalg.norm(points - center, axis=1) > CROP_EXTENT * sigma / 2)
    return parts


def match_part(sessions: Sessions, inputs: LayerInputs, fit: CoarseFit, part: Part) -> Matches:
    """Return matches inside `part`, in the coordinates of the layer's boxes. Their weights sum to under 1."""
    crop_boxes = _build_crop_boxes(fit, part, inputs.shape)
    box_a, box_b = map(PoseBox.nest_box, inputs.boxes, crop_boxes)
    size = len(inputs.views[0].image)

    def crop_view(proxy: Proxy, box: PoseBox) -> StnView:
        image = to_display(box.crop_image(proxy.linear, CROP_SIZE), proxy.gain)
        return create_view(resize_image(image, size), box, extract_descriptors(sessions, image))

    views = map_pair(crop_view, inputs.proxies, (box_a, box_b))
    window = Part(np.full(2, 0.5), 1 / CROP_EXTENT).evaluate_window
    patch_weights = window(get_pixel_grid(len(views[0].descriptors)), np.ones(2))[..., None] + RIDGE
    a, b = (PatchFeatures(view.descriptors.reshape(patch_weights.size, -1), patch_weights) for view in views)
    initial = fit_coarse_field(a, b, boxes=(box_a, box_b)).evaluate_field(size // 2)
    field, confidence = predict_correspondences(sessions, views, initial)

    grid = get_pixel_grid(PATCH_GRID_SIZE).reshape(-1, 2)
    displacements = resize_image(field, PATCH_GRID_SIZE).reshape(-1, 2)
    points_a, points_b = (
        crop_boxes[0].to_canvas(grid - displacements),
        crop_boxes[1].to_canvas(grid + displacements),
    )
    weights = window(grid, np.ones(2))
    weights *= part.weight / weights.sum() * resize_image(confidence, PATCH_GRID_SIZE).ravel() ** 2
    weights *= compute_joint_visibility((box_a, box_b), grid, displacements)
    weights *= (sample_bilinear(inputs.masks[0], points_a) * sample_bilinear(inputs.masks[1], points_b))[:, 0]
    return Matches.from_endpoints(points_a, points_b, weights)


def _measure_salience(inputs: LayerInputs, matches: Matches) -> Array:
    """Return each match's weight times the attention, the contrast and the skin at its two ends, as (M,)."""
    salience = matches.weights
    for side, sign in enumerate((-1, 1)):
        intensity = inputs.views[side].image @ np.ones((4, 1), np.float32)
        contrast = np.abs(intensity - gaussian_blur(intensity, 2 / len(intensity))) * inputs.masks[side]
        if inputs.skins:
            contrast *= 1 + SKIN_GAIN * inputs.skins[side]
        side_salience = inputs.saliencies[side] * resize_image(contrast, PATCH_GRID_SIZE)
        endpoints = matches.points + sign * matches.displacements
        salience = salience * np.sqrt(sample_bilinear(side_salience, endpoints)[:, 0])
    return salience


def _build_crop_boxes(fit: CoarseFit, part: Part, shape: Array) -> PoseBoxes:
    """Return square boxes around `part` in A and in B, related by the similarity that best fits the field."""
    grid = get_pixel_grid(2 * PATCH_GRID_SIZE).reshape(-1, 2)
    weights = part.evaluate_window(grid, shape) + RIDGE
    # As complex numbers, a similarity is a linear function.
    to_complex = shape * (1, 1j)
    points, displacements = (
        grid @ to_complex,
        fit.evaluate_field(2 * PATCH_GRID_SIZE).reshape(-1, 2) @ to_complex,
    )
    centroid = np.average(points, 0, weights)
    offsets = points - centroid
    slope = (weights * displacements) @ offsets.conj() / (weights @ np.abs(offsets) ** 2)
    center = part.center @ to_complex
    shift = np.average(displacements, 0, weights) + slope * (center - centroid)
    boxes = []
    for sign in (-1, 1):
        side = CROP_EXTENT * part.sigma * (1 + sign * slope)
        vectors = np.array([center + sign * shift, side, 1j * side])
        coordinates = np.stack([vectors.real, vectors.imag], axis=1) / shape
        boxes.append(PoseBox(coordinates[0], coordinates[1:]))
    return boxes[0], boxes[1]
