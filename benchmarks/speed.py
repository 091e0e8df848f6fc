"""Time every interface beside its peers, and print one Markdown table. Run it on an otherwise idle machine.

python benchmarks/speed.py [--sizes 1080p] [--parts library peers]
python benchmarks/speed.py --targets
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

from temporary_cache import use_temporary_cache
from timed import Row, Workload, warm_up_cache
from timed.pairs import PAIR_KINDS, PHOTOGRAPHS, SAME_SCENE, write_input_pair

from morphnode.model.default import get_default_model_path

SIZES = {"512": (512, 512), "1080p": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320)}
DEFAULT_SIZES = ("512", "1080p", "4K")
# For each part, the sizes at which it runs unless `--sizes` is given.
PARTS = {
    "library": DEFAULT_SIZES,
    "peers": DEFAULT_SIZES,
    "sizes": tuple(SIZES),
    "cache": ("1080p",),
    "frame": ("1080p",),
    "features": ("1080p",),
    "scaling": ("512",),
    "blender": DEFAULT_SIZES,
    "training": DEFAULT_SIZES,
    "install": ("512",),
}
WARMED_UP_PARTS = ("peers", "sizes", "features", "scaling")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pair", type=Path, nargs=2, help="two photographs, in place of scikit-image's")
    parser.add_argument("--scene-pair", type=Path, nargs=2, help="two frames of one scene, for --targets")
    parser.add_argument("--sizes", nargs="+", choices=SIZES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3, help="runs beside optical flow; the median counts")
    parser.add_argument("--targets", action="store_true", help="only the main targets, each timed once")
    options = parser.parse_args()
    # Each run is a part, its column of the table, a size and a kind of pair.
    if options.targets:
        runs = [("targets", kind, "1080p", kind) for kind in PAIR_KINDS]
    else:
        parts = [part for part in options.parts if part != "blender" or find_spec("bpy")]
        if len(parts) < len(options.parts):
            print("Blender is left out, as bpy is not installed.", file=sys.stderr)
        runs = [(part, size, size, PHOTOGRAPHS) for part in parts for size in options.sizes or PARTS[part]]

    model = get_default_model_path()
    files_by_kind = {PHOTOGRAPHS: options.pair, SAME_SCENE: options.scene_pair}
    table: dict[tuple[str, str], dict[str, str]] = {}
    for part, column, size, kind in runs:
        print(f"Timing {part}: {column}", file=sys.stderr)
        use_temporary_cache()
        # A process each, so that Blender, PyTorch and one size's memory do not affect the next.
        with (
            tempfile.TemporaryDirectory() as directory,
            ProcessPoolExecutor(1, get_context("spawn")) as executor,
        ):
            workload = Workload(Path(directory), SIZES[size], model, options.repeats, kind)
            write_input_pair(workload, files_by_kind.get(kind))
            if part in WARMED_UP_PARTS:
                warm_up_cache(workload)
            for row in executor.submit(collect_rows, part, workload).result():
                table.setdefault((row.label, row.target), {})[column] = row.value

    columns = list(dict.fromkeys(column for _, column, _, _ in runs))
    print("| |", " | ".join(columns), "| Target |\n|---|" + "--:|" * (len(columns) + 1))
    for (label, target), values in table.items():
        print("|", " | ".join([label, *(values.get(column, "") for column in columns), target]), "|")


def collect_rows(part: str, workload: Workload) -> list[Row]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that only the table is printed
    return list(import_module(f"timed.{part}").measure_rows(workload))


if __name__ == "__main__":
    main()
