"""What a solve reports about itself, and the thresholds behind it."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from synthetic_shots import CAT, FACE, GRAVEL, LAWN, composite_images, draw_cutout

from morphnode import Morph
from morphnode.frame.solution import Solution
from morphnode.model.default import get_default_model_path
from morphnode.model.sessions import Sessions
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.debug_images import DEBUG_IMAGE_NAMES
from morphnode.solve.solver import Solver
from morphnode.solve.strategies.selection import STRATEGIES

A = composite_images(draw_cutout(FACE, 200, 160, 110), GRAVEL)
B = composite_images(draw_cutout(CAT, 270, 150, 125), LAWN)


def test_a_threshold_in_the_config_adds_a_candidate_and_the_diagnostics_report_it(caplog):
    config = replace(DEFAULT_CONFIG, scoring=replace(DEFAULT_CONFIG.scoring, good_damage=0))
    with caplog.at_level(logging.INFO, "morphnode.solve"):
        solution = Solver(get_default_model_path(), "cpu", config).solve(A, B)
    report = json.loads(json.dumps(solution.diagnostics.to_dict(), allow_nan=False))
    layered, warped = report["candidates"].values()
    assert list(report["candidates"]) == ["subjects", "single_warp"] and report["strategy"] == "subjects"
    assert layered["total"] == pytest.approx(
        layered["damage"] + layered["residual"] + layered["distortion"] / 2
    )
    assert f"{warped['total']:.2f}, against {layered['total']:.2f}" in report["rejected"]["single_warp"]
    assert {*report["rejected"], "subjects"} == {strategy.name for strategy in STRATEGIES}
    assert [
        record.getMessage() for record in caplog.records if record.name.startswith("morphnode.solve")
    ] == [f"Strategy subjects, 2 layer(s): {report['reason']}"]


def test_debug_images_show_the_mattes_the_matches_and_the_field(model):
    morph = model.solve(A, B)
    images = morph.render_debug_images()
    assert tuple(images) == DEBUG_IMAGE_NAMES
    assert all(len(image) == 299 and np.all(image[..., 3] == 1) for image in images.values())
    assert images["candidates"].shape[1] == 896 * len(morph.diagnostics.candidates)
    # The subject is tinted red in both panels, and the background is not.
    redness = images["mattes"][..., 0] - images["mattes"][..., 1]
    assert (
        min(redness[150, 187], redness[140, 448 + 252]) > 0.2
        and max(redness[10, 10], redness[10, 458]) < 0.01
    )
    # The static background has the same dots in both panels, over textures that differ.
    assert np.array_equal(images["matches"][7, 11], images["matches"][7, 448 + 11])
    assert not np.array_equal(images["matches"][14, 22], images["matches"][14, 448 + 22])
    # The background's panel is white. The subject moves right, which is red.
    assert images["field"][:, :448].min() > 0.999
    assert images["field"][145, 448 + 220, :3].argmax() == 0 and images["field"][145, 448 + 220, 1] < 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 3)])
def test_a_solution_built_by_hand_has_debug_images_but_no_diagnostics(shape):
    morph = Morph(Solution.create_dissolve(), *[np.zeros((*shape, 4), np.float32)] * 2)
    assert morph.diagnostics is None
    assert all(np.isfinite(image).all() for image in morph.render_debug_images().values())


def test_moving_a_guide_runs_only_the_generator_and_the_score(model, monkeypatch):
    model.solve(A, B)
    executed_graphs = []
    run = Sessions.run

    def record_run(sessions, graph, **inputs):
        executed_graphs.append(graph)
        return run(sessions, graph, **inputs)

    monkeypatch.setattr(Sessions, "run", record_run)
    model.solve(A, B, guides=[[[200, 150], [290, 170]]])
    assert executed_graphs == ["generator", "features"]
