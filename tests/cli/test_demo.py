import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from morphnode_cli.app import app


def test_demo_writes_a_morph_and_second_run_keeps_edited_files():
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "Warning" not in result.output
    output_directory = Path("morphnode-demo")
    assert (output_directory / "morph.blend").exists() == bool(find_spec("bpy"))
    assert ".blend" in result.stdout
    with Image.open(output_directory / "morph.gif") as animation:
        for index, name in ((0, "a.png"), (animation.n_frames // 2, "b.png")):
            animation.seek(index)
            assert (
                np.abs(np.array(animation.convert("RGB"), int) - Image.open(output_directory / name)).mean()
                < 6
            )

    (output_directory / "morph.blend").write_text("edited")
    assert CliRunner().invoke(app, ["demo"], catch_exceptions=False).exit_code == 0
    assert (output_directory / "morph.blend").read_text() == "edited"


@pytest.mark.parametrize("command", ["train . -o run", "export . -o new.morph", "eval ."])
def test_missing_pytorch_error_names_the_extra(monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 1
    assert re.fullmatch(r'Error: .* run `pip install "\.\[train\]"` .*\n', result.stderr)
