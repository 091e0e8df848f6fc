"""A run's images, decoded once into a cache file so that a step only copies bytes."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from morphnode.core.atomic import atomic_path
from morphnode.core.errors import MorphError
from morphnode_engine.training.discovery import (
    describe_ignored_files,
    find_images,
    load_network_images,
    select_held_out_names,
)

MessageCallback = Callable[[str], None]
INDEX_FILE = "pictures.json"
CACHE_FILE = "pictures.cache"


@dataclass(frozen=True)
class ImageDataset:
    """Images by index. An index refers to the same image for the lifetime of a run."""

    paths: list[Path]
    train_indices: list[int]
    held_out_indices: list[int]
    size: int
    cache_path: Path

    def read_images(self, indices: Iterable[int]) -> Tensor:
        """Return network images (N, 4, size, size) on the CPU."""
        return self.read_bytes(indices) / 255

    def read_bytes(self, indices: Iterable[int]) -> Tensor:
        """Return the same images as uint8, which is a quarter as much to copy to a GPU."""
        indices = list(indices)
        images = np.empty((len(indices), 4, self.size, self.size), np.uint8)
        with self.cache_path.open("rb") as file:  # a memory map would grow the process with the dataset
            for image, index in zip(images, indices, strict=True):
                file.seek(int(index) * image.nbytes)
                file.readinto(image.data)
        return torch.from_numpy(images)

    def sample_indices(self, rng: np.random.Generator, count: int) -> list[int]:
        """Return `count` training indices, sampled with replacement."""
        return [self.train_indices[i] for i in rng.integers(len(self.train_indices), size=count)]

    def sample_pairs(self, rng: np.random.Generator, count: int) -> tuple[list[int], list[int]]:
        """Return `count` training indices for A and for B. No pair has the same image on both sides."""
        train_count = len(self.train_indices)
        first = rng.integers(train_count, size=count)
        second = (first + rng.integers(1, train_count, size=count)) % train_count
        return [self.train_indices[i] for i in first], [self.train_indices[i] for i in second]

    def get_preview_pairs(self, max_count: int) -> tuple[list[int], list[int]]:
        """Return fixed indices for A and for B: held out, or from training if fewer than two are held out."""
        candidates = self.held_out_indices if len(self.held_out_indices) >= 2 else self.train_indices
        selected = candidates[: min(2 * max_count, len(candidates) // 2 * 2)]
        return selected[::2], selected[1::2]


def prepare_dataset(
    image_directory: Path, run_directory: Path, size: int, report_message: MessageCallback
) -> None:
    """Write the run's index and cache if they are missing. A resumed run keeps the images in its index."""
    if not (run_directory / INDEX_FILE).exists():
        _create_dataset(image_directory, run_directory, size, report_message)
        return
    names, _, skipped_names = _read_index(run_directory)
    if not set(find_images(image_directory)) <= {*names, *skipped_names}:
        report_message(f"{image_directory} has images that the run did not begin with; they are not used.")
    cache_path = run_directory / CACHE_FILE
    if cache_path.exists() and cache_path.stat().st_size == len(names) * 4 * size * size:
        return
    with atomic_path(cache_path) as staged_path, staged_path.open("wb") as file:
        for record in _encode_records(image_directory, names, size):
            if isinstance(record, MorphError):
                raise record
            file.write(record)


def open_dataset(image_directory: Path, run_directory: Path, size: int) -> ImageDataset:
    """Open the dataset that `prepare_dataset` wrote."""
    names, held_out_names, _ = _read_index(run_directory)
    return ImageDataset(
        paths=[image_directory / name for name in names],
        train_indices=[index for index, name in enumerate(names) if name not in held_out_names],
        held_out_indices=[index for index, name in enumerate(names) if name in held_out_names],
        size=size,
        cache_path=run_directory / CACHE_FILE,
    )


def _read_index(run_directory: Path) -> tuple[list[str], set[str], list[str]]:
    """Return the names of the cached images, of the held-out ones, and of the unreadable files."""
    path = run_directory / INDEX_FILE
    try:
        index = json.loads(path.read_bytes())
        return index["names"], set(index["held_out"]), index["skipped"]
    except (ValueError, KeyError, TypeError) as error:
        raise MorphError(f"{path} is damaged.") from error


def _create_dataset(
    image_directory: Path, run_directory: Path, size: int, report_message: MessageCallback
) -> None:
    all_names = find_images(image_directory)
    report_message(f"Reading {len(all_names)} images from {image_directory}")
    if ignored_files := describe_ignored_files(image_directory):
        report_message(ignored_files)
    names = []
    skipped_names = []
    with atomic_path(run_directory / CACHE_FILE) as staged_path, staged_path.open("wb") as file:
        for name, record in zip(all_names, _encode_records(image_directory, all_names, size), strict=True):
            if isinstance(record, MorphError):
                report_message(f"Skipped: {record}")
                skipped_names.append(name)
            else:
                names.append(name)
                file.write(record)
        held_out_names = select_held_out_names(all_names).intersection(names)
        if len(names) - len(held_out_names) < 2:
            raise MorphError(f"Training needs at least two readable images, and {image_directory} has fewer.")
    with atomic_path(run_directory / INDEX_FILE) as staged_path:
        index = {"names": names, "held_out": sorted(held_out_names), "skipped": skipped_names}
        staged_path.write_text(json.dumps(index, indent=0))


def _encode_records(image_directory: Path, names: list[str], size: int) -> Iterator[bytes | MorphError]:
    """Yield each image's cache record, which is (4, size, size) uint8, or its read error."""
    for image in load_network_images((image_directory / name for name in names), size):
        if isinstance(image, MorphError):
            yield image
        else:
            yield np.rint(255 * image).astype(np.uint8).transpose(2, 0, 1).tobytes()
