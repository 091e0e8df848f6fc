"""A small render of a solution at time 0.5, and the geometry of its layers there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.color import to_display
from ...core.sampling import Array, get_pixel_grid, resize_image, sample_bilinear
from ...frame.draw import render_small_frames
from ...frame.fields import TwoWayField
from ...frame.maps import FrameParameters
from ...frame.solution import Solution
from ..features.proxy import Proxy

MIDPOINT_SIZE = 224


class LayerGeometry(NamedTuple):
    """One layer on an (n, n) grid over the midpoint.

    endpoints: (2, n, n, 2), each point's position in A and in B, in canvas units.
    visibility: (n, n), the layer's fraction of each point, or 0 where a front layer hides it in A or in B.
    """

    endpoints: Array
    visibility: Array


def render_midpoint(solution: Solution, a: Proxy, b: Proxy) -> Array:
    """Return the midpoint as a (MIDPOINT_SIZE, MIDPOINT_SIZE, 4) display image."""

    def downsample_map(values: Array) -> Array:
        return resize_image(values, min(len(values), MIDPOINT_SIZE))

    layers = tuple(
        replace(
            layer,
            field=resize_image(layer.field, min(layer.size, MIDPOINT_SIZE)),
            mattes=None if layer.mattes is None else downsample_map(layer.mattes),
        )
        for layer in solution.layers
    )
    (frame,) = render_small_frames(
        replace(solution, layers=layers, time_remap=None),
        resize_image(a.linear, MIDPOINT_SIZE),
        resize_image(b.linear, MIDPOINT_SIZE),
        [FrameParameters(0.5)],
    )
    return to_display(frame, min(a.gain, b.gain))


def compute_layer_geometry(layers: list[tuple[TwoWayField, Array | None]], size: int) -> list[LayerGeometry]:
    """Return each layer's geometry on a grid of `size` points a side. `layers` are fields and mattes."""
    geometries = []
    uncovered: Array = np.ones((size, size), np.float32)
    front_mattes: Array = np.zeros((size, size, 2), np.float32)
    for field, layer_mattes in reversed(layers):
        offsets = resize_image(field, size) / 2
        endpoints = get_pixel_grid(size) + np.stack([offsets[..., :2], offsets[..., 2:]])
        occlusion = _sample_mattes(front_mattes, endpoints).max(axis=0)
        coverage = uncovered
        if layer_mattes is not None:
            mattes = resize_image(layer_mattes, size)
            coverage = uncovered * _sample_mattes(mattes, endpoints).mean(axis=0)
            front_mattes = np.maximum(front_mattes, mattes)
        uncovered = uncovered - coverage
        geometries.append(LayerGeometry(endpoints, coverage * (1 - occlusion)))
    return geometries[::-1]


def _sample_mattes(mattes: Array, endpoints: Array) -> Array:
    """Return (2, n, n): A's matte at its `endpoints`, and B's at its own."""
    return np.stack([sample_bilinear(mattes, points)[..., side] for side, points in enumerate(endpoints)])
