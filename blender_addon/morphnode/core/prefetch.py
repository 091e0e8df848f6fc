"""A thread pool map with a bounded prefetch queue."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_prefetched(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], prefetch_count: int
) -> Iterator[Result]:
    """Like `pool.map`, but with at most `prefetch_count` unconsumed results, which bounds memory use."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > prefetch_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
