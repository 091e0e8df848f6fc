"""Choosing the automatic crop of each image of a pair or a chain."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.canvas import FitMode
from ...core.placement import IMAGE_CENTER, Placement, Size, clamp_window_center, snap_window_center
from ...core.sampling import Array
from ...core.steps import limit_blas_threads
from ..alignment.photometric import compute_high_pass
from ..features.cache import CACHED_IMAGE_COUNT
from ..features.image_features import extract_features
from ..features.proxy import Proxy
from ..solver import Solver
from .subject_boxes import SubjectBoxes, are_heads_visible, compute_crop_center, locate_subject

# The side of DINOv2's input. A crop needs no more, and it takes a fifth of the time of the proxy's size.
BACKBONE_SIZE = 224
# A window that cuts less than this fraction of an image's side stays centered, and no network runs.
MIN_CUT_FRACTION = 0.02
# Two images whose high-pass images correlate this well come from a static camera.
MIN_STATIC_CORRELATION = 0.5


class SubjectLocator:
    """Runs `locate_subject` on whole images, and caches the latest results."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._boxes: dict[bytes, SubjectBoxes | None] = {}

    @property
    def is_available(self) -> bool:
        """False for a paper model, which has no backbone."""
        return self._solver.sessions.has_graph("features")

    def locate_subject(self, proxy: Proxy, mask: Array | None = None) -> SubjectBoxes | None:
        digest = hashlib.blake2b(repr((proxy.aspect, None if mask is None else mask.shape)).encode())
        for array in (proxy.linear,) if mask is None else (proxy.linear, mask):
            digest.update(np.ascontiguousarray(array).data)
        key = digest.digest()
        if key not in self._boxes:
            solver = self._solver
            config = solver.pipeline.config
            features = extract_features(solver.sessions, proxy, config.subject, backbone_size=BACKBONE_SIZE)
            entry = key, locate_subject(features, mask, config.instances)
            self._boxes = dict([*self._boxes.items(), entry][-CACHED_IMAGE_COUNT:])
        return self._boxes[key]


class CropSample(NamedTuple):
    """A whole image (h, w, 4) at any resolution, and the user's (h, w) mask of its subject."""

    image: Array
    mask: Array | None = None


class _PlacedImage(NamedTuple):
    """`detail` is from `_extract_detail`. The others are (2,), in image units."""

    detail: Array
    center: Array
    window_size: Array


class CropPlanner:
    """Resolves the placements of a chain's images, in order.

    An image from the same static camera as the one before it keeps that one's crop for as long as its head
    is visible there, because another crop would make the background slide.
    """

    def __init__(self, locator: SubjectLocator, canvas_size: Size, fit: FitMode = "fill") -> None:
        self._locator = locator
        self._canvas_size = canvas_size
        self._fit = fit
        self._previous: _PlacedImage | None = None

    def resolve_placement(
        self, placement: Placement, image_size: Size, samples: Iterable[CropSample]
    ) -> Placement:
        """Return `placement` with a center. `samples` are one still, or frames spread over a shot.

        They are not read if the image is not cropped, and only the first is if `placement` has a center.
        """
        previous, self._previous = self._previous, None
        is_cropped = self._fit == "fill" and has_movable_crop(placement, image_size, self._canvas_size)
        if not (is_cropped and self._locator.is_available):
            return replace(placement, center=placement.center or IMAGE_CENTER)
        window_size = placement.compute_window_size(image_size, self._canvas_size)
        detail = None
        boxes: list[SubjectBoxes] = []
        for image, mask in samples:
            with limit_blas_threads():
                proxy = Proxy(image)
                proxy.aspect = image_size[0] / image_size[1]
                detail = _extract_detail(proxy) if detail is None else detail
                if placement.center is not None:
                    break
                boxes += filter(None, [self._locator.locate_subject(proxy, mask)])
        assert detail is not None, "samples is empty"

        if placement.center is not None:
            center = placement.center
        elif (
            previous is not None
            and np.allclose(previous.window_size, window_size)
            and np.vdot(previous.detail, detail) >= MIN_STATIC_CORRELATION
            and are_heads_visible(boxes, previous.center, window_size)
        ):
            center = float(previous.center[0]), float(previous.center[1])
        else:
            center = snap_window_center(compute_crop_center(boxes, window_size), window_size, image_size)
        self._previous = _PlacedImage(detail, clamp_window_center(center, window_size), window_size)
        return replace(placement, center=center)


def has_movable_crop(placement: Placement, image_size: Size, canvas_size: Size) -> bool:
    """Return whether the fit mode "fill" cuts enough of the image for the window's position to matter."""
    return bool(placement.compute_window_size(image_size, canvas_size).min() < 1 - MIN_CUT_FRACTION)


def _extract_detail(proxy: Proxy) -> Array:
    """Return the (n, n, 1) high-pass image with unit norm, or zeros if it is featureless."""
    # At unit contrast, a few strong edges, such as a moving subject's, do not outweigh the scenery.
    detail = compute_high_pass(proxy.get_display_image(BACKBONE_SIZE))
    return detail / max(float(np.linalg.norm(detail)), 1)
