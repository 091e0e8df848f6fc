"""The command line's main targets, each as a whole process. A first job skips the cache of solutions."""

from collections.abc import Iterator

from . import TWO_LAYERS, UNCACHED_MORPH, WARM_UP_FRAME_COUNT, Row, Workload, run_process
from .pairs import PHOTOGRAPHS
from .peers import LONG_FRAME_COUNT, SHORT_FRAME_COUNT, format_speedup, run_flow_morph, run_morphnode


def measure_rows(workload: Workload) -> Iterator[Row]:
    options = TWO_LAYERS if workload.pair_kind == PHOTOGRAPHS else ()
    # This earlier job caches the machine code and the solution.
    run_morphnode(workload, WARM_UP_FRAME_COUNT, *options, use_cache=True)
    for frame_count, target in ((LONG_FRAME_COUNT, "2.5"), (SHORT_FRAME_COUNT, "0.7")):
        flow = run_flow_morph(workload, frame_count)
        speedup = format_speedup(flow, run_morphnode(workload, frame_count, *options))
        yield Row(f"{frame_count} PNG frames at 1080p, times as fast as optical flow", speedup, target)
    repeated = run_morphnode(workload, SHORT_FRAME_COUNT, *options, use_cache=True)
    yield Row("… the same pair again, with other timing", format_speedup(flow, repeated), "2")

    inputs = [path.name for path in workload.pair]
    command = [*UNCACHED_MORPH, *inputs, "--frames", str(SHORT_FRAME_COUNT), "--depth", "16", *options]
    tiff, png = (
        run_process([*command, "-o", f"out/f_####.{suffix}"], workload.directory).seconds
        for suffix in ("tif", "png")
    )
    value = f"{tiff / png:.2f} ({tiff:.1f} s / {png:.1f} s)"
    yield Row("16-bit TIFF, over the time of 16-bit PNG", value, "1.2")
