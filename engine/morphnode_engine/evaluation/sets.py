"""Which images of a directory are morphed, and which are the real references for FID and KID."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from morphnode.core.color import from_display
from morphnode.core.errors import MorphError
from morphnode.core.sampling import Array
from morphnode_engine.training.dataset import MessageCallback
from morphnode_engine.training.discovery import (
    find_images,
    has_explicit_split,
    load_network_images,
    select_held_out_names,
)

MAX_REFERENCES = 1000


@dataclass(frozen=True)
class EvaluationSets:
    inputs: list[Path]
    references: list[Path]


def select_sets(
    directory: Path, reference_directory: Path | None = None, held_out: bool = False
) -> EvaluationSets:
    """Split as training does if `held_out` or there are `train/` and `val/`. Or else use all for both."""
    input_names = reference_names = names = find_images(directory)
    if held_out or has_explicit_split(names):
        held_out_names = select_held_out_names(names)
        input_names = [name for name in names if name in held_out_names]
        reference_names = [name for name in names if name not in held_out_names]
    if reference_directory:
        references = [reference_directory / name for name in find_images(reference_directory)]
    else:
        references = [directory / name for name in reference_names]
    count = min(len(references), MAX_REFERENCES)
    evenly_spaced = [references[index * len(references) // count] for index in range(count)]
    return EvaluationSets([directory / name for name in input_names], evenly_spaced)


def load_images(paths: Iterable[Path], size: int, report_message: MessageCallback = print) -> Iterator[Array]:
    """Yield scene-linear (size, size, 4) images from 0 to 1. Report and skip each unreadable file."""
    for image in load_network_images(paths, size):
        if isinstance(image, MorphError):
            report_message(f"Skipped: {image}")
        else:
            yield from_display(image)
