"""`Placement`: the geometry of a crop, and all that must follow it."""

from dataclasses import replace

import numpy as np
import pytest
from crop_images import make_coordinate_image
from hypothesis import given
from hypothesis import strategies as st

from morphnode import GuidePair, Guides, Morph, MorphError, Placement, SubjectClick
from morphnode.core.placement import transform_points
from morphnode.frame.solution import Solution
from morphnode.render.guide_conversion import CROPPED_GUIDE_WARNING, apply_guides, list_guide_warnings
from morphnode.render.placing import record_placements
from morphnode.render.plates import Plate
from morphnode.solve.settings import Settings

SIZES = st.tuples(st.integers(24, 90), st.integers(24, 90))
FRACTIONS = st.floats(0, 1)
PLACEMENTS = st.builds(
    Placement, st.tuples(FRACTIONS, FRACTIONS), st.floats(1, 3), st.just(0.0) | st.floats(-np.pi, np.pi)
)
CORNERS = [(0, 0), (1, 0), (1, 1), (0, 1)]


@given(PLACEMENTS, SIZES, SIZES)
def test_the_window_is_an_undistorted_rectangle_inside_the_image(placement, image_size, canvas_size):
    corners = transform_points(placement.compute_matrix(image_size, canvas_size), CORNERS)
    assert np.abs(corners - 0.5).max() <= 0.5 + 1e-9
    top_edge, left_edge = ((corners[index] - corners[0]) * image_size @ (1, 1j) for index in (1, 3))
    assert left_edge / top_edge == pytest.approx(1j * canvas_size[1] / canvas_size[0])
    assert top_edge / abs(top_edge) == pytest.approx(np.exp(1j * placement.roll))


@given(PLACEMENTS, SIZES, SIZES, st.booleans())
def test_points_and_masks_follow_the_pixels(placement, image_size, canvas_size, is_mirrored):
    image = make_coordinate_image(*image_size)
    plate = Plate.from_image(image, "B", canvas_size, placement=placement).with_mirroring(is_mirrored)
    assert plate.opaque and plate.is_mirrored == is_mirrored
    x, y = canvas_size[0] // 3, canvas_size[1] // 2 + 3
    expected = transform_points(plate.to_source, np.divide((x + 0.5, y + 0.5), canvas_size)) * image_size
    assert plate.pixels[y, x, :2] * image_size == pytest.approx(expected, abs=0.15)
    assert plate.to_canvas(expected) * canvas_size == pytest.approx((x + 0.5, y + 0.5))
    assert np.allclose(plate.resample_mask(image[..., 1], "The mask"), plate.pixels[..., 1], atol=2e-3)


def test_a_crop_at_the_image_scale_copies_pixels_and_the_gain_leaves_alpha():
    image = np.random.default_rng(0).random((90, 30, 4), np.float32)
    plate = Plate.from_image(image, "B", (30, 20), placement=Placement((0.5, 0), gain=(2, 1, 0.5)))
    assert np.allclose(plate.pixels, image[:20] * (2, 1, 0.5, 1), atol=1e-6)


def test_a_rotated_reduction_does_not_alias():
    stripes = np.tile(np.float32([0, 1])[None, :, None], (400, 200, 3))
    plate = Plate.from_image(stripes, "A", (70, 70), placement=Placement(roll=0.2))
    assert plate.pixels[2:-2, 2:-2, :3] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_solution_restores_both_crops_and_its_st_maps_address_the_whole_image(is_mirrored):
    a, b = make_coordinate_image(60, 60), make_coordinate_image(40, 120)
    plate_a = Plate.from_image(a, "A", (60, 30), placement=Placement((0.5, 0.9)))
    plate_b = Plate.from_image(b, "B", (60, 30), placement=Placement((0.4, 0.2), zoom=1.5, roll=0.3))
    plate_b = plate_b.with_mirroring(is_mirrored)
    morph = Morph(record_placements(Solution.create_dissolve(), plate_a, plate_b), a, b)
    assert np.array_equal(morph.frame(0), plate_a.pixels)
    assert np.array_equal(morph.frame(1), plate_b.pixels)
    st_map = morph.passes(0.5)["st_b"]
    assert np.abs(np.dstack([st_map[..., 0], 1 - st_map[..., 1]]) - plate_b.pixels[..., :2]).max() < 2e-3
    assert Morph(morph.solution, make_coordinate_image(120, 120), b).size == (120, 60)


def test_a_solution_restores_the_fit():
    a, b = make_coordinate_image(60, 30), make_coordinate_image(30, 30)
    plates = Plate.from_image(a, "A"), Plate.from_image(b, "B", (60, 30), "fit")
    morph = Morph(record_placements(Solution.create_dissolve(), *plates), a, b)
    assert np.array_equal(morph.frame(1), plates[1].pixels)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_guide_inside_its_image_is_never_refused(as_array):
    a = Plate.from_image(make_coordinate_image(100, 50), "A")
    b = Plate.from_image(make_coordinate_image(100, 400), "B", a.size, placement=Placement((0.5, 0)))

    def create_guides(*point_pairs):
        pairs = [GuidePair(*points) for points in point_pairs]
        return np.array(point_pairs) if as_array else Guides(pairs, [SubjectClick("b", (50, 390))])

    kept, cropped = [(20, 10), (30, 40)], [(50, 45), (50, 395)]
    settings = apply_guides(Settings(), a, b, create_guides(kept, cropped))
    assert np.allclose(settings.guides.point_pairs, [[(0.2, 0.2), (0.3, 0.8)]])
    assert not settings.clicks
    assert list_guide_warnings(a, b, create_guides(kept, cropped)) == (CROPPED_GUIDE_WARNING,)
    assert not list_guide_warnings(a, b, create_guides(kept))
    with pytest.raises(MorphError, match=r"\(50, 900\) lies far outside B, which is 100x400"):
        apply_guides(Settings(), a, b, create_guides([(50, 45), (50, 900)]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"center": (0.5, 120)}, "center must be two numbers from 0 to 1"),
        ({"center": "top"}, "center must be two numbers"),
        ({"center": (0.5, np.nan)}, "center must be two numbers"),
        ({"zoom": 0.5}, "zoom must be"),
        ({"roll": np.inf}, "roll must be"),
        ({"gain": (1, 1)}, "gain must be three"),
    ],
)
def test_invalid_values_are_refused(changes, message):
    with pytest.raises(MorphError, match=message):
        replace(Placement(), **changes)


def test_only_fill_has_a_crop():
    with pytest.raises(MorphError, match="Only the fit fill has a crop"):
        Plate.from_image(make_coordinate_image(9, 9), "A", (9, 5), "fit", placement=Placement((0.5, 0)))
