"""Choosing the reader for an image file."""

from contextlib import AbstractContextManager
from pathlib import Path

from ..core.errors import MorphError
from ..core.image_files import HEIF_SUFFIXES, JPEG_SUFFIXES, KNOWN_IMAGE_SUFFIXES
from .header import Header, OpenImage, require_file
from .pillow_reader import open_with_pillow

_PILLOW_SUFFIXES = JPEG_SUFFIXES | {".png", ".apng", ".webp", ".gif", ".bmp", ".dib", ".avif", ".avifs"}
_OIIO_SUFFIXES = frozenset(
    {".exr", ".sxr", ".mxr", ".tif", ".tiff", ".hdr", ".dpx", ".tga", ".psd", ".psb"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
)
IMAGE_SUFFIXES = _PILLOW_SUFFIXES | _OIIO_SUFFIXES | HEIF_SUFFIXES | {".jxl"}


def open_image(path: Path) -> AbstractContextManager[OpenImage]:
    """Open `path` with the reader for its suffix. Each reader's library is imported on first use."""
    require_file(path, "an image")
    suffix = path.suffix.lower()
    if suffix in _OIIO_SUFFIXES:
        from .oiio_reader import open_with_oiio

        return open_with_oiio(path)
    if suffix in HEIF_SUFFIXES:
        from .heic_reader import open_heic

        return open_heic(path)
    if suffix == ".jxl":
        from .jxl_reader import open_jxl

        return open_jxl(path)
    if suffix in KNOWN_IMAGE_SUFFIXES - _PILLOW_SUFFIXES:
        raise MorphError(f"Cannot read {path}: convert {suffix} files to PNG, TIFF or EXR.")
    return open_with_pillow(path)


def read_header(path: Path) -> Header:
    with open_image(path) as image:
        return image.header
