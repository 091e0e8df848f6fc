"""Thresholds for comparing the two images. The package's docstring gives the units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GlobalAlignmentConfig:
    """Whether both images show one scene, and whether one affine motion aligns it."""

    # Cosine similarity from which two mutually nearest patches are a match.
    min_patch_similarity: float = 0.7
    # Fraction of the patches that must match in one scene.
    min_match_fraction: float = 0.12
    # Fraction of the detail that an affine motion, or a smooth warp of the background, must align.
    min_aligned_fraction: float = 0.4
    # The same for the motion of the subject alone. Two people's portraits gave under 0.1, and a zoom 0.6.
    min_subject_aligned_fraction: float = 0.25


@dataclass(frozen=True)
class StaticOverlayConfig:
    """Detecting captions, logos and letterbox bars that both images have at the same position."""

    # Edges within this length of each other are one cluster. It is also the thickness of the thinnest bar.
    cluster_radius: float = 0.015
    # Count of edge pixels, at 448 px, of the smallest overlay.
    min_edge_pixel_count: int = 150


@dataclass(frozen=True)
class MotionLayerConfig:
    """Giving an object that moves in one scene a layer of its own."""

    # Area of the smallest object, and of the smallest mismatch that is worth a layer.
    min_area: float = 1e-4
    # An object, or a separate part of one, has at least this fraction of the largest one's area.
    min_relative_area: float = 0.05
    # With the layer, at most this fraction of one flow's mismatch remains along the object's path.
    max_mismatch_ratio: float = 0.3
