"""Retraction: a part that only one image has shrinks toward the body that both share, and keeps its outline.

Its velocity solves a Poisson equation: 0 on the other image's subject, and elsewhere in the part as near as
possible to a uniform contraction. So a limb scales about its root, hair thins toward the head, and a region
that the other subject encloses stays as it is. Following a velocity for a finite time cannot fold the field.
"""

from typing import NamedTuple

import numpy as np

from ...core.morphology import dilate_mask
from ...core.sampling import Array, compute_gradients, get_pixel_grid, resize_image, sample_bilinear
from ...frame.fields import TwoWayField
from ...frame.track import invert_displacement
from ...guides.constraints import Constraints
from ...guides.curves import compute_signed_distances
from ..alignment.coarse import map_to_halfway

GRID_SIZE = 128
# A free part ends at this fraction of its size, and its arrival times hide the rest.
FINAL_SCALE = 0.2
# The stiffness of empty space, relative to a part's.
EMPTY_STIFFNESS = 0.02
# The two ends of each edge between neighboring cells, along x and along y.
EDGES = (np.s_[..., :, :-1], np.s_[..., :, 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])


class Retraction(NamedTuple):
    """field: (N, N, 4). shrinkage: (N, N, 2), the fraction of its width that a part of A or of B loses."""

    field: TwoWayField
    shrinkage: Array


def retract_parts(
    field: TwoWayField, alphas: Array, guides: Constraints | None = None, strength: float = 1.0
) -> Retraction:
    """Return `field` with the unshared parts of `alphas` (M, M, 2), which are A's and B's, retracted.

    The shared body and the `guides` keep their paths. A `strength` of 0 changes nothing.
    """
    grid = get_pixel_grid(len(field))
    halves = field[..., :2] / 2, field[..., 2:] / 2
    alphas = resize_image(alphas, len(field))
    warped = np.dstack([sample_bilinear(alphas, grid + halves[side])[..., side] for side in (0, 1)])
    # A part that the frame cuts off stays at the border, or its cut would show.
    is_at_border = np.dstack(
        [np.abs(grid + half - 0.5).max(axis=-1) > 0.5 - 1 / GRID_SIZE for half in halves]
    )
    fixed = (warped * is_at_border).max(axis=-1)
    if guides is not None:
        fixed = np.maximum(fixed, _rasterize_guides(guides, halves[0]))
    # A cell that holds any of an outline counts as full, so that no soft edge is magnified.
    cells = np.minimum(resize_image(np.dstack([warped, fixed]), GRID_SIZE) * 4, 1).transpose(2, 0, 1)
    velocities = _solve_velocities(cells[:2], np.maximum(cells[1::-1], cells[2]))

    # A part of A shrinks over time if its points correspond to points of B that are nearer to the body.
    shift_b, shift_a = (_integrate_velocity(v * strength * -np.log(FINAL_SCALE)) for v in velocities)
    coarse_grid = get_pixel_grid(GRID_SIZE)
    origins = grid + resize_image(
        map_to_halfway(coarse_grid, (shift_a + shift_b) / 2) - coarse_grid, len(grid)
    )
    offsets = []
    for shift, half in zip((shift_a, shift_b), halves, strict=True):
        points = origins + sample_bilinear(shift, origins)
        offsets.append(2 * (points - grid + sample_bilinear(np.ascontiguousarray(half), points)))
    scales = np.dstack([_measure_min_scale(shift_b), _measure_min_scale(shift_a)])
    return Retraction(TwoWayField(np.dstack(offsets)), sample_bilinear(np.clip(1 - scales, 0, 1), origins))


def _rasterize_guides(guides: Constraints, offsets_to_a: Array) -> Array:
    """Return (N, N), 1 around each guide and in its region, on the grid of `offsets_to_a` (N, N, 2)."""
    size = len(offsets_to_a)
    is_guided = np.zeros((GRID_SIZE, GRID_SIZE), bool)
    points = invert_displacement(guides.point_pairs[:, 0], offsets_to_a)
    x, y = np.clip(points * GRID_SIZE, 0, GRID_SIZE - 1).astype(np.intp).T
    is_guided[y, x] = True
    for part in guides.parts:
        for outline in (part.rigid_outline, part.locked_outline):
            if outline is not None:
                polygon = invert_displacement(outline[:, 0], offsets_to_a)
                is_guided |= compute_signed_distances(polygon, get_pixel_grid(GRID_SIZE)) < 0
    return resize_image(dilate_mask(is_guided, 3 / GRID_SIZE)[..., None].astype(np.float32), size)[..., 0]


def _solve_velocities(parts: Array, anchors: Array) -> Array:
    """Return (2, n, n, 2) for A and B, whose gradient is near -1 on `parts` (2, n, n) outside `anchors`.

    It uses conjugate gradients with a diagonal preconditioner. Each step carries a value one cell further.
    """
    size = parts.shape[-1]
    parts, anchors = parts[:, None], anchors[:, None]
    # Far from any anchor, the velocity decays over about a tenth of the canvas.
    anchor_weights = anchors**2 / np.float32(EMPTY_STIFFNESS) + np.float32(EMPTY_STIFFNESS / size)
    diagonal = anchor_weights.copy()
    residual = np.zeros((2, 2, size, size), np.float32)
    stiffnesses = []
    for axis, (start, end) in enumerate(EDGES):
        material = np.minimum(parts[start], parts[end])
        stiffnesses.append(material + np.float32(EMPTY_STIFFNESS))
        tension = (material * (1 - np.minimum(anchors[start], anchors[end])) / size)[:, 0]
        residual[:, axis][start] += tension
        residual[:, axis][end] -= tension
        diagonal[start] += stiffnesses[-1]
        diagonal[end] += stiffnesses[-1]

    def apply_matrix(values: Array) -> Array:
        result = anchor_weights * values
        for stiffness, (start, end) in zip(stiffnesses, EDGES, strict=True):
            flux = stiffness * (values[end] - values[start])
            result[start] -= flux
            result[end] += flux
        return result

    def compute_dot(first: Array, second: Array) -> Array:
        return np.einsum("scyx,scyx->sc", first, second)[..., None, None] + np.float32(1e-20)

    solution = np.zeros_like(residual)
    direction = residual / diagonal
    energy = compute_dot(residual, direction)
    for _ in range(size):
        product = apply_matrix(direction)
        step = energy / compute_dot(direction, product)
        solution += step * direction
        residual -= step * product
        preconditioned = residual / diagonal
        previous_energy, energy = energy, compute_dot(residual, preconditioned)
        direction = preconditioned + energy / previous_energy * direction
    return np.ascontiguousarray(np.moveaxis(solution * (1 - anchors), 1, -1))


def _integrate_velocity(velocity: Array) -> Array:
    """Return the displacement after a unit of time in `velocity` (n, n, 2), by scaling and squaring."""
    grid = get_pixel_grid(len(velocity))
    # The first step is shorter than half a cell, so it cannot fold.
    squaring_count = int(np.log2(len(velocity)))
    shift = (velocity / 2**squaring_count).astype(np.float32)
    for _ in range(squaring_count):
        shift = shift + sample_bilinear(shift, grid + shift)
    return shift


def _measure_min_scale(shift: Array) -> Array:
    """Return (n, n): the smaller singular value of the Jacobian of `p + shift(p)`."""
    along_y, along_x = (
        gradient @ np.complex64([1, 1j]) for gradient in compute_gradients(shift * len(shift))
    )
    return (np.abs(2 + along_x - 1j * along_y) - np.abs(along_x + 1j * along_y)) / 2
