"""Thresholds for selecting a strategy. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StrategyConfig:
    """Selecting the background's warp."""

    # A smooth background warp must align this much more of the detail than the affine one.
    min_background_improvement: float = 0.15


@dataclass(frozen=True)
class ScoringConfig:
    """Judging a candidate's midpoint. Damage and totals are cosine distances between DINOv2 patches.

    The values come from 24 pairs of photographs and frames, each solved in two ways and compared by eye.
    """

    # The fraction of the patches, the worst ones, whose mean is the damage.
    worst_fraction: float = 0.05
    # No further candidate is tried at or below this damage.
    good_damage: float = 0.4
    # Above either, a candidate is poor. Distortion runs from 0 to 1.
    poor_damage: float = 0.5
    poor_distortion: float = 0.4
    # The weight of distortion in the total. Damage and the residual have a weight of 1.
    distortion_weight: float = 0.5
    # Smaller differences between totals did not agree with the eye.
    tie_margin: float = 0.05
    # From this distance of one patch to `poor_damage`, its confidence falls from 1 to 0.
    max_intact_damage: float = 0.15
    # Optical flow is tried if the fractions of matching patches and of affinely aligned detail sum to
    # this. Different people before one backdrop gave at most 0.67, and 20 pairs of real frames at least 0.87.
    min_scene_evidence: float = 0.7
    # It serves if the aligned detail correlates by this much. The same pairs gave up to 0.39, and from 0.5.
    min_detail_correlation: float = 0.45
    # Subjects face opposite ways below this handedness, from -1 to 1. Of 32 real pairs, none had under
    # 0.1; mirrored horses, cars and ducks had -0.6 to -0.9. A car's front and rear views are mostly between.
    max_mirrored_handedness: float = -0.5
