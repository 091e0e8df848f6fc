"""The photometric comparison of two images: their pyramid, descriptors and matching cost."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ...core.sampling import Array, lerp
from ..config.tolerances import COLOR_TOLERANCE, NOISE_LEVEL
from ..features.proxy import PROXY_SIZE, Proxy
from .planar import (
    ArrayPair,
    blur_planes,
    differentiate_planes,
    measure_inside,
    resize_flow,
    resize_planes,
    saturate_error,
    sum_squares,
    to_planar,
    warp_planes,
)

FULL_SIZE, HALF_SIZE, QUARTER_SIZE = PROXY_SIZE, PROXY_SIZE // 2, PROXY_SIZE // 4
LEVEL_SIZES = tuple(PROXY_SIZE >> level for level in range(6))
# The radius, in pixels of a level, over which local contrast and matching costs are averaged.
WINDOW_SIGMA = 2
# A cost between a match's and a mismatch's. A sample outside the image has it.
NEUTRAL_COST = 0.2
# The cost difference at which a soft choice prefers one candidate by a factor of e.
COST_TEMPERATURE = 0.01
# The channels of a descriptor.
COLOR, GRADIENT = np.s_[:-2], np.s_[-2:]

# For each of LEVEL_SIZES, the (3, n, n) display images of A and B.
Pyramid: TypeAlias = dict[int, ArrayPair]


def build_pyramid(images: ArrayPair) -> Pyramid:
    pyramid: Pyramid = {}
    for size in LEVEL_SIZES:
        images = pyramid[size] = [resize_planes(image, size) for image in images]
    return pyramid


def build_proxy_pyramid(proxies: Sequence[Proxy]) -> Pyramid:
    return build_pyramid([to_planar(proxy.get_display_image(FULL_SIZE)[..., :3]) for proxy in proxies])


def build_descriptors(image: Array) -> Array:
    """Return (C + 2, h, w) for a (C, h, w) display image: its color, and its normalized gradient."""
    image = blur_planes(image, 0.5)
    gradient = np.concatenate(differentiate_planes(image.mean(axis=0, keepdims=True)))
    contrast = np.sqrt(blur_planes(sum_squares(gradient), WINDOW_SIGMA) + NOISE_LEVEL**2)
    return np.concatenate([image, gradient / contrast])


def compute_cost(first: Array, second: Array) -> Array:
    """Return the (1, n, n) matching cost, from 0 to 1, of two aligned arrays of descriptors."""
    difference = first - second
    color_cost = saturate_error(sum_squares(difference[COLOR]), COLOR_TOLERANCE)
    return (color_cost + saturate_error(sum_squares(difference[GRADIENT]), 0.5)) / 2


def measure_texture_match(first: Array, second: Array) -> Array:
    """Return (1, n, n), from 0 to about 1: the local evidence that two arrays of descriptors are aligned.

    Unlike a low cost, it needs texture.
    """
    a, b = first[GRADIENT], second[GRADIENT]
    return np.maximum(blur_planes((a * b).sum(axis=0) - sum_squares(a - b), WINDOW_SIGMA), 0)


def compute_one_sided_cost(descriptors: Array, other_image: Array, flow: Array, outside_cost: float) -> Array:
    """Return the cost of a smooth one-sided `flow`, which may rotate and scale `other_image` (3, n, n)."""
    cost = compute_cost(descriptors, build_descriptors(warp_planes(other_image, flow)))
    return outside_cost + (cost - outside_cost) * measure_inside(flow)


def warp_to_halfway(pair: ArrayPair, flow: Array) -> tuple[Array, Array]:
    """Return A's and B's (C, n, n) arrays on the grid of the halfway `flow`."""
    return warp_planes(pair[0], -flow / 2), warp_planes(pair[1], flow / 2)


def align_descriptors(pyramid: Pyramid, flow: Array) -> tuple[Array, Array]:
    """Return the descriptors of both images after warping them by a smooth halfway `flow`."""
    a, b = warp_to_halfway(pyramid[flow.shape[-1]], flow)
    return build_descriptors(a), build_descriptors(b)


def measure_covisibility(flow: Array, support: ArrayPair | None = None) -> Array:
    """Return (1, n, n): 1 where both ends of the halfway `flow` are in their image, and in its `support`."""
    # The descriptors next to an image's border depend on the clamped samples beyond it.
    covisibility = measure_inside(-flow / 2, margin=2) * measure_inside(flow / 2, margin=2)
    if support is None:
        return covisibility
    in_a, in_b = warp_to_halfway([resize_planes(alpha, flow.shape[-1]) for alpha in support], flow)
    return covisibility * in_a * in_b


def measure_mismatch(pyramid: Pyramid, flow: Array) -> Array:
    """Return (1, n, n), from 0 to 1: how visibly the images differ under the halfway `flow`."""
    a, b = (blur_planes(image, 1) for image in warp_to_halfway(pyramid[flow.shape[-1]], flow))
    dx, dy = differentiate_planes((a + b) / 2)
    # An edge may be a pixel off.
    tolerance = COLOR_TOLERANCE**2 + sum_squares(dx) + sum_squares(dy)
    return saturate_error(sum_squares(a - b) ** 2, tolerance)


def convert_to_one_sided(flow: Array, size: int) -> list[Array]:
    """Return a smooth halfway `flow` as one-sided flows on A and on B, each (2, size, size)."""
    flows = []
    for sign in (1, -1):
        inverse = coarse = resize_flow(sign * flow, QUARTER_SIZE)
        for _ in range(12):
            inverse = lerp(inverse, warp_planes(coarse, inverse / 2), 0.5)
        flows.append(warp_planes(resize_flow(sign * flow, size), resize_flow(inverse, size) / 2))
    return flows
