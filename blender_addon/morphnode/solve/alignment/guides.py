"""Constraining a solved field to pass through the user's guides.

The field is the minimum of its objective, so guides solve only for a correction. Its rows are the guides, the
bending energy, and the field itself as an anchor, whose weight rises without bound at the end of a guide's
reach. That serves any field: a fitted one, optical flow, or one that was tracked through footage.

A lock divides the guides into stages. Its region gets no correction in the stages after it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...core.sampling import Array, gaussian_blur, get_pixel_grid, lerp, resize_image, sample_bilinear
from ...frame.fields import HalfwayField, TwoWayField, compose_field, decompose_field
from ...frame.track import invert_displacement
from ...guides.constraints import Constraints
from ...guides.curves import CURVE_SPACING, compute_signed_distances, fit_affine
from ..config.tolerances import MAX_ITERATIONS
from ..features.proxy import PROXY_SIZE
from .foldovers import BOTH_SIGNS, detect_foldovers, remove_foldovers
from .objective import Matches, Objective, SplineDomain, get_isotropic_shape
from .penalties import build_bending_rows
from .photometric import build_target_rows

KNOT_COUNT = 32
GRID_SIZE = 256
REACH_MAP_SIZE = 64
# How far a guide moves the field: where that is well determined, and where it is not. In isotropic units.
NEAR_REACH = 0.08
FAR_REACH = 0.3
# A shape also sets the correction's slope, which a long reach would extrapolate onto outlines that match.
# So it reaches only as far as its next sample.
SHAPE_REACH = CURVE_SPACING
# A guide reaches further by this multiple of its correction, which keeps the correction from folding.
REACH_PER_CORRECTION = 4
# Relative to the bending energy. It is finite so that guides that contradict each other are averaged.
GUIDE_WEIGHT = 1e7
MAX_RETRACTION_COUNT = 12
# The distance within which a guide counts as met.
TOLERANCE = 3 / PROXY_SIZE


def constrain_layer_field(
    field: TwoWayField, guides: Constraints, aspect: float = 1.0, reach: Array | float = NEAR_REACH
) -> tuple[TwoWayField, bool]:
    """Return a halfway-grid `field` constrained by `guides`, and whether it meets them all.

    reach: a length, or a (REACH_MAP_SIZE, REACH_MAP_SIZE) map of the distance from which guides move a point.
    The bend of the motion paths is kept, unless it would distort a shape. So are any foldovers of `field`.
    """
    halfway: Array
    halfway, bend = decompose_field(field)
    corrector = _Corrector(aspect, reach)
    for stage, added, locked_outline in guides.iter_stages():
        if len(added.point_pairs):
            bend = _linearize_bend(bend, stage, added, corrector)
            max_reaches = np.concatenate(
                [
                    np.full(len(part.point_pairs), SHAPE_REACH if part.keeps_shape else np.inf)
                    for part in stage.parts
                ]
            )
            points, targets = _locate_targets(stage.point_pairs, bend)
            halfway = corrector.meet_targets(halfway, points, targets, BOTH_SIGNS, max_reaches)
            halfway = _remove_ripples(halfway, points[np.isfinite(max_reaches)], corrector)
            halfway, bend = _impose_rigid_regions(halfway, bend, stage, corrector)
        if locked_outline is not None:
            corrector = corrector.with_lock(invert_displacement(locked_outline[:, 0], bend - halfway))
    residual = _measure_residual(halfway, *_locate_targets(guides.point_pairs, bend))
    return compose_field(HalfwayField(halfway), bend), 2 * residual < TOLERANCE


def constrain_frame_field(field: TwoWayField, guides: Constraints) -> tuple[TwoWayField, bool]:
    """The same for a paper model's field. It lies on the frame, so a guide constrains its whole path."""
    times = np.linspace(0, 1, 5 if len(guides.point_pairs) < 200 else 3)[:, None, None]
    to_a, to_b = field[..., :2], field[..., 2:]
    corrector = _Corrector(1, FAR_REACH)
    residual = 0.0
    for stage, _, locked_outline in guides.iter_stages():
        points_a, points_b = stage.point_pairs.transpose(1, 0, 2)
        path = lerp(points_a, points_b, times).reshape(-1, 2)
        targets = np.tile(points_b - points_a, (len(times), 1))
        to_a = corrector.meet_targets(to_a, path, -targets, (1,))
        to_b = corrector.meet_targets(to_b, path, targets, (1,))
        residual = max(_measure_residual(to_a, path, -targets), _measure_residual(to_b, path, targets))
        if locked_outline is not None:
            for polygon in lerp(locked_outline[:, 0], locked_outline[:, 1], times):
                corrector = corrector.with_lock(polygon)
    return TwoWayField(np.concatenate([to_a, to_b], axis=-1)), residual < TOLERANCE


@dataclass(frozen=True, eq=False)
class _Corrector:
    """Corrects (n, n, 2) displacements outside the locked regions.

    clearance: (REACH_MAP_SIZE, REACH_MAP_SIZE, 1), the signed distance to those regions, or None.
    """

    aspect: float
    reach: Array | float
    clearance: Array | None = None

    def with_lock(self, polygon: Array) -> "_Corrector":
        """Also lock `polygon` (P, 2), with a margin of one cell for the map's interpolation error."""
        clearance = _compute_distance_map(polygon) - 1 / REACH_MAP_SIZE
        if self.clearance is not None:
            clearance = np.minimum(clearance, self.clearance)
        return replace(self, clearance=clearance)

    def meet_targets(
        self,
        displacement: Array,
        points: Array,
        targets: Array,
        signs: tuple[int, ...],
        max_reaches: Array | float = np.inf,
    ) -> Array:
        """Return `displacement`, corrected to have `targets` (K, 2) at those `points` that are not locked.

        max_reaches: a length or (K,), which limits the reach of each point.
        Each pass after the first has half the reach, and so denser knots, around the points still unmet.
        """
        points = np.clip(points, 0, 1)
        point_reaches = np.broadcast_to(np.asarray(max_reaches, np.float32), len(points))
        if self.clearance is not None:
            is_free = sample_bilinear(self.clearance, points)[:, 0] > 0
            points, targets, point_reaches = points[is_free], targets[is_free], point_reaches[is_free]
        shape = get_isotropic_shape(self.aspect)
        existing_foldovers = detect_foldovers(displacement, signs)
        for index in range(MAX_ITERATIONS):
            residuals = targets - sample_bilinear(displacement, points)
            lengths = np.linalg.norm(residuals * shape, axis=1)
            is_unmet = lengths > TOLERANCE / 64
            if not is_unmet.any():
                break
            reach = np.minimum(point_reaches[is_unmet, None, None], self.reach) / 2**index
            mobility = _compute_mobility(points[is_unmet], lengths[is_unmet], shape, reach)
            if self.clearance is not None:
                mobility = np.minimum(mobility, np.maximum(self.clearance, 0))
            correction = _solve_correction(points, residuals, mobility, self.aspect, len(displacement))
            displacement = self.add_correction(displacement, correction, signs, existing_foldovers)
        return displacement

    def add_correction(
        self, displacement: Array, correction: Array, signs: tuple[int, ...], existing_foldovers: Array
    ) -> Array:
        """Return `displacement + correction` with no new foldover, and unchanged in the locked regions."""
        corrected = remove_foldovers(displacement + correction, signs, existing_foldovers)
        if self.clearance is None:
            return corrected
        weight = _compute_taper(self.clearance, len(displacement))
        is_forbidden = (
            gaussian_blur(existing_foldovers + detect_foldovers(displacement, signs), 1 / len(weight)) == 0
        )
        # A blur would cross the lock's border, so a foldover there is removed by taking the correction back.
        for iteration in range(1, MAX_RETRACTION_COUNT + 1):
            result = lerp(displacement, corrected, weight)
            foldovers = detect_foldovers(result, signs) * is_forbidden
            if not foldovers.any():
                return result
            proximity = gaussian_blur(foldovers, iteration / REACH_MAP_SIZE)
            weight = weight * (1 - np.minimum(proximity / proximity[foldovers > 0].min(), 1) / 2)
        return displacement


def _locate_targets(point_pairs: Array, bend: Array) -> tuple[Array, Array]:
    """Return where `point_pairs` (K, 2, 2) lie on the halfway grid, and their halfway displacements."""
    return invert_displacement(point_pairs.mean(axis=1), bend), (point_pairs[:, 1] - point_pairs[:, 0]) / 2


def _measure_residual(displacement: Array, points: Array, targets: Array) -> float:
    """Return the largest distance from `displacement` (n, n, 2) at `points` (K, 2) to `targets`."""
    return float(np.linalg.norm(targets - sample_bilinear(displacement, points), axis=1).max(initial=0))


def _linearize_bend(bend: Array, stage: Constraints, added: Constraints, corrector: _Corrector) -> Array:
    """Return `bend` (n, n, 2), affine along the shapes in `added` and unchanged at the earlier guides.

    A point's position at any time is then an affine function of its two ends, which preserves each shape.
    One fit serves all shapes, so that they agree where they cross.
    """
    shape_pairs = Constraints([part for part in added.parts if part.keeps_shape]).point_pairs
    if not len(shape_pairs):
        return bend
    earlier_pairs = stage.point_pairs[: -len(added.point_pairs)]
    midpoints = np.concatenate([shape_pairs, earlier_pairs]).mean(axis=1)
    points = invert_displacement(midpoints, bend)
    on_shapes = slice(len(shape_pairs))
    points[on_shapes] = fit_affine(midpoints[on_shapes], points[on_shapes])(midpoints[on_shapes])
    return corrector.meet_targets(bend, points, midpoints - points, (1,))


def _remove_ripples(halfway: Array, points: Array, corrector: _Corrector) -> Array:
    """Return `halfway` (n, n, 2), linear between the neighboring `points` (K, 2) of each shape.

    Optical flow has detail finer than the spline's knots, which would otherwise ripple a line.
    """
    size = len(halfway)
    starts = np.flatnonzero(np.linalg.norm(np.diff(points, axis=0), axis=1) < 2 * CURVE_SPACING)
    fractions = np.linspace(0, 1, int(2 * CURVE_SPACING * size) + 2)[:, None, None]
    samples, targets = (
        lerp(values[starts], values[starts + 1], fractions).reshape(-1, 2)
        for values in (points, sample_bilinear(halfway, points))
    )
    x, y = np.clip(samples * size, 0, size - 1).astype(np.intp).T
    for _ in range(MAX_ITERATIONS):
        if _measure_residual(halfway, samples, targets) < TOLERANCE / 16:
            break
        # A normalized convolution of the residuals, which fades out within two cells of the shape.
        sums = np.zeros((size, size, 3), np.float32)
        np.add.at(sums, (y, x), np.c_[targets - sample_bilinear(halfway, samples), np.ones(len(samples))])
        sums = gaussian_blur(sums, 0.6 / size)
        correction = sums[..., :2] / (sums[..., 2:] + 0.05)
        halfway = corrector.add_correction(halfway, correction, BOTH_SIGNS, detect_foldovers(halfway))
    return halfway


def _impose_rigid_regions(
    halfway: Array, bend: Array, guides: Constraints, corrector: _Corrector
) -> tuple[Array, Array]:
    """Return both (n, n, 2) maps, affine inside each rigid region: a spline cannot cancel finer detail."""
    grid = get_pixel_grid(len(halfway))
    for part in guides.parts:
        if part.rigid_outline is None:
            continue
        midpoints = part.point_pairs.mean(axis=1)
        points, targets = _locate_targets(part.point_pairs, bend)
        polygon = fit_affine(midpoints, points)(part.rigid_outline.mean(axis=1))
        weight = 1 - _compute_taper(_compute_distance_map(polygon), len(grid))
        halfway, bend = (
            corrector.add_correction(
                displacement,
                ((fit_affine(points, values)(grid) - displacement) * weight).astype(np.float32),
                signs,
                detect_foldovers(displacement, signs),
            )
            for displacement, values, signs in (
                (halfway, targets, BOTH_SIGNS),
                (bend, midpoints - points, (1,)),
            )
        )
    return halfway, bend


def _compute_distance_map(polygon: Array) -> Array:
    """Return (REACH_MAP_SIZE, REACH_MAP_SIZE, 1): the distance to `polygon` (P, 2), negative inside it."""
    return compute_signed_distances(polygon, get_pixel_grid(REACH_MAP_SIZE)).astype(np.float32)[..., None]


def _compute_taper(lengths: Array, size: int) -> Array:
    """Return (size, size, 1), rising from 0 to 1 as the map `lengths` rises from 0 to one of its cells."""
    return np.clip(resize_image(lengths, size) * REACH_MAP_SIZE, 0, 1)


def _compute_mobility(points: Array, corrections: Array, shape: Array, reach: Array) -> Array:
    """Return (m, m, 1): the length over which a correction varies, which is 0 out of every point's reach."""
    centers = get_pixel_grid(REACH_MAP_SIZE)[0, :, 0]
    squares_x, squares_y = (
        np.square((centers - axis[:, None]) * length, dtype=np.float32)
        for axis, length in zip(points.T, shape, strict=True)
    )
    margins = (REACH_PER_CORRECTION * corrections + 1 / REACH_MAP_SIZE).astype(np.float32)
    radii = margins[:, None, None] + np.asarray(reach, np.float32)
    mobility: Array = (radii - (squares_y[:, :, None] + squares_x[:, None]) / radii).max(axis=0)
    return np.maximum(mobility, 0)[..., None]


def _solve_correction(points: Array, residuals: Array, mobility: Array, aspect: float, size: int) -> Array:
    """Return a (size, size, 2) correction that has `residuals` at `points`, and is 0 where `mobility` is."""
    domain = SplineDomain.from_density(mobility[..., 0], KNOT_COUNT, GRID_SIZE, aspect)
    anchor_weights = np.maximum(resize_image(mobility, GRID_SIZE), 1 / REACH_MAP_SIZE) ** -4
    anchor_rows = build_target_rows(domain, np.zeros((GRID_SIZE, GRID_SIZE, 2), np.float32)) * anchor_weights
    objective = (
        Objective.from_matches(domain, Matches(points, residuals, np.full(len(points), GUIDE_WEIGHT)))
        + Objective.from_dense_rows(domain, anchor_rows)
        + build_bending_rows(domain, 1.0)
    )
    return domain.evaluate_field(objective.solve(), size) * _compute_taper(mobility, size)
