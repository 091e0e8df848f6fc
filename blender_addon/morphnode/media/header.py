"""The metadata that every reader returns, and the errors that readers raise."""

import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..core.cicp import BT709, SRGB_TRANSFER, Chromaticities, Cicp
from ..core.errors import MorphError
from ..render.plates import Size
from .color_spaces import ColorSpace
from .profiles import create_display_profile, differs_from_srgb


@dataclass(frozen=True)
class Header:
    """How a file's samples are stored.

    stored_size: (width, height) before `orientation` and `pixel_aspect` are applied.
    depth: 8 or 16 for integers, which are display-encoded; 32 for floats, which are linear unless tagged.
    color_channel_count: 1 (gray), 3 (RGB) or 4 (CMYK). Alpha follows these channels.
    orientation: the EXIF code, from 1 to 8.
    pixel_aspect: a stored pixel's width divided by its height.
    gamma: the exponent from linear RGB to code values, if there is no profile and the curve is not sRGB.
    chromaticities: an EXR's primaries, if they are not Rec.709.
    ocio_color_space: an EXR's `colorInteropID`, if `chromaticities` cannot represent it.
    primaries, transfer: the CICP codes of a movie or an HDR image.
    """

    stored_size: Size
    depth: int
    color_channel_count: int
    has_alpha: bool
    is_premultiplied: bool = False
    orientation: int = 1
    pixel_aspect: float = 1.0
    icc_profile: bytes | None = None
    gamma: float | None = None
    chromaticities: Chromaticities | None = None
    ocio_color_space: str | None = None
    primaries: int = BT709
    transfer: int = SRGB_TRANSFER

    @property
    def size(self) -> Size:
        """The displayed (width, height): upright and in square pixels."""
        width, height = self.stored_size
        width = max(1, round(width * self.pixel_aspect))
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)

    @property
    def color_space(self) -> ColorSpace:
        """The display encoding that an output can share with this file."""
        profile = self.icc_profile if self.color_channel_count == 3 and self.depth < 32 else None
        return ColorSpace(
            profile if profile and differs_from_srgb(profile, 3) else None, self.primaries, self.transfer
        )

    def apply_cicp(self, cicp: Cicp, path: Path) -> "Header":
        """Return a copy whose color metadata is replaced by the tags `cicp` of the still image at `path`."""
        cicp.check_supported(path)
        untagged = replace(self, icc_profile=None, gamma=None)
        if cicp.is_hdr:
            return replace(untagged, primaries=cicp.primaries, transfer=cicp.transfer)
        if self.color_channel_count == 1:
            return replace(untagged, gamma=cicp.exponent and 1 / cicp.exponent)
        return replace(untagged, icc_profile=create_display_profile(cicp.chromaticities, cicp.exponent))


class OpenImage(NamedTuple):
    """`decode` returns the (H, W, C) samples as stored, and is valid until the file is closed."""

    header: Header
    decode: Callable[[], NDArray[Any]]


def require_file(path: Path, expected_kind: str) -> None:
    """Raise `MorphError` unless `path` is a readable, non-empty file. `expected_kind` is like "a movie"."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise MorphError(f"{path} is a directory, not {expected_kind}.")
        if not status.st_size:
            raise MorphError(f"{path} is empty.")
        path.open("rb").close()
    except OSError as error:
        raise MorphError(f"Cannot read {path}: {error.strerror}.") from error


def create_damaged_file_error(path: Path) -> MorphError:
    return MorphError(f"{path} is truncated or damaged.")


def create_unknown_format_error(path: Path) -> MorphError:
    return MorphError(f"{path} is not an image in a format that morphnode reads, or its header is damaged.")
