"""Frozen VGG-16 features, on which every perceptual loss is measured."""

from collections.abc import Collection
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.images import composite_over_white
from morphnode_engine.networks.pretrained import load_pretrained_tensors

WEIGHTS = "timm/vgg16.tv_in1k"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Each layer group's channel count, and the indices of its convolutions in the weights file.
_GROUPS = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))

Features = dict[int, Tensor]
"""Layer group (1 to 5) to its last activation, (N, C, h, w), with each vector of unit length."""


class Vgg(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        """Hold the weights in the autocast `dtype`, so that they are not converted on every step."""
        super().__init__()
        self.features = nn.ModuleDict()
        channels = 3
        for width, layers in _GROUPS:
            for layer in layers:
                self.features[str(layer)] = nn.Conv2d(channels, width, 3, padding=1, device="meta")
                channels = width
        self.load_state_dict(load_pretrained_tensors(WEIGHTS, self.state_dict()), assign=True)
        self.requires_grad_(False).to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("std", torch.tensor(IMAGENET_STD)[:, None, None])

    def forward(self, images: Tensor, groups: Collection[int]) -> Features:
        """Return the features of network `images` in `groups`, running no layer past the deepest of them."""
        x = (composite_over_white(images) - self.mean) / self.std
        x = x.contiguous(memory_format=torch.channels_last)
        features: Features = {}
        for group, (_, (first_layer, *other_layers)) in enumerate(_GROUPS[: max(groups)], start=1):
            # Pooling before the ReLU gives the same result for a quarter of the work.
            x = self.features[str(first_layer)](x if group == 1 else F.max_pool2d(x, 2).relu())
            for layer in other_layers:
                x = self.features[str(layer)](x.relu_())
            if group in groups:
                features[group] = _L2Normalize.apply(x.relu())
        return features


class _L2Normalize(torch.autograd.Function):
    """Normalization over channels. Autograd's own gradient makes twice as many passes over these tensors."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        x = x.to(torch.promote_types(x.dtype, torch.float32), copy=True)
        scale = torch.linalg.vector_norm(x, dim=1, keepdim=True).square().add(1e-6).rsqrt()
        context.save_for_backward(x.mul_(scale), scale)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        normalized, scale = context.saved_tensors
        scratch = normalized * gradient
        radial_component = scratch.sum(1, keepdim=True)
        return torch.addcmul(gradient, normalized, -radial_component, out=scratch).mul_(scale)
