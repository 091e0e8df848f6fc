"""Checking that a Photoshop document holds a merged image that OpenImageIO reads correctly."""

import struct
from pathlib import Path

from ..core.errors import MorphError

_HEADER = struct.Struct(">24xHI")  # ends with the color mode and the size of its data
_SUPPORTED_COLOR_MODES = (0, 1, 2, 3)  # bitmap, grayscale, indexed and RGB
# The version-info resource: its ID, an empty name, and then 8 bytes before `hasRealMergedData`.
_VERSION_INFO_PREFIX = b"8BIM\x04\x21\0\0"
_MERGED_FLAG_OFFSET = len(_VERSION_INFO_PREFIX) + 8


def check_psd(path: Path) -> None:
    """Raise `MorphError` if `path` is a PSD that would be misread. Any other file passes."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(b"8BPS"):
            return
        color_mode, color_data_size = _HEADER.unpack(header)
        file.seek(color_data_size, 1)
        resources = file.read(int.from_bytes(file.read(4)))
    if color_mode not in _SUPPORTED_COLOR_MODES:
        raise MorphError(f"{path} is not in RGB or grayscale mode: convert it, or export it as TIFF.")
    start = resources.find(_VERSION_INFO_PREFIX)
    if start >= 0 and resources[start + _MERGED_FLAG_OFFSET :][:1] == b"\0":
        raise MorphError(f"{path} has no merged image: save it with Maximize Compatibility, or as TIFF.")
