"""Foreground labels for a run's own images.

An alpha channel or a plain backdrop is a true label, so those subjects are composited over backgrounds.
A photograph gets a pseudo-label: the matte of the default model, in which SAM corrects the prior.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from morphnode.core.color import from_display
from morphnode.core.errors import MorphError
from morphnode.core.morphology import compute_bounding_box
from morphnode.core.sampling import Array, resize_image
from morphnode.model.default import get_default_model_path
from morphnode.model.sessions import to_nhwc
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.features.image_features import PATCH_GRID_SIZE, ImageFeatures, extract_features
from morphnode.solve.features.proxy import PROXY_SIZE, Proxy
from morphnode.solve.features.subject import SubjectCues
from morphnode.solve.segmentation.cosegmentation import cosegment_pair
from morphnode.solve.solver import Solver
from morphnode_engine.training.dataset import ImageDataset
from morphnode_engine.training.discovery import load_network_images
from morphnode_engine.training.foreground.composites import CutoutCompositeGenerator
from morphnode_engine.training.foreground.fit import Samples

COMPOSITES_PER_CUTOUT = 2
# The fraction of its bounding box above which a mask is the frame of a padded photograph, not a subject.
MAX_BOX_COVERAGE = 0.95


class LabelledImage(NamedTuple):
    """descriptors (P * P, C) and saliency (P * P,) are the backbone's. mask: (P, P), from 0 to 1."""

    descriptors: Array
    saliency: Array
    mask: Array

    @classmethod
    def from_features(cls, features: ImageFeatures, alpha: Array) -> "LabelledImage":
        """`alpha` is (n, n), and n is a multiple of P."""
        mask = alpha.reshape(PATCH_GRID_SIZE, len(alpha) // PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1).mean((1, 3))
        return cls(features.descriptors, features.saliency.ravel(), mask)


def stack_samples(images: Sequence[LabelledImage]) -> Samples:
    return Samples(*(torch.from_numpy(np.stack(arrays)).float() for arrays in zip(*images, strict=True)))


def select_labellable_indices(dataset: ImageDataset, indices: Iterable[int], max_count: int) -> list[int]:
    """Return up to `max_count` of `indices`: first those of cut-outs, then those of photographs."""
    cutouts: list[int] = []
    photographs: list[int] = []
    for index in indices:
        if len(cutouts) == max_count:
            break
        image = to_nhwc(dataset.read_images([index]).numpy())[0]
        if extract_cutout(image):
            cutouts.append(index)
        elif is_photograph(image):
            photographs.append(index)
    return (cutouts + photographs)[:max_count]


def is_photograph(image: Array) -> bool:
    """Return whether a display `image` (n, n, 4) is opaque and has no plain backdrop."""
    return bool(image[..., 3].min() > 0.5) and SubjectCues.from_image(image).outline is None


def extract_cutout(image: Array) -> Image.Image | None:
    """Return the subject of a display `image` (n, n, 4) as RGBA that is not premultiplied.

    Return None for a photograph, and for a subject that is mostly thinner than one of the prior's patches.
    """
    subject = SubjectCues.from_image(image).remove_backdrop(image)
    alpha = subject[..., 3:]
    coverage = resize_image(alpha, PATCH_GRID_SIZE)
    if coverage[coverage > 0.5].sum() <= 0.5 * coverage.sum():
        return None
    mask = alpha[..., 0] > 0.5
    start, end = compute_bounding_box(mask)
    if mask.mean() > MAX_BOX_COVERAGE * np.prod(end - start):
        return None
    straight = np.dstack([subject[..., :3] / np.maximum(alpha, 1e-3), alpha])
    return Image.fromarray(np.rint(255 * straight.clip(0, 1)).astype(np.uint8))


class ImageLabeller:
    """Runs the default model's graphs, so the prior trains on the features that a solve gives it."""

    def __init__(self, device: str) -> None:
        self._sessions = Solver(get_default_model_path(), device).sessions

    def label_dataset_images(
        self, dataset: ImageDataset, indices: Iterable[int], seed: int
    ) -> list[LabelledImage]:
        """Label the images at `indices`. Each is read again, since the run's cache is under PROXY_SIZE."""
        cutouts: list[Image.Image] = []
        photographs: list[Array] = []
        for image in load_network_images((dataset.paths[index] for index in indices), PROXY_SIZE):
            if isinstance(image, MorphError):
                raise image
            if cutout := extract_cutout(image):
                cutouts.append(cutout)
            elif is_photograph(image):
                photographs.append(image)
        generator = CutoutCompositeGenerator(cutouts, seed)
        composites = (generator.generate_sample() for _ in range(COMPOSITES_PER_CUTOUT * len(cutouts)))
        return [*map(self.encode_composite, composites), *self._label_photographs(photographs)]

    def encode_composite(self, composite: Image.Image) -> LabelledImage:
        """`composite` is RGBA at PROXY_SIZE, and its alpha is the foreground mask."""
        image = np.array(composite, np.float32) / 255
        alpha = image[..., 3].copy()
        image[..., 3] = 1
        return LabelledImage.from_features(self._extract_features(image), alpha)

    def _label_photographs(self, images: Sequence[Array]) -> Iterator[LabelledImage]:
        """Segment `images` in pairs, and yield those whose matte a solve would rely on."""
        config = DEFAULT_CONFIG.mask
        for pair in batched(map(self._extract_features, images), 2, strict=False):
            result = cosegment_pair((pair[0], pair[-1]), (None, None), config)
            if result is None:
                continue
            for features, matte, quality in zip(pair, result.mattes, result.qualities, strict=False):
                if quality > config.min_quality and 0 < matte.alpha.mean() < config.max_area:
                    yield LabelledImage.from_features(features, matte.alpha)

    def _extract_features(self, display_image: Array) -> ImageFeatures:
        return extract_features(self._sessions, Proxy(from_display(display_image)), DEFAULT_CONFIG.subject)
