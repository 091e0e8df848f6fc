"""Finding the parts of a flat graphic that move on their own, such as a sprite beside a static logo."""

from itertools import product

import numpy as np

from ...core.morphology import dilate_mask, find_components
from ...core.sampling import Array, resize_image
from ...frame.graphic_maps import COVERAGE_TOLERANCE
from ...frame.matting import MATTE_SIZE
from ..config import SolverConfig
from .flatness import Graphic
from .pose import PosePair, Shape, estimate_poses, match_extents, measure_pose_error


def find_moving_parts(graphics: tuple[Graphic, Graphic], aspect: float, config: SolverConfig) -> list[Array]:
    """Return the (MATTE_SIZE, MATTE_SIZE, 2) regions, in A and B, of each such part, largest first.

    A part is separate from the rest, has the same shape in both images, and does not follow the pose of the
    whole graphic. One smooth warp would shrink it in one place and grow it in another.
    """
    regions_a, regions_b = (_find_regions(graphic, config.instances.merge_radius) for graphic in graphics)
    whole_a, whole_b = (graphic.to_shape(aspect) for graphic in graphics)
    if whole_a is None or whole_b is None or len(regions_a) + len(regions_b) <= 2:
        return []
    thresholds = config.graphics
    whole_poses = estimate_poses((whole_a, whole_b), thresholds)
    parts_a, parts_b = (
        [graphic.apply_region(region).to_shape(aspect) for region in regions]
        for graphic, regions in zip(graphics, (regions_a, regions_b), strict=True)
    )
    candidates = []
    for (index_a, a), (index_b, b) in product(enumerate(parts_a), enumerate(parts_b)):
        if (
            a
            and b
            and (error := measure_pose_error((a, b), match_extents((a, b)))) < thresholds.max_part_error
        ):
            is_moving = error < thresholds.max_error_ratio * measure_pose_error((a, b), whole_poses)
            candidates.append((_measure_own_motion(a, b, whole_poses), index_a, index_b, is_moving))

    # Parts that follow the whole claim each other first, and then the nearest of the others do.
    pairs: list[tuple[int, int]] = []
    moving_pairs = []
    for _, index_a, index_b, is_moving in sorted(candidates):
        if all(index_a != used_a and index_b != used_b for used_a, used_b in pairs):
            pairs.append((index_a, index_b))
            if is_moving:
                moving_pairs.append((index_a, index_b))
    largest_pairs = sorted(moving_pairs, key=sum)[: config.instances.max_count]
    return [np.dstack([regions_a[index_a], regions_b[index_b]]) for index_a, index_b in largest_pairs]


def _find_regions(graphic: Graphic, merge_radius: float) -> list[Array]:
    """Return disjoint (MATTE_SIZE, MATTE_SIZE) masks of 0 and 1 around the separate parts, largest first."""
    is_covered = resize_image(graphic.coverage, MATTE_SIZE)[..., 0] > COVERAGE_TOLERANCE
    # Dilation thresholds a blur, so the single pixel of a sprite must first be enlarged.
    mask = dilate_mask(dilate_mask(is_covered, merge_radius / 4), merge_radius)
    return [component.astype(np.float32) for component in find_components(mask)] if mask.any() else []


def _measure_own_motion(a: Shape, b: Shape, poses: PosePair) -> float:
    """Return the distance between two parts on the halfway image of `poses`, in canvas heights."""
    offset_a, offset_b = (pose.from_input(part.centroid) for part, pose in zip((a, b), poses, strict=True))
    return float(np.linalg.norm(offset_b - offset_a))
