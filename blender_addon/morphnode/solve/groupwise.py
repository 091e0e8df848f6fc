"""Solving a weighted blend: any number of images, aligned to each other in linear time and flat memory.

    the most typical image -> each other image's field to it -> the mean shape -> each image's warp from that

The images are read one at a time, twice each. The result does not depend on their order.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from ..core.errors import MorphError
from ..core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ..core.solver_warnings import OPPOSITE_FACING_WARNING
from ..core.steps import Steps, limit_blas_per_step, run_steps, scale_progress
from ..frame import weighted_blend
from ..frame.fields import TwoWayField
from ..frame.formula import INVERSE_GRID_SIZE
from ..frame.maps import make_constant
from ..frame.operations import NUMPY_OPS
from ..frame.track import invert_displacement
from ..frame.weighted_blend import BlendSolution, Warp
from .alignment.layer_warp import LayerAligner
from .features.image_features import PATCH_SIZE, extract_descriptors
from .features.proxy import Proxy
from .mismatch import DAMAGED_WARNING, NOTHING_IN_COMMON_WARNING, diagnose_mismatch
from .paper import PaperPipeline
from .pipeline import GeneralPipeline
from .plan import plan_matched_base
from .settings import Settings
from .solver import Solver
from .strategies.base import Verdict
from .strategies.dense_flow import DenseFlowStrategy

MAX_INPUT_COUNT = 500
# The pixels of all fields together, at 16 bytes each. From 129 inputs on, the networks' fields are reduced.
MAX_FIELD_PIXELS = 2**23
# The side in pixels of the images that are compared to find the most typical, and of their descriptor grid.
THUMBNAIL_SIZE = 8 * PATCH_SIZE
DESCRIPTOR_GRID_SIZE = 4
# The mean shape only parametrizes the warps, so it needs no detail.
MEAN_SHAPE_SIZE = 32
# Where the progress stands once the reference is selected, and once every pair is aligned.
SELECTED_PROGRESS = 0.1
ALIGNED_PROGRESS = 0.9

_WEAK_MATCH_WARNING = "{name} matches {reference} poorly, so it may show as a double image."
# The warnings about a pair recommend guides, which a blend does not have.
_WARNING_TEMPLATES = {
    NOTHING_IN_COMMON_WARNING: _WEAK_MATCH_WARNING,
    DAMAGED_WARNING: _WEAK_MATCH_WARNING,
    OPPOSITE_FACING_WARNING: "{name} and {reference} face opposite ways: flip one of them left to right.",
}


class _PairAlignment(NamedTuple):
    """The reference is side A of `field`, and the other image side B."""

    field: TwoWayField
    has_border_detail: tuple[bool, bool]
    warnings: tuple[str, ...]


def check_input_count(count: int, max_count: int = MAX_INPUT_COUNT) -> None:
    """Raise `MorphError` unless a blend can have `count` images."""
    if not 2 <= count <= max_count:
        raise MorphError(f"A blend takes from 2 to {max_count} images, not {count}.")


@limit_blas_per_step
def solve_blend_stepwise(
    solver: Solver, read_image: Callable[[int], Array], names: Sequence[str], settings: Settings
) -> Steps[BlendSolution]:
    """Align the images that `read_image` returns by index, one for each of `names`, which warnings use.

    They are (H, W, 4) on one canvas, as for `Solver`. Of `settings`, the stiffness, mix and aspect are read.
    """
    count = len(names)
    check_input_count(count)
    reference_index, *other_indices = yield from scale_progress(
        0, SELECTED_PROGRESS, _order_images(solver, read_image, count)
    )
    reference = solver.create_proxy(read_image(reference_index))
    aspect = settings.aspect or reference.aspect
    settings = replace(settings, layers=1)
    max_field_size = isqrt(MAX_FIELD_PIXELS // count)

    fields = []
    has_border_detail = {}
    warnings = {}
    is_emissive = reference.is_emissive
    for index in other_indices:
        proxy = solver.create_proxy(read_image(index))
        alignment = _align_pair(solver, reference, proxy, settings)
        fields.append(resize_image(alignment.field, min(len(alignment.field), max_field_size)))
        has_border_detail[reference_index], has_border_detail[index] = alignment.has_border_detail
        warnings[index] = [
            _WARNING_TEMPLATES[warning].format(name=names[index], reference=names[reference_index])
            if warning in _WARNING_TEMPLATES
            else warning
            for warning in alignment.warnings
        ]
        is_emissive |= proxy.is_emissive
        yield SELECTED_PROGRESS + (ALIGNED_PROGRESS - SELECTED_PROGRESS) * len(fields) / len(other_indices)

    warps = yield from scale_progress(
        ALIGNED_PROGRESS, 1, compute_warps(fields, np.ascontiguousarray(reference.linear[..., 3:]), aspect)
    )
    warp_by_index = dict(zip((reference_index, *other_indices), warps, strict=True))
    return BlendSolution(
        warps=tuple(warp_by_index[index] for index in range(count)),
        has_border_detail=tuple(has_border_detail[index] for index in range(count)),
        aspect=aspect,
        # Emission has no alpha, so it can only be added, in linear light.
        perceptual=settings.mix == "perceptual" and not is_emissive,
        warnings=tuple(dict.fromkeys(warning for index in sorted(warnings) for warning in warnings[index])),
    )


def compute_warps(fields: Sequence[TwoWayField], reference_alpha: Array, aspect: float) -> Steps[list[Warp]]:
    """Return the warp of the reference, and then one for side B of each of `fields`, whose A it is.

    `reference_alpha` (h, w, 1) marks the part of the reference that decides each warp's similarity.
    """
    size = max(map(len, fields))
    grid = get_pixel_grid(size)
    if len(fields) == 1:  # the halfway grid is the mean shape of a pair
        reference_points = grid + fields[0][..., :2] / 2
    else:
        reference_points = _invert_mean_shape(fields, reference_alpha, aspect, size)
    weights = sample_bilinear(reference_alpha, reference_points)
    warps = [fit_warp(reference_points, weights, aspect)]
    for field in fields:
        points = grid + field[..., 2:] / 2 if len(fields) == 1 else _transfer_points(reference_points, field)
        warps.append(fit_warp(points, weights, aspect))
        yield (len(warps) - 1) / len(fields)
    return warps


def fit_warp(points: Array, weights: Array, aspect: float) -> Warp:
    """Return the warp that takes the pixel grid to `points` (N, N, 2).

    Its similarity is the least-squares fit under `weights` (N, N, 1).
    """
    grid = get_pixel_grid(len(points))
    flat_weights = np.clip(weights, 1e-6, 1).ravel().astype(np.float64)
    # As complex numbers, a similarity is a linear function.
    sources, targets = ((positions @ (aspect, 1j)).ravel() for positions in (grid, points))
    sources = sources - np.average(sources, weights=flat_weights)
    root = np.sqrt((flat_weights * targets) @ sources.conj() / (flat_weights @ np.abs(sources) ** 2))
    similarity_root = make_constant(root.real, root.imag)
    center = make_constant(*np.average(points.reshape(-1, 2), 0, flat_weights))
    inverse_root = weighted_blend.invert_similarity_root(NUMPY_OPS, similarity_root)
    residual = weighted_blend.apply_similarity(NUMPY_OPS, points - center, inverse_root, aspect) + 0.5 - grid
    return Warp(residual, center, similarity_root)


def _order_images(solver: Solver, read_image: Callable[[int], Array], count: int) -> Steps[list[int]]:
    """Return all indices, from the most typical image to the least, in an order that only pixels decide."""
    sort_keys = []
    descriptors = []
    for index in range(count):
        proxy = Proxy(read_image(index))
        # Unlike the checksum, the sum orders two images in the same way after they were rounded.
        sort_keys.append((float(proxy.linear.sum(dtype=np.float64)), zlib.crc32(proxy.linear.tobytes())))
        if count > 2:  # two images are equally typical
            descriptors.append(_describe_image(solver, proxy))
        yield (index + 1) / count
    indices = sorted(range(count), key=sort_keys.__getitem__)
    if descriptors:
        mean = np.mean([descriptors[index] for index in indices], axis=0)
        indices.sort(key=lambda index: float(np.square(descriptors[index] - mean).sum()))
    return indices


def _describe_image(solver: Solver, proxy: Proxy) -> Array:
    """Return a coarse grid of DINOv2's descriptors, or of colors for a model that has no backbone."""
    image = proxy.get_display_image(THUMBNAIL_SIZE)
    if not isinstance(solver.pipeline, PaperPipeline):
        image = extract_descriptors(solver.sessions, image)
    return resize_image(image, DESCRIPTOR_GRID_SIZE)


def _align_pair(solver: Solver, reference: Proxy, proxy: Proxy, settings: Settings) -> _PairAlignment:
    """Return the field of a solve with one layer. With only one candidate, nothing is blended or scored."""
    pipeline = solver.pipeline
    if isinstance(pipeline, GeneralPipeline):
        pair, matcher = pipeline.prepare_pair((reference, proxy), settings)
        pair = matcher.reuse_measurements(pair)
        images = pair.images
        if DenseFlowStrategy(single_layer=True).evaluate_pair(pair).verdict is Verdict.REJECTED:
            aligner = LayerAligner(solver.sessions, solver.info.size, images, settings, pipeline.config)
            warp = aligner.align_layer(plan_matched_base())
            return _PairAlignment(
                warp.unguided.field,
                (images[0].cues.outline is None, images[1].cues.outline is None),
                diagnose_mismatch(
                    pair, pair.measurements, warp.coarse_fit.is_weak(pipeline.config.alignment), is_poor=False
                ),
            )
    match = run_steps(pipeline.match_layers((reference, proxy), settings))
    return _PairAlignment(match.layers[0].field, match.has_border_detail, match.warnings)


def _invert_mean_shape(
    fields: Sequence[TwoWayField], reference_alpha: Array, aspect: float, size: int
) -> Array:
    """Return (size, size, 2): for each pixel of the blend with equal weights, its point in the reference."""
    grid = get_pixel_grid(MEAN_SHAPE_SIZE)
    weights = resize_image(reference_alpha, MEAN_SHAPE_SIZE)
    shapes = [grid, *(_transfer_points(grid, field) for field in fields)]
    warps = [fit_warp(points, weights, aspect) for points in shapes]
    mean_warp = weighted_blend.average_warps(NUMPY_OPS, warps, [1 / len(warps)] * len(warps))
    displacement = weighted_blend.apply_warp(NUMPY_OPS, grid, aspect, *mean_warp) - grid
    return get_pixel_grid(size) + resize_image(_invert_on_grid(grid, displacement) - grid, size)


def _transfer_points(reference_points: Array, field: TwoWayField) -> Array:
    """Return the points of side B that `field` pairs with the smooth grid `reference_points` (N, N, 2)."""
    size = len(reference_points)
    coarse_size = min(size, INVERSE_GRID_SIZE)
    coarse_points = resize_image(reference_points, coarse_size)
    to_halfway = _invert_on_grid(coarse_points, np.ascontiguousarray(field[..., :2]) / 2) - coarse_points
    vectors = sample_bilinear(field, reference_points + resize_image(to_halfway, size))
    return reference_points + (vectors[..., 2:] - vectors[..., :2]) / 2


def _invert_on_grid(targets: Array, displacement: Array) -> Array:
    """Return `invert_displacement` for `targets` (n, n, 2), as float32 in the same shape."""
    return invert_displacement(targets.reshape(-1, 2), displacement).reshape(targets.shape).astype(np.float32)
