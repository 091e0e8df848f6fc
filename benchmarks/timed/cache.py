"""A short job with each state of the cache, as whole processes."""

from collections.abc import Iterator

from . import TWO_LAYERS, WARM_UP_FRAME_COUNT, Row, Workload
from .peers import SHORT_FRAME_COUNT, format_speedup, run_flow_morph, run_morphnode

# In this order, since each job fills the cache for the next.
JOBS = {
    "A first job with `--no-cache`, times as fast as optical flow": ("--no-cache",),
    "… which fills the cache": (),
    "… again with another stiffness, from cached features": ("--stiffness", "0.6"),
    "… again with other timing, from the cached solution": ("--easing", "in"),
}


def measure_rows(workload: Workload) -> Iterator[Row]:
    run_morphnode(workload, WARM_UP_FRAME_COUNT, *TWO_LAYERS)  # caches only the machine code
    flow = run_flow_morph(workload, SHORT_FRAME_COUNT)
    for label, options in JOBS.items():
        ours = run_morphnode(workload, SHORT_FRAME_COUNT, *TWO_LAYERS, *options, use_cache=True)
        yield Row(label, format_speedup(flow, ours))
