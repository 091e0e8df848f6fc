"""The outputs of the pretrained backbones, DINOv2 and SAM, for one image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.sampling import Array, get_pixel_grid, resize_image
from ...model.model_file import FOREGROUND_GRAPH, SKIN_GRAPH
from ...model.sessions import Sessions, to_nchw, to_nhwc
from ..config.features import SubjectConfig
from .proxy import PROXY_SIZE, Proxy
from .subject import CUE_SIZE, SubjectCues

PATCH_SIZE = 14  # in pixels
PATCH_GRID_SIZE = PROXY_SIZE // PATCH_SIZE
# The resolution of the matcher's field and of the skin segmenter. The matcher's images have twice as much.
CELLS_PER_PATCH = 4

Result = TypeVar("Result")


class PatchFeatures(NamedTuple):
    """descriptors: (P * P, C), of unit length, with P = PATCH_GRID_SIZE. weights: (P, P, 1)."""

    descriptors: Array
    weights: Array


class SamPredictor:
    """SAM for one image. The image encoder runs once, at the latest for the first prompt."""

    def __init__(self, sessions: Sessions, proxy: Proxy) -> None:
        self._sessions = sessions
        self._proxy = proxy
        self._embedding: list[Array] | None = None

    @property
    def is_encoded(self) -> bool:
        return self._embedding is not None

    def encode_image(self) -> list[Array]:
        """Return the image encoder's feature maps, from coarse to fine."""
        if self._embedding is None:
            image = to_nchw(self._proxy.get_display_image(PROXY_SIZE))
            self._embedding = self._sessions.run("embedder", picture=image)
        return self._embedding

    def decode_masks(self, prompt: Array) -> tuple[Array, Array]:
        """Return mask logits (K, n, n) and predicted IoUs (K,) for `prompt` (N, 3): x, y and label."""
        coarse, middle, fine = self.encode_image()
        logits, ious = self._sessions.run("outliner", coarse=coarse, middle=middle, fine=fine, prompt=prompt)
        return logits, ious


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """All that the solver knows of one image, whichever image it is paired with.

    descriptors: (P * P, C) DINOv2 patch tokens of unit length, with P = PATCH_GRID_SIZE.
    saliency: (P, P, 1), the class token's attention, which sums to 1.
    foreground_prior: (P, P), each patch's probability of being the subject's. None before format version 3.
    """

    proxy: Proxy
    descriptors: Array
    saliency: Array
    cues: SubjectCues
    sam: SamPredictor
    foreground_prior: Array | None = None
    _memo: dict[object, Any] = field(default_factory=dict)

    def get_patch_features(self, mask: Array | None = None) -> PatchFeatures:
        """Return the descriptors, weighted by saliency and by the user's (H, W) `mask`."""
        return PatchFeatures(self.descriptors, self.cues.with_mask(mask).patch_weights)

    def get_or_compute(self, compute: Callable[["ImageFeatures"], Result]) -> Result:
        """Return `compute(self)`, which is evaluated once and kept for as long as this image is."""
        if compute not in self._memo:
            self._memo[compute] = compute(self)
        return self._memo[compute]


def extract_features(
    sessions: Sessions,
    proxy: Proxy,
    config: SubjectConfig,
    sam: SamPredictor | None = None,
    backbone_size: int = PROXY_SIZE,
) -> ImageFeatures:
    """Run DINOv2 on `proxy` and classify its border. `sam` is its predictor, if one exists already.

    With a smaller `backbone_size`, DINOv2 runs at that size and its outputs are upsampled.
    """
    if isinstance(sessions.get_input_shapes("features")["picture"][-1], int):
        backbone_size = PROXY_SIZE  # before format version 3, the graph takes only one size
    descriptors, saliency = sessions.run("features", picture=to_nchw(proxy.get_display_image(backbone_size)))
    if backbone_size != PROXY_SIZE:
        grid_shape = (backbone_size // PATCH_SIZE,) * 2
        descriptors, saliency = (
            resize_image(values.reshape(*grid_shape, -1), PATCH_GRID_SIZE).reshape(1, -1, *values.shape[2:])
            for values in (descriptors, saliency)
        )
        descriptors = normalize_descriptors(descriptors)
        saliency /= saliency.sum()
    return build_features(sessions, proxy, config, descriptors, saliency, sam)


def build_features(
    sessions: Sessions,
    proxy: Proxy,
    config: SubjectConfig,
    descriptors: Array,
    saliency: Array,
    sam: SamPredictor | None = None,
) -> ImageFeatures:
    """`extract_features` from DINOv2's outputs: `descriptors` (1, P * P, C) and `saliency` (1, P * P)."""
    foreground_prior = None
    if sessions.has_graph(FOREGROUND_GRAPH):
        foreground_prior = sessions.run(FOREGROUND_GRAPH, descriptors=descriptors, saliency=saliency)[0][0]
    saliency = saliency.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, 1)
    cues = SubjectCues.from_image(proxy.get_display_image(CUE_SIZE), saliency, config)
    if sessions.has_graph(SKIN_GRAPH):
        small_image = proxy.get_display_image(CELLS_PER_PATCH * PATCH_GRID_SIZE)
        patches = descriptors.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1)
        (skin,) = sessions.run(SKIN_GRAPH, images=to_nchw(small_image), features=to_nchw(patches))
        cues = replace(cues, skin=to_nhwc(skin)[0])
    return ImageFeatures(
        proxy,
        descriptors[0],
        saliency,
        cues,
        sam or SamPredictor(sessions, proxy),
        foreground_prior,
    )


def build_border_features(sessions: Sessions, proxy: Proxy, config: SubjectConfig) -> ImageFeatures:
    """Return features with no patches, for a flat graphic. It classifies the border, and runs no graph."""
    cues = SubjectCues.from_image(proxy.get_display_image(CUE_SIZE), config=config)
    descriptors, saliency = np.empty((0, 0), np.float32), np.empty((0, 0, 1), np.float32)
    return ImageFeatures(proxy, descriptors, saliency, cues, SamPredictor(sessions, proxy))


def extract_descriptors(sessions: Sessions, image: Array) -> Array:
    """Return DINOv2's unit-length (P, P, C) patch tokens of a display `image` (14P, 14P, 4)."""
    grid_size = len(image) // PATCH_SIZE
    side = sessions.get_input_shapes("features")["picture"][-1]
    if isinstance(side, int):  # before format version 3, the graph takes only one size
        image = resize_image(image, side)
    tokens = sessions.run("features", picture=to_nchw(image))[0]
    descriptors = resize_image(tokens.reshape(len(image) // PATCH_SIZE, -1, tokens.shape[-1]), grid_size)
    return normalize_descriptors(descriptors)


def normalize_descriptors(descriptors: Array) -> Array:
    """Return `descriptors` (..., C) at unit length. A zero vector stays zero."""
    return descriptors / (np.linalg.norm(descriptors, axis=-1, keepdims=True) + np.finfo(np.float32).tiny)


def get_patch_centers() -> Array:
    """Return the (P * P, 2) positions of the patches, in the order of their descriptors."""
    return get_pixel_grid(PATCH_GRID_SIZE).reshape(-1, 2)
