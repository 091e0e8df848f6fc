"""The solver's warnings reach the node, the operator's report and a background render's console."""

from dataclasses import replace

import pytest

from morphnode.core.solver_warnings import OPPOSITE_FACING_WARNING
from morphnode.frame.solution import Solution

pytestmark = pytest.mark.one_blender

WARNINGS = (OPPOSITE_FACING_WARNING, "Another warning.")
EXPECTED_WARNINGS = [f"{OPPOSITE_FACING_WARNING} Turn on Mirror B.", "Another warning."]
EXPECTED_NOTICES = [f"morphnode: Morph: {warning}" for warning in EXPECTED_WARNINGS]


def read_notices(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if line.startswith("morphnode:")]


def test_a_solve_reports_its_warnings_and_each_render_prints_them(
    scene_fixture, bpy, solver, monkeypatch, capfd
):
    solve_stepwise = solver.solve_stepwise

    def solve_with_warnings(*arguments):
        return replace((yield from solve_stepwise(*arguments)), warnings=WARNINGS)

    monkeypatch.setattr(solver, "solve_stepwise", solve_with_warnings)
    scene_fixture.add_morph()
    assert scene_fixture.settings.warnings.splitlines() == EXPECTED_WARNINGS
    reports = capfd.readouterr().out
    assert all(f"Warning: Morph: {warning}" in reports for warning in EXPECTED_WARNINGS)
    scene_fixture.render()
    assert read_notices(capfd) == EXPECTED_NOTICES
    scene_fixture.settings.mirror_b = True
    scene_fixture.render()
    assert read_notices(capfd)[0].endswith("Turn off Mirror B.")


def test_a_range_that_a_render_solves_prints_each_warning_once(scene_fixture, bpy, monkeypatch, capfd):
    from morphnode.blender.jobs import on_demand

    solve_range_stepwise = on_demand.solve_range_stepwise

    def solve_with_warnings(*arguments):
        for step in solve_range_stepwise(*arguments):
            yield replace(step, warnings=WARNINGS) if isinstance(step, Solution) else step

    monkeypatch.setattr(on_demand, "solve_range_stepwise", solve_with_warnings)
    scene_fixture.add_morph(solution=Solution.create_dissolve())
    settings = scene_fixture.settings
    settings.automatic = True
    settings.layers = "ONE"
    scene_fixture.scene.frame_end = 2
    settings.frame_start, settings.frame_end = 1, 2
    scene_fixture.scene.render.filepath = str(scene_fixture.directory / "f#")
    bpy.ops.render.render(animation=True)
    assert read_notices(capfd) == EXPECTED_NOTICES
