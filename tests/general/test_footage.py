"""Ranges, on the benchmark's shots and by its metrics."""

import sys
import weakref
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from morphnode.core.morphology import compute_iou
from morphnode.core.sampling import get_pixel_grid
from morphnode.core.steps import run_steps
from morphnode.frame.solution import Solution
from morphnode.frame.track import track_points
from morphnode.guides.constraints import Constraints
from morphnode.model.sessions import Sessions
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.segmentation.mattes import mask_to_alpha
from morphnode.solve.settings import Settings
from morphnode.solve.video.keyframe import Keyframe
from morphnode.solve.video.keyframe_tracker import CROSSFADE_LENGTH
from morphnode.solve.video.propagation import MAP_NAMES
from morphnode.solve.video.sequence import get_first_required_index, solve_range_stepwise, solve_reference
from morphnode.solve.video.tracker import RESTART_INTERVAL

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import footage as metrics
from shots import HD, make_clip_pair

# The solver reads no more of an HD frame than this.
SMALL_SIZE = (800, 450)
CLIPS = make_clip_pair(*metrics.PAIRS[0])
SMALL_CLIPS = [replace(clip, size=SMALL_SIZE) for clip in CLIPS]


class SolvedRange(NamedTuple):
    solutions: list
    executed_graphs: list


def solve_frames(model, frames, reference):
    return (
        step for step in solve_range_stepwise(model.solver, frames, reference) if isinstance(step, Solution)
    )


def build_inputs(frame):
    return *(clip.render_frame(frame) for clip in SMALL_CLIPS), Settings()


@pytest.fixture(scope="module")
def reference(model):
    return run_steps(solve_reference(model.solver, [build_inputs(0)]))


@pytest.fixture(scope="module")
def full_range(model, reference):
    """A hundred frames."""
    executed_graphs = []
    run = Sessions.run

    def record_run(sessions, graph, **inputs):
        executed_graphs.append(graph)
        return run(sessions, graph, **inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sessions, "run", record_run)
        return SolvedRange(
            list(solve_frames(model, map(build_inputs, range(100)), reference)), executed_graphs
        )


def test_the_warp_error_changes_by_a_fraction_of_an_hd_pixel_per_frame(full_range):
    tracked = [
        track_points(solution, CLIPS[0].to_frame(metrics.FEATURES, frame) / HD, 1) * HD
        for frame, solution in enumerate(full_range.solutions)
    ]
    changes = np.linalg.norm(np.diff(metrics.compute_warp_errors(CLIPS, tracked), axis=0), axis=-1)
    # Where the warp stretches A several times, it magnifies the tracker's error as much.
    assert np.quantile(changes, 0.95) < 0.4 and changes.max() < 1.5


def test_the_matte_edge_follows_the_outline_and_does_not_flicker(full_range):
    for side, clip in enumerate(CLIPS):
        offsets = [
            metrics.compute_edge_offsets(clip, solution.top_layer.mattes[..., side], frame)
            for frame, solution in enumerate(full_range.solutions)
        ]
        assert np.abs(offsets).mean() < 5
        assert np.quantile(np.abs(np.diff(offsets, axis=0)), 0.99) < 0.6


def test_no_keyframe_is_solved_while_the_reference_can_be_tracked(full_range):
    assert set(full_range.executed_graphs) <= {"features", "foreground", "skin"}
    assert full_range.executed_graphs.count("features") <= 4


def test_every_frame_has_the_same_layout_of_small_maps(full_range, reference):
    def describe_layout(solution):
        return [
            (layer.spec, *(np.shape(getattr(layer, name)) for name in MAP_NAMES)) for layer in solution.layers
        ]

    assert all(
        describe_layout(solution) == describe_layout(reference.solution) for solution in full_range.solutions
    )
    top = reference.solution.top_layer
    assert (top.size, len(top.arrival_map), top.correction.shape[2], len(top.mattes)) == (128, 128, 48, 448)
    assert not any(solution.layers[0].field.any() for solution in full_range.solutions)


def test_a_job_that_starts_late_gets_identical_maps(model, reference, full_range):
    index = RESTART_INTERVAL + CROSSFADE_LENGTH - 1
    first_index = get_first_required_index(index)
    assert get_first_required_index(index - 1) < first_index
    *_, actual = solve_frames(model, map(build_inputs, range(first_index, index + 1)), reference)
    expected = full_range.solutions[index]
    for name in MAP_NAMES:
        np.testing.assert_array_equal(getattr(actual.top_layer, name), getattr(expected.top_layer, name))


def test_a_cut_gets_a_keyframe_at_once_and_each_frame_meets_its_own_guides(model, reference):
    other_clip = make_clip_pair("cat", "wall", "cat", "lawn", SMALL_SIZE)[0]
    first_guide = np.array([[[0.52, 0.5], [0.6, 0.52]]], np.float32)
    guides = first_guide, first_guide + np.float32([[0, 0], [0.005, 0]])
    first_frame = build_inputs(0)
    frames = [
        first_frame,
        *(
            (
                other_clip.render_frame(60),
                first_frame[1],
                Settings(guides=Constraints.from_point_pairs(guide)),
            )
            for guide in guides
        ),
    ]
    _, *solutions = solve_frames(model, frames, reference)
    assert (
        compute_iou(
            solutions[0].top_layer.mattes[..., 0], mask_to_alpha(other_clip.render_cutout(60)[..., 3])
        )
        > 0.9
    )
    for solution, guide in zip(solutions, guides, strict=True):
        assert track_points(solution, guide[:, 0], 1) == pytest.approx(guide[:, 1], abs=2e-3)


def test_a_range_keeps_only_the_current_frame_in_memory(model, reference):
    image_references = []

    def generate_frames():
        for frame in range(5):
            a, b, settings = build_inputs(frame)
            image_references.append(weakref.ref(a))
            yield a, b, settings

    for count, _ in enumerate(solve_frames(model, generate_frames(), reference), 1):
        assert len(image_references) == count and all(image() is None for image in image_references[:-1])


def test_a_small_change_of_a_mask_or_the_stiffness_is_cross_faded_and_a_jump_is_not(reference):
    def build_settings(shift, stiffness=0.5):
        is_inside = np.linalg.norm(get_pixel_grid(200) - (0.4 + shift, 0.5), axis=-1) < 0.25
        return Settings(mask_a=is_inside.astype(np.float32), stiffness=stiffness)

    layers = reference.solution.layers
    frame = reference.frame._replace(settings=build_settings(0))
    keyframe = Keyframe(frame, layers, reference.match.cues, DEFAULT_CONFIG)
    jitter, drift, jump, stiffer = (
        keyframe.measure_settings_change(build_settings(*arguments), layers)
        for arguments in ((0.01,), (0.05,), (0.2,), (0, 0.6))
    )
    assert jitter <= 0 < drift < 1 <= jump and 0 < stiffer < 1
