"""Transfer functions, exposure normalization and blending."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from morphnode.core.color import (
    compute_exposure_gain,
    from_display,
    linear_to_srgb,
    srgb_to_linear,
    to_display,
)
from morphnode.frame.operations import NUMPY_OPS
from morphnode.frame.pixels import blend_images, decode_sqrt, encode_sqrt

UNIT_FLOATS = st.floats(0, 1, width=32)
STRAIGHT_IMAGES = arrays(np.float32, (3, 3, 4), elements=UNIT_FLOATS)
COLOR_RESIDUALS = arrays(np.float32, (3, 3, 3), elements=st.floats(-1, 1, width=32))


def premultiply_image(image):
    return np.concatenate([image[..., :3] * image[..., 3:], image[..., 3:]], axis=-1)


def test_srgb_transfer_function_matches_published_values():
    encoded = np.array([0, 0.04045, 0.5, 1])
    assert srgb_to_linear(encoded) == pytest.approx([0, 0.0031308, 0.21404, 1], abs=1e-5)


@given(arrays(np.float64, 8, elements=st.floats(-1, 50)))
def test_srgb_transfer_function_round_trips_outside_unit_range(values):
    np.testing.assert_allclose(srgb_to_linear(linear_to_srgb(values)), values, atol=1e-6)


@given(STRAIGHT_IMAGES)
def test_display_encoding_round_trips_in_unit_range(image):
    plate = premultiply_image(image)
    np.testing.assert_allclose(from_display(to_display(plate)), plate, atol=1e-5)


@given(arrays(np.float32, (3, 3, 4), elements=st.floats(-100, 60000, width=32)))
def test_display_image_is_valid_premultiplied_rgba_for_any_plate(plate):
    image = to_display(plate)
    assert image.min() >= 0
    assert (image[..., :3] <= image[..., 3:] + 1e-6).all()


@given(st.floats(-12, 12))
def test_exposure_gain_normalizes_peak(stops):
    plate = np.ones((20, 20, 4), np.float32)
    plate[..., :3] = np.linspace(0.02, 1, 400).reshape(20, 20, 1) * 2**stops
    peak = plate[..., 0].max() * compute_exposure_gain(plate)
    assert 0.39 < peak < 1.05


def test_exposure_gain_clips_highlights_to_preserve_midtones():
    plate = np.full((20, 20, 4), 0.2, np.float32)
    plate[:3] = 50
    plate[..., 3] = 1
    assert 0.2 * compute_exposure_gain(plate) > 0.09


@given(STRAIGHT_IMAGES, STRAIGHT_IMAGES, COLOR_RESIDUALS, UNIT_FLOATS)
def test_bounded_blend_stays_between_inputs(straight_a, straight_b, residual, weight):
    a, b = premultiply_image(straight_a), premultiply_image(straight_b)
    mix = np.dstack([residual, np.full((3, 3), weight, np.float32)])
    frame = blend_images(NUMPY_OPS, a, b, mix, bounded=True)
    assert (frame >= np.minimum(a, b) - 1e-6).all()
    assert (frame <= np.maximum(a, b) + 1e-6).all()


@given(
    arrays(np.float32, (3, 3, 3), elements=st.floats(-1024, 1024, width=32)),
    arrays(np.float32, (3, 3), elements=UNIT_FLOATS),
)
def test_sqrt_encoding_round_trips_hdr_negative_and_zero_alpha_colors(color, alpha):
    image = np.dstack([color, alpha])
    decoded = decode_sqrt(NUMPY_OPS, encode_sqrt(NUMPY_OPS, image))
    np.testing.assert_allclose(decoded, image, rtol=1e-5, atol=1e-12)


@given(UNIT_FLOATS, st.floats(0.125, 1, width=32), UNIT_FLOATS, UNIT_FLOATS)
def test_perceptual_blend_preserves_straight_color_across_alphas(red, alpha_a, alpha_b, weight):
    color = np.float32([[[red, 0.5, 4, 1]]])
    a, b = (encode_sqrt(NUMPY_OPS, color * alpha) for alpha in (alpha_a, alpha_b))
    mix = np.float32([[[0, 0, 0, weight]]])
    frame = decode_sqrt(NUMPY_OPS, blend_images(NUMPY_OPS, a, b, mix, bounded=True))
    np.testing.assert_allclose(frame, color * frame[..., 3:], atol=1e-3)
