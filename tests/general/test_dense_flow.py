"""Kinds of shot of one scene, whose frames between the two images are known."""

import cv2
import numpy as np
import pytest
from skimage import data
from synthetic_shots import (
    CAT,
    FACE,
    HEIGHT,
    WIDTH,
    composite_images,
    crop_workshop,
    decode_srgb,
    draw_cutout,
)

from morphnode.core.color import to_display

CAFE = decode_srgb(data.coffee())
ROWS, COLUMNS = np.indices((HEIGHT, WIDTH), np.float32)
WHOLE_FRAME = np.ones((HEIGHT, WIDTH), bool)


def crop_cafe(left=0):
    return CAFE[40 : 40 + HEIGHT, round(left) : round(left) + WIDTH]


def composite_subjects(background, *subjects):
    return composite_images(*subjects, background), sum(subject[..., 3] for subject in subjects) > 0.99


def render_exit(time):
    return composite_subjects(crop_workshop(60), draw_cutout(CAT, 370 + 100 * time, 170, 90))


def render_zoom(time):
    return composite_subjects(crop_workshop(60), draw_cutout(CAT, 240, 240 - 80 * time, 220 - 130 * time))


def render_two_subjects(time):
    subjects = draw_cutout(FACE, 110 + 48 * time, 170, 75), draw_cutout(CAT, 370 - 48 * time, 160, 85)
    return composite_images(*subjects, crop_cafe()), WHOLE_FRAME


def render_tiles(time):
    x, y = COLUMNS - 110 - 28 * time, ROWS - 80
    is_wall = (x >= 0) & (x < 246) & (y >= 0) & (y < 186)
    is_tile = (x % 20 >= 6) & (y % 20 >= 6)
    wall = np.where(is_tile[..., None], np.float32([0.05, 0.2, 0.4, 1]), np.float32([0.7, 0.7, 0.6, 1]))
    return np.where(is_wall[..., None], wall, crop_cafe()), is_wall


def render_railing(time):
    is_rail = (((COLUMNS + 20 * time) % 52 < 10) | (abs(ROWS - 150) < 4)) & (ROWS > 110)
    return np.where(is_rail[..., None], np.float32([0.02, 0.1, 0.3, 1]), crop_cafe(4 * time)), ROWS > 110


def render_opening(time):
    """A slit opens like a mouth, and reveals stripes that are fixed to its upper edge."""
    depth = ROWS - 150
    drop = 20 * time * np.clip(1 - ((COLUMNS - 240) / (70 + depth.clip(0))) ** 2, 0, 1) * (depth >= 0)
    image = cv2.remap(decode_srgb(data.chelsea(), (WIDTH, HEIGHT)), COLUMNS, ROWS - drop, cv2.INTER_CUBIC)
    is_stripe = (depth < 13) & (COLUMNS % 14 > 2)
    stripes = np.where(is_stripe[..., None], np.float32([0.8, 0.8, 0.7, 1]), np.float32([0.03, 0, 0, 1]))
    alpha = (np.clip(drop - depth, 0, 1) * (depth >= 0))[..., None]
    return image.clip(0) * (1 - alpha) + stripes * alpha, (abs(COLUMNS - 240) < 70) & (abs(depth - 10) < 25)


def compute_error(frame, expected):
    return 255 * np.abs(to_display(frame) - to_display(expected))[..., :3].mean(axis=-1)


@pytest.mark.parametrize(
    "render", [render_exit, render_zoom, render_two_subjects, render_tiles, render_railing, render_opening]
)
def test_frames_match_the_ground_truth_across_occlusions(model, render):
    morph = model.solve(render(0)[0], render(1)[0])
    assert morph.diagnostics.strategy == "dense_flow"
    for time in (0.25, 0.5, 0.75):
        expected, region = render(time)
        assert compute_error(morph.frame(time), expected)[region].mean() < 5


def test_a_change_of_exposure_and_a_moving_shadow_are_not_motion(model):
    def render_shot(shadow_row, gain, x):
        shadow = np.interp(ROWS, (shadow_row, shadow_row + 60), (0.05, 1))[..., None] * gain
        image = composite_images(draw_cutout(FACE, x, 270, 30), crop_cafe())
        return np.float32(np.dstack([image[..., :3] * shadow, image[..., 3]]))

    morph = model.solve(render_shot(20, (1, 1, 1), 80), render_shot(150, (0.5, 0.45, 0.35), 104))
    points = np.mgrid[180:470:10, 10:310:10].reshape(2, -1).T.astype(float)
    assert np.quantile(np.linalg.norm(morph.track(points, 1) - points, axis=1), 0.99) < 1.5
    np.testing.assert_allclose(morph.track([(80, 270)], 1), [(104, 270)], atol=1)


@pytest.mark.exhaustive
def test_a_camera_roll_keeps_the_scale_of_the_scene(model):
    def render_shot(angle):
        transform = cv2.getRotationMatrix2D((369.5, 249.5), angle, 1.2) - [(0, 0, 130), (0, 0, 90)]
        return cv2.warpAffine(decode_srgb(data.stereo_motorcycle()[1]), transform, (WIDTH, HEIGHT))

    midpoint = model.solve(render_shot(-12), render_shot(12)).frame(0.5)
    assert compute_error(midpoint, render_shot(0))[40:-40, 40:-40].mean() < 3


def test_one_layer_on_request_is_symmetric_follows_a_guide_and_marks_an_unmatched_part(model):
    a = composite_images(draw_cutout(CAT, 160, 170, 80), crop_cafe())
    b = composite_images(draw_cutout(CAT, 168, 166, 80), crop_cafe()).copy()
    b[60:110, 380:430] = (0, 0.6, 0.1, 1)
    morph, swapped = model.solve(a, b, layers=1), model.solve(b, a, layers=1)
    assert morph.diagnostics.strategy == "dense_flow" and len(morph.solution.layers) == 1
    np.testing.assert_allclose(morph.track([(160, 170)], 1), [(168, 166)], atol=0.3)
    assert compute_error(swapped.frame(0.7), morph.frame(0.3)).mean() < 0.05
    confidence = morph.passes(0.5)["confidence"]
    assert confidence[75:95, 395:415].mean() < 0.3 < 0.9 < confidence[130:210, 130:200].mean()

    guided = model.solve(a, b, layers=1, guides=np.array([[[400, 260], [410, 264]]]))
    np.testing.assert_allclose(guided.track([(400, 260), (160, 170)], 1), [(410, 264), (168, 166)], atol=1)
