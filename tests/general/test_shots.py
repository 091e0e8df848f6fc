"""Kinds of shot whose ground truth is known, and the strategy that each must get."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data
from synthetic_shots import (
    CAT,
    FACE,
    GRAVEL,
    HEIGHT,
    LAWN,
    SKY,
    WIDTH,
    composite_images,
    crop_workshop,
    decode_srgb,
    draw_cutout,
    draw_text,
)

from morphnode import Guides, Morph, SubjectClick
from morphnode.core.color import to_display
from morphnode.core.morphology import compute_iou


def to_code_values(image):
    return 255 * to_display(image)[..., :3]


def compute_error(frame, expected):
    return np.abs(to_code_values(frame) - to_code_values(expected)).mean(axis=-1)


def track_displacements(morph, *points):
    return morph.track(points, 1) - points


def compute_min_matte_iou(morph, cutouts):
    return min(
        compute_iou(matte, cutout[..., 3]) for matte, cutout in zip(morph.mattes, cutouts, strict=True)
    )


@pytest.fixture(scope="module")
def portraits(model):
    """Different subjects over different backgrounds: the morph, and the two cutouts."""
    subjects = draw_cutout(FACE, 200, 160, 110), draw_cutout(CAT, 270, 150, 125)
    return model.solve(composite_images(subjects[0], GRAVEL), composite_images(subjects[1], LAWN)), subjects


def test_subjects_are_segmented_and_stay_opaque_over_a_static_background(portraits):
    morph, subjects = portraits
    assert compute_min_matte_iou(morph, subjects) > 0.93
    assert morph.diagnostics.strategy == "subjects"
    matte = morph.passes(0.5)["matte"]
    assert (matte[matte > 0.1] < 0.9).mean() < 0.06
    assert not track_displacements(morph, (20, 20), (450, 300)).any()
    assert track_displacements(morph, (200, 160))[0, 0] > 40
    dissolve = ((np.sqrt(GRAVEL) + np.sqrt(LAWN)) / 2) ** 2
    assert compute_error(morph.frame(0.5), dissolve)[:, np.r_[:80, 410:WIDTH]].max() < 1


def test_the_ends_are_exact_and_frame_differences_are_even(portraits):
    morph, subjects = portraits
    assert np.array_equal(morph.frame(0), composite_images(subjects[0], GRAVEL))
    assert compute_error(morph.frame(1e-4), morph.frame(0)).mean() < 0.1
    assert compute_error(morph.frame(1 - 1e-4), morph.frame(1)).mean() < 0.1
    frames = [to_code_values(morph.frame(time)) for time in np.linspace(0, 1, 25)]
    steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3))
    assert steps.max() < 2 * np.median(steps)


def test_swapping_the_images_plays_the_morph_backwards(model, portraits):
    morph = portraits[0]
    swapped = model.solve(morph.frame(1), morph.frame(0))
    assert compute_error(swapped.frame(0.7), morph.frame(0.3)).mean() < 0.5


def test_an_image_morphed_with_itself_is_unchanged(model):
    morph = model.solve(crop_workshop(0), crop_workshop(0))
    assert compute_error(morph.frame(0.4), crop_workshop(0)).max() < 0.1
    assert morph.diagnostics.strategy == "identical"


def test_on_larger_plates_a_matte_is_as_fine_as_their_edges(portraits):
    size = 6 * WIDTH, 6 * HEIGHT
    subjects = draw_cutout(FACE, 200, 160, 110, zoom=6), draw_cutout(CAT, 270, 150, 125, zoom=6)
    expected = cv2.GaussianBlur(subjects[1][..., 3], (0, 0), 6) > 0.5
    plates = (
        composite_images(subjects[0], cv2.resize(GRAVEL, size)),
        np.where(
            expected[..., None],
            cv2.blur(subjects[1], (25, 25)) / (cv2.blur(subjects[1], (25, 25))[..., 3:] + 1e-6),
            cv2.resize(LAWN, size),
        ),
    )
    refined = Morph(portraits[0].solution, *plates).mattes[1]
    enlarged = cv2.resize(portraits[0].mattes[1], size)
    assert np.abs(refined - expected).mean() < 0.7 * np.abs(enlarged - expected).mean()


def test_one_layer_is_used_on_request_and_without_a_subject(model, portraits):
    requested = model.solve(portraits[0].frame(0), portraits[0].frame(1), layers=1)
    assert requested.mattes is None and requested.diagnostics.strategy == "whole_image"
    textures = model.solve(GRAVEL, LAWN)
    assert textures.mattes is None and textures.diagnostics.strategy == "single_warp"


def test_a_gray_subject_that_touches_an_object_keeps_its_whole_head(model):
    """A man at his camera, before the sky. SAM's masks of both together can cut through his head."""
    man = np.dstack([data.camera()[40:230, 130:320]] * 3)
    woman = data.astronaut()[5:225, 115:335]
    _, matte = model.solve(decode_srgb(woman, (192, 192)), decode_srgb(man, (192, 192)), layers=2).mattes
    assert matte[40:125, 70:110].min() > 0.9 and matte[:60, 150:].max() < 0.5


def test_a_guide_acts_on_the_layer_that_it_is_placed_on(model, portraits):
    pair = portraits[0].frame(0), portraits[0].frame(1)
    guides = np.array([[[200, 150], [290, 170]], [[30, 280], [45, 270]]])
    on_subject, on_both = (model.solve(*pair, guides=guides[:count]) for count in (1, 2))
    assert not track_displacements(on_subject, (30, 280)).any()
    np.testing.assert_allclose(on_both.track(guides[:, 0], 1), guides[:, 1], atol=1)
    np.testing.assert_array_equal(on_both.solution.top_layer.field, on_subject.solution.top_layer.field)


def test_a_click_removes_a_part_and_is_named_in_the_diagnostics(model, portraits):
    automatic = portraits[0]
    guides = Guides([], [SubjectClick("b", [270, 230], remove=True)])
    clicked = model.solve(automatic.frame(0), automatic.frame(1), guides=guides)
    assert clicked.mattes[1][230, 270] < 0.1 < 0.9 < automatic.mattes[1][230, 270]
    assert clicked.diagnostics.strategy == "clicked_subjects" and "subjects" in clicked.diagnostics.rejected


def test_each_layer_has_its_own_st_map(portraits):
    passes = portraits[0].passes(0.5)
    assert np.array_equal(passes["st_a"][160, 235], passes["subject_st_a"][160, 235])
    assert np.array_equal(passes["st_a"][10, 10], passes["background_st_a"][10, 10])
    assert passes["background_st_a"][160, 235, 0] == pytest.approx(235.5 / WIDTH)
    assert passes["subject_st_a"][160, 235, 0] < 215 / WIDTH
    assert not passes["motion"][10, 10].any() and passes["motion"][160, 235, 0] < -1


@pytest.mark.parametrize("masked", [False, True])
def test_a_subject_slides_over_a_shared_scene_which_fills_the_disocclusion(model, masked):
    a, b, midpoint = (draw_cutout(CAT, x, 170, 60) for x in (150, 330, 240))
    masks = {"mask_a": a[..., 3], "mask_b": b[..., 3]} if masked else {}
    morph = model.solve(
        composite_images(a, crop_workshop(200)), composite_images(b, crop_workshop(200)), **masks
    )
    assert np.abs(track_displacements(morph, (150, 170), (30, 30)) - [(180, 0), (0, 0)]).max() < 2
    assert compute_error(morph.frame(0.5), composite_images(midpoint, crop_workshop(200))).mean() < 1.5
    assert morph.diagnostics.strategy == ("subjects" if masked else "dense_flow")


def test_a_small_object_is_tracked_across_a_static_scene(model):
    a, b = (cv2.circle(SKY.copy(), center, 9, (0.9, 0.8, 0.1, 1), -1) for center in ((380, 60), (150, 90)))
    morph = model.solve(a, b)
    assert np.abs(track_displacements(morph, (380, 60)) - (-230, 30)).max() < 3
    assert morph.diagnostics.strategy == "dense_flow"


@pytest.mark.exhaustive
def test_small_subjects_are_found_in_two_scenes(model):
    morph = model.solve(
        composite_images(draw_cutout(FACE, 90, 80, 35), GRAVEL),
        composite_images(draw_cutout(CAT, 380, 230, 40), LAWN),
    )
    assert np.abs(track_displacements(morph, (90, 80), (300, 60)) - [(290, 150), (0, 0)]).max() < 25
    assert morph.diagnostics.strategy == "subjects"


@pytest.mark.parametrize(
    ("backgrounds", "strategy"),
    [((GRAVEL, GRAVEL), "dense_flow"), ((GRAVEL, LAWN), "subjects"), ((0, 0), "cutout_components")],
    ids=["one scene", "two scenes", "transparent"],
)
def test_two_subjects_each_move_to_their_own_counterpart(model, backgrounds, strategy):
    a = composite_images(draw_cutout(FACE, 110, 90, 70), draw_cutout(CAT, 360, 230, 70), backgrounds[0])
    b = composite_images(draw_cutout(FACE, 130, 230, 70), draw_cutout(CAT, 350, 90, 70), backgrounds[1])
    morph = model.solve(a, b)
    assert np.abs(track_displacements(morph, (110, 90), (360, 230)) - [(20, 140), (-10, -140)]).max() < 4
    assert morph.diagnostics.strategy == strategy


def test_a_pan_shows_the_true_scene_along_its_borders(model):
    morph = model.solve(crop_workshop(20, 100), crop_workshop(120, 140))
    assert compute_error(morph.frame(0.5), crop_workshop(70, 120))[22:-22].mean(axis=0).max() < 3


def test_a_smoothly_deformed_scene_gets_one_warp(model):
    def map_to_source(points):
        return points + 9 * np.sin(points[..., ::-1] / 50) + np.float32([12, -8])

    a = crop_workshop(100)
    grid = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)
    morph = model.solve(
        a, cv2.remap(a, map_to_source(grid), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    )
    points_b = grid[80:240:40, 120:360:40].reshape(-1, 2)
    errors = np.linalg.norm(morph.track(map_to_source(points_b) + 0.5, 1) - 0.5 - points_b, axis=1)
    assert np.median(errors) < 0.7
    assert morph.diagnostics.strategy == "dense_flow"


@pytest.mark.parametrize("kind", ["caption", "bars"])
def test_a_static_overlay_stays_in_place(model, kind):
    overlay = draw_text("Later that day", 240, 50, 34, stroke_width=2, stroke_fill="black")
    if kind == "bars":
        overlay[:] = 0
        overlay[np.r_[:36, -36:0], :, 3] = 1
    morph = model.solve(
        composite_images(overlay, crop_workshop(100, 100)), composite_images(overlay, crop_workshop(130, 120))
    )
    assert np.abs(track_displacements(morph, (240, 180)) - (-30, -20)).max() < 1
    assert compute_error(morph.frame(0.5), overlay)[overlay[..., 3] == 1].mean() < 3
    assert morph.diagnostics.strategy == "dense_flow"
    assert morph.diagnostics.measurements["overlay_area"] > 0.01


def test_a_logo_crosses_the_frame_whole(model):
    a, b, midpoint = (
        draw_text("Acme", x, y, 40, stroke_width=1) for x, y in ((400, 40), (80, 280), (240, 160))
    )
    assert compute_iou(model.solve(a, b).frame(0.5)[..., 3], midpoint[..., 3]) > 0.9


def test_one_word_becomes_another_with_no_ghost(model):
    a, b = (draw_text(text, 240, 160, 110, stroke_width=3) for text in ("NIGHT", "DAWN"))
    alpha = model.solve(a, b).frame(0.5)[..., 3]
    assert (alpha[alpha > 0.15] < 0.85).mean() < 0.15


@pytest.mark.exhaustive
def test_a_drawing_on_paper_morphs_as_its_ink_would_alone(model):
    def draw_ink(corner_count, circle_center):
        canvas = Image.new("L", (WIDTH, HEIGHT))
        draw = ImageDraw.Draw(canvas)
        draw.regular_polygon((240, 160, 110 + 5 * corner_count), corner_count, outline=255, width=3)
        draw.circle(circle_center, 25, outline=255, width=3)
        return np.asarray(canvas, np.float32)[..., None] / 255 * np.float32([0, 0, 0, 1])

    paper = np.ones((HEIGHT, WIDTH, 4), np.float32)
    morph = model.solve(
        composite_images(draw_ink(5, (200, 140)), paper), composite_images(draw_ink(8, (260, 180)), paper)
    )
    assert compute_iou(morph.mattes[0], draw_ink(5, (200, 140))[..., 3]) > 0.5
    assert compute_iou(*(side[..., 0] < 0.5 for side in morph.warped(0.5))) > 0.6
    intensity = to_code_values(morph.frame(0.5)).mean(axis=-1)
    near_ink = cv2.dilate((intensity < 128).astype(np.uint8), np.ones((9, 9)))
    assert (intensity[near_ink == 0] < 245).mean() < 0.002
    assert morph.diagnostics.strategy == "flat_graphics"


@pytest.mark.parametrize("angle", [60, -90])
def test_a_cutout_keeps_its_area_as_it_rotates(model, angle):
    a, b = draw_cutout(CAT, 220, 160, 100), draw_cutout(CAT, 260, 160, 100, angle)
    morph = model.solve(a, b)
    for time in (0.25, 0.5):
        assert morph.frame(time)[..., 3].sum() == pytest.approx(a[..., 3].sum(), rel=0.04)
    assert compute_error(morph.frame(0.5), draw_cutout(CAT, 240, 160, 100, angle / 2)).mean() < 1.5
    assert morph.diagnostics.strategy == "cutout"


def test_half_a_pixel_from_an_end_a_frame_is_still_sharp(model):
    morph = model.solve(crop_workshop(100, 100), crop_workshop(104, 104))
    end, near = (
        cv2.Laplacian(to_code_values(morph.frame(time))[20:-20, 20:-20], -1).std() for time in (0, 0.125)
    )
    assert 0.7 < near / end < 1.05


@pytest.mark.parametrize(
    "background", [np.zeros(4, np.float32), np.ones(4, np.float32)], ids=["transparent", "white"]
)
def test_an_unshared_part_grows_opaque_in_the_color_of_the_body(model, background):
    body = cv2.circle(np.zeros((HEIGHT, WIDTH, 1), np.float32), (240, 210), 90, 1, -1)
    body_with_horn = cv2.rectangle(body.copy(), (225, 30), (255, 200), 1, -1)
    a, b = (
        composite_images(body * np.float32([0.6, 0.02, 0.02, 1]), background),
        composite_images(body_with_horn * np.float32([0.02, 0.02, 0.6, 1]), background),
    )
    passes = model.solve(a, b, stiffness=1).passes(0.5)
    matte = passes["matte"][:, 240, 0]
    frame = to_code_values(passes["image"])[:, 240]
    top = (matte > 0.5).argmax()
    assert 55 < top < 105 and matte[top + 4 : 280].min() > 0.97 and matte[: top - 4].max() < 0.03
    assert np.abs(frame[top + 6] - frame[210]).max() < 15


@pytest.mark.exhaustive
def test_rough_masks_choose_the_subject_and_exact_ones_are_kept(model, portraits):
    morph, subjects = portraits
    pair = morph.frame(0), morph.frame(1)
    rough_masks = [cv2.dilate(subject[..., 3], np.ones((23, 23))) for subject in subjects]
    refined, exact = (
        model.solve(*pair, mask_a=rough_masks[0], mask_b=rough_masks[1], exact_masks=is_exact)
        for is_exact in (False, True)
    )
    assert compute_iou(rough_masks[1], subjects[1][..., 3]) < 0.85
    assert compute_iou(refined.mattes[1], subjects[1][..., 3]) > 0.95
    np.testing.assert_allclose(exact.mattes, rough_masks, atol=1e-5)


def test_a_cutout_keeps_its_alpha_as_its_matte_beside_a_photograph(model, portraits):
    morph = model.solve(portraits[1][0], portraits[0].frame(1))
    np.testing.assert_allclose(morph.mattes[0], portraits[1][0][..., 3], atol=1e-6)
    assert morph.frame(0.25)[5, 5, 3] == pytest.approx(0.25)


def test_clean_plates_fill_the_disocclusion(model, portraits):
    morph = portraits[0]
    disoccluded = np.s_[140:180, 116:128]
    clean = model.solve(morph.frame(0), morph.frame(1), clean_a=GRAVEL, clean_b=LAWN)
    dissolve = ((np.sqrt(GRAVEL) + np.sqrt(LAWN)) / 2) ** 2
    assert compute_error(clean.frame(0.5), dissolve)[disoccluded].mean() < 0.5
    assert compute_error(morph.frame(0.5), dissolve)[disoccluded].mean() > 3


@pytest.mark.exhaustive
def test_footage_keeps_its_layers_and_tracks_its_subjects(model):
    subjects = [
        (draw_cutout(FACE, 180 + 12 * index, 160, 110), draw_cutout(CAT, 290 - 8 * index, 150, 125))
        for index in range(3)
    ]
    morphs = model.solve_range(
        (composite_images(a, GRAVEL), composite_images(b, LAWN), {}) for a, b in subjects
    )
    for morph, pair in zip(morphs, subjects, strict=True):
        assert compute_min_matte_iou(morph, pair) > 0.93
