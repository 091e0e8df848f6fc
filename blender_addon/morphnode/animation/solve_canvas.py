"""The canvas on which a job's stills are solved. It depends on the output's shape, but not on its size.

A small preview therefore shows the morph of the final render, and both have one cache entry.
"""

from math import gcd, prod, sqrt

from ..render.layers import MAX_CACHED_PIXELS
from ..render.plates import Size
from ..solve.features.proxy import PROXY_SIZE

# Of a canvas that is resampled only to be solved. An HD output is that canvas, and so needs no second one.
SOLVE_PIXEL_COUNT = 1920 * 1080


def compute_aspect_ratio(first_size: Size, output_size: Size) -> Size:
    """Return the output's ratio in lowest terms, or the first input's if `output_size` only rounds it."""
    width, height = first_size if _has_first_shape(first_size, output_size) else output_size
    divisor = gcd(width, height)
    return width // divisor, height // divisor


def compute_solve_size(first_size: Size, output_size: Size) -> Size:
    """Return the size at which to solve, given the first input's size and the output's."""
    if output_size == first_size or max(min(first_size), min(output_size)) < PROXY_SIZE:
        return output_size
    if _has_first_shape(first_size, output_size) and prod(first_size) <= MAX_CACHED_PIXELS:
        return first_size
    width, height = compute_aspect_ratio(first_size, output_size)
    zoom = sqrt(SOLVE_PIXEL_COUNT / (width * height))
    solve_size = round(width * zoom), round(height * zoom)
    return solve_size if min(solve_size) >= PROXY_SIZE else output_size


def _has_first_shape(first_size: Size, output_size: Size) -> bool:
    """Return whether `output_size` is `first_size` scaled, to the nearest row, and that fills a proxy."""
    (first_width, first_height), (width, height) = first_size, output_size
    is_scaled = 2 * abs(height * first_width - width * first_height) <= first_width
    return is_scaled and min(first_size) >= PROXY_SIZE
