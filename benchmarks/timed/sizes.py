"""Long jobs at each size, clips, and peak memory, with two layers and with one, as whole processes."""

from collections.abc import Iterator

from . import ONE_LAYER, TWO_LAYERS, UNCACHED_MORPH, Row, Workload, run_process
from .peers import LONG_FRAME_COUNT, format_speedup, run_flow_morph, run_morphnode

LAYERS = {"": TWO_LAYERS, ", with `--layers 1`": ONE_LAYER}
CLIP_WIDTH = 1920
CLIP_FRAME_COUNT = 48
PEAK_WIDTH = 7680
PEAK_FRAME_COUNT = 5


def measure_rows(workload: Workload) -> Iterator[Row]:
    if workload.size[0] < PEAK_WIDTH:
        flow = run_flow_morph(workload, LONG_FRAME_COUNT)
        for suffix, options in LAYERS.items():
            speedup = format_speedup(flow, run_morphnode(workload, LONG_FRAME_COUNT, *options))
            yield Row(f"{LONG_FRAME_COUNT} PNG frames, times as fast as optical flow{suffix}", speedup)
    if workload.size[0] == CLIP_WIDTH:
        yield from _compare_clips_with_stills(workload)
    if workload.size[0] == PEAK_WIDTH:
        for (suffix, options), target in zip(LAYERS.items(), ("3 GB", "2 GB"), strict=True):
            peak = run_morphnode(workload, PEAK_FRAME_COUNT, *options).peak_gigabytes
            yield Row(
                f"Peak memory, {PEAK_FRAME_COUNT} PNG frames{suffix}",
                f"{peak:.2f} GB" if peak else "",
                target,
            )


def _compare_clips_with_stills(workload: Workload) -> Iterator[Row]:
    inputs = workload.write_clips(CLIP_FRAME_COUNT), [path.name for path in workload.pair]
    for suffix, options in LAYERS.items():
        arguments = ["-o", "out/f.mp4", "--frames", str(CLIP_FRAME_COUNT), *options]
        clips, stills = (
            run_process([*UNCACHED_MORPH, *pair, *arguments], workload.directory).seconds for pair in inputs
        )
        value = f"{clips / stills:.2f} ({clips:.1f} s / {stills:.1f} s)"
        yield Row(f"{CLIP_FRAME_COUNT} frames of two clips to MP4, over two stills{suffix}", value, "2")
