"""A frame's colors are mixes of its inputs' colors, whatever the maps of its solution are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode import Morph
from morphnode.core.sampling import get_pixel_grid, resize_image
from morphnode.frame.draw import render_small_frames
from morphnode.frame.maps import FrameParameters
from morphnode.frame.solution import TIME_SLICES, Layer, LayerRole, MatteMode, Solution

SIZE = 64
SEEDS = st.integers(0, 2**16)
TIMES = st.floats(0.02, 0.98)
DIRECTIONS = np.random.default_rng(0).normal(size=(3, 300))
# Perpendicular to gray, so they measure chroma alone.
CHROMA_DIRECTIONS = DIRECTIONS - DIRECTIONS.mean(axis=0)


def make_noise(rng, resolution, channel_count, size=SIZE):
    return resize_image(rng.random((resolution, resolution, channel_count), np.float32), size)


def make_plate(rng):
    """Return an opaque texture of two random colors, so that most hues lie outside two plates' range."""
    start, end = rng.random((2, 3), np.float32)
    encoded = start + (end - start) * (make_noise(rng, 24, 1) > 0.5)
    return np.dstack([encoded**2, np.ones((SIZE, SIZE), np.float32)])


def make_layer(rng, **attributes):
    """Return a layer with a strong warp, residual and arrival map, whose samples leave the frame."""
    displacement = (make_noise(rng, 3, 2, 32) - 0.5) * 0.3 + rng.uniform(-0.2, 0.2, 2).astype(np.float32)
    correction = rng.normal(0, 0.2, (TIME_SLICES, 1, 8, 8, 4)).astype(np.float32)
    arrival_map = make_noise(rng, 6, 4, 32) * np.float32([1, 10, 1, 0])
    return Layer(
        np.dstack([-displacement, displacement]),
        halfway=True,
        confidence=np.ones((1, 1), np.float32),
        correction=correction,
        has_border_detail=(True, True),
        arrival_map=arrival_map,
        **attributes,
    )


def measure_excess(frame, plates, directions):
    """Return each pixel's distance outside the plates' convex hull, in 8-bit levels of square roots."""
    unit_directions = directions / np.linalg.norm(directions, axis=0)

    def project_colors(image):
        return 255 * np.copysign(np.sqrt(np.abs(image[..., :3])), image[..., :3]) @ unit_directions

    return (project_colors(frame) - project_colors(np.vstack(plates)).max(axis=(0, 1))).max(axis=-1)


def render_frame(layers, plates, time):
    solution = Solution(tuple(layers), basic_rendering=False, perceptual=True)
    return next(render_small_frames(solution, *plates, [FrameParameters(time)]))


@given(SEEDS, TIMES)
def test_residual_and_tint_stay_inside_the_convex_hull(seed, time):
    rng = np.random.default_rng(seed)
    plates = make_plate(rng), make_plate(rng)
    frame = render_frame([make_layer(rng)], plates, time)
    assert measure_excess(frame, plates, DIRECTIONS).max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_subject_carries_no_chroma_of_a_textured_background(seed):
    rng = np.random.default_rng(seed)
    is_pale = make_noise(rng, 32, 1) > 0.6
    grass = np.where(is_pale, np.float32([0.6, 0.6, 0.6, 1]), np.float32([0.05, 0.3, 0.02, 1]))
    wall = np.tile(np.float32([0.3, 0.3, 0.3, 1]), (SIZE, SIZE, 1))
    mattes = np.dstack([np.linalg.norm(get_pixel_grid(SIZE) - (x, 0.5), axis=-1) < 0.2 for x in (0.3, 0.7)])
    plates = [
        np.where(mattes[..., side, None], np.float32([0.1, 0.1, 0.1, 1]), background)
        for side, background in enumerate((wall, grass))
    ]
    confidence = np.ones((1, 1), np.float32)
    background = Layer(np.zeros((32, 32, 4), np.float32), True, confidence, is_same_scene=False)
    subject = Layer(
        np.tile(np.float32([-0.4, 0, 0.4, 0]), (32, 32, 1)),
        True,
        confidence,
        role=LayerRole.SUBJECT,
        mattes=mattes.astype(np.float32),
        matte_modes=(MatteMode.EXACT, MatteMode.EXACT),
    )
    for time in (0.25, 0.5, 0.8):
        frame = render_frame([background, subject], plates, time)
        assert measure_excess(frame, plates, CHROMA_DIRECTIONS).max() < 3


def test_a_change_of_exposure_in_one_scene_keeps_the_detail_that_one_image_lacks():
    texture = make_noise(np.random.default_rng(0), 40, 3, 160)[:SIZE] * 0.5 + 0.2
    a, b, expected = ((texture[:, x : x + 128] + lift) ** 2 for x, lift in ((0, 0), (32, 0.1), (16, 0.05)))
    field = np.tile(np.float32([0.25, 0, -0.25, 0]), (32, 32, 1))
    layer = Layer(
        field, True, np.ones((1, 1), np.float32), has_border_detail=(True, True), is_same_content=True
    )
    frame = Morph(Solution((layer,), basic_rendering=False, perceptual=True), a, b).frame(0.5)
    assert np.abs(frame[..., :3] - expected).max() < 0.01
