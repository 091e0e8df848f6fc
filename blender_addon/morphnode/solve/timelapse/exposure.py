"""Evening exposure and white balance: a gain that moves each image's subject to the chain's slow trend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.sampling import Array
from .template import Appearance, Template

# Orthonormal rows: color temperature and tint. Each has its own noise and trend, as the exposure does.
CHROMA_AXES = np.array([axis / np.linalg.norm(axis) for axis in np.array([[1, 0, -1], [-1, 2, -1]])])
# A change over fewer images is flicker. A trend has one cosine term for this many, and at least 3.
MIN_TREND_LENGTH = 10
# White noise exceeds this log likelihood ratio in about 0.5% of short series, and in fewer long ones.
MIN_TREND_EVIDENCE = 4
# A larger correction would change the subject's own color, and not the light's.
MAX_EXPOSURE_STOPS = 5
MAX_BALANCE_STOPS = 1.5
# In stops. A change of chroma that varies more over the subject is no change of white balance.
MAX_CHROMA_SPREAD = 0.3


class ColorOffset(NamedTuple):
    """`stops` (3,) compare a subject's linear RGB with its template's.

    `balance_confidence`, from 0 to 1, is how much of their chroma is due to the light.
    """

    stops: Array
    balance_confidence: float = 1.0


def measure_color_offset(template: Template, appearance: Appearance) -> ColorOffset:
    """Return the weighted median of the subject's pixels in `appearance` over those in `template`."""
    target = template.appearance
    observed, expected = (
        side.log_colors / np.maximum(side.color_validity, 1e-30) for side in (appearance, target)
    )
    differences = (observed - expected).reshape(-1, 3)
    weights = template.color_weights * appearance.color_validity.astype(np.float64) * target.color_validity
    weights = weights.reshape(-1, 3)
    offset = _compute_weighted_medians(differences, weights)
    is_monochrome = any(np.allclose(colors, colors[..., :1], atol=0.01) for colors in (observed, expected))
    if is_monochrome:
        return ColorOffset(offset, 0.0)
    # Light changes the chroma of every pixel alike. Other clothes or another paint do not.
    deviations = np.linalg.norm((differences - offset) @ CHROMA_AXES.T, axis=1, keepdims=True)
    spread = _compute_weighted_medians(deviations, weights.min(axis=1, keepdims=True))
    return ColorOffset(offset, float(1 / (1 + (spread[0] / MAX_CHROMA_SPREAD) ** 6)))


def _compute_weighted_medians(values: Array, weights: Array) -> Array:
    """Return (C,) for `values` and `weights` (N, C)."""
    order = values.argsort(axis=0)
    cumulative = np.take_along_axis(weights, order, 0).cumsum(axis=0)
    ranks = (cumulative < cumulative[-1] / 2).sum(axis=0)
    return np.take_along_axis(values, order, 0)[ranks, np.arange(values.shape[1])]


def compute_color_gains(offsets: Sequence[ColorOffset]) -> Array:
    """Return the (N, 3) linear gains that move the `offsets` of consecutive images to their trend."""
    stops = np.array([offset.stops for offset in offsets])
    confidences = np.array([[offset.balance_confidence] for offset in offsets])
    exposures = stops.mean(axis=1)
    chromas = stops @ CHROMA_AXES.T
    chroma_trends = np.stack([estimate_trend(series) for series in (chromas * confidences).T], axis=1)
    exposure = np.clip(estimate_trend(exposures) - exposures, -MAX_EXPOSURE_STOPS, MAX_EXPOSURE_STOPS)
    balance = np.clip((chroma_trends - chromas) @ CHROMA_AXES, -MAX_BALANCE_STOPS, MAX_BALANCE_STOPS)
    return np.exp2(exposure[:, None] + balance * confidences)


def estimate_trend(series: Array) -> Array:
    """Return the slow part of `series` (N,). It is the median, unless noise cannot explain the series."""
    trend: Array = np.zeros(len(series))
    if len(series) >= MIN_TREND_LENGTH:
        # One image where the flash failed would hide a trend. The median step is about a standard deviation.
        local_medians = np.median(sliding_window_view(np.pad(series, 2, mode="reflect"), 5), axis=1)
        is_outlier = np.abs(series - local_medians) > 4 * np.median(np.abs(np.diff(series)))
        trend = _apply_wiener_filter(np.where(is_outlier, local_medians, series))
    return trend + np.median(series - trend)


def _apply_wiener_filter(series: Array) -> Array:
    """Return the zero-mean trend of `series` (N,), at the signal-to-noise ratio of maximum likelihood.

    The model is white noise, plus cosine terms whose variance falls with the square of their frequency.
    """
    count = len(series)
    frequencies = np.arange(1, max(3, count // MIN_TREND_LENGTH) + 1)
    basis = np.cos(np.pi * frequencies[:, None] * (np.arange(count) + 0.5) / count) * np.sqrt(2 / count)
    coefficients = basis @ series
    # From a trend as weak as the noise, to noise as weak as the rounding error.
    ratios = np.r_[0, np.geomspace(1, 1 / np.finfo(np.float32).eps)][:, None] / frequencies**2
    shrinkage = ratios / (1 + ratios)
    noise_energy = np.maximum(count * series.var() - shrinkage @ coefficients**2, 1e-12)
    log_likelihoods = -((count - 1) * np.log(noise_energy) + np.log1p(ratios).sum(axis=1)) / 2
    log_likelihoods[0] += MIN_TREND_EVIDENCE
    return (shrinkage[log_likelihoods.argmax()] * coefficients) @ basis
