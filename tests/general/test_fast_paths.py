"""What a solve skips or previews must not change its result."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from synthetic_shots import CAT, FACE, GRAVEL, HEIGHT, LAWN, WIDTH, composite_images, draw_cutout

from morphnode import GuidePair, Guides, LayerEdits, SubjectStroke
from morphnode.core.steps import run_steps
from morphnode.frame.track import track_points
from morphnode.solve.analysis import pair as pair_analysis
from morphnode.solve.edit_queries import preview_edit
from morphnode.solve.pipeline import GeneralPipeline
from morphnode.solve.settings import Settings

A = composite_images(draw_cutout(FACE, 200, 160, 110), GRAVEL)
B = composite_images(draw_cutout(CAT, 270, 150, 125), LAWN)


def spy_on_graphs(solver):
    return mock.patch.object(solver.sessions, "run", wraps=solver.sessions.run)


def assert_equal_maps(solution, expected, names=("field", "mattes", "correction", "arrival_map")):
    for layer, expected_layer in zip(solution.layers, expected.layers, strict=True):
        for name in names:
            np.testing.assert_array_equal(getattr(layer, name), getattr(expected_layer, name), name)


def create_uncached_pipeline(solver):
    return GeneralPipeline(solver.sessions, solver.info, solver.pipeline.config)


@pytest.mark.exhaustive
def test_an_edit_is_previewed_without_networks_and_then_solved_as_a_fresh_solve_does(model):
    solver = model.solver
    settings = Settings(layers=2, aspect=WIDTH / HEIGHT)
    previous = solver.solve(A, B, settings)
    point_a = np.array([[200 / WIDTH, 0.5]])
    point_b = track_points(previous, point_a, 1.0) + 0.03
    stroke = SubjectStroke("a", [(0.55, 0.5), (0.8, 0.5)], 0.03)
    edited = settings.with_guides(Guides([GuidePair(point_a, point_b)], edits=LayerEdits(strokes=[stroke])))
    with spy_on_graphs(solver) as run_graph:
        assert run_steps(preview_edit(solver, A, B, settings, previous)) is None
        preview = run_steps(preview_edit(solver, A, B, edited, previous))
    assert not run_graph.called
    assert np.abs(track_points(preview, point_a, 1.0) - point_b).max() < 0.002

    draft = solver.solve(A, B, replace(edited, is_draft=True))
    final = solver.solve(A, B, edited)
    fresh = run_steps(create_uncached_pipeline(solver).solve_pair(solver.create_proxies(A, B), edited))
    assert_equal_maps(preview, fresh, ["mattes"])
    assert_equal_maps(draft, fresh)
    assert_equal_maps(final, fresh)
    assert_equal_maps(final, fresh, ["confidence"])

    # The previous warp would not suit what remains of the subject.
    erasure = SubjectStroke("a", (0.35, 0.5), 0.2, remove=True)
    erased = settings.with_guides(Guides([], edits=LayerEdits(strokes=[erasure])))
    assert run_steps(preview_edit(solver, A, B, erased, previous)) is None


def test_flat_graphics_run_no_network(model):
    a, b = np.zeros((2, 96, 96, 4), np.float32)
    a[20:70, 30:50] = b[40:60, 15:80] = 0.8, 0.1, 0.1, 1
    with spy_on_graphs(model.solver) as run_graph:
        solution = model.solver.solve(a, b)
    assert solution.diagnostics.strategy == "flat_graphics" and not run_graph.called


@pytest.mark.exhaustive
def test_a_blend_of_one_scene_estimates_its_alignment_once(model):
    estimate = pair_analysis.estimate_global_alignment
    with mock.patch.object(pair_analysis, "estimate_global_alignment", wraps=estimate) as spy:
        model.solve_blend([A[:, 8:], A[:, :-8]])
    assert spy.call_count == 1
