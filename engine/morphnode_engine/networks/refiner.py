"""The general STN's last stage: a small U-Net that aligns silhouettes and fine features, coarse to fine."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from morphnode_engine.networks.blocks import (
    ResidualBlock,
    compute_gradients,
    downsample_to,
    gaussian_blur,
    make_conv_relu,
    make_zero_conv,
    swap_halves,
    upsample_2x,
)
from morphnode_engine.networks.images import to_signed_range, warp_images

WIDTHS = (32, 64, 96, 128)
STEM_WIDTH = 16
# Each pass's pyramid level: how many times it halves the field. Coarse passes are cheap and reach far.
PASS_LEVELS = (2, 2, 2, 1, 1, 0)


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            make_conv_relu(4, STEM_WIDTH, 4, stride=2), nn.Conv2d(STEM_WIDTH, STEM_WIDTH, 3, padding=1)
        )
        self.enter = make_conv_relu(4 * STEM_WIDTH + 5, WIDTHS[0], 1)
        self.down = nn.ModuleList(
            nn.Sequential(make_conv_relu(width, deeper_width, 3, stride=2), ResidualBlock(deeper_width))
            for width, deeper_width in pairwise(WIDTHS)
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(deeper_width, width, 1) for width, deeper_width in pairwise(WIDTHS)
        )
        self.up = nn.ModuleList([make_conv_relu(WIDTHS[0], WIDTHS[0], 3), *map(ResidualBlock, WIDTHS[1:-1])])
        self.head = make_zero_conv(WIDTHS[0], 2)

    def forward(self, a: Tensor, b: Tensor, field: Tensor) -> Tensor:
        """Refine a halfway `field` (N, 2, S, S), in canvas units, between images (N, 4, 2S, 2S)."""
        return self.run_passes(a, b, field)[-1]

    def run_passes(self, a: Tensor, b: Tensor, field: Tensor) -> list[Tensor]:
        """Return the field after each pass of `PASS_LEVELS`."""
        pairs = torch.cat([a, b])
        fields = []
        for level in PASS_LEVELS:
            size = field.shape[-1] >> level
            # Detached, so that no gradient reaches earlier passes through this pass's inputs.
            offsets = torch.cat([-field, field]).detach()
            halfway_images = warp_images(
                downsample_to(pairs, 2 * size),
                downsample_to(offsets, 2 * size) if level else upsample_2x(offsets),
            )
            updates = self._predict_update(halfway_images, downsample_to(offsets, size), level)
            forward, backward = updates.float().chunk(2)
            # The difference is antisymmetric: a swap negates it exactly, and equal images give zero.
            delta = (forward - backward) / size
            for _ in range(level):
                delta = upsample_2x(delta)
            field = field + gaussian_blur(delta, 0.8)
            fields.append(field)
        return fields

    def _predict_update(self, halfway_images: Tensor, offsets: Tensor, level: int) -> Tensor:
        """Map a pair batch (2N, 4, 2s, 2s) and its `offsets` (2N, 2, s, s) to an update in field pixels."""
        features = self.stem(to_signed_range(halfway_images))
        other_features = swap_halves(features)
        # The residual times the gradient points toward the correspondence, as in Lucas-Kanade flow.
        flow_terms = [
            (features - other_features) * gradient
            for gradient in compute_gradients(features + other_features)
        ]
        strain = [
            (gradient * offsets.shape[-1]).to(features.dtype) for gradient in compute_gradients(offsets)
        ]
        level_channel = torch.full_like(features[:, :1], level - 1)
        x = torch.cat([features, other_features, *flow_terms, *strain, level_channel], dim=1)
        x = self.enter(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for narrow, up, skip in reversed(list(zip(self.narrow, self.up, skips, strict=True))):
            x = up(skip + upsample_2x(narrow(x)))
        return self.head(x)
