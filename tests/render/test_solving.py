"""The library with the real default model."""

import numpy as np
import pytest
from skimage import data

from morphnode import Model, MorphError
from morphnode.core.color import srgb_to_linear
from morphnode.render.plates import resample_to_canvas

POINTS = np.array([[50.0, 60], [80, 40], [100, 100], [64, 90]])


def decode_photo(code_values):
    return resample_to_canvas(srgb_to_linear(code_values.astype(np.float32) / 255), (128, 128))


FACE, CAT = decode_photo(data.astronaut()[10:250, 105:345]), decode_photo(data.chelsea()[:, 90:390])


@pytest.fixture(scope="module")
def model():
    return Model()


@pytest.fixture(scope="module")
def morph(model):
    return model.solve(FACE, CAT)


def test_frame_differences_are_even(morph):
    frames = np.array([morph.frame(time) for time in np.linspace(0, 1, 49)])
    steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3))
    assert steps.max() < 2.5 * np.median(steps)
    assert frames[..., 3].min() > 0.999


def test_swapping_plays_the_same_morph_backwards(model, morph):
    assert np.abs(model.solve(CAT, FACE).frame(0.7) - morph.frame(0.3)).mean() < 1e-3


def test_an_image_morphed_with_itself_is_unchanged(model):
    assert np.abs(model.solve(FACE, FACE).frame(0.4)[..., :3] - FACE).max() < 1e-3


def test_style_changes_the_appearance_and_not_the_warp(morph):
    warped_a, warped_b = morph.warped(0.5)
    inner = np.s_[40:88, 40:88]
    assert np.abs(morph.frame(0.5, style=0, generator=0) - warped_a)[inner].mean() < 0.01
    assert np.abs(morph.frame(0.5, style=1, generator=0) - warped_b)[inner].mean() < 0.01


def test_guides_are_in_each_images_own_pixels(model, morph):
    # A guide outside the crop is ignored, and the solver may match a point to there.
    targets = np.clip(morph.track(POINTS, 1) + np.array([5, -4]), 12, 116)
    large_cat = np.pad(resample_to_canvas(CAT, (256, 256)), [(0, 0), (30, 30), (0, 0)], "edge")
    guided = model.solve(
        FACE, large_cat, guides=np.stack([POINTS, 2 * targets + [30, 0]], axis=1), size=(64, 64)
    )
    assert guided.frame(0.5).shape == (64, 64, 4)
    expected = guided.b.to_canvas(2 * targets + [30, 0]) * 64
    assert guided.track(POINTS, 1) == pytest.approx(expected, abs=0.3)


def test_guides_that_cross_are_reported(model):
    crossed = model.solve(FACE, CAT, guides=[[[60, 60], [30, 60]], [[60, 60], [90, 60]]])
    assert any("guides cross" in warning for warning in crossed.warnings)


def test_a_stiff_warp_bends_less(model):
    def measure_bending(stiffness):
        return np.abs(
            np.diff(model.solve(FACE, CAT, stiffness=stiffness).solution.top_layer.field, 2, axis=0)
        ).mean()

    assert measure_bending(1) < measure_bending(0) / 2


@pytest.mark.parametrize("exposure", [0.002, 60])
def test_exposure_changes_neither_the_match_nor_the_range(model, morph, exposure):
    a, b = FACE * exposure, CAT * exposure
    a[5:9, 5:9], a[100, 20], a[20, 100] = -0.1 * exposure, np.nan, np.inf
    scaled = model.solve(a, b)
    assert np.linalg.norm(scaled.track(POINTS, 1) - morph.track(POINTS, 1), axis=1).mean() < 3
    assert scaled.frame(0.5)[..., :3].mean() == pytest.approx(
        exposure * morph.frame(0.5)[..., :3].mean(), 0.1
    )
    assert scaled.frame(0.01).min() < -0.05 * exposure


@pytest.mark.parametrize(
    "degenerate",
    [np.full((1, 1, 3), 0.5), np.full((51, 99, 3), [0.1, 0.7, 0.3]), np.zeros((20, 20, 4))],
    ids=["1x1", "flat", "transparent"],
)
def test_an_image_with_nothing_to_match_still_morphs(model, degenerate):
    for a, b in ((degenerate, FACE), (FACE, degenerate)):
        morph = model.solve(a, b)
        start, midpoint, end = (morph.frame(time) for time in (0, 0.5, 1))
        assert midpoint.shape == (*a.shape[:2], 4)
        assert 0 <= midpoint.min() <= midpoint.max() <= 1 + 1e-5
        assert midpoint.mean() == pytest.approx((start.mean() + end.mean()) / 2, abs=0.15)


def test_a_range_tracks_a_moving_subject_and_reads_no_frame_ahead(model):
    scene = decode_photo(data.astronaut()[:300, 75:375])
    read_indices = []

    def generate_frames():
        for index in range(5):
            read_indices.append(index)
            yield scene[16:112, 16:112], scene[16:112, 4 * index + 8 :][:, :96], {}

    morphs = model.solve_range(generate_frames())
    first = next(morphs)
    assert read_indices == [0]
    tracked = np.array([morph.track([[48, 40]], 1)[0] for morph in (first, *morphs)])
    assert tracked == pytest.approx(np.array([[56 - 4 * index, 40] for index in range(5)]), abs=2)


def test_invalid_options_are_named(model):
    with pytest.raises(TypeError, match="stifness"):
        model.solve(FACE, CAT, stifness=1)
    with pytest.raises(MorphError, match=r"shape \(N, 2, 2\)"):
        model.solve(FACE, CAT, guides=[1, 2])
    with pytest.raises(MorphError, match="fill, fit or stretch"):
        model.solve(FACE, CAT, fit="crop")
