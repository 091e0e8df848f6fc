"""The solver's geometry, which needs no model: foldovers, guides, the objective, poses and rounding."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode.core.sampling import gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from morphnode.frame.fields import decompose_field, to_two_way_field
from morphnode.frame.solution import Solution
from morphnode.frame.track import track_points
from morphnode.guides.constraints import Constraints
from morphnode.solve.alignment import penalties
from morphnode.solve.alignment.foldovers import detect_foldovers, remove_foldovers
from morphnode.solve.alignment.guides import constrain_frame_field, constrain_layer_field
from morphnode.solve.alignment.objective import Matches, Objective, SplineDomain
from morphnode.solve.alignment.photometric import build_target_rows
from morphnode.solve.alignment.pose import PoseBox, map_field_to_canvas
from morphnode.solve.quantization import round_to_half_precision

seeds = st.integers(0, 2**16)


def create_random_field(seed, amplitude=0.04, knot_count=4, size=64):
    knots = np.random.default_rng(seed).uniform(-amplitude, amplitude, (knot_count, knot_count, 2))
    return gaussian_blur(resize_image(knots.astype(np.float32), size), 0.2 / knot_count)


def compute_min_jacobian(field):
    """Of the warps to A and to B. It is negative at a foldover."""
    minima = []
    for sign in (-1, 1):
        points = get_pixel_grid(len(field)) + sign * field
        dx, dy = np.diff(points, axis=1)[1:], np.diff(points, axis=0)[:, 1:]
        minima.append((dx[..., 0] * dy[..., 1] - dx[..., 1] * dy[..., 0]).min())
    return min(minima) * len(field) ** 2


@given(seeds, st.floats(0.1, 0.4))
def test_remove_foldovers_leaves_none(seed, amplitude):
    field = create_random_field(seed, amplitude, knot_count=10)
    assert compute_min_jacobian(field) < 0 < compute_min_jacobian(remove_foldovers(field))


def test_remove_foldovers_keeps_the_rest_of_the_field():
    field = create_random_field(0)
    folded = field.copy()
    folded[10:12, 10:12] += 0.05
    np.testing.assert_allclose(remove_foldovers(folded)[32:], field[32:], atol=1e-6)


@given(seeds)
def test_guides_are_met(seed):
    rng = np.random.default_rng(seed)
    points_a = 0.15 + 0.7 * get_pixel_grid(4).reshape(-1, 2) + rng.uniform(-0.03, 0.03, (16, 2))
    points_b = points_a + rng.uniform(-0.04, 0.04, (16, 2))
    field = to_two_way_field(create_random_field(seed, size=128))
    field, is_met = constrain_layer_field(
        field, Constraints.from_point_pairs(np.stack([points_a, points_b], axis=1))
    )
    assert is_met
    assert np.abs(track_points(Solution.from_field(field), points_a, 1) - points_b).max() < 1 / 448


def test_guides_constrain_a_paper_field_at_every_time():
    guides = np.float32([[[0.3, 0.3], [0.4, 0.35]], [[0.7, 0.7], [0.7, 0.7]]])
    field, is_met = constrain_frame_field(
        np.dstack([create_random_field(0), create_random_field(1)]), Constraints.from_point_pairs(guides)
    )
    solution = Solution.from_field(field, halfway=False)
    assert is_met
    for time in (0.4, 1):
        expected = guides[:, 0] + time * (guides[:, 1] - guides[:, 0])
        np.testing.assert_allclose(track_points(solution, guides[:, 0], time), expected, atol=2 / 448)


@pytest.mark.parametrize(
    "guides",
    [
        [[[0.3, 0.5], [0.7, 0.5]], [[0.7, 0.5], [0.3, 0.5]]],
        [[[0.4, 0.5], [0.7, 0.5]], [[0.6, 0.5], [0.35, 0.5]]],
        [[[0.5, 0.5], [0.3, 0.5]], [[0.5, 0.5], [0.7, 0.5]]],
    ],
)
def test_contradictory_guides_are_reported_and_cause_no_foldover(guides):
    field, is_met = constrain_layer_field(
        np.zeros((128, 128, 4), np.float32), Constraints.from_point_pairs(np.float32(guides))
    )
    assert not is_met
    assert compute_min_jacobian(decompose_field(field)[0]) > 0


@given(seeds, st.floats(0.5, 2))
def test_a_guide_moves_its_neighborhood_and_nothing_else(seed, aspect):
    rng = np.random.default_rng(seed)
    halfway = create_random_field(seed, 0.02, size=128)
    point, correction = rng.uniform(0.3, 0.7, (1, 2)), np.array([0.006, -0.006])
    target = sample_bilinear(halfway, point) + correction
    guides = np.stack([point - target, point + target], axis=1)
    field, _ = constrain_layer_field(to_two_way_field(halfway), Constraints.from_point_pairs(guides), aspect)
    change = np.linalg.norm(decompose_field(field)[0] - halfway, axis=-1) / np.linalg.norm(correction)
    distances = np.linalg.norm((get_pixel_grid(128) - point) * (aspect**0.5, aspect**-0.5), axis=-1)
    assert change[distances < 0.03].min() > 0.6
    assert not change[distances > 0.2].any()


def test_close_guides_can_differ():
    x = np.linspace(0.45, 0.55, 8)
    lips = np.concatenate([np.stack([x, np.full(8, y)], axis=1) for y in (0.595, 0.605)])
    outline = 0.5 + 0.4 * np.stack([np.cos(np.arange(40)), np.sin(np.arange(40))], axis=1)
    points_a = np.concatenate([lips, outline])
    points_b = np.concatenate([lips + np.repeat([[0, -0.005], [0, 0.005]], 8, axis=0), outline + 0.01])
    field, _ = constrain_layer_field(
        np.zeros((256, 256, 4), np.float32),
        Constraints.from_point_pairs(np.stack([points_a, points_b], axis=1)),
    )
    assert np.abs(track_points(Solution.from_field(field), points_a, 1) - points_b).max() < 0.5 / 448


def test_a_guide_keeps_the_occlusions_of_optical_flow():
    flow = np.zeros((128, 128, 2), np.float32)
    flow[20:60, 20:60] = 0.03
    assert detect_foldovers(flow).any()
    field, is_met = constrain_layer_field(
        to_two_way_field(flow), Constraints.from_point_pairs(np.float32([[[0.8, 0.8], [0.82, 0.8]]]))
    )
    assert is_met
    np.testing.assert_array_equal(decompose_field(field)[0][:70], flow[:70])


def create_domain(seed, aspect):
    return SplineDomain.from_density(np.random.default_rng(seed).random((6, 6)), 12, 48, aspect)


@given(seeds, st.floats(0.4, 2.5))
def test_sparse_and_dense_rows_recover_a_spline_from_its_weighted_points(seed, aspect):
    rng = np.random.default_rng(seed)
    domain = create_domain(seed, aspect)
    expected = domain.evaluate_field(rng.normal(0, 0.1, (12, 12, 2)))
    weights = rng.random((48, 48, 1)) * (rng.random((48, 48, 1)) > 0.2)
    targets = expected + (weights == 0)
    matches = Matches(get_pixel_grid(48).reshape(-1, 2), targets.reshape(-1, 2), weights.ravel())
    for objective in (
        Objective.from_matches(domain, matches),
        Objective.from_dense_rows(domain, build_target_rows(domain, targets) * weights),
    ):
        assert np.abs(domain.evaluate_field(objective.solve()) - expected)[2:-2, 2:-2].max() < 1e-3


@given(seeds, st.floats(0.4, 2.5), st.complex_numbers(max_magnitude=0.5))
def test_two_matches_extend_to_a_similarity(seed, aspect, slope):
    domain = create_domain(seed, aspect)
    displacements = slope * (get_pixel_grid(48) @ (domain.shape * (1, 1j)))
    expected = np.dstack([displacements.real, displacements.imag]) / domain.shape
    indices = [10, 35], [12, 40]
    objective = (
        Objective.from_matches(
            domain, Matches(get_pixel_grid(48)[indices], expected[indices], np.full(2, 100.0))
        )
        + penalties.build_bending_rows(domain, 1.0)
        + penalties.build_anisotropy_rows(domain, 1.0, 0.5)
    )
    control_points = objective.solve()
    assert np.abs(domain.evaluate_field(control_points) - expected).max() < 0.02
    assert penalties.measure_distortion(domain, control_points).max() < 0.02


@given(seeds, st.floats(0.4, 2.5), *[st.complex_numbers(max_magnitude=0.3)] * 2)
def test_two_matches_extend_to_an_affine_map_with_the_target_anisotropy(seed, aspect, slope, shear):
    domain = create_domain(seed, aspect)
    points = get_pixel_grid(48) @ (domain.shape * (1, 1j))
    displacements = slope * points + shear * points.conj()
    expected = np.dstack([displacements.real, displacements.imag]) / domain.shape
    target = penalties.measure_mean_anisotropy(domain, expected, np.ones((48, 48, 1)))
    assert target == pytest.approx(2 * shear, abs=1e-5)
    indices = [10, 35], [12, 40]
    matches = Matches(get_pixel_grid(48)[indices], expected[indices], np.full(2, 100.0))
    objective = (
        Objective.from_matches(domain, matches)
        + penalties.build_bending_rows(domain, 1.0)
        + penalties.build_anisotropy_rows(domain, 1.0, 0.5, target)
    )
    control_points = objective.solve()
    assert np.abs(domain.evaluate_field(control_points) - expected).max() < 0.02
    assert penalties.measure_distortion(domain, control_points, target).max() < 0.02


@pytest.mark.parametrize("degrees", [0, 30, 90, 120])
def test_straight_edge_rows_straighten_an_edge_and_nothing_else(degrees):
    domain = SplineDomain.from_density(np.ones((1, 1)), 24, 128, 1.0)
    tangent = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    normal = tangent[::-1] * (-1, 1)
    edge = np.clip((get_pixel_grid(256) - 0.5) @ normal * 128, -0.5, 0.5)[..., None].astype(np.float32)
    wave = 0.01 * np.sin(20 * (get_pixel_grid(128) - 0.5) @ tangent)[..., None] * (normal + tangent)
    edge_rows = penalties.build_straight_edge_rows(domain, [edge], [np.ones((128, 128, 1))])
    objective = Objective.from_dense_rows(domain, build_target_rows(domain, wave)) + edge_rows * 1e-2
    field = domain.evaluate_field(objective.solve())
    line = 0.5 + np.linspace(-0.2, 0.2, 40)[:, None] * tangent
    assert np.abs(sample_bilinear(field, line) @ normal).max() < 0.002
    assert np.abs(sample_bilinear(field, line) @ tangent).max() > 0.008
    assert np.abs(sample_bilinear(field, line + 0.25 * normal) @ normal).max() > 0.008


@given(st.floats(-1.6, 1.6), st.floats(0.6, 1.8), st.floats(0, 1))
def test_a_rotation_preserves_distances_at_every_time(angle, aspect, time):
    def create_box(box_angle):
        cos, sin = np.cos(box_angle), np.sin(box_angle)
        return PoseBox(np.full(2, 0.5), 0.2 * np.array([[cos, sin], [-sin, cos]]) / (aspect, 1))

    boxes = create_box(-angle / 2), create_box(angle / 2)
    field = map_field_to_canvas(
        np.zeros((8, 8, 2), np.float32), boxes, np.ones((8, 8, 1), np.float32), aspect, 64
    )
    start = boxes[0].to_canvas(get_pixel_grid(2).reshape(-1, 2))
    moved = track_points(Solution.from_field(field), start, time)
    distances = [np.linalg.norm((points - points[0]) * (aspect, 1), axis=1) for points in (start, moved)]
    np.testing.assert_allclose(*distances, rtol=0.015)


def test_rounding_matches_half_floats_at_any_magnitude():
    values = np.r_[np.linspace(0.5, 3, 9973), 1 + np.arange(8) / 2048, 0].astype(np.float32)
    expected = values.astype(np.float16).astype(np.float32)
    for scale in (1.0, -(2.0**-40), 2.0**40):
        assert np.array_equal(round_to_half_precision(values * scale), expected * scale)
