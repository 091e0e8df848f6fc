"""The command line and the report that the benchmarks on real images share."""

import argparse
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from samples import Image8
from temporary_cache import use_temporary_cache

from morphnode import Model


class SampleResult(NamedTuple):
    """`values` holds one or more numbers for each key. `image` shows what was measured."""

    name: str
    values: Mapping[str, ArrayLike]
    image: Image8


class Column(NamedTuple):
    """A figure: `reduce` applied to the values of `key` from all samples."""

    heading: str
    key: str
    reduce: Callable[[ArrayLike], float] = np.mean


class Measure(NamedTuple):
    """`iter_results` takes the model and the data directory, and solves a sample only when it is advanced."""

    iter_results: Callable[[Model, Path], Iterator[SampleResult]]
    columns: Sequence[Column]


def format_row(name: str, results: Sequence[SampleResult], columns: Sequence[Column]) -> str:
    cells = [name]
    for column in columns:
        values = np.concatenate([np.ravel(result.values[column.key]) for result in results])
        cells.append(f"{column.reduce(values):.2f}" if values.size else "")
    return f"| {' | '.join(cells)} |"


def run_measures(description: str | None, measures: Mapping[str, Measure]) -> None:
    """Print a Markdown row for each of the `measures` that the command line selects."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("names", nargs="*", choices=list(measures), help="all by default")
    parser.add_argument("--limit", type=int, metavar="N", help="use only the first N samples of each measure")
    parser.add_argument("--model", type=Path, metavar="FILE", help="the general model by default")
    parser.add_argument("--verbose", action="store_true", help="also print a row for each sample")
    parser.add_argument("--images", type=Path, metavar="DIRECTORY", help="write each sample's image there")
    arguments = parser.parse_args()
    use_temporary_cache()
    if not arguments.data_directory.is_dir():
        parser.error(f"{arguments.data_directory} is not a directory")
    if arguments.limit is not None and arguments.limit < 1:
        parser.error(f"--limit must be 1 or more, not {arguments.limit}")
    logging.disable(logging.WARNING)  # the solver's warnings would break the tables
    model = Model(arguments.model)
    previous_columns = None
    for name in arguments.names or measures:
        iter_results, columns = measures[name]
        if columns != previous_columns:
            print(f"\n| | {' | '.join(column.heading for column in columns)} |\n|---|{'--:|' * len(columns)}")
        previous_columns = columns
        results = []
        try:
            for result in islice(iter_results(model, arguments.data_directory), arguments.limit):
                results.append(result)
                if arguments.verbose:
                    print(format_row(f"… {result.name}", [result], columns), flush=True)
                if arguments.images:
                    arguments.images.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(result.image).save(arguments.images / f"{name}_{result.name}.png")
        except FileNotFoundError as error:
            parser.error(f"{name} needs {error.filename}")
        if not results:
            parser.error(f"{arguments.data_directory} has no samples for {name}")
        print(format_row(f"{name} ({len(results)})", results, columns), flush=True)
