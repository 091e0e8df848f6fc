"""Thresholds for aligning a layer. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoseConfig:
    """Deciding whether a subject is matched in its own normalized box."""

    # It gets a box if its longer side is under this length, or if its centroid moves further than this.
    max_extent: float = 0.36
    min_displacement: float = 0.25
    # The match itself follows rotations up to MAX_DESCRIPTOR_ROTATION. A larger one gets a box if its mean
    # squared error is under this fraction of the best smaller rotation's.
    max_rotation_error_ratio: float = 0.45
    # Different subjects get one from twice that angle, if their matches' positions correlate this well.
    min_patch_correlation: float = 0.4


@dataclass(frozen=True)
class AlignmentConfig:
    """Matching one layer."""

    pose: PoseConfig = PoseConfig()
    # A match is weak if its mean confidence, from 0 to 1, is under this and also within the margin of
    # randomly paired patches. The margin spares a person and an animal, whose faces do correspond.
    weak_confidence: float = 0.4
    chance_margin: float = 0.22
