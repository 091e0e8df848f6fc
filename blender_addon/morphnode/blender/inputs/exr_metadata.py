"""An EXR's color layer, windows, pixel aspect and gamut."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.canvas import check_size
from ...core.exr_layers import select_color_layer
from ..graph.color import REC709
from .profiles import LINEAR_CURVE, TOLERANCE, Profile, compute_primaries
from .source_file import DataWindow, SourceFile, create_unreadable_error


def inspect_exr(path: Path) -> SourceFile:
    """Read the whole file, because a truncated one crashes Blender 5.0."""
    import OpenEXR

    try:
        with OpenEXR.File(str(path), header_only=True) as file:
            headers = [dict(part.header) for part in file.parts]
        for header in headers:
            check_size(_get_window_size(header["dataWindow"]), path)
            check_size(_get_window_size(header["displayWindow"]), path)
        with OpenEXR.File(str(path), separate_channels=True) as file:
            parts = [(part.name(), list(part.channels)) for part in file.parts]
    except (RuntimeError, OSError) as error:
        raise create_unreadable_error(path) from error
    if not parts or len(parts) < len(headers):
        raise create_unreadable_error(path)
    layer = select_color_layer(parts, path)
    header = headers[layer.part_index]
    width, height = _get_window_size(header["displayWindow"])
    pixel_aspect = float(header.get("pixelAspectRatio", 1))
    return SourceFile(
        path,
        (round(width * pixel_aspect), height),
        is_scene_referred=True,
        profile=_get_profile(header),
        pixel_aspect=pixel_aspect,
        layer_name=layer.name,
        data_window=_get_data_window(header),
    )


def _get_window_size(window: Any) -> tuple[int, int]:
    top_left, bottom_right = window
    width, height = (bottom_right - top_left + 1).tolist()
    return width, height


def _get_data_window(header: dict[str, Any]) -> DataWindow | None:
    """Return None if the data fills the display window exactly."""
    if np.array_equal(header["dataWindow"], header["displayWindow"]):
        return None
    (data_left, _), (_, data_bottom) = header["dataWindow"]
    (display_left, _), (_, display_bottom) = header["displayWindow"]
    offset = int(data_left - display_left), int(display_bottom - data_bottom)
    return DataWindow(_get_window_size(header["displayWindow"]), offset)


def _get_profile(header: dict[str, Any]) -> Profile | None:
    """Return None for Rec.709, and for a named color space, which Blender converts itself."""
    if "colorInteropID" in header or "chromaticities" not in header:
        return None
    primaries = compute_primaries(tuple(header["chromaticities"]))
    if np.allclose(primaries, REC709, atol=TOLERANCE):
        return None
    return Profile(LINEAR_CURVE, primaries, is_premultiplied=True)
