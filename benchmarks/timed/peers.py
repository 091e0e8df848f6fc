"""`morphnode morph` beside the other morphs, as whole processes that write PNG frames."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from . import (
    MORPHNODE,
    ONE_LAYER,
    TWO_LAYERS,
    UNCACHED_MORPH,
    ProcessStats,
    Row,
    Workload,
    build_png_arguments,
    run_process,
)

FLOW_MORPH = Path(__file__).resolve().parents[1] / "flow_morph.py"
SHORT_FRAME_COUNT = 24
LONG_FRAME_COUNT = 120
MINTERPOLATE = (
    "tpad=stop=2:stop_mode=clone,format=yuv444p,"
    f"minterpolate=fps={SHORT_FRAME_COUNT - 1}:scd=none:mc_mode=aobmc:me_mode=bidir:vsbmc=1"
)
SLOW_PEERS = {
    "ffmpeg": f"ffmpeg -nostdin -framerate 1 -i in_%d.png -vf {MINTERPOLATE}"
    f" -frames:v {SHORT_FRAME_COUNT} out/%04d.png",
    "G'MIC": f"gmic in_0.png in_1.png morph {SHORT_FRAME_COUNT - 2},0.1,4 c 0,255 round o out/f.png",
}


def measure_rows(workload: Workload) -> Iterator[Row]:
    for frame_count in (SHORT_FRAME_COUNT, LONG_FRAME_COUNT):
        yield from _compare_with_peers(workload, frame_count)
    help_seconds = median(run_process([MORPHNODE, "--help"], workload.directory).seconds for _ in range(5))
    yield Row("`morphnode --help`", f"{help_seconds:.2f} s", "0.3 s")


def run_morphnode(
    workload: Workload, frame_count: int, *options: str, use_cache: bool = False
) -> ProcessStats:
    program = (MORPHNODE, "morph") if use_cache else UNCACHED_MORPH
    command = [*program, *build_png_arguments(workload, frame_count), *options]
    return _run_and_count_frames(command, workload, frame_count)


def run_flow_morph(workload: Workload, frame_count: int) -> ProcessStats:
    pair = [path.name for path in workload.pair]
    return _run_and_count_frames(
        [sys.executable, str(FLOW_MORPH), *pair, "out", str(frame_count)], workload, frame_count
    )


def format_speedup(peer: ProcessStats, ours: ProcessStats) -> str:
    """Return the ratio of the wall times, both times, and the number of cores that morphnode kept busy."""
    core_usage = f", on {ours.cpu_seconds / ours.seconds:.1f} cores" if ours.cpu_seconds else ""
    return f"{peer.seconds / ours.seconds:.2f} ({peer.seconds:.1f} s / {ours.seconds:.1f} s{core_usage})"


def _compare_with_peers(workload: Workload, frame_count: int) -> Iterator[Row]:
    measurements = [
        (
            run_morphnode(workload, frame_count, *TWO_LAYERS),
            run_flow_morph(workload, frame_count),
            run_morphnode(workload, frame_count, *ONE_LAYER),
        )
        for _ in range(workload.repeats)
    ]
    elapsed, flow_seconds, one_layer_seconds = (
        median(stats.seconds for stats in series) for series in zip(*measurements, strict=True)
    )
    yield Row(f"Command line: {frame_count} PNG frames", f"{elapsed:.1f} s")
    yield Row(f"… times as fast as optical flow's {frame_count}", _format_ratio(flow_seconds, elapsed))
    yield Row(
        f"… {frame_count} frames with `--layers 1`",
        f"{one_layer_seconds:.1f} s, {flow_seconds / one_layer_seconds:.1f} times as fast",
    )
    if frame_count == LONG_FRAME_COUNT:
        ours, theirs, _ = measurements[0]
        yield Row("… size of the files over its own", f"{ours.megabytes / theirs.megabytes:.2f}", "1.25")
    for name, command_line in SLOW_PEERS.items() if frame_count == SHORT_FRAME_COUNT else ():
        command, ratio = command_line.split(), "not installed"
        if shutil.which(command[0]):
            ratio = _format_ratio(_run_and_count_frames(command, workload, frame_count).seconds, elapsed)
        yield Row(f"… times as fast as {name}", ratio, "5 at 1080p")


def _run_and_count_frames(command: list[str], workload: Workload, frame_count: int) -> ProcessStats:
    process = run_process(command, workload.directory)
    if process.file_count != frame_count:
        raise RuntimeError(f"{command[0]} wrote {process.file_count} frames, not {frame_count}.")
    return process


def _format_ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.1f} ({theirs:.1f} s)"
