"""From a layer's flow to the maps that a `Layer` stores."""

import numpy as np

from ...core.sampling import Array, get_pixel_grid, lerp, resize_image, sample_bilinear
from ...frame.fields import TwoWayField
from ..plan import DenseMaps
from ..settings import DEFAULT_STIFFNESS
from .halfway import measure_area_scales
from .layers import FlowLayer
from .matching import FULL_SIZE, QUARTER_SIZE
from .planar import EPSILON, blur_planes, resize_planes, to_interleaved


def build_dense_maps(layer: FlowLayer, stiffness: float, aspect: float) -> DenseMaps:
    """Return the maps of `layer`. A `stiffness` of 1 leaves only its affine motion. `aspect` is W / H."""
    flow = layer.flow
    if stiffness > DEFAULT_STIFFNESS:
        rigidity = (stiffness - DEFAULT_STIFFNESS) / (1 - DEFAULT_STIFFNESS)
        smooth = blur_planes(flow, rigidity * FULL_SIZE / 16)
        flow = lerp(smooth, layer.motion.evaluate_flow(FULL_SIZE), rigidity**2)

    # Where the flow collapses one image to a line, the other image shows what that one occludes.
    area_a, area_b = np.maximum(measure_area_scales(blur_planes(flow, 2)), EPSILON)
    occlusion = ((area_b - area_a) / (area_a + area_b)) ** 4
    confidence = 1 - resize_image((layer.mismatch[0] * (1 - occlusion / 2))[..., None], QUARTER_SIZE)

    def resample_map(values: Array, size: int) -> Array:
        return sample_bilinear(values, _compute_chord_midpoints(layer, aspect, size))

    displacement = resample_map(to_interleaved(flow) / FULL_SIZE, FULL_SIZE)
    bend = 2 * (_compute_chord_midpoints(layer, aspect, FULL_SIZE) - get_pixel_grid(FULL_SIZE))
    return DenseMaps(
        TwoWayField(np.dstack([bend - displacement, bend + displacement])),
        resample_map(confidence, QUARTER_SIZE)[..., 0],
    )


def _compute_chord_midpoints(layer: FlowLayer, aspect: float, size: int) -> Array:
    """Return (size, size, 2): for each pixel of the halfway image, the midpoint of its positions in A and B.

    Straight paths would shrink a rotating layer by the cosine of half its angle, so it is enlarged as much.
    """
    matrix = layer.motion.matrix
    half_angle = np.arctan((matrix[1, 0] / aspect - matrix[0, 1] * aspect) / 4)
    grid = get_pixel_grid(size)
    pivot = np.full(2, 0.5)
    if layer.alphas:
        weights = resize_planes(layer.alphas[0] + layer.alphas[1], size).ravel() + EPSILON
        pivot = np.average(grid.reshape(-1, 2), axis=0, weights=weights)
    return (grid + (grid - pivot) * (np.cos(half_angle) - 1)).astype(np.float32)
