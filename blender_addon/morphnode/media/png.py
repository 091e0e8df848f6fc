"""A PNG writer that uses ISA-L's deflate: four times as fast as OpenCV's, for about the same file size."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from .deflate import ZLIB_HEADER, compress_differences

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {3: 2, 4: 6}  # by channel count
_SUB_FILTER = 1
_MAX_CHUNK_BYTES = 2**20  # some readers reject a chunk of many megabytes


def write_png(
    path: Path, samples: NDArray[Any], gamma: float | None = None, icc_profile: bytes | None = None
) -> None:
    """Write (H, W, 3 or 4) `samples` of type uint8 or uint16."""
    height, width, channel_count = samples.shape
    header = struct.pack(">IIBBxxx", width, height, 8 * samples.itemsize, _COLOR_TYPES[channel_count])
    compressed = compress_differences(_apply_sub_filter(samples))
    with path.open("wb") as file:
        file.write(_SIGNATURE)
        _write_chunk(file, b"IHDR", header)
        if icc_profile:
            _write_chunk(file, b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(icc_profile))
        elif gamma is None:
            _write_chunk(file, b"sRGB", b"\0")
        else:
            _write_chunk(file, b"gAMA", struct.pack(">I", round(gamma * 100_000)))
        _write_chunk(file, b"IDAT", ZLIB_HEADER)
        for start in range(0, len(compressed), _MAX_CHUNK_BYTES):
            _write_chunk(file, b"IDAT", memoryview(compressed)[start : start + _MAX_CHUNK_BYTES])
        _write_chunk(file, b"IEND", b"")


def _apply_sub_filter(samples: NDArray[Any]) -> memoryview:
    """Return each row as a filter-type byte, then each byte minus that byte of the previous pixel."""
    pixel_bytes = samples.shape[2] * samples.itemsize
    big_endian = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">"))
    rows = big_endian.reshape(len(samples), -1).view(np.uint8)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _SUB_FILTER
    filtered[:, 1 : 1 + pixel_bytes] = rows[:, :pixel_bytes]
    np.subtract(rows[:, pixel_bytes:], rows[:, :-pixel_bytes], out=filtered[:, 1 + pixel_bytes :])
    return filtered.ravel().data


def _write_chunk(file: BinaryIO, chunk_type: bytes, payload: bytes | memoryview) -> None:
    checksum = isal_zlib.crc32(payload, isal_zlib.crc32(chunk_type))
    file.writelines([struct.pack(">I", len(payload)), chunk_type, payload, struct.pack(">I", checksum)])
