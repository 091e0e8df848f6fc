"""Thresholds for flat graphics. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GraphicsConfig:
    """Recognizing a flat graphic, and choosing the pose of two."""

    # A flat graphic has at most this many inks, whose pixels are within this color distance of them.
    max_ink_count: int = 6
    color_tolerance: float = 0.012
    # Shading, glows and soft shadows make up at most this fraction of it.
    max_shaded_fraction: float = 0.045
    # The least high-pass magnitude of an edge, and the least contrast of a pixel that is not noise, both as a
    # fraction of the graphic's contrast with the backdrop.
    min_edge_sharpness: float = 0.06
    # A shift, a rotation or a flexible fit replaces the default if it leaves this fraction of its mismatch.
    max_error_ratio: float = 0.6
    # Two separate parts have the same shape if 1 minus their intersection over union is at most this.
    max_part_error: float = 0.35
