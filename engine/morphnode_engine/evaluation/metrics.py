"""Metrics of one morph that need no network. Images are (H, W, 4), scene-linear and premultiplied."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from morphnode.core.color import to_display
from morphnode.core.sampling import Array, get_pixel_grid

WHITE_THRESHOLD = 0.9  # an sRGB-encoded gray level
FOLD_GRID_SIZE = 64


class MorphLike(Protocol):
    """The interface that `morphnode.Morph` shares with the baselines."""

    def frame(self, time: float) -> Array: ...
    def warped(self, time: float) -> tuple[Array, Array]: ...
    def track(self, points: Array, time: float) -> Array: ...


def compute_silhouette(image: Array) -> NDArray[np.bool_]:
    """Return an (H, W) mask: alpha over 0.5 for a cut-out, and the non-white pixels of an opaque image."""
    is_opaque = image[..., 3] > 0.5
    return to_display(image)[..., :3].mean(-1) < WHITE_THRESHOLD if is_opaque.all() else is_opaque


def compute_midpoint_iou(morph: MorphLike) -> float:
    """Return the intersection over union of the two silhouettes, each warped to time 0.5."""
    a, b = map(compute_silhouette, morph.warped(0.5))
    union = (a | b).sum()
    return float((a & b).sum() / union) if union else 1.0


def compute_ghost_fraction(morph: MorphLike) -> float:
    """Return the fraction of the visible pixels at time 0.5 that are semi-transparent."""
    alpha = morph.frame(0.5)[..., 3]
    visible = alpha[alpha > 0.15]
    return float((visible < 0.85).mean()) if visible.size else 0.0


def compute_fold_fraction(morph: MorphLike, size: tuple[int, int]) -> float:
    """Return the fraction of a grid's quads on A that are inverted at time 0.5. `size` is (width, height)."""
    points = get_pixel_grid(FOLD_GRID_SIZE + 1) * np.array(size, np.float32)
    tracked = morph.track(points.reshape(-1, 2), 0.5).reshape(points.shape)
    diagonal = tracked[1:, 1:] - tracked[:-1, :-1]
    antidiagonal = tracked[1:, :-1] - tracked[:-1, 1:]
    return float((diagonal[..., 0] * antidiagonal[..., 1] < diagonal[..., 1] * antidiagonal[..., 0]).mean())


def compute_midpoint_metrics(morph: MorphLike, a: Array) -> dict[str, float]:
    """Return the three alignment metrics, keyed as in `scores.json`."""
    height, width = a.shape[:2]
    return {
        "outline_iou": compute_midpoint_iou(morph),
        "ghosting": compute_ghost_fraction(morph),
        "folds": compute_fold_fraction(morph, (width, height)),
    }


def compute_endpoint_error(first_frame: Array, last_frame: Array, a: Array, b: Array) -> float:
    """Return the mean absolute difference between the end frames and the inputs, in 8-bit code values."""
    difference = to_display(np.stack([first_frame, last_frame])) - to_display(np.stack([a, b]))
    return float(255 * np.abs(difference).mean())
