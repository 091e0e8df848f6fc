"""The paths of the files that a node reads, and checksums that detect changes to them."""

import os
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy

from ..core.errors import MorphError

BUNDLED_MODEL = Path(__file__).parents[1] / "model" / "general.morph"
# Overrides the bundled model's path when the add-on runs from a checkout.
MODEL_VARIABLE = "MORPHNODE_MODEL"

MAX_FULL_CHECKSUM_BYTES = 2**27
SAMPLE_COUNT = 32
SAMPLE_BYTES = 4096
_NUMBERED_STEM = re.compile(r"(.*?)(\d+)(\D*)")

# A file's size in bytes, modification time and status change time.
StatSignature = tuple[int, int, int]


def resolve_path(path: str, library: Any = None) -> Path:
    """Return the absolute form of a Blender path, in which `//` is the directory of the .blend or `library`.

    Join further components to the result, never to `path`, which may be just `//`.
    """
    if path.startswith("//"):
        # Blender accepts either separator here, and repeated ones. `bpy.path.abspath` does not.
        path = "//" + path.replace("\\", "/").lstrip("/")
    return Path(os.path.normpath(Path(bpy.path.abspath(path, library=library)).absolute()))


def get_file_path(datablock: Any) -> Path:
    return resolve_path(datablock.filepath, datablock.library)


def get_model_path(tree: Any) -> Path:
    if tree.morphnode.model:
        return resolve_path(tree.morphnode.model, tree.library)
    return Path(os.environ.get(MODEL_VARIABLE) or BUNDLED_MODEL)


def get_source_datablock(node: Any) -> Any:
    """Return the datablock of an Image or Movie Clip node, or None for any other node."""
    return node.image if node.type == "IMAGE" else node.clip if node.type == "MOVIECLIP" else None


def list_node_files(node: Any, frames: range) -> list[Path]:
    """Return the files that an Image or Movie Clip node reads on the scene frames `frames`."""
    source = get_source_datablock(node)
    if source is None or source.source in ("GENERATED", "VIEWER") or getattr(source, "packed_file", None):
        return []
    path = get_file_path(source)
    if source.source != "SEQUENCE" or not (match := _NUMBERED_STEM.fullmatch(path.stem)):
        return [path]
    prefix, digits, suffix = match.groups()

    def get_file_number(frame: int) -> int:
        if node.type == "MOVIECLIP":
            return frame - source.frame_start + int(digits) + source.frame_offset
        index = frame - node.frame_start + 1
        frame_count = max(node.frame_duration, 1)
        index = (index - 1) % frame_count + 1 if node.use_cyclic else min(max(index, 0), frame_count)
        return node.frame_offset + index

    numbers = sorted(set(map(get_file_number, frames)))
    return [path.with_stem(f"{prefix}{number:0{len(digits)}}{suffix}") for number in numbers]


def require_file(path: Path) -> None:
    if path.is_dir():
        raise MorphError(f"{path} is a directory, not an image.")
    if not path.is_file():
        raise MorphError(f"The file {path} is missing.")


def is_sampled(path: Path, quick: bool) -> bool:
    """Return whether `compute_checksum` reads only samples of the file."""
    byte_count, *_ = get_stat_signature(path) or (0,)
    return byte_count > (SAMPLE_COUNT * SAMPLE_BYTES if quick else MAX_FULL_CHECKSUM_BYTES)


def compute_checksum(path: Path, quick: bool = False) -> int | None:
    """Return a CRC of the contents, which survives a copy to a render farm, or None if they are unreadable.

    Only samples are read of a very large file, and with `quick` of any file larger than the samples.
    """
    return _compute_crc(path, get_stat_signature(path), is_sampled(path, quick))


def compute_full_checksum(path: Path) -> int | None:
    return _compute_crc(path, get_stat_signature(path), sampled=False)


def get_stat_signature(path: Path) -> StatSignature | None:
    """Return values that change whenever the file does. A copy can preserve the mtime, but not the ctime."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=16384)
def _compute_crc(path: Path, signature: StatSignature | None, sampled: bool) -> int | None:
    byte_count, *_ = signature or (0,)
    crc = byte_count % 2**32 if sampled else 0
    try:
        with path.open("rb") as file:
            for index in range(SAMPLE_COUNT if sampled else 0):
                file.seek(index * (byte_count - SAMPLE_BYTES) // (SAMPLE_COUNT - 1))
                crc = zlib.crc32(file.read(SAMPLE_BYTES), crc)
            while not sampled and (block := file.read(2**22)):
                crc = zlib.crc32(block, crc)
    except OSError:
        return None
    return crc
