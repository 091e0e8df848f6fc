"""Distances between two sets of feature vectors, each (N, D)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_fid(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Return the Fréchet distance between Gaussians fitted to the sets. It is biased high for a small set."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    # With covariances R'R, the trace of the square root of their product is the nuclear norm of Rx Ry'.
    # That stays exact for fewer samples than dimensions, where a matrix square root does not.
    factor_x, factor_y = (
        np.linalg.qr(samples - samples.mean(0), mode="r") / np.sqrt(len(samples) - 1) for samples in (x, y)
    )
    traces = np.square(factor_x).sum() + np.square(factor_y).sum()
    covariance_term = traces - 2 * np.linalg.norm(factor_x @ factor_y.T, "nuc")
    return float(np.square(x.mean(0) - y.mean(0)).sum() + covariance_term)


def compute_kid(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Return the unbiased squared maximum mean discrepancy under the cubic kernel, over the whole sets."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    within_sets = _compute_off_diagonal_mean(x) + _compute_off_diagonal_mean(y)
    return float(within_sets - 2 * _evaluate_kernel(x, y).mean())


def _evaluate_kernel(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    return (x @ y.T / x.shape[1] + 1) ** 3


def _compute_off_diagonal_mean(x: NDArray[Any]) -> float:
    gram = _evaluate_kernel(x, x)
    return (gram.sum() - gram.trace()) / (len(x) * (len(x) - 1))
