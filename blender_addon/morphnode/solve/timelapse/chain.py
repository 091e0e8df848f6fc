"""The entry point: one pass over a chain's images that gives each a placement, in constant memory."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.errors import MorphError
from ...core.parallel import map_pair
from ...core.placement import MIRROR_MATRIX, Placement, Size
from ...core.sampling import Array
from ...core.steps import Steps, limit_blas_per_step, limit_blas_threads, scale_progress
from ..features.image_features import extract_features
from ..features.proxy import Proxy
from ..sample_indices import get_sample_indices
from ..solver import Solver
from .exposure import ColorOffset, compute_color_gains
from .feature_store import FeatureStore
from .framing import Window, compute_windows
from .images import ChainImage
from .tracking import Observation, SubjectTracker, select_reference


class SourceImage(NamedTuple):
    """A whole image of `size`. `pixels` (h, w, 4) are scene-linear, at any resolution and shape."""

    pixels: Array
    size: Size


class ChainPlacements(NamedTuple):
    """A placement for each image, and by image index a warning that continues a sentence after its name."""

    placements: list[Placement]
    warnings: dict[int, str]


class ChainStabilizer:
    """Places the images of one chain on a canvas of `canvas_size`. Close it after the last solve.

    `mirrored_indices` are the images that will be flipped left to right after they are placed.
    """

    def __init__(self, solver: Solver, canvas_size: Size, mirrored_indices: Collection[int] = ()) -> None:
        if not solver.sessions.has_graph("features"):
            raise MorphError("Alignment and color matching need a general model, and this is a paper model.")
        self._solver = solver
        self._canvas_size = canvas_size
        self._mirrored_indices = mirrored_indices
        self._store = FeatureStore()
        self._image_sizes: dict[int, Size] = {}

    def close(self) -> None:
        self._store.close()

    @limit_blas_per_step
    def compute_placements(
        self,
        read_image: Callable[[int], Steps[SourceImage]],
        placements: Sequence[Placement],
        *,
        align: bool,
        match_color: bool,
    ) -> Steps[ChainPlacements]:
        """Return `placements` with new windows if `align`, and new gains if `match_color`.

        Each image is read once, in any order. One that does not show the subject keeps its placement. One
        that may show another individual is named but placed, since an occluded subject scores as low.
        """
        observations = yield from self._observe_chain(read_image, len(placements))
        if len(observations) < 2:
            observations = {}
        placements = list(placements)
        actions = " or ".join(["aligned"] * align + ["color-matched"] * match_color)
        warnings = {
            index: f"could not be {actions}: the chain's common subject was not found in it."
            for index in range(len(placements))
            if index not in observations
        }
        indices = sorted(observations)
        for index in indices:
            if observations[index].is_doubtful:
                warnings[index] = "may not show the chain's common subject: the most similar one was used."
        if align and indices:
            poses = [observations[index].pose for index in indices]
            aspects = [_get_aspect(self._image_sizes[index]) for index in indices]
            windows = compute_windows(poses, aspects, _get_aspect(self._canvas_size))
            for index, window in zip(indices, windows, strict=True):
                placements[index] = replace(self._convert_window(index, window), gain=placements[index].gain)
                if not window.is_inside:
                    warnings.setdefault(
                        index, "is only partly aligned: its subject is too close to its border."
                    )
        if match_color and indices:
            gains = compute_color_gains([observations[index].color_offset for index in indices])
            for index, gain in zip(indices, gains, strict=True):
                placements[index] = replace(placements[index], gain=tuple(gain))
        return ChainPlacements(placements, dict(sorted(warnings.items())))

    def share_features(self, index: int, plate: Array, to_source: Array) -> None:
        """Let the next solves of `plate` (H, W, 4), which is image `index` on the canvas, skip DINOv2.

        `to_source` (3, 3) takes the plate's canvas units to the source's image units, with any flip.
        """
        to_image = MIRROR_MATRIX @ to_source if index in self._mirrored_indices else to_source
        with limit_blas_threads():
            if outputs := self._store.read_crop(index, to_image):
                self._solver.pipeline.features.insert_image(self._solver.create_proxy(plate), *outputs)

    def _observe_chain(
        self, read_image: Callable[[int], Steps[SourceImage]], count: int
    ) -> Steps[dict[int, Observation]]:
        """Return the subject in each image that shows it. Only the samples and two more are in memory."""
        config = self._solver.pipeline.config.instances
        images: dict[int, ChainImage] = {}

        def load_images(indices: list[int]) -> Steps[None]:
            # DINOv2 uses half of the cores, so it runs on two images at a time.
            sources = []
            for index in indices:
                progress = len(self._image_sizes) / count
                sources.append((yield from scale_progress(progress, progress, read_image(index))))
            if len(indices) == 2:
                images.update(zip(indices, map_pair(self._analyze_image, indices, sources), strict=True))
            else:
                images[indices[0]] = self._analyze_image(indices[0], sources[0])
            yield len(self._image_sizes) / count

        sample_indices = get_sample_indices(count)
        for start in range(0, len(sample_indices), 2):
            yield from load_images(sample_indices[start : start + 2])
        progress = len(images) / count
        reference = yield from scale_progress(progress, progress, select_reference(images, config))
        observations = {reference.image_index: Observation(reference.pose, ColorOffset(np.zeros(3)))}
        del images[reference.image_index]
        for sweep in (range(reference.image_index + 1, count), range(reference.image_index)[::-1]):
            tracker = SubjectTracker(reference, config)
            for position, index in enumerate(sweep):
                if index not in images:
                    yield from load_images([i for i in sweep[position : position + 2] if i not in images])
                if observation := tracker.observe_image(images.pop(index)):
                    observations[index] = observation
        return observations

    def _analyze_image(self, index: int, source: SourceImage) -> ChainImage:
        pixels = source.pixels[:, ::-1] if index in self._mirrored_indices else source.pixels
        features = extract_features(
            self._solver.sessions, Proxy(pixels), self._solver.pipeline.config.subject
        )
        self._store.write_features(index, features)
        self._image_sizes[index] = source.size
        return ChainImage(features, pixels, _get_aspect(source.size))

    def _convert_window(self, index: int, window: Window) -> Placement:
        aspect = _get_aspect(self._image_sizes[index])
        x, y = np.clip([window.center.real / aspect, window.center.imag], 0, 1)
        roll = float(np.angle(window.axis))
        if index in self._mirrored_indices:
            x, roll = 1 - x, -roll
        fill_height = min(1, aspect / _get_aspect(self._canvas_size))
        return Placement((x, y), max(fill_height / abs(window.axis), 1.0), roll)


def _get_aspect(size: Size) -> float:
    return size[0] / size[1]
