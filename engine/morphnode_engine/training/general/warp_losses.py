"""The refiner's losses. Fields are halfway fields (N, 2, S, S) in canvas units."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.blocks import downsample_to
from morphnode_engine.networks.images import warp_images
from morphnode_engine.networks.vgg import Vgg
from morphnode_engine.training.general.augmentation import warp_to_halfway
from morphnode_engine.training.losses import compute_feature_distance

WARP_GROUPS = (2, 3)
MIN_JACOBIAN_DETERMINANT = 0.25
MIN_MASK_AREA = 0.002  # as a fraction of the canvas


def compute_known_field_loss(field: Tensor, true_offsets: Tensor, alphas: Tensor) -> Tensor:
    """Return the robust distance, in the source image, between the two points that `field` matches.

    `true_offsets` is from `make_warped_pairs`, and the pair batch `alphas` weights the pixels.
    """
    offsets = torch.cat([-field, field])
    source_a, source_b = (offsets + warp_images(true_offsets, offsets)).chunk(2)
    weight = warp_to_halfway(alphas, field.detach()).unflatten(0, (2, -1)).amax(0)
    # In percent of the canvas. The logarithm keeps large errors from dominating.
    error = torch.log1p(compute_charbonnier_norm(100 * (source_a - source_b), 0.05))
    return ((error * weight).mean((1, 2, 3)) / weight.mean((1, 2, 3)).clamp_min(0.02)).mean()


def compute_overlap_loss(field: Tensor, masks: Tensor, has_silhouette: Tensor) -> Tensor:
    """Return a soft `1 - IoU` of the pair batch `masks` on the halfway grid, averaged over five scales.

    The coarse scales give a gradient even where the masks do not overlap.
    """
    a, b = warp_to_halfway(masks, field).chunk(2)
    coverage = (a + b).detach() / 2
    difference = (a - b) * has_silhouette
    area = coverage.mean((1, 2, 3), keepdim=True).clamp_min(MIN_MASK_AREA)
    errors = []
    for scale in (1, 2, 4, 8, 16):
        # A thin line is faint at a coarse scale. Dividing by the density gives it a solid shape's gradient.
        density = F.avg_pool2d(coverage, scale).square().mean((1, 2, 3), keepdim=True) / area
        density = density.clamp_min(0.01)
        error = compute_charbonnier_norm(F.avg_pool2d(difference, scale) / density, 0.05)
        errors.append((error * density / area).mean())
    return torch.stack(errors).mean()


def compute_perceptual_warp_loss(vgg: Vgg, field: Tensor, pairs: Tensor) -> Tensor:
    """Return the paper's warp loss between the halfway images, on groups shallow enough to locate an edge."""
    features = vgg(warp_to_halfway(pairs, field), WARP_GROUPS)
    distances = [compute_feature_distance(*features[group].chunk(2)).mean() for group in WARP_GROUPS]
    return torch.stack(distances).mean()


def compute_anchor_loss(delta_field: Tensor, has_silhouette: Tensor) -> Tensor:
    """Penalize departure from the coarse fit, and more so in photographs, which have no silhouette."""
    return (compute_charbonnier_norm(delta_field, 0.004) * torch.where(has_silhouette, 2.0, 8.0)).mean()


def compute_bending_loss(delta_field: Tensor) -> Tensor:
    """Penalize second differences at two scales. The cost is linear, which allows a sharp local bend."""
    total = delta_field.new_zeros(())
    for size in (delta_field.shape[-1], delta_field.shape[-1] // 4):
        x = downsample_to(delta_field, size) * size**2 / 100
        for second_difference in (x.diff(2, 2), x.diff(2, 3), x.diff(1, 2).diff(1, 3)):
            total = total + compute_charbonnier_norm(second_difference, 0.03).mean()
    return total / 2


def compute_foldover_loss(field: Tensor) -> Tensor:
    """Penalize a Jacobian determinant below `MIN_JACOBIAN_DETERMINANT` in the warp to A or to B."""
    size = field.shape[-1]
    gradient_x = field.diff(1, 3)[:, :, 1:] * size
    gradient_y = field.diff(1, 2)[..., 1:] * size
    trace = gradient_x[:, 0] + gradient_y[:, 1]
    determinant = gradient_x[:, 0] * gradient_y[:, 1] - gradient_x[:, 1] * gradient_y[:, 0]
    smaller_determinant = 1 - trace.abs() + determinant  # the minimum of det(I + J) and det(I - J)
    return F.relu(MIN_JACOBIAN_DETERMINANT - smaller_determinant).square().mean() / MIN_JACOBIAN_DETERMINANT


def compute_charbonnier_norm(vectors: Tensor, epsilon: float) -> Tensor:
    """Return a smooth L2 norm over the channels, which is zero at zero."""
    return (vectors.square().sum(1, keepdim=True) + epsilon**2).sqrt() - epsilon
