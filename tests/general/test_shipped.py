"""What the shipped model does on images whose ground truth is known."""

import cv2
import numpy as np
import pytest
from skimage import data

from morphnode import Morph
from morphnode.core.color import srgb_to_linear, to_display
from morphnode.core.sampling import get_pixel_grid
from morphnode_engine.evaluation.metrics import (
    compute_fold_fraction,
    compute_ghost_fraction,
    compute_midpoint_iou,
)

SIZE = 448


def decode_photo(code_values):
    return srgb_to_linear(
        cv2.resize(code_values, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / np.float32(255)
    )


FACE = decode_photo(data.astronaut()[10:250, 105:345])
CAT = decode_photo(data.chelsea()[:, 90:390])
CUP = decode_photo(data.coffee())


def draw_polygon(color, *vertices):
    mask = cv2.fillPoly(np.zeros((256, 256), np.uint8), np.int32([vertices]), 255, cv2.LINE_AA)
    return mask[..., None] * np.float32([*color, 1]) / 255


DIAMOND = draw_polygon((0.8, 0.2, 0.1), (110, 30), (200, 120), (110, 210), (20, 120))
SQUARE = draw_polygon((0.1, 0.3, 0.8), (80, 70), (220, 70), (220, 210), (80, 210))


def test_a_known_warp_is_found_to_a_fraction_of_a_pixel_in_other_colors(model):
    def map_to_source(points):
        return points + 9 * np.sin(points[..., ::-1] / 70) + (12, -8)

    source_points = (map_to_source(get_pixel_grid(SIZE) * SIZE) - 0.5).astype(np.float32)
    b = 0.7 * cv2.remap(CAT, source_points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)[..., ::-1]
    points_b = (0.15 + 0.7 * get_pixel_grid(8)).reshape(-1, 2) * SIZE
    tracked = model.solve(CAT, b).track(map_to_source(points_b), 1)
    assert np.median(np.linalg.norm(tracked - points_b, axis=1)) < 0.7


@pytest.mark.parametrize("on_white", [False, True])
def test_outlines_align_without_foldovers(model, on_white):
    a, b = (image + on_white * (1 - image[..., 3:]) for image in (DIAMOND, SQUARE))
    morph = model.solve(a, b)
    assert compute_midpoint_iou(morph) > 0.95
    assert compute_fold_fraction(morph, (256, 256)) == 0


@pytest.mark.parametrize("stiffness", [0.5, 1])
def test_a_part_that_one_image_lacks_grows_opaque(model, stiffness):
    # A flat fill would be morphed as a graphic, which has no arrival times.
    square = SQUARE[..., 3:] * np.dstack([cv2.resize(CAT, (256, 256)), np.ones((256, 256), np.float32)])
    square_with_hole = square.copy()
    square_with_hole[105:175, 115:185] = 0
    morph = model.solve(square_with_hole, square, stiffness=stiffness)
    plain_blend = Morph(
        morph.solution.replace_in_layers(correction=None, arrival_map=None), square_with_hole, square
    )
    assert compute_ghost_fraction(morph) < 0.7 * compute_ghost_fraction(plain_blend)
    areas = [morph.frame(time)[..., 3].sum() for time in np.linspace(0, 1, 9)]
    assert np.diff(areas).min() > -0.01 * areas[0]


def test_the_midpoint_keeps_more_contrast_and_the_same_brightness(model):
    morph = model.solve(FACE, CUP)
    with_generator, without_generator = (
        to_display(morph.frame(0.5, generator=strength))[..., :3] for strength in (1, 0)
    )
    detail_on, detail_off = (
        (frame - cv2.GaussianBlur(frame, (0, 0), 3)).std() for frame in (with_generator, without_generator)
    )
    assert detail_on > 1.1 * detail_off
    assert with_generator.mean() == pytest.approx(without_generator.mean(), abs=0.015)


def create_uniform_image(*color):
    return np.tile(np.float32(color), (20, 30, 1))


def test_the_linear_mix_adds_light(model):
    a, b = create_uniform_image(0.8, 0, 0), create_uniform_image(0, 0, 0.4)
    frame = model.solve(a, b, mix="linear").frame(0.25)
    assert np.abs(frame - (0.6, 0, 0.1, 1)).max() < 2e-3


def test_halfway_from_black_to_white_is_a_middle_gray(model):
    frame = model.solve(create_uniform_image(0, 0, 0), create_uniform_image(1, 1, 1)).frame(0.5)
    code_values = 255 * to_display(frame)[..., :3]
    assert 110 < code_values.min() <= code_values.max() < 140


def test_bright_and_negative_values_mix_between_their_ends(model):
    a, b = create_uniform_image(100, -0.04, -0.01), create_uniform_image(400, -0.16, 0.09)
    frame = model.solve(a, b).frame(0.5)
    np.testing.assert_allclose(frame, create_uniform_image(225, -0.09, 0.01, 1), rtol=0.01)


def test_emission_with_no_alpha_mixes_in_linear_light(model):
    frame = model.solve(create_uniform_image(1, 0.5, 0, 0), create_uniform_image(0.1, 0.1, 0.1, 1)).frame(0.1)
    assert np.abs(frame - (0.91, 0.46, 0.01, 0.1)).max() < 0.02


def test_a_guide_is_met_and_moves_its_neighbors(model):
    point = np.array([[200.0, 220]])
    offset = np.array([24, 0])
    neighbors = point + np.array([[-12, 0], [12, 0], [0, 12], [0, -12]])
    unguided = model.solve(FACE, CAT)
    expected = unguided.track(point, 1) + offset
    guided = model.solve(FACE, CAT, guides=np.stack([point, expected], axis=1))
    assert np.abs(guided.track(point, 1) - expected).max() < 1
    neighbor_offsets = guided.track(neighbors, 1) - unguided.track(neighbors, 1)
    assert np.linalg.norm(neighbor_offsets - offset, axis=1).max() < 12
    np.testing.assert_array_equal(
        model.solve(FACE, CAT).solution.top_layer.field, unguided.solution.top_layer.field
    )


def test_even_pace_evens_the_steps(model):
    def measure_unevenness(**options):
        morph = model.solve(0.05 * FACE[::4, ::4], CAT[::4, ::4], **options)
        frames = to_display(np.stack([morph.frame(time) for time in np.linspace(0, 1, 13)]))
        steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3))
        return steps.max() / steps.min()

    assert measure_unevenness(even_pace=True) < 1.3 < 1.4 < measure_unevenness()


PHOTOGRAPHS = [
    ("chelsea", "coffee"),
    pytest.param(("astronaut", "chelsea"), marks=pytest.mark.exhaustive),
    pytest.param(("coffee", "rocket"), marks=pytest.mark.exhaustive),
]


@pytest.mark.parametrize("names", PHOTOGRAPHS, ids=" to ".join)
def test_rounding_a_plate_to_half_floats_keeps_the_warp(model, names):
    code_values = (
        cv2.resize(getattr(data, name)(), (1920, 1080), interpolation=cv2.INTER_CUBIC) for name in names
    )
    pair = [srgb_to_linear(image / np.float32(255)) for image in code_values]
    points = get_pixel_grid(32).reshape(-1, 2) * (1920, 1080)
    morphs = [model.solve(*(plate.astype(dtype) for plate in pair)) for dtype in (np.float32, np.float16)]
    exact, rounded = (morph.track(points, 0.5) for morph in morphs)
    assert len(morphs[0].solution.layers) == len(morphs[1].solution.layers)
    assert morphs[0].mattes is None or np.abs(np.subtract(*(morph.mattes for morph in morphs))).mean() < 1e-3
    assert np.linalg.norm(exact - points, axis=1).mean() > 5
    assert np.linalg.norm(exact - rounded, axis=1).mean() < 0.25
