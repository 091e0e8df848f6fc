"""The paper's losses and their variants. A sequence's features are (N, K, C, h, w), and its times (N, K).

N is the number of pairs, and K the number of frames in each sequence.
"""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.stn import apply_partial_warps
from morphnode_engine.networks.vgg import Features


def compute_feature_distance(x: Tensor, y: Tensor) -> Tensor:
    """Return the squared distance between feature vectors, averaged over space: (..., C, h, w) to (...)."""
    difference = x - y
    return (difference * difference).mean((-3, -2, -1)) * x.shape[-3]


def compute_perceptual_distance(x: Features, y: Features, groups: Iterable[int]) -> Tensor:
    """Return the paper's perceptual similarity (PS): the feature distance summed over layer `groups`."""
    return torch.stack([compute_feature_distance(x[group], y[group]) for group in groups]).sum(0)


def compute_adversarial_loss(scores: Sequence[Tensor], real: bool) -> Tensor:
    """Return the least-squares GAN loss against the label `real`, summed over the discriminators."""
    return torch.stack([(score - float(real)).square().mean() for score in scores]).sum()


def compute_discriminator_loss(scores: Sequence[Tensor]) -> Tensor:
    """Return the loss for `scores` on a batch of real images followed by as many generated frames."""
    real_scores, generated_scores = zip(*(score.chunk(2) for score in scores), strict=True)
    real_loss = compute_adversarial_loss(real_scores, real=True)
    return real_loss + compute_adversarial_loss(generated_scores, real=False)


def compute_transition_loss(frames: Features, pair_distance: Tensor, times: Tensor) -> Tensor:
    """Return the worst squared error between a step's distance and its fraction of `pair_distance` (N,).

    It is summed for adjacent frames and for frames two apart, and uses every group in `frames`.
    """
    worst_errors = []
    for stride in (1, 2):
        later = {group: features[:, stride:] for group, features in frames.items()}
        earlier = {group: features[:, :-stride] for group, features in frames.items()}
        expected = (times[:, stride:] - times[:, :-stride]) * pair_distance[:, None]
        error = compute_perceptual_distance(later, earlier, frames) - expected
        worst_errors.append(error.square().amax(1).mean())
    return worst_errors[0] + worst_errors[1]


def compute_reconstruction_loss(first_frame: Tensor, last_frame: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return the mean of the two end frames' L1 errors, with pixels scaled to -1..1."""
    # Doubling the range cancels the mean's factor of a half.
    return F.l1_loss(first_frame, a) + F.l1_loss(last_frame, b)


def compute_warp_loss(warped_a: Tensor, warped_b: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return the mean feature distance from each fully warped input to the other input."""
    return (compute_feature_distance(warped_a, b).mean() + compute_feature_distance(warped_b, a).mean()) / 2


def compute_identity_loss(grids: Tensor) -> Tensor:
    """Return each grid's mean squared offset in -1..1 coordinates, summed over the two directions."""
    return 2 * (2 * grids).square().mean()


def compute_endpoint_loss(frames: Tensor, warped_a: Tensor, warped_b: Tensor, times: Tensor) -> Tensor:
    """Return each frame's feature distance to its two warped inputs, weighted by its time."""
    distance_a = compute_feature_distance(frames, warped_a)
    distance_b = compute_feature_distance(frames, warped_b)
    return torch.lerp(distance_a, distance_b, times).mean()


def compute_subject_mask(images: Tensor) -> Tensor:
    """Return a soft (N, 1, H, W) mask: alpha for a cut-out, and the non-white pixels of an opaque image."""
    alpha = images[:, 3:]
    non_white = (8 * (1 - images[:, :3].mean(1, keepdim=True))).clamp(max=1)
    return torch.where(alpha.amin((2, 3), keepdim=True) < 0.5, alpha, non_white)


def compute_silhouette_loss(mask_a: Tensor, mask_b: Tensor, field: Tensor) -> Tensor:
    """Return the squared difference of two masks warped to times 0, 0.5 and 1, summed over four scales.

    The coarse scales give a gradient even where the masks do not overlap.
    """
    times = torch.linspace(0, 1, 3, device=field.device).expand(len(field), -1)
    warped_a, warped_b = apply_partial_warps(mask_a, mask_b, field, times)
    difference = warped_a - warped_b
    return torch.stack([F.avg_pool2d(difference, scale).square().mean() for scale in (1, 2, 4, 8)]).sum()


def compute_progress_loss(frames: Tensor, warped_a: Tensor, warped_b: Tensor, times: Tensor) -> Tensor:
    """Return the squared error between `times` and each frame's position from A's features to B's."""
    pair_distance = compute_feature_distance(warped_a, warped_b)
    projection = compute_feature_distance(frames, warped_a) - compute_feature_distance(frames, warped_b)
    return ((projection - (2 * times - 1) * pair_distance) / (2 * pair_distance + 1e-2)).square().mean()
