"""The generator's losses, on the halfway grid. A batch of frames holds N pairs at K times, flattened."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode.frame.pixels import blend_images, compute_linear_to_sqrt_gain, decode_sqrt, encode_sqrt
from morphnode_engine.networks.blocks import compute_gradients, compute_local_contrast, downsample_to
from morphnode_engine.networks.color import decode_srgb, encode_srgb
from morphnode_engine.networks.neckline import NECKLINE_SLOPE, compute_neckline
from morphnode_engine.networks.operations import TORCH_OPS
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.general.arrival import FRONT_SLOPE, compute_arrival_times
from morphnode_engine.training.general.augmentation import SceneBatch, composite_over
from morphnode_engine.training.losses import (
    compute_endpoint_loss,
    compute_perceptual_distance,
    compute_transition_loss,
)
from morphnode_engine.training.paper.perceptual import ENDPOINT_GROUP_BY_AXES, TRANSITION_GROUPS

# The blend weight is trained this far past 0 and 1, so that it stays saturated between two stored times.
WEIGHT_MARGIN = 0.3


def render_blend(a: Tensor, b: Tensor, correction: Tensor, style: Tensor) -> Tensor:
    """Blend network images (N, 4, S, S) by the frame formula, with the generator's `correction`."""
    a, b = _to_sqrt_encoding(a), _to_sqrt_encoding(b)
    color_residual = correction[:, :3] * compute_linear_to_sqrt_gain(TORCH_OPS, a, b)
    blend_map = TORCH_OPS.join(color_residual, style + correction[:, 3:])
    return _from_sqrt_encoding(blend_images(TORCH_OPS, a, b, blend_map, bounded=True))


def _to_sqrt_encoding(images: Tensor) -> Tensor:
    return encode_sqrt(TORCH_OPS, decode_srgb(images))


def _from_sqrt_encoding(encoded: Tensor) -> Tensor:
    return encode_srgb(decode_sqrt(TORCH_OPS, encoded))


def compute_blend_losses(
    scenes: SceneBatch, skin: Tensor, frames: Tensor, weight_offset: Tensor, style: Tensor
) -> dict[str, Tensor]:
    """Return the pixel losses, keyed as in `GeneralWeights`, for N halfway `scenes` at K rising times.

    `skin` is (2N, 1, S, S), `frames` (N * K, 4, S, S), `weight_offset` (N * K, 1, S, S), and `style`
    (N * K, 1, 1, 1).
    """
    time_count = len(frames) // len(scenes.has_silhouette)

    def repeat_per_time(x: Tensor) -> Tensor:
        return x.repeat_interleave(time_count, dim=0)

    def lerp_pairs(pairs: Tensor, weight: Tensor) -> Tensor:
        a, b = pairs.chunk(2)
        return torch.lerp(repeat_per_time(a), repeat_per_time(b), weight)

    with torch.no_grad():
        arrival, unmatched = map(repeat_per_time, compute_arrival_times(scenes.subjects[:, 3:]))
        # A photograph's unmatched parts are where only one side shows skin.
        subject_a, subject_b = scenes.subjects.chunk(2)
        neckline = compute_neckline(subject_a, subject_b, skin)
        has_silhouette = repeat_per_time(scenes.has_silhouette)
        arrival = torch.where(has_silhouette, arrival, repeat_per_time(neckline.arrival))
        unmatched = torch.where(has_silhouette, unmatched, repeat_per_time(neckline.unmatched))
        slope = torch.where(has_silhouette, FRONT_SLOPE, NECKLINE_SLOPE)
        front = (0.5 + slope * (style - arrival)).clamp(-WEIGHT_MARGIN, 1 + WEIGHT_MARGIN)
        front_fraction = (2 * unmatched).clamp(max=1).maximum(repeat_per_time(neckline.feather))
        target_weight = torch.lerp(style.expand_as(front), front.clamp(0, 1), front_fraction)
        target_subjects = lerp_pairs(_to_sqrt_encoding(scenes.subjects), target_weight)
        target_backgrounds = lerp_pairs(_to_sqrt_encoding(scenes.backgrounds), style)
        target = _from_sqrt_encoding(composite_over(target_subjects, target_backgrounds))
        matched = 1 - F.max_pool2d(unmatched, 7, 1, 3).maximum(repeat_per_time(neckline.feather))
        images = scenes.composite_layers()
        target_contrast = lerp_pairs(compute_local_contrast(images, 2), style)
        fine_contrast = compute_local_contrast(images, 0.7).unflatten(0, (2, -1)).amax(0)
        flatness = F.relu(1 - repeat_per_time(fine_contrast) / 0.015)

    raw_weight = style + weight_offset
    weight = raw_weight.clamp(0, 1)
    is_below_margin = (front <= -WEIGHT_MARGIN) & (raw_weight < front)
    is_above_margin = (front >= 1 + WEIGHT_MARGIN) & (raw_weight > front)
    front_error = F.smooth_l1_loss(raw_weight, front, reduction="none", beta=0.2)
    front_error = front_error * ~(is_below_margin | is_above_margin)
    low_frequency_error = downsample_to(frames - target, frames.shape[-1] // 4)
    weight_steps = weight.unflatten(0, (-1, time_count)).diff(dim=1)
    roughness = sum(gradient.square() for gradient in compute_gradients(weight))
    return {
        # A soft front minimizes the error when its position is uncertain, so transparency costs extra.
        "growth": _compute_weighted_mean(
            front_error + 2 * weight * (1 - weight), unmatched * repeat_per_time(scenes.has_same_background)
        ),
        "solid": _compute_weighted_mean((frames - target).abs().sum(1, keepdim=True), unmatched),
        "contrast": (F.relu(target_contrast - compute_local_contrast(frames, 2)) * matched).mean(),
        "colour": (low_frequency_error.square().sum(1) + 1e-4).sqrt().mean() - 1e-2,
        "halo": ((frames - target).abs().sum(1, keepdim=True) * flatness * (1 - unmatched)).mean(),
        # The weight should stay near the style time, be smooth in space, and be monotonic in time.
        "calm": ((0.02 * weight_offset.square() + 4 * roughness) * matched).mean()
        + 5 * F.relu(-weight_steps).mean(),
    }


def compute_perceptual_losses(vgg: Vgg, pairs: Tensor, frames: Tensor, style: Tensor) -> dict[str, Tensor]:
    """Return the paper's transition and endpoint losses for a halfway pair batch and `style` times (N, K).

    Content does not move on the halfway grid, so both losses follow the style time.
    """
    endpoint_group = ENDPOINT_GROUP_BY_AXES[2]
    groups = (endpoint_group, *TRANSITION_GROUPS)
    pair_features = vgg(pairs, groups)
    a, b = ({group: x.chunk(2)[side] for group, x in pair_features.items()} for side in (0, 1))
    inner = {group: x.unflatten(0, style.shape) for group, x in vgg(frames, groups).items()}
    sequence = {
        group: torch.cat([a[group][:, None], inner[group], b[group][:, None]], dim=1)
        for group in TRANSITION_GROUPS
    }
    times = F.pad(F.pad(style, (1, 0)), (0, 1), value=1.0)
    endpoint_a, endpoint_b = (features[endpoint_group][:, None] for features in (a, b))
    return {
        "transition": compute_transition_loss(sequence, compute_perceptual_distance(a, b, sequence), times),
        "endpoint": compute_endpoint_loss(inner[endpoint_group], endpoint_a, endpoint_b, style),
    }


def _compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Normalize `weight` for each image, so that thin parts count about as much as large ones."""
    return ((values * weight).mean((1, 2, 3)) / (weight.mean((1, 2, 3)) + 0.02)).mean()
