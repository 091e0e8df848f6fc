"""`PairAnalysis`: every measurement of an image pair that a strategy may ask for."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from ...core.morphology import BinaryMask
from ...core.parallel import map_pair
from ...frame.fields import HalfwayField
from ...frame.matting import MATTE_SIZE
from ...frame.solution import MatteMode
from ..alignment.coarse import fit_coarse_field
from ..alignment.field_fit import refine_on_detail
from ..config import SolverConfig
from ..features.image_features import ImageFeatures, PatchFeatures
from ..features.subject import OutlineSource
from ..flow.layers import SceneMatches
from ..plan import PLAN_FIELD_SIZE, Matte, MattePair
from ..segmentation.cosegmentation import Cosegmentation, cosegment_pair
from ..segmentation.instances import find_subjects, split_instances
from ..segmentation.known_mattes import KnownMattes, find_known_matte
from ..settings import Settings
from .global_alignment import GlobalAlignment, estimate_global_alignment, match_scene
from .handedness import measure_handedness
from .static_overlay import detect_static_overlay

Result = TypeVar("Result")


def _cache_result(method: Callable[["PairAnalysis"], Result]) -> Callable[["PairAnalysis"], Result]:
    @wraps(method)
    def get_result(self: "PairAnalysis") -> Result:
        if method not in self._results:
            self._results[method] = method(self)
        return self._results[method]

    return get_result


class PairAnalysis:
    """Measures lazily: each method runs at its first call, and some run SAM. None of them picks a strategy.

    `measurements` collects the scalar results so far, for `SolveDiagnostics`. `has_sam` is False for a
    version 1 model.
    """

    def __init__(
        self,
        images: tuple[ImageFeatures, ImageFeatures],
        settings: Settings,
        config: SolverConfig,
        has_sam: bool,
    ) -> None:
        self.images = images
        self.settings = settings
        self.config = config
        self.has_sam = has_sam
        self.measurements: dict[str, float] = {}
        self._results: dict[object, Any] = {}

    def with_settings(self, settings: Settings) -> "PairAnalysis":
        """Return a copy that shares the measurements. `settings` must have the same masks."""
        analysis = copy(self)
        analysis.settings = settings
        return analysis

    @property
    def are_cutouts(self) -> bool:
        return all(image.cues.outline is OutlineSource.ALPHA for image in self.images)

    @_cache_result
    def measure_max_difference(self) -> float:
        """Return the largest difference between the two display images."""
        a, b = (image.proxy.get_display_image(MATTE_SIZE) for image in self.images)
        return self.record_measurement("max_color_difference", np.abs(a - b).max())

    @_cache_result
    def match_scene(self) -> SceneMatches:
        return match_scene(*self.images)

    @_cache_result
    def estimate_alignment(self) -> GlobalAlignment:
        alignment = estimate_global_alignment(*self.images, self.match_scene, self.config.global_alignment)
        self.record_measurement("patch_match_fraction", alignment.match_fraction)
        if alignment.is_same_scene:
            self.record_measurement("affine_aligned_fraction", alignment.aligned_fraction)
        return alignment

    @_cache_result
    def detect_overlay(self) -> BinaryMask | None:
        mask = detect_static_overlay(self.images, self.estimate_alignment(), self.config.static_overlay)
        self.record_measurement("overlay_area", 0 if mask is None else mask.mean())
        return mask

    @_cache_result
    def fit_coarse_field(self) -> HalfwayField:
        """Return the coarse field of the whole images, weighted by the user's masks."""
        return fit_plan_field(*map(ImageFeatures.get_patch_features, self.images, self.settings.masks))

    @_cache_result
    def measure_handedness(self) -> float:
        """Return from 1, if the subjects face the same way, to -1 if they are mirror images."""
        return self.record_measurement(
            "handedness", measure_handedness(*map(ImageFeatures.get_patch_features, self.images))
        )

    @_cache_result
    def find_known_mattes(self) -> KnownMattes:
        return map_pair(self.find_known_matte, (0, 1))

    def find_known_matte(self, side: int) -> Matte | None:
        image, other = self.images[side], self.images[1 - side]
        return find_known_matte(
            image, other, self.settings.masks[side], self.settings.exact_masks, self.config
        )

    @_cache_result
    def split_cutouts(self) -> list[MattePair]:
        """Return the paired connected components of two cutouts' alpha."""
        matte_a, matte_b = (
            Matte(image.proxy.get_display_image(MATTE_SIZE)[..., 3], MatteMode.COMPONENT)
            for image in self.images
        )
        return self.split_instances((matte_a, matte_b))

    @_cache_result
    def cosegment_images(self) -> Cosegmentation | None:
        result = cosegment_pair(self.images, self.find_known_mattes(), self.config.mask)
        if result:
            for side, matte, quality in zip("ab", result.mattes, result.qualities, strict=True):
                self.record_measurement(f"mask_{side}_quality", quality)
                self.record_measurement(f"mask_{side}_area", matte.alpha.mean())
        return result

    @_cache_result
    def find_subjects(self) -> tuple[list[Matte], list[Matte]]:
        """Return each image's separate subjects. Call it only if `cosegment_images` has a result."""
        cosegmentation = self.cosegment_images()
        assert cosegmentation
        subjects = map_pair(
            partial(find_subjects, config=self.config.instances), self.images, cosegmentation.mattes
        )
        for side, image_subjects in zip("ab", subjects, strict=True):
            self.record_measurement(f"subject_count_{side}", len(image_subjects))
        return subjects

    def split_instances(self, mattes: MattePair) -> list[MattePair]:
        return split_instances(self.images, mattes, self.config.instances)

    def refine_plan_field(self, field: HalfwayField) -> HalfwayField:
        """Return `field` (PLAN_FIELD_SIZE, PLAN_FIELD_SIZE, 2) refined on the whole images."""
        a, b = (image.proxy.get_display_image(2 * PLAN_FIELD_SIZE) for image in self.images)
        return refine_on_detail(field, a, b)

    def record_measurement(self, name: str, value: SupportsFloat) -> float:
        """Add `value` to `measurements`, and return it."""
        self.measurements[name] = float(value)
        return self.measurements[name]


def fit_plan_field(a: PatchFeatures, b: PatchFeatures) -> HalfwayField:
    """Return the coarse field at the default stiffness, as (PLAN_FIELD_SIZE, PLAN_FIELD_SIZE, 2)."""
    return fit_coarse_field(a, b).evaluate_field(PLAN_FIELD_SIZE)
