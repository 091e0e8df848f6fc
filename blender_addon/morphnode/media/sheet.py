"""Laying out frames as a contact sheet."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.sampling import Array
from ..render.plates import get_image_size

# In pixels.
_MARGIN = 4
_CHECKER_SIZE = 8
_FONT_SIZE = 14
# Linear gray values.
_BACKGROUND_VALUE = 0.02
_TEXT_VALUE = 0.8
_CHECKER_VALUES = (0.55, 0.7)


def contact_sheet(
    rows: Sequence[Sequence[Array]],
    labels: Sequence[str] | None = None,
    headings: Sequence[str] | None = None,
) -> Array:
    """Return rows of (H, W, 4) frames over a checkerboard, with a label per row and a heading per column."""
    font = ImageFont.load_default(_FONT_SIZE)
    frame_sizes = [get_image_size(frame) for row in rows for frame in row]
    cell_width, cell_height = np.max(frame_sizes, axis=0) + _MARGIN
    left = _MARGIN + max((int(font.getlength(label)) + 2 * _MARGIN for label in labels or ()), default=0)
    top = _MARGIN + (_FONT_SIZE + 2 * _MARGIN if headings else 0)
    text_mask = Image.new("L", (left + cell_width * max(map(len, rows)), top + cell_height * len(rows)))
    draw = ImageDraw.Draw(text_mask)
    for index, label in enumerate(labels or ()):
        draw.text((_MARGIN, top + (index + 0.5) * cell_height), label, 255, font, "lm")
    for index, heading in enumerate(headings or ()):
        draw.text((left + (index + 0.5) * cell_width, top / 2), heading, 255, font, "mm")

    sheet = np.ones((text_mask.height, text_mask.width, 4), np.float32)
    text_coverage = (np.asarray(text_mask)[..., None] / 255) ** 2
    sheet[..., :3] = _BACKGROUND_VALUE + (_TEXT_VALUE - _BACKGROUND_VALUE) * text_coverage
    for row_index, row in enumerate(rows):
        for column_index, frame in enumerate(row):
            cell = sheet[top + row_index * cell_height :, left + column_index * cell_width :, :3]
            cell[: frame.shape[0], : frame.shape[1]] = _composite_over_checkerboard(frame)
    return sheet


def _composite_over_checkerboard(frame: Array) -> Array:
    y, x = np.indices(frame.shape[:2]) // _CHECKER_SIZE
    checkerboard = np.take(_CHECKER_VALUES, (x + y) % 2)[..., None]
    return frame[..., :3] + (1 - frame[..., 3:]) * checkerboard
