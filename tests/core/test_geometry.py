"""Geometric properties of resampling, fields, the frame formula and curves."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode.core.canvas import compute_uv_scale
from morphnode.core.sampling import gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from morphnode.frame.fields import compose_field, decompose_field, to_two_way_field
from morphnode.frame.maps import FrameParameters, build_time_offsets, evaluate_frame_maps
from morphnode.frame.solution import Solution
from morphnode.frame.track import track_points
from morphnode.guides.curves import align_curve, pair_curves

SEEDS = st.integers(0, 2**16)
TIMES = st.floats(0, 1)
SIDE_LENGTHS = st.integers(1, 40)
GRID = get_pixel_grid(64)


def make_smooth_field(seed, amplitude=0.04):
    """Return a random `HalfwayField` at the size of `GRID`."""
    coarse = np.random.default_rng(seed).uniform(-amplitude, amplitude, (4, 4, 2)).astype(np.float32)
    return gaussian_blur(resize_image(coarse, len(GRID)), 0.05)


def make_solution(halfway_field, **layer_options):
    return Solution.from_field(to_two_way_field(halfway_field)).replace_in_layers(**layer_options)


def evaluate_maps(solution, time, **parameters):
    return evaluate_frame_maps(solution, solution.top_layer, None, FrameParameters(time, **parameters))


def compute_min_jacobian(points):
    """Return the smallest Jacobian determinant of a warped grid. It is negative at a foldover."""
    along_x, along_y = np.diff(points, axis=1)[1:], np.diff(points, axis=0)[:, 1:]
    return (along_x[..., 0] * along_y[..., 1] - along_x[..., 1] * along_y[..., 0]).min() * len(points) ** 2


@given(SEEDS, SIDE_LENGTHS, SIDE_LENGTHS)
def test_bilinear_sampling_matches_opencv(seed, height, width):
    rng = np.random.default_rng(seed)
    image = rng.random((height, width, 3), np.float32)
    coordinates = (rng.integers(-64, 45 * 32, (6, 6, 2)) / 32).astype(np.float32)
    expected = cv2.remap(image, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    actual = sample_bilinear(image, (coordinates + 0.5) / (width, height))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@given(st.integers(12, 200), st.integers(12, 200))
def test_resize_does_not_shift_image(source_size, target_size):
    margin = target_size // 6
    interior = np.s_[margin:-margin, margin:-margin]
    resized = resize_image(get_pixel_grid(source_size), target_size)
    np.testing.assert_allclose(
        resized[interior], get_pixel_grid(target_size)[interior], atol=0.1 / source_size
    )


@given(SIDE_LENGTHS, SIDE_LENGTHS, SIDE_LENGTHS, SIDE_LENGTHS)
def test_fill_covers_and_fit_contains_with_square_pixels(width, height, canvas_width, canvas_height):
    for fit, select_limiting_axis in (("fill", max), ("fit", min)):
        scale_x, scale_y = compute_uv_scale((width, height), (canvas_width, canvas_height), fit)
        assert select_limiting_axis(scale_x, scale_y) == pytest.approx(1)
        assert scale_x * width / canvas_width == pytest.approx(scale_y * height / canvas_height)


@given(SEEDS)
def test_halfway_field_maps_p_minus_v_to_p_plus_v(seed):
    field = make_smooth_field(seed)
    points_a, points_b = ((GRID + sign * field)[8:-8:6, 8:-8:6].reshape(-1, 2) for sign in (-1, 1))
    np.testing.assert_allclose(track_points(make_solution(field), points_a, 1), points_b, atol=1e-5)


@given(SEEDS)
def test_field_decomposition_round_trips(seed):
    straight, bend = make_smooth_field(seed), make_smooth_field(seed + 1)
    np.testing.assert_allclose(decompose_field(compose_field(straight, bend)), (straight, bend), atol=1e-7)
    assert np.array_equal(compose_field(straight, 0 * bend), to_two_way_field(straight))


def test_layer_rejects_halfway_field_layout():
    with pytest.raises(ValueError, match=r"TwoWayField .* not \(64, 64, 2\)"):
        Solution.from_field(make_smooth_field(0))


@given(SEEDS, TIMES)
def test_frame_samples_a_and_b_at_corresponding_points(seed, time):
    solution = make_solution(make_smooth_field(seed))
    offsets = evaluate_maps(solution, time).offsets
    points_a, points_b = ((GRID + offset)[::5, ::5].reshape(-1, 2) for offset in np.split(offsets, 2, axis=2))
    np.testing.assert_allclose(track_points(solution, points_a, 1), points_b, atol=3e-4)
    np.testing.assert_allclose(
        track_points(solution, points_a, time), GRID[::5, ::5].reshape(-1, 2), atol=3e-4
    )


@given(SEEDS, TIMES)
def test_negated_field_reverses_time(seed, time):
    field = make_smooth_field(seed)
    forward = evaluate_maps(make_solution(field, has_border_detail=(True, False)), time)
    backward = evaluate_maps(make_solution(-field, has_border_detail=(False, True)), 1 - time)
    np.testing.assert_allclose(forward.offsets, backward.offsets[..., [2, 3, 0, 1]], atol=1e-5)
    np.testing.assert_allclose(forward.mix[..., 3], 1 - backward.mix[..., 3], atol=1e-5)


@given(SEEDS, TIMES)
def test_image_with_border_detail_is_never_sampled_outside(seed, time):
    solution = make_solution(make_smooth_field(seed) + 0.1, has_border_detail=(True, True))
    source_points = np.tile(GRID, 2) + evaluate_maps(solution, time).offsets
    assert np.abs(source_points - 0.5).max() <= 0.5 + 1e-6


@given(SEEDS, TIMES)
def test_hard_timing_matte_preserves_endpoints_without_foldover(seed, time):
    solution = make_solution(make_smooth_field(seed, 0.02) + np.float32([0.06, 0]))
    time_offsets = build_time_offsets(solution, (GRID[..., 0] < 0.5).astype(np.float32))
    first, last, middle = (evaluate_maps(solution, t, time_offsets=time_offsets) for t in (0, 1, time))
    assert not first.offsets[..., :2].any()
    assert not first.mix.any()
    assert np.abs(last.offsets[..., 2:]).max() < 1e-6
    assert last.mix[..., 3].min() > 1 - 1e-6
    assert compute_min_jacobian(GRID + middle.offsets[..., :2]) > 0


@given(TIMES)
def test_only_diagonal_correction_slices_matter_when_style_equals_time(time):
    all_slices = np.random.default_rng(0).normal(0, 0.1, (9, 9, 8, 8, 4)).astype(np.float32)
    diagonal_slices = all_slices[np.arange(9), np.arange(9)][:, None]
    actual, expected = (
        evaluate_maps(make_solution(make_smooth_field(1), correction=correction), time).mix
        for correction in (all_slices, diagonal_slices)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_curves_are_paired_by_arc_length():
    unevenly_spaced = np.array([[0.1, 0.2], [0.15, 0.2], [0.9, 0.2]])
    pairs = pair_curves(unevenly_spaced, np.array([[0.1, 0.6], [0.9, 0.6]]))
    assert len(pairs) > 20
    np.testing.assert_allclose(pairs[:, 1] - pairs[:, 0], np.tile([0, 0.4], (len(pairs), 1)), atol=1e-6)


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_align_curve_recovers_direction_and_start_vertex(seed, closed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi if closed else 2, 24, endpoint=False) + rng.uniform(0, 7)
    curve = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.1, 0.3, 2)
    reordered = np.roll(curve[:: rng.choice([-1, 1])], rng.integers(24) * closed, axis=0)
    assert np.array_equal(align_curve(reordered, curve * 1.3 + rng.uniform(-1, 1, 2), closed), curve)
