"""Cooperative tasks. `Steps` is a generator that yields its progress, from 0 to 1, and returns its result."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")
Steps = Generator[float, None, Result]


def run_steps(steps: Steps[Result]) -> Result:
    """Run `steps` to completion and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def scale_progress(start: float, end: float, steps: Steps[Result]) -> Steps[Result]:
    """Run `steps` as a subtask, with its progress mapped to the range from `start` to `end`."""
    with closing(steps):
        while True:
            try:
                yield start + (end - start) * next(steps)
            except StopIteration as stop:
                return stop.value


def limit_blas_threads() -> Any:
    """Return a context that limits BLAS to one thread. On small matrices, more threads only busy-wait."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def limit_blas_per_step(function: Callable[Parameters, Steps[Result]]) -> Callable[Parameters, Steps[Result]]:
    """Decorate a task to run each step under `limit_blas_threads`, with the host's limit between steps."""

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Steps[Result]:
        steps = function(*args, **kwargs)
        while True:
            try:
                with limit_blas_threads():
                    progress = next(steps)
            except StopIteration as stop:
                return stop.value
            yield progress

    return wrapper


@cache
def _get_threadpool_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
