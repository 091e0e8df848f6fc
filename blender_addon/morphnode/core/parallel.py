"""Running two functions concurrently. Each call joins its thread, so this is safe in Blender too."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from .steps import Steps
from .threads import get_thread_count

First = TypeVar("First")
Second = TypeVar("Second")


def run_parallel(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Return the results of both functions. If both raise, the exception of `first` propagates."""
    if get_thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(second)
        return first(), future.result()


def run_beside_first_step(steps: Steps[First], second: Callable[[], Second]) -> Steps[tuple[First, Second]]:
    """`run_parallel` for a task that yields at least once. No thread outlives its first step."""
    progress, second_result = run_parallel(partial(next, steps), second)
    yield progress
    return (yield from steps), second_result


def map_pair(function: Callable[..., First], *pairs: Iterable[Any]) -> tuple[First, First]:
    """Like `map`, run concurrently: each of `pairs` holds one argument's values for A and for B."""
    task_a, task_b = (partial(function, *arguments) for arguments in zip(*pairs, strict=True))
    return run_parallel(task_a, task_b)
