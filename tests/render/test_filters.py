"""The JIT's whole-array filters, against NumPy and OpenCV."""

import cv2
import numpy as np
import pytest

from morphnode.frame.operations import NUMPY_OPS
from morphnode.render import filters, strips

SHAPES = [(1, 1, 4), (2, 37, 3), (41, 3, 1), (30, 45, 4)]


@pytest.fixture(autouse=True)
def use_small_strips(monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 100)


def make_noise(shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize("sigma", [0.2, 1.0, 4.5])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_blur_matches_numpy(shape, sigma):
    image = make_noise(shape)
    expected = NUMPY_OPS.blur_pixels(image, sigma)
    np.testing.assert_allclose(filters.blur_gaussian(image, sigma), expected, atol=1e-5)


@pytest.mark.parametrize("size", [(2, 2), (23, 15), (45, 7), (333, 50)], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_resize_matches_opencv(shape, size):
    image = make_noise(shape)
    expected = np.atleast_3d(cv2.resize(image, size))
    np.testing.assert_allclose(filters.resize_bilinear(image, size), expected, atol=1e-4)


@pytest.mark.parametrize("is_nearest", [False, True])
def test_affine_warp_by_a_quarter_turn_is_exact(is_nearest):
    image = make_noise((30, 45, 4))
    warped = filters.warp_affine(image, (30, 45), np.array([[0, -1, 45], [1, 0, 0]]), is_nearest)
    np.testing.assert_array_equal(warped, np.rot90(image))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_lut_maps_every_code_value(dtype):
    lut = make_noise(np.iinfo(dtype).max + 1)
    indices = np.arange(len(lut), dtype=dtype).reshape(2, -1, 2)[:, ::-1]
    np.testing.assert_array_equal(filters.apply_lut(indices, lut), lut[indices])


@pytest.mark.parametrize("channel_count", [3, 4])
def test_color_matrix_leaves_alpha_unchanged(channel_count):
    image, matrix = make_noise((5, 19, channel_count)), make_noise((3, 3))
    expected = np.dstack([image[..., :3] @ matrix.T, image[..., 3:]])
    np.testing.assert_allclose(filters.transform_colors(image, matrix), expected, atol=1e-6)
