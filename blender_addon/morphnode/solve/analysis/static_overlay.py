"""Static overlays: bars, captions and logos that stay at one position while the rest changes."""

import numpy as np

from ...core.morphology import BinaryMask, blur_mask, dilate_mask, find_components
from ...core.sampling import Array, compute_gradients, get_pixel_grid, sample_bilinear
from ...frame.matting import MATTE_SIZE
from ..config.analysis import StaticOverlayConfig
from ..config.tolerances import COLOR_TOLERANCE, NOISE_LEVEL
from ..features.image_features import ImageFeatures
from .global_alignment import GlobalAlignment

PIXEL_SIZE = 1 / MATTE_SIZE
# The width of a central difference. Both sides of an edge are within this length of it.
EDGE_WIDTH = 2 * PIXEL_SIZE


def detect_static_overlay(
    images: tuple[ImageFeatures, ImageFeatures], alignment: GlobalAlignment, config: StaticOverlayConfig
) -> BinaryMask | None:
    """Return the overlay's (MATTE_SIZE, MATTE_SIZE) mask, or None if there is none."""
    has_static_camera = alignment.is_affine and not alignment.has_camera_motion
    if has_static_camera or any(image.cues.outline for image in images):
        return None
    a, b = (image.proxy.get_display_image(MATTE_SIZE) for image in images)
    is_equal = _are_colors_equal(a, b)
    mask = _find_bars(a, b, config) | _find_bars(a.swapaxes(0, 1), b.swapaxes(0, 1), config).T
    shared_edges, regions = _find_shared_edges(a, b, is_equal, config)
    for region in regions:
        edges = shared_edges & region
        # Where an edge misses the camera's motion by a pixel, that motion raises the error by its gradient.
        if edges.sum() > config.min_edge_pixel_count and not (
            alignment.has_camera_motion
            and np.median(_compute_motion_penalties(a, b, alignment, edges)) < COLOR_TOLERANCE
        ):
            mask |= edges | (region & _find_ink(a, edges, is_equal))
    # The antialiased pixels on the outline differ between the images.
    return dilate_mask(mask, PIXEL_SIZE) if mask.any() else None


def _are_colors_equal(a: Array, b: Array) -> BinaryMask:
    """Return where two (..., 4) images differ by no more than the noise of both."""
    return np.square(a - b) @ np.full(4, 1 / 3, np.float32) < 2 * NOISE_LEVEL**2


def _compute_motion_penalties(a: Array, b: Array, alignment: GlobalAlignment, mask: BinaryMask) -> Array:
    """Return for each pixel of `mask` how much the camera's motion raises the largest color error."""
    points = get_pixel_grid(MATTE_SIZE)[mask]
    displacement = 2 * sample_bilinear(alignment.field, points)
    error_a = np.abs(sample_bilinear(b, points + displacement) - a[mask])
    error_b = np.abs(sample_bilinear(a, points - displacement) - b[mask])
    return np.maximum(error_a, error_b).max(axis=-1) - np.abs(a[mask] - b[mask]).max(axis=-1)


def _find_shared_edges(
    a: Array, b: Array, is_equal: BinaryMask, config: StaticOverlayConfig
) -> tuple[BinaryMask, list[BinaryMask]]:
    """Return the strong edges that coincide, and the regions in which they cluster."""
    (dy_a, dx_a), (dy_b, dx_b) = (compute_gradients(image[..., :3].mean(axis=-1)) for image in (a, b))
    product = dy_a * dy_b + dx_a * dx_b
    energy = (dy_a**2 + dx_a**2 + dy_b**2 + dx_b**2) / 2
    shared = (product > COLOR_TOLERANCE**2) & dilate_mask(is_equal, EDGE_WIDTH)
    # Single edges coincide by chance, but most of a neighborhood's do not.
    radius = config.cluster_radius
    is_clustered = blur_mask(shared, radius) > 0.5 * blur_mask(energy > COLOR_TOLERANCE**2, radius)
    return shared, find_components(dilate_mask(shared & is_clustered, 2 * radius))


def _find_ink(image: Array, edges: BinaryMask, is_equal: BinaryMask) -> BinaryMask:
    """Return the equal pixels that are as light as the light side of `edges`, or as dark as the dark side."""
    intensity = image[..., :3].mean(axis=-1)
    samples = intensity[dilate_mask(edges, EDGE_WIDTH) & is_equal]
    dark, light = (np.median(side) for side in np.array_split(np.sort(samples), 2))
    return is_equal & ((intensity <= dark + NOISE_LEVEL) | (intensity >= light - NOISE_LEVEL))


def _find_bars(a: Array, b: Array, config: StaticOverlayConfig) -> BinaryMask:
    """Return the uniform rows at the top and the bottom that end on the same row in both images."""
    bars = np.zeros(a.shape[:2], bool)
    for step in (1, -1):
        images = np.stack([a[::step], b[::step]])
        if not _are_colors_equal(images[:, 0], images[0, 0, 0]).all():
            continue
        # (2, MATTE_SIZE): the fraction of each row that has the corner's color.
        fractions = _are_colors_equal(images, images[0, 0, 0]).mean(axis=-1)
        row_count_a, row_count_b = (fractions == 1).argmin(axis=1).tolist()
        row_count = min(row_count_a, row_count_b)
        if row_count < config.cluster_radius * MATTE_SIZE or abs(row_count_a - row_count_b) > 1:
            continue
        # A plain sky also ends somewhere, but not across most of the width at once.
        bars[::step][:row_count] = fractions[:, min(row_count + 2, MATTE_SIZE - 1)].max() < 0.5
    return bars
