"""Operators that work in steps: to completion from a script, and between interface events from a button."""

import time
from collections.abc import Generator
from typing import Any

import bpy

from ....core.errors import OUT_OF_MEMORY_MESSAGE, MorphError, is_out_of_memory
from ...inputs.rendering import RenderCancelledError, allow_async_render
from ...jobs.scheduler import redraw_editors, scheduler_state
from ...nodes import find_context_morphs
from ...ownership import is_rendering
from ...upgrade import upgrade_data

Steps = Generator[float, None, None]
TIME_SLICE_SECONDS = 0.05
TIMER_INTERVAL_SECONDS = 0.01


class SteppedOperator:
    """A mixin for an operator that defines `run_steps`, which yields its progress from 0 to 1."""

    bl_label: str
    options: Any
    report: Any

    def run_steps(self, context: Any) -> Steps:
        raise NotImplementedError

    def is_obsolete(self, context: Any) -> bool:
        """Return whether the user has made the running job's result unwanted."""
        return False

    def restart_automatic_solve(self) -> None:
        """Let the timer start the work of an obsolete job again."""

    @classmethod
    def poll(cls, context: Any) -> bool:
        if scheduler_state.job:
            cls.poll_message_set("A morph is being solved")  # type: ignore[attr-defined]
        return not scheduler_state.job

    def execute(self, context: Any) -> set[str]:
        is_interactive = self.options.is_invoke and context.window and not bpy.app.background
        return self._start_modal(context) if is_interactive else self.run_blocking(context)

    def run_blocking(self, context: Any) -> set[str]:
        upgrade_data()
        scheduler_state.warnings.clear()
        try:
            for _ in self.run_steps(context):
                pass
        except (MorphError, MemoryError) as error:
            return self._report_failure(error)
        return self.finish(context)

    def modal(self, context: Any, event: Any) -> set[str]:
        if scheduler_state.job is not self._job:  # an undo aborted it
            self.cancel(context)
            return {"CANCELLED", "PASS_THROUGH"}
        if bpy.app.is_job_running("RENDER"):  # which may be reading a scratch scene, and handles Esc itself
            return {"PASS_THROUGH"}
        if (event.type, event.value) == ("ESC", "PRESS"):
            return self._abort_job(context)
        if self.is_obsolete(context):
            self.restart_automatic_solve()
            self.cancel(context)
            return {"CANCELLED", "PASS_THROUGH"}
        if event.type != "TIMER" or is_rendering():
            return {"PASS_THROUGH"}
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        token = allow_async_render.set(True)
        try:
            for progress in self._job:
                if time.monotonic() > deadline or is_rendering():
                    self._show_progress(context, progress)
                    return {"PASS_THROUGH"}
        except RenderCancelledError:
            return self._abort_job(context)
        except (MorphError, MemoryError) as error:
            self.cancel(context)
            return self._report_failure(error)
        except Exception:
            self.cancel(context)
            raise
        finally:
            allow_async_render.reset(token)
        self.cancel(context)
        return self.finish(context)

    def cancel(self, context: Any) -> None:
        """Release the modal job. Blender calls this too, when it closes a window, dialog or file browser."""
        if not hasattr(self, "_job"):
            return
        self._job.close()
        context.window_manager.event_timer_remove(self._timer)
        if scheduler_state.job is self._job:
            scheduler_state.job = None
        if not scheduler_state.job:
            self._show_progress(context, None)

    def finish(self, context: Any) -> set[str]:
        scheduler_state.error = ""
        for warning in scheduler_state.warnings:
            self.report({"WARNING"}, warning)
        for morph in find_context_morphs(context):
            scheduler_state.states.pop(morph.tree_uid, None)
            scheduler_state.scene_edits.pop(morph.tree_uid, None)
        return {"FINISHED"}

    def _start_modal(self, context: Any) -> set[str]:
        upgrade_data()
        scheduler_state.warnings.clear()
        self._job = scheduler_state.job = self.run_steps(context)
        scheduler_state.is_job_superseded = False
        self._timer = context.window_manager.event_timer_add(TIMER_INTERVAL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        self._show_progress(context, 0.0)
        return {"RUNNING_MODAL"}

    def _abort_job(self, context: Any) -> set[str]:
        scheduler_state.queued_render = None
        # What the user cancelled must not start again by itself.
        states = scheduler_state.states.items()
        scheduler_state.suppressed_states |= {uid: state for uid, state in states if state.is_stale}
        self.cancel(context)
        return {"CANCELLED"}

    def _report_failure(self, error: Exception) -> set[str]:
        scheduler_state.error = OUT_OF_MEMORY_MESSAGE if is_out_of_memory(error) else str(error)
        self.report({"ERROR"}, scheduler_state.error)
        return {"CANCELLED"}

    def _show_progress(self, context: Any, progress: float | None) -> None:
        scheduler_state.progress = progress
        if context.workspace:
            text = None if progress is None else f"{self.bl_label}: {progress:.0%}. Press Esc to cancel."
            context.workspace.status_text_set(text)
        redraw_editors()
