"""Reading JPEG XL through imagecodecs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ..core.canvas import check_size
from ..core.cicp import DCI_P3, DISPLAY_P3, HDR_TRANSFERS, Cicp
from ..core.errors import MorphError
from .encoding import expand_to_16_bits
from .header import Header, OpenImage, create_damaged_file_error

# libjxl's codes.
_ALPHA_CHANNEL = 0
_BLACK_CHANNEL = 4


@contextmanager
def open_jxl(path: Path) -> Iterator[OpenImage]:
    # The last builds for Python 3.11 return no color metadata.
    if not hasattr(imagecodecs, "jpegxl_info"):
        raise MorphError(f"Cannot read {path}: JPEG XL needs a newer version of the imagecodecs package.")
    data = path.read_bytes()
    try:
        info = imagecodecs.jpegxl_info(data, keeporientation=True)
        header = _create_header(info, path)
        yield OpenImage(header, lambda: _decode_samples(data, info, header))
    except (ValueError, RuntimeError) as error:
        raise create_damaged_file_error(path) from error


def _create_header(info: dict[str, Any], path: Path) -> Header:
    extra_channels = info["extrachannels"]
    if info["frames"] > 1 or _BLACK_CHANNEL in extra_channels:
        raise MorphError(f"Cannot read {path}: convert an animated or CMYK JPEG XL to PNG, TIFF or EXR.")
    height, width = info["shape"][:2]
    check_size((width, height), path)
    channel_count = info["shape"][2] if len(info["shape"]) == 3 else 1
    header = Header(
        (width, height),
        depth=32 if info["dtype"].kind == "f" else 8 if info["bitspersample"] == 8 else 16,
        color_channel_count=channel_count - len(extra_channels),
        has_alpha=_ALPHA_CHANNEL in extra_channels,
        orientation=info["orientation"],
        icc_profile=info["iccprofile"],
    )
    if info["transfer"] not in HDR_TRANSFERS:
        return header
    # libjxl has one code for P3 primaries, and HDR uses them with a D65 white point.
    primaries = DISPLAY_P3 if info["primaries"] == DCI_P3 else info["primaries"]
    return header.apply_cicp(Cicp(primaries, info["transfer"]), path)


def _decode_samples(data: bytes, info: dict[str, Any], header: Header) -> NDArray[Any]:
    samples = np.atleast_3d(imagecodecs.jpegxl_decode(data, keeporientation=True))
    channel_indices = list(range(header.color_channel_count))
    if header.has_alpha:
        channel_indices.append(header.color_channel_count + info["extrachannels"].index(_ALPHA_CHANNEL))
    samples = samples.take(channel_indices, axis=2)
    if header.depth == 32:
        return samples.astype(np.float32, copy=False)
    if info["bitspersample"] == header.depth:
        return samples
    return expand_to_16_bits(samples, 0, 2 ** info["bitspersample"] - 1)
