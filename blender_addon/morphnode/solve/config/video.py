"""Thresholds for solving footage. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KeyframeConfig:
    """When footage needs a new keyframe. An error is the fraction of a layer that tracking fails on."""

    # Count of frames between two checks of the tracking error, or two searches for a stream's first subject.
    check_interval: int = 4
    # A layer with no matte has no outline to keep, and tolerates more.
    max_tracking_error: float = 0.03
    max_unmatted_tracking_error: float = 0.15
    # From this error tracking is lost, and a keyframe is solved at once.
    lost_tracking_error: float = 0.45
    # From the first value a keyframe is solved at the next check, and from the second at once: the distance
    # of a guide, or of the outline of the user's mask, from its tracked position.
    settings_distance_range: tuple[float, float] = (0.015, 0.08)


@dataclass(frozen=True)
class ReferenceConfig:
    """Choosing the frame of a shot that decides its layers."""

    # A frame is faded, or blank, if its contrast is under these fractions of another frame's.
    # The first also applies to brightness.
    faded_contrast_ratio: float = 0.5
    blank_contrast_ratio: float = 0.05
    # Cosine similarity from which a patch of one frame is present in another.
    min_patch_similarity: float = 0.4
    # A frame's novelty is the saliency-weighted fraction of its patches that the reference lacks. On real
    # clips it was up to 0.04 for a gesture, and from 0.4 for a person or a car that enters. A pasted subject
    # a fifth of the frame's height gave 0.1.
    min_novelty: float = 0.08
    # Above this novelty a frame starts a new shot, or does not show the reference's subject yet.
    max_missing_fraction: float = 0.5
