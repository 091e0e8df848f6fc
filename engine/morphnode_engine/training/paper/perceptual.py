"""The paper's three VGG losses, with each feature computed once and only as deep as it is needed."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from morphnode_engine.networks.vgg import Features, Vgg
from morphnode_engine.training.losses import (
    compute_endpoint_loss,
    compute_feature_distance,
    compute_perceptual_distance,
    compute_progress_loss,
    compute_transition_loss,
    compute_warp_loss,
)

TRANSITION_GROUPS = (4, 5)
WARP_GROUP = 5
ENDPOINT_GROUP_BY_AXES = {1: 4, 2: 3}
BLEND_GROUP = 3
BLEND_GROUP_CHANNELS = 256


class GeneratorResult(NamedTuple):
    """A step's generator losses, and equally large real and generated batches for the discriminators."""

    losses: dict[str, Tensor]
    real: Tensor
    generated: Tensor


@dataclass(frozen=True)
class SequenceBatch:
    """N pairs at K times. The inputs are (N, 4, S, S), other images (N, K, 4, S, S), and times (N, K)."""

    a: Tensor
    b: Tensor
    warped_a: Tensor
    warped_b: Tensor
    frames: Tensor
    content_times: Tensor
    style_times: Tensor


def compute_sequence_losses(
    vgg: Vgg, batch: SequenceBatch, axes: int, loss_names: Collection[str]
) -> dict[str, Tensor]:
    """Return those of the "transition", "warp" and "endpoint" losses that are in `loss_names`."""
    transition_groups = set(TRANSITION_GROUPS) if "transition" in loss_names else set()
    warp_groups = {WARP_GROUP} if "warp" in loss_names else set()
    endpoint_groups = {ENDPOINT_GROUP_BY_AXES[axes]} if "endpoint" in loss_names else set()

    def extract_features(groups: set[int], *sequences: Tensor) -> Features:
        images = torch.cat(sequences, dim=1)
        features = vgg(images.flatten(0, 1), groups) if groups else {}
        return {group: x.unflatten(0, images.shape[:2]) for group, x in features.items()}

    all_groups = transition_groups | warp_groups | endpoint_groups
    inputs = extract_features(all_groups, batch.a[:, None], batch.b[:, None])
    a, b = ({group: x[:, side] for group, x in inputs.items()} for side in (0, 1))
    frames = extract_features(transition_groups | endpoint_groups, batch.frames)
    fully_warped = extract_features(
        warp_groups | endpoint_groups, batch.warped_a[:, -1:], batch.warped_b[:, :1]
    )
    partly_warped = extract_features(endpoint_groups, batch.warped_a[:, 1:-1], batch.warped_b[:, 1:-1])

    losses = {}
    if transition_groups:
        deep_features = {group: frames[group] for group in TRANSITION_GROUPS}
        pair_distance = compute_perceptual_distance(a, b, TRANSITION_GROUPS)
        losses["transition"] = compute_transition_loss(deep_features, pair_distance, batch.content_times)
    for group in warp_groups:
        fully_warped_a, fully_warped_b = fully_warped[group].unbind(1)
        losses["warp"] = compute_warp_loss(fully_warped_a, fully_warped_b, a[group], b[group])
    for group in endpoint_groups:
        inner_a, inner_b = partly_warped[group].chunk(2, dim=1)
        last_a, first_b = fully_warped[group].chunk(2, dim=1)
        warped_a = _concatenate_frames(a[group][:, None], inner_a, last_a)
        warped_b = _concatenate_frames(first_b, inner_b, b[group][:, None])
        losses["endpoint"] = compute_endpoint_loss(frames[group], warped_a, warped_b, batch.style_times)
    return losses


def compute_frame_losses(
    vgg: Vgg, frames: Tensor, warped_a: Tensor, warped_b: Tensor, style: Tensor, loss_names: Collection[str]
) -> GeneratorResult:
    """Return the same three losses for single `frames` (N, 4, S, S) at `style` (N,), from `BLEND_GROUP`."""
    generated, a, b = vgg(torch.cat([frames, warped_a, warped_b]), {BLEND_GROUP})[BLEND_GROUP].chunk(3)
    losses = {
        "transition": compute_progress_loss(generated, a.detach(), b.detach(), style),
        "warp": compute_feature_distance(a, b).mean(),
        "endpoint": compute_endpoint_loss(generated, a.detach(), b.detach(), style),
    }
    # The nearer input differs from its frame only by the blend, so the discriminators learn to detect that.
    real = torch.where(style[:, None, None, None] < 0.5, a, b)
    enabled_losses = {name: loss for name, loss in losses.items() if name in loss_names}
    return GeneratorResult(enabled_losses, real, generated)


def _concatenate_frames(*sequences: Tensor) -> Tensor:
    """Concatenate along the frame axis and keep the channels-last layout, which a plain `cat` would lose."""
    return torch.cat([sequence.movedim(2, -1) for sequence in sequences], dim=1).movedim(-1, 2)
