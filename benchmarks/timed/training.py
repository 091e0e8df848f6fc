"""How long `train` and `eval` wait for images, and how often the backbone sees each."""

import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch

from morphnode_cli import evaluate
from morphnode_engine.evaluation import sets
from morphnode_engine.networks.backbone import Backbone
from morphnode_engine.training import loop
from morphnode_engine.training.dataset import ImageDataset

from . import Row, Workload, measure_seconds

PAIR_COUNT = 12
STEP_COUNT = 6


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def wrap_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            self.seconds += time.perf_counter() - start
            return result

        return wrapper

    def wrap_generator(self, generator: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
        def wrapper(*arguments: Any) -> Iterator[Any]:
            items = generator(*arguments)
            while (item := self.wrap_function(next)(items, None)) is not None:
                yield item

        return wrapper


def measure_rows(workload: Workload) -> Iterator[Row]:
    image_directory = workload.directory / "images"
    workload.write_panned_pairs(PAIR_COUNT, image_directory)
    batch_sizes: list[int] = []

    def record_batch_size(module: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(module, Backbone):
            batch_sizes.append(len(inputs[0]))

    torch.nn.modules.module.register_module_forward_pre_hook(record_batch_size)
    for preset in ("general", "paper"):
        reading, stepping = Stopwatch(), Stopwatch()
        with (
            patch.object(ImageDataset, "read_bytes", reading.wrap_function(ImageDataset.read_bytes)),
            patch.object(loop, "run_training_step", stepping.wrap_function(loop.run_training_step)),
        ):
            loop.train(image_directory, workload.directory / preset, {"preset": preset, "steps": STEP_COUNT})
        fraction = reading.seconds / stepping.seconds
        yield Row(f"`train --preset {preset}`: a step's wait for images", f"{fraction:.1%}")
    yield Row("Backbone passes for each image", f"{sum(batch_sizes) / (2 * PAIR_COUNT):.1f}", "1")

    reading = Stopwatch()
    with patch.object(sets, "load_images", reading.wrap_generator(sets.load_images)):
        total_seconds = measure_seconds(
            evaluate.command, image_directory, workload.model, workload.directory / "scores"
        )
    yield Row("`eval`: the wait for images", f"{reading.seconds / total_seconds:.0%}")
