"""Properties of the clamped cubic samplers."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from morphnode.render.images import BufferImage
from morphnode.render.jit import run_kernel
from morphnode.render.sampler import CubicSampler, PrecomputedCubicSampler

SEEDS = st.integers(0, 1000)
WIDTH, HEIGHT = 11, 9


def make_high_contrast_image(rng):
    image = rng.choice(np.float32([-1, 0, 0.2, 1, 50]), (HEIGHT, WIDTH, 4))
    image[..., 3] = 1
    return image


def make_coordinates(rng):
    """Return (x, y) pixel coordinates on multiples of 1/32, which OpenCV's fixed point represents exactly."""
    return np.dstack([rng.integers(32 * (side - 1), size=(20, 20)) / 32 for side in (WIDTH, HEIGHT)]).astype(
        np.float32
    )


def call_sampler(ops, sampler, coordinates):
    return sampler(ops, *ops.split(coordinates, 1, 1))


def sample_cubic(image, coordinates, precomputed):
    create_sampler = PrecomputedCubicSampler.from_image if precomputed else CubicSampler
    return run_kernel(call_sampler, create_sampler(BufferImage(image)), coordinates)


@given(SEEDS, st.booleans())
def test_cubic_sample_stays_in_range_of_four_nearest_pixels(seed, precomputed):
    rng = np.random.default_rng(seed)
    image = make_high_contrast_image(rng)
    coordinates = make_coordinates(rng)
    actual = sample_cubic(image, coordinates, precomputed)
    left, top = coordinates.astype(int).transpose(2, 0, 1)
    neighbors = np.array([image[top + dy, left + dx] for dy in (0, 1) for dx in (0, 1)])
    assert (actual >= neighbors.min(axis=0) - 1e-4).all()
    assert (actual <= neighbors.max(axis=0) + 1e-4).all()
    assert np.abs(actual - cv2.remap(image, coordinates, None, cv2.INTER_LINEAR)).max() > 1


@given(SEEDS)
def test_precomputed_sampler_matches_direct_sampler(seed):
    rng = np.random.default_rng(seed)
    image = make_high_contrast_image(rng)
    coordinates = make_coordinates(rng)
    expected = sample_cubic(image, coordinates, precomputed=False)
    np.testing.assert_allclose(sample_cubic(image, coordinates, precomputed=True), expected, atol=1e-3)


@given(SEEDS)
def test_alpha_edge_preserves_straight_color(seed):
    rng = np.random.default_rng(seed)
    color = np.float32([0.2, 3, 0.7, 1])
    image = rng.choice(np.float32([0, 0.01, 1]), (HEIGHT, WIDTH, 1)) * color
    actual = sample_cubic(image, make_coordinates(rng), precomputed=True)
    np.testing.assert_allclose(actual, actual[..., 3:] * color, atol=1e-5)
