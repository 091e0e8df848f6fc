"""Color profiles as a tone curve and a matrix, which nodes can apply. Blender ignores a file's profile."""

import struct
from typing import NamedTuple

import numpy as np

from ...core.cicp import REC709_CHROMATICITIES, Chromaticities, Cicp
from ...core.color import srgb_to_linear
from ...core.sampling import Array
from ..graph.color import REC709, Primaries

# ICC's parametric curve (g, a, b, c, d): a code value x decodes to `(a x + b) ** g`, or to `c x` below d.
ToneCurve = tuple[float, ...]
SRGB_CURVE: ToneCurve = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
LINEAR_CURVE: ToneCurve = (1.0, 1.0, 0.0, 1.0, 0.0)

# In linear RGB: the largest difference at which two curves or two sets of primaries count as equal.
TOLERANCE = 2e-3
TEST_CODE_VALUES = np.linspace(0, 1, 33)
XYZ_D50_TO_REC709 = np.array(
    [[3.134136, -1.617386, -0.490662], [-0.978795, 1.916254, 0.033443], [0.071955, -0.228977, 1.405386]]
)
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


class Profile(NamedTuple):
    """How a file's samples decode to linear Rec.709. Limited-range samples span 16 to 235 of 255."""

    curve: ToneCurve
    primaries: Primaries = REC709
    is_premultiplied: bool = False
    is_full_range: bool = True

    @property
    def is_srgb(self) -> bool:
        return (
            self.is_full_range
            and np.allclose(_evaluate_curve(self.curve), srgb_to_linear(TEST_CODE_VALUES), atol=TOLERANCE)
            and np.allclose(self.primaries, REC709, atol=TOLERANCE)
        )


def create_gamma_curve(exponent: float | None) -> ToneCurve:
    """Return a pure power curve, or for None the sRGB curve."""
    if exponent is None:
        return SRGB_CURVE
    return LINEAR_CURVE if exponent == 1 else (exponent, 1.0, 0.0, 0.0, 0.0)


def create_cicp_profile(cicp: Cicp) -> Profile:
    """Return the profile that SDR `cicp` tags describe."""
    primaries = compute_primaries(cicp.chromaticities)
    return Profile(create_gamma_curve(cicp.exponent), primaries, is_full_range=cicp.full_range)


def compute_primaries(chromaticities: Chromaticities | None) -> Primaries:
    """Return a gamut's red, green and blue in linear Rec.709, with its white adapted to D65."""
    if chromaticities is None:
        return REC709
    to_rec709 = np.linalg.solve(
        _compute_cone_matrix(REC709_CHROMATICITIES), _compute_cone_matrix(chromaticities)
    )
    return _round_primaries(to_rec709.T)


def parse_icc_profile(icc: bytes) -> Profile | None:
    """Return None unless `icc` is a valid RGB or gray profile that one curve and a matrix reproduce."""
    try:
        (tag_count,) = struct.unpack_from(">I", icc, 128)
        entries = struct.iter_unpack(">4sII", icc[132 : 132 + 12 * tag_count])
        tags = {name: icc[offset : offset + length] for name, offset, length in entries}
        if icc[16:20] == b"GRAY":
            curve_tags = [b"kTRC"]
            primaries = REC709
        else:
            curve_tags = [b"gTRC", b"rTRC", b"bTRC"]
            colorants = [_parse_fixed_point(tags[name], 8) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
            primaries = _round_primaries(np.array(colorants) @ XYZ_D50_TO_REC709.T)
        curves, responses = zip(*(_parse_curve(tags[name]) for name in curve_tags), strict=True)
    except (struct.error, KeyError, ValueError, IndexError):
        return None
    is_accurate = np.allclose(responses, _evaluate_curve(curves[0]), atol=TOLERANCE)
    return Profile(curves[0], primaries) if is_accurate else None


def _compute_cone_matrix(chromaticities: Chromaticities) -> Array:
    """Return the (3, 3) matrix from linear RGB to Bradford cone responses, scaled so that white gives 1."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    responses = BRADFORD @ np.array([x, y, 1 - x - y])
    relative_responses = responses[:, :3] / responses[:, 3:]
    return relative_responses * np.linalg.solve(relative_responses, np.ones(3))


def _round_primaries(rows: Array) -> Primaries:
    return tuple(map(tuple, rows.round(5).tolist()))


def _parse_fixed_point(tag: bytes, offset: int) -> Array:
    return np.frombuffer(tag, ">i4", offset=offset) / 65536


def _parse_curve(tag: bytes) -> tuple[ToneCurve, Array]:
    """Return the nearest parametric curve to a TRC tag, and the tag's own response to TEST_CODE_VALUES."""
    if tag[:4] == b"para":
        parameters = _parse_fixed_point(tag, 12).tolist()
        curve = tuple(parameters[:5]) if len(parameters) >= 5 else create_gamma_curve(parameters[0])
        return curve, _evaluate_curve(curve)
    table = np.frombuffer(tag, ">u2", count=int.from_bytes(tag[8:12]), offset=12)
    if len(table) < 2:
        curve = create_gamma_curve(float(table[0]) / 256 if len(table) else 1.0)
        return curve, _evaluate_curve(curve)
    response = np.interp(TEST_CODE_VALUES, np.linspace(0, 1, len(table)), table / 65535)
    candidates = [SRGB_CURVE, *(create_gamma_curve(percent / 100) for percent in range(100, 300))]
    return min(candidates, key=lambda curve: float(np.abs(_evaluate_curve(curve) - response).sum())), response


def _evaluate_curve(curve: ToneCurve) -> Array:
    exponent, a, b, c, d = curve
    x = TEST_CODE_VALUES
    return np.where(x < d, c * x, np.maximum(a * x + b, 0) ** exponent)
