"""The HLG and PQ encodings, and tone mapping for output formats that cannot store HDR."""

from functools import cache, reduce

import numpy as np

from ..core.cicp import BT709, BT2020, HLG, PQ, REC709_CHROMATICITIES
from ..core.sampling import Array
from ..frame.operations import Value
from ..render.filters import map_pixels, transform_colors
from ..render.jit import JitOps
from .color_spaces import WIDE_GAMUTS
from .ocio import apply_builtin_transform
from .profiles import compute_rec709_matrix

# A linear value of 1 is ITU-R BT.2408's reference white, 203 cd/m². OpenColorIO's unit is 100 cd/m².
_REFERENCE_WHITE = 2.03
_DISPLAY_TRANSFORMS = {
    HLG: "DISPLAY - CIE-XYZ-D65_to_REC.2100-HLG-1000nit",
    PQ: "DISPLAY - CIE-XYZ-D65_to_REC.2100-PQ",
}
# Tone mapping is the identity below these values.
_BRIGHTNESS_KNEE = 0.5
_SATURATION_KNEE = 0.95


def decode_hdr(signal: Array, primaries: int, transfer: int) -> Array:
    """Convert an (H, W, 3) signal from 0 to 1 to linear Rec.709, given its two CICP codes."""
    gamut = REC709_CHROMATICITIES if primaries == BT709 else WIDE_GAMUTS.get(primaries, WIDE_GAMUTS[BT2020])
    xyz = apply_builtin_transform(signal, _DISPLAY_TRANSFORMS[transfer], inverse=True)
    xyz_to_rec709 = compute_rec709_matrix(gamut).T @ np.linalg.inv(_compute_rec2020_to_xyz())
    return transform_colors(xyz, xyz_to_rec709 / _REFERENCE_WHITE)


def encode_hdr(linear: Array, transfer: int) -> Array:
    """Convert (H, W, 3 or 4) linear Rec.709 to an unclamped Rec.2020 signal. Alpha is unchanged."""
    rec709_to_rec2020 = np.linalg.inv(compute_rec709_matrix(WIDE_GAMUTS[BT2020]).T)
    matrix = _REFERENCE_WHITE * _compute_rec2020_to_xyz() @ rec709_to_rec2020
    return apply_builtin_transform(transform_colors(linear, matrix), _DISPLAY_TRANSFORMS[transfer])


def apply_tone_mapping(image: Array) -> Array:
    """Compress an (H, W, 4) premultiplied linear image into sRGB's range, monotonically and keeping hues."""
    return map_pixels(_tone_mapping_kernel, 4, image)


def _tone_mapping_kernel(ops: JitOps, pixel: Value) -> Value:
    *color, alpha = ops.split(pixel, 1, 1, 1, 1)
    max_channel = ops.maximum(reduce(ops.maximum, color), 1e-9)
    saturation = ops.maximum(1 - reduce(ops.minimum, color) / max_channel, 1e-9)
    mapped_max = alpha * _apply_soft_knee(ops, max_channel / ops.maximum(alpha, 1e-6), _BRIGHTNESS_KNEE)
    gain = _apply_soft_knee(ops, saturation, _SATURATION_KNEE) / saturation * mapped_max / max_channel
    return ops.join(*(mapped_max - (max_channel - channel) * gain for channel in color), alpha)


def _apply_soft_knee(ops: JitOps, value: Value, knee: float) -> Value:
    """The identity up to `knee`, and asymptotic to 1 above it."""
    excess = ops.maximum(value - knee, 0.0)
    return ops.minimum(value, knee) + excess / (1 + excess / (1 - knee))


@cache
def _compute_rec2020_to_xyz() -> Array:
    x, y = np.reshape(WIDE_GAMUTS[BT2020], (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])
