"""Thresholds for blending a layer. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BlendingConfig:
    """Mixing one layer."""

    # Color distance within which two plain backdrops are the same.
    backdrop_tolerance: float = 0.03
    # Color distance within which the cloth around two necklines is alike.
    cloth_tolerance: float = 0.15
    # Parts grow from the area that both subjects share, if it is this fraction of the smaller subject.
    min_shared_fraction: float = 0.1
    # A subject's fringe extends this length from its matte.
    fringe_width: float = 0.08
    # A background pixel is detail if it is this color distance from its local mean over `detail_sigma`.
    detail_tolerance: float = 0.025
    detail_sigma: float = 0.015
