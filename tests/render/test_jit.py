"""JIT behavior that the conformance suite does not cover: odd shapes, invalid input and in-place output."""

from dataclasses import replace

import numpy as np
import pytest

from morphnode import Morph
from morphnode.core.color import linear_to_srgb
from morphnode.core.sampling import get_pixel_grid, resize_image
from morphnode.frame.draw import render_small_frames
from morphnode.frame.maps import FrameParameters
from morphnode.frame.operations import NUMPY_OPS
from morphnode.frame.solution import Layer, LayerRole, MatteMode, Solution
from morphnode.media.encoding import Encoding, decode_transfer
from morphnode.render import layers, strips
from morphnode.render.jit import run_kernel


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def apply_arithmetic(ops, image, gain):
    color, alpha = ops.split(image * 4 - 2, 3, 1)
    scalar = ops.floor(alpha) + ops.greater(alpha, 0.3) - abs(-alpha) / (2 + gain)
    return ops.join(ops.lerp(ops.signed_sqrt(color), ops.clamp(color), gain), scalar + ops.dot(color, color))


def sample_image(ops, image, points):
    return ops.sample(image, points)


def sample_in_three_stages(ops, image):
    return ops.sample(ops.sample(image * 2, ops.get_pixel_grid(image, 5)) + 1, ops.get_pixel_grid(image))


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (2, 8), (5, 17)])
def test_arithmetic_matches_numpy_at_any_width(shape):
    image = make_noise(*shape, 4)
    expected = apply_arithmetic(NUMPY_OPS, image, 0.3)
    np.testing.assert_allclose(run_kernel(apply_arithmetic, image, 0.3), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(6, 9, 2), (6, 9, 4), (1, 9, 4), (6, 1, 4), (6, 9, 8)])
def test_sampling_matches_numpy_inside_and_outside_image(shape):
    image = make_noise(*shape)
    points = make_noise(4, 11, 2, seed=1) * 2 - 0.5
    expected = NUMPY_OPS.sample(image, points)
    np.testing.assert_allclose(run_kernel(sample_image, image, points), expected, atol=1e-5)


def read_shifted(ops, image, shift):
    return ops.read_pixel(image, ops.column + shift, ops.row - 1)


def sample_stretched(ops, image, origin, size):
    return ops.sample_stretched(image, ops.column + origin[0], ops.row + origin[1], size)


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 7, 2), (2, 8, 3), (3, 300, 4), (2, 21, 5)], ids=str)
def test_adjacent_pixels_are_clamped_to_their_row(shape):
    image = make_noise(*shape)
    rows = np.maximum(np.arange(shape[0]) - 1, 0)
    for shift in (0.0, 1.0, -3.0, 11.0, -1e20, np.inf, np.nan):
        columns = np.clip(np.nan_to_num(np.arange(shape[1]) + shift), 0, shape[1] - 1).astype(int)
        result = run_kernel(read_shifted, image, shift, out=np.empty_like(image))
        np.testing.assert_array_equal(result, image[rows][:, columns])


@pytest.mark.parametrize("shape", [(1, 2, 1), (5, 1, 2), (9, 40, 3), (16, 16, 12)], ids=str)
@pytest.mark.parametrize("canvas_width", [3, 16, 56, 112, 700])
def test_stretched_map_matches_bilinear_sampling(shape, canvas_width):
    image = make_noise(*shape)
    origin, size = (-9.0, -2.0), (float(canvas_width), 11.0)
    coordinates = np.dstack(np.meshgrid(np.arange(canvas_width + 20), np.arange(15)))
    expected = NUMPY_OPS.sample(image, ((coordinates + origin + 0.5) / size).astype(np.float32))
    result = run_kernel(sample_stretched, image, origin, size, out=np.empty_like(expected))
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_integer_output_modifies_only_the_view(dtype, channel_count):
    image = make_noise(2, 19, channel_count) * np.iinfo(dtype).max
    buffer = np.zeros((2, 30, channel_count), dtype)
    run_kernel(lambda ops, pixel: ops.floor(pixel), image, out=buffer[:, :19])
    np.testing.assert_array_equal(buffer, np.pad(image.astype(dtype), ((0, 0), (0, 11), (0, 0))))


def test_non_finite_points_are_clamped_to_border():
    image = make_noise(6, 9, 4)
    points = np.float32([[[np.nan, np.nan], [np.inf, 1e30]]])
    assert np.array_equal(run_kernel(sample_image, image, points)[0], image[[0, -1], [0, -1]])


def test_computed_images_can_be_sampled():
    image = make_noise(12, 12, 2)
    expected = sample_in_three_stages(NUMPY_OPS, image)
    np.testing.assert_allclose(run_kernel(sample_in_three_stages, image), expected, atol=1e-5)


def test_in_place_output_modifies_only_the_view():
    image = make_noise(6, 20, 4)
    view = image[1:4, 2:13]
    expected = image.copy()
    expected[1:4, 2:13] = apply_arithmetic(NUMPY_OPS, view, 0.5)
    run_kernel(apply_arithmetic, view, 0.5, out=view)
    np.testing.assert_allclose(image, expected, atol=1e-5)


def test_output_with_strided_rows_is_rejected():
    image = make_noise(6, 20, 4)
    with pytest.raises(ValueError, match="contiguous rows of float32"):
        run_kernel(apply_arithmetic, image, 0.5, out=image[:, ::2])


def test_branch_on_float_argument_is_rejected():
    with pytest.raises(TypeError, match="cannot branch"):
        run_kernel(lambda ops, image, gain: image * gain if gain else image, make_noise(2, 2, 4), 0.0)


def test_uint8_output_matches_rounded_srgb():
    linear = np.linspace(-0.1, 1.1, 90_000, dtype=np.float32).reshape(100, -1, 3) ** 3
    code_values = Encoding(alpha=False)(np.dstack([linear, np.ones_like(linear[..., 0])]))
    assert np.abs(code_values - 255 * linear_to_srgb(np.clip(linear, 0, 1))).max() < 0.502


@pytest.mark.parametrize("gamma", [None, 1.0, 1 / 2.6])
@pytest.mark.parametrize("depth", [8, 16])
def test_every_code_value_survives_decoding_and_encoding(depth, gamma):
    code_values = np.arange(2**depth, dtype=f"uint{depth}").reshape(16, -1, 1).repeat(3, axis=2)
    linear = decode_transfer(code_values, gamma)
    encoded = Encoding(depth, gamma=gamma)(np.dstack([linear, np.ones_like(linear[..., 0])]))
    np.testing.assert_array_equal(encoded[..., :3], code_values)
    assert (encoded[..., 3] == 2**depth - 1).all()


@pytest.mark.parametrize("matte_mode", [MatteMode.REFINED, MatteMode.COMPONENT])
def test_layered_frame_is_independent_of_precomputation(matte_mode, monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1000)
    a, b = (
        np.dstack([resize_image(make_noise(5, 5, 3, seed=seed), 128) + 0.1, np.ones((128, 128), np.float32)])
        for seed in (1, 2)
    )
    disks = [np.linalg.norm(get_pixel_grid(128) - center, axis=-1) < 0.2 for center in (0.4, 0.55)]
    translation = np.tile(np.float32([-0.15, -0.15, 0.15, 0.15]), (128, 128, 1))
    background = Layer(translation * 0, True, np.ones((1, 1), np.float32), is_static=True)
    subject = replace(
        background,
        field=translation,
        is_static=False,
        role=LayerRole.SUBJECT,
        mattes=np.dstack(disks).astype(np.float32),
        matte_modes=(matte_mode, matte_mode),
    )
    solution = Solution((background, subject), basic_rendering=False, perceptual=True)

    frame = Morph(solution, a, b).frame(0.4)
    assert np.abs(frame - next(render_small_frames(solution, a, b, [FrameParameters(0.4)]))).mean() < 1e-3
    np.testing.assert_allclose(Morph(solution, a, b).optimize_for_one_frame().frame(0.4), frame, atol=1e-3)
    monkeypatch.setattr(layers, "MAX_CACHED_PIXELS", 0)
    np.testing.assert_allclose(Morph(solution, a, b).frame(0.4), frame, atol=1e-3)


@pytest.mark.parametrize("size", [24, 200])
def test_flat_layers_are_independent_of_skipped_regions(size, monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 10 * size)
    x, y = np.moveaxis(get_pixel_grid(size), -1, 0)
    bar_a, bar_b = (abs(x - 0.2) < 0.1) & (abs(y - 0.3) < 0.1), (abs(x - 0.3) < 0.02) & (abs(y - 0.35) < 0.2)
    dot_a, dot_b = (np.hypot(x - 0.7, y - 0.75) < radius for radius in (0.05, 0.12))
    a, b = (np.dstack([ink] * 4).astype(np.float32) for ink in (bar_a | dot_a, bar_b | dot_b))
    translation = np.tile(np.float32([-0.1, -0.05, 0.1, 0.05]), (64, 64, 1))
    modes = MatteMode.ALPHA, MatteMode.ALPHA
    base = Layer(translation, True, np.ones((1, 1), np.float32), matte_modes=modes, is_flat=True)
    regions = np.dstack([get_pixel_grid(64)[..., 0] > 0.5] * 2).astype(np.float32)
    part = replace(base, field=translation * 0.1, role=LayerRole.SUBJECT, mattes=regions)
    solution = Solution((base, part), basic_rendering=False, perceptual=True)

    frame = Morph(solution, a, b).frame(0.4)
    assert np.abs(frame - next(render_small_frames(solution, a, b, [FrameParameters(0.4)]))).mean() < 2e-3
    monkeypatch.setattr(layers, "COVERAGE_EPSILON", -1.0)
    np.testing.assert_allclose(Morph(solution, a, b).frame(0.4), frame, atol=1e-5)
