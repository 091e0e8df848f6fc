"""A run's directory: its config, its lock, and a checkpoint that is replaced atomically."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from morphnode.core.atomic import STAGING_PREFIX, FileTransaction, atomic_path
from morphnode.core.errors import MorphError, translate_error
from morphnode_engine.training.config import Config, merge_settings
from morphnode_engine.training.dataset import CACHE_FILE, INDEX_FILE
from morphnode_engine.training.discovery import RUN_CONFIG_FILE
from morphnode_engine.training.presets import make_config, make_recipe
from morphnode_engine.training.recipe import Recipe

FORMAT_VERSION = 4
# By preset: the format version that added some settings, and the values that older runs were trained with.
_ADDED_SETTINGS: dict[str, tuple[int, dict[str, Any]]] = {
    "paper": (2, {"published": True, "even_kernels": True}),
    "general": (4, {"foreground_images": 0}),
}
CHECKPOINT_FILE = "checkpoint.safetensors"
LOCK_FILE = ".lock"
RUN_FILES = (
    CHECKPOINT_FILE,
    RUN_CONFIG_FILE,
    INDEX_FILE,
    CACHE_FILE,
    "matches.safetensors",
    "views.safetensors",
    "log.jsonl",
)
MAX_WEIGHT = 1e3  # a larger magnitude counts as divergence
_OPTIMIZER_PREFIX = "optimisers"  # as stored checkpoints spell it
_BUDGET_KEYS = {"steps", "minutes"}
_MUTABLE_KEYS = _BUDGET_KEYS | {"precision", "log_every", "checkpoint_seconds", "preview_seconds"}


@dataclass(frozen=True)
class TrainingState:
    """How much of its budget a run has used. The field names are keys in the checkpoint's metadata."""

    steps: int = 0
    seconds: float = 0.0

    def get_progress(self, config: Config) -> float:
        """Return the used fraction of the step budget or of the time budget, whichever is larger."""
        step_fraction = self.steps / config.steps if config.steps else 0.0
        time_fraction = self.seconds / (60 * config.minutes) if config.minutes else 0.0
        return min(1.0, max(step_fraction, time_fraction))


def read_config(run_directory: Path) -> Config:
    path = run_directory / RUN_CONFIG_FILE
    if not path.is_file():
        raise MorphError(f"{run_directory} is not a training run: it has no {RUN_CONFIG_FILE}.")
    try:
        document = json.loads(path.read_bytes())
        version = document["format_version"]
        if version > FORMAT_VERSION:
            raise MorphError(f"{run_directory} needs a newer morphnode: it has format version {version}.")
        settings = dict(document["config"])
        added_version, old_values = _ADDED_SETTINGS.get(settings["preset"], (1, {}))
        return make_config(old_values | settings if version < added_version else settings)
    except (ValueError, KeyError, TypeError) as error:
        raise MorphError(f"{path} is damaged.") from error


def write_config(run_directory: Path, config: Config) -> None:
    document = {"format_version": FORMAT_VERSION, "config": asdict(config)}
    with atomic_path(run_directory / RUN_CONFIG_FILE) as staged_path:
        staged_path.write_text(json.dumps(document, indent=2))


def make_new_config(run_directory: Path, overrides: Mapping[str, Any]) -> Config:
    """Return the config of a new run, after checking that `run_directory` is absent or empty."""
    if (run_directory / RUN_CONFIG_FILE).exists():
        raise MorphError(
            f"{run_directory} already holds a run: pass --resume to continue it, or choose another directory."
        )
    if run_directory.exists() and (
        not run_directory.is_dir() or any(not path.name.startswith(".") for path in run_directory.iterdir())
    ):
        raise MorphError(f"{run_directory} exists and is not an empty directory: choose another for the run.")
    return make_config(overrides)


def make_resumed_config(run_directory: Path, overrides: Mapping[str, Any]) -> Config:
    """Return the stored config with `overrides` applied. A new budget replaces the old one in either unit."""
    stored = asdict(read_config(run_directory))
    if overrides.get("preset", stored["preset"]) != stored["preset"]:
        raise MorphError(f"A resumed run keeps its preset, which is '{stored['preset']}'.")
    cleared_budget = dict.fromkeys(_BUDGET_KEYS) if _BUDGET_KEYS & overrides.keys() else {}
    config = make_config(merge_settings(stored | cleared_budget, overrides))
    for key, value in asdict(config).items():
        if value != stored[key] and key not in _MUTABLE_KEYS:
            raise MorphError(f"A resumed run keeps its '{key}', which is {stored[key]}.")
    return config


@contextmanager
def lock_run(run_directory: Path) -> Iterator[None]:
    """Keep other training processes out of the directory. The system releases the lock even after a kill."""
    run_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run_directory / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise MorphError(f"Another process is already training in {run_directory}.") from error
    try:
        # Remove what a killed run staged, but not what another command is writing here.
        for name in RUN_FILES:
            for staged_path in run_directory.glob(f"{STAGING_PREFIX}*/{name}"):
                shutil.rmtree(staged_path.parent, ignore_errors=True)
        yield
    finally:
        lock.release()


def remove_run_files(run_directory: Path) -> None:
    """Remove what a new run wrote before its first step, so that `make_new_config` accepts the directory."""
    for name in RUN_FILES:
        (run_directory / name).unlink(missing_ok=True)


def save_checkpoint(run_directory: Path, recipe: Recipe[Any], state: TrainingState) -> None:
    """Save the networks, their averages and the optimizers. If they have diverged, raise and save nothing."""
    tensors = recipe.networks.state_dict(prefix="networks.") | recipe.averaged.state_dict(prefix="averaged.")
    for name, optimizer in recipe.optimizers.items():
        for index, parameter_state in optimizer.state_dict()["state"].items():
            prefix = f"{_OPTIMIZER_PREFIX}.{name}.{index}"
            tensors |= {f"{prefix}.{key}": value for key, value in parameter_state.items()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    # The losses predate the last update, so the weights are checked too.
    is_bounded = all((weights.abs() < MAX_WEIGHT).all() for weights in recipe.networks.parameters())
    if not is_bounded or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise make_divergence_error(run_directory, state)
    content = save(tensors, metadata={"position": json.dumps(asdict(state))})
    try:
        with (
            FileTransaction(overwrite=True) as transaction,
            transaction.stage_file(run_directory / CHECKPOINT_FILE).open("wb") as file,
        ):
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power failure could leave an empty file under the final name
    except OSError as error:
        raise MorphError(
            f"Cannot save a checkpoint in {run_directory} ({error.strerror});"
            f" {_describe_checkpoint(run_directory)}."
        ) from error


def load_checkpoint(run_directory: Path, recipe: Recipe[Any]) -> TrainingState:
    """Restore the networks, their averages and whichever optimizers `recipe` has."""
    path = run_directory / CHECKPOINT_FILE
    try:
        with safe_open(path, "pt") as file:

            def read_tensors(prefix: str) -> dict[str, Tensor]:
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
                return {name.removeprefix(prefix): file.get_tensor(name) for name in names}

            recipe.networks.load_state_dict(recipe.upgrade_weights(read_tensors("networks.")))
            recipe.averaged.load_state_dict(recipe.upgrade_weights(read_tensors("averaged.")))
            for name, optimizer in recipe.optimizers.items():
                _restore_optimizer(optimizer, read_tensors(f"{_OPTIMIZER_PREFIX}.{name}."))
            return TrainingState(**json.loads(file.metadata()["position"]))
    except (SafetensorError, RuntimeError, KeyError, IndexError, TypeError, ValueError) as error:
        fallback = MorphError(f"{path} is damaged, or does not belong to the {RUN_CONFIG_FILE} beside it.")
        raise translate_error(error, fallback) from error


def make_initial_recipe(config: Config) -> Recipe[Any]:
    """Return the recipe with the weights that a new run starts from, on the CPU."""
    torch.manual_seed(config.seed)
    recipe = make_recipe(config)
    recipe.initialize_weights()
    recipe.update_average(completed_steps=0)
    return recipe


def open_run(run_directory: Path) -> tuple[Recipe[Any], TrainingState]:
    """Return the run's recipe with its trained weights, on the CPU, and its state."""
    recipe = make_recipe(read_config(run_directory))
    if not (run_directory / CHECKPOINT_FILE).exists():
        raise MorphError(f"{run_directory} has no checkpoint yet.")
    return recipe, load_checkpoint(run_directory, recipe)


def make_divergence_error(run_directory: Path, state: TrainingState) -> MorphError:
    return MorphError(
        f"Training diverged by step {state.steps}, so try a lower learning_rate;"
        f" {_describe_checkpoint(run_directory)}."
    )


def _describe_checkpoint(run_directory: Path) -> str:
    exists = (run_directory / CHECKPOINT_FILE).exists()
    return "the last good checkpoint is kept" if exists else "there is no checkpoint yet"


def _restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    """Load `tensors`, which are keyed by "<parameter index>.<state key>"."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        index, key = name.split(".")
        parameter = parameters[int(index)]
        # Fused optimizers read a moment in the memory layout of its parameter.
        template = parameter if tensor.shape == parameter.shape else tensor
        state.setdefault(int(index), {})[key] = torch.empty_like(template).copy_(tensor)
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
