"""The warp between two flat graphics: a pose, and then a thin-plate fit to optimal transport of the ink.

Transport moves each stroke toward one that no other stroke has claimed, however little they overlap. The
first fit is stiff, because the frame formula interpolates whatever it leaves. A second, flexible one counts
by how much more it aligns: it joins the lines of two drawings, but may merely bend the stems of two words.
"""

from functools import lru_cache

import numpy as np

from ...core.morphology import compute_iou
from ...core.sampling import Array, compute_gradients, get_pixel_grid, lerp
from ...frame.fields import TwoWayField
from ..config.graphics import GraphicsConfig
from ..config.tolerances import MAX_ITERATIONS
from .flatness import Graphic
from .pose import BENDING_LENGTH, RESAMPLING_ERROR, HalfwayGrid, PosePair, ShapePair, estimate_poses

FIELD_SIZE = 256
# The number of cosines of a square fit along each axis.
BASIS_SIZE = 20
STEP_COUNT = 12
# At 1 all of the ink would be transported, and at 0 each stroke would go to the nearest one.
MASS_CONSERVATION = 0.8
# The largest gradient of the fit. From 1 it would fold.
MAX_STRAIN = 0.9
EPSILON = 1e-7


def align_graphics(
    graphics: tuple[Graphic, Graphic], aspect: float, stiffness: float, config: GraphicsConfig
) -> TwoWayField:
    """Return the (FIELD_SIZE, FIELD_SIZE, 4) field between two graphics, which is 0 if either is blank."""
    a, b = (graphic.to_shape(aspect) for graphic in graphics)
    if a is None or b is None:
        return TwoWayField(np.zeros((FIELD_SIZE, FIELD_SIZE, 4), np.float32))
    poses = estimate_poses((a, b), config)
    grid = HalfwayGrid.from_shapes((a, b), poses)
    shapes = a.blur_density(grid.spacing / 2), b.blur_density(grid.spacing / 2)
    halfway = _fit_halfway_field(shapes, poses, grid, stiffness, config)

    canvas_grid = get_pixel_grid(FIELD_SIZE)
    offsets = canvas_grid * a.canvas_size - (poses[0].origin + poses[1].origin) / 2
    displacement = grid.sample_map(halfway, offsets) * grid.spacing
    endpoints = [
        pose.to_input(offsets + sign * displacement) / a.canvas_size
        for pose, sign in zip(poses, (-1, 1), strict=True)
    ]
    return TwoWayField(np.dstack([2 * (points - canvas_grid) for points in endpoints]).astype(np.float32))


def _fit_halfway_field(
    shapes: ShapePair, poses: PosePair, grid: HalfwayGrid, stiffness: float, config: GraphicsConfig
) -> Array:
    """Return the (m, n, 2) halfway field on `grid` that `poses` leave, in cells."""
    size = float(np.sqrt(grid.offsets[..., 0].size))
    length = BENDING_LENGTH * size

    def warp_densities(field: Array) -> list[Array]:
        return [
            shape.sample_density(pose.to_input(grid.offsets + sign * grid.spacing * field)).transpose(2, 0, 1)
            for shape, pose, sign in zip(shapes, poses, (-1, 1), strict=True)
        ]

    zero_field = np.zeros(grid.offsets.shape, np.float32)
    a, b = warp_densities(zero_field)
    channels = [0, 1] if a[1].any() and b[1].any() else [0]
    # What the pose alone aligns, such as the letters that two titles share, must not give way to the rest.
    mismatch, ink = _blur_grid(np.stack([np.abs(a[0] - b[0]), a[0] + b[0]]), length)
    is_free = np.clip(mismatch / (RESAMPLING_ERROR * ink + EPSILON) - 1, 0, 1)
    pin_weights = 1 + BASIS_SIZE**2 * (1 - is_free)

    def refine_field(field: Array, sigmas: Array, bending_lengths: Array) -> tuple[Array, float]:
        """Take one step for each item of both arrays. Return the field, and the mismatch that it leaves."""
        tension = np.zeros_like(is_free)
        for sigma, bending_length in zip(sigmas.tolist(), bending_lengths.tolist(), strict=True):
            a, b = (density[channels] for density in warp_densities(field))
            masses = (a + b).sum(axis=0) + EPSILON
            flux = _compute_flux(a * is_free, b * is_free, max(sigma, 1))
            targets = (field + (flux / masses).transpose(1, 2, 0) / 2) * is_free[..., None]
            # The tension rises steeply where the field is about to fold. If it fell, it would oscillate.
            barrier = np.minimum(_measure_strain(field) / MAX_STRAIN, 1) ** 8 * length**2
            tension = np.maximum(_blur_grid(barrier, 2.0), tension)
            field = _fit_thin_plate(targets, masses / masses.mean() * pin_weights, tension, bending_length)
        field = field * (MAX_STRAIN / max(float(_measure_strain(field).max()), MAX_STRAIN))
        overlap = compute_iou(*(density[0] for density in warp_densities(field)))
        return field, 1 - overlap + EPSILON

    # A detail smaller than a pixel of the stored field would alias.
    min_length = float(shapes[0].canvas_size.max()) / FIELD_SIZE / grid.spacing
    # Each fit shortens the blur of the transport plan to one cell, and the second also the bending length.
    sigmas = np.geomspace(length, 1, STEP_COUNT)
    stiff_lengths = np.full_like(sigmas, max(length, 2 * min_length) * 4 ** (2 * stiffness - 1))
    stiff, stiff_mismatch = refine_field(zero_field, sigmas, stiff_lengths)
    flexible_lengths = np.maximum(stiff_lengths * sigmas / length, min_length / 2)
    flexible, flexible_mismatch = refine_field(stiff, sigmas, flexible_lengths)
    stiff_weight = np.interp(flexible_mismatch / stiff_mismatch, (config.max_error_ratio, 1), (0, 1))
    return lerp(flexible, stiff, float(stiff_weight))


def _compute_flux(a: Array, b: Array, sigma: float) -> Array:
    """Return (2, m, n): the mass of `a` and of `b` (C, m, n) times its displacement from A to B, in cells.

    Entropic transport draws even equal densities inward, so each one's transport to itself is subtracted.
    """
    masses = np.stack([a, b, a, b]).astype(np.float32)
    # Each density is transported to the one at this index.
    target_indices = [1, 0, 2, 3]
    potentials = np.zeros_like(masses)
    for _ in range(MAX_ITERATIONS):
        # Averaged parallel updates treat both images alike.
        reach = _blur_grid(masses * np.exp(-MASS_CONSERVATION * potentials), sigma)[target_indices]
        latest = np.log(reach + np.float32(EPSILON))
        potentials = (potentials + latest) / 2
    # The mean displacement of a point is the gradient of its potential.
    along_y, along_x = np.gradient((latest[:2] - latest[2:]) * sigma**2, axis=(2, 3))
    return np.stack([(a * gradient[0] - b * gradient[1]).sum(axis=0) for gradient in (along_x, along_y)])


def _fit_thin_plate(targets: Array, weights: Array, tension: Array, bending_length: float) -> Array:
    """Return the smooth (m, n, 2) least-squares fit to `targets`. `bending_length` is in cells.

    `weights` (m, n) scale the residuals, and `tension` (m, n) a penalty on the gradient. In a basis of
    cosines the bending energy is diagonal, and the fit is level at the edge of the grid.
    """
    size = np.sqrt(weights.size)
    frequencies = [np.arange(min(round(BASIS_SIZE * n / size), n)) * np.pi / n for n in weights.shape]
    phases_y, phases_x = (
        np.outer(np.arange(length) + 0.5, axis_frequencies)
        for length, axis_frequencies in zip(weights.shape, frequencies, strict=True)
    )
    basis_y, basis_x = np.cos(phases_y), np.cos(phases_x)
    slopes_y, slopes_x = np.sin(phases_y) * frequencies[0], np.sin(phases_x) * frequencies[1]
    squared_frequencies = np.add.outer(frequencies[0] ** 2, frequencies[1] ** 2)
    norms = np.outer((basis_y**2).sum(axis=0), (basis_x**2).sum(axis=0))
    matrix = (
        np.diag(((bending_length**2 * squared_frequencies) ** 2 * norms).ravel())
        + _compute_gram_matrix(basis_y, basis_x, weights)
        + _compute_gram_matrix(slopes_y, basis_x, tension)
        + _compute_gram_matrix(basis_y, slopes_x, tension)
    )
    projections = basis_y.T @ (targets.transpose(2, 0, 1) * weights) @ basis_x
    coefficients = np.linalg.solve(matrix, projections.reshape(2, -1).T)
    fit = basis_y @ coefficients.T.reshape(projections.shape) @ basis_x.T
    return np.ascontiguousarray(fit.transpose(1, 2, 0), np.float32)


def _compute_gram_matrix(basis_y: Array, basis_x: Array, weights: Array) -> Array:
    """Return the (I * J, I * J) inner products of a basis (m, I) times one (n, J), under `weights`."""
    products_y, products_x = (basis[:, :, None] * basis[:, None] for basis in (basis_y, basis_x))
    gram = np.tensordot(products_y, np.tensordot(weights, products_x, 1), (0, 0)).transpose(0, 2, 1, 3)
    return gram.reshape(basis_y.shape[1] * basis_x.shape[1], -1)


def _measure_strain(field: Array) -> Array:
    """Return (m, n): the largest singular value of the gradient of `field` (m, n, 2), which is in cells."""
    along_y, along_x = (gradient[..., 0] + 1j * gradient[..., 1] for gradient in compute_gradients(field))
    return np.asarray(np.abs(along_x + 1j * along_y) + np.abs(along_x - 1j * along_y)) / 2


def _blur_grid(images: Array, sigma: float) -> Array:
    """Blur `images` (..., m, n), which are 0 outside, by a Gaussian of `sigma` cells with a long tail."""
    along_y, along_x = (_build_kernel(length, sigma) for length in images.shape[-2:])
    return np.asarray(along_y @ images @ along_x)


@lru_cache(maxsize=2)
def _build_kernel(length: int, sigma: float) -> Array:
    distances = np.subtract.outer(np.arange(length), np.arange(length)) / sigma
    kernel = np.exp(-0.5 * distances**2) / (sigma * np.sqrt(2 * np.pi))
    return np.where(kernel > EPSILON, kernel, 0).astype(np.float32)  # subnormal numbers are slow
