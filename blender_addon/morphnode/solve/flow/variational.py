"""One Gauss-Newton step of variational optical flow: a robust data term and an edge-aware smoothness term."""

import math

import numpy as np

from ...core.sampling import Array
from ..config.tolerances import COLOR_TOLERANCE, MOTION_PRECISION, NOISE_LEVEL
from .matching import COLOR, GRADIENT
from .planar import differentiate_planes, sum_squares

SMOOTHNESS_WEIGHT = 0.7
# The difference of the normalized gradient that noise explains.
GRADIENT_NOISE_LEVEL = 0.15
DAMPING = 0.05
ITERATION_COUNT = 20
# Chebyshev acceleration needs the spectral radius of the Jacobi iteration. This is that of a grid as wide as
# the iterations reach.
SPECTRAL_RADIUS = math.cos(math.pi / ITERATION_COUNT)


def linearize_data_term(a: Array, b: Array) -> Array:
    """Return the normal equations (5, n, n) for two aligned arrays of descriptors: xx, xy, yy, xr and yr."""
    residual = b - a
    dx, dy = differentiate_planes((a + b) / 2)
    tensor = np.zeros((5, *a.shape[1:]), np.float32)
    for channels, noise in ((COLOR, NOISE_LEVEL), (GRADIENT, GRADIENT_NOISE_LEVEL)):
        x, y, r = dx[channels], dy[channels], residual[channels]
        terms = np.stack(
            [np.einsum("cij,cij->ij", *factors) for factors in ((x, x), (x, y), (y, y), (x, r), (y, r))]
        )
        # Dividing by the squared gradient gives the error in pixels.
        scale = terms[0] + terms[2] + noise**2
        error = sum_squares(r) / scale
        tensor += terms / (scale * np.sqrt(error + MOTION_PRECISION**2) * (1 + error))
    return tensor


def compute_flow_update(a: Array, b: Array, flow: Array, weights: Array, is_halfway: bool) -> Array:
    """Return the (2, n, n) step to add to `flow`, which aligns the descriptors `a` and `b`.

    `weights` (1, n, n) scale the data term. A one-sided flow may be discontinuous, so its penalty is bounded.
    A halfway flow must stay invertible, so its penalty grows faster than quadratically. Both are quadratic
    below MOTION_PRECISION.
    """
    guide = (a[COLOR] + b[COLOR]) / 2 if is_halfway else a[COLOR]
    couplings = []
    for axis in (2, 1):
        squared_step = sum_squares(np.diff(flow, axis=axis))[0]
        contrast = np.sqrt(sum_squares(np.diff(guide, axis=axis))[0])
        coupling = MOTION_PRECISION + np.exp(-contrast / COLOR_TOLERANCE)
        coupling /= np.sqrt(squared_step + MOTION_PRECISION**2)
        if is_halfway:
            coupling += MOTION_PRECISION * squared_step
        else:
            coupling /= 1 + np.sqrt(squared_step)
        couplings.append(SMOOTHNESS_WEIGHT * coupling)
    return np.clip(_solve_normal_equations(flow, linearize_data_term(a, b) * weights, *couplings), -2, 2)


def _solve_normal_equations(flow: Array, tensor: Array, coupling_x: Array, coupling_y: Array) -> Array:
    """Return the update of `flow`. `coupling_x` (n, n - 1) and `coupling_y` (n - 1, n) link neighbors."""
    xx, xy, yy, xr, yr = tensor.reshape(5, -1)
    links = (1, np.pad(coupling_x, ((0, 0), (0, 1))).ravel()[:-1]), (flow.shape[-1], coupling_y.ravel())

    def sum_neighbors(values: Array) -> Array:
        total = np.zeros_like(values)
        for stride, coupling in links:
            total[..., stride:] += coupling * values[..., :-stride]
            total[..., :-stride] += coupling * values[..., stride:]
        return total

    current = flow.reshape(2, -1)
    degree = sum_neighbors(np.ones_like(xx))
    rhs = sum_neighbors(current) - degree * current - np.stack([xr, yr])
    xx, yy = xx + degree + DAMPING, yy + degree + DAMPING
    determinant = xx * yy - xy * xy
    inverse_diagonal, inverse_cross = np.stack([yy, xx]) / determinant, -xy / determinant
    update = previous = np.zeros_like(current)
    relaxation = 1.0
    for iteration in range(ITERATION_COUNT):
        total = sum_neighbors(update)
        total += rhs
        following = inverse_diagonal * total
        following += inverse_cross * total[::-1]
        following -= previous
        following *= relaxation
        following += previous
        previous, update = update, following
        relaxation = 1 / (1 - SPECTRAL_RADIUS**2 * (relaxation if iteration else 2) / 4)
    return update.reshape(flow.shape)
