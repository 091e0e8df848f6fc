"""Reading PNG, JPEG, WebP, GIF, BMP and AVIF. Pillow parses them; imagecodecs decodes PNG and AVIF."""

import logging
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from ..core.canvas import MAX_PIXELS, check_size
from ..core.cicp import read_avif_properties, read_png_cicp
from ..core.errors import MorphError
from ..core.tags import read_orientation, read_png_chromaticities, read_png_gamma
from .encoding import expand_to_16_bits
from .header import Header, OpenImage, create_damaged_file_error, create_unknown_format_error
from .profiles import create_display_profile

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "DIB", "AVIF")
_DECODER_ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, IndexError, struct.error)
# The signature and the start of IHDR: width, height, bit depth and color type.
_PNG_HEADER = struct.Struct(">8s8xIIBB")
# `warnings.catch_warnings` saves and restores process-wide state, so two threads must not overlap in it.
_WARNINGS_LOCK = threading.Lock()


@dataclass(frozen=True)
class PillowImage:
    """`code_range` is the decoder's black and white, if they are not the limits of its integer type."""

    path: Path
    image: Image.Image
    header: Header
    code_range: tuple[int, int] | None = None

    def decode(self) -> NDArray[Any]:
        """Return the (H, W, C) samples of a still, or of an animation's first frame."""
        # Pillow would reduce both formats to 8 bits.
        if self.image.format == "PNG":
            from imagecodecs import png_decode

            with _suppress_libpng_warnings():
                return self._expand_range(png_decode(self.path.read_bytes()))
        # imagecodecs 2026.1 corrupts memory when it decodes one frame of an animated AVIF.
        if self.image.format == "AVIF" and not getattr(self.image, "is_animated", False):
            from imagecodecs import avif_decode

            samples = self._expand_range(avif_decode(self.path.read_bytes()))
            # The header follows Pillow, which reports gray with alpha as RGBA.
            return samples[..., [0, 0, 0, 1]] if samples.shape[2] == 2 else samples
        return self.decode_frame()

    def decode_frame(self) -> NDArray[Any]:
        """Return the (H, W, C) samples of the 8-bit frame that `image` is positioned on."""
        mode = {1: "L", 3: "RGB", 4: "CMYK"}[self.header.color_channel_count]
        samples = np.asarray(self.image.convert(mode + "A" * self.header.has_alpha))
        return self._expand_range(samples)

    def _expand_range(self, samples: NDArray[Any]) -> NDArray[Any]:
        samples = np.atleast_3d(samples)
        if self.code_range is None:
            return samples
        expanded = expand_to_16_bits(samples, *self.code_range)
        if self.image.format == "PNG" and self.header.has_alpha:  # a PNG's alpha is always full-range
            expanded[..., -1] = expand_to_16_bits(samples[..., -1], 0, np.iinfo(samples.dtype).max)
        return expanded


@contextmanager
def open_with_pillow(path: Path) -> Iterator[OpenImage]:
    with open_pillow_image(path) as file:
        yield OpenImage(file.header, file.decode)


@contextmanager
def open_pillow_image(path: Path) -> Iterator[PillowImage]:
    """Open `path`, and turn any decoder error inside the block into a `MorphError` that names it."""
    try:
        with ExitStack() as stack:
            png_format = _read_png_format(path)
            # Pillow warns of malformed EXIF data, and of sizes that `check_size` allows.
            with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
                image = stack.enter_context(Image.open(path, formats=_FORMATS))
                orientation = read_orientation(image)
            check_size(image.size, path)
            header = Header(
                image.size,
                depth=8,
                color_channel_count={"L": 1, "CMYK": 4}.get(image.mode, 3),
                has_alpha=image.has_transparency_data,
                orientation=orientation,
                icc_profile=image.info.get("icc_profile"),
            )
            file = PillowImage(path, image, header)
            if png_format:
                file = _apply_png_metadata(file, *png_format)
            elif image.format == "AVIF":
                file = _apply_avif_metadata(file)
            yield file
    except UnidentifiedImageError as error:
        raise create_unknown_format_error(path) from error
    except Image.DecompressionBombError as error:
        # The host program may have lowered Pillow's limit, which is twice this setting.
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise MorphError(f"{path} is over the limit of {limit / 10**6:g} megapixels.") from error
    except _DECODER_ERRORS as error:
        raise create_damaged_file_error(path) from error


def create_deep_animation_error(path: Path) -> MorphError:
    return MorphError(
        f"{path} is an animation of more than 8 bits: convert it to numbered frames or a movie."
    )


def _read_png_format(path: Path) -> tuple[int, int] | None:
    """Check a PNG's size, and return its depth and color channel count. None for other formats."""
    with path.open("rb") as file:
        prefix = file.read(_PNG_HEADER.size)
    if not prefix.startswith(b"\x89PNG"):
        return None
    _, width, height, bit_depth, color_type = _PNG_HEADER.unpack(prefix)
    check_size((width, height), path)
    return max(bit_depth, 8), 3 if color_type & 2 else 1


def _apply_png_metadata(file: PillowImage, depth: int, color_channel_count: int) -> PillowImage:
    gamma = read_png_gamma(file.image)
    header = replace(file.header, depth=depth, color_channel_count=color_channel_count, gamma=gamma)
    if cicp := read_png_cicp(file.path):
        header = header.apply_cicp(cicp, file.path)
        if not cicp.full_range:
            scale = 2 ** (depth - 8)
            return replace(file, header=replace(header, depth=16), code_range=(16 * scale, 235 * scale))
    elif color_channel_count == 3 and (chromaticities := read_png_chromaticities(file.image)):
        profile = create_display_profile(chromaticities, gamma and 1 / gamma)
        header = replace(header, icc_profile=profile, gamma=None)
    return replace(file, header=header)


def _apply_avif_metadata(file: PillowImage) -> PillowImage:
    bit_depth, cicp = read_avif_properties(file.path)
    header = file.header
    if cicp and (cicp.is_hdr or not header.icc_profile):
        header = header.apply_cicp(cicp, file.path)
    if bit_depth == 8:
        return replace(file, header=header)
    if getattr(file.image, "is_animated", False):
        raise create_deep_animation_error(file.path)
    return replace(file, header=replace(header, depth=16), code_range=(0, 2**bit_depth - 1))


@contextmanager
def _suppress_libpng_warnings() -> Iterator[None]:
    """Drop what imagecodecs logs on this thread, such as libpng's remark on every interlaced file."""
    thread_id = threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return threading.get_ident() != thread_id

    # The lists are replaced and never mutated, since another thread may be iterating over one.
    logger = logging.getLogger("imagecodecs")
    with _WARNINGS_LOCK:
        logger.filters = [*logger.filters, is_from_other_thread]
    try:
        yield
    finally:
        with _WARNINGS_LOCK:
            logger.filters = [item for item in logger.filters if item is not is_from_other_thread]
