"""Reading EXR, TIFF, Radiance HDR, DPX, TGA, PSD and Netpbm through OpenImageIO."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from ..core.canvas import check_size
from ..core.cicp import REC709_CHROMATICITIES
from ..core.errors import MorphError
from ..core.exr_layers import select_color_layer
from .header import Header, OpenImage, create_damaged_file_error, create_unknown_format_error
from .ocio import has_color_space
from .oiio import open_image_input
from .profiles import CHROMATICITIES_BY_INTEROP_ID
from .psd import check_psd

_SAMPLE_TYPES = {8: oiio.UINT8, 16: oiio.UINT16, 32: oiio.FLOAT}
_UNCONVERTED_INTEROP_IDS = ("", "unknown", "data", "lin_rec709_scene")


class _Selection(NamedTuple):
    """The part to read, and the indices of its color channels and of its alpha channel, if it has one."""

    part_index: int
    color: list[int]
    alpha: list[int]


@contextmanager
def open_with_oiio(path: Path) -> Iterator[OpenImage]:
    check_psd(path)
    try:
        with closing(_open_file(path)) as file:
            yield _open_exr(file, path) if file.format_name() == "openexr" else _open_first_image(file, path)
    except UnicodeDecodeError as error:  # from a channel name or an error message that quotes corrupt bytes
        raise create_damaged_file_error(path) from error


def _open_file(path: Path, raw_color: bool = False) -> Any:
    file = open_image_input(path, raw_color)
    if file is None:
        raise create_unknown_format_error(path)
    # OpenImageIO's own CMYK conversion ignores the ICC profile.
    if not raw_color and file.spec().get_string_attribute("tiff:ColorSpace") == "CMYK":
        file.close()
        return _open_file(path, raw_color=True)
    return file


def _open_first_image(file: Any, path: Path) -> OpenImage:
    spec = file.spec()
    selection = _select_channels(spec, path)
    profile = spec.getattribute("ICCProfile")
    header = replace(
        _create_header(spec, selection, path),
        icc_profile=None if profile is None else bytes(profile),
        # Other formats derive a pixel aspect from their print resolution, which viewers ignore.
        pixel_aspect=_get_pixel_aspect(spec) if file.format_name() == "dpx" else 1.0,
    )
    check_size(header.size, path)
    return OpenImage(header, partial(_read_channels, file, selection, header.depth, path))


def _open_exr(file: Any, path: Path) -> OpenImage:
    specs = [file.spec(index) for index in range(file.spec().get_int_attribute("oiio:subimages", 1))]
    parts = [(spec.get_string_attribute("name"), () if spec.deep else spec.channelnames) for spec in specs]
    layer = select_color_layer(parts, path)
    spec = specs[layer.part_index]
    selection = _Selection(
        layer.part_index,
        [spec.channelnames.index(name) for name in layer.color],
        [spec.channelnames.index(layer.alpha)] if layer.alpha else [],
    )
    display_size = spec.full_width, spec.full_height
    check_size(display_size, path)
    header = replace(
        _create_header(spec, selection, path),
        stored_size=display_size,
        has_alpha=bool(layer.alpha) or display_size != (spec.width, spec.height),
        pixel_aspect=_get_pixel_aspect(spec),
    )
    check_size(header.size, path)
    # A writer may put the color attributes on the first part only.
    has_color_tags = any(spec.getattribute(name) for name in ("chromaticities", "colorInteropID"))
    header = _apply_exr_color_tags(header, spec if has_color_tags else specs[0], path)

    def decode_pixels() -> NDArray[Any]:
        return _crop_to_display_window(_read_channels(file, selection, header.depth, path), spec, header)

    return OpenImage(header, decode_pixels)


def _select_channels(spec: Any, path: Path) -> _Selection:
    names = list(spec.channelnames)
    if names[:4] == list("CMYK"):
        return _Selection(0, [0, 1, 2, 3], [])
    if set(names) >= set("RGB"):
        indices = [names.index(name) for name in "RGBA" if name in names]
        return _Selection(0, indices[:3], indices[3:])
    if len(names) == 1:
        return _Selection(0, [0], [])
    if len(names) == 2:
        return _Selection(0, [1], [0]) if spec.alpha_channel == 0 else _Selection(0, [0], [1])
    raise MorphError(f"{path} has no RGB or gray channels.")


def _create_header(spec: Any, selection: _Selection, path: Path) -> Header:
    check_size((spec.width, spec.height), path)
    sample_type = spec.channelformat(selection.color[0])
    is_float = sample_type.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
    return Header(
        (spec.width, spec.height),
        depth=32 if is_float else min(8 * sample_type.size(), 16),
        color_channel_count=len(selection.color),
        has_alpha=bool(selection.alpha),
        is_premultiplied=not spec.get_int_attribute("oiio:UnassociatedAlpha"),
        orientation=spec.get_int_attribute("Orientation", 1),
    )


def _get_pixel_aspect(spec: Any) -> float:
    aspect = spec.get_float_attribute("PixelAspectRatio", 1.0)
    return aspect if 0 < aspect < math.inf else 1.0


def _apply_exr_color_tags(header: Header, spec: Any, path: Path) -> Header:
    if (chromaticities := spec.getattribute("chromaticities")) is not None:
        if np.allclose(chromaticities, REC709_CHROMATICITIES, atol=1e-3):
            return header
        return replace(header, chromaticities=tuple(round(value, 5) for value in chromaticities))
    interop_id = spec.get_string_attribute("colorInteropID")
    if interop_id.startswith("lin_"):
        interop_id = interop_id.replace("_display", "_scene")
    if interop_id in _UNCONVERTED_INTEROP_IDS:
        return header
    if interop_id in CHROMATICITIES_BY_INTEROP_ID:
        return replace(header, chromaticities=CHROMATICITIES_BY_INTEROP_ID[interop_id])
    if not has_color_space(interop_id):
        raise MorphError(
            f"{path} has the colorInteropID {interop_id}, which morphnode cannot convert:"
            " export it as linear Rec.709 or ACES."
        )
    return replace(header, ocio_color_space=interop_id)


def _read_channels(file: Any, selection: _Selection, depth: int, path: Path) -> NDArray[Any]:
    """Return the selected channels of the data window, as (H, W, C)."""
    indices = selection.color + selection.alpha
    start, stop = min(indices), max(indices) + 1
    samples = file.read_image(selection.part_index, 0, start, stop, _SAMPLE_TYPES[depth])
    # Version 3.0 returns the readable part of a truncated TIFF, and only records the error.
    if file.geterror() or samples is None:
        raise create_damaged_file_error(path)
    if indices == list(range(start, stop)):
        return samples
    return samples.take([index - start for index in indices], axis=2)


def _crop_to_display_window(samples: NDArray[Any], spec: Any, header: Header) -> NDArray[Any]:
    """Crop or pad an EXR's data window to its display window. The padding is transparent."""
    left = spec.x - spec.full_x
    top = spec.y - spec.full_y
    width, height = header.stored_size
    if (left, top, spec.width, spec.height) == (0, 0, width, height):
        return samples
    display = np.zeros((height, width, header.color_channel_count + header.has_alpha), samples.dtype)
    visible = samples[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    target = display[max(top, 0) :, max(left, 0) :][: visible.shape[0], : visible.shape[1]]
    target[..., -1] = 1
    target[..., : visible.shape[2]] = visible
    return display
