"""Evidence of where one image's subject is. The solver and the training recipe share it."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from ...core.morphology import get_border_pixels
from ...core.sampling import Array, gaussian_blur, resize_image
from ..config import DEFAULT_CONFIG
from ..config.features import SubjectConfig
from ..config.tolerances import COLOR_TOLERANCE, NOISE_LEVEL

CUE_SIZE = 128
# The least color distance from the backdrop at which a key is half opaque. The generator was trained on it.
MIN_KEY_TOLERANCE = 0.027


class OutlineSource(Enum):
    """What shows where the subject ends."""

    ALPHA = auto()
    BACKDROP = auto()


@dataclass(frozen=True, eq=False)
class SubjectCues:
    """Maps are (n, n, 1) over the canvas.

    outline: None for a photograph, whose border has detail.
    mask: the user's.
    saliency: the attention of the backbone's class token, which sums to 1.
    skin: the probability that a pixel is skin, if the model has a skin segmenter.
    """

    outline: OutlineSource | None
    mask: Array | None = None
    saliency: Array | None = None
    skin: Array | None = None

    @classmethod
    def from_image(
        cls, image: Array, saliency: Array | None = None, config: SubjectConfig = DEFAULT_CONFIG.subject
    ) -> "SubjectCues":
        """Classify a display image by its border."""
        color = estimate_backdrop_color(image)
        # The key would take a faint texture, such as pale gravel, for the subject, so its tolerance decides.
        distance = np.abs(image - color).max(axis=-1)
        is_outlier = get_border_pixels(distance) > _estimate_key_tolerance(distance, COLOR_TOLERANCE)
        if is_outlier.mean() > config.max_border_outlier_fraction:
            return cls(None, saliency=saliency)
        return cls(OutlineSource.ALPHA if color[3] < 0.5 else OutlineSource.BACKDROP, saliency=saliency)

    def with_mask(self, mask: Array | None) -> "SubjectCues":
        """Return these cues with the user's (H, W) `mask`, if there is one."""
        if mask is None:
            return self
        mask = np.clip(np.nan_to_num(mask), 0, 1).astype(np.float32)
        return replace(self, mask=resize_image(mask[..., None], CUE_SIZE))

    @cached_property
    def patch_weights(self) -> Array:
        """Each patch's weight in a match, shaped like `saliency`. The subject's patches dominate."""
        assert self.saliency is not None
        attention = gaussian_blur(np.minimum(self.saliency * self.saliency.size, 4), 1 / len(self.saliency))
        weights = attention / attention.mean()
        if self.mask is None:
            return weights + 0.1
        return (weights + 1) * (resize_image(self.mask, len(weights)) + 1e-3)

    def remove_backdrop(self, image: Array, max_tolerance: float = COLOR_TOLERANCE) -> Array:
        """Return the display `image` with a plain backdrop keyed out, or unchanged if it has none."""
        if self.outline is not OutlineSource.BACKDROP:
            return image
        color = estimate_backdrop_color(image)
        distance = np.abs(image - color).max(axis=-1, keepdims=True)
        alpha = np.clip(distance / _estimate_key_tolerance(distance, max_tolerance) - 0.5, 0, 1)
        return np.dstack([np.clip(image[..., :3] - (1 - alpha) * color[:3], 0, alpha), alpha])


def _estimate_key_tolerance(distance: Array, max_tolerance: float) -> float:
    """Return the color `distance` from the backdrop at which a key is half opaque."""
    # A pale subject needs a lower tolerance, or only its shadows would be opaque.
    foreground = distance[distance > NOISE_LEVEL]
    if not foreground.size:
        return max_tolerance
    return float(np.clip(0.4 * np.median(foreground), MIN_KEY_TOLERANCE, max_tolerance))


def estimate_backdrop_color(image: Array) -> Array:
    """Return the (4,) median color of the border of `image` (H, W, 4)."""
    return np.median(get_border_pixels(image), axis=0)
