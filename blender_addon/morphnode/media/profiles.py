"""ICC profiles and chromaticities, applied by Little CMS in floating point so that no value is clipped."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from ..core.cicp import BT2020, CICP_CHROMATICITIES, DISPLAY_P3, REC709_CHROMATICITIES, Chromaticities
from ..core.color import srgb_to_linear
from ..core.sampling import Array
from ..render.filters import transform_colors

# By the `colorInteropID` that Blender and OpenColorIO write.
CHROMATICITIES_BY_INTEROP_ID: dict[str, Chromaticities] = {
    "lin_ap0_scene": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767),
    "lin_ap1_scene": (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767),
    "lin_p3d65_scene": CICP_CHROMATICITIES[DISPLAY_P3],
    "lin_rec2020_scene": CICP_CHROMATICITIES[BT2020],
}

# By channel count: the color space's name in imagecodecs, and its signature in a profile's header.
_ICC_COLOR_SPACES = {1: ("gray", b"GRAY"), 3: ("rgb", b"RGB "), 4: ("cmyk", b"CMYK")}
_RELATIVE_COLORIMETRIC = 1
_BLACK_POINT_COMPENSATION = 0x2000
# In linear RGB. Profiles that differ by less are treated as equal.
_PROFILE_TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class MatrixShaper:
    """A profile as one tone curve and a matrix, which is much faster to apply than Little CMS.

    curve: (65536,), the linear value of each 16-bit code value.
    matrix: (3, 3), from the profile's linear RGB to Rec.709.
    """

    curve: Array
    matrix: Array

    @cached_property
    def inverse_curve(self) -> tuple[Array, Array]:
        """Strictly increasing linear values, and the lowest code value of each, from 0 to 1."""
        linear_values, code_values = np.unique(self.curve, return_index=True)
        return linear_values, code_values / 65535

    def decode_unbounded(self, encoded: Array) -> Array:
        """Convert (H, W, 3) floats to linear Rec.709. The curve is odd, and a power function above 1."""
        code_values = np.linspace(0, 1, len(self.curve))
        exponent = np.log(np.interp(0.9, code_values, self.curve) / self.curve[-1]) / np.log(0.9)
        magnitude = np.abs(encoded)
        linear = np.interp(magnitude, code_values, self.curve) * np.maximum(magnitude, 1) ** exponent
        return transform_colors(np.copysign(linear, encoded), self.matrix)


def apply_profile(encoded: Array, profile: bytes) -> Array:
    """Convert (H, W, 1, 3 or 4) samples from 0 to 1 in `profile` to (H, W, 3) linear Rec.709."""
    from imagecodecs import cms_transform

    channel_count = encoded.shape[2]
    if channel_count == 1:
        encoded = encoded[..., 0]
    elif channel_count == 4:
        encoded = encoded * 100  # Little CMS takes ink coverage in percent
    return cms_transform(
        np.ascontiguousarray(encoded, np.float32),
        profile,
        _create_rgb_profile(REC709_CHROMATICITIES, 1.0),
        colorspace=_ICC_COLOR_SPACES[channel_count][0],
        outcolorspace="rgb",
        outdtype=np.float32,
        intent=_RELATIVE_COLORIMETRIC,
        flags=_BLACK_POINT_COMPENSATION if channel_count == 4 else 0,
    )


def apply_inverse_profile(linear: Array, profile: bytes) -> Array:
    """Convert (H, W, 3) linear Rec.709 to samples from 0 to 1 in the RGB `profile`."""
    from imagecodecs import cms_transform

    return cms_transform(
        linear,
        _create_rgb_profile(REC709_CHROMATICITIES, 1.0),
        profile,
        colorspace="rgb",
        outcolorspace="rgb",
        outdtype=np.float32,
        intent=_RELATIVE_COLORIMETRIC,
    )


def is_valid_profile(profile: bytes, channel_count: int) -> bool:
    """False for a profile that viewers ignore: a corrupt one, or one for another channel count."""
    return _convert_test_colors(profile, channel_count) is not None


@lru_cache(maxsize=16)
def differs_from_srgb(profile: bytes, channel_count: int) -> bool:
    """False for any of the many sRGB profiles, and for an invalid one."""
    linear = _convert_test_colors(profile, channel_count)
    if linear is None:
        return False
    return channel_count == 4 or not _are_close(linear, srgb_to_linear(_create_test_colors(channel_count)))


@lru_cache(maxsize=16)
def compute_linear_profile_matrix(profile: bytes, channel_count: int) -> Array | None:
    """Return the (C, 3) matrix from a row of samples to Rec.709, or None if `profile` is not linear."""
    matrix = apply_profile(np.eye(channel_count, dtype=np.float32)[None], profile)[0]
    test_colors = _create_test_colors(channel_count)
    return matrix if _are_close(test_colors @ matrix, apply_profile(test_colors, profile)) else None


def are_profiles_equivalent(first: bytes | None, second: bytes | None) -> bool:
    """Compare two RGB profiles by their effect, since each camera writes Display P3 with different bytes."""
    if first is None or second is None or first == second:
        return first == second
    test_colors = _create_test_colors(3)
    return _are_close(apply_profile(test_colors, first), apply_profile(test_colors, second))


@lru_cache(maxsize=16)
def extract_matrix_shaper(profile: bytes) -> MatrixShaper | None:
    """Return None for an RGB profile that one curve and a matrix cannot represent."""
    code_values = np.linspace(0, 1, 2**16, dtype=np.float32)
    curve = apply_profile(np.dstack([code_values] * 3), profile)[0, :, 1]
    matrix = apply_profile(np.eye(3, dtype=np.float32)[None], profile)[0].T.copy()
    test_colors = _create_test_colors(3)
    approximation = np.interp(test_colors, code_values, curve) @ matrix.T
    error = np.abs(approximation - apply_profile(test_colors, profile)).max()
    return MatrixShaper(curve, matrix) if error < _PROFILE_TOLERANCE / 2 else None


@cache
def compute_rec709_matrix(chromaticities: Chromaticities) -> Array:
    """Return the (3, 3) matrix that converts a row of linear RGB with `chromaticities` to Rec.709."""
    return apply_profile(np.eye(3, dtype=np.float32)[None], _create_rgb_profile(chromaticities, 1.0))[0]


def create_display_profile(chromaticities: Chromaticities | None, exponent: float | None) -> bytes | None:
    """Return a profile with these primaries and this power curve. None stands for sRGB's in all three."""
    if chromaticities is None and exponent is None:
        return None
    return _create_rgb_profile(chromaticities or REC709_CHROMATICITIES, exponent)


@lru_cache(maxsize=32)
def _create_rgb_profile(chromaticities: Chromaticities, exponent: float | None) -> bytes:
    from imagecodecs import cms_profile

    red, green, blue, white = ([*chromaticities[index : index + 2], 1.0] for index in range(0, 8, 2))
    curve = None if exponent else srgb_to_linear(np.linspace(0, 1, 4096, dtype=np.float32))
    return cms_profile(
        "rgb", whitepoint=white, primaries=red + green + blue, gamma=exponent, transferfunction=curve
    )


def _create_test_colors(channel_count: int) -> Array:
    return np.random.default_rng(0).random((1, 256, channel_count), np.float32)


@lru_cache(maxsize=16)
def _convert_test_colors(profile: bytes, channel_count: int) -> Array | None:
    from imagecodecs import CmsError

    if profile[16:20] != _ICC_COLOR_SPACES[channel_count][1]:
        return None
    try:
        return apply_profile(_create_test_colors(channel_count), profile)
    except CmsError:
        return None


def _are_close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= _PROFILE_TOLERANCE)
