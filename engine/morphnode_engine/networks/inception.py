"""Inception-v3's pooled features, on which FID and KID are measured."""

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.images import composite_over_white, to_signed_range
from morphnode_engine.networks.pretrained import load_pretrained_tensors

WEIGHTS = "timm/inception_v3.tv_in1k"
INPUT_SIZE = 299
FEATURE_COUNT = 2048


class Inception(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        with torch.device("meta"):
            self.network = timm.create_model("inception_v3", num_classes=0)
        self.network.load_state_dict(load_pretrained_tensors(WEIGHTS, self.network.state_dict()), assign=True)
        self.requires_grad_(False).eval().to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """Map network images of any size to (N, 2048). These weights expect pixels from -1 to 1."""
        resized = F.interpolate(
            composite_over_white(images), size=INPUT_SIZE, mode="bilinear", antialias=True
        )
        return self.network(to_signed_range(resized)).float()
