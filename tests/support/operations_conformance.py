"""The conformance suite that every back end of `morphnode.frame.operations` must pass.

A back end's test supplies the glue: it converts `case.inputs` to its own values, calls
`case.function(ops, *values)`, and converts the result to an array for `assert_conforms`.

Every input and result is a float32 (SIZE, SIZE, 4) image whose first row is at y = 0. Expected results are
written in plain float64 NumPy and use no back end. The module imports only NumPy and the interface, so it
also runs inside Blender.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from morphnode.frame.operations import Operations, PointwiseOperations, SamplingOperations, formula_step

SIZE = 16
_CENTERS = (np.arange(SIZE) + 0.5) / SIZE
_GRID = np.stack(np.meshgrid(_CENTERS, _CENTERS), axis=-1)
_RANDOM = np.random.default_rng(0)
# Multiples of 1/4 from -2 to 2, so that they include zeros, integers and ties between the two images.
_X, _Y = _RANDOM.integers(-8, 9, (2, SIZE, SIZE, 4)) / 4
# Points inside and outside the image, on quarter pixels, which a GPU's fixed-point filtering represents.
_POINTS = _RANDOM.integers(-SIZE, 5 * SIZE, (SIZE, SIZE, 4)) / (4 * SIZE)


class Case(NamedTuple):
    name: str
    interface: type
    function: Callable
    inputs: tuple[np.ndarray, ...]
    expected: np.ndarray
    tolerance: float


CASES: list[Case] = []


def get_cases(back_end):
    """Return the cases for the level of the interface that the class `back_end` implements."""
    cases = [case for case in CASES if issubclass(back_end, case.interface)]
    assert cases, f"{back_end.__name__} does not implement PointwiseOperations"
    return cases


def assert_conforms(case, actual):
    assert np.shape(actual) == case.expected.shape, f"{case.name}: the result has shape {np.shape(actual)}"
    np.testing.assert_allclose(actual, case.expected, rtol=0, atol=case.tolerance, err_msg=case.name)


def _add_case(interface, inputs, expected, tolerance=1e-4):
    """Register the decorated function. `expected` lists its channels, as arrays or constants."""
    channels = [np.atleast_3d(part) * np.ones((SIZE, SIZE, 1)) for part in expected]

    def register(function):
        arrays = tuple(image.astype(np.float32) for image in inputs)
        CASES.append(Case(function.__name__, interface, function, arrays, np.dstack(channels), tolerance))
        return function

    return register


def _sample_reference(image, points):
    """Bilinear sampling with edge clamping, as a sum of triangle weights over all pixels."""
    size = len(image)
    coordinates = np.clip(points * size - 0.5, 0, size - 1)
    weights = np.maximum(0, 1 - np.abs(coordinates[..., None] - np.arange(size)))
    return np.einsum("...x,...y,yxc->...c", weights[..., 0, :], weights[..., 1, :], image)


def _blur_reference(image, sigma_pixels):
    radius = int(np.ceil(3 * sigma_pixels))
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_pixels) ** 2)
    kernel /= kernel.sum()
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (len(kernel), len(kernel)), axis=(0, 1))
    return windows @ kernel @ kernel


_X0, _X1, _X2, _X3 = np.moveaxis(_X, -1, 0)
_Y0, _Y1, _Y2, _Y3 = np.moveaxis(_Y, -1, 0)
# The image at half the size, sampled bilinearly, is the mean of each 2 x 2 block.
_HALF_SIZE_X = _X.reshape(SIZE // 2, 2, SIZE // 2, 2, 4).mean(axis=(1, 3))
_QUADRANT_MEANS = _X.reshape(2, SIZE // 2, 2, SIZE // 2, 4).mean(axis=(1, 3))


@_add_case(PointwiseOperations, [_X], [_X3, _X2, _X1, _X0])
def split_and_join_scalars(ops, x):
    return ops.join(*reversed(ops.split(x, 1, 1, 1, 1)))


@_add_case(PointwiseOperations, [_X, _Y], [_X[..., 2:], _Y[..., :2]])
def split_and_join_points(ops, x, y):
    return ops.join(ops.split(x, 2, 2)[1], ops.split(y, 2)[0])


@_add_case(PointwiseOperations, [_X, _Y], [_X[..., :3], _Y3])
def split_and_join_color_and_alpha(ops, x, y):
    return ops.join(ops.split(x, 3)[0], ops.split(y, 3, 1)[1])


@_add_case(PointwiseOperations, [_X], [0.25, _X0, -3.0, _X1])
def join_constants(ops, x):
    x0, x1 = ops.split(x, 1, 1)
    return ops.join(0.25, x0, -3.0, x1)


@_add_case(
    PointwiseOperations,
    [_X, _Y],
    [_X0 + _Y0 - _X1 * _Y1, _X2 / (np.abs(_Y2) + 1), 3 * (1 - _X3) + 0.5, 2 / (_Y3 - 2.5) * -_X0],
)
def scalar_arithmetic(ops, x, y):
    x0, x1, x2, x3 = ops.split(x, 1, 1, 1, 1)
    y0, y1, y2, y3 = ops.split(y, 1, 1, 1, 1)
    return ops.join(x0 + y0 - x1 * y1, x2 / (abs(y2) + 1), 0.5 + 3 * (1 - x3), 2 / (y3 - 2.5) * -x0)


@_add_case(PointwiseOperations, [_X, _Y], [np.abs(1 - _X[..., :3]) * _Y[..., 3:] - _Y[..., :3] / 4, _X3])
def vector_arithmetic_with_broadcasting(ops, x, y):
    color_x, alpha_x = ops.split(x, 3, 1)
    color_y, alpha_y = ops.split(y, 3, 1)
    return ops.join(abs(1 - color_x) * alpha_y - color_y / 4, alpha_x)


@_add_case(
    PointwiseOperations,
    [_X, _Y],
    [np.minimum(_X0, _Y0), np.maximum(_X0, _Y0), np.minimum(_X0, 0.5), np.maximum(_X0, -0.5)],
)
def minimum_and_maximum(ops, x, y):
    x0, y0 = ops.split(x, 1)[0], ops.split(y, 1)[0]
    return ops.join(ops.minimum(x0, y0), ops.maximum(x0, y0), ops.minimum(x0, 0.5), ops.maximum(x0, -0.5))


@_add_case(PointwiseOperations, [_X], [np.clip(_X[..., :3], 0, 1), np.clip(_X3, -0.5, 1.5)])
def clamp(ops, x):
    color, alpha = ops.split(x, 3, 1)
    return ops.join(ops.clamp(color), ops.clamp(alpha, -0.5, 1.5))


@_add_case(
    PointwiseOperations, [_X, _Y], [np.floor(_X0), np.sign(_X0) * np.sqrt(np.abs(_X0)), _X0 > _Y0, _X0 > 0.5]
)
def floor_signed_sqrt_and_greater(ops, x, y):
    x0, y0 = ops.split(x, 1)[0], ops.split(y, 1)[0]
    return ops.join(ops.floor(x0), ops.signed_sqrt(x0), ops.greater(x0, y0), ops.greater(x0, 0.5))


@_add_case(
    PointwiseOperations,
    [_X, _Y],
    [_X[..., :3] * (1 - _X[..., 3:]) + _Y[..., :3] * _X[..., 3:], (_X * _Y)[..., :3].sum(axis=-1)],
)
def lerp_and_dot(ops, x, y):
    color_x, weight = ops.split(x, 3, 1)
    color_y = ops.split(y, 3)[0]
    return ops.join(ops.lerp(color_x, color_y, weight), ops.dot(color_x, color_y))


@formula_step
def _scale_and_offset(ops, x, y, *, gain):
    return x * gain, ops.maximum(x, y) + gain


@_add_case(
    PointwiseOperations, [_X, _Y], [_X0 * 2, np.maximum(_X0, _Y0) + 2, _X0 * 3, np.maximum(_X0, _Y0) + 3]
)
def step_with_options(ops, x, y):
    x0, y0 = ops.split(x, 1)[0], ops.split(y, 1)[0]
    return ops.join(*_scale_and_offset(ops, x0, y0, gain=2.0), *_scale_and_offset(ops, x0, y0, gain=3.0))


@_add_case(SamplingOperations, [_X], [_GRID, _GRID[..., 0] * SIZE, _X0])
def pixel_grid_and_width(ops, x):
    grid_x, grid_y = ops.split(ops.get_pixel_grid(x), 1, 1)
    return ops.join(grid_x, grid_y, grid_x * ops.get_width(x), ops.split(x, 1)[0])


@_add_case(SamplingOperations, [_X], [_X])
def pixel_grid_is_never_enlarged(ops, x):
    return ops.sample(x, ops.get_pixel_grid(x, 4 * SIZE))


@_add_case(SamplingOperations, [_X, _POINTS], [_sample_reference(_X, _POINTS[..., :2])], tolerance=1e-3)
def sample_inside_and_outside(ops, x, points):
    return ops.sample(x, ops.split(points, 2)[0])


@_add_case(SamplingOperations, [_X], [0.25, -0.5, _X0, _X1])
def sample_constant(ops, x):
    constants = ops.split(ops.sample(ops.join(0.25, -0.5, 0.0, 1.0), ops.get_pixel_grid(x)), 1, 1)
    return ops.join(*constants, *ops.split(x, 1, 1))


@_add_case(SamplingOperations, [_X], [_sample_reference(_HALF_SIZE_X, _GRID)], tolerance=1e-3)
def sample_computed_image(ops, x):
    half_size = ops.sample(x, ops.get_pixel_grid(x, SIZE // 2))
    return ops.sample(half_size, ops.get_pixel_grid(x))


@_add_case(Operations, [_X], [_sample_reference(_HALF_SIZE_X, _GRID)], tolerance=1e-3)
def upsample(ops, x):
    return ops.upsample(ops.sample(x, ops.get_pixel_grid(x, SIZE // 2)), x)


@_add_case(Operations, [_X], [_blur_reference(_X, 2.0)], tolerance=5e-3)
def blur(ops, x):
    return ops.blur(x, 2.0 / SIZE)


@_add_case(Operations, [_X], [_blur_reference(_X, 1.0)], tolerance=5e-3)
def blur_pixels(ops, x):
    return ops.blur_pixels(x, 1.0)


@_add_case(Operations, [_X], [_sample_reference(_HALF_SIZE_X, _GRID)], tolerance=1e-3)
def halve_image(ops, x):
    return ops.upsample(ops.halve_image(x), x)


@_add_case(Operations, [_X], [_sample_reference(_QUADRANT_MEANS, _GRID)], tolerance=1e-3)
def halve_image_stops_at_two_pixels(ops, x):
    half_size = x
    for _ in range(5):
        half_size = ops.halve_image(half_size)
    return ops.upsample(half_size, x)
