"""The weighted least-squares problem for a displacement field, which is a tensor-product cubic B-spline.

Points and displacements are in canvas units, or in those of a pose box. Residuals are measured in isotropic
units, in which the domain has an area of 1, so that no weight depends on its aspect ratio.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.sampling import Array

# A basis function overlaps those of this many knots on each side.
BAND_SIZE = 3
# It keeps the equations regular where no row constrains the field.
RIDGE = 1e-9


class Derivative(NamedTuple):
    """A partial derivative of one `component` (0 for x, 1 for y) of the field."""

    component: int
    x_order: int = 0
    y_order: int = 0


# A row's residual is the sum of these derivatives times their coefficients, which are scalars or (n, n) maps.
LinearForm = dict[Derivative, Array | float]


def get_isotropic_shape(aspect: float) -> Array:
    """Return the (2,) width and height of a rectangle with this `aspect` and an area of 1."""
    return np.array([aspect**0.5, aspect**-0.5])


class SplineAxis:
    """The basis functions of one axis. `breakpoints` ascend from 0 to 1."""

    def __init__(self, breakpoints: Array) -> None:
        steps = np.arange(1, BAND_SIZE + 1)
        self._knots = np.r_[-breakpoints[1] * steps[::-1], breakpoints, 1 + (1 - breakpoints[-2]) * steps]
        self.count = len(self._knots) - BAND_SIZE - 1

    @classmethod
    def from_density(cls, density: Array, count: int) -> "SplineAxis":
        """Return an axis of `count` functions whose knots follow the positive histogram `density` (n,)."""
        cumulative = np.r_[0, np.cumsum(density, dtype=float)]
        quantiles = np.linspace(0, cumulative[-1], count - BAND_SIZE + 1)
        return cls(np.interp(quantiles, cumulative, np.linspace(0, 1, len(cumulative))))

    def evaluate_basis(self, positions: Array, order: int = 0) -> Array:
        """Return the (count, M) derivatives of `order` at `positions` (M,), by the Cox-de Boor recursion."""
        positions = np.clip(np.asarray(positions, float), 0, 1 - RIDGE)
        first = np.searchsorted(self._knots, positions, side="right") - 1
        values = np.ones((1, len(positions)))
        for degree in range(1, BAND_SIZE + 1):
            indices = first + np.arange(1 - degree, 1)[:, None]
            start, end = self._knots[indices], self._knots[indices + degree]
            scaled = values / (end - start)
            is_differentiated = degree > BAND_SIZE - order
            values = np.zeros((degree + 1, len(positions)))
            values[1:] = scaled * (degree if is_differentiated else positions - start)
            values[:-1] += scaled * (-degree if is_differentiated else end - positions)
        basis = np.zeros((self.count, len(positions)))
        basis[first + np.arange(-BAND_SIZE, 1)[:, None], np.arange(len(positions))] = values
        return basis


class SplineDomain:
    """The unknowns of a field: (K, K, 2) control points over a rectangle whose width over height is `aspect`.

    Dense rows lie on a pixel grid of `size`, which must have more than one pixel between any two knots.
    """

    def __init__(self, axes: tuple[SplineAxis, SplineAxis], size: int, aspect: float) -> None:
        self.axes = axes
        self.size = size
        self.shape = get_isotropic_shape(aspect)
        centers = (np.arange(size) + 0.5) / size
        self._bases = [
            [axis.evaluate_basis(centers, order) / length**order for order in range(BAND_SIZE)]
            for axis, length in zip(axes, self.shape, strict=True)
        ]
        self._products: dict[tuple[int, int, int], Array] = {}

    @classmethod
    def from_density(cls, density: Array, knot_count: int, size: int, aspect: float) -> "SplineDomain":
        """Return a domain with half of its knots spread evenly, and half where `density` (m, m) is high."""
        axes = []
        for profile in (density.sum(axis=0), density.sum(axis=1)):
            profile = 1 + profile / (profile.mean() + RIDGE)
            axes.append(SplineAxis.from_density(np.minimum(profile, size / knot_count), knot_count))
        return cls((axes[0], axes[1]), size, aspect)

    def get_basis(self, axis: int, order: int) -> Array:
        """Return the (K, size) derivatives of the basis functions on the pixel grid."""
        return self._bases[axis][order]

    def get_basis_products(self, axis: int, first_order: int, second_order: int) -> Array:
        key = axis, first_order, second_order
        if key not in self._products:
            bases = self._bases[axis]
            self._products[key] = _multiply_bases(bases[first_order], bases[second_order], axis)
        return self._products[key]

    def evaluate_field(self, control_points: Array, size: int | None = None) -> Array:
        """Return the (size, size, 2) displacements, by default on the domain's own grid."""
        if size is None:
            basis_x, basis_y = self.get_basis(0, 0), self.get_basis(1, 0)
        else:
            basis_x, basis_y = (axis.evaluate_basis((np.arange(size) + 0.5) / size) for axis in self.axes)
        planes = [basis_y.T @ np.ascontiguousarray(control_points[..., axis]) @ basis_x for axis in (0, 1)]
        return np.stack(planes, axis=-1).astype(np.float32)

    def evaluate_derivative(self, control_points: Array, derivative: Derivative) -> Array:
        """Return a (size, size) derivative of the field, in isotropic units."""
        plane = control_points[..., derivative.component] * self.shape[derivative.component]
        return self.get_basis(1, derivative.y_order).T @ plane @ self.get_basis(0, derivative.x_order)


class Matches(NamedTuple):
    """Sparse correspondences: `points` (M, 2) should have `displacements` (M, 2), under `weights` (M,)."""

    points: Array
    displacements: Array
    weights: Array

    @classmethod
    def from_endpoints(cls, points_a: Array, points_b: Array, weights: Array) -> "Matches":
        """Return the matches of a halfway field that takes `points_a` (M, 2) to `points_b`."""
        return cls((points_a + points_b) / 2, (points_b - points_a) / 2, weights)


@dataclass(frozen=True, eq=False)
class Objective:
    """The normal equations of a set of rows. The sum of two objectives has the rows of both.

    band: (2, 2, K * 4, K * 7): for each two components, the entries between overlapping basis functions.
    rhs: (2, K, K).
    """

    domain: SplineDomain
    band: Array
    rhs: Array

    @classmethod
    def from_matches(cls, domain: SplineDomain, matches: Matches) -> "Objective":
        """Return two rows for each of `matches`."""
        objective = cls._create_empty(domain)
        basis_x, basis_y = (
            axis.evaluate_basis(p) for axis, p in zip(domain.axes, matches.points.T, strict=True)
        )
        weighted = basis_y * matches.weights
        band = _multiply_bases(weighted, basis_y, 1) @ _multiply_bases(basis_x, basis_x, 0).T
        for component, targets in enumerate((matches.displacements * domain.shape).T):
            objective.band[component, component] = band
            objective.rhs[component] = (weighted * targets) @ basis_x.T
        return objective

    @classmethod
    def from_dense_rows(cls, domain: SplineDomain, rows: Array) -> "Objective":
        """Return the mean over the grid of `(v - t) @ precision @ (v - t)`, for a target field `t`.

        rows: (n, n, 5) in isotropic units: the xx, xy and yy entries of `precision`, then `precision @ t`.
        """
        x, y = Derivative(0), Derivative(1)
        xx, xy, yy, *moments = np.moveaxis(rows, -1, 0)
        objective = cls._assemble_terms(domain, {(x, x): xx, (x, y): xy, (y, x): xy, (y, y): yy})
        for component, moment in enumerate(moments):
            objective._add_moment(Derivative(component), moment)
        return objective

    @classmethod
    def from_penalties(
        cls, domain: SplineDomain, rows: list[tuple[LinearForm, Array | float]], targets: Sequence[float] = ()
    ) -> "Objective":
        """Return the mean over the grid of each form's squared residual times its weight, a scalar or (n, n).

        `targets` are the values that the first forms should have. Those of the others are 0.
        """
        terms: dict[tuple[Derivative, Derivative], Array | float] = defaultdict(float)
        for form, weight in rows:
            for first, first_coefficient in form.items():
                weighted = weight * np.asarray(first_coefficient, float)
                for second, second_coefficient in form.items():
                    terms[first, second] = terms[first, second] + weighted * second_coefficient
        objective = cls._assemble_terms(domain, terms)
        for (form, weight), target in zip(rows, targets, strict=False):
            for derivative, coefficient in form.items():
                objective._add_moment(derivative, weight * coefficient * target)
        return objective

    def __add__(self, other: "Objective") -> "Objective":
        return Objective(self.domain, self.band + other.band, self.rhs + other.rhs)

    def __mul__(self, weight: float) -> "Objective":
        return Objective(self.domain, self.band * weight, self.rhs * weight)

    def solve(self) -> Array:
        """Return the (K, K, 2) control points that minimize the objective.

        The matrix is block-banded, with a block for each two rows of knots. A block Cholesky factorization
        solves it. Inverting the blocks would square the condition number, which edge rows make high.
        """
        blocks = self._expand_blocks()
        count = len(blocks)
        unknowns = self.rhs.transpose(1, 0, 2).reshape(count, -1).copy()
        width = unknowns.shape[1]
        diagonal = np.s_[:, np.arange(width), np.arange(width)]
        blocks[diagonal] = blocks[diagonal] * (1 + 1e-12) + RIDGE  # rounding must not leave it indefinite
        factors = []
        for row in range(count):
            inverse = np.linalg.inv(np.linalg.cholesky(blocks[row, :, :width]))
            factor = inverse @ blocks[row, :, width:]
            unknowns[row] = inverse @ unknowns[row]
            for offset in range(min(BAND_SIZE, count - 1 - row)):
                remainder = factor[:, offset * width :]
                blocks[row + 1 + offset, :, : remainder.shape[1]] -= remainder[:, :width].T @ remainder
                unknowns[row + 1 + offset] -= unknowns[row] @ remainder[:, :width]
            factors.append((inverse, factor))
        for row, (inverse, factor) in reversed(list(enumerate(factors))):
            later = unknowns[row + 1 : row + 1 + BAND_SIZE].ravel()
            unknowns[row] = (unknowns[row] - factor[:, : len(later)] @ later) @ inverse
        return unknowns.reshape(count, 2, count).transpose(0, 2, 1) / self.domain.shape

    def _add_moment(self, derivative: Derivative, moment: Array | float) -> None:
        """Add to `rhs` the mean over the grid of `derivative` times `moment`, a scalar or (n, n)."""
        size = self.domain.size
        plane = np.ascontiguousarray(np.broadcast_to(moment, (size, size)), float) / size**2
        basis_x, basis_y = map(self.domain.get_basis, (0, 1), (derivative.x_order, derivative.y_order))
        self.rhs[derivative.component] += basis_y @ plane @ basis_x.T

    def _expand_blocks(self) -> Array:
        """Return (K, 2K, 4 * 2K): each row of knots against itself and the next three."""
        count = self.rhs.shape[1]
        band = self.band.reshape(2, 2, count, BAND_SIZE + 1, count, -1)
        columns, offsets = np.indices(band.shape[-2:]).reshape(2, -1)
        neighbors = columns + offsets - BAND_SIZE
        is_valid = (neighbors >= 0) & (neighbors < count)
        blocks = np.zeros((count, 2, count, BAND_SIZE + 1, 2, count))
        values = band[..., columns[is_valid], offsets[is_valid]]
        blocks[:, :, columns[is_valid], :, :, neighbors[is_valid]] = values.transpose(4, 2, 0, 3, 1)
        return blocks.reshape(count, 2 * count, -1)

    @classmethod
    def _create_empty(cls, domain: SplineDomain) -> "Objective":
        count = domain.axes[0].count
        band = np.zeros((2, 2, count * (BAND_SIZE + 1), count * (2 * BAND_SIZE + 1)))
        return cls(domain, band, np.zeros((2, count, count)))

    @classmethod
    def _assemble_terms(
        cls, domain: SplineDomain, terms: dict[tuple[Derivative, Derivative], Array | float]
    ) -> "Objective":
        """Integrate products of derivatives under their weights, first along y and then along x."""
        partial_sums: dict[tuple[int, int, int, int], Array | float] = defaultdict(float)
        for (first, second), weight in terms.items():
            products = domain.get_basis_products(1, first.y_order, second.y_order)
            weights = np.ascontiguousarray(np.broadcast_to(weight, (domain.size,) * 2), float)
            key = first.component, second.component, first.x_order, second.x_order
            partial_sums[key] = partial_sums[key] + products @ weights
        objective = cls._create_empty(domain)
        for (first_component, second_component, *orders), partial_sum in partial_sums.items():
            products = domain.get_basis_products(0, *orders)
            objective.band[first_component, second_component] += (
                np.divide(partial_sum, domain.size**2) @ products.T
            )
        return objective


def _multiply_bases(first: Array, second: Array, axis: int) -> Array:
    """Return each function of `first` (K, M) times those of `second` that overlap it, as (K * 7, M).

    Along y (`axis` 1) the matrix's symmetry makes the earlier functions redundant, which leaves (K * 4, M).
    """
    padded = np.pad(second, ((0 if axis else BAND_SIZE, BAND_SIZE), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(padded) - len(first) + 1, axis=0)
    return np.multiply(first[:, None], windows.transpose(0, 2, 1), order="C").reshape(-1, first.shape[1])
