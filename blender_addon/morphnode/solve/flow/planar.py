"""Sampling and filtering of planar (C, n, n) float32 arrays. Lengths and positions are in pixels.

Blurring, resizing and differentiating also take arrays that are not square.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core.sampling import Array, blur_in_pixels, resize_image

EPSILON = 1e-6
SIDES = (0, 1)

# One array for A and one for B.
ArrayPair: TypeAlias = Sequence[Array]


def to_planar(image: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(image, -1, 0), np.float32)


def to_interleaved(planes: Array) -> Array:
    return np.stack(list(planes), axis=-1)


@lru_cache(maxsize=8)
def get_coordinates(size: int) -> Array:
    """Return the read-only (2, size, size) x and y index of each pixel."""
    coordinates = np.indices((size, size), np.float32)[::-1].copy()
    coordinates.flags.writeable = False
    return coordinates


def blur_planes(planes: Array, sigma: float) -> Array:
    return np.stack([blur_in_pixels(plane[..., None], sigma)[..., 0] for plane in planes])


def shift_planes(planes: Array, step: int) -> list[Array]:
    """Return `planes` shifted by `step` in each of the four directions, with the edge repeated."""
    size = planes.shape[-1]
    padded = np.pad(planes, ((0, 0), (step, step), (step, step)), "edge")
    corners = (0, step), (2 * step, step), (step, 0), (step, 2 * step)
    return [padded[:, top : top + size, left : left + size] for top, left in corners]


def resize_planes(planes: Array, size: int) -> Array:
    return np.stack([resize_image(plane[..., None], size)[..., 0] for plane in planes])


def resize_flow(flow: Array, size: int) -> Array:
    """Return `flow` on a grid of `size`, in that grid's pixels."""
    return resize_planes(flow, size) * (size / flow.shape[-1])


def sum_squares(planes: Array) -> Array:
    """Return the (1, n, n) sum of squares over the channels."""
    return np.einsum("c...,c...->...", planes, planes)[None]


def differentiate_planes(planes: Array) -> tuple[Array, Array]:
    """Return the central differences along x and along y, which are 0 on the border."""
    dx, dy = np.zeros_like(planes), np.zeros_like(planes)
    np.subtract(planes[..., 2:], planes[..., :-2], out=dx[..., 1:-1])
    np.subtract(planes[:, 2:], planes[:, :-2], out=dy[:, 1:-1])
    dx *= 0.5
    dy *= 0.5
    return dx, dy


def _locate_cells(points: Array, size: int) -> tuple[NDArray[np.intp], Array]:
    """Return the flat index of the top left pixel of each point's cell, and its (x, y) fractions."""
    fractions = np.clip(points, 0, size - 1)
    corners = np.minimum(np.floor(fractions), size - 2)
    fractions -= corners
    return (corners[1] * size + corners[0]).astype(np.intp), fractions


def warp_planes(planes: Array, offsets: Array) -> Array:
    """Sample `planes` bilinearly at each pixel plus `offsets` (2, n, n), clamped to the edge."""
    size = planes.shape[-1]
    index, (fraction_x, fraction_y) = _locate_cells(get_coordinates(size) + offsets, size)
    result = np.empty((len(planes), *index.shape), np.float32)
    for plane, output in zip(planes.reshape(len(planes), -1), result, strict=True):
        upper, upper_right, lower, lower_right = (
            plane[start:].take(index, mode="wrap") for start in (0, 1, size, size + 1)
        )
        for left, right in ((upper, upper_right), (lower, lower_right)):
            right -= left
            right *= fraction_x
            left += right
        lower -= upper
        lower *= fraction_y
        np.add(upper, lower, out=output)
    return result


def splat_planes(planes: Array, offsets: Array) -> Array:
    """Add each pixel of `planes` bilinearly at its position plus `offsets`, unless that is outside."""
    size = planes.shape[-1]
    index, (x, y) = _locate_cells(get_coordinates(size) + offsets, size)
    indices = np.stack([index + start for start in (0, 1, size, size + 1)]).ravel()
    weights = np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y]) * measure_inside(offsets)
    sums = [np.bincount(indices, (weights * plane).ravel(), size * size) for plane in planes]
    return np.array(sums, np.float32).reshape(planes.shape)


def measure_inside(offsets: Array, margin: float = 0) -> Array:
    """Return (1, n, n): 1 where a pixel plus `offsets` is `margin` inside the image, falling to 0."""
    size = offsets.shape[-1]
    distance = np.abs(get_coordinates(size) + offsets - (size - 1) / 2)
    return np.clip((size + 1) / 2 - margin - np.maximum(distance[:1], distance[1:]), 0, 1)


def fill_planes(planes: Array, weights: Array) -> Array:
    """Return `planes` where `weights` (1, n, n) is 1, extrapolated smoothly to where it is 0."""
    size = planes.shape[-1]
    if size == 1:
        return planes
    coarse = resize_planes(np.concatenate([planes * weights, weights]), size // 2)
    filled = fill_planes(coarse[:-1] / (coarse[-1:] + EPSILON**2), np.minimum(2 * coarse[-1:], 1))
    return planes * weights + resize_planes(filled, size) * (1 - weights)


class EdgeAwareFilter:
    """A recursive domain-transform filter: a blur of about `sigma` that stops at the edges of `guide`.

    `contrast` is the difference in `guide` that counts as a distance of `sigma`.
    """

    def __init__(self, guide: Array, sigma: float, contrast: float) -> None:
        self._feedback = [
            np.exp(-1 / sigma - np.sqrt(sum_squares(np.diff(image, axis=1)))[0] / contrast)
            for image in (guide, guide.swapaxes(1, 2))
        ]

    def filter_planes(self, planes: Array) -> Array:
        values = planes.transpose(2, 0, 1)
        for feedback in self._feedback * 2:
            # The filtered axis comes first, so that each step reads contiguous rows.
            values = values.transpose(2, 1, 0).copy()
            rows, weights = list(values), list(feedback)
            for step in (1, -1):
                for previous, row, weight in zip(
                    rows[::step], rows[::step][1:], weights[::step], strict=False
                ):
                    row += (previous - row) * weight
        return np.ascontiguousarray(values.transpose(1, 2, 0))


def saturate_error(squared_error: Array, tolerance: Array | float) -> Array:
    """Map an error to [0, 1), with 0.5 where it equals `tolerance`."""
    return squared_error / (squared_error + tolerance * tolerance)


def compute_sigmoid(values: Array) -> Array:
    return (1 + np.tanh(values)) / 2


def dilate_planes(alpha: Array, sigma: float) -> Array:
    """Return `alpha` blurred by `sigma`, and amplified so that its edge moves out by about `sigma`."""
    return np.minimum(4 * blur_planes(alpha, sigma), 1)


def compute_softmax(logits: Array, axis: int = 0) -> Array:
    # The lower limit avoids denormal numbers, which are slow.
    weights = np.exp(np.maximum(logits - logits.max(axis=axis, keepdims=True), -30))
    return weights / weights.sum(axis=axis, keepdims=True)
