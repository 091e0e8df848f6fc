import gc
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from PIL import Image
from typer.testing import CliRunner

from morphnode.model.model_file import ModelInfo, write_model
from morphnode_cli.app import app

GRAPH_HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
# Everything slides right by an eighth of the frame.
STN = """stn (float[1,4,16,16] a, float[1,4,16,16] b) => (float[1,4,16,16] field)
    <float[1,4,1,1] slide = {-0.125, 0, 0.125, 0}> {
    zero = Sub(a, a)
    field = Add(zero, slide)
}"""
# A dissolve by style, with green added towards the middle.
GENERATOR = """generator (float[1,4,16,16] a, float[1,4,16,16] b, float[1,4,16,16] field, float[K,2] times)
    => (float[K,4,16,16] frames)
    <int64 second = {1}, int64[4] shape = {-1, 1, 1, 1}, float one = {1},
     float[1,4,1,1] green = {0, 0.4, 0, 0}> {
    column = Gather<axis = 1>(times, second)
    style = Reshape(column, shape)
    rest = Sub(one, style)
    from_a = Mul(rest, a)
    from_b = Mul(style, b)
    middle = Mul(rest, style)
    tint = Mul(middle, green)
    frames = Sum(from_a, from_b, tint)
}"""


@pytest.fixture(scope="session")
def sliding_model(tmp_path_factory):
    """A tiny ONNX model with known outputs."""
    path = tmp_path_factory.mktemp("model") / "slide.morph"
    texts = {"stn": STN, "generator": GENERATOR}
    graphs = {
        name: onnx.parser.parse_model(GRAPH_HEADER + text).SerializeToString() for name, text in texts.items()
    }
    write_model(path, ModelInfo("paper", 16, 2), graphs)
    return path


@pytest.fixture(autouse=True)
def input_images(tmp_path, monkeypatch):
    """Run each test in its own directory, with four flat images and two noise images."""
    monkeypatch.chdir(tmp_path)
    for color in ("red", "blue", "black", "white"):
        Image.new("RGB", (48, 32), color).save(f"{color}.png")
    for seed, name in enumerate("ab"):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 48, 3), np.uint8)).save(
            f"{name}.png"
        )


@pytest.fixture(autouse=True)
def unfreeze_gc():
    """The command calls `gc.freeze`, because it normally owns its process."""
    yield
    gc.unfreeze()


@pytest.fixture
def run_morph(sliding_model):
    """Run `morphnode morph`. With the regex `expected_error`, it must fail and change no file.

    Without `use_cache` every command solves, so that a comparison of two tests the solver.
    """

    def run_command(arguments, expected_error=None, model=sliding_model, use_cache=False):
        argument_list = arguments.split() if isinstance(arguments, str) else arguments
        files_before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
        model_option = ["--model", str(model)] if model else []
        # With a linear mix, a frame between two flat colors encodes its time.
        mix_option = ["--mix", "linear"] if model == sliding_model else []
        cache_option = [] if use_cache else ["--no-cache"]
        result = CliRunner().invoke(
            app, ["morph", *mix_option, *cache_option, *argument_list, *model_option], catch_exceptions=False
        )
        if expected_error is None:
            assert result.exit_code == 0, result.output
        else:
            assert result.exit_code == 1
            assert re.fullmatch(f"Error: .*{expected_error}.*\n", result.stderr), result.stderr
            assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == files_before
        return result.output

    return run_command


@pytest.fixture
def read_frames():
    """Return the code values of every file in a directory, in name order."""
    import imagecodecs

    return lambda directory="out": np.array(
        [imagecodecs.imread(path) for path in sorted(Path(directory).iterdir())]
    )
