"""The training loop, which is the same for every preset."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from torch import Tensor

from morphnode.core.atomic import CommitError
from morphnode.core.errors import MorphError
from morphnode.core.signals import capture_stop_signals
from morphnode_engine.training import run
from morphnode_engine.training.config import Config
from morphnode_engine.training.dataset import open_dataset, prepare_dataset
from morphnode_engine.training.discovery import find_images
from morphnode_engine.training.hardware import Hardware, use_hardware
from morphnode_engine.training.monitor import Monitor
from morphnode_engine.training.presets import make_recipe
from morphnode_engine.training.recipe import Recipe, TrainingContext
from morphnode_engine.training.run import TrainingState

MAX_LOSS = 1e4  # a larger mean loss counts as divergence


def train(
    image_directory: Path,
    run_directory: Path,
    overrides: Mapping[str, Any],
    *,
    resume: bool = False,
    device: str = "auto",
    quiet: bool = False,
    clock: Callable[[], float] = time.monotonic,
) -> TrainingState:
    """Train on the images in `image_directory` until the budget is spent. `overrides` are config settings.

    A stop signal saves a checkpoint, then raises `KeyboardInterrupt`. `clock` returns seconds.
    """
    resolve_config = run.make_resumed_config if resume else run.make_new_config
    config = resolve_config(run_directory, overrides)
    find_images(image_directory)  # fail before anything is written
    with ExitStack() as stack:
        hardware = stack.enter_context(use_hardware(device, config.precision))
        console = Console(quiet=quiet or not hardware.is_main, markup=False, emoji=False, highlight=False)

        def report_message(message: str) -> None:
            console.print(message, soft_wrap=True)

        if hardware.is_main:
            stack.enter_context(run.lock_run(run_directory))
        with ExitStack() as rollback:
            if hardware.is_main:
                if not resume:  # a run that fails to start must not block the next attempt
                    rollback.callback(run.remove_run_files, run_directory)
                run.write_config(run_directory, config)
                prepare_dataset(image_directory, run_directory, config.size, report_message)
            hardware.wait_for_processes()
            dataset = open_dataset(image_directory, run_directory, config.size)
            context = TrainingContext(dataset, hardware, run_directory, report_message)
            recipe, state = prepare_recipe(config, context)
            rollback.pop_all()
        if state.get_progress(config) == 1:
            report_message(
                f"{run_directory} has spent its budget at step {state.steps}:"
                " raise --steps or --minutes to continue."
            )
            return state
        report_message(
            f"Training {config.preset} at {config.size} px on {hardware.describe_device()}: "
            f"{len(dataset.train_indices)} images, and {len(dataset.held_out_indices)} held out"
        )
        monitor = None
        if hardware.is_main:
            monitor = stack.enter_context(Monitor(run_directory, state, state.get_progress(config), console))
        state = _run_loop(recipe, context, state, monitor, clock)
    report_message(f"Saved step {state.steps} in {run_directory}")
    if state.get_progress(config) < 1:
        raise KeyboardInterrupt
    return state


def prepare_recipe(config: Config, context: TrainingContext) -> tuple[Recipe[Any], TrainingState]:
    """Return a recipe that is ready to step, restored from the run's checkpoint if there is one."""
    has_checkpoint = (context.run_directory / run.CHECKPOINT_FILE).exists()
    recipe = make_recipe(config) if has_checkpoint else run.make_initial_recipe(config)
    for networks in (recipe.networks, recipe.averaged):
        networks.to(context.hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    recipe.prepare(context)
    for optimizer in recipe.optimizers.values():
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
    if has_checkpoint:
        return recipe, run.load_checkpoint(context.run_directory, recipe)
    if context.hardware.is_main:
        recipe.run_initial_fit(context)
    context.hardware.wait_for_processes()
    return recipe, TrainingState()


def get_learning_rate_scale(progress: float) -> float:
    """Return 1 for the first half of the run, then decay linearly to zero."""
    return min(1.0, 2 * (1 - progress))


def run_training_step(recipe: Recipe[Any], state: TrainingState, hardware: Hardware) -> dict[str, Tensor]:
    """Set the learning rates, seed the generators and run one step. Return its losses by name."""
    progress = state.get_progress(recipe.config)
    for optimizer in recipe.optimizers.values():
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * get_learning_rate_scale(progress)
    rng = np.random.default_rng([recipe.config.seed, state.steps, hardware.rank])
    torch.manual_seed(int(rng.integers(2**63)))
    try:
        losses = recipe.step(rng, progress)
    except torch.OutOfMemoryError as error:
        raise MorphError(
            "The GPU ran out of memory: start a run with a smaller batch_size or size."
        ) from error
    recipe.update_average(state.steps)
    return {name: loss.detach() for name, loss in losses.items()}


def _run_loop(
    recipe: Recipe[Any],
    context: TrainingContext,
    state: TrainingState,
    monitor: Monitor | None,
    clock: Callable[[], float],
) -> TrainingState:
    """Step until the budget is spent or a stop signal arrives. Only the main process has a `monitor`."""
    config = recipe.config
    hardware = context.hardware
    start_time = clock() - state.seconds
    last_save_seconds = last_preview_seconds = state.seconds
    unlogged_losses: dict[str, list[Tensor]] = defaultdict(list)
    recovery_directories: list[Path] = []
    is_last_step = False
    with capture_stop_signals() as stop_signals:  # so that the current step finishes and is saved
        while not is_last_step:
            for name, loss in run_training_step(recipe, state, hardware).items():
                unlogged_losses[name].append(loss)
            seconds, should_stop = hardware.all_reduce_max(clock() - start_time, bool(stop_signals))
            state = TrainingState(state.steps + 1, seconds)
            is_last_step = bool(should_stop) or state.get_progress(config) == 1
            should_save = is_last_step or seconds - last_save_seconds >= config.checkpoint_seconds
            if should_save or state.steps % config.log_every == 0:  # the only synchronization with the GPU
                mean_losses = {
                    name: torch.stack(values).float().mean().item()
                    for name, values in unlogged_losses.items()
                }
                unlogged_losses.clear()
                has_diverged = not all(abs(loss) < MAX_LOSS for loss in mean_losses.values())
                if hardware.all_reduce_max(has_diverged)[0]:
                    raise run.make_divergence_error(context.run_directory, state)
                if monitor:
                    monitor.log_losses(state, mean_losses)
            if should_save:
                last_save_seconds = seconds
            if monitor:
                monitor.update_progress(state, state.get_progress(config))
                if should_save:
                    recovery_directories = _try_save_checkpoint(
                        recipe, context, state, recovery_directories, is_last_step
                    )
                if is_last_step or seconds - last_preview_seconds >= config.preview_seconds:
                    last_preview_seconds = seconds
                    monitor.write_preview(state, recipe, context.dataset, hardware.device)
    return state


def _try_save_checkpoint(
    recipe: Recipe[Any],
    context: TrainingContext,
    state: TrainingState,
    old_recovery_directories: list[Path],
    is_last_step: bool,
) -> list[Path]:
    """Save a checkpoint, and remove the recovery directories that it supersedes.

    If another program holds the old checkpoint open, return the recovery directories that hold the new one.
    That is an error only on the last step, since the next save tries again.
    """
    commit_error = None
    try:
        run.save_checkpoint(context.run_directory, recipe, state)
    except CommitError as error:
        commit_error = error
    for directory in old_recovery_directories:
        shutil.rmtree(directory, ignore_errors=True)
    if commit_error is None:
        return []
    if is_last_step:
        raise commit_error
    context.report_message(str(commit_error))
    return commit_error.directories
