"""Whether two images show one scene, and the affine camera motion between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.sampling import Array, get_pixel_grid, resize_image
from ...frame.fields import HalfwayField
from ..alignment.photometric import NOISE_ENERGY, compute_high_pass
from ..config.analysis import GlobalAlignmentConfig
from ..config.tolerances import MOTION_PRECISION
from ..features.image_features import ImageFeatures
from ..flow.affine import find_camera_motion, fit_affine_motion, refine_affine_motion
from ..flow.correspondences import PatchMatcher
from ..flow.layers import SceneMatches
from ..flow.matching import (
    QUARTER_SIZE,
    align_descriptors,
    build_proxy_pyramid,
    measure_covisibility,
    measure_texture_match,
    warp_to_halfway,
)
from ..flow.planar import blur_planes, to_interleaved, to_planar

ALIGNMENT_SIZE = 224


@dataclass(frozen=True, eq=False)
class GlobalAlignment:
    """Images and fields are ALIGNMENT_SIZE pixels a side.

    high_pass: A's and B's high-pass images.
    match_fraction: the fraction of patches that match. aligned_fraction: that of detail which `field` aligns.
    is_affine: whether one affine motion, possibly the identity, aligns the scene.
    field: that motion if `has_camera_motion`, and otherwise zero.
    """

    high_pass: list[Array]
    match_fraction: float
    aligned_fraction: float
    is_same_scene: bool
    is_affine: bool
    has_camera_motion: bool
    field: HalfwayField


def match_scene(a: ImageFeatures, b: ImageFeatures) -> SceneMatches:
    """Return the patch matches of two images, and the camera motion that they suggest."""
    pyramid = build_proxy_pyramid((a.proxy, b.proxy))
    patches = PatchMatcher((a.descriptors, b.descriptors))
    return SceneMatches(pyramid, patches, find_camera_motion(pyramid, patches.matches, QUARTER_SIZE))


def estimate_global_alignment(
    a: ImageFeatures, b: ImageFeatures, get_scene: Callable[[], SceneMatches], config: GlobalAlignmentConfig
) -> GlobalAlignment:
    """`get_scene` returns `match_scene(a, b)`. It is called only for two images of one scene."""
    high_pass = [compute_high_pass(image.proxy.get_display_image(ALIGNMENT_SIZE)) for image in (a, b)]
    similarity = a.descriptors @ b.descriptors.T
    nearest = similarity.argmax(axis=1)
    is_mutual = similarity.argmax(axis=0)[nearest] == np.arange(len(nearest))
    is_match = is_mutual & (similarity.max(axis=1) > config.min_patch_similarity)
    match_fraction = float(is_match.mean())
    is_same_scene = match_fraction > config.min_match_fraction

    zero_field = affine_field = HalfwayField(np.zeros((ALIGNMENT_SIZE, ALIGNMENT_SIZE, 2), np.float32))
    static_fraction = affine_fraction = 0.0
    if is_same_scene:
        scene = get_scene()
        motion = refine_affine_motion(scene.pyramid, scene.camera_motion, ALIGNMENT_SIZE)
        affine_field = HalfwayField(
            to_interleaved(motion.evaluate_flow(ALIGNMENT_SIZE)) / (2 * ALIGNMENT_SIZE)
        )
        # The subject tends to be in the middle, and the scene around it.
        periphery = np.abs(get_pixel_grid(ALIGNMENT_SIZE) - 0.5).max(axis=-1) ** 2
        static_fraction = measure_aligned_fraction(high_pass, zero_field, periphery)
        affine_fraction = measure_aligned_fraction(high_pass, affine_field, periphery)
    is_affine = max(static_fraction, affine_fraction) > config.min_aligned_fraction
    has_camera_motion = (
        is_affine
        and affine_fraction > static_fraction
        and bool(np.abs(affine_field).max() * ALIGNMENT_SIZE > MOTION_PRECISION)
    )
    return GlobalAlignment(
        high_pass=high_pass,
        match_fraction=match_fraction,
        aligned_fraction=max(static_fraction, affine_fraction),
        is_same_scene=is_same_scene,
        is_affine=is_affine,
        has_camera_motion=has_camera_motion,
        field=affine_field if has_camera_motion else zero_field,
    )


def measure_subject_alignment(scene: SceneMatches) -> float:
    """Return the fraction of the detail that the affine motion of most patches aligns, wherever they are.

    It is high for one subject that is framed so differently that little of the background remains.
    """
    motion = fit_affine_motion(scene.patches.matches, tolerance=1)
    for size in (QUARTER_SIZE, ALIGNMENT_SIZE):
        motion = refine_affine_motion(scene.pyramid, motion, size)
    flow = motion.evaluate_flow(ALIGNMENT_SIZE)
    a, b = align_descriptors(scene.pyramid, flow)
    covisibility = measure_covisibility(flow)
    texture = measure_texture_match(a, a) + measure_texture_match(b, b)
    return float(
        (2 * measure_texture_match(a, b) * covisibility).sum() / ((texture * covisibility).sum() + 1)
    )


def measure_aligned_fraction(
    high_pass: Sequence[Array], field: HalfwayField, weights: Array | float = 1.0
) -> float:
    """Return the weighted fraction of textured pixels at which `field` aligns the two `high_pass` images."""
    flow = to_planar(resize_image(field, ALIGNMENT_SIZE)) * (2 * ALIGNMENT_SIZE)
    a, b = warp_to_halfway([to_planar(image) for image in high_pass], flow)
    product, energy = blur_planes(np.concatenate([2 * a * b, a * a + b * b]), 4)
    counted = weights * measure_covisibility(flow)[0] * (energy > NOISE_ENERGY)
    return float((counted * (product > 0.7 * energy)).sum() / (counted.sum() + 1e-6))
