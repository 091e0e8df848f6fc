"""The size of a plain install, by pip into an empty directory. It downloads the packages."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from . import Row, Workload

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
MIN_LISTED_BYTES = 15e6


def measure_rows(workload: Workload) -> Iterator[Row]:
    target = workload.directory / "packages"
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--target", target, PROJECT_DIRECTORY]
    subprocess.run(command, check=True)
    files = [path for path in target.rglob("*") if path.is_file()]
    total_bytes = _count_bytes(files)
    yield Row("A plain install", f"{total_bytes / 1e9:.3f} GB", "1.0 GB")
    yield Row("… with pip's bytecode", f"{sum(path.stat().st_size for path in files) / 1e9:.3f} GB")
    sizes = {
        package.name: _count_bytes(Path(file.locate()) for file in package.files or ())
        for package in distributions(path=[str(target)])
    }
    listed = {name: size for name, size in sizes.items() if size >= MIN_LISTED_BYTES}
    for name in sorted(listed, key=listed.__getitem__, reverse=True):
        yield Row(f"… {name}", f"{listed[name] / 1e6:.0f} MB")
    yield Row("… all others", f"{(total_bytes - sum(listed.values())) / 1e6:.0f} MB")


def _count_bytes(files: Iterable[Path]) -> int:
    """Return the size of `files` without bytecode."""
    return sum(path.stat().st_size for path in files if path.suffix != ".pyc" and path.is_file())
