"""Subject clicks, strokes, links and a chosen strategy, with the general model."""

import cv2
import numpy as np
import pytest
from skimage import data
from synthetic_shots import CAT, FACE, GRAVEL, HEIGHT, LAWN, WIDTH, composite_images, decode_srgb, draw_cutout

from morphnode import (
    Guides,
    LayerEdits,
    MatteEdge,
    MorphError,
    SubjectClick,
    SubjectLink,
    SubjectStroke,
    follow_guides,
)
from morphnode.core.morphology import compute_iou
from morphnode.core.steps import run_steps
from morphnode.frame.matting import MATTE_SIZE
from morphnode.solve.diagnostics import SolveDiagnostics, StrategyName
from morphnode.solve.edit_queries import list_strategies, preview_click
from morphnode.solve.plan import plan_matched_base
from morphnode.solve.segmentation.clicks import edit_alpha
from morphnode.solve.segmentation.mattes import mask_to_alpha
from morphnode.solve.settings import Settings
from morphnode.solve.strategies.clicked_subjects import apply_matte_edits
from morphnode.solve.strategies.selection import Selection

SUBJECTS = draw_cutout(FACE, 200, 160, 110), draw_cutout(CAT, 270, 150, 125)
A, B = composite_images(SUBJECTS[0], GRAVEL), composite_images(SUBJECTS[1], LAWN)


def solve_with_edits(model, a=A, b=B, clicks=(), **edits):
    return model.solve(a, b, guides=Guides([], clicks, edits=LayerEdits(**edits)))


def test_a_click_on_a_loose_strand_takes_the_strand_and_not_the_backdrop(model):
    backdrop = np.ones((HEIGHT, WIDTH, 4), np.float32) * np.float32([0.7, 0.7, 0.7, 1])
    cv2.line(backdrop, (280, 140), (312, 120), (0.05, 0.03, 0.02, 1), 2)
    image = composite_images(SUBJECTS[0], backdrop)
    features = model.solver.pipeline.features.extract_image(model.solver.create_proxy(image))
    alpha = mask_to_alpha(SUBJECTS[0][..., 3])

    def get_change(x, y, remove=False):
        click = SubjectClick("a", (x / WIDTH, y / HEIGHT), remove=remove)
        return cv2.resize(edit_alpha(features, alpha, click) - alpha, (WIDTH, HEIGHT))

    strand_change = get_change(304, 125)
    assert strand_change[125, 304] > 0.5 and strand_change.mean() < 0.005
    for x, y in ((304, 132), (105, 160), (420, 60)):
        assert get_change(x, y).mean() < 0.005
    assert -get_change(200, 160, remove=True).sum() < 0.8 * SUBJECTS[0][..., 3].sum()


@pytest.mark.exhaustive
def test_a_preview_is_what_the_click_then_changes(model):
    settings = Settings(aspect=WIDTH / HEIGHT)
    click = SubjectClick("b", (270 / WIDTH, 230 / HEIGHT), remove=True)
    change = run_steps(preview_click(model.solver, A, B, settings, click))
    before, after = (
        model.solver.solve(A, B, Settings(aspect=WIDTH / HEIGHT, clicks=clicks)).top_layer.mattes[..., 1]
        > 0.5
        for clicks in ((), (click,))
    )
    assert (before & ~after).sum() > 100 and compute_iou(change < -0.5, before & ~after) > 0.9


@pytest.mark.exhaustive
def test_strokes_change_the_matte_and_a_later_click_overrides_one(model):
    strokes = [
        SubjectStroke("a", [(280, 160), (400, 160)], 12),
        SubjectStroke("b", (270, 150), 300, remove=True),
    ]
    click = SubjectClick("b", (270, 150), after_strokes=2)
    assert len(solve_with_edits(model, strokes=strokes).solution.layers) == 1
    morph = solve_with_edits(model, clicks=[click], strokes=strokes, edges=[MatteEdge("a", feather=20)])
    assert morph.mattes[0][160, 380] > 0.95 and morph.mattes[1][150, 270] > 0.9
    assert morph.mattes[0][160 + 12 + 10, 380] == pytest.approx(0.5, abs=0.1)
    assert np.abs(morph.frame(1e-4) - A).max() < 0.01


@pytest.mark.exhaustive
def test_links_say_which_subject_becomes_which_and_which_is_in_front(model):
    a = composite_images(draw_cutout(FACE, 120, 160, 90), draw_cutout(CAT, 360, 160, 70), GRAVEL)
    b = composite_images(draw_cutout(FACE, 130, 160, 80), draw_cutout(CAT, 350, 160, 60), LAWN)
    morph = solve_with_edits(model, a, b, links=[SubjectLink((120, 160), (350, 160))])
    assert morph.track([(120, 160), (360, 160)], 1)[:, 0] == pytest.approx([350, 130], abs=35)
    # The larger pair would be behind, and the link puts it in front.
    for in_front in (False, True):
        morph = solve_with_edits(model, a, b, links=[SubjectLink((120, 160), (130, 160), in_front=in_front)])
        face_alpha = morph.solution.top_layer.mattes[MATTE_SIZE // 2, MATTE_SIZE // 4, 0]
        assert len(morph.solution.layers) == 3 and (face_alpha > 0.5) == in_front


@pytest.mark.exhaustive
def test_two_links_divide_subjects_that_share_an_outline(model):
    cutouts = draw_cutout(FACE, 190, 160, 100), draw_cutout(CAT, 310, 160, 90)
    a = composite_images(*cutouts, GRAVEL)
    b = composite_images(draw_cutout(CAT, 180, 160, 90), draw_cutout(FACE, 300, 160, 100), LAWN)
    links = [SubjectLink((190, 160), (310, 160), in_front=True), SubjectLink((320, 160), (180, 160))]
    solution = solve_with_edits(model, a, b, links=links).solution
    assert len(solution.layers) == 3
    assert compute_iou(solution.top_layer.mattes[..., 0] > 0.5, mask_to_alpha(cutouts[0][..., 3])) > 0.85


@pytest.mark.exhaustive
def test_each_usable_strategy_can_be_chosen_and_any_other_gets_a_warning(model):
    names = list_strategies(model.solver, A, B, Settings(aspect=WIDTH / HEIGHT))
    assert names == ["subjects", "single_warp", "rigid_warp"]
    for name in names:
        morph = model.solve(A, B, strategy=name)
        assert morph.diagnostics.strategy == name and len(morph.solution.layers) == 1 + (name == "subjects")
    morph = model.solve(A, B, strategy="cutout")
    assert morph.diagnostics.strategy == "subjects" and "Cutout, does not apply" in morph.warnings[0]
    with pytest.raises(MorphError, match="The strategy must be one of"):
        model.solve(A, B, strategy="best")


@pytest.mark.exhaustive
def test_on_footage_a_stroke_follows_its_subject_and_grow_does_not_accumulate(model):
    cutouts = [draw_cutout(FACE, 200 + 6 * frame, 160, 110) for frame in range(4)]
    clip = [(composite_images(cutout, GRAVEL), B) for cutout in cutouts]
    stroke = SubjectStroke("a", (200 + 6 * 2, 160), 14, remove=True, frame=2)
    guides = follow_guides(Guides(edits=LayerEdits(strokes=[stroke], edges=[MatteEdge("a", grow=6)])), clip)
    # Each change of stiffness forces a keyframe.
    shots = [(*pair, {"guides": guides[frame], "stiffness": frame % 2}) for frame, pair in enumerate(clip)]
    for frame, morph in enumerate(model.solve_range(shots)):
        row = cv2.resize(morph.solution.top_layer.mattes[..., 0], (WIDTH, HEIGHT))[160] > 0.5
        starts_and_ends = np.flatnonzero(np.diff(row)) - 6 * frame
        assert starts_and_ends == pytest.approx([200 - 88 - 6, 192, 208, 200 + 88 + 6], abs=3)


@pytest.mark.exhaustive
def test_the_parts_of_cutouts_take_links_and_every_usable_strategy_renders(model):
    a = composite_images(draw_cutout(FACE, 120, 160, 90), draw_cutout(CAT, 360, 160, 70))
    b = composite_images(draw_cutout(FACE, 130, 160, 80), draw_cutout(CAT, 350, 160, 60))
    morph = solve_with_edits(model, a, b, links=[SubjectLink((120, 160), (350, 160))])
    assert morph.track([(120, 160), (360, 160)], 1)[:, 0] == pytest.approx([350, 130], abs=35)
    names = list_strategies(model.solver, a, b, Settings(aspect=WIDTH / HEIGHT))
    assert names == ["cutout_components", "cutout", "rigid_warp"]
    for name in names:
        morph = model.solve(a, b, strategy=name)
        assert morph.diagnostics.strategy == name and morph.frame(0.5)[160, 125, 3] > 0.99


@pytest.mark.exhaustive
def test_where_one_warp_scored_best_a_first_click_starts_from_the_automatic_mattes(model):
    a, b = decode_srgb(data.astronaut()[5:225, 115:335]), decode_srgb(data.chelsea()[:, 90:390], (220, 220))
    one_warp = Selection([plan_matched_base()], SolveDiagnostics(StrategyName.SINGLE_WARP, ""))

    def get_mattes(*clicks):
        pair, _ = model.solver.pipeline.prepare_pair(
            model.solver.create_proxies(a, b), Settings(clicks=clicks)
        )
        return apply_matte_edits(one_warp, pair).plans[1].mattes

    collar = SubjectClick("a", (0.5, 0.93))
    mattes = get_mattes(collar)
    assert mattes[MATTE_SIZE // 2, MATTE_SIZE // 2].min() > 0.9  # both faces
    assert (get_mattes(collar, SubjectClick("b", (0.93, 0.08))) >= mattes).all()
