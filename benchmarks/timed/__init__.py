"""The parts of `speed.py`. Each has a `measure_rows(workload)` that yields its lines of the table."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from morphnode import GuidePair, Guides, SubjectClick

MORPHNODE = str(shutil.which("morphnode", path=Path(sys.executable).parent))
# The command for a first job, whose solution cannot come from the cache.
UNCACHED_MORPH = (MORPHNODE, "morph", "--no-cache")
# With `--layers auto` the pair may get one layer, which is quicker to draw.
ONE_LAYER = ("--layers", "1")
TWO_LAYERS = ("--layers", "2")
# Enough for the kernels of a long job.
WARM_UP_FRAME_COUNT = 7


class Row(NamedTuple):
    label: str
    value: str
    target: str = ""


class Workload(NamedTuple):
    directory: Path
    size: tuple[int, int]
    model: Path
    repeats: int
    pair_kind: str

    @property
    def pair(self) -> tuple[Path, Path]:
        return self.directory / "in_0.png", self.directory / "in_1.png"

    def make_guides(self) -> Guides:
        """Return nine point pairs near the center, each offset by 1% of the width."""
        positions = [np.array([x, y]) * self.size for x in (0.4, 0.5, 0.6) for y in (0.4, 0.5, 0.6)]
        return Guides([GuidePair(position, position + 0.01 * self.size[0]) for position in positions])

    def make_clicks(self) -> Guides:
        return Guides(clicks=[SubjectClick(side, np.array(self.size) / 2) for side in "ab"])

    def write_panned_pairs(self, count: int, directory: Path) -> list[list[Path]]:
        """Write the pair panned by 1 to `count` pixels, as a_1.png and b_1.png onwards."""
        pairs = [[directory / f"{side}_{number}.png" for side in "ab"] for number in range(1, count + 1)]
        directory.mkdir(exist_ok=True)
        for source, paths in zip(self.pair, zip(*pairs, strict=True), strict=True):
            with Image.open(source) as image:
                for shift, path in enumerate(paths, 1):
                    ImageChops.offset(image, shift, 0).save(path, compress_level=1)
        return pairs

    def write_jump_cut(self) -> None:
        """before.png has an oval of B on A, under mask.png. after.png has it a little to the side."""
        width, height = self.size
        mask = Image.new("L", self.size)
        ImageDraw.Draw(mask).ellipse((0.35 * width, 0.15 * height, 0.65 * width, 0.85 * height), 255)
        mask.save(self.directory / "mask.png")
        with Image.open(self.pair[0]) as scene, Image.open(self.pair[1]) as subject:
            for name, shift in (("before", 0), ("after", width // 50)):
                shifted_subject, shifted_mask = (
                    ImageChops.offset(image, shift, 0) for image in (subject, mask)
                )
                Image.composite(shifted_subject, scene, shifted_mask).save(
                    self.directory / f"{name}.png", compress_level=1
                )

    def write_clips(self, count: int, hdr: bool = False) -> list[str]:
        """Write the panning pair as two movies, and return their names. `hdr` tags them as HLG.

        The pan reverses at a fortieth of the width, so that a longer clip is no harder to track.
        """
        from morphnode.core.cicp import BT2020, HLG
        from morphnode.media.color_spaces import SRGB, ColorSpace
        from morphnode.media.movie_writer import write_movie

        names = [f"{side}{'_hlg' * hdr}.mp4" for side in "ab"]
        max_shift = self.size[0] // 40
        shifts = [max_shift - abs(max_shift - index % (2 * max_shift)) for index in range(count)]
        for source, name in zip(self.pair, names, strict=True):
            with Image.open(source) as image:
                code_values = np.asarray(image).astype(np.uint16) * 257 if hdr else np.asarray(image)
            frames = (np.roll(code_values, shift, 1) for shift in shifts)
            write_movie(
                self.directory / name, frames, Fraction(24), ColorSpace(None, BT2020, HLG) if hdr else SRGB
            )
        return names


class ProcessStats(NamedTuple):
    seconds: float
    file_count: int
    megabytes: float
    peak_gigabytes: float | None
    cpu_seconds: float | None


def measure_seconds(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def run_process(command: list[str], directory: Path) -> ProcessStats:
    """Run `command`, which writes into `out/`, and return its resource usage."""
    output_directory = directory / "out"
    output_directory.mkdir()
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        output = process.stdout.read()
        peak_gigabytes = cpu_seconds = None
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            peak_gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
            cpu_seconds = usage.ru_utime + usage.ru_stime
    elapsed = time.perf_counter() - start
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed: {output.decode(errors='replace')}")
    sizes = [file.stat().st_size for file in output_directory.iterdir()]
    shutil.rmtree(output_directory)
    return ProcessStats(elapsed, len(sizes), sum(sizes) / 1e6, peak_gigabytes, cpu_seconds)


def build_png_arguments(workload: Workload, frame_count: int) -> list[str]:
    """Return the arguments of `morphnode morph` that write the pair's PNG frames into `out/`."""
    return [*(path.name for path in workload.pair), "-o", "out/f_####.png", "--frames", str(frame_count)]


def warm_up_cache(workload: Workload) -> None:
    """Cache the usual compiled code, as any earlier job would have, and the solutions of the pair."""
    for options in (ONE_LAYER, TWO_LAYERS):
        arguments = build_png_arguments(workload, WARM_UP_FRAME_COUNT)
        run_process([MORPHNODE, "morph", *arguments, *options], workload.directory)


def compute_medians(measurements: list[tuple[float, float]]) -> tuple[float, float]:
    """Return the medians of two interleaved series, which ran under the same load."""
    first, second = zip(*measurements, strict=True)
    return median(first), median(second)
