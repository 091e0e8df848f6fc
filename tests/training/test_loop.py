import errno
import json
import os
import signal
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from morphnode import MorphError
from morphnode.core.atomic import atomic_path
from morphnode.media import read_picture
from morphnode_engine.training import loop
from morphnode_engine.training.paper import PaperRecipe
from morphnode_engine.training.run import CHECKPOINT_FILE, lock_run, open_run, read_config

LOSS_NAMES = {
    "adversarial",
    "discriminators",
    "transition",
    "reconstruction",
    "warp",
    "identity",
    "endpoint",
    "outline",
}


@pytest.fixture
def train(ellipse_directory, tmp_path, tiny_settings, weights_without_vgg):
    def train_run(name="run", **overrides):
        settings = tiny_settings | {"weights": weights_without_vgg} | overrides
        return loop.train(ellipse_directory, tmp_path / name, settings, device="cpu", quiet=True)

    return train_run


@pytest.fixture
def resume(ellipse_directory, tmp_path):
    return lambda **overrides: loop.train(
        ellipse_directory, tmp_path / "run", overrides, resume=True, device="cpu", quiet=True
    )


@pytest.fixture
def inject_before_step(monkeypatch):
    """A function that schedules `action(recipe)` just before step `step_number`."""

    def inject_action(step_number, action):
        def run_step(recipe, state, hardware, original=loop.run_training_step):
            if state.steps + 1 == step_number:
                action(recipe)
            return original(recipe, state, hardware)

        monkeypatch.setattr(loop, "run_training_step", run_step)

    return inject_action


def read_log(run_directory):
    return [json.loads(record) for record in (run_directory / "log.jsonl").read_text().splitlines()]


def are_checkpoints_equal(first, second):
    first, second = load_file(first / CHECKPOINT_FILE), load_file(second / CHECKPOINT_FILE)
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def test_run_reduces_its_loss_and_writes_logs_and_previews(trained_run):
    records = read_log(trained_run)
    assert records[-1]["step"] == 150
    assert records[-1]["reconstruction"] < 0.5 * records[0]["reconstruction"]
    curve = EventAccumulator(str(trained_run / "tensorboard")).Reload().Scalars("outline")
    assert [point.value for point in curve] == pytest.approx([record["outline"] for record in records])
    assert read_picture(trained_run / "previews" / "step_0000150.png").pixels.shape[1] > 9 * 32


def test_decoder_learns_no_checkerboard(trained_run):
    decoder = open_run(trained_run)[0].averaged["generator"].decoder
    flat = torch.randn(1, decoder[0].in_channels, 1, 1).expand(-1, -1, 8, 8)
    assert decoder(flat)[..., 4:-4, 4:-4].std((2, 3)).max() < 1e-4


def test_moving_average_tracks_a_short_run(train, tmp_path):
    train(steps=10)
    recipe, _ = open_run(tmp_path / "run")
    trained_weight = recipe.networks["stn"].head.weight
    averaged_weight = recipe.averaged["stn"].head.weight
    # The head starts at zero, so its norm measures what the run learned.
    assert 0 < (trained_weight - averaged_weight).norm() < 0.3 * trained_weight.norm()


@pytest.mark.parametrize(
    ("ablate", "disabled_losses"),
    [
        ("gan", {"adversarial", "discriminators"}),
        ("local-ps", {"transition"}),
        ("global-ps", {"endpoint"}),
        ("reconstruction", {"reconstruction"}),
        ("adain", set()),
        ("stn", {"warp", "identity", "outline", "endpoint"}),
    ],
)
def test_each_ablation_disables_its_component(train, tmp_path, ablate, disabled_losses):
    train(steps=1, size=24, ablate=[ablate], weights={"outline": 100})
    assert read_log(tmp_path / "run")[0].keys() - {"step", "seconds"} == LOSS_NAMES - disabled_losses
    recipe, _ = open_run(tmp_path / "run")
    assert recipe.averaged["stn"].head.weight.any() == (ablate != "stn")
    assert recipe.averaged["generator"].use_adain == (ablate != "adain")


def test_learning_rate_is_constant_then_decays_linearly(train, monkeypatch):
    rates = []

    def step(recipe, *_):
        rates.append(recipe.optimizers["morph"].param_groups[0]["lr"])
        return {}

    monkeypatch.setattr(PaperRecipe, "step", step)
    train(steps=8, learning_rate=4)
    assert rates == [4, 4, 4, 4, 4, 3, 2, 1]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_ctrl_c_saves_and_resuming_is_exact(train, resume, inject_before_step, tmp_path, precision):
    settings = {"steps": 4, "size": 24, "precision": precision} | (
        {"weights": {}} if precision == "float32" else {}
    )
    train("uninterrupted", **settings)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    inject_before_step(2, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(**settings)
    assert open_run(tmp_path / "run")[1].steps == 2
    resume()
    assert are_checkpoints_equal(tmp_path / "run", tmp_path / "uninterrupted")


def test_different_seeds_give_different_weights(train, tmp_path):
    train("one", steps=1)
    train("two", steps=1, seed=1)
    assert not are_checkpoints_equal(tmp_path / "one", tmp_path / "two")


KILLED_WHILE_SAVING = """
import json, os, pathlib, signal, sys
from morphnode_engine.training.loop import train

should_kill = iter([False, False, True])
os.fsync = lambda _: next(should_kill) and os.kill(os.getpid(), signal.SIGKILL)
train(*map(pathlib.Path, sys.argv[1:3]), json.loads(sys.argv[3]), device="cpu")
"""


def test_killed_run_resumes_exactly(
    train, resume, ellipse_directory, tmp_path, tiny_settings, weights_without_vgg
):
    run_directory = tmp_path / "run"
    settings = {"steps": 5, "log_every": 1, "checkpoint_seconds": 0, "weights": weights_without_vgg}
    command = [
        sys.executable,
        "-c",
        KILLED_WHILE_SAVING,
        ellipse_directory,
        run_directory,
        json.dumps(tiny_settings | settings),
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert open_run(run_directory)[1].steps == 2 and list(run_directory.glob(".partial*"))
    with (run_directory / "log.jsonl").open("a") as file:
        file.write('{"step": 4')
    resume()
    train("uninterrupted", **settings)
    assert are_checkpoints_equal(run_directory, tmp_path / "uninterrupted")
    assert [record["step"] for record in read_log(run_directory)] == [1, 2, 3, 4, 5]
    assert not list(run_directory.glob(".partial*"))


def test_budgets_are_totals_across_resumes(train, resume, tmp_path):
    final_state = train(steps=2)
    assert resume() == resume(steps=2) == resume(minutes=final_state.seconds / 120) == final_state
    assert resume(steps=3).steps == 3
    assert resume(minutes=(open_run(tmp_path / "run")[1].seconds + 1e-5) / 60).steps == 4


def test_new_run_overwrites_nothing(train, resume, tmp_path):
    with pytest.raises(MorphError, match="not a training run"):
        resume()
    train(steps=1)
    before = (tmp_path / "run" / CHECKPOINT_FILE).read_bytes()
    with pytest.raises(MorphError, match="pass --resume"):
        train(steps=2)
    with pytest.raises(MorphError, match="keeps its 'size', which is 32"):
        resume(size=48, steps=2)
    with lock_run(tmp_path / "run"), pytest.raises(MorphError, match="already training"):
        resume(steps=2)
    with pytest.raises(MorphError, match="not an empty directory"):
        train(".", steps=1)
    assert (tmp_path / "run" / CHECKPOINT_FILE).read_bytes() == before
    assert read_config(tmp_path / "run").steps == 1


@pytest.mark.parametrize("bias", [float("nan"), 1e6])
def test_diverged_run_keeps_the_last_good_checkpoint(train, inject_before_step, tmp_path, bias):
    inject_before_step(3, lambda recipe: torch.nn.init.constant_(recipe.generator.decoder[-1].bias, bias))
    with pytest.raises(MorphError, match=r"diverged by step 3.*is kept"):
        train(steps=5, checkpoint_seconds=0)
    assert open_run(tmp_path / "run")[1].steps == 2


def test_full_disk_keeps_the_last_good_checkpoint(train, inject_before_step, monkeypatch, tmp_path):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    inject_before_step(3, lambda _: monkeypatch.setattr(os, "fsync", raise_disk_full))
    with pytest.raises(MorphError, match=r"No space left.*is kept"):
        train(steps=5, checkpoint_seconds=0)
    assert open_run(tmp_path / "run")[1].steps == 2
    assert not list(tmp_path.rglob(".partial*"))


def test_locked_checkpoint_loses_no_training(train, resume, hold_file_open, tmp_path):
    run_directory = tmp_path / "run"
    train(steps=1)
    with (
        hold_file_open(run_directory / CHECKPOINT_FILE),
        pytest.raises(MorphError, match="finished work is in") as caught,
    ):
        resume(steps=4, checkpoint_seconds=0)
    (recovery_directory,) = run_directory.glob("unsaved-*")
    assert str(recovery_directory) in str(caught.value) and open_run(run_directory)[1].steps == 1
    (recovery_directory / CHECKPOINT_FILE).replace(run_directory / CHECKPOINT_FILE)
    assert open_run(run_directory)[1].steps == 4


def test_resuming_keeps_files_staged_by_another_command(train, resume, tmp_path):
    train(steps=1)
    with atomic_path(tmp_path / "run" / "mine.morph") as staged:
        staged.write_bytes(b"a model")
        resume(steps=2)
    assert (tmp_path / "run" / "mine.morph").read_bytes() == b"a model"


def test_unavailable_device_is_rejected(run_cli, ellipse_directory, tmp_path):
    run_cli(
        "train", ellipse_directory, "-o", tmp_path / "run", "--device", "tpu", expected_error="device 'tpu'"
    )
    assert not (tmp_path / "run").exists()
