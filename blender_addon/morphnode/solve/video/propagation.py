"""Moving a layer's maps from one frame of footage to another, and blending layers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ...frame.fields import TwoWayField
from ...frame.solution import Layer
from ..alignment.pose import estimate_rotation
from ..quantization import round_to_half_precision
from .motion import IDENTITY, MOTION_SIZE, Motion

# Footage stores maps for every frame, so they are smaller than a still's.
VIDEO_FIELD_SIZE = 128
DENSE_FIELD_SIZE = 224
VIDEO_CORRECTION_SIZE = 48
MAP_NAMES = ("field", "confidence", "correction", "mattes", "arrival_map")

MotionPair = tuple[Motion, Motion]


def downsample_layer(layer: Layer, is_dense: bool = False) -> Layer:
    """Return `layer` with its maps at the sizes of footage. Dense flow keeps a finer field."""
    if not layer.halfway:  # a paper model's correction is its whole frame, at the model's size
        return layer
    correction, arrival_map = layer.correction, layer.arrival_map
    if correction is not None:
        size = min(VIDEO_CORRECTION_SIZE, correction.shape[2])
        correction = _unpack_slices(resize_image(_pack_slices(correction), size), correction.shape)
    return replace(
        layer,
        field=resize_image(layer.field, DENSE_FIELD_SIZE if is_dense else VIDEO_FIELD_SIZE),
        correction=correction,
        arrival_map=None if arrival_map is None else resize_image(arrival_map, VIDEO_FIELD_SIZE),
    )


def quantize_layer(layer: Layer) -> Layer:
    """Return `layer` with its maps rounded as a still's are, so that they compress well."""
    correction, mattes, arrival_map = (
        None if values is None else round_to_half_precision(values)
        for values in (layer.correction, layer.mattes, layer.arrival_map)
    )
    return replace(layer, correction=correction, mattes=mattes, arrival_map=arrival_map)


def propagate_layer(layer: Layer, motions: MotionPair, mask_a: Array, aspect: float) -> Layer:
    """Return `layer` after A and B have moved by `motions`, with every correspondence kept.

    `mask_a` (n, n) is the layer's part of A. `aspect` is the canvas's width over its height.
    """
    if motions[0] is motions[1] is IDENTITY:
        return layer
    grid = get_pixel_grid(MOTION_SIZE)
    before = _compute_endpoints(grid, resize_image(layer.field, MOTION_SIZE))
    after = [motion.transform_points(points) for motion, points in zip(motions, before, strict=True)]
    weights = sample_bilinear(mask_a[..., None], before[0])[..., 0] + 1e-6
    halfway_after, halfway_before = (
        _compute_halfway_points(endpoints, weights, aspect, curved=layer.halfway)
        for endpoints in (after, before)
    )
    backward = Motion.from_targets(grid + halfway_after - halfway_before, weights).compute_inverse()

    sources = backward.transform_grid(layer.size)
    endpoints = _compute_endpoints(sources, sample_bilinear(layer.field, sources))
    offsets = [
        2 * (motion.transform_points(points) - get_pixel_grid(layer.size))
        for motion, points in zip(motions, endpoints, strict=True)
    ]
    correction, mattes = layer.correction, layer.mattes
    if correction is not None:
        correction = _unpack_slices(backward.warp_backward(_pack_slices(correction)), correction.shape)
    if mattes is not None:
        mattes = np.dstack([motions[side].warp_mask_forward(mattes[..., side]) for side in (0, 1)])
    return replace(
        layer,
        field=TwoWayField(np.dstack(offsets)),
        confidence=backward.warp_backward(layer.confidence[..., None])[..., 0],
        correction=correction,
        arrival_map=None if layer.arrival_map is None else sample_bilinear(layer.arrival_map, sources),
        mattes=mattes,
    )


def blend_layers(layers: Sequence[Layer], weights: Sequence[float]) -> Layer:
    """Return the weighted sum of the maps of `layers`, which have one layout."""
    if len(layers) == 1:
        return layers[0]
    sums: dict[str, Any] = {
        name: sum(getattr(layer, name) * weight for layer, weight in zip(layers, weights, strict=True))
        for name in MAP_NAMES
        if getattr(layers[0], name) is not None
    }
    return replace(layers[-1], **sums)


def _compute_endpoints(points: Array, offsets: Array) -> list[Array]:
    return [points + offsets[..., :2] / 2, points + offsets[..., 2:] / 2]


def _compute_halfway_points(endpoints: list[Array], weights: Array, aspect: float, curved: bool) -> Array:
    """Return each correspondence's position in the halfway image, as `map_field_to_canvas` places it."""
    midpoints = (endpoints[0] + endpoints[1]) / 2
    if not curved:
        return midpoints
    pivot = (weights.ravel() @ midpoints.reshape(-1, 2)) / weights.sum()
    return pivot + (midpoints - pivot) / float(np.cos(estimate_rotation(endpoints, weights, aspect) / 2))


def _pack_slices(correction: Array) -> Array:
    """Return `correction` (T, S, n, n, 4) as one (n, n, T * S * 4) image."""
    size = correction.shape[2]
    return np.ascontiguousarray(correction.transpose(2, 3, 0, 1, 4)).reshape(size, size, -1)


def _unpack_slices(image: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(image.reshape(*image.shape[:2], *shape[:2], 4).transpose(2, 3, 0, 1, 4))
