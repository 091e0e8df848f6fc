"""Alignment and color matching of a chain, on copies of photographs whose poses and grades are known."""

import gc
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from skimage import data
from timelapse_photographs import CHEEK, EYES, PORTRAIT_SHOTS, Shot, to_linear

from morphnode import Model, MorphError
from morphnode.core.color import linear_to_srgb
from morphnode.core.placement import transform_points
from morphnode.render.chain import run_stabilizer
from morphnode.render.plates import copy_as_rgba
from morphnode.solve.features.proxy import PROXY_SIZE
from morphnode.solve.sample_indices import SAMPLE_COUNT
from morphnode.solve.timelapse.chain import ChainStabilizer
from morphnode.solve.timelapse.images import ChainImage

CANVAS_SIZE = (320, 280)


def count_backbone_runs(monkeypatch, model):
    """Return a counter of the backbones' runs on whole images, which excludes the solver's small crops."""
    counts = Counter()
    run = model.solver.sessions.run

    def run_and_count(name, **inputs):
        if "picture" in inputs and inputs["picture"].shape[-1] == PROXY_SIZE:
            counts[name] += 1
        return run(name, **inputs)

    monkeypatch.setattr(model.solver.sessions, "run", run_and_count)
    return counts


def place_images(model, images, read_hook=lambda: None):
    def read_image(index):
        read_hook()
        return copy_as_rgba(to_linear(images[index]), "image")

    with closing(ChainStabilizer(model.solver, CANVAS_SIZE)) as stabilizer:
        return run_stabilizer(stabilizer, read_image, len(images), align=True, match_color=True)


def measure_spread(placements, shots, points):
    """Return the largest distance on the canvas, in pixels, between two images' copies of `points`."""
    positions = np.array(
        [
            transform_points(
                np.linalg.inv(placement.compute_matrix(shot.size, CANVAS_SIZE)),
                shot.locate_points(points) / shot.size,
            )
            for placement, shot in zip(placements, shots, strict=True)
        ]
    )
    return np.linalg.norm((positions[:, None] - positions) * CANVAS_SIZE, axis=-1).max()


@pytest.fixture(scope="module")
def portrait_chain(model):
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_counts = count_backbone_runs(monkeypatch, model)
        images = [to_linear(shot.render_image()) for shot in PORTRAIT_SHOTS]
        morphs = list(model.solve_chain(images, align=True, match_color=True, layers=1))
    return SimpleNamespace(
        morphs=morphs,
        run_counts=run_counts,
        placements=[morphs[0].solution.placements[0], *(morph.solution.placements[1] for morph in morphs)],
        frames=[morphs[0].frame(0), *(morph.frame(1) for morph in morphs)],
    )


def test_the_eyes_of_reframed_copies_coincide(portrait_chain):
    assert measure_spread(portrait_chain.placements, PORTRAIT_SHOTS, EYES) < 0.5
    assert all(not morph.warnings for morph in portrait_chain.morphs)


def test_the_skin_of_regraded_copies_matches(portrait_chain):
    plate = portrait_chain.morphs[0].a
    x, y = np.rint(plate.to_canvas(PORTRAIT_SHOTS[0].locate_points(CHEEK))[0] * plate.size).astype(int)
    colors = [frame[y - 4 : y + 5, x - 4 : x + 5, :3].mean(axis=(0, 1)) for frame in portrait_chain.frames]
    assert np.ptp(linear_to_srgb(np.array(colors)) * 255, axis=0).max() < 2


def test_no_border_shows_and_transitions_join(portrait_chain):
    assert all((frame[..., 3] == 1).all() for frame in portrait_chain.frames)
    assert np.array_equal(portrait_chain.frames[1], portrait_chain.morphs[1].frame(0))


def test_alignment_and_the_solves_share_one_run_an_image(portrait_chain):
    assert portrait_chain.run_counts == {"features": len(PORTRAIT_SHOTS)}


def test_an_image_without_the_subject_is_named_and_the_others_are_aligned(model):
    shots = Shot(225 + 150j, 0.8, 5, (420, 300), (1, 1, 1)), Shot(200 + 160j, 0.7, -4, (400, 300), (1, 1, 1))
    images = [Image.fromarray(data.rocket()), *(shot.render_image(data.chelsea()) for shot in shots)]
    placements, warnings = place_images(model, images)
    assert warnings == {
        0: "could not be aligned or color-matched: the chain's common subject was not found in it."
    }
    assert placements[0].center is None and placements[0].gain == (1, 1, 1)
    assert measure_spread(placements[1:], shots, np.array([172 + 114j, 316 + 135j])) < 0.5


def test_an_image_that_shows_only_a_stranger_is_named(model):
    images = [shot.render_image() for shot in PORTRAIT_SHOTS]
    # Her mirror image is another face with the same hair and colors.
    images.insert(2, images[0].transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    _, warnings = place_images(model, images)
    assert warnings == {2: "may not show the chain's common subject: the most similar one was used."}


@pytest.mark.exhaustive
def test_the_same_person_is_followed_beside_larger_faces(model):
    stranger = Image.fromarray(data.camera()).convert("RGB").crop((150, 60, 300, 230))
    # Her mirror image is another face with the same hair and colors.
    double = Image.fromarray(data.astronaut()[10:230, 310:130:-1])
    shots = [
        Shot(complex(x, 160), 1, roll, (640, 280), (1, 1, 1)) for x, roll in ((380, 3), (90, -4), (350, 0))
    ]
    images = [shot.render_image() for shot in shots]
    images[0].paste(stranger.resize((280, 320)), (350, -20))
    images[1].paste(double.resize((230, 280)), (40, 0))
    images[2].paste(stranger.resize((250, 280)).transpose(Image.Transpose.FLIP_LEFT_RIGHT), (380, 0))
    placements, warnings = place_images(model, images)
    assert not warnings
    assert measure_spread(placements, shots, EYES) < 1


@pytest.mark.exhaustive
def test_a_building_is_aligned(model):
    shots = Shot(320 + 215j, 1, 3, (520, 380), (1, 1, 1)), Shot(290 + 230j, 0.85, -5, (520, 380), (2, 1.6, 1))
    placements, _ = place_images(model, [shot.render_image(data.rocket()) for shot in shots])
    assert measure_spread(placements, shots, np.array([322 + 130j, 322 + 380j])) < 1


@pytest.mark.exhaustive
def test_the_number_of_images_in_memory_is_bounded(model):
    live_counts = []

    def count_live_images():
        live_counts.append(sum(isinstance(item, ChainImage) for item in gc.get_objects()))

    gc.collect()
    place_images(model, [shot.render_image() for shot in PORTRAIT_SHOTS] * 4, count_live_images)
    assert len(live_counts) == 12 and max(live_counts) <= SAMPLE_COUNT


@pytest.mark.exhaustive
def test_sam_runs_once_an_image(monkeypatch):
    model = Model()
    run_counts = count_backbone_runs(monkeypatch, model)
    images = [to_linear(shot.render_image()) for shot in PORTRAIT_SHOTS]
    assert len(list(model.solve_chain(images, align=True, layers=2))) == 2
    assert run_counts == {"features": 3, "embedder": 3}


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [(1, {}, "two or more images"), (2, {"align": True, "fit": "fit"}, "needs the fit fill")],
)
def test_an_invalid_chain_is_refused(model, count, options, message):
    with pytest.raises(MorphError, match=message):
        next(model.solve_chain([np.ones((8, 8, 3))] * count, **options))


@pytest.mark.exhaustive
def test_a_black_and_white_image_is_not_tinted_and_tints_no_other(model):
    image = PORTRAIT_SHOTS[0].render_image()
    placements, _ = place_images(model, [image, image.convert("L").convert("RGB"), image, image])
    assert np.ptp([placement.gain for placement in placements], axis=1).max() < 0.02
