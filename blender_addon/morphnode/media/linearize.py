"""Converting a file's samples to premultiplied linear Rec.709, as its header describes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.color import srgb_to_linear
from ..core.sampling import Array
from ..render.filters import add_alpha, transform_colors
from .encoding import decode_transfer, decode_with_shaper
from .hdr import decode_hdr
from .header import Header
from .ocio import convert_to_rec709, is_scene_linear
from .profiles import (
    apply_profile,
    compute_linear_profile_matrix,
    compute_rec709_matrix,
    differs_from_srgb,
    extract_matrix_shaper,
    is_valid_profile,
)


def convert_to_linear_rgba(samples: NDArray[Any], header: Header) -> Array:
    """Convert (H, W, C) samples to (H, W, 4) float32."""
    color = np.ascontiguousarray(samples[..., : header.color_channel_count])
    if samples.shape[2] == header.color_channel_count:
        return add_alpha(_linearize_color(color, header))
    alpha = normalize_samples(samples[..., -1:])
    if header.is_premultiplied and _is_linear(header):
        # Unpremultiplying would lose emission, which is color with zero alpha.
        image = add_alpha(_linearize_color(color, header))
        image[..., 3:] = alpha
        return image
    if header.is_premultiplied:
        color = normalize_samples(color) / np.maximum(alpha, 1e-6)
        if header.depth < 32:
            color = np.minimum(color, 1)
    return add_alpha(_linearize_color(color, header), alpha)


def normalize_samples(samples: NDArray[Any]) -> Array:
    """Scale integers to floats from 0 to 1. Floats are returned unchanged."""
    if samples.dtype.kind == "f":
        return samples
    return samples.astype(np.float32) / np.float32(np.iinfo(samples.dtype).max)


def convert_cmyk_without_profile(cmyk: Array) -> Array:
    """Convert (H, W, 4) ink coverage from 0 to 1 to (H, W, 3) display-encoded RGB."""
    reflectance: Array = 1.0 - cmyk
    return reflectance[..., :3] * reflectance[..., 3:]


def _linearize_color(color: NDArray[Any], header: Header) -> Array:
    """Convert (H, W, 1, 3 or 4) color samples to (H, W, 1 or 3) linear Rec.709."""
    if header.color_space.is_hdr:
        return decode_hdr(_expand_gray(normalize_samples(color)), header.primaries, header.transfer)
    if header.depth == 32:
        return _linearize_floats(color, header)
    profile = header.icc_profile
    if profile and differs_from_srgb(profile, header.color_channel_count):
        is_integer_rgb = header.color_channel_count == 3 and color.dtype.kind == "u"
        if is_integer_rgb and (shaper := extract_matrix_shaper(profile)):
            return decode_with_shaper(color, shaper)
        return apply_profile(normalize_samples(color), profile)
    if header.color_channel_count == 4:
        color = convert_cmyk_without_profile(normalize_samples(color))
    return decode_transfer(color, header.gamma)


def _linearize_floats(color: Array, header: Header) -> Array:
    if header.ocio_color_space:
        return convert_to_rec709(_expand_gray(color), header.ocio_color_space)
    if profile := _get_valid_profile(header):
        return _apply_profile_unbounded(color, profile)
    if header.chromaticities and header.color_channel_count == 3:
        return transform_colors(color, compute_rec709_matrix(header.chromaticities).T)
    return color


def _apply_profile_unbounded(color: Array, profile: bytes) -> Array:
    """Keep values outside 0 to 1, which Little CMS clamps if the profile stores its curve as a table."""
    channel_count = color.shape[2]
    if (matrix := compute_linear_profile_matrix(profile, channel_count)) is not None:
        # A profile stores primaries in 16.16 fixed point, so even Rec.709's give an inexact identity.
        is_identity = channel_count == 1 or np.allclose(matrix, np.eye(3), atol=1e-3)
        return color if is_identity else transform_colors(color, matrix.T)
    if not differs_from_srgb(profile, channel_count):
        return srgb_to_linear(color)
    if channel_count == 3 and (shaper := extract_matrix_shaper(profile)):
        return shaper.decode_unbounded(color)
    return apply_profile(color, profile)


def _is_linear(header: Header) -> bool:
    if header.depth < 32 or header.color_space.is_hdr:
        return False
    if header.ocio_color_space:
        return is_scene_linear(header.ocio_color_space)
    profile = _get_valid_profile(header)
    return profile is None or compute_linear_profile_matrix(profile, header.color_channel_count) is not None


def _get_valid_profile(header: Header) -> bytes | None:
    profile = header.icc_profile
    return profile if profile and is_valid_profile(profile, header.color_channel_count) else None


def _expand_gray(color: Array) -> Array:
    return color.repeat(3, axis=2) if color.shape[2] == 1 else color
