"""Connected components and morphology on small (n, n) masks. Blender ships neither SciPy nor OpenCV."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .sampling import Array, gaussian_blur

BinaryMask: TypeAlias = NDArray[np.bool_]


def label_components(mask: BinaryMask) -> NDArray[np.intp]:
    """Return (n, n) labels: from 1 for each 4-connected component of `mask`, and 0 for the background."""
    # Union-find over the horizontal runs.
    run_starts = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    run_ids = run_starts.cumsum().reshape(mask.shape) * mask
    adjacent = mask[1:] & mask[:-1] & (run_starts[1:] | run_starts[:-1])
    upper, lower = run_ids[:-1][adjacent], run_ids[1:][adjacent]
    parent = np.arange(run_ids.max() + 1)
    while (parent[upper] != parent[lower]).any():
        upper_root, lower_root = parent[upper], parent[lower]
        np.minimum.at(parent, np.maximum(upper_root, lower_root), np.minimum(upper_root, lower_root))
        while (parent[parent] != parent).any():
            parent = parent[parent]
    return np.unique(parent, return_inverse=True)[1][run_ids]


def find_components(mask: BinaryMask, min_area_fraction: float = 0.0, max_count: int = 8) -> list[BinaryMask]:
    """Return the components, largest first, with at least `min_area_fraction` of the largest one's area."""
    labels = label_components(mask)
    areas = np.bincount(labels.ravel())[1:]
    order = np.argsort(-areas, kind="stable")[:max_count]
    return [labels == index + 1 for index in order if areas[index] >= min_area_fraction * areas.max()]


def find_holes(mask: BinaryMask, max_area: float = np.inf) -> BinaryMask:
    """Return the background components of at most `max_area` pixels that do not touch the border."""
    labels = label_components(~mask)
    is_hole = np.bincount(labels.ravel()) <= max_area
    is_hole[np.r_[0, get_border_pixels(labels)]] = False
    return is_hole[labels]


def get_border_pixels(image: NDArray[Any]) -> NDArray[Any]:
    """Return the outer rows and columns of `image` (H, W, ...), as (2W + 2H, ...)."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def blur_mask(mask: BinaryMask | Array, sigma: float) -> Array:
    """Return the float32 (n, n) Gaussian blur of `mask`. `sigma` is in canvas units."""
    return gaussian_blur(np.ascontiguousarray(mask, np.float32)[..., None], sigma)[..., 0]


def dilate_mask(mask: BinaryMask, radius: float) -> BinaryMask:
    """Dilate `mask` by approximately `radius` canvas units, by thresholding its blur."""
    return blur_mask(mask, radius / 2) > 0.02


def compute_bounding_box(mask: BinaryMask) -> Array:
    """Return (2, 2): the top left and bottom right (x, y) of a nonempty `mask`, in canvas units."""
    columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]], np.float32) / len(mask)


def compute_iou(mask_a: BinaryMask | Array, mask_b: BinaryMask | Array) -> float:
    """Return the intersection over union of two binary or soft masks."""
    return float(np.minimum(mask_a, mask_b).sum() / (np.maximum(mask_a, mask_b).sum() + 1e-6))
