"""The cost of one step of the paper preset at 192 px, with 7 frames and a batch of 1, on the CPU.

A unit is one float32 forward and backward pass of VGG-16's frozen conv layers over five 192 px images.
It runs in a plain process of its own, alternating with the steps, so that both run under the same load.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torchvision
import typer

from morphnode_engine.training.dataset import open_dataset, prepare_dataset
from morphnode_engine.training.hardware import retain_freed_memory, use_hardware
from morphnode_engine.training.loop import prepare_recipe, run_training_step
from morphnode_engine.training.presets import make_config
from morphnode_engine.training.recipe import TrainingContext
from morphnode_engine.training.run import TrainingState

SIZE = 192
IMAGES_PER_STEP = 31


@cache
def build_conv_layers() -> torch.nn.Module:
    return torchvision.models.vgg16().features.requires_grad_(False)


def time_unit(clock: Callable[[], float]) -> float:
    layers = build_conv_layers()
    start = clock()
    layers(torch.rand(5, 3, SIZE, SIZE, requires_grad=True)).sum().backward()
    return clock() - start


def main(
    directory: Path, precision: str = "auto", axes: int = 2, repeats: int = 5, cpu_time: bool = False
) -> None:
    """Time a published step on DIRECTORY's images. On a busy machine, pass --cpu-time and use one thread."""
    clock = time.process_time if cpu_time else time.perf_counter
    config = make_config(
        {"preset": "paper", "published": True, "size": SIZE, "axes": axes, "precision": precision}
    )
    retain_freed_memory()
    unit_times, step_times = [], []
    with (
        TemporaryDirectory() as temporary,
        use_hardware("cpu", config.precision) as hardware,
        ProcessPoolExecutor(1, get_context("spawn")) as plain_process,
    ):
        run = Path(temporary)
        prepare_dataset(directory, run, SIZE, print)
        dataset = open_dataset(directory, run, SIZE)
        recipe, _ = prepare_recipe(config, TrainingContext(dataset, hardware, run, print))
        for step in range(repeats + 1):
            unit_times.append(plain_process.submit(time_unit, clock).result())
            start = clock()
            run_training_step(recipe, TrainingState(step), hardware)
            step_times.append(clock() - start)
        start = clock()
        dataset.read_images(dataset.sample_indices(np.random.default_rng(0), IMAGES_PER_STEP))
        loading_time = clock() - start

    unit_time, step_time = median(unit_times[1:]), median(step_times[1:])  # the first round warms up
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"{hardware.describe_device()}, {torch.get_num_threads()} threads, {axes} axes")
    print(f"unit    {unit_time:.2f} s")
    print(f"step    {step_time:.2f} s = {step_time / unit_time:.2f} units")
    print(f"loader  {1000 * loading_time:.1f} ms for a step's {IMAGES_PER_STEP} images")
    print(f"memory  {peak_bytes / 1e9:.1f} GB at its peak")


if __name__ == "__main__":
    typer.run(main)
