"""Opening a movie container through PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av

from ..core.errors import MorphError
from .header import require_file

# Only self-contained formats: a playlist could refer to any file or URL.
_OPEN_ARGUMENTS: dict[str, Any] = {"options": {"format_whitelist": "mov,matroska,avi,mxf,mpegts"}}
_DURATION_TOLERANCE_SECONDS = 0.25
# A Matroska segment's ID and its 8-byte size, which is all ones in a live recording.
_MATROSKA_SEGMENT = re.compile(rb"\x18\x53\x80\x67\x01(?!\xff)(.{7})", re.DOTALL)


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Open `path`, and turn any FFmpeg error inside the block into a `MorphError` that names it."""
    require_file(path, "a movie")
    try:
        with path.open("rb") as file, av.open(file, "r", **_OPEN_ARGUMENTS) as container:
            yield container
    except (av.FFmpegError, OSError) as error:
        raise MorphError(f"{path} is not a movie, or is truncated or damaged.") from error


def is_truncated(container: Any, path: Path, end_time: float) -> bool:
    """Return whether the stated size exceeds the file's, or the stated duration `end_time`, in seconds."""
    with path.open("rb") as file:
        segment = _MATROSKA_SEGMENT.search(file.read(64))
    if segment and segment.end() + int.from_bytes(segment[1]) > path.stat().st_size:
        return True
    return bool(end_time < (container.duration or 0) / av.time_base - _DURATION_TOLERANCE_SECONDS)


def supports_exact_seek(container: Any) -> bool:
    """MP4, MOV, MKV and WebM have a timestamp on every frame and an index of keyframes."""
    return container.format.name.startswith(("mov", "matroska"))
