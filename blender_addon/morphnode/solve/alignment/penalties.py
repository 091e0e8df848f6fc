"""The rows that keep a halfway field smooth and near a similarity, and straight edges straight."""

import numpy as np

from ...core.sampling import Array, compute_gradients, gaussian_blur, get_pixel_grid, resize_image
from ...frame.fields import HalfwayField
from ..settings import DEFAULT_STIFFNESS
from .objective import RIDGE, Derivative, LinearForm, Objective, SplineDomain
from .photometric import warp_to_halfway

XX, XY, YX, YY = Derivative(0, 1, 0), Derivative(0, 0, 1), Derivative(1, 1, 0), Derivative(1, 0, 1)
# Both are zero where the field's gradient is a rotation and a uniform scale: the Cauchy-Riemann equations.
ANISOTROPY_FORMS: list[LinearForm] = [{XX: 1, YY: -1}, {XY: 1, YX: 1}]
SIMILARITY_FORMS: list[LinearForm] = [{XX: 1, YY: 1}, {XY: 1, YX: -1}]
# Rotation and scale have this fraction of the weight, so that a fit to few matches stays near a translation.
SIMILARITY_FRACTION = 0.01
# The decimal logarithm of the factor on the penalties at a stiffness of 1, which leaves only a similarity.
MAX_STIFFNESS_EXPONENT = 6
# An edge is straight if it keeps its direction over a window of this sigma.
EDGE_WINDOW_SIGMA = 0.01
# The squared gradient, in display values per pixel, at which an edge gets half the weight.
EDGE_ENERGY = 1e-3
COHERENCE_EXPONENT = 4
# An edge is vertical within about this many radians.
VERTICAL_TOLERANCE = 0.1


def build_bending_rows(
    domain: SplineDomain, weight: float, stiffness: float = DEFAULT_STIFFNESS
) -> Objective:
    """Return the thin-plate energy, which is zero for an affine field. `stiffness` is the user's."""
    weight *= _compute_stiffness_scale(stiffness)
    return Objective.from_penalties(
        domain,
        [
            ({Derivative(component, order, 2 - order): 1}, weight * multiplicity)
            for component in (0, 1)
            for order, multiplicity in enumerate((1, 2, 1))
        ],
    )


def build_anisotropy_rows(
    domain: SplineDomain, weight: Array | float, stiffness: float, target: complex = 0
) -> Objective:
    """Return the anisotropic part of the field's gradient minus `target`, under a scalar or (n, n) `weight`.

    `target` is as from `measure_mean_anisotropy`.
    """
    weight = weight * _compute_stiffness_scale(stiffness) ** 0.5
    rows = [(form, weight) for form in ANISOTROPY_FORMS]
    rows += [(form, weight * SIMILARITY_FRACTION) for form in SIMILARITY_FORMS]
    return Objective.from_penalties(domain, rows, (target.real, target.imag))


def measure_mean_anisotropy(domain: SplineDomain, field: Array, weights: Array) -> complex:
    """Return the anisotropy of the affine map that best fits `field` (n, n, 2) under `weights` (n, n, 1).

    Its real and imaginary parts are the values of the two `ANISOTROPY_FORMS`.
    """
    to_complex = domain.shape * (1, 1j)
    points = get_pixel_grid(len(field)).reshape(-1, 2) @ to_complex
    basis = np.c_[points.conj(), points, np.ones(len(points))]
    weighted = basis.conj().T * (weights.ravel() + RIDGE)
    return complex(2 * np.linalg.solve(weighted @ basis, weighted @ (field.reshape(-1, 2) @ to_complex))[0])


def measure_distortion(domain: SplineDomain, control_points: Array, target: complex = 0) -> Array:
    """Return the (n, n, 1) larger Beltrami coefficient of the warps to A and to B.

    It is 0 for a similarity and 1 at a foldover. A value `m` on both sides is a stretch from A to B, as the
    ratio of the singular values, of `((1 + m) / (1 - m)) ** 2`. An anisotropy of `target` does not count.
    """
    xx, xy, yx, yy = (domain.evaluate_derivative(control_points, entry) for entry in (XX, XY, YX, YY))
    conformal = np.hypot(np.maximum(2 - np.abs(xx + yy), 0), xy - yx)
    anisotropy = np.hypot(xx - yy - target.real, xy + yx - target.imag)
    return np.minimum(anisotropy / (conformal + RIDGE), 2).astype(np.float32)[..., None]


def build_straight_edge_rows(domain: SplineDomain, images: list[Array], masks: list[Array]) -> Objective:
    """Return the curvature that the field gives to the straight edges of halfway `images` (m, m, 4).

    That is the normal component of the field's second derivative along the edge.
    Each image has a mask (n, n, 1) that weights its edges.
    """
    rows: list[tuple[LinearForm, Array | float]] = []
    for image, mask in zip(images, masks, strict=True):
        weight, angle = _detect_straight_edges(image, domain)
        cos, sin = np.cos(angle.astype(float)), np.sin(angle.astype(float))
        form: LinearForm = {
            Derivative(component, order, 2 - order): normal * along_edge
            for component, normal in enumerate((cos, sin))
            for order, along_edge in enumerate((cos * cos, -2 * cos * sin, sin * sin))
        }
        rows.append((form, weight * mask[..., 0]))
    return Objective.from_penalties(domain, rows)


def build_upright_rows(
    domain: SplineDomain, images: list[Array], field: HalfwayField, mask: Array
) -> Objective:
    """Return the lean that the field gives to vertical edges, where both `images` (m, m, 4) have some.

    `field` (n, n, 2) is an approximate match, and `mask` (n, n, 1) weights the rows.
    """
    densities = []
    for image in images:
        weight, angle = _detect_straight_edges(image, domain)
        is_vertical = np.exp(-np.square(angle / VERTICAL_TOLERANCE))
        densities.append(gaussian_blur((weight * is_vertical)[..., None], 2 * EDGE_WINDOW_SIGMA))
    density_a, density_b = warp_to_halfway(densities, field)
    return Objective.from_penalties(domain, [({XY: 1}, (density_a * density_b * mask)[..., 0])])


def _detect_straight_edges(image: Array, domain: SplineDomain) -> tuple[Array, Array]:
    """Return the (n, n) weight, from 0 to 1, and the angle of the normal of the straight edges in `image`."""
    dy, dx = compute_gradients(image)
    dx, dy = dx / np.float32(domain.shape[0]), dy / np.float32(domain.shape[1])
    channel_sum = np.ones((image.shape[2], 1), np.float32)
    tensor = np.dstack([entry @ channel_sum for entry in (dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy)])
    tensor = resize_image(tensor, domain.size)
    axial, diagonal, energy = np.moveaxis(gaussian_blur(tensor, EDGE_WINDOW_SIGMA), -1, 0)
    coherence = np.hypot(axial, diagonal) / (energy + RIDGE)
    strength = tensor[..., 2] / (tensor[..., 2] + EDGE_ENERGY)
    return strength * coherence**COHERENCE_EXPONENT, np.arctan2(diagonal, axial) / 2


def _compute_stiffness_scale(stiffness: float) -> float:
    """Return the factor on the bending energy for the user's `stiffness`. It is 1 at the default."""
    return float(10 ** np.interp(stiffness, [0, DEFAULT_STIFFNESS, 1], [-1, 0, MAX_STIFFNESS_EXPONENT]))
