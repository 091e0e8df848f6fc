"""The number of worker threads."""

import os

# Render threads contend for the GIL between kernel calls, and the networks are small, so more gain nothing.
MAX_THREADS = 8


def get_thread_count() -> int:
    """Return the number of cores available to this process, up to `MAX_THREADS`."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(core_count or 1, MAX_THREADS)
