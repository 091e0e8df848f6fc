"""The contact sheet and the style grid."""

from dataclasses import replace

import numpy as np

from ..core.sampling import Array
from ..media import contact_sheet
from ..media.hdr import apply_tone_mapping
from ..render import Morph
from ..render.plates import limit_size, resample_to_canvas

_THUMBNAIL_SIDE = 320
_SHEET_COLUMN_COUNT = 7
_MAX_SHEET_ROW_COUNT = 6
_GRID_TIMES = (0.0, 0.25, 0.5, 0.75, 1.0)


def create_proxy_morph(morph: Morph, tone_map: bool) -> Morph:
    """Return `morph` at twice the thumbnail size, which is enough that its warp does not blur a thumbnail."""
    proxy = morph.downscale(limit_size(morph.size, 2 * _THUMBNAIL_SIDE))
    if tone_map:
        proxy.a = replace(proxy.a, pixels=apply_tone_mapping(proxy.a.pixels))
        proxy.b = replace(proxy.b, pixels=apply_tone_mapping(proxy.b.pixels))
    return proxy


def render_thumbnail(morph: Morph, time: float, style: float | None, generator: float) -> Array:
    """A `time` outside [0, 1] is extrapolated."""
    frame = morph.frame(time, style, generator, extrapolate=True)
    return resample_to_canvas(frame, limit_size(morph.size, _THUMBNAIL_SIDE))


def select_sheet_frames(frame_count: int, transition_count: int) -> set[int]:
    """Return evenly spaced frame indices that include both ends: one row for each transition."""
    cell_count = _SHEET_COLUMN_COUNT * min(transition_count, _MAX_SHEET_ROW_COUNT)
    return set(np.linspace(0, frame_count - 1, cell_count).round().astype(int).tolist())


def render_frame_sheet(thumbnails: list[Array]) -> Array:
    row_starts = range(0, len(thumbnails), _SHEET_COLUMN_COUNT)
    return contact_sheet([thumbnails[start : start + _SHEET_COLUMN_COUNT] for start in row_starts])


def render_style_grid(morph: Morph, generator: float) -> Array:
    """Content time varies by column and style time by row."""
    return contact_sheet(
        [[render_thumbnail(morph, time, style, generator) for time in _GRID_TIMES] for style in _GRID_TIMES],
        labels=[f"style {style:g}" for style in _GRID_TIMES],
        headings=[f"time {time:g}" for time in _GRID_TIMES],
    )
