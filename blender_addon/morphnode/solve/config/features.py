"""Thresholds for classifying one image. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SubjectConfig:
    """Classifying one image as a cutout, a subject on a plain backdrop, or a photograph."""

    # A border is plain if a key on its median color keeps at most this fraction of it.
    max_border_outlier_fraction: float = 0.15
