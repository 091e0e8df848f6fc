"""Lines, ellipses, rigid and locked regions: the warp that they give, their file, snapping and proposals."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from morphnode import GuidePair, Guides, Key, Morph, MorphError, make_ellipse, read_guides, write_guides
from morphnode.core.sampling import gaussian_blur, get_pixel_grid, resize_image
from morphnode.frame.fields import compose_field, decompose_field
from morphnode.frame.solution import Solution
from morphnode.frame.track import track_points
from morphnode.guides.constraints import Constraints
from morphnode.guides.curves import compute_curve_distances, compute_signed_distances, fit_affine
from morphnode.guides.shapes import sample_ellipse
from morphnode.guides.types import mirror_points
from morphnode.solve.alignment.foldovers import detect_foldovers
from morphnode.solve.alignment.guides import constrain_frame_field, constrain_layer_field
from morphnode.solve.settings import Settings

SEEDS = st.integers(0, 2**16)
PIXEL = 1 / 448
TIMES = (0.25, 0.5, 0.75, 1)
SQUARE = np.array([(0.3, 0.3), (0.6, 0.3), (0.6, 0.6), (0.3, 0.6)])
INSIDE_SQUARE = 0.3 + 0.3 * get_pixel_grid(15).reshape(-1, 2)
CORNERS = np.array([(20.0, 25), (60, 90), (105, 30)])
WHEEL = make_ellipse((62, 58), (36, 25), 0.3)
IMAGE_SIZE = 128


def make_random_field(seed, bend_amplitude=0.02):
    """Return a `TwoWayField` with curved motion paths, which bends every line."""
    knots = np.random.default_rng(seed).uniform(-1, 1, (6, 6, 4)).astype(np.float32)
    maps = gaussian_blur(resize_image(knots, 128), 0.04)
    return compose_field(0.025 * maps[..., :2], bend_amplitude * maps[..., 2:])


def constrain_field(field, *pairs):
    return constrain_layer_field(field, Constraints.from_guides(Guides(pairs)))


def measure_affine_error(field, points):
    """Return the largest distance of the tracked `points` from their best affine image, over `TIMES`."""
    paths = [track_points(Solution.from_field(field), points, time) for time in TIMES]
    return max(np.linalg.norm(fit_affine(points, path)(points) - path, axis=1).max() for path in paths)


@settings(max_examples=4)
@given(SEEDS)
def test_each_segment_of_a_polyline_stays_straight_and_its_corners_meet(seed):
    points_a = np.array([(0.2, 0.3), (0.4, 0.7), (0.8, 0.35)])
    points_b = points_a + np.array([(0, 0), (0.08, 0), (0, 0)])
    field = make_random_field(seed)
    constrained, is_met = constrain_field(field, GuidePair(points_a, points_b, shape="polyline"))
    assert is_met
    assert np.abs(track_points(Solution.from_field(constrained), points_a, 1) - points_b).max() < PIXEL / 2
    for index in (0, 1):
        segment = np.linspace(points_a[index], points_a[index + 1], 77)
        assert measure_affine_error(constrained, segment) < PIXEL / 2 < measure_affine_error(field, segment)


@settings(max_examples=4)
@given(SEEDS, st.booleans())
def test_an_ellipse_stays_an_ellipse_even_if_one_side_is_flipped(seed, is_flipped):
    points_a, points_b = make_ellipse((0.45, 0.5), (0.2, 0.12), 0.3), make_ellipse((0.5, 0.5), (0.16, 0.17))
    pair = GuidePair(points_a, mirror_points(points_b) if is_flipped else points_b, shape="ellipse")
    field, is_met = constrain_field(make_random_field(seed), pair)
    outline = sample_ellipse(points_a, 101)
    assert is_met
    assert measure_affine_error(field, outline) < PIXEL / 2
    tracked = track_points(Solution.from_field(field), outline, 1)
    assert compute_curve_distances(sample_ellipse(points_b, 200), tracked, closed=True).max() < PIXEL / 2


def make_noisy_flow():
    noise = np.random.default_rng(0).normal(0, 0.001, (128, 128, 2)).astype(np.float32)
    return make_random_field(1) + compose_field(noise, 0 * noise)


def test_a_line_stays_straight_between_its_samples_on_a_noisy_flow():
    line = np.array([(0.2, 0.3), (0.8, 0.45)])
    field, _ = constrain_field(make_noisy_flow(), GuidePair(line, line + 0.01, shape="polyline"))
    assert measure_affine_error(field, np.linspace(*line, 200)) < PIXEL


def test_a_rigid_region_moves_as_one_piece_even_on_a_noisy_flow():
    field = make_noisy_flow()
    pair = GuidePair(SQUARE, SQUARE + np.array([(0.03, 0), (0.03, 0), (0.05, 0.02), (0.03, 0)]), closed=True)
    assert measure_affine_error(constrain_field(field, pair)[0], INSIDE_SQUARE) > 2 * PIXEL
    constrained, is_met = constrain_field(field, replace(pair, rigid=True))
    assert is_met
    assert measure_affine_error(constrained, INSIDE_SQUARE) < PIXEL / 4


def test_a_rigid_region_whose_sides_are_mirror_images_is_reported():
    pair = GuidePair(SQUARE, mirror_points(SQUARE), closed=True, rigid=True)
    assert not constrain_field(make_random_field(0), pair)[1]


@pytest.mark.parametrize(
    ("later_pair", "is_satisfiable"),
    [
        (GuidePair([(0.72, 0.2), (0.72, 0.7)], [(0.76, 0.25), (0.76, 0.75)], shape="polyline"), True),
        (GuidePair((0.72, 0.45), (0.5, 0.45)), False),
        (GuidePair((0.45, 0.45), (0.55, 0.55)), False),
    ],
    ids=["beside", "pushed into it", "inside"],
)
def test_a_later_guide_leaves_a_locked_region_alone(later_pair, is_satisfiable):
    field = make_random_field(2)
    region = GuidePair(SQUARE, SQUARE + 0.01, shape="polyline", closed=True, locked=True)

    def track_region(constrained):
        solution = Solution.from_field(constrained)
        return np.array([track_points(solution, INSIDE_SQUARE, time) for time in TIMES])

    expected = track_region(constrain_field(field, region)[0])
    constrained, is_met = constrain_field(field, region, later_pair)
    assert is_met == is_satisfiable
    assert np.abs(track_region(constrained) - expected).max() < 1e-6
    assert not detect_foldovers(decompose_field(constrained)[0]).any()
    assert np.abs(track_region(constrain_field(field, later_pair, region)[0]) - expected).max() > PIXEL


def test_a_lock_holds_on_a_paper_field():
    region = GuidePair(SQUARE, SQUARE + 0.01, closed=True, locked=True)
    alone, with_later_pair = (
        constrain_frame_field(make_random_field(3, 0), Constraints.from_guides(Guides(pairs)))[0]
        for pairs in ([region], [region, GuidePair((0.75, 0.45), (0.75, 0.5))])
    )
    change = np.abs(with_later_pair - alone).max(axis=-1)
    assert change.max() > 0.02
    assert not change[compute_signed_distances(SQUARE, get_pixel_grid(128)) < 0].any()


def test_a_line_goes_whole_to_the_layer_under_most_of_it_and_a_lock_to_every_layer():
    line = np.array([(0.1, 0.1), (0.7, 0.1)])
    lock = GuidePair(SQUARE / 2, SQUARE / 2, closed=True, locked=True)
    guides = Constraints.from_guides(
        Guides([GuidePair(line, line, shape="polyline"), lock, GuidePair(line + 0.1, line + 0.1)])
    )
    by_layer = guides.split_by_layer((guides.point_pairs[:, 0, 0] > 0.6).astype(np.intp))
    assert by_layer[0].parts[0].point_pairs[[0, -1], 0] == pytest.approx(line)
    assert by_layer[1].parts[0].locked_outline is not None
    assert by_layer[1].point_pairs[:, 0, 1] == pytest.approx(0.2)


def test_a_region_that_the_crop_cuts_stays_rigid():
    points = make_ellipse((0.95, 0.5), (0.2, 0.15))
    pair = GuidePair(points, points + np.array([0, 0.03]), shape="ellipse", rigid=True, timing=1)
    guides = Settings().with_guides(Guides([pair])).guides
    field, is_met = constrain_layer_field(make_random_field(4), guides)
    assert is_met and guides.point_pairs.max() < 1.03
    assert measure_affine_error(field, (0.82, 0.42) + 0.14 * get_pixel_grid(8).reshape(-1, 2)) < PIXEL / 4


def test_the_file_keeps_shapes_regions_and_the_order_that_a_lock_needs(tmp_path):
    cut_wheel = make_ellipse((120, 60), (30, 20))
    pairs = [
        GuidePair(CORNERS, CORNERS + 1, shape="polyline", closed=True, locked=True),
        GuidePair((5, 6), (7, 8)),
        GuidePair(cut_wheel, cut_wheel - 2, shape="ellipse", rigid=True, keys=[Key(3, "a", cut_wheel + 1)]),
    ]
    write_guides(tmp_path / "guides.json", Guides(pairs))
    read_pairs = read_guides(tmp_path / "guides.json", (128, 128), (128, 128)).pairs
    for actual, expected in zip(read_pairs, pairs, strict=True):
        for name in ("shape", "closed", "rigid", "locked"):
            assert getattr(actual, name) == getattr(expected, name)
        assert actual.get_points("b") == pytest.approx(expected.get_points("b"))
    assert read_pairs[2].keys[0].points == pytest.approx(cut_wheel + 1)


def read_curve(tmp_path, **members):
    line = [[0, 0], [9, 9]]
    (tmp_path / "g.json").write_text(json.dumps({"version": 3, "curves": [{"a": line, "b": line} | members]}))
    return read_guides(tmp_path / "g.json", (128, 128), (128, 128)).pairs[0]


def test_the_file_takes_an_ellipse_by_its_center_radii_and_angle(tmp_path):
    ellipse = {"center": [50, 60], "radii": [20, 10]}
    pair = read_curve(tmp_path, shape="ellipse", a=ellipse, b=ellipse | {"angle": 90})
    assert pair.a == pytest.approx(np.array([(70, 60), (50, 70), (30, 60), (50, 50)]))
    assert pair.b == pytest.approx(np.array([(50, 80), (40, 60), (50, 40), (60, 60)]))


@pytest.mark.parametrize(
    ("members", "message_pattern"),
    [
        ({"shape": "circle"}, "'curves 1.shape' must be one of curve, polyline, ellipse"),
        ({"shape": "ellipse"}, "'curves 1' is invalid: an ellipse must have 4 points"),
        ({"shape": "polyline", "b": [[0, 0], [1, 1], [2, 2]]}, "not 2 in A and 3 in B"),
        (
            {"shape": "ellipse", "a": {"center": [5, 5], "radii": [0, 1]}},
            "'curves 1.a.radii' must be above 0",
        ),
        ({"shape": "polyline", "a": [[0, 0], [900, 0]]}, "outside A"),
        ({"rigid": True}, "must be closed"),
        ({"order": 0}, "'curves 1.order' must be an integer"),
    ],
)
def test_an_invalid_shape_is_refused_by_name(tmp_path, members, message_pattern):
    with pytest.raises(MorphError, match=message_pattern):
        read_curve(tmp_path, **members)


def render_polygon(polygon):
    """Return a noisy image of a light `polygon`, which is in pixels."""
    distances = compute_signed_distances(polygon, get_pixel_grid(IMAGE_SIZE) * IMAGE_SIZE)
    noise = np.random.default_rng(0).normal(0, 0.01, (IMAGE_SIZE, IMAGE_SIZE, 3))
    return (0.3 + 0.2 * np.clip(0.5 - distances, 0, 1)[..., None] + noise).astype(np.float32)


def make_shifted_morph(polygon, shift, matched_shift):
    """B shows `polygon` moved by `shift` pixels, and the solution moves A by `matched_shift`."""
    halfway = np.full((16, 16, 2), np.divide(matched_shift, 2 * IMAGE_SIZE), np.float32)
    solution = Solution.from_field(compose_field(halfway, 0 * halfway))
    return Morph(solution, render_polygon(polygon), render_polygon(polygon + shift))


@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize(("shape", "points"), [("ellipse", WHEEL), ("polyline", CORNERS)])
def test_a_rough_shape_snaps_to_its_edge_and_so_does_its_proposed_partner(shape, points, side):
    outline = GuidePair(points, points, shape=shape).compute_outline("a")
    shifts = {"a": np.zeros(2), "b": np.array([14, 3])}
    morph = make_shifted_morph(outline, shifts["b"], (12.5, 4))
    rough_points = points + shifts[side] + np.random.default_rng(1).uniform(-4, 4, points.shape)
    unsnapped = morph.propose_guide(rough_points, side, shape=shape, closed=True)
    assert unsnapped.b - unsnapped.a == pytest.approx(np.tile((12.5, 4), (len(points), 1)), abs=0.01)
    pair = morph.propose_guide(rough_points, side, shape=shape, closed=True, snap_radius=8)
    for name, shift in shifts.items():
        assert compute_curve_distances(outline + shift, pair.compute_outline(name), closed=True).max() < 0.6


def test_a_proposed_partner_does_not_jump_to_a_distant_edge():
    morph = make_shifted_morph(SQUARE * IMAGE_SIZE, (0, 7), (0, 0))
    top_edge = SQUARE[:2] * IMAGE_SIZE
    pair = morph.propose_guide(top_edge + np.array([0, 5]), shape="polyline", snap_radius=8)
    assert pair.a[:, 1] == pytest.approx(top_edge[:, 1], abs=0.5)
    assert pair.b[:, 1] == pytest.approx(top_edge[:, 1], abs=2)


def test_a_line_with_no_edge_in_range_stays_where_it_is():
    flat_image = np.full((IMAGE_SIZE, IMAGE_SIZE, 3), 0.3, np.float32)
    morph = Morph(Solution.create_dissolve(), flat_image, flat_image)
    pair = morph.propose_guide(CORNERS[:2], shape="polyline", snap_radius=8)
    assert pair.a == pytest.approx(CORNERS[:2], abs=0.01)
