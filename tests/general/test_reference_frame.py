"""Footage whose first frames do not show its subject."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_shots import CAT, FACE, GRAVEL, LAWN, composite_images, draw_cutout, draw_text

from morphnode import MorphError
from morphnode.core.morphology import compute_iou
from morphnode.core.steps import run_steps
from morphnode.frame.solution import Solution
from morphnode.solve.settings import Settings
from morphnode.solve.video.keyframe_tracker import CROSSFADE_LENGTH
from morphnode.solve.video.propagation import MAP_NAMES
from morphnode.solve.video.sequence import (
    get_first_required_index,
    get_sample_indices,
    solve_range_stepwise,
    solve_reference,
)
from morphnode.solve.video.tracker import RESTART_INTERVAL

SUBJECT = draw_cutout(FACE, 200, 160, 110)
A = composite_images(SUBJECT, GRAVEL)
B = composite_images(draw_cutout(CAT, 270, 150, 125), LAWN)
WHITE = np.ones_like(A)
BLACK = WHITE * np.float32([0, 0, 0, 1])
SLATE = composite_images(draw_text("SCENE 4  TAKE 2", 240, 160, 50), BLACK)


def fade_from(color, weight):
    return ((1 - weight) * color + weight * np.sqrt(A)) ** 2


# The frames before A, and how many of them show the subject.
LEAD_INS = {
    "black": ([BLACK, fade_from(BLACK, 0.3)], 1),
    "white": ([WHITE, fade_from(WHITE, 0.3)], 1),
    "slate": ([SLATE], 0),
    "empty set": ([GRAVEL] * 8, 0),
}


def assert_subject_is_matted(morph):
    assert morph.mattes is not None
    assert compute_iou(morph.mattes[0], SUBJECT[..., 3]) > 0.93


@pytest.mark.parametrize("kind", LEAD_INS)
def test_a_list_gets_the_subjects_layers_on_every_frame(model, kind):
    lead_in, visible_count = LEAD_INS[kind]
    morphs = list(model.solve_range([(a, B, {}) for a in [*lead_in, A, A, A]]))
    empty_count = len(lead_in) - visible_count
    assert {morph.diagnostics.strategy for morph in morphs} == {"subjects"}
    assert morphs[0].diagnostics.reference_sample > 0
    assert len({tuple(layer.spec for layer in morph.solution.layers) for morph in morphs}) == 1
    assert not any(morph.mattes[0].any() for morph in morphs[:empty_count])
    for morph in morphs[empty_count:]:
        assert_subject_is_matted(morph)
    expected = morphs[-1].track([[200, 160]], 1)
    assert all(np.abs(morph.track([[200, 160]], 1) - expected).max() < 1 for morph in morphs[empty_count:])


@pytest.mark.parametrize("kind", ["black", "slate", "empty set"])
@pytest.mark.exhaustive
def test_a_stream_gets_the_subjects_layers_once_it_shows_the_subject(model, kind):
    *_, last = model.solve_range((a, B, {}) for a in [*LEAD_INS[kind][0], A])
    assert_subject_is_matted(last)


def test_a_stream_with_samples_keeps_one_layout_and_the_first_frames_options(model):
    frames = [(BLACK, B, {"mix": "linear"}), (A, B, {})]
    morphs = list(model.solve_range(iter(frames), samples=frames))
    assert [(len(morph.solution.layers), morph.solution.perceptual) for morph in morphs] == [(2, False)] * 2


def test_a_representative_first_frame_stays_the_reference_although_the_shot_fades_out(model):
    samples = [(a, B, Settings()) for a in (A, A, GRAVEL, fade_from(BLACK, 0.3), BLACK)]
    assert run_steps(solve_reference(model.solver, samples)).solution.diagnostics.reference_sample == 0


def test_a_job_that_starts_during_the_lead_in_gets_identical_maps(model):
    index = RESTART_INTERVAL + CROSSFADE_LENGTH - 1
    shifted = np.roll(A, 12, axis=1)
    frames = [
        (BLACK if frame < RESTART_INTERVAL + 4 else shifted, B, Settings()) for frame in range(index + 1)
    ]
    reference = run_steps(solve_reference(model.solver, [frames[0], (A, B, Settings())]))
    expected, actual = (
        [
            step
            for step in solve_range_stepwise(model.solver, frames[start:], reference)
            if isinstance(step, Solution)
        ][-1]
        for start in (0, get_first_required_index(index))
    )
    assert not np.array_equal(expected.top_layer.mattes, reference.solution.top_layer.mattes)
    for name in MAP_NAMES:
        np.testing.assert_array_equal(getattr(actual.top_layer, name), getattr(expected.top_layer, name))


@given(st.integers(1, 100_000))
def test_at_most_five_distinct_samples_span_the_shot(frame_count):
    indices = get_sample_indices(frame_count)
    assert indices == sorted(set(indices)) and len(indices) == min(frame_count, 5)
    assert (indices[0], indices[-1]) == (0, frame_count - 1)


def test_an_empty_shot_gives_no_morph_and_empty_samples_are_an_error(model):
    assert not list(model.solve_range([]))
    with pytest.raises(MorphError, match="at least one frame"):
        next(model.solve_range([(A, B, {})], samples=[]))
