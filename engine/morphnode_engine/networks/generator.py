"""The published generator: a shared encoder, AdaIN interpolated by style time, and a decoder."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from morphnode_engine.networks.images import to_signed_range

NEGATIVE_SLOPE = 0.2
# Time is one channel among hundreds. At unit scale the decoder takes thousands of steps to use it.
TIME_GAIN = 8.0


def get_encoder_depth(size: int) -> int:
    """Return how many times the encoder halves an image: twice at 96 px, three times at 192 px."""
    return max(2, round(math.log2(size / 24)))


def get_encoder_widths(size: int, width: int = 64) -> list[int]:
    """Return each encoder block's channel count, starting from `width`."""
    return [width * 2**level for level in range(get_encoder_depth(size))]


class Encoder(nn.Sequential):
    """Each block halves the resolution and outputs the next of `widths` channels."""

    def __init__(self, in_channels: int, widths: list[int]) -> None:
        super().__init__()
        for block_in, block_out in pairwise([in_channels, *widths]):
            conv = nn.Conv2d(block_in, block_out, 4, stride=2, padding=1)
            nn.init.kaiming_normal_(conv.weight, NEGATIVE_SLOPE)
            self.extend([conv, nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True)])


class Decoder(nn.Sequential):
    """The mirror image of `Encoder(_, widths)`, then a 1x1 convolution with no activation."""

    def __init__(self, in_channels: int, widths: list[int], out_channels: int) -> None:
        super().__init__()
        for block_in, block_out in pairwise([in_channels, *reversed(widths)]):
            conv = nn.ConvTranspose2d(block_in, block_out, 4, stride=2, padding=1)
            # Initialized as bilinear upsampling, so that training starts without checkerboard artifacts.
            channel_mixing = torch.empty(block_in, block_out, 1, 1)
            nn.init.kaiming_normal_(channel_mixing, NEGATIVE_SLOPE, mode="fan_out")
            taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
            conv.weight = nn.Parameter(channel_mixing * taps[:, None] * taps)
            self.extend([conv, nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True)])
        self.append(nn.Conv2d(widths[0], out_channels, 1))

    @torch.no_grad()
    def equalize_kernels(self) -> None:
        """Give the four output pixels of each 2x2 block the same total weight, so that flat areas stay flat.

        Without this, perceptual and adversarial gradients teach a transposed convolution a checkerboard.
        """
        for layer in self:
            if isinstance(layer, nn.ConvTranspose2d):
                per_phase = layer.weight.unflatten(2, (2, 2)).unflatten(4, (2, 2)).mean((2, 4))
                layer.weight.sub_((per_phase - per_phase.mean((2, 3), keepdim=True)).repeat(1, 1, 2, 2))


def apply_adain(a: Tensor, b: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
    """Give both (N, C, h, w) feature maps the mean and the variance interpolated at `style` (N,)."""
    weight = style[:, None, None, None]
    centered_a, mean_a, variance_a = _compute_moments(a)
    centered_b, mean_b, variance_b = _compute_moments(b)
    mean = (1 - weight) * mean_a + weight * mean_b
    variance = (1 - weight) * variance_a + weight * variance_b
    return (
        (centered_a * (variance / variance_a).sqrt() + mean).to(a.dtype),
        (centered_b * (variance / variance_b).sqrt() + mean).to(b.dtype),
    )


def _compute_moments(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the centered features, and their spatial mean and variance, in float32."""
    features = features.float()
    mean = features.mean((2, 3), keepdim=True)
    centered = features - mean
    return centered, mean, centered.square().mean((2, 3), keepdim=True) + 1e-5


def make_time_channels(times: Tensor, features: Tensor) -> Tensor:
    """Broadcast `times` (N, axes) to constant (N, axes, h, w) channels at the size of `features`."""
    scaled_times = TIME_GAIN * (2 * times[:, :, None, None] - 1)
    return scaled_times.to(features.dtype) * torch.ones_like(features[:, :1])


class Generator(nn.Module):
    def __init__(self, size: int, axes: int, width: int = 64, use_adain: bool = True) -> None:
        super().__init__()
        self.axes = axes
        self.use_adain = use_adain
        widths = get_encoder_widths(size, width)
        self.encoder = Encoder(4, widths)
        self.decoder = Decoder(2 * widths[-1] + axes, widths, 4)

    def forward(self, a: Tensor, b: Tensor, times: Tensor) -> Tensor:
        """Map warped inputs (N, 4, S, S) and their content and style `times` (N, 2) to N frames."""
        features = self.encoder(to_signed_range(a)), self.encoder(to_signed_range(b))
        if self.use_adain:
            features = apply_adain(*features, times[:, 1])
        time_channels = make_time_channels(times[:, : self.axes], features[0])
        stacked = torch.cat([*features, time_channels], dim=1).contiguous(memory_format=torch.channels_last)
        straight_rgba = (self.decoder(stacked).float().tanh() + 1) / 2
        alpha = straight_rgba[:, 3:]
        return torch.cat([straight_rgba[:, :3] * alpha, alpha], dim=1)
