"""Conversions between plates and network inputs. Both are (..., 4) premultiplied RGBA.

A plate is scene-linear and unbounded. A display image, which the networks take, is sRGB-encoded in [0, 1].
"""

import numpy as np

from .sampling import Array


def srgb_to_linear(encoded: Array) -> Array:
    curve = ((np.maximum(encoded, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(encoded <= 0.04045, encoded / 12.92, curve)


def linear_to_srgb(linear: Array) -> Array:
    curve = 1.055 * np.maximum(linear, 0.0031308) ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, linear * 12.92, curve)


def to_display(plate: Array, gain: float = 1.0) -> Array:
    """Convert a plate to a display image, after multiplying its linear RGB by `gain`."""
    alpha = np.clip(plate[..., 3:], 0, 1)
    color = linear_to_srgb(np.clip(unpremultiply(plate) * gain, 0, 1))
    return np.concatenate([color * alpha, alpha], axis=-1)


def from_display(image: Array) -> Array:
    """Convert a display image to a plate."""
    alpha = np.clip(image[..., 3:], 0, 1)
    color = srgb_to_linear(np.clip(unpremultiply(image), 0, 1))
    return np.concatenate([color * alpha, alpha], axis=-1)


def unpremultiply(premultiplied: Array) -> Array:
    """Return the (..., 3) straight RGB of (..., 4) premultiplied RGBA."""
    return premultiplied[..., :3] / np.maximum(premultiplied[..., 3:], 1e-6)


def compute_exposure_gain(plate: Array) -> float:
    """Return the gain that brings a very dark or very bright plate into [0, 1]. It is 1 for a normal one."""
    brightness = unpremultiply(plate[plate[..., 3] > 0.5]).max(axis=-1, initial=0)
    peak = float(np.quantile(brightness, 0.99)) if brightness.size else 0.0
    if peak < 1e-12:
        return 1.0
    if peak > 1:
        # Clip the highlights if preserving them would push the median below 0.1.
        median = float(np.median(brightness[brightness > peak * 1e-4]))
        return min(1.0, max(1 / peak, 0.1 / median))
    return max(1.0, float(np.interp(peak, [0.05, 0.4], [0.9, 0.4])) / peak)
