"""Reading an image file as a viewer would display it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array
from ..render.plates import get_image_size, repair_non_finite, resample_to_canvas
from ..render.strips import assemble_strips
from .decode import open_image
from .hdr import apply_tone_mapping
from .header import Header
from .linearize import convert_cmyk_without_profile, convert_to_linear_rgba, normalize_samples


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is (H, W, 4), premultiplied linear Rec.709. `depth` is the file's: 8, 16, or 32 for floats."""

    pixels: Array
    depth: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Let a `Picture` be passed wherever an array is expected."""
        return np.array(self.pixels, dtype) if copy else np.asarray(self.pixels, dtype)


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """A file's (H, W, C) samples with its orientation applied, before any color conversion."""

    samples: NDArray[Any]
    header: Header

    def to_linear_rgba(self, tone_map: bool = False) -> Array:
        """Return (H, W, 4) premultiplied linear Rec.709 at `header.size`. `tone_map` affects only HDR."""

        def convert_strip(rows: slice) -> Array:
            strip = convert_to_linear_rgba(self.samples[rows], self.header)
            return apply_tone_mapping(strip) if tone_map and self.header.color_space.is_hdr else strip

        image = assemble_strips(get_image_size(self.samples), lambda band: map(convert_strip, band))
        if self.header.depth == 32:
            image = repair_non_finite(image)
        return image if self.header.pixel_aspect == 1 else resample_to_canvas(image, self.header.size)

    def to_mask(self) -> Array:
        """Return (H, W): the alpha if any pixel is transparent, or else the mean normalized sample."""
        color_channel_count = self.header.color_channel_count
        if self.samples.shape[2] > color_channel_count:
            alpha = normalize_samples(self.samples[..., -1])
            if alpha.min() < 1:
                return alpha
        color = normalize_samples(self.samples[..., :color_channel_count])
        return (convert_cmyk_without_profile(color) if color_channel_count == 4 else color).mean(axis=2)


def read_picture(path: str | PathLike[str]) -> Picture:
    decoded = decode_image(Path(path))
    return Picture(decoded.to_linear_rgba(), decoded.header.depth)


def decode_image(path: Path) -> DecodedImage:
    with open_image(path) as (header, decode):
        return DecodedImage(apply_orientation(decode(), header.orientation), header)


def apply_orientation(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return an upright view of (H, W, C) `samples`, given their EXIF `orientation`."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    y_step = -1 if orientation in (3, 4, 7, 8) else 1
    x_step = -1 if orientation in (2, 3, 6, 7) else 1
    return samples[::y_step, ::x_step]
