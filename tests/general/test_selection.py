"""Choosing among candidates by their midpoints, the confidence that follows, and the warnings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_shots import CAT, FACE, GRAVEL, LAWN, WORKSHOP, composite_images, draw_cutout

from morphnode.core.sampling import get_pixel_grid, resize_image
from morphnode.core.solver_warnings import OPPOSITE_FACING_WARNING
from morphnode.frame.fields import to_two_way_field
from morphnode.frame.solution import Solution
from morphnode.solve.analysis.handedness import measure_handedness
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.diagnostics import CandidateScore
from morphnode.solve.features.image_features import PatchFeatures, get_patch_centers
from morphnode.solve.mismatch import NOTHING_IN_COMMON_WARNING, UNEQUAL_COUNTS_WARNING
from morphnode.solve.scoring.scorer import MidpointScorer
from morphnode.solve.strategies.selection import choose_candidate

CONFIG = DEFAULT_CONFIG.scoring
MOTORCYCLE = resize_image(WORKSHOP, 320, 480)


def make_score(damage, residual=0.4, distortion=0.2):
    return CandidateScore(damage + residual, damage, residual, distortion, None, None)


@pytest.mark.parametrize(
    ("layered", "warped", "expected"),
    [
        (make_score(0.44), make_score(0.10), "warped"),
        (make_score(0.35), make_score(0.32), "layered"),  # a tie
        (make_score(0.35), make_score(0.20, residual=0.7), "layered"),  # a clean midpoint that aligns nothing
        (make_score(0.35), make_score(0.20, distortion=0.6), "layered"),
        (make_score(0.6, distortion=0.3), make_score(0.7, distortion=0.1), "warped"),  # both are poor
    ],
)
def test_the_best_candidate_wins_and_a_tie_goes_to_the_first(layered, warped, expected):
    assert choose_candidate({"layered": layered, "warped": warped}, CONFIG) == expected


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(-1.2, 1.2), st.floats(0.6, 1.0), st.booleans(), st.booleans())
def test_handedness_tells_a_mirror_image_from_any_rotation(angle, scale, is_mirrored, is_upright):
    def describe_positions(positions):
        phases = np.c_[positions.real, positions.imag] @ np.random.default_rng(0).normal(0, 10, (2, 32))
        weights = np.exp(-((np.abs(positions) / 0.25) ** 2)).reshape(32, 32, 1)
        return PatchFeatures(np.c_[np.cos(phases), np.sin(phases)], weights)

    positions = (get_patch_centers() - 0.5) @ (1, 1j)
    moved = (
        (-positions.conj() if is_mirrored else positions)
        * np.exp(1j * angle)
        / (scale if is_upright else -scale)
    )
    handedness = measure_handedness(describe_positions(positions), describe_positions(moved))
    assert handedness == pytest.approx(-1 if is_mirrored and is_upright else 1, abs=0.05)


@pytest.fixture(scope="module")
def scorer(model):
    solver = model.solver
    images = solver.pipeline.features.extract_pair(*solver.create_proxies(MOTORCYCLE, MOTORCYCLE), False)
    return MidpointScorer(solver.sessions, images, 1.5, False, CONFIG)


def make_warp(halfway_field):
    field = to_two_way_field(halfway_field.astype(np.float32))
    return replace(Solution.from_field(field), basic_rendering=False)


def test_the_confidence_is_low_only_where_the_midpoint_is_damaged(scorer):
    field = np.zeros((128, 128, 2))
    intact = scorer.score_solution(make_warp(field))
    assert intact.total < 0.02 and intact.distortion < 1e-3 and scorer.compute_confidence(intact).min() == 1

    field[48:96, 16:64] = resize_image(np.random.default_rng(0).normal(0, 0.15, (8, 8, 2)), 48)
    torn = scorer.score_solution(make_warp(field))
    confidence = scorer.compute_confidence(torn)
    assert torn.damage > CONFIG.good_damage
    assert confidence[14:22, 6:14].mean() < 0.5 and confidence[:, 22:].mean() > 0.95


def test_distortion_ignores_rotation_and_scale_but_not_a_stretch(scorer):
    offsets = (get_pixel_grid(64) - 0.5) * (1.5, 1)
    similarity = (0.2 * offsets + 0.1 * offsets[..., ::-1] * (-1, 1)) / (1.5, 1)
    assert scorer.score_solution(make_warp(similarity)).distortion < 0.02
    assert scorer.score_solution(make_warp(offsets * (0.3, 0))).is_poor(CONFIG)


def test_a_turned_candidate_ends_the_search_unless_it_is_poor(scorer):
    offsets = (get_pixel_grid(64) - 0.5) * (1.5, 1)
    quarter_turn = np.float32(offsets[..., ::-1] * (-1 / 1.5, 1))
    turned, unturned = (scorer.score_solution(make_warp(quarter_turn * scale)) for scale in (1, 0.1))
    assert replace(turned, damage=0.45).is_good(CONFIG) and not replace(unturned, damage=0.45).is_good(CONFIG)
    assert not replace(turned, damage=0.55).is_good(CONFIG)


def test_subjects_that_face_opposite_ways_are_named_and_not_crushed(model):
    mirrored = np.ascontiguousarray(MOTORCYCLE[:, ::-1, [1, 2, 0, 3]])
    morph = model.solve(MOTORCYCLE, mirrored)
    (warning,) = morph.solution.warnings
    assert warning.startswith(OPPOSITE_FACING_WARNING)
    wheels = np.array([[125.0, 205.0], [385.0, 235.0]])
    assert np.ptp(morph.track(wheels, 0.5)[:, 0]) == pytest.approx(260, rel=0.25)
    # Each wheel is doubled with the other, which the confidence shows.
    assert morph.solution.top_layer.confidence[10:26, 4:28].min() < 0.25


def test_only_images_with_nothing_in_common_get_that_warning(model):
    assert model.solve(GRAVEL, MOTORCYCLE).solution.warnings == (NOTHING_IN_COMMON_WARNING,)
    a = composite_images(draw_cutout(FACE, 200, 160, 110), GRAVEL)
    b = composite_images(draw_cutout(CAT, 270, 150, 125), LAWN)
    assert model.solve(a, b).solution.warnings == ()


def test_unequal_numbers_of_subjects_are_named_on_every_solve(model):
    a = composite_images(draw_cutout(FACE, 110, 90, 70), draw_cutout(CAT, 360, 230, 70), GRAVEL)
    b = composite_images(draw_cutout(CAT, 350, 90, 70), LAWN)
    for _ in range(2):  # the second is from the cache
        assert model.solve(a, b).solution.warnings == (UNEQUAL_COUNTS_WARNING.format(2, 1),)


def test_different_subjects_in_one_scene_get_layers_and_the_same_subject_gets_optical_flow(model):
    a = composite_images(draw_cutout(FACE, 200, 160, 110), GRAVEL)
    moved, replaced = (composite_images(draw_cutout(image, 215, 160, 110), GRAVEL) for image in (FACE, CAT))
    assert model.solve(a, moved).diagnostics.strategy == "dense_flow"
    assert model.solve(a, replaced).diagnostics.strategy == "subjects"
