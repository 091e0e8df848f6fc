"""The common crop and the color trend of a time-lapse, on known poses and exposures."""

import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode.solve.timelapse.exposure import ColorOffset, compute_color_gains, estimate_trend
from morphnode.solve.timelapse.framing import compute_windows
from morphnode.solve.timelapse.images import Pose

ASPECTS = st.sampled_from([2 / 3, 1.0, 16 / 9])
# The subject's x and y in image units, its radius and roll, and the image's aspect ratio.
SHOTS = st.tuples(
    st.floats(0.3, 0.7), st.floats(0.3, 0.7), st.floats(0.04, 0.08), st.floats(-0.5, 0.5), ASPECTS
)


def measure_margin(window, aspect, canvas_aspect):
    """Return the distance from the window's outermost corner to the image's border."""
    corners = window.center + window.axis * np.array(
        [complex(x * canvas_aspect, y) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    )
    return np.min([corners.real, aspect - corners.real, corners.imag, 1 - corners.imag])


@given(st.lists(SHOTS, min_size=2, max_size=6), ASPECTS)
def test_windows_give_the_subject_one_pose_and_show_no_border(shots, canvas_aspect):
    poses = [Pose(complex(x * aspect, y), cmath.rect(radius, roll)) for x, y, radius, roll, aspect in shots]
    aspects = [shot[-1] for shot in shots]
    windows = compute_windows(poses, aspects, canvas_aspect)

    pairs = list(zip(poses, windows, strict=True))
    positions = np.array([(pose.center - window.center) / window.axis for pose, window in pairs])
    axes = np.array([pose.axis / window.axis for pose, window in pairs])
    assert np.allclose(positions, positions[0]) and np.allclose(axes, axes[0])
    assert abs(positions[0].real) < canvas_aspect / 2 and abs(positions[0].imag) < 0.5
    margins = [measure_margin(*pair, canvas_aspect) for pair in zip(windows, aspects, strict=True)]
    assert min(margins) == pytest.approx(0, abs=1e-9)


def test_images_from_a_tripod_are_not_cropped():
    for window in compute_windows([Pose(0.41 + 0.23j, cmath.rect(0.1, 0.3))] * 3, [1.5] * 3, 1.5):
        assert (window.center, window.axis) == pytest.approx((0.75 + 0.5j, 1))


def test_a_landscape_canvas_keeps_the_head_of_a_standing_person():
    face = Pose(0.33 + 0.1j, 0.04)
    window, _ = compute_windows([face] * 2, [2 / 3] * 2, 16 / 9)
    assert window.center.imag - abs(window.axis) / 2 < 0.1 - 1.9 * 0.04
    assert abs(window.axis) == pytest.approx(0.375)


def test_one_extreme_close_up_does_not_crop_a_long_chain():
    poses = [Pose(0.5 + 0.5j, 0.05)] * 30
    poses[7] = Pose(0.5 + 0.5j, 0.3)
    windows = compute_windows(poses, [1.0] * 30, 1.0)
    assert [index for index, window in enumerate(windows) if not window.is_inside] == [7]
    assert abs(windows[0].axis) == pytest.approx(1)


@given(st.lists(st.tuples(st.floats(-2, 2), *[st.floats(-0.3, 0.3)] * 3), min_size=2, max_size=9))
def test_a_short_chain_gets_one_color(grades):
    offsets = np.array(grades)[:, :1] + np.array(grades)[:, 1:]
    corrected = offsets + np.log2(compute_color_gains([*map(ColorOffset, offsets)]))
    assert np.allclose(corrected, corrected[0])


@pytest.mark.parametrize("count", [12, 40, 365])
def test_random_exposures_have_no_trend(count):
    ranges = [np.ptp(estimate_trend(np.random.default_rng(seed).normal(0, 0.5, count))) for seed in range(40)]
    assert np.count_nonzero(np.array(ranges) > 1e-9) <= 1


@pytest.mark.parametrize(("count", "flicker"), [(12, 0.05), (52, 0.2), (365, 0.4)])
def test_the_seasons_remain_and_flicker_does_not(count, flicker):
    rng = np.random.default_rng(0)
    seasons = np.cos(np.linspace(0, 2 * np.pi, count))[:, None] * (-0.2, -0.5, 0.1)
    offsets = seasons + rng.normal(0, flicker, (count, 1)) + rng.normal(0, flicker / 4, (count, 3))
    offsets[count // 3] -= 3
    errors = offsets + np.log2(compute_color_gains([*map(ColorOffset, offsets)])) - seasons
    assert np.sqrt(np.mean(errors**2)) < 0.1
    assert np.abs(np.diff(errors, axis=0)).max() < 4 / count
