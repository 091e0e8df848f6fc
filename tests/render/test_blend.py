"""The formula of a weighted blend and the composition of its warps, on solutions with known answers."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode import MorphError
from morphnode.core.sampling import get_pixel_grid
from morphnode.core.steps import run_steps
from morphnode.frame.weighted_blend import BlendSolution
from morphnode.render.blend import Blend
from morphnode.render.plates import Plate
from morphnode.solve.groupwise import compute_warps, fit_warp

SIZE = (96, 64)
ASPECT = 1.5
GRID = get_pixel_grid(64)
OPAQUE = np.ones((64, 64, 1), np.float32)
TEMPLATE_POINTS = np.array([[0.5, 0.5], [0.42, 0.4], [0.57, 0.62]])
# Each takes points of the template to points of one input.
DEFORMATIONS = (
    lambda points: np.add(points, (0.1, -0.05)),
    lambda points: 0.5 + (points - 0.5) * (1.3, 0.8),
    lambda points: points + 0.05 * np.sin(5 * points[..., ::-1]),
)
positive_weights = st.lists(st.floats(0, 10), min_size=3, max_size=3).filter(any)


def create_blend(images, deformations, has_border_detail=False, perceptual=True):
    plates = [Plate.from_image(image, "The image") for image in images]
    warps = tuple(fit_warp(deform(GRID).astype(np.float32), OPAQUE, ASPECT) for deform in deformations)
    solution = BlendSolution(warps, (has_border_detail,) * len(warps), ASPECT, perceptual)
    return Blend(solution, plates.__getitem__, SIZE)


def draw_flat_image(value):
    return np.full((*SIZE[::-1], 3), value, np.float32)


def draw_spot(center):
    """Return a Gaussian of peak 1 on black, at `center` in canvas units."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    spot = np.exp(-((x - center[0] * SIZE[0]) ** 2 + (y - center[1] * SIZE[1]) ** 2) / 18)
    return cv2.cvtColor(spot.astype(np.float32), cv2.COLOR_GRAY2RGB)


def rotate_points(points, degrees):
    rotated = ((points - 0.5) @ (ASPECT, 1j)) * np.exp(1j * np.radians(degrees))
    return 0.5 + np.stack([rotated.real / ASPECT, rotated.imag], axis=-1)


@pytest.fixture(scope="module")
def spots():
    return create_blend([draw_spot(deform(TEMPLATE_POINTS[1])) for deform in DEFORMATIONS], DEFORMATIONS)


@given(positive_weights)
def test_corresponding_points_meet_at_their_weighted_mean(spots, weights):
    sources = np.array([deform(TEMPLATE_POINTS) * SIZE for deform in DEFORMATIONS])
    expected = np.average(sources, 0, np.divide(weights, max(weights)))
    for index, points in enumerate(sources):
        assert spots.track_points(index, points, weights) == pytest.approx(expected, abs=0.1)


def test_three_spots_become_one_at_their_weighted_mean(spots):
    frame = spots.render_frame([1, 1, 2])
    expected = draw_spot(np.average([deform(TEMPLATE_POINTS[1]) for deform in DEFORMATIONS], 0, [1, 1, 2]))
    assert np.abs(frame[..., :3] - expected).max() < 0.06
    assert (frame[..., 3] == 1).all()


def test_a_single_weight_gives_its_input_exactly_and_a_dominant_one_nearly():
    images = np.random.default_rng(0).random((3, *SIZE[::-1], 4), np.float32) * np.float32([50, 1, 1, 1])
    blend = create_blend(images, DEFORMATIONS, has_border_detail=True)
    for image, weights in zip(images, np.eye(3), strict=True):
        assert np.array_equal(blend.render_frame(7 * weights), image)
        assert np.abs(blend.render_frame(weights + 1e-6) - image).mean() < 1e-3


@pytest.mark.parametrize(("perceptual", "expected"), [(True, 0.65**2), (False, 0.565)])
def test_colors_mix_by_the_normalized_weights(perceptual, expected):
    blend = create_blend(map(draw_flat_image, (0.01, 0.25, 1.0)), DEFORMATIONS, perceptual=perceptual)
    for weights in ([1, 1, 2], np.array([0.25, 0.25, 0.5]), (5e307, 5e307, 1e308)):
        assert blend.render_frame(weights)[..., :3] == pytest.approx(expected, abs=1e-5)


def test_an_input_has_no_weight_outside_its_frame():
    shifts = [lambda points: points - (0.2, 0), lambda points: np.add(points, (0.2, 0))]
    blend = create_blend(map(draw_flat_image, (0, 1)), shifts, has_border_detail=True, perceptual=False)
    row = blend.render_frame()[32, :, 0]
    assert row[[5, 48, 90]] == pytest.approx([1, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("weight", [0.1, 0.5, 0.8])
def test_inputs_that_are_a_half_turn_apart_keep_their_size(weight):
    turns = [lambda points: rotate_points(points, -90), lambda points: rotate_points(points, 90)]
    blend = create_blend([draw_flat_image(0)] * 2, turns)
    first, second = (
        blend.track_points(index, turn(TEMPLATE_POINTS) * SIZE, [1 - weight, weight])
        for index, turn in enumerate(turns)
    )
    assert first == pytest.approx(second, abs=0.1)
    expected_distances = np.linalg.norm((TEMPLATE_POINTS - 0.5) * SIZE, axis=1)
    assert np.linalg.norm(first - np.divide(SIZE, 2), axis=1) == pytest.approx(expected_distances, abs=0.1)


def test_the_fields_of_pairs_compose_to_one_shape():
    """Each field has its own halfway grid, on which the reference is displaced differently."""
    fields = []
    for index, deform in enumerate(DEFORMATIONS):
        reference_points = GRID + 0.03 * np.cos(3 * GRID + index)
        fields.append(np.dstack([2 * (reference_points - GRID), 2 * (deform(reference_points) - GRID)]))
    warps = run_steps(compute_warps([field.astype(np.float32) for field in fields], OPAQUE, ASPECT))
    plate = Plate.from_image(draw_flat_image(0), "The image")
    blend = Blend(BlendSolution(tuple(warps), (False,) * 4, ASPECT), lambda _: plate, SIZE)
    sources = np.array([TEMPLATE_POINTS, *(deform(TEMPLATE_POINTS) for deform in DEFORMATIONS)]) * SIZE
    for index, points in enumerate(sources):
        expected = np.average(sources, 0, [1, 2, 3, 4])
        assert blend.track_points(index, points, [1, 2, 3, 4]) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -0.5, 1], "A weight must be a finite number of 0 or more, not -0.5."),
        ([1, np.nan, 1], "A weight must be a finite number of 0 or more, not nan."),
        ([1, np.inf, 1], "A weight must be a finite number of 0 or more, not inf."),
        ([0, 0, 0], "At least one weight must be greater than 0."),
        ([1, 1], "There must be one weight for each of the 3 images, not 2."),
        (0.5, "The weights must be a sequence of 3 numbers."),
        (["a", "b", "c"], "The weights must be a sequence of 3 numbers."),
    ],
)
def test_invalid_weights_get_one_sentence(spots, weights, message):
    with pytest.raises(MorphError) as error:
        spots.render_frame(weights)
    assert str(error.value) == message
