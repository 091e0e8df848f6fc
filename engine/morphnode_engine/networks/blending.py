"""The paper preset's default generator. It predicts blend weights, so frames are as sharp as its inputs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.blocks import gaussian_blur, make_conv_relu, make_zero_conv
from morphnode_engine.networks.generator import Encoder, apply_adain, make_time_channels
from morphnode_engine.networks.images import to_signed_range

BOTTLENECK_SIZE = 6  # the approximate side of the deepest feature map
MAX_LOGIT_BIAS = 6.0  # added to the logit of a pixel's blend weight
TINT_SIGMA = 1 / 48  # in canvas units


class BlendingGenerator(nn.Module):
    """The paper's shared encoder with AdaIN at every scale, and a decoder with a skip connection to each."""

    def __init__(self, size: int, axes: int, width: int, use_adain: bool = True) -> None:
        super().__init__()
        self.axes = axes
        self.use_adain = use_adain
        widths = [width * 2 ** min(level, 3) for level in range(round(math.log2(size / BOTTLENECK_SIZE)))]
        self.encoder = Encoder(4, widths)
        self.merge = nn.ModuleList(
            make_conv_relu(2 * channels + axes + deeper_channels, channels, 1)
            for channels, deeper_channels in zip(widths, [*widths[1:], 0], strict=True)
        )
        self.decoder = nn.ModuleList(make_conv_relu(channels, channels, 3) for channels in widths)
        self.head = make_zero_conv(widths[0], 5)

    def forward(self, a: Tensor, b: Tensor, times: Tensor) -> Tensor:
        """Map warped inputs (N, 4, S, S) and their content and style `times` (N, 2) to N frames."""
        return self.blend_images(a, b, times)[0]

    def blend_images(self, a: Tensor, b: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Return the frames and B's blend weight (N, 1, S, S). At style 0 and 1 a frame equals its input."""
        # Both input orders run, so that swapping A and B reverses the same morph.
        outputs = self._run_network(torch.cat([a, b]), torch.cat([times, 1 - times]))
        forward, backward = outputs.unflatten(0, (2, -1))
        style = times[:, 1, None, None, None]
        symmetric = forward + backward
        biased_style = style * (MAX_LOGIT_BIAS * (forward - backward)[:, :1].tanh()).exp()
        weight = biased_style / (biased_style + 1 - style)
        blend = a + weight * (b - a)
        # Where detail comes from one side, the other side still contributes low-frequency color.
        shared_alpha = torch.minimum(a[:, 3:], b[:, 3:])
        color_difference = gaussian_blur((b - a)[:, :3] * shared_alpha, TINT_SIGMA * a.shape[-1])
        tint = (style - weight) * (4 * symmetric[:, 1:2]).sigmoid() * color_difference
        # The color residual applies only where the inputs differ, so that a shared backdrop is unchanged.
        residual_gate = (4 * (b - a).abs().mean(1, keepdim=True)).clamp(max=1)
        alpha = blend[:, 3:]
        color = blend[:, :3] + alpha * (tint + style * (1 - style) * residual_gate * symmetric[:, 2:])
        return torch.cat([torch.minimum(color.relu(), alpha), alpha], dim=1), weight

    def _run_network(self, pairs: Tensor, times: Tensor) -> Tensor:
        """Map a pair batch (2N, 4, S, S) and `times` (2N, 2) to the head's outputs, (2N, 5, S, S)."""
        features = to_signed_range(pairs)
        skips = []
        for index, layer in enumerate(self.encoder):
            features = layer(features)
            if index % 2:  # after each activation
                # `swap_halves` does not export with a dynamic frame count.
                both_sides = features, features.unflatten(0, (2, -1)).flip(0).flatten(0, 1)
                styled = apply_adain(*both_sides, times[:, 1]) if self.use_adain else both_sides
                skips.append([*styled, make_time_channels(times[:, : self.axes], features) / 4])
        deeper: list[Tensor] = []
        for skip, merge, decode in reversed(list(zip(skips, self.merge, self.decoder, strict=True))):
            stacked = torch.cat([*skip, *(_upsample_like(x, skip[0]) for x in deeper)], dim=1)
            deeper = [decode(merge(stacked.contiguous(memory_format=torch.channels_last)))]
        return _upsample_like(self.head(deeper[0]).float(), pairs)


def _upsample_like(x: Tensor, reference: Tensor) -> Tensor:
    """Resize bilinearly, since a transposed convolution learns checkerboard artifacts."""
    return F.interpolate(x, size=reference.shape[-2:], mode="bilinear").to(reference.dtype)
