"""Finding the images in a user's directory, selecting the held-out split, and decoding them."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from morphnode.core.color import compute_exposure_gain, to_display
from morphnode.core.errors import MorphError, is_out_of_memory
from morphnode.core.prefetch import map_prefetched
from morphnode.core.sampling import Array, resize_image
from morphnode.core.threads import get_thread_count
from morphnode.media import IMAGE_SUFFIXES, read_picture

RUN_CONFIG_FILE = "run.json"
HELD_OUT_FRACTION = 0.05
MAX_HELD_OUT = 200
MIN_IMAGES_TO_SPLIT = 10
# From this many images, as many are held out as a verdict needs for a conclusion.
MIN_IMAGES_FOR_VERDICT = 50
VERDICT_IMAGE_COUNT = 5
MAX_READER_THREADS = 4  # each holds one full-size image in memory
PREFETCH_COUNT = 16
MAX_NAMES_PER_SUFFIX = 3  # in the message on ignored files


def find_images(directory: Path) -> list[str]:
    """Return the sorted relative paths of the images under `directory`. Raise if there are none."""
    names = [name for name in _list_files(directory) if _is_image(name)]
    if not names:
        raise MorphError(f"There are no images in {directory}. {describe_ignored_files(directory)}".strip())
    return names


def describe_ignored_files(directory: Path) -> str:
    """Return a sentence on the files that `find_images` leaves out, such as camera raw files, or ""."""
    names_by_suffix = defaultdict(list)
    for name in _list_files(directory):
        if not _is_image(name):
            names_by_suffix[Path(name).suffix.lower()].append(name)
    descriptions = []
    for names in names_by_suffix.values():
        omitted_count = len(names) - MAX_NAMES_PER_SUFFIX
        remainder = f" and {omitted_count} more of that type" if omitted_count > 0 else ""
        descriptions.append(", ".join(names[:MAX_NAMES_PER_SUFFIX]) + remainder)
    if not descriptions:
        return ""
    return f"Skipped in {directory}, as not in a supported image format: {'; '.join(descriptions)}."


def _is_image(name: str) -> bool:
    return Path(name).suffix.lower() in IMAGE_SUFFIXES


def _list_files(directory: Path) -> list[str]:
    """Return sorted relative paths, without hidden files and without training runs and their previews."""
    if not directory.is_dir():
        raise MorphError(f"{directory} is not a directory of images.")

    def raise_unreadable(error: OSError) -> NoReturn:
        raise MorphError(f"Cannot list the directory {error.filename}: {error.strerror}.") from error

    names: list[str] = []
    visited: set[Path] = set()
    for root, subdirectories, files in os.walk(directory, onerror=raise_unreadable, followlinks=True):
        parent = Path(root)
        if parent.resolve() in visited or (RUN_CONFIG_FILE in files and parent != directory):
            subdirectories.clear()
            continue
        visited.add(parent.resolve())
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        visible_files = (parent / name for name in files if not name.startswith("."))
        names += [path.relative_to(directory).as_posix() for path in visible_files]
    return sorted(names)


def has_explicit_split(names: list[str]) -> bool:
    return all(any(name.startswith(prefix) for name in names) for prefix in ("train/", "val/"))


def select_held_out_names(names: list[str]) -> set[str]:
    """Return the names in `val/` if there is a `train/` too, or else a fraction chosen by name hash."""
    if has_explicit_split(names):
        return {name for name in names if name.startswith("val/")}
    if len(names) < MIN_IMAGES_TO_SPLIT:
        return set()
    min_count = VERDICT_IMAGE_COUNT if len(names) >= MIN_IMAGES_FOR_VERDICT else 2
    count = min(max(min_count, round(HELD_OUT_FRACTION * len(names))), MAX_HELD_OUT)
    return set(sorted(names, key=lambda name: hashlib.sha256(os.fsencode(name)).digest())[:count])


def load_network_images(paths: Iterable[Path], size: int) -> Iterator[Array | MorphError]:
    """Yield each file as a (size, size, 4) network image, preprocessed as in a solve, or its read error."""

    def load_image(path: Path) -> Array | MorphError:
        try:
            image = resize_image(read_picture(path).pixels, size)
        except MorphError as error:
            if is_out_of_memory(error):
                raise
            return error
        return to_display(image, compute_exposure_gain(image))

    with ThreadPoolExecutor(min(MAX_READER_THREADS, get_thread_count())) as executor:
        yield from map_prefetched(executor, load_image, paths, PREFETCH_COUNT)
