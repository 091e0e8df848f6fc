"""Display metadata of an image that Pillow has opened."""

import struct
from typing import Any

from .cicp import REC709_CHROMATICITIES, Chromaticities

EXIF_ORIENTATION_TAG = 0x0112


def read_orientation(image: Any) -> int:
    """Return the EXIF orientation, from 1 to 8. Corrupt EXIF data gives 1, as it does in a viewer."""
    from PIL import Image

    if image.format == "TIFF":
        return image.tag_v2.get(EXIF_ORIENTATION_TAG, 1)
    exif = Image.Exif()  # `image.getexif()` would decode a whole PNG
    try:
        exif.load(image.info.get("exif", b""))
        return exif.get(EXIF_ORIENTATION_TAG, 1)
    except (SyntaxError, struct.error):
        return 1


def read_png_gamma(image: Any) -> float | None:
    """Return a PNG's gAMA exponent from linear RGB to code values, or None if the sRGB curve applies.

    Viewers treat an exponent near 1 / 2.2 as sRGB.
    """
    gamma = image.info.get("gamma")
    return None if _has_color_space_chunk(image) or not gamma or abs(gamma * 2.2 - 1) < 0.05 else gamma


def read_png_chromaticities(image: Any) -> Chromaticities | None:
    """Return the primaries and white point in a PNG's cHRM chunk, or None if Rec.709's apply."""
    values = image.info.get("chromaticity", ())
    if _has_color_space_chunk(image) or len(values) != 8 or min(values[1::2]) <= 0:
        return None
    chromaticities = (*values[2:], *values[:2])  # cHRM stores the white point first
    errors = (abs(a - b) for a, b in zip(chromaticities, REC709_CHROMATICITIES, strict=True))
    return chromaticities if max(errors) > 1e-3 else None


def _has_color_space_chunk(image: Any) -> bool:
    """An iCCP or sRGB chunk takes precedence over gAMA and cHRM."""
    return bool(image.info.get("icc_profile")) or "srgb" in image.info
