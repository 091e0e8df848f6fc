"""`--mirror-b` and `--mirror`, and the solver's warnings."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from morphnode.core.solver_warnings import OPPOSITE_FACING_WARNING
from morphnode.solve.solver import Solver


@pytest.fixture
def flipped_images():
    """Write the mirror images of a.png and b.png as flipped_a.png and flipped_b.png."""
    for name in "ab":
        Image.open(f"{name}.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(f"flipped_{name}.png")


@pytest.mark.parametrize(
    ("arguments", "equivalent_arguments"),
    [
        ("a.png b.png --mirror-b", "a.png flipped_b.png"),
        ("a.png b.png a.png --mirror-b", "a.png flipped_b.png a.png"),
        ("a.png b.png b.png --loop --mirror 1 --mirror 3", "flipped_a.png b.png flipped_b.png --loop"),
        ("a.png b.png --ping-pong --hold 1 --mirror-b", "a.png flipped_b.png --ping-pong --hold 1"),
    ],
)
def test_an_image_is_flipped_in_every_transition_that_shows_it(
    run_morph, read_frames, flipped_images, arguments, equivalent_arguments
):
    run_morph(f"{arguments} --frames 4 -o out/##.png")
    run_morph(f"{equivalent_arguments} --frames 4 -o expected/##.png")
    assert np.array_equal(read_frames(), read_frames("expected"))


def test_a_clip_is_flipped_on_every_frame(run_morph, read_frames, flipped_images):
    for number, name in enumerate("aba", 1):
        shutil.copy(f"{name}.png", f"clip_{number}.png")
        shutil.copy(f"flipped_{name}.png", f"flipped_{number}.png")
    run_morph("b.png clip_#.png --mirror-b -o out/#.png")
    run_morph("b.png flipped_#.png -o expected/#.png")
    assert np.array_equal(read_frames(), read_frames("expected"))


@pytest.mark.parametrize("number", [0, 3])
def test_a_number_that_is_no_input_is_refused(run_morph, number):
    run_morph(f"a.png b.png --mirror {number} -o out/#.png", f"from 1 to 2, not {number}")


@pytest.mark.parametrize(
    ("option", "expected_remedies"),
    [
        ("", ("Add --mirror-b.", "Add --mirror 3.")),
        ("--mirror-b", ("Remove --mirror-b.", "Add --mirror 3.")),
        ("--mirror 2 --mirror 3", ("Remove --mirror 2.", "Remove --mirror 3.")),
    ],
)
def test_each_warning_is_printed_once_with_its_remedy(
    run_morph, monkeypatch, caplog, option, expected_remedies
):
    solve = Solver.solve
    warnings = OPPOSITE_FACING_WARNING, "Another warning."
    monkeypatch.setattr(Solver, "solve", lambda *arguments: replace(solve(*arguments), warnings=warnings))
    output = run_morph(f"a.png b.png red.png --frames 3 -o out/#.png {option}")
    assert [line for line in output.splitlines() if line.startswith("Warning")] == [
        f"Warning: {pair}: {warning}"
        for pair, remedy in zip(("a.png to b.png", "b.png to red.png"), expected_remedies, strict=True)
        for warning in (f"{OPPOSITE_FACING_WARNING} {remedy}", "Another warning.")
    ]
    assert not caplog.records
