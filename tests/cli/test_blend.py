"""`morphnode blend`, with the tiny model."""

import re
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from morphnode.animation.inputs import Inputs
from morphnode.solve.groupwise import MAX_INPUT_COUNT
from morphnode_cli.app import app


@pytest.fixture
def run_blend(sliding_model):
    def run_command(arguments):
        command = ["blend", *arguments.split(), "--model", str(sliding_model)]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    return run_command


def read_code_values(path):
    with Image.open(path) as image:
        return np.asarray(image).astype(int)


def test_colors_mix_by_their_weights_at_the_first_inputs_size(run_blend):
    Image.new("RGB", (30, 40), "lime").save("green.png")
    result = run_blend("green.png red.png blue.png --weights 1,1,2 --mix linear -o out/blend.png")
    assert "a blend of 3 images at 30x40." in result.output
    code_values = read_code_values("out/blend.png")
    # Linear 0.25, 0.25 and 0.5.
    assert code_values.shape == (40, 30, 3) and (code_values == (137, 137, 188)).all()


def test_a_single_weight_writes_that_input(run_blend):
    run_blend("a.png b.png red.png --weights 0,1,0 -o blend.png")
    assert np.array_equal(read_code_values("blend.png"), read_code_values("b.png"))


def test_the_order_of_the_inputs_does_not_matter(run_blend):
    run_blend("a.png b.png white.png --weights 3,2,1 -o first.png")
    run_blend("white.png a.png b.png --weights 1,3,2 -o second.png")
    assert np.abs(read_code_values("first.png") - read_code_values("second.png")).max() <= 1


def test_a_directory_is_read_one_image_at_a_time_and_without_the_output(run_blend, monkeypatch):
    Path("class").mkdir()
    for index in range(6):
        Image.new("RGB", (48, 32), (40 * index,) * 3).save(f"class/{index}.png")
    Image.new("RGB", (48, 32), "red").save("class/mean.png")
    plates, live_counts = weakref.WeakSet(), []
    create_plate = Inputs.create_plate

    def record_plate(*arguments):
        live_counts.append(len(plates))
        plates.add(plate := create_plate(*arguments))
        return plate

    monkeypatch.setattr(Inputs, "create_plate", record_plate)
    assert "a blend of 6 images" in run_blend("class -o class/mean.png --overwrite").output
    assert len(live_counts) == 3 * 6 and max(live_counts) == 0
    assert np.ptp(read_code_values("class/mean.png")) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png b.png -o out.png --weights -1,2", "0 or more, not -1"),
        ("a.png b.png -o out.png --weights 0,0", "At least one weight must be greater than 0"),
        ("a.png b.png -o out.png --weights 1,1,2", "one weight for each of the 2 images, not 3"),
        ("a.png b.png -o out.png --weights 1:2", "such as 1,1,2, not 1:2"),
        ("a.png -o out.png", "from 2 to 500 images, not 1"),
        pytest.param("a.png " * (MAX_INPUT_COUNT + 1) + "-o out.png", "500 images, not 501", id="too many"),
        ("a.png missing.png -o out.png", "missing.png"),
        ("a.png clip.gif -o out.png", "clip.gif is a clip, and a blend takes only stills"),
        ("a.png b.png -o out.mp4", "must end in .png, .jpg, .tif or .exr"),
        ("a.png b.png -o out.jpg --depth 16", "cannot be written with --depth 16"),
        ("a.png b.png -o b.png", "b.png is one of the inputs"),
    ],
)
def test_invalid_arguments_get_one_sentence_and_change_no_file(run_blend, arguments, message):
    frames = [Image.new("RGB", (48, 32), color) for color in ("red", "blue")]
    frames[0].save("clip.gif", save_all=True, append_images=frames[1:], duration=40)
    files_before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_blend(arguments)
    assert result.exit_code == 1
    assert re.fullmatch(f"Error: .*{re.escape(message)}.*\n", result.stderr), result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == files_before
