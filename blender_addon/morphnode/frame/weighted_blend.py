"""The solution of a weighted blend of any number of images, and the formula that renders it.

Each input has one warp, from a template grid that all inputs share to its own canvas. The weighted mean of
those warps leads from the template to the frame, so its inverse tells each pixel where to sample each input.

Points are in canvas units, and `aspect` is the canvas's width over its height. The formula holds with y up
or down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .formula import INVERSE_GRID_SIZE, compute_frame_visibility
from .operations import PointwiseOperations, SamplingOperations, Value, formula_step

# The fixed-point steps converge where an input is stretched by up to 2 / INVERSE_DAMPING beyond its scale.
INVERSE_DAMPING = 0.6
INVERSE_ITERATIONS = 16
# A pixel that is outside every input's frame falls back to the plain weights.
MIN_VISIBILITY = 1e-4
EPSILON = 1e-20


class Warp(NamedTuple):
    """Maps the template's point `p` to `center + similarity * (p - 0.5 + residual(p))`.

    The similarity is separate, because the mean of two rotated positions would shrink the image.

    residual: (N, N, 2) on the template.
    center: a constant with 2 channels.
    similarity_root: a constant with 2 channels, the square root of the similarity as a complex number. It has
        half of the angle, so that two inputs that are a half turn apart do not cancel.
    """

    residual: Value
    center: Value
    similarity_root: Value


class InverseWarp(NamedTuple):
    """Two (N, N, 2) maps on the frame: each pixel's point on the template, and where the warp takes that.

    `frame_points` differs from the pixel grid by the error of the inversion.
    """

    template_points: Value
    frame_points: Value


@dataclass(frozen=True, eq=False)
class BlendSolution:
    """`warps` and `has_border_detail` have one item for each input. All residuals have the same size.

    has_border_detail: False for a plain or transparent border, which can be repeated without a visible trace.
    perceptual: whether colors are mixed in the square-root encoding.
    """

    warps: tuple[Warp, ...]
    has_border_detail: tuple[bool, ...]
    aspect: float
    perceptual: bool = True
    warnings: tuple[str, ...] = ()


def normalize_weights(ops: PointwiseOperations[Value], weights: Sequence[Value]) -> list[Value]:
    """Return `weights` with a sum of 1. A negative one counts as 0, and if none is positive all are equal."""
    clamped = [ops.maximum(weight, 0.0) for weight in weights]
    is_empty = 1 - ops.greater(_sum_values(clamped), 0.0)
    total = _sum_values(clamped) + is_empty * len(weights)
    return [(weight + is_empty) / total for weight in clamped]


def average_warps(ops: PointwiseOperations[Value], warps: Sequence[Warp], weights: Sequence[Value]) -> Warp:
    """Return the mean warp under normalized `weights`. Without rotation, it gives the mean position."""
    residual = center = root = scale = 0.0
    for warp, weight in zip(warps, weights, strict=True):
        weighted_scale = _compute_squared_length(ops, warp.similarity_root) * weight
        residual = warp.residual * weighted_scale + residual
        center = warp.center * weight + center
        root = warp.similarity_root * weight + root
        scale = weighted_scale + scale
    gain = ops.signed_sqrt(scale / ops.maximum(_compute_squared_length(ops, root), EPSILON))
    return Warp(residual / scale, center, root * gain)


@formula_step
def apply_warp(
    ops: SamplingOperations[Value],
    points: Value,
    aspect: Value,
    residual: Value,
    center: Value,
    similarity_root: Value,
) -> Value:
    """Return where a `Warp`, given as its three members, takes the template's `points`."""
    offsets = points - 0.5 + ops.sample(residual, points)
    return center + apply_similarity(ops, offsets, similarity_root, aspect)


def apply_similarity(ops: PointwiseOperations[Value], vectors: Value, root: Value, aspect: Value) -> Value:
    """Rotate and scale `vectors` by the square of the complex number `root`."""
    real, imaginary = ops.split(root, 1, 1)
    cosine, sine = real * real - imaginary * imaginary, real * imaginary * 2.0
    x, y = ops.split(vectors, 1, 1)
    return ops.join(x * cosine - y * (sine / aspect), x * (sine * aspect) + y * cosine)


def invert_similarity_root(ops: PointwiseOperations[Value], root: Value) -> Value:
    """Return the reciprocal of the complex number `root`."""
    real, imaginary = ops.split(root, 1, 1)
    return ops.join(real, -imaginary) / ops.maximum(_compute_squared_length(ops, root), EPSILON)


def invert_mean_warp(
    ops: SamplingOperations[Value], warps: Sequence[Warp], weights: Sequence[Value], aspect: Value
) -> InverseWarp:
    """Return the inverse of the frame's warp under normalized `weights`."""
    warp = average_warps(ops, warps, weights)
    template_points = _find_template_points(ops, aspect, *warp)
    return InverseWarp(template_points, apply_warp(ops, template_points, aspect, *warp))


def compute_source_map(
    ops: SamplingOperations[Value],
    inverse: InverseWarp,
    warp: Warp,
    weight: Value,
    has_border_detail: Value,
    aspect: Value,
) -> Value:
    """Return (N, N, 4) on the frame: the offset to each pixel's source in one input, its weight, and 0.

    `has_border_detail` is 1 if the weight must fall to 0 outside the input's frame, and otherwise 0.
    """
    # Relative to `frame_points`, an input's offsets vanish as its weight nears 1, whatever their error is.
    offsets = apply_warp(ops, inverse.template_points, aspect, *warp) - inverse.frame_points
    return _attach_visible_weight(ops, offsets, weight, has_border_detail)


@formula_step
def accumulate_image(
    ops: PointwiseOperations[Value], mean: Value, total_weight: Value, image: Value, weight: Value
) -> tuple[Value, Value]:
    """Return the running weighted `mean` and `total_weight`, with the warped RGBA `image` added.

    Both start at 0. Unlike a sum that is divided at the end, this keeps an alpha of exactly 1.
    """
    total_weight = total_weight + weight
    fraction = weight / ops.maximum(total_weight, EPSILON)
    channels = zip(ops.split(mean, 1, 1, 1, 1), ops.split(image, 1, 1, 1, 1), strict=True)
    return ops.join(*(ops.lerp(old, new, fraction) for old, new in channels)), total_weight


@formula_step
def _find_template_points(
    ops: SamplingOperations[Value], aspect: Value, residual: Value, center: Value, similarity_root: Value
) -> Value:
    """Invert the similarity exactly, and then the residual by damped fixed-point steps on a coarse grid."""
    grid, coarse_grid = ops.get_pixel_grid(residual), ops.get_pixel_grid(residual, INVERSE_GRID_SIZE)
    inverse_root = invert_similarity_root(ops, similarity_root)

    def undo_similarity(positions: Value) -> Value:
        return apply_similarity(ops, positions - center, inverse_root, aspect) + 0.5

    points = targets = undo_similarity(coarse_grid)
    for _ in range(INVERSE_ITERATIONS):
        points = ops.lerp(points, targets - ops.sample(residual, points), INVERSE_DAMPING)
    return undo_similarity(grid) + ops.sample(points - targets, grid)


@formula_step
def _attach_visible_weight(
    ops: SamplingOperations[Value], offsets: Value, weight: Value, has_border_detail: Value
) -> Value:
    grid = ops.get_pixel_grid(offsets)
    visibility = 1 - (1 - compute_frame_visibility(ops, grid, grid + offsets)) * has_border_detail
    return ops.join(*ops.split(offsets, 1, 1), ops.maximum(visibility, MIN_VISIBILITY) * weight, 0.0)


def _compute_squared_length(ops: PointwiseOperations[Value], vector: Value) -> Value:
    x, y = ops.split(vector, 1, 1)
    return x * x + y * y


def _sum_values(values: Sequence[Value]) -> Value:
    return sum(values[1:], values[0])
