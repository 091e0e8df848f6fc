"""A run's progress bar, JSONL log, TensorBoard events and preview sheets."""

import json
import time
from pathlib import Path
from typing import Any, Self

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from morphnode.core.atomic import atomic_path
from morphnode.core.color import from_display
from morphnode.media import contact_sheet, write_picture
from morphnode_engine.training.dataset import ImageDataset
from morphnode_engine.training.recipe import Recipe
from morphnode_engine.training.run import TrainingState

LOG_FILE = "log.jsonl"
PREVIEW_PAIR_COUNT = 6
PREVIEW_FRAME_COUNT = 7
_PROGRESS_TOTAL = 1_000_000


class Monitor:
    """A context manager. It discards whatever a killed run logged after `initial_state`."""

    def __init__(
        self, run_directory: Path, initial_state: TrainingState, progress: float, console: Console
    ) -> None:
        self._run_directory = run_directory
        _truncate_log(run_directory / LOG_FILE, initial_state.steps)
        self._events_path = run_directory / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        self._events_path.parent.mkdir(exist_ok=True)
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=initial_state.steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._progress_bar = Progress(
            TextColumn("step {task.fields[steps]}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self._task = self._progress_bar.add_task(
            "", total=_PROGRESS_TOTAL, completed=int(progress * _PROGRESS_TOTAL), steps=initial_state.steps
        )

    def __enter__(self) -> Self:
        self._progress_bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress_bar.stop()

    def update_progress(self, state: TrainingState, progress: float) -> None:
        self._progress_bar.update(self._task, completed=progress * _PROGRESS_TOTAL, steps=state.steps)

    def log_losses(self, state: TrainingState, losses: dict[str, float]) -> None:
        record = {"step": state.steps, "seconds": round(state.seconds, 2), **losses}
        with (self._run_directory / LOG_FILE).open("a") as file:
            file.write(json.dumps(record) + "\n")
        scalars = [Summary.Value(tag=name, simple_value=value) for name, value in losses.items()]
        self._add_event(step=state.steps, summary=Summary(value=scalars))

    @torch.no_grad()
    def write_preview(
        self, state: TrainingState, recipe: Recipe[Any], dataset: ImageDataset, device: torch.device
    ) -> None:
        """Write a sheet with one row for each preview pair: A, the frames from time 0 to 1, then B."""
        indices_a, indices_b = dataset.get_preview_pairs(PREVIEW_PAIR_COUNT)
        times = torch.linspace(0, 1, PREVIEW_FRAME_COUNT, device=device)
        frames = recipe.render_preview(indices_a, indices_b, times).float().cpu()
        a, b = (dataset.read_images(indices)[:, None] for indices in (indices_a, indices_b))
        rows = torch.cat([a, frames, b], dim=1)
        sheet = contact_sheet([list(row) for row in from_display(rows.permute(0, 1, 3, 4, 2).numpy())])
        write_picture(self._run_directory / "previews" / f"step_{state.steps:07}.png", sheet)

    def _add_event(self, **fields: Any) -> None:
        # TensorBoard's own writer uses a thread, where a full disk causes a traceback or a hang.
        with self._events_path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


def _truncate_log(path: Path, last_step: int) -> None:
    """Remove the records after `last_step`, and any incomplete final line."""
    if path.exists():
        complete_lines = path.read_text().split("\n")[:-1]
        with atomic_path(path) as staged_path:
            staged_path.write_text(
                "".join(f"{line}\n" for line in complete_lines if json.loads(line)["step"] <= last_step)
            )
