"""The paper's two discriminators: a local one that scores patches, and a global one for the whole image."""

from torch import Tensor, nn

from morphnode_engine.networks.generator import NEGATIVE_SLOPE, Encoder, get_encoder_widths
from morphnode_engine.networks.images import composite_over_white, to_signed_range


class Discriminators(nn.Module):
    def __init__(self, size: int, width: int = 64) -> None:
        super().__init__()
        patch_widths = get_encoder_widths(size, width)
        global_widths = [*patch_widths, 2 * patch_widths[-1], 4 * patch_widths[-1]]
        self.patch = nn.Sequential(Encoder(3, patch_widths), nn.Conv2d(patch_widths[-1], 1, 1))
        self.whole = nn.Sequential(
            Encoder(3, global_widths), nn.Conv2d(global_widths[-1], 1, size >> len(global_widths))
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return scores from 0 (generated) to 1 (real): local (N, 1, h, w), then global (N, 1, 1, 1)."""
        x = to_signed_range(composite_over_white(images))
        return [discriminator(x).float().sigmoid() for discriminator in (self.patch, self.whole)]


class FeatureDiscriminators(nn.Module):
    """The same two on VGG features, so that they need not learn low-level filters first."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(in_channels, width, 1), nn.LeakyReLU(NEGATIVE_SLOPE))
        self.patch = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(NEGATIVE_SLOPE), nn.Conv2d(width, 1, 1)
        )
        self.whole = nn.Sequential(
            Encoder(width, [width, 2 * width]), nn.AdaptiveAvgPool2d(1), nn.Conv2d(2 * width, 1, 1)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        """Score unit-length `features` (N, C, h, w). There is no sigmoid, whose gradient would saturate."""
        x = self.stem(features * features.shape[1] ** 0.5)
        return [discriminator(x).float() + 0.5 for discriminator in (self.patch, self.whole)]
