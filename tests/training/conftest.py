import numpy as np
import pytest
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from morphnode_cli.app import app
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.loop import train
from morphnode_export.run import export_run

TINY_SETTINGS = {
    "preset": "paper",
    "published": True,  # the only recipe that can step without VGG
    "even_kernels": True,
    "size": 32,
    "width": 4,
    "frames": 3,
    "outline_pairs": 2,
    "precision": "float32",
}


@pytest.fixture(scope="session")
def write_ellipses():
    """A function that fills a directory with random colored ellipses on white, and returns it."""

    def write_images(directory, count, size=40):
        directory.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        for index in range(count):
            image = Image.new("RGB", (size, size), "white")
            box = size * np.r_[rng.uniform(0.08, 0.38, 2), rng.uniform(0.62, 0.92, 2)]
            ImageDraw.Draw(image).ellipse(box.tolist(), tuple(rng.integers(0, 180, 3).tolist()))
            image.save(directory / f"{index:04}.png")
        return directory

    return write_images


@pytest.fixture(scope="session")
def ellipse_directory(tmp_path_factory, write_ellipses):
    return write_ellipses(tmp_path_factory.mktemp("ellipses"), 40)


@pytest.fixture(scope="session")
def tiny_settings():
    """Settings under which a step is fast."""
    return TINY_SETTINGS


@pytest.fixture(scope="session")
def weights_without_vgg():
    return {"transition": 0, "warp": 0, "endpoint": 0, "outline": 100}


@pytest.fixture(scope="session")
def vgg():
    return Vgg()


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, ellipse_directory, weights_without_vgg):
    """The directory of a run that is just long enough to learn something."""
    run_directory = tmp_path_factory.mktemp("trained") / "run"
    settings = {"steps": 150, "width": 8, "outline_pairs": 8, "learning_rate": 2e-3}
    settings["weights"] = weights_without_vgg
    train(ellipse_directory, run_directory, TINY_SETTINGS | settings, device="cpu", quiet=True)
    return run_directory


@pytest.fixture(scope="session")
def model_path(trained_run):
    path = trained_run.with_name("ellipses.morph")
    export_run(trained_run, path)
    return path


@pytest.fixture
def run_cli():
    """Run a command and return its stdout. With `expected_error`, it must fail with that in one line."""

    def run_command(*arguments, expected_error=None):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        if expected_error is None:
            assert result.exit_code == 0, result.output
        else:
            assert result.exit_code == 1
            assert expected_error in result.stderr and result.stderr.count("\n") == 1, result.stderr
        return result.stdout

    return run_command
