"""Segmenting both images together, so that their mattes show corresponding subjects."""

from typing import NamedTuple

from ...core.parallel import map_pair
from ...core.sampling import Array, lerp
from ..config.segmentation import MaskConfig
from ..features.image_features import ImageFeatures
from ..plan import Matte, MattePair
from .foreground_prior import combine_priors, transfer_mask
from .gaps import remove_gaps
from .known_mattes import KnownMattes
from .mattes import build_matte, fit_subject_mask, normalize_prior


class Cosegmentation(NamedTuple):
    """`qualities` are those of A's and of B's mask, from 0 to 1. A known matte has 1."""

    mattes: MattePair
    qualities: tuple[float, float]


def cosegment_pair(
    images: tuple[ImageFeatures, ImageFeatures], known: KnownMattes, config: MaskConfig
) -> Cosegmentation | None:
    """Return both images' mattes, or None if one image has no foreground. A `known` matte is kept."""

    def get_prior(side: int) -> Array:
        matte = known[side]
        return matte.alpha if matte else combine_priors(images[side])

    def segment_image(side: int) -> tuple[Matte, float] | None:
        if matte := known[side]:
            return matte, 1.0
        image = images[side]
        # The other image's vote makes both mattes include a jacket, or neither.
        transferred = transfer_mask(image.descriptors, images[1 - side].descriptors, get_prior(1 - side))
        prior = lerp(get_prior(side), transferred, config.transferred_prior_weight)
        proposal = fit_subject_mask(image, normalize_prior(prior, config), config)
        if proposal is None:
            return None
        alpha = build_matte(image, proposal.logits, config).alpha
        return Matte(remove_gaps(image, alpha, config)), proposal.quality

    a, b = map_pair(segment_image, (0, 1))
    return Cosegmentation((a[0], b[0]), (a[1], b[1])) if a and b else None
