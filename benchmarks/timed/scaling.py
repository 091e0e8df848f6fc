"""Whole processes at a usual size of job and at ten times that. Neither time nor memory may grow by more."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, cycle, islice
from math import ceil

import numpy as np

from morphnode import GuidePair, Guides, write_guides

from . import MORPHNODE, TWO_LAYERS, Row, Workload, run_process

SCALE_FACTOR = 10
SHORT_FRAME_COUNT = 12
# The inputs of a chain or a blend repeat after this many images, which is more than a model keeps in memory.
DISTINCT_IMAGE_COUNT = 8
MORPH = " ".join(["morph --no-cache -o out/f_####.png", *TWO_LAYERS])


def _prepare_stills(workload: Workload, count: int) -> str:
    return f"{MORPH} in_0.png in_1.png --frames {count}"


def _prepare_clips(workload: Workload, count: int) -> str:
    return " ".join([MORPH, *workload.write_clips(count)])


def _prepare_images(workload: Workload, count: int, is_one_subject: bool = False) -> str:
    """Return the names of `count` panned images, which alternate between A and B unless `is_one_subject`."""
    pairs = workload.write_panned_pairs(DISTINCT_IMAGE_COUNT, workload.directory)
    paths = [b for _, b in pairs] if is_one_subject else [*chain.from_iterable(pairs)][:DISTINCT_IMAGE_COUNT]
    return " ".join(path.name for path in islice(cycle(paths), count))


def _prepare_chain(workload: Workload, count: int, align: bool = False) -> str:
    images = _prepare_images(workload, count + 1, is_one_subject=align)
    return f"{MORPH} {images} --frames {SHORT_FRAME_COUNT} {'--align' * align}"


def _prepare_blend(workload: Workload, count: int) -> str:
    return f"blend {_prepare_images(workload, count)} -o out/blend.png"


def _prepare_guides(workload: Workload, count: int, is_tracked: bool = False) -> str:
    axis = np.linspace(0.2, 0.8, ceil(count**0.5))
    positions = [np.array([x, y]) * workload.size for x in axis for y in axis][:count]
    frame = 0 if is_tracked else None
    pairs = [GuidePair(position, position + 0.01 * workload.size[0], frame=frame) for position in positions]
    write_guides(workload.directory / "guides.json", Guides(pairs))
    prepare_inputs = _prepare_clips if is_tracked else _prepare_stills
    return f"{prepare_inputs(workload, SHORT_FRAME_COUNT)} --guides guides.json"


# For each job: a function from its size to the command's arguments, and its usual size.
JOBS: dict[str, tuple[Callable[[Workload, int], str], int]] = {
    "frames of two stills": (_prepare_stills, 120),
    "frames of two clips": (_prepare_clips, 48),
    "transitions in a chain": (_prepare_chain, 2),
    "transitions with `--align`": (partial(_prepare_chain, align=True), 2),
    "images in a blend": (_prepare_blend, 4),
    "guides": (_prepare_guides, 200),
    "guides that follow two clips": (partial(_prepare_guides, is_tracked=True), 9),
}


def measure_rows(workload: Workload) -> Iterator[Row]:
    for label, (prepare_arguments, count) in JOBS.items():
        usual, large = (
            run_process([MORPHNODE, *prepare_arguments(workload, job_size).split()], workload.directory)
            for job_size in (count, SCALE_FACTOR * count)
        )
        large_label = f"{SCALE_FACTOR * count} {label}"
        for row_label, large_value, usual_value, unit in (
            (f"{large_label}, over {count}: time", large.seconds, usual.seconds, "s"),
            (f"… CPU time for {large_label}", large.cpu_seconds, usual.cpu_seconds, "s"),
            (f"… peak memory for {large_label}", large.peak_gigabytes, usual.peak_gigabytes, "GB"),
        ):
            if large_value and usual_value:
                value = f"{large_value / usual_value:.2f} ({large_value:.2f} / {usual_value:.2f} {unit})"
                yield Row(row_label, value, str(SCALE_FACTOR))
