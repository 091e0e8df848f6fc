"""Messages and a progress bar on the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn


class TerminalReporter:
    def __init__(self) -> None:
        # File names are printed literally, with no markup, emoji codes or wrapping.
        console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        self.bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def show_message(self, message: str) -> None:
        self.bar.console.print(message)

    def show_warning(self, message: str) -> None:
        print(f"Warning: {message}", file=sys.stderr)

    def start_progress(self, step_count: int, label: str = "Frames") -> None:
        """Show a new bar, in place of any earlier one."""
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self._task = self.bar.add_task(label, total=step_count)
        self.bar.start()

    def advance_progress(self) -> None:
        self.bar.advance(self._task)


@contextmanager
def open_terminal_reporter() -> Iterator[TerminalReporter]:
    reporter = TerminalReporter()
    try:
        yield reporter
    finally:
        reporter.bar.stop()
