"""Converting a caller's guides from the pixels of each source image to the solver's settings."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import MorphError
from ..core.sampling import Array
from ..guides.constraints import Constraints
from ..guides.cropping import MAX_ENDPOINT_DISTANCE, are_pairs_visible, crop_pair, is_near_canvas
from ..guides.types import SIDES, Guides, Side
from ..solve.settings import Settings
from .plates import Plate

CROPPED_GUIDE_WARNING = "A guide is outside the cropped frame, and was ignored."


def apply_guides(settings: Settings, a: Plate, b: Plate, guides: ArrayLike | Guides | None) -> Settings:
    """Return `settings` with those of `guides` that the crop keeps. An array is (N, 2, 2) point pairs."""
    if guides is None:
        return settings
    on_canvas = _convert_to_canvas(a, b, guides)
    if isinstance(on_canvas, Guides):
        return settings.with_guides(on_canvas)
    visible_pairs = on_canvas[are_pairs_visible(on_canvas)].astype(np.float32)
    return replace(settings, guides=Constraints.from_point_pairs(visible_pairs))


def list_guide_warnings(a: Plate, b: Plate, guides: ArrayLike | Guides | None) -> tuple[str, ...]:
    """Return a warning if a crop removes one of the pairs in `guides` whole."""
    if guides is None or all(abs(np.linalg.det(plate.to_source)) >= 1 for plate in (a, b)):
        return ()
    on_canvas = _convert_to_canvas(a, b, guides)
    if isinstance(on_canvas, Guides):
        are_all_kept = all(any(crop_pair(pair)) for pair in on_canvas.active_pairs)
    else:
        are_all_kept = bool(are_pairs_visible(on_canvas).all())
    return () if are_all_kept else (CROPPED_GUIDE_WARNING,)


def _convert_to_canvas(a: Plate, b: Plate, guides: ArrayLike | Guides) -> Guides | Array:
    def convert_points(side: Side, points: Array) -> Array:
        return (a if side == "a" else b).to_canvas(points)

    if isinstance(guides, Guides):
        for pair in guides.active_pairs:
            for side, plate in zip(SIDES, (a, b), strict=True):
                _check_points(plate, pair.get_points(side), side)
        on_canvas = guides.transform_points(convert_points)
        return on_canvas.restore_mirrored_pins() if a.is_mirrored != b.is_mirrored else on_canvas
    pairs = np.asarray(guides, np.float64)
    if not pairs.size:
        return np.empty((0, 2, 2))
    if pairs.shape[1:] != (2, 2) or not np.isfinite(pairs).all():
        raise MorphError("The guides must be finite numbers in the shape (N, 2, 2).")
    _check_points(a, pairs[:, 0], "a")
    _check_points(b, pairs[:, 1], "b")
    return np.stack([a.to_canvas(pairs[:, 0]), b.to_canvas(pairs[:, 1])], axis=1)


def _check_points(plate: Plate, points: Array, side: Side) -> None:
    """Raise `MorphError` if one of `points` (N, 2), in source pixels, is far from image and canvas."""
    is_near_image = is_near_canvas(points / plate.source_size, MAX_ENDPOINT_DISTANCE)
    is_near = is_near_image | is_near_canvas(plate.to_canvas(points), MAX_ENDPOINT_DISTANCE)
    if not is_near.all():
        (x, y), (width, height) = points[~is_near][0], plate.source_size
        raise MorphError(
            f"A guide at ({x:g}, {y:g}) lies far outside {side.upper()}, which is {width}x{height}."
        )
