"""`morphnode morph --debug-dir`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from morphnode import Model, read_picture
from morphnode_cli.demo import IMAGE_DIRECTORY

FILE_NAMES = ["candidates.png", "diagnostics.json", "field.png", "matches.png", "mattes.png"]


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def read_diagnostics(directory):
    return json.loads(Path(directory, "diagnostics.json").read_text())


def test_pair_gives_the_librarys_diagnostics_and_images(run_morph):
    assert "Wrote diagnostics to debug." in run_morph("a.png b.png --debug-dir debug", model=None)
    assert list_names("debug") == FILE_NAMES
    morph = Model().solve(read_picture("a.png"), read_picture("b.png"))
    document = read_diagnostics("debug")
    assert (document["a"], document["b"]) == ("a.png", "b.png")
    assert (document["strategy"], document["reason"]) == (
        morph.diagnostics.strategy,
        morph.diagnostics.reason,
    )
    for name, expected in morph.render_debug_images().items():
        assert np.abs(read_picture(f"debug/{name}.png").pixels - expected.clip(0, 1)).max() < 0.01


def test_chain_gives_one_subdirectory_for_each_transition(run_morph):
    run_morph("a.png b.png red.png -o out.gif --frames 2 --ping-pong --debug-dir debug")
    assert list_names("debug") == ["transition_1", "transition_2"]
    assert list_names("debug/transition_1") == list_names("debug/transition_2") == FILE_NAMES
    assert [read_diagnostics(f"debug/transition_{number}")["b"] for number in (1, 2)] == ["b.png", "red.png"]


@pytest.mark.exhaustive
def test_footage_that_fades_in_is_solved_from_a_later_reference_frame(run_morph):
    mask = Image.new("L", (96, 96))
    ImageDraw.Draw(mask).ellipse((0, 0, 95, 95), 255)
    for name, background, left in (("a.png", data.gravel(), 20), ("b.png", data.brick(), 44)):
        scene = Image.fromarray(background[:160, :160]).convert("RGB")
        scene.paste(Image.open(IMAGE_DIRECTORY / name).resize(mask.size), (left, 32), mask)
        scene.save(name)
    Image.new("RGB", (160, 160)).save("clip_0.png")
    Path("a.png").rename("clip_1.png")
    run_morph("clip_#.png b.png --debug-dir debug --start-frame 10", model=None)
    assert list_names("debug") == FILE_NAMES
    document = read_diagnostics("debug")
    assert (document["frame"], document["strategy"]) == (11, "subjects")


def test_existing_files_need_overwrite_and_other_files_are_kept(run_morph):
    Path("debug").mkdir()
    Path("debug/field.png").write_text("existing")
    Path("debug/notes.txt").write_text("existing")
    run_morph("a.png b.png -o out.gif --debug-dir debug", expected_error=r"field\.png already exists")
    run_morph("a.png b.png --debug-dir a.png", expected_error=r"a\.png is a file, not a directory")
    run_morph("a.png b.png --debug-dir new --sheet new/field.png", expected_error="name of its own")
    run_morph("a.png b.png --debug-dir debug --overwrite")
    assert Image.open("debug/field.png").format == "PNG"
    assert Path("debug/notes.txt").read_text() == "existing"


def test_failed_job_leaves_no_debug_files(run_morph):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:2000])
    run_morph("a.png b.png cut.png --debug-dir debug", expected_error=r"cut\.png is truncated")


def test_debug_images_in_an_input_directory_are_not_inputs(run_morph):
    Path("shots").mkdir()
    for name in ("a.png", "b.png"):
        Path(name).rename(f"shots/{name}")
    for _ in range(2):
        assert "2 frames" in run_morph("shots -o out.gif --frames 2 --debug-dir shots --overwrite")
