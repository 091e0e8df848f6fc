"""Converting between integer code values and scene-linear RGB."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.cicp import Chromaticities
from ..core.color import linear_to_srgb, srgb_to_linear
from ..core.sampling import Array
from ..frame.operations import Value
from ..frame.pixels import decode_sqrt
from ..render.filters import (
    Matrix,
    apply_lut,
    look_up_value,
    multiply_by_matrix,
    to_kernel_matrix,
    transform_colors,
)
from ..render.jit import JitOps, run_kernel
from .color_spaces import SRGB, ColorSpace
from .hdr import encode_hdr
from .profiles import MatrixShaper, apply_inverse_profile, extract_matrix_shaper

_SRGB_KNEE = 0.0031308
_LUT_SIZE = 2**16
_INTEGER_TYPES: dict[int, Any] = {8: np.uint8, 16: np.uint16}

Color = tuple[float, float, float]


def decode_transfer(samples: NDArray[Any], gamma: float | None) -> Array:
    """Linearize integers, or floats from 0 to 1. `gamma` is the encoding exponent, or None for sRGB."""
    if samples.dtype.kind != "f":
        return apply_lut(samples, _create_decoding_lut(np.iinfo(samples.dtype).max, gamma))
    return srgb_to_linear(samples) if gamma is None else samples ** (1 / gamma)


def decode_with_shaper(code_values: NDArray[Any], shaper: MatrixShaper) -> Array:
    """Convert (H, W, 3) integers of 8 or 16 bits to linear Rec.709."""
    lut = np.ascontiguousarray(shaper.curve[:: 65535 // np.iinfo(code_values.dtype).max])
    return transform_colors(apply_lut(code_values, lut), shaper.matrix)


def expand_to_16_bits(code_values: NDArray[Any], black: int, white: int) -> NDArray[Any]:
    """Map the integers from `black` to `white` onto 0 to 65535, and clamp any others."""
    inputs = np.arange(np.iinfo(code_values.dtype).max + 1)
    return _quantize_samples(np.clip((inputs - black) / (white - black), 0, 1), 16)[code_values]


@dataclass(frozen=True)
class Encoding:
    """Converts (H, W, 4) premultiplied linear images to the (H, W, 3 or 4) samples that a file stores.

    depth: 8 or 16 for integers in `color_space` with straight alpha, or 32 for premultiplied linear floats.
    alpha: whether to store alpha. If not, the image is composited over `background`, a linear color.
    gamma: a PNG's encoding exponent, which replaces the sRGB curve.
    chromaticities: the primaries to record in an EXR.
    """

    depth: int = 8
    alpha: bool = True
    gamma: float | None = None
    chromaticities: Chromaticities | None = None
    background: Color = (0.0, 0.0, 0.0)
    color_space: ColorSpace = SRGB

    @property
    def stores_hdr(self) -> bool:
        return self.depth == 32 or self.color_space.is_hdr

    def would_clip(self, image: Array) -> bool:
        """Return whether `image` has colors outside the range of `color_space`."""
        if self.color_space.is_hdr:
            # Both curves are so steep at black that a rounding error there needs a wide margin.
            signal = encode_hdr(image[::4, ::4], self.color_space.transfer)
            return bool(signal.min() < -0.1 or signal.max() > 1.01)
        if profile := self.color_space.icc_profile:
            if (shaper := extract_matrix_shaper(profile)) is None:
                return False  # the image was decoded from this profile
            image = transform_colors(image, np.linalg.inv(shaper.matrix))
        return bool(image.min() < -0.01 or image.max() > 1.01)

    def __call__(self, image: Array) -> NDArray[Any]:
        return self._encode_image(image, is_sqrt=False)

    def encode_from_sqrt(self, image: Array) -> NDArray[Any]:
        """Encode an image that is in the renderer's square-root encoding."""
        return self._encode_image(image, is_sqrt=True)

    def _encode_image(self, image: Array, is_sqrt: bool) -> NDArray[Any]:
        background = None if self.alpha or not any(self.background) else tuple(map(float, self.background))
        shape = (*image.shape[:2], 3 + self.alpha)
        profile = self.color_space.icc_profile
        shaper = extract_matrix_shaper(profile) if profile else None
        if self.depth < 32 and not self.color_space.is_hdr and (shaper or not profile):
            output = np.empty(shape, _INTEGER_TYPES[self.depth])
            arguments = image, is_sqrt, self.alpha, background
            if self.depth == 8 and self.gamma is None and shaper is None:
                return run_kernel(_encode_srgb8, *arguments, out=output)
            curve = _create_encoding_curve(shaper, self.gamma, self.depth)
            return run_kernel(_encode_with_curve, *arguments, curve, out=output)
        unpremultiply = self.alpha and self.depth < 32
        linear = np.empty(shape, np.float32)
        run_kernel(_resolve_alpha, image, is_sqrt, self.alpha, unpremultiply, background, out=linear)
        if self.depth == 32:
            return linear
        if self.color_space.is_hdr:
            encoded = encode_hdr(linear, self.color_space.transfer)
        else:
            assert profile
            encoded = linear
            encoded[..., :3] = apply_inverse_profile(np.ascontiguousarray(linear[..., :3]), profile)
        return _quantize_samples(np.clip(encoded, 0, 1), self.depth)


class _EncodingCurve(NamedTuple):
    """A kernel's argument, for the conversion from linear Rec.709 to code values of `depth` bits.

    matrix: to the output's primaries, or None if they are the same.
    lut: (1, `_LUT_SIZE`, 1) code values by the fourth root, since a power curve is so steep at black.
    """

    matrix: Matrix | None
    lut: Value
    depth: int


def _resolve_alpha(
    ops: JitOps, pixel: Value, is_sqrt: bool, keep_alpha: bool, unpremultiply: bool, background: Value
) -> Value:
    """Kernel that returns linear straight RGBA, premultiplied RGBA, or RGB over `background`."""
    color, alpha = ops.split(decode_sqrt(ops, pixel) if is_sqrt else pixel, 3, 1)
    if unpremultiply:
        return ops.join(color / ops.clamp(alpha, 1e-6), ops.clamp(alpha))
    if keep_alpha:
        return ops.join(color, alpha)
    return color if background is None else color + (1 - alpha) * ops.join(*background)


def _encode_srgb8(ops: JitOps, pixel: Value, is_sqrt: bool, keep_alpha: bool, background: Value) -> Value:
    """Kernel that returns 8-bit sRGB code values plus 0.5, so that truncation rounds them."""
    linear = _resolve_alpha(ops, pixel, is_sqrt, keep_alpha, keep_alpha, background)
    color, *alpha = ops.split(linear, 3, *[1] * keep_alpha)
    slope, coefficients = _fit_srgb_polynomial()
    fourth_root = ops.sqrt(ops.sqrt(ops.clamp(color, _SRGB_KNEE)))
    power_segment = ops.to_symbol(0.0)
    for coefficient in coefficients:
        power_segment = ops.multiply_add(power_segment, fourth_root, coefficient)
    linear_segment = ops.multiply_add(ops.maximum(color, 0.0), slope, 0.5)
    return ops.join(ops.minimum(linear_segment, power_segment), *(channel * 255 + 0.5 for channel in alpha))


def _fit_srgb_polynomial() -> tuple[float, list[float]]:
    """Return the slope below the knee, and a polynomial in the fourth root above it, in 8-bit code values.

    The error is 0.001 of a code value, which is both more accurate and faster than a lookup table.
    """
    fourth_roots = np.linspace(_SRGB_KNEE**0.25, 1, 256)
    slope = 255 * linear_to_srgb(np.array(_SRGB_KNEE)) / _SRGB_KNEE
    return float(slope), np.polyfit(fourth_roots, 255 * linear_to_srgb(fourth_roots**4) + 0.5, 6).tolist()


def _encode_with_curve(
    ops: JitOps, pixel: Value, is_sqrt: bool, keep_alpha: bool, background: Value, curve: _EncodingCurve
) -> Value:
    """Kernel that returns code values plus 0.5, so that truncation rounds them."""
    linear = _resolve_alpha(ops, pixel, is_sqrt, keep_alpha, keep_alpha, background)
    color, *alpha = ops.split(linear, 3, *[1] * keep_alpha)
    if curve.matrix:
        color = multiply_by_matrix(ops, color, curve.matrix)
    code_values = []
    for position in ops.split(ops.sqrt(ops.sqrt(ops.clamp(color))) * (_LUT_SIZE - 1), 1, 1, 1):
        if curve.depth == 8:
            code_values.append(look_up_value(ops, position + 0.5, curve.lut))
        else:
            lower, upper = (look_up_value(ops, ops.floor(position) + step, curve.lut) for step in (0, 1))
            code_values.append(ops.lerp(lower, upper, position - ops.floor(position)))
    return ops.join(*code_values, *(channel * (2**curve.depth - 1) for channel in alpha)) + 0.5


def _quantize_samples(encoded: Array, depth: int) -> NDArray[Any]:
    return (encoded * (2**depth - 1) + 0.5).astype(_INTEGER_TYPES[depth])


@lru_cache(maxsize=4)
def _create_encoding_curve(shaper: MatrixShaper | None, gamma: float | None, depth: int) -> _EncodingCurve:
    """The curve is that of `shaper`, or else the exponent `gamma`, or else sRGB's."""
    linear = np.linspace(0, 1, _LUT_SIZE) ** 4
    encoded: Array
    if shaper:
        encoded = np.interp(linear, *shaper.inverse_curve)
    else:
        encoded = linear_to_srgb(linear) if gamma is None else linear**gamma
    lut = (encoded * (2**depth - 1)).astype(np.float32)[None, :, None]
    return _EncodingCurve(to_kernel_matrix(np.linalg.inv(shaper.matrix)) if shaper else None, lut, depth)


@cache
def _create_decoding_lut(max_code_value: int, gamma: float | None) -> Array:
    return decode_transfer(np.linspace(0, 1, max_code_value + 1), gamma).astype(np.float32)
