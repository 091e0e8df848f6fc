"""Paper runs and models of every format version must open, and give the frames that they first gave.

Never regenerate a directory under stored/. A new version gets a new directory.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from morphnode import Model
from morphnode.core.color import to_display
from morphnode.frame.draw import render_small_frames
from morphnode.frame.maps import FrameParameters
from morphnode.media import read_picture
from morphnode.model.sessions import to_nchw, to_nhwc
from morphnode_engine.training.loop import train
from morphnode_engine.training.run import open_run

STORED = Path(__file__).parent / "stored"
# By the stored dtype: twice float16's rounding error below 1, and float32 arithmetic on another CPU.
TOLERANCES = {"float16": 2**-11, "float32": 5e-5}


# Versions 3 and 4 changed only the general preset: see tests/general/test_stored.py and
# test_prior_fine_tuning.py.
@pytest.fixture(params=[1, 2])
def version_directory(request):
    return STORED / f"v{request.param}"


@pytest.fixture
def pair(version_directory):
    return [read_picture(version_directory / "pictures" / name).pixels for name in ("0000.png", "0001.png")]


@pytest.fixture
def expected(version_directory):
    with np.load(version_directory / "frames.npz") as file:
        return dict(file)


def assert_frames_match(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[expected.dtype.name])


def test_stored_run_gives_the_same_frames(version_directory, pair, expected):
    specs = open_run(version_directory / "run")[0].build_graph_specs()
    a, b = (torch.from_numpy(to_nchw(to_display(image))) for image in pair)
    outputs = specs["generator"].module(a, b, specs["stn"].module(a, b), torch.from_numpy(expected["times"]))
    frames = outputs[0] if isinstance(outputs, tuple) else outputs
    assert_frames_match(to_nhwc(frames.numpy()), expected["network"])


def test_stored_run_resumes_and_ignores_new_images(version_directory, tmp_path):
    run_directory = shutil.copytree(version_directory / "run", tmp_path / "run")
    image_directory = shutil.copytree(version_directory / "pictures", tmp_path / "images")
    (image_directory / "newly_supported.jfif").touch()
    state = train(image_directory, run_directory, {"steps": 41}, resume=True, device="cpu", quiet=True)
    assert state.steps == 41


def test_stored_model_gives_the_same_frames(version_directory, pair, expected):
    morph = Model(version_directory / "paper.morph", device="cpu").solve(*pair, separate_style=True)
    for (time, style), expected_frame in zip(expected["times"], expected["solved"], strict=True):
        (reference_frame,) = render_small_frames(morph.solution, *pair, [FrameParameters(time, style)])
        assert_frames_match(reference_frame, expected_frame)
        assert_frames_match(morph.frame(time, style), expected_frame)


@pytest.mark.parametrize("version_directory", [STORED / "v2"], ids=["v2"])
def test_stored_version_2_published_model_gives_the_same_frame(pair):
    frame = Model(STORED / "model_v2" / "paper.morph", device="cpu").solve(*pair).frame(0.4)
    error = np.abs(frame - np.load(STORED / "model_v2" / "frame.npy"))
    # The stored frame predates the compiled sampler, which differs by 5.4e-4 on average and 0.0104 at most.
    assert error.mean() < 6e-4 and error.max() < 0.011
