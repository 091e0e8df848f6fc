"""Finding a template's pose in an image: RANSAC on DINOv2's patches, and then Lucas-Kanade on the pixels."""

import cmath
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array, compute_gradients, gaussian_blur, resize_image
from ..alignment.similarity import COSINE_RANGE, SOFTMAX_TEMPERATURE
from ..config.tolerances import MAX_ITERATIONS, MOTION_PRECISION
from ..features.image_features import PATCH_GRID_SIZE, normalize_descriptors
from .images import TEMPLATE_EXTENT, ChainImage, Pose, Positions, get_template_points
from .template import (
    DESCRIPTOR_GRID_SIZE,
    Template,
    sample_descriptors,
    sample_detail,
)

HYPOTHESIS_COUNT = 2000
# The mean cosine similarity of two faces' patches is 0.75 or more, and of opposite cars' about 0.5.
MIN_SIMILARITY = 0.55
# The pixels overrule the patches only if they correlate this well, within this many radii of their pose.
MIN_CORRELATION = 0.3
MAX_CORRECTION = 0.5


class Registration(NamedTuple):
    """`similarity` of the patches tells the subject's kind, and `correlation` of the pixels its identity."""

    pose: Pose
    similarity: float
    correlation: float

    @property
    def score(self) -> float:
        return self.similarity + self.correlation


def register_template(template: Template, image: ChainImage, max_count: int) -> Registration | None:
    """Return the best of up to `max_count` instances of `template` in `image`, or None if it shows none."""
    weights = resize_image(template.weights, DESCRIPTOR_GRID_SIZE).ravel()
    weights = weights / weights.sum()
    points = get_template_points(DESCRIPTOR_GRID_SIZE).ravel()
    descriptors = normalize_descriptors(template.appearance.descriptors.reshape(len(points), -1))
    cosines = descriptors @ image.features.descriptors.T
    registrations = []
    likelihoods = np.exp(
        (cosines - cosines.max(axis=1, keepdims=True)) / SOFTMAX_TEMPERATURE, dtype=np.float64
    )
    for hypothesis in islice(_search_poses(image, points, weights, cosines, likelihoods), max_count):
        pose = _fit_soft_matches(image, points, weights, likelihoods, hypothesis)
        visible_fraction = weights @ image.contains_positions(pose.to_image(points))
        if not visible_fraction or not image.contains_positions(np.array(pose.center)):
            continue
        sampled = sample_descriptors(image, pose).reshape(len(points), -1)
        similarity = float(weights @ (sampled * descriptors).sum(axis=1) / visible_fraction)
        if similarity >= MIN_SIMILARITY:
            refined, correlation = _refine_on_pixels(template, image, pose)
            if refined is None:
                # The patches of a subject in another posture say little about the camera's roll.
                confidence = np.interp(similarity, (MIN_SIMILARITY, COSINE_RANGE[1]), (0, 1))
                refined = Pose(pose.center, cmath.rect(abs(pose.axis), confidence * cmath.phase(pose.axis)))
            registrations.append(Registration(refined, similarity, correlation))
    return max(registrations, key=lambda registration: registration.score, default=None)


def _search_poses(
    image: ChainImage, points: Positions, weights: Array, cosines: Array, likelihoods: Array
) -> Iterator[Pose]:
    """Yield the best poses that do not overlap, one for each person in a group.

    `cosines` (M, P * P) compare `points` with the patches, and `likelihoods` are their unnormalized softmax.
    """
    rng = np.random.default_rng(0)
    patch_positions = image.get_grid_positions(PATCH_GRID_SIZE).ravel()
    # Each hypothesis is two matches.
    probabilities = likelihoods * (weights / likelihoods.sum(axis=1))[:, None]
    draws = rng.choice(cosines.size, (2, HYPOTHESIS_COUNT), p=probabilities.ravel() / probabilities.sum())
    sources, targets = points[draws // len(patch_positions)], patch_positions[draws % len(patch_positions)]
    is_determined = (np.abs(sources[1] - sources[0]) > 0.5) & (targets[0] != targets[1])
    sources, targets = sources[:, is_determined], targets[:, is_determined]
    axes = (targets[1] - targets[0]) / (sources[1] - sources[0])
    centers = targets[0] - axes * sources[0]

    positions = centers[:, None] + axes[:, None] * points
    cells = np.clip(image.to_uv(positions) * PATCH_GRID_SIZE, 0, PATCH_GRID_SIZE - 1).astype(np.intp)
    evidence = cosines - cosines.mean(axis=1, keepdims=True)
    samples = evidence[np.arange(len(points)), cells[..., 1] * PATCH_GRID_SIZE + cells[..., 0]]
    scores = (samples * image.contains_positions(positions)) @ weights
    min_score = max(scores.max(initial=0) / 2, 1e-6)
    while scores.max(initial=0) >= min_score:
        pose = Pose(complex(centers[scores.argmax()]), complex(axes[scores.argmax()]))
        yield pose
        scores[np.abs(centers - pose.center) < np.maximum(np.abs(axes), abs(pose.axis))] = 0


def _fit_soft_matches(
    image: ChainImage, points: Positions, weights: Array, likelihoods: Array, pose: Pose
) -> Pose:
    """Alternate soft matching near `pose` with a robust least-squares similarity."""
    patch_positions = image.get_grid_positions(PATCH_GRID_SIZE)
    axis_x, axis_y = patch_positions[0].real, patch_positions[:, 0].imag
    likelihoods = likelihoods.reshape(-1, PATCH_GRID_SIZE, PATCH_GRID_SIZE)
    for _ in range(MAX_ITERATIONS):
        radius = max(image.patch_size, abs(pose.axis) / 4)
        predicted = pose.to_image(points)
        # The Gaussian around each predicted position is separable.
        prior_x, prior_y = (
            np.exp(-np.minimum(np.square((axis - centers[:, None]) / radius) / 2, 100))
            for axis, centers in ((axis_x, predicted.real), (axis_y, predicted.imag))
        )
        marginal_x = (prior_y[:, None] @ likelihoods)[:, 0] * prior_x
        marginal_y = (likelihoods @ prior_x[..., None])[..., 0] * prior_y
        targets = (marginal_x @ axis_x + 1j * (marginal_y @ axis_y)) / marginal_x.sum(axis=1)
        inliers = (
            weights * image.contains_positions(predicted) / (1 + np.abs((targets - predicted) / radius) ** 2)
        )
        inliers = (inliers + 1e-9) / (inliers + 1e-9).sum()
        offsets = points - inliers @ points
        axis = (inliers * targets) @ offsets.conj() / (inliers @ np.abs(offsets) ** 2)
        pose = Pose(complex(inliers @ (targets - axis * points)), complex(axis) or pose.axis)
    return pose


def _refine_on_pixels(template: Template, image: ChainImage, initial_pose: Pose) -> tuple[Pose | None, float]:
    """Return the pose from the finest level of detail that supports one, and the levels' mean correlation."""
    pose = None
    correlations = []
    for detail in template.appearance.details:
        refined, correlation = _run_lucas_kanade(
            detail, resize_image(template.weights, len(detail)), image, pose or initial_pose
        )
        correction = abs(refined.center - initial_pose.center) + abs(refined.axis - initial_pose.axis)
        is_near = correction <= MAX_CORRECTION * abs(initial_pose.axis)
        correlations.append(max(correlation, 0) * is_near)
        # No crop could contain a center outside the image.
        if is_near and correlation >= MIN_CORRELATION and image.contains_positions(np.array(refined.center)):
            pose = refined
    return pose, float(np.mean(correlations))


def _run_lucas_kanade(target: Array, weights: Array, image: ChainImage, pose: Pose) -> tuple[Pose, float]:
    """Return the pose that aligns the detail of `image` with `target` (n, n, 1), and their correlation."""
    size = len(target)
    pixel_size = 2 * TEMPLATE_EXTENT / size
    points = get_template_points(size).ravel()
    for _ in range(MAX_ITERATIONS):
        detail = sample_detail(image, pose, size)
        visible_weights = weights * image.sample_visibility(pose, size)
        residual = target - detail
        # A region that differs, such as a hand before the face, is an outlier as a whole.
        errors = gaussian_blur(residual**2, 2 / size)
        mean_error = (errors * visible_weights).sum() / (visible_weights.sum() + 1e-9)
        inliers = (visible_weights / (errors + mean_error + 1e-9)).ravel()
        along_y, along_x = compute_gradients((target + detail) / (2 * pixel_size))
        gradient = (along_x + 1j * along_y).ravel()
        moment = gradient * points.conj()
        jacobian = np.stack([gradient.real, gradient.imag, moment.real, moment.imag])
        normal = (jacobian * inliers) @ jacobian.T
        step = np.linalg.lstsq(normal, jacobian @ (inliers * residual.ravel()), rcond=None)[0]
        shift, scale = complex(*step[:2]), complex(*step[2:])
        pose = Pose(pose.center + pose.axis * shift, pose.axis * (1 + scale))
        if abs(shift) + abs(scale) < MOTION_PRECISION * pixel_size:
            break
    product, target_energy, energy = (
        float((visible_weights * values).sum()) for values in (target * detail, target**2, detail**2)
    )
    return pose, product / float(np.sqrt(target_energy * energy) + 1e-9)
