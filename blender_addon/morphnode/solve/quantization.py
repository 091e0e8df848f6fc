"""Rounding maps so that they compress well in a .blend file."""

import numpy as np

from ..core.sampling import Array


def round_to_half_precision(values: Array) -> Array:
    """Return float32 `values` rounded to a half float's 11 significant bits, at any magnitude."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    # Round half to even. Converting to float16 takes several times as long, and limits the range.
    return ((bits + (0xFFF + ((bits >> 13) & 1))) & 0xFFFFE000).view(np.float32)
