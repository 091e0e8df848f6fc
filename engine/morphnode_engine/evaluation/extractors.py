"""The pretrained networks whose features the evaluation measures."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from morphnode.core.color import to_display
from morphnode.core.sampling import Array
from morphnode_engine.networks.inception import FEATURE_COUNT, Inception
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.hardware import Hardware, select_device, select_dtype
from morphnode_engine.training.losses import compute_perceptual_distance

ALL_VGG_GROUPS = (1, 2, 3, 4, 5)
BATCH_SIZE = 8


class FeatureExtractors:
    """Inception and VGG, each loaded on first use.

    Images are (H, W, 4), scene-linear, premultiplied and of one size. The networks see them over white.
    """

    def __init__(self, device: str = "auto") -> None:
        torch_device = select_device(device)
        self._hardware = Hardware(torch_device, select_dtype(torch_device))

    @cached_property
    def _inception(self) -> Inception:
        return Inception().to(self._hardware.device)

    @cached_property
    def _vgg(self) -> Vgg:
        return Vgg(self._hardware.dtype).to(self._hardware.device)

    @torch.no_grad()
    def compute_inception_features(self, images: Iterable[Array]) -> Array:
        """Return (N, 2048) features for FID and KID, holding only `BATCH_SIZE` images at a time."""
        features = [np.empty((0, FEATURE_COUNT), np.float32)]
        iterator = iter(images)
        with self._hardware.autocast():
            while batch := list(islice(iterator, BATCH_SIZE)):
                features.append(self._inception(self._to_network_images(batch)).cpu().numpy())
        return np.concatenate(features)

    @torch.no_grad()
    def compute_step_distances(self, frames: Sequence[Array]) -> Array:
        """Return the perceptual distance (K - 1,) from each of K `frames` to the next, in all VGG groups."""
        with self._hardware.autocast():
            features = self._vgg(self._to_network_images(frames), ALL_VGG_GROUPS)
        earlier = {group: x[:-1] for group, x in features.items()}
        later = {group: x[1:] for group, x in features.items()}
        return compute_perceptual_distance(earlier, later, ALL_VGG_GROUPS).cpu().numpy()

    def _to_network_images(self, images: Sequence[Array]) -> Tensor:
        return self._hardware.to_device(torch.from_numpy(to_display(np.stack(images))).permute(0, 3, 1, 2))
