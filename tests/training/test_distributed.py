"""Two CPU processes under torchrun, on the loopback interface. This file is also the script they run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from morphnode_engine.training import loop
from morphnode_engine.training.run import open_run


@pytest.mark.exhaustive
def test_two_processes_train_one_model_on_different_pairs(ellipse_directory, tmp_path, tiny_settings):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    arguments = [
        __file__,
        ellipse_directory,
        tmp_path,
        json.dumps(tiny_settings | {"steps": 3, "size": 24, "published": False}),
    ]
    subprocess.run([*torchrun, *rendezvous, *arguments], env=os.environ | loopback, check=True, timeout=600)

    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in (0, 1))
    assert first.pop("loss") != second.pop("loss")
    recipe, state = open_run(tmp_path / "run")
    assert state.steps == 3 and first["stn.head.weight"].any()
    for name, saved in recipe.networks.state_dict().items():
        assert torch.equal(first[name], second[name]) and torch.equal(first[name], saved)


if __name__ == "__main__":
    directory, output_directory = map(Path, sys.argv[1:3])

    def run_step_and_record(recipe, state, hardware, real_step=loop.run_training_step):
        losses = real_step(recipe, state, hardware)
        weights = {name: x.contiguous() for name, x in recipe.networks.state_dict().items()}
        save_file(weights | {"loss": losses["endpoint"]}, output_directory / f"{hardware.rank}.safetensors")
        return losses

    loop.run_training_step = run_step_and_record
    loop.train(directory, output_directory / "run", json.loads(sys.argv[3]), device="cpu")
