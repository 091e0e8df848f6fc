"""Times below 0 and above 1, on synthetic solutions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from morphnode import Morph
from morphnode.core.sampling import get_pixel_grid, resize_image, sample_bilinear
from morphnode.frame.maps import FrameParameters, evaluate_displacement, evaluate_frame_maps
from morphnode.frame.solution import Layer, LayerRole, MatteMode, Solution

SIZE = 128
GRID = get_pixel_grid(SIZE)
RED, BLUE = (1, 0, 0, 1), (0, 0, 1, 1)


def make_layer(a_to_b, halfway=True, **properties):
    """`a_to_b` is each halfway point's displacement, or one for all."""
    a_to_b = np.float32(np.broadcast_to(a_to_b, (SIZE, SIZE, 2)))
    return Layer(np.dstack([-a_to_b, a_to_b]), halfway, np.ones((1, 1), np.float32), **properties)


def draw_square(left, top, side, color):
    image = np.zeros((SIZE, SIZE, 4), np.float32)
    image[top : top + side, left : left + side] = color
    return image


def make_noise(seed, resolution, channel_count, size=SIZE):
    return resize_image(
        np.random.default_rng(seed).random((resolution, resolution, channel_count), "f"), size
    )


def make_curved_morph():
    layer = make_layer((make_noise(0, 4, 2) - 0.5) * 0.12)
    layer = replace(layer, field=layer.field + np.float32([0.02, -0.01, 0.02, -0.01]))
    return Morph(Solution((layer,)), make_noise(1, 6, 3), make_noise(2, 6, 3))


def compute_min_determinant(points):
    """Return the least Jacobian determinant over all four corners of each cell of `points` (n, n, 2)."""
    along_x, along_y = (np.diff(points.astype(np.float64), axis=axis) * len(points) for axis in (1, 0))
    corners = (slice(None, -1), slice(1, None))
    pairs = ((along_x[rows], along_y[:, columns]) for rows in corners for columns in corners)
    return min((x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]).min() for x, y in pairs)


@pytest.mark.parametrize("halfway", [True, False])
def test_translation_continues_with_the_nearer_appearance(halfway):
    a, b = draw_square(48, 56, 16, RED), draw_square(64, 48, 16, BLUE)
    morph = Morph(Solution((make_layer((16 / SIZE, -8 / SIZE), halfway),)), a, b)
    for time, expected in ((1.25, draw_square(68, 46, 16, BLUE)), (-0.5, draw_square(40, 60, 16, RED))):
        assert np.abs(morph.frame(time, extrapolate=True) - expected).max() < 1e-3
        position = morph.track([[50, 60]], time, extrapolate=True)
        assert position[0] == pytest.approx([50 + 16 * time, 60 - 8 * time], abs=1e-3)
    assert np.abs(morph.frame(1.25, 0, extrapolate=True) - draw_square(68, 46, 16, RED)).max() < 1e-3
    assert np.abs(morph.warped(1.25, extrapolate=True)[0] - draw_square(68, 46, 16, RED)).max() < 1e-3


def test_each_point_keeps_its_own_velocity():
    # B is A enlarged by 1.1 / 0.9 about the center, and shifted.
    morph = Morph(Solution((make_layer((GRID - 0.5) * 0.2 + (0.2, 0)),)), *[make_noise(1, 6, 3)] * 2)
    points = np.array([[40.0, 50], [60, 80]])
    velocity = morph.track(points, 1) - points
    for time in (-1, 1.5):
        assert morph.track(points, time, extrapolate=True) == pytest.approx(
            points + velocity * time, abs=0.01
        )


def test_time_is_clamped_to_its_range_and_the_ends_are_exact_and_continuous():
    morph = make_curved_morph()
    for time in (0, 0.4, 1):
        assert np.array_equal(morph.frame(time, extrapolate=True), morph.frame(time))
    for end, direction in ((0, -1), (1, 1)):
        assert np.array_equal(morph.frame(end + 0.2 * direction), morph.frame(end))
        assert np.abs(morph.frame(end + 1e-4 * direction, extrapolate=True) - morph.frame(end)).max() < 1e-3
        at_limit, beyond = (morph.frame(end + direction * x, extrapolate=True) for x in (1, np.inf))
        assert np.array_equal(at_limit, beyond)
        before, at_end, after = (morph.track([[40, 70]], end + x, extrapolate=True) for x in (-0.02, 0, 0.02))
        assert np.abs(after - at_end).max() > 0.02
        assert after - at_end == pytest.approx(at_end - before, abs=0.01)


@settings(max_examples=12)
@example(seed=0, resolution=SIZE, amplitude=1.0, time=2.0, halfway=False, has_mattes=False)
@example(seed=1, resolution=3, amplitude=1.0, time=-1.0, halfway=True, has_mattes=False)
@given(
    seed=st.integers(0, 99),
    resolution=st.sampled_from([2, 5, 16, SIZE]),
    amplitude=st.floats(0.05, 1),
    time=st.floats(-1, -0.01) | st.floats(1.01, 2),
    halfway=st.booleans(),
    has_mattes=st.booleans(),
)
def test_no_field_folds(seed, resolution, amplitude, time, halfway, has_mattes):
    field = (make_noise(seed, resolution, 4, size=160) - 0.5) * 2 * amplitude
    mattes = np.float32(make_noise(seed + 1, 8, 2) > 0.5) if has_mattes else None
    layer = Layer(field, halfway, np.ones((1, 1), "f"), mattes=mattes, has_border_detail=(seed % 2 == 0,) * 2)
    maps = evaluate_frame_maps(Solution((layer,)), layer, None, FrameParameters(time, extrapolate=True))
    offsets = maps.offsets[..., 2:] if time > 1 else maps.offsets[..., :2]
    assert np.abs(offsets).max() > 1e-5
    # The forward warp's determinant is at most 1.4 ** 2 + 0.4 ** 2, and interpolation takes a little more.
    assert compute_min_determinant(get_pixel_grid(160) + offsets) > 0.3


def test_a_border_with_detail_is_stretched_and_never_repeated():
    ramp = np.dstack([GRID[..., 0]] * 3)
    morph = Morph(Solution((make_layer((0.1, 0), has_border_detail=(True, True)),)), ramp, ramp)
    source_x = morph.frame(2, extrapolate=True)[64, :, 0]
    assert np.diff(source_x).min() * SIZE == pytest.approx(1 / 1.4, abs=0.01)
    assert source_x[64:] == pytest.approx(ramp[64, 64:, 0] - 0.1, abs=1e-4)


def test_a_subject_stays_attached_only_to_the_borders_that_it_touches():
    matte = np.zeros((SIZE, SIZE, 2), np.float32)
    matte[10:, 20:60] = matte[110:, :60] = 1
    layer = make_layer((0.2, 0.2), mattes=matte, has_border_detail=(True, True))
    displacement = evaluate_displacement(layer, 2)
    assert displacement[20, :60, 0] == pytest.approx(0.4 * np.arange(60) / SIZE, abs=1e-4)
    assert displacement[..., 1] == pytest.approx(0.2, abs=1e-4)


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_subject_moves_over_its_static_background_whatever_its_field_is_elsewhere(is_flat):
    def draw_plate(left, color):
        square = draw_square(left, 56, 16, color)
        return square + (1 - square[..., 3:]) * np.float32([0.5, 0.5, 0.5, 1])

    a_to_b = (make_noise(0, 32, 2) - 0.5) * 0.3
    a_to_b[40:88] = -16 / SIZE, 0
    margin = 4 * is_flat
    regions = (draw_square(left - margin, 56 - margin, 16 + 2 * margin, 1)[..., 3] for left in (32, 16))
    subject = make_layer(
        a_to_b,
        role=LayerRole.SUBJECT,
        mattes=np.dstack(list(regions)),
        matte_modes=(MatteMode.REFINED if is_flat else MatteMode.PLAIN,) * 2,
        has_border_detail=(True, True),
        is_flat=is_flat,
    )
    background = make_layer((0, 0), is_static=True, is_flat=is_flat)
    solution = Solution((background, subject), basic_rendering=False)
    morph = Morph(solution, draw_plate(32, RED), draw_plate(16, BLUE)).optimize_for_one_frame()
    assert np.abs(morph.frame(1.75, extrapolate=True) - draw_plate(4, BLUE)).max() < 0.02
    assert morph.track([[40, 64]], 1.75, extrapolate=True)[0] == pytest.approx([12, 64], abs=0.01)


@pytest.mark.parametrize("time", [-0.6, -0.05, 0.95, 1, 1.4])
def test_passes_agree_with_the_frame_and_with_tracked_points(time):
    morph = make_curved_morph()
    passes = morph.passes(time, step=0.1, extrapolate=True)
    assert np.abs(passes["image"] - morph.frame(time, extrapolate=True)).max() < 1e-4
    points = np.array([[40, 30], [90, 60]])
    previous, current, following = (morph.track(points, time + x, extrapolate=True) for x in (-0.1, 0, 0.1))
    motion, st_map = (sample_bilinear(passes[name].copy(), current / SIZE) for name in ("motion", "st_a"))
    assert np.abs(current - following).max() > 0.2
    assert motion * [1, -1, 1, -1] == pytest.approx(np.c_[previous - current, current - following], abs=0.03)
    assert (st_map[:, :2] * (1, -1) + (0, 1)) * SIZE == pytest.approx(points, abs=0.05)
