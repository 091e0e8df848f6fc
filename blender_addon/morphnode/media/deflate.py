"""Deflate compression through ISA-L, for the PNG and TIFF writers."""

from isal import igzip_lib

ZLIB_HEADER = b"\x78\x01"


def compress_differences(differences: memoryview) -> bytes:
    """Return a zlib stream without its `ZLIB_HEADER`. `differences` are those of adjacent pixels."""
    # Distant matches in such data are coincidences, so a 4-byte window is faster and compresses better.
    return igzip_lib.compress(differences, 1, igzip_lib.COMP_ZLIB_NO_HDR, hist_bits=2)
