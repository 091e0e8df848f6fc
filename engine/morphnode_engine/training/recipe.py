"""The interface between a preset and the loop: networks, one training step, a preview and ONNX graphs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from morphnode_engine.training.config import Config
from morphnode_engine.training.dataset import ImageDataset, MessageCallback
from morphnode_engine.training.hardware import Hardware

ConfigT = TypeVar("ConfigT", bound=Config)


@dataclass(frozen=True)
class GraphSpec:
    """How to export one ONNX graph of a model file."""

    module: nn.Module
    inputs: Mapping[str, Tensor]
    """Example arguments of `module`, in order, keyed by ONNX input name."""
    output_names: tuple[str, ...]
    dynamic_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """Input name to axis index to axis name, for the axes whose length may vary."""
    quantize: bool = False
    """Whether to store the matrices as int8. The export then checks a cosine similarity too."""
    resized_inputs: Mapping[str, Tensor] | None = None
    """Arguments with other lengths, to test dynamic axes that depend on each other."""
    bare_graph_path: Path | None = None
    """A file that holds the graph without its weights, if no setting changes it. It saves tracing."""


@dataclass(frozen=True)
class TrainingContext:
    dataset: ImageDataset
    hardware: Hardware
    run_directory: Path
    """A recipe may keep caches here."""
    report_message: MessageCallback


class Recipe(ABC, Generic[ConfigT]):
    """A preset's networks and training step. The constructor is cheap, since export calls it too."""

    config_type: ClassVar[type[Config]]
    default_steps: ClassVar[int]
    """The budget when the user gives none."""
    credits: ClassVar[str] = ""

    def __init__(self, config: ConfigT, networks: Mapping[str, nn.Module], exported: Iterable[str]) -> None:
        """Register the trained `networks`. Those named in `exported` also get a moving average."""
        self.config = config
        self.networks = nn.ModuleDict(networks)
        self.averaged = nn.ModuleDict({name: copy.deepcopy(networks[name]) for name in exported})
        self.averaged.requires_grad_(False).eval()
        self.optimizers: dict[str, torch.optim.Optimizer] = {}

    @property
    def starts_as_shipped(self) -> bool:
        """Whether a run equals the shipped model until its first step."""
        return False

    def initialize_weights(self) -> None:
        """Load the initial weights into `networks`. It is called only for a new run, before `prepare`."""

    def upgrade_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return a checkpoint's `weights`, with any that its older format version lacks."""
        return weights

    @abstractmethod
    def prepare(self, context: TrainingContext) -> None:
        """Create `optimizers` and load whatever only training needs. The networks are on the device."""

    def run_initial_fit(self, context: TrainingContext) -> None:
        """Train any network that `step` does not. The main process calls it, if there is no checkpoint."""

    @abstractmethod
    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        """Sample a batch, update the networks, and return the losses by name, still on the device.

        `rng` and PyTorch's generator are seeded from the step and the rank. A step that keeps no state
        outside `networks` and `optimizers` therefore resumes exactly. `progress` runs from 0 to 1.
        """

    @abstractmethod
    def render_preview(self, indices_a: list[int], indices_b: list[int], times: Tensor) -> Tensor:
        """Return the averaged networks' frames (N, K, 4, S, S) for N pairs of images at `times` (K,)."""

    @abstractmethod
    def build_graph_specs(self) -> dict[str, GraphSpec]:
        """Return the averaged networks' graphs by name. They are on the CPU, and `prepare` has not run."""

    @torch.no_grad()
    def update_average(self, completed_steps: int) -> None:
        """Update the exponential moving average.

        Its window starts as a tenth of `completed_steps`, so that a short run exports what it has learned.
        """
        decay = min(self.config.average_decay, completed_steps / (completed_steps + 9))
        for name, averaged in self.averaged.items():
            trained = self.networks[name]
            if parameters := tuple(averaged.parameters()):
                torch._foreach_lerp_(parameters, tuple(trained.parameters()), 1 - decay)
            for averaged_buffer, trained_buffer in zip(averaged.buffers(), trained.buffers(), strict=True):
                averaged_buffer.copy_(trained_buffer)


def minimize_loss(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """Backpropagate `loss` and take one step of `optimizer`."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
