"""Thresholds for finding the subjects. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownMatteConfig:
    """Deriving a matte from a plain backdrop or from the user's mask."""

    # This fraction of a key's boundary must lie on a color gradient above the noise level.
    min_boundary_edge_fraction: float = 0.7
    # IoU with the key from which SAM's mask is merged into it.
    min_key_iou: float = 0.5
    # SAM's mask replaces the user's if this fraction of it is near the user's mask, and their IoU is in this
    # range. Above the range, the user's mask already follows the outline.
    min_snap_containment: float = 0.85
    snap_iou_range: tuple[float, float] = (0.3, 0.9)


@dataclass(frozen=True)
class MaskConfig:
    """Fitting a mask to the foreground prior."""

    # Weight, from 0 to 1, of the other image's prior in each image's own.
    transferred_prior_weight: float = 0.2
    # A prior is scaled to a peak of 1, but from a peak of no less than this.
    min_prior_peak: float = 0.5
    # A region of the prior is segmented if it has this fraction of the largest one's area.
    min_region_fraction: float = 0.15
    # Islands are removed and holes are filled up to these fractions of the mask's area.
    max_island_fraction: float = 0.02
    max_hole_fraction: float = 0.004
    # A gap between strands is within this color distance of the backdrop, from which the hair is at least
    # `min_strand_contrast` away. A backdrop is plain if `min_plainness` of it has no texture.
    gap_color_tolerance: float = 0.12
    min_strand_contrast: float = 0.4
    min_plainness: float = 0.95
    # Below this quality, SAM found no object.
    min_quality: float = 0.68
    # Area above which a mask or a key leaves no background.
    max_area: float = 0.8


@dataclass(frozen=True)
class InstanceConfig:
    """Splitting a matte into separate subjects."""

    max_count: int = 3
    # Dilation radius, a length. Components that touch after it are one subject.
    merge_radius: float = 0.025
    # A subject has this fraction of the largest one's area. A smaller component is part of the nearest.
    min_relative_area: float = 0.15
    # Weights of two subjects' color distance and centroid distance, against their descriptors' similarity.
    color_weight: float = 0.5
    position_weight: float = 0.25
    # Subjects that touch are split if their heads' descriptors have this cosine similarity, and if the sum of
    # their masks has this IoU with the matte.
    min_head_similarity: float = 0.5
    min_tiling_iou: float = 0.85
