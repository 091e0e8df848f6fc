"""`mirror_b` and `mirror_a` in the library, and the warning that recommends them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from morphnode import GuidePair, Guides, Model, Morph, SubjectClick
from morphnode.core.color import srgb_to_linear
from morphnode.core.sampling import sample_bilinear
from morphnode.core.solver_warnings import OPPOSITE_FACING_WARNING
from morphnode.render.plates import Plate, resample_to_canvas

SIZE = 128
FACE, CAT = (
    resample_to_canvas(srgb_to_linear(code_values.astype(np.float32) / 255), (SIZE, SIZE))
    for code_values in (data.astronaut()[10:250, 105:345], data.chelsea()[:, 90:390])
)
MASK = np.zeros((SIZE, SIZE), np.float32)
MASK[20:110, 12:88] = 1
CLEAN_PLATE = np.dstack([np.tile(np.linspace(0, 1, SIZE, dtype=np.float32), (SIZE, 1))] * 3)
SIDES = st.integers(1, 40)


@pytest.fixture(scope="module")
def model():
    return Model()


def create_options(is_flipped):
    """Return guides, masks and a clean plate for CAT as B, or if `is_flipped` for its mirror image."""
    columns = np.s_[:, ::-1] if is_flipped else np.s_[:]
    guide_x, click_x = (SIZE - x if is_flipped else x for x in (80, 40))
    return {
        "guides": Guides([GuidePair((52, 56), (guide_x, 52))], [SubjectClick("b", (click_x, 64))]),
        "mask_a": MASK,
        "mask_b": MASK[columns],
        "exact_masks": True,
        "clean_b": CLEAN_PLATE[columns],
    }


def test_mirror_b_equals_flipping_b_and_everything_that_lies_over_it(model):
    morph = model.solve(FACE, CAT, mirror_b=True, **create_options(False))
    expected = model.solve(FACE, CAT[:, ::-1], **create_options(True))
    assert np.array_equal(morph.frame(1)[..., :3], CAT[:, ::-1])
    passes, expected_passes = morph.passes(0.6), expected.passes(0.6)
    for name, image in expected_passes.items():
        if name.endswith("st_b"):
            image[..., 0] = 1 - image[..., 0]
        assert np.abs(passes[name] - image).max() < 1e-3, name


def test_st_map_and_solution_apply_to_other_passes_of_the_unflipped_b(model):
    morph = model.solve(FACE, CAT, mirror_b=True, layers=1)
    other_morph = Morph(morph.solution, CLEAN_PLATE, CLEAN_PLATE)
    assert np.array_equal(other_morph.frame(1)[..., :3], CLEAN_PLATE[:, ::-1])
    st_map = morph.passes(0.5)["st_b"]
    mapped = sample_bilinear(CLEAN_PLATE, np.dstack([st_map[..., 0], 1 - st_map[..., 1]]))
    assert np.abs(mapped - other_morph.warped(0.5)[1][..., :3]).mean() < 2e-3


def test_mirror_a_plays_mirror_b_backwards(model):
    forward = model.solve(FACE, CAT, mirror_b=True, layers=1)
    backward = model.solve(CAT, FACE, mirror_a=True, layers=1)
    assert np.array_equal(backward.frame(0), forward.frame(1))
    assert np.abs(backward.frame(0.7) - forward.frame(0.3)).mean() < 1e-3
    assert backward.track([[30, 40]], 0)[0] == pytest.approx((SIZE - 30, 40), abs=0.1)


def test_a_pin_holds_still(model):
    pin = GuidePair((30, 40), (30, 40), frame=None)
    morph = model.solve(FACE, CAT, mirror_b=True, layers=1, guides=Guides([pin]))
    assert morph.track([[30, 40]], 1)[0] == pytest.approx((30, 40), abs=0.5)


def test_footage_is_mirrored_and_logs_each_warning_once(model, caplog):
    crossing_guides = [[(40, 64), (40, 64)], [(88, 64), (88, 64)], [(64, 30), (64, 30)]]
    options = {"layers": 1, "mirror_b": True, "guides": crossing_guides}
    morphs = list(model.solve_range([(FACE, CAT, options)] * 2))
    assert all(np.array_equal(morph.frame(1)[..., :3], CAT[:, ::-1]) for morph in morphs)
    assert any("guides cross" in warning for warning in morphs[0].warnings)
    assert [record.message for record in caplog.records] == list(morphs[0].warnings)


@pytest.mark.parametrize("mirror_b", [False, True])
def test_the_facing_warning_names_the_option_and_is_logged(model, monkeypatch, caplog, mirror_b):
    solution = replace(model.solve(FACE, FACE).solution, warnings=(OPPOSITE_FACING_WARNING,))
    monkeypatch.setattr(model.solver, "solve", lambda *_: solution)
    expected = f"{OPPOSITE_FACING_WARNING} Solve with mirror_b={not mirror_b}."
    assert model.solve(FACE, CAT, mirror_b=mirror_b).warnings == (expected,)
    assert [record.message for record in caplog.records] == [expected]


@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.sampled_from(["fill", "fit", "stretch"]))
def test_a_mask_stays_on_a_mirrored_plate_of_any_shape(image_size, canvas_size, fit):
    mask = np.random.default_rng(0).random(image_size[::-1], np.float32)
    plate = Plate.from_image(np.dstack([mask] * 3), "B", canvas_size, fit)
    mirrored = plate.with_mirroring(True)
    assert np.array_equal(mirrored.pixels, plate.pixels[:, ::-1])
    assert np.allclose(mirrored.resample_mask(mask, "B's mask"), mirrored.pixels[..., 0], atol=1e-6)
    assert np.array_equal(mirrored.with_mirroring(False).pixels, plate.pixels)
