"""The general preset's generator: the paper's encoder, AdaIN and decoder, predicting a blend's correction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.blocks import (
    MIN_CONTRAST,
    ResidualBlock,
    compute_local_contrast,
    downsample_to,
    gaussian_blur,
    make_conv_relu,
    make_zero_conv,
    swap_halves,
    upsample_2x,
)
from morphnode_engine.networks.color import decode_srgb
from morphnode_engine.networks.generator import Encoder, apply_adain
from morphnode_engine.networks.images import to_signed_range
from morphnode_engine.networks.neckline import NECKLINE_SLOPE, compute_neckline

WIDTHS = [24, 48, 80, 128]
CONTRAST_SIGMA = 3.0  # in pixels
# Raising either of these scores better at the working size, but causes blotches on skin in a large plate.
DETAIL_GAIN = 0.6
TINT_SIGMA = 1.3  # in pixels
# Time is two channels among hundreds, and the network ignores it at unit scale.
TIME_GAIN = 4
# So that fine-tuning opens the neckline's gate in about a hundred steps.
SKIN_GAIN = 4


class Corrector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(4, WIDTHS)
        self.merge = nn.ModuleList(make_conv_relu(2 * width + 8, width, 1) for width in WIDTHS)
        self.narrow = nn.ModuleList(map(nn.Conv2d, WIDTHS[1:], WIDTHS[:-1], [1] * 3))
        self.decoder = nn.ModuleList(map(ResidualBlock, WIDTHS))
        self.head = make_zero_conv(WIDTHS[0], 4)
        # Added in run format 3. They come last, since a checkpoint stores Adam's state by parameter index.
        self.skin_inputs = nn.ModuleList(make_zero_conv(3, width) for width in WIDTHS)
        self.skin_head = make_zero_conv(WIDTHS[0], 1)

    def forward(self, a: Tensor, b: Tensor, times: Tensor, skin: Tensor) -> Tensor:
        """Map halfway images (N, 4, S, S) and content and style `times` (N * K, 2) to (N * K, 4, S, S).

        Channels 0 to 2 are a color residual in linear RGB. Channel 3 is an offset to B's blend weight, which
        is otherwise the style time. The offset is not clamped: it describes a wipe front that reveals or
        removes a part, and the front stays sharp when a frame interpolates between two stored times.

        `skin` is the pair batch (2N, 1, S, S) of skin probabilities. Where only one image shows skin, as at
        two necklines, the boundary moves as a front, so that skin and cloth do not mix.
        """
        time_count = times.shape[0] // a.shape[0]

        def repeat_per_time(x: Tensor) -> Tensor:
            return x[:, None].expand(-1, time_count, -1, -1, -1).flatten(0, 1)

        # Both input orders run, so that swapping A and B reverses the same morph.
        pairs = torch.cat([a, b])
        pair_times = torch.cat([times, 1 - times])
        difference = pairs - swap_halves(pairs)
        contrast = compute_local_contrast(pairs, CONTRAST_SIGMA)
        contrast_excess = (swap_halves(contrast) - contrast) / (swap_halves(contrast) + contrast)
        # AdaIN hides where the two images agree, so the decoder also gets their differences.
        hints = torch.cat([4 * difference.abs(), 4 * difference[:, 3:], 4 * contrast_excess], dim=1)
        neckline = compute_neckline(a, b, skin)
        skin_hints = torch.cat([skin, swap_halves(skin), neckline.unmatched.repeat(2, 1, 1, 1)], dim=1)

        features = to_signed_range(pairs)
        skips = []
        for index, layer in enumerate(self.encoder):
            features = layer(features)
            if index % 2:  # after each activation
                level_hints = repeat_per_time(downsample_to(hints, features.shape[-1])).to(features.dtype)
                scaled_times = TIME_GAIN * (2 * pair_times[:, :, None, None] - 1)
                time_channels = scaled_times.to(level_hints.dtype).expand_as(level_hints[:, :2])
                styled = apply_adain(
                    repeat_per_time(features), repeat_per_time(swap_halves(features)), pair_times[:, 1]
                )
                merged = self.merge[index // 2](torch.cat([*styled, level_hints, time_channels], dim=1))
                skin_features = self.skin_inputs[index // 2](downsample_to(skin_hints, features.shape[-1]))
                skips.append(merged + repeat_per_time(skin_features))
        x = self.decoder[-1](skips[-1])
        for level in reversed(range(len(WIDTHS) - 1)):
            x = self.decoder[level](skips[level] + upsample_2x(self.narrow[level](x)))
        forward, backward = upsample_2x(self.head(x).float()).unflatten(0, (2, -1))

        style = times[:, 1, None, None, None]
        symmetric = forward + backward
        time_offset = (forward - backward)[:, :1]
        front_sharpness = symmetric[:, 1:2]
        detail_logit = symmetric[:, 2:3]
        tint_logit = symmetric[:, 3:]
        front = time_offset + front_sharpness * (2 * style - 1)
        # The front acts only where the alphas differ or there is detail, so two flat colors cross-dissolve.
        unmatched = (8 * gaussian_blur((a - b)[:, 3:].abs(), 2)).clamp(max=1)
        detail = 1 - 2 * MIN_CONTRAST / (contrast + swap_halves(contrast))[: len(a)]
        # The side with more detail appears sooner and disappears later, which preserves contrast.
        matched_excess = repeat_per_time(contrast_excess[: len(a)] * (1 - unmatched))
        detail_bias = 1.5 * DETAIL_GAIN * detail_logit.sigmoid() * matched_excess
        front_gain = repeat_per_time(2 * unmatched + 0.2 * DETAIL_GAIN * detail)
        weight_offset = 4 * style * (1 - style) * (front * front_gain + detail_bias)
        # Where detail comes from one side, the residual restores the other side's low-frequency color.
        tint_weight = (style - (style + weight_offset).clamp(0, 1)) * (tint_logit + 2).sigmoid()
        shared_alpha = torch.minimum(a[:, 3:], b[:, 3:])
        color_difference = (decode_srgb(b) - decode_srgb(a))[:, :3] * shared_alpha
        tint = gaussian_blur(color_difference, TINT_SIGMA) * shared_alpha
        correction = torch.cat([tint_weight * repeat_per_time(tint), weight_offset], dim=1)

        skin_logit = upsample_2x(self.skin_head(x).float()).unflatten(0, (2, -1)).sum(0)
        skin_gain = F.leaky_relu(SKIN_GAIN * skin_logit).tanh()  # a ReLU has no gradient at the initial zero
        arrival, unmatched_skin, feather = map(repeat_per_time, neckline)
        skin_front = (0.5 + NECKLINE_SLOPE * (style - arrival)).clamp(-2, 3)
        for front_weight, fraction in ((skin_front.clamp(0, 1), feather), (skin_front, unmatched_skin)):
            front_correction = F.pad(front_weight - style, (0, 0, 0, 0, 3, 0))
            correction = torch.lerp(correction, front_correction, skin_gain * fraction)
        return correction
