"""The automatic crop of the fit mode "fill"."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from crop_images import HEAD_BOX, make_landscape_cat, make_square_cutout, make_upright_portrait
from hypothesis import given
from hypothesis import strategies as st

from morphnode import Model, Morph, Placement
from morphnode.solve.cropping.planner import CropSample
from morphnode.solve.cropping.subject_boxes import SubjectBoxes, compute_crop_center

STORED = Path(__file__).parents[1] / "training" / "stored"
PORTRAIT = make_upright_portrait()
CANVAS_SIZE = (320, 200)


def is_box_visible(plate, box):
    return np.abs(plate.to_canvas(np.asarray(box)) - 0.5).max() <= 0.5


def test_an_upright_b_keeps_its_head_and_the_solution_keeps_the_crop(model):
    cat = make_landscape_cat()
    morph = model.solve(cat, PORTRAIT, layers=1)
    assert is_box_visible(morph.b, HEAD_BOX)
    top = round(morph.solution.placements[1].center[1] * 512 - 100)
    assert np.allclose(morph.frame(1), PORTRAIT[top : top + 200], atol=1e-5), "whole pixels are copied"
    assert np.array_equal(Morph(morph.solution, cat, PORTRAIT).frame(0.5), morph.frame(0.5))
    # The next transition of a chain starts on the same pixels.
    assert np.array_equal(model.create_plate(PORTRAIT, "A", CANVAS_SIZE).pixels, morph.frame(1))


def test_a_subject_at_the_side_of_a_wide_image_is_kept(model):
    wide = np.pad(PORTRAIT[:300], [(0, 0), (0, 500), (0, 0)], "edge")
    assert is_box_visible(model.create_plate(wide, "B", (60, 80)), HEAD_BOX)


def test_no_network_runs_for_an_image_that_needs_no_automatic_crop(model, monkeypatch):
    monkeypatch.setattr(model.solver.sessions, "run", lambda *_, **__: pytest.fail("A network ran."))
    image = np.random.default_rng(0).random((40, 30, 3))
    for size, fit in (((60, 80), "fill"), ((61, 80), "fill"), ((80, 20), "fit"), ((80, 20), "stretch")):
        assert model.create_plate(image, "A", size, fit).placement.center == (0.5, 0.5)
    assert model.create_plate(image, "A", (80, 20), placement=Placement((0.5, 0))).placement.center == (
        0.5,
        0,
    )


def test_a_mask_names_the_subject(model):
    mask = np.zeros((64, 40))
    mask[48:60, 10:30] = 1
    planner = model.create_crop_planner(CANVAS_SIZE)
    assert planner.resolve_placement(Placement(), (320, 512), [CropSample(PORTRAIT, mask)]).center[1] > 0.74


def test_a_static_camera_keeps_one_crop_while_the_head_is_visible(model):
    scenery = np.repeat(np.repeat(np.random.default_rng(0).random((48, 24, 4), np.float32), 4, 0), 4, 1)
    scenery[..., 3] = 1

    def resolve_tops(images, subject_tops):
        planner = model.create_crop_planner((96, 64))
        for image, top in zip(images, subject_tops, strict=True):
            mask = make_square_cutout(top, 40, (96, 192))[..., 3]
            placement = planner.resolve_placement(Placement(), (96, 192), [CropSample(image, mask)])
            yield placement.center[1] * 192 - 32

    first, second, third = resolve_tops([scenery] * 3, (20, 40, 160))
    assert first == second <= 20 and third >= 176 - 64
    first, second = resolve_tops([scenery, scenery[::-1]], (20, 40))
    assert second > first + 15


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_stream", [False, True])
def test_footage_has_one_crop_for_the_shot(model, is_stream):
    tops = (12, 4)
    frames = [(make_square_cutout(8, size=(32, 32)), make_square_cutout(top), {"layers": 1}) for top in tops]
    morphs = list(model.solve_range(iter(frames) if is_stream else frames))
    assert morphs[0].solution.placements == morphs[1].solution.placements
    # A stream has only its first frame to go by.
    for top in tops[:1] if is_stream else tops:
        assert is_box_visible(morphs[0].b, [(8, top), (24, top + 16)])


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_without_a_prior_or_skin_crops_on_the_subject(version, tmp_path):
    shutil.unpack_archive(STORED / f"v{version}" / "general.zip", tmp_path)
    model = Model(next(tmp_path.rglob("*.morph")))
    assert is_box_visible(model.create_plate(make_square_cutout(70), "B", (32, 32)), [(8, 70), (24, 86)])
    assert model.create_plate(PORTRAIT, "B", CANVAS_SIZE).opaque


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4).map(sorted), st.floats(0.1, 0.9), st.booleans())
def test_the_window_keeps_the_subject_or_else_its_head(limits, length, is_vertical):
    def create_box(start, end):
        return np.array([(0, start), (1, end)] if is_vertical else [(start, 0), (end, 1)])

    subject, head = create_box(limits[0], limits[3]), create_box(limits[1], limits[2])
    window_size = create_box(0, length)[1]
    center = compute_crop_center([SubjectBoxes(subject, head, head)], window_size)
    assert (np.abs(center - 0.5) <= (1 - window_size) / 2 + 1e-9).all()
    for box in (subject, head):
        if (box[1] - box[0] <= window_size).all():
            assert (np.abs(box - center) <= window_size / 2 + 1e-9).all()


def test_a_subject_that_the_centered_window_contains_does_not_move_it():
    box = np.array([(0.1, 0.4), (0.3, 0.55)])
    assert compute_crop_center([SubjectBoxes(box, box, box)], np.array([1, 0.5])).tolist() == [0.5, 0.5]
