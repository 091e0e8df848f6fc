"""The objective for one layer's halfway field, and its minimization.

| Rows | Pull the field toward | Weighted by |
|---|---|---|
| patches | the coarse fit's correspondences | saliency, and how unambiguous each is |
| STN | its dense correspondences | its confidence |
| parts | the same on crops of the most salient parts | the same, and the part's similarity |
| detail | equal high-pass images | their correlation |
| skin | equal maps of skin | whether their borders are close |
| outlines | the STN's match of the cutouts, then equal alphas | whether both sides are of one kind |
| bending | an affine map | the user's stiffness |
| anisotropy | that of the whole subject | the same, and the distortion that earlier iterations reached |
| straight edges | no curvature along an edge | its coherence |
| upright | no lean of an object's walls | the density of vertical edges in both images |

A sample outside either frame has no weight in the first six. Each iteration linearizes the image rows about
the latest field, updates the weights, and solves for the whole field again.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.parallel import run_parallel
from ...core.sampling import Array, gaussian_blur, get_pixel_grid, lerp, resize_image
from ...frame.fields import HalfwayField
from ...model.sessions import Sessions
from . import penalties
from .coarse import CoarseFit
from .layer_inputs import LayerInputs
from .objective import RIDGE, Objective, SplineDomain
from .outlines import OutlineMatch
from .parts import Part, find_salient_parts, match_part
from .photometric import (
    build_alpha_rows,
    build_detail_rows,
    build_target_rows,
    compute_high_pass,
    warp_to_halfway,
)
from .stn import predict_correspondences

KNOT_COUNT = 40
EXACT_KNOT_COUNT = 48
ITERATION_COUNT = 4
# The weights of the rows, relative to the STN's over the whole domain. Those of the patches sum to
# PATCH_WEIGHT, and so do those of a part that is no face.
PATCH_WEIGHT = 4.0
FACE_WEIGHT = 100.0
PHOTOMETRIC_WEIGHT = 500.0  # of detail and of skin
BENDING_WEIGHT = 1e-7
ANISOTROPY_WEIGHT = 1e-4
STRAIGHT_EDGE_WEIGHT = 9e-3
# An object is a subject with no skin and no exact outline. Its patches are the best evidence, and it has less
# to align at a fine scale.
OBJECT_PATCH_WEIGHT = 32.0
OBJECT_BENDING_WEIGHT = 4e-6
UPRIGHT_WEIGHT = 60.0
# The anisotropy's weight is this much higher inside a subject.
SUBJECT_ANISOTROPY_GAIN = 10
# Wherever the Beltrami coefficient exceeds a limit, the weight of the anisotropy rises. One limit keeps a
# subject's proportions, and the other only prevents a foldover.
MAX_SUBJECT_DISTORTION = 0.2
MAX_DISTORTION = 0.7
# Within about this distance of its outline, a subject is free to stretch.
INTERIOR_SIGMA = 0.01


class FieldFit(NamedTuple):
    """A layer's field in the coordinates of its boxes, and the salient parts that it matches."""

    domain: SplineDomain
    control_points: Array
    parts: list[Part]

    def evaluate_field(self, size: int) -> HalfwayField:
        return HalfwayField(self.domain.evaluate_field(self.control_points, size))


def fit_layer_field(sessions: Sessions, inputs: LayerInputs, coarse: CoarseFit, stiffness: float) -> FieldFit:
    """Minimize the objective, starting from the `coarse` fit. `stiffness` is the user's."""
    size = inputs.field_size
    field = coarse.evaluate_field(size)
    parts = find_salient_parts(inputs, coarse)
    masks = warp_to_halfway(inputs.masks, field, size)
    domain = _create_domain(inputs, np.maximum(*masks), parts)
    head_mask = _compute_head_mask(inputs, parts)
    # An exact outline matters more than the proportions inside it, except around a face or at a
    # stiffness above the default.
    rigidity = np.maximum(head_mask, 2 * stiffness - 1 if inputs.has_exact_outline else 1)
    interiors = [np.maximum(2 * gaussian_blur(mask, INTERIOR_SIGMA) - 1, 0) ** 2 * rigidity for mask in masks]

    images = [view.image for view in inputs.views]
    has_skin = max((float(skin.max()) for skin in inputs.skins), default=1.0)
    objectness = max(1 - 2 * has_skin - inputs.has_exact_outline, 0)
    patch_weight = PATCH_WEIGHT + (OBJECT_PATCH_WEIGHT - PATCH_WEIGHT) * objectness
    bending_weight = BENDING_WEIGHT + (OBJECT_BENDING_WEIGHT - BENDING_WEIGHT) * objectness

    def build_sparse_rows() -> Objective:
        objective = Objective.from_matches(domain, coarse.matches) * patch_weight
        for part in parts:
            weight = max(FACE_WEIGHT * part.face_probability, PATCH_WEIGHT)
            objective += Objective.from_matches(domain, match_part(sessions, inputs, coarse, part)) * weight
        return objective

    def build_dense_rows() -> tuple[Objective, OutlineMatch | None]:
        target, confidence = predict_correspondences(sessions, inputs.views, field)
        stn_rows = build_target_rows(domain, target) * (confidence**2 * inputs.compute_shared_mask(target))
        # An object's outline, such as a roof, can be a straight edge too.
        extents = [
            lerp(interior, np.minimum(2 * gaussian_blur(mask, INTERIOR_SIGMA), 1), objectness)
            for interior, mask in zip(interiors, masks, strict=True)
        ]
        edge_rows = penalties.build_straight_edge_rows(domain, warp_to_halfway(images, field), extents)
        objective = (
            Objective.from_dense_rows(domain, stn_rows)
            + penalties.build_bending_rows(domain, bending_weight, stiffness)
            + edge_rows * STRAIGHT_EDGE_WEIGHT
        )
        if objectness:
            weights = np.minimum(*masks) * (UPRIGHT_WEIGHT * objectness)
            objective += penalties.build_upright_rows(domain, images, field, weights)
        return objective, match_outlines(field) if inputs.cutouts else None

    match_outlines = partial(OutlineMatch, sessions, inputs, domain, head_mask, rigidity)
    sparse_rows, rows_and_outlines = run_parallel(build_sparse_rows, build_dense_rows)
    dense_rows, outlines = rows_and_outlines
    fixed_rows = sparse_rows + dense_rows
    high_passes = [compute_high_pass(image) for image in images]

    interior = np.maximum(*interiors)
    # Another viewpoint or build scales the whole subject along one axis, which bends nothing.
    foreshortening = penalties.measure_mean_anisotropy(domain, field, np.minimum(*masks))
    anisotropy_weights = ANISOTROPY_WEIGHT * (1 + SUBJECT_ANISOTROPY_GAIN * interior)
    distortion_limit = MAX_DISTORTION + (MAX_SUBJECT_DISTORTION - MAX_DISTORTION) * interior
    # Exact outlines repay a second run of the STN, and with it one more iteration.
    for iteration in range(ITERATION_COUNT + inputs.has_exact_outline):
        rows = _build_skin_rows(inputs, domain, field, iteration)
        if iteration:
            detail_rows = build_detail_rows(domain, high_passes, field)
            rows += detail_rows * (PHOTOMETRIC_WEIGHT * inputs.compute_shared_mask(field))
        if outlines and inputs.has_exact_outline and iteration == 1:
            outlines = match_outlines(field)
        if outlines:
            # Linearizing about the field releases the outlines that it could not reach, so that comes late.
            is_late = iteration >= (2 if inputs.has_exact_outline else ITERATION_COUNT - 1)
            rows += outlines.build_rows(field) if is_late else outlines.initial_rows
        anisotropy_rows = penalties.build_anisotropy_rows(
            domain, anisotropy_weights[..., 0], stiffness, foreshortening
        )
        control_points = (fixed_rows + Objective.from_dense_rows(domain, rows) + anisotropy_rows).solve()
        field = HalfwayField(domain.evaluate_field(control_points))
        excess = np.maximum(
            penalties.measure_distortion(domain, control_points, foreshortening) / distortion_limit, 1
        )
        anisotropy_weights = anisotropy_weights * gaussian_blur(excess**2, 2 / size)
    return FieldFit(domain, control_points, parts)


def refine_on_detail(field: HalfwayField, a: Array, b: Array) -> HalfwayField:
    """Return `field` (n, n, 2) moved to align the correlated detail of two (2n, 2n, 4) display images."""
    domain = SplineDomain.from_density(np.ones((1, 1)), KNOT_COUNT // 2, len(field), 1.0)
    high_passes = [compute_high_pass(a), compute_high_pass(b)]
    anchor_rows = build_target_rows(domain, field)
    bending_rows = penalties.build_bending_rows(domain, BENDING_WEIGHT)
    for _ in range(ITERATION_COUNT):
        rows = anchor_rows + PHOTOMETRIC_WEIGHT * build_detail_rows(domain, high_passes, field)
        field = HalfwayField(
            domain.evaluate_field((bending_rows + Objective.from_dense_rows(domain, rows)).solve())
        )
    return field


def _create_domain(inputs: LayerInputs, mask: Array, parts: list[Part]) -> SplineDomain:
    """Return a domain whose knots are dense on `mask` (n, n, 1), and denser on the `parts`."""
    grid = get_pixel_grid(len(mask))
    density = mask[..., 0] / (mask.mean() + RIDGE)
    for part in parts:
        window = part.evaluate_window(grid, inputs.shape)
        density = density + part.weight * window / (window.mean() + RIDGE)
    count = EXACT_KNOT_COUNT if inputs.has_exact_outline else KNOT_COUNT
    return SplineDomain.from_density(density, count, len(mask), inputs.aspect)


def _compute_head_mask(inputs: LayerInputs, parts: list[Part]) -> Array:
    """Return (n, n, 1), 1 on the whole head and neck of each of the `parts` that is a face."""
    grid = get_pixel_grid(inputs.field_size)
    mask: Array = np.zeros(grid.shape[:2], np.float32)
    for part in parts:
        window = part._replace(sigma=2 * part.sigma).evaluate_window(grid, inputs.shape)
        mask = np.maximum(mask, part.weight * part.face_probability * window)
    return mask[..., None]


def _build_skin_rows(inputs: LayerInputs, domain: SplineDomain, field: HalfwayField, iteration: int) -> Array:
    """Return rows that align the borders of the skin, such as necklines, from coarse to fine."""
    if not inputs.skins:
        return np.zeros((domain.size, domain.size, 5), np.float32)
    blur_scale = 2 ** max(2 - iteration, 0)
    skins = [
        gaussian_blur(resize_image(skin, domain.size), blur_scale / domain.size) for skin in inputs.skins
    ]
    return build_alpha_rows(domain, skins, field) * (
        PHOTOMETRIC_WEIGHT * blur_scale * inputs.compute_visibility(field)
    )
