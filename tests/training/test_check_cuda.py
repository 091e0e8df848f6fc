import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from morphnode import Morph, MorphError
from morphnode.frame.solution import Solution
from morphnode_cli.app import app
from morphnode_cli.check_cuda import compare_morphs


def make_shifted_morph(shift, gray=0.5):
    """Return a morph of a flat image, 200 px wide, whose midpoint is `shift` pixels from A."""
    image = np.full((100, 200, 3), gray, np.float32)
    field = np.tile(np.float32([-2, 0, 2, 0]) * shift / 200, (16, 16, 1))
    return Morph(Solution.from_field(field), image, image)


def test_missing_gpu_is_reported_before_any_work(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = CliRunner().invoke(app, ["check-cuda"], catch_exceptions=False)
    assert result.exit_code == 1
    assert "cannot use the device 'cuda'" in result.stderr
    assert not result.stdout


def test_similar_morphs_pass():
    assert "0.100 px" in compare_morphs(make_shifted_morph(5.1), make_shifted_morph(5))


@pytest.mark.parametrize("arguments", [{"shift": 5.5}, {"shift": 5, "gray": 0.51}])
def test_different_warp_or_color_fails(arguments):
    with pytest.raises(MorphError, match="The limits are"):
        compare_morphs(make_shifted_morph(**arguments), make_shifted_morph(5))
