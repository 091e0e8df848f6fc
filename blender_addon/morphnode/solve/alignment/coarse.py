"""The coarse match: soft correspondences between two images' patches, and a smooth field through them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array, get_pixel_grid, lerp, sample_bilinear
from ...frame.fields import HalfwayField
from ..config.alignment import AlignmentConfig
from ..features.image_features import PatchFeatures
from ..settings import DEFAULT_STIFFNESS
from .objective import Matches, Objective, SplineAxis, SplineDomain
from .penalties import build_anisotropy_rows, build_bending_rows
from .pose import CANVAS_BOX, PoseBoxes, compute_joint_visibility
from .similarity import COSINE_RANGE, compute_match_logits, measure_confidence

KNOT_COUNT = 16
ITERATION_COUNT = 6
BENDING_WEIGHT = 1.5e-6
ANISOTROPY_WEIGHT = 3e-5
BLOCK_ROWS = 32  # a block of the probability matrix stays in the CPU cache


class CoarseFit(NamedTuple):
    """Confidences run from 0 to 1.

    control_points: (KNOT_COUNT ** 2, 2), for `evaluate_spline`.
    matches: one for each patch of A and of B, with outliers down-weighted. The weights sum to at most 1.
    confidence: (P, P) on the halfway grid, for P patches a side.
    chance_confidence: the mean confidence that randomly paired patches would have.
    """

    control_points: Array
    matches: Matches
    confidence: Array
    mean_confidence: float
    chance_confidence: float

    def evaluate_field(self, size: int) -> HalfwayField:
        return HalfwayField(evaluate_spline(self.control_points, size))

    def is_weak(self, config: AlignmentConfig) -> bool:
        return self.mean_confidence < min(
            config.weak_confidence, self.chance_confidence + config.chance_margin
        )


def fit_coarse_field(
    a: PatchFeatures,
    b: PatchFeatures,
    stiffness: float = DEFAULT_STIFFNESS,
    boxes: PoseBoxes = (CANVAS_BOX, CANVAS_BOX),
    aspect: float = 1.0,
) -> CoarseFit:
    """Alternate soft matching with robust least squares, over a shrinking search radius.

    The patches cover `boxes`, whose width over height is `aspect`.
    """
    size = len(a.weights)
    centers = get_pixel_grid(size).reshape(-1, 2)
    logits = compute_match_logits(a, b)
    domain = _create_domain(aspect)
    penalty = build_bending_rows(domain, BENDING_WEIGHT, stiffness) + build_anisotropy_rows(
        domain, ANISOTROPY_WEIGHT, stiffness
    )

    field: Array = np.zeros((size, size, 2), np.float32)
    kernel = np.empty_like(logits)
    # The radius shrinks from half of the image to one patch, and the penalty falls with its square.
    for radius in np.geomspace(0.5, 1 / size, ITERATION_COUNT).tolist():
        halfway = map_to_halfway(centers, -field), map_to_halfway(centers, field)
        # A patch whose counterpart lies outside the other frame can only have a false match.
        mass_a, mass_b = (
            np.sqrt(side.weights.ravel())
            * compute_joint_visibility(boxes, points, sample_bilinear(field, points))
            for side, points in zip((a, b), halfway, strict=True)
        )
        _compute_match_kernel(logits, *halfway, radius, out=kernel)
        scale_a, scale_b = _balance_kernel(kernel, mass_a, mass_b)
        matches_in_b, confidence_a = _compute_correspondences(kernel, scale_a, scale_b, centers)
        matches_in_a, confidence_b = _compute_correspondences(kernel.T, scale_b, scale_a, centers)
        points_a, points_b = np.concatenate([centers, matches_in_a]), np.concatenate([matches_in_b, centers])
        patch_weights = sample_bilinear(a.weights, points_a) * sample_bilinear(b.weights, points_b)
        weights = np.r_[confidence_a, confidence_b] * np.sqrt(patch_weights[:, 0])
        matches = Matches.from_endpoints(points_a, points_b, weights / (weights.sum() + 1e-30))
        # Reweighting for a Cauchy loss.
        residuals = np.linalg.norm(matches.displacements - sample_bilinear(field, matches.points), axis=1)
        matches = matches._replace(weights=matches.weights / (1 + (residuals / radius) ** 2))
        control_points = (Objective.from_matches(domain, matches) + penalty * (radius * size) ** 2).solve()
        field = domain.evaluate_field(control_points, size)

    confidence = measure_confidence(a, b, field)
    grid = get_pixel_grid(size)
    weights = sample_bilinear(a.weights, grid - field) * sample_bilinear(b.weights, grid + field)
    mean_a, mean_b = (np.average(side.descriptors, 0, side.weights.ravel()) for side in (a, b))
    return CoarseFit(
        control_points.reshape(-1, 2).astype(np.float32),
        matches,
        confidence,
        float(np.average(confidence, weights=weights[..., 0])),
        float(np.interp(mean_a @ mean_b, COSINE_RANGE, (0, 1))),
    )


def evaluate_spline(control_points: Array, size: int) -> Array:
    """Return the (size, size, 2) field of a `CoarseFit`'s `control_points`."""
    return _create_domain(1.0).evaluate_field(control_points.reshape(KNOT_COUNT, KNOT_COUNT, 2), size)


def map_to_halfway(points: Array, displacement: Array) -> Array:
    """Return the (..., 2) positions `p` with `p + displacement(p) = points`, by damped fixed-point steps."""
    halfway = points
    for _ in range(10):
        halfway = lerp(halfway, points - sample_bilinear(displacement, halfway), 0.5)
    return halfway


@lru_cache(maxsize=4)
def _create_domain(aspect: float) -> SplineDomain:
    axis = SplineAxis.from_density(np.ones(1), KNOT_COUNT)
    return SplineDomain((axis, axis), 4 * KNOT_COUNT, aspect)


def _compute_match_kernel(
    logits: Array, halfway_a: Array, halfway_b: Array, radius: float, out: Array
) -> None:
    """Write `exp(logits)` to `out`, times a Gaussian of each two patches' distance on the halfway grid."""
    halfway_a, halfway_b = halfway_a / radius, halfway_b / radius
    ones = np.ones(len(halfway_a), np.float32)
    # `rows @ columns` is minus half the squared distance.
    rows = np.c_[halfway_a, -0.5 * (halfway_a**2).sum(1), ones]
    columns = np.c_[halfway_b, ones, -0.5 * (halfway_b**2).sum(1)].T
    min_exponent = np.full((BLOCK_ROWS, len(halfway_b)), -50, np.float32)
    for top in range(0, len(out), BLOCK_ROWS):
        block = np.s_[top : top + BLOCK_ROWS]
        exponent = np.matmul(rows[block], columns, out=out[block])
        exponent += logits[block]
        np.exp(np.maximum(exponent, min_exponent, out=exponent), out=exponent)


def _balance_kernel(kernel: Array, mass_a: Array, mass_b: Array) -> tuple[Array, Array]:
    """Return factors for the rows and columns of `kernel` that bring their sums near the patches' masses.

    This is one Sinkhorn step, on both sides at once, so that swapping A and B swaps the result. It keeps many
    patches from matching one. More steps would force a match on the patches that have no counterpart.
    """
    mass_a, mass_b = ((mass + 1e-5) / (mass.mean() + 1e-5) for mass in (mass_a, mass_b))
    return mass_a / np.sqrt(kernel @ mass_b), mass_b / np.sqrt(mass_a @ kernel)


def _compute_correspondences(
    kernel: Array, row_scale: Array, column_scale: Array, centers: Array
) -> tuple[Array, Array]:
    """Return each row's expected position in the scaled `kernel`, and its mass.

    A distribution whose standard deviation is one patch keeps half of its mass.
    """
    terms = np.c_[centers, (centers**2).sum(axis=1), np.ones(len(centers), np.float32)]
    moments = kernel @ (column_scale[:, None] * terms)
    expected = moments[:, :2] / moments[:, 3:]
    variance = np.maximum(moments[:, 2] / moments[:, 3] - (expected**2).sum(axis=1), 0)
    return expected, moments[:, 3] * row_scale / (1 + variance * len(centers))
