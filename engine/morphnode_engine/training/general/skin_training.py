"""The skin segmenter's training data and loss, and painted necklines for the generator."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.training.general.random_tensors import (
    make_centered_grid,
    sample_bernoulli,
    sample_noise,
    sample_uniform,
)
from morphnode_engine.training.general.views import CHIN, Label, ViewKind, ViewSet


def paint_necklines(views: ViewSet) -> tuple[Tensor, Tensor]:
    """Return the images and the labels, with random skin and cloth painted under most portraits' chins.

    Nearly all the portraits show a dark suit and a collar. The features still describe those, so the
    segmenter also learns to decide by color on the body, where the features confuse a chest with a shirt.
    """
    images, labels = views.images, views.labels.clone()
    x, y = make_centered_grid(images) + 0.5
    chin_x, chin_y = views.points[:, CHIN, :, None, None].split(1, dim=1)
    # A clip's frame has all of its points at zero, and a width of zero would make its pixels NaN.
    face_size = views.points.std(1).mean(1).clamp_min(1e-3)[:, None, None, None]
    is_painted = (views.kinds[:, None, None, None] == ViewKind.PORTRAIT) & sample_bernoulli(images, 0.8)
    body = is_painted * (y > chin_y) * (1 - labels[:, Label.BACKGROUND, None])

    exponent = sample_uniform(images, 1, 3)  # from a V-neck to a square one
    width, depth = face_size * sample_uniform(images, 1.5, 4), face_size * sample_uniform(images, 0, 7)
    boundary = chin_y + depth * (1 - ((x - chin_x) / width).abs() ** exponent)
    skin = ((boundary - y) * images.shape[-1] + 0.5).clamp(0, 1)

    face = labels[:, Label.SKIN, None]
    skin_color = (images * face).sum((2, 3), keepdim=True)[:, :3] / (face.sum((2, 3), keepdim=True) + 1)
    skin_color = skin_color * sample_uniform(images, 0.65, 1.6)
    gray = skin_color.mean(1, keepdim=True)
    skin_color = gray + (skin_color - gray) * (0.85 + 0.22 * sample_noise(images, 1, 8))
    tint = sample_uniform(images, -1, 1, channels=3) * torch.where(sample_bernoulli(images, 0.6), 0.03, 0.4)
    cloth_color = sample_uniform(images) ** 0.5 + tint
    shading = 1 + (0.05 + 0.08 * skin) * sample_noise(images, 1, 10)
    painted = (torch.lerp(cloth_color.expand_as(skin_color), skin_color, skin) * shading).clamp(0, 1)
    labels[:, Label.SKIN, None] = torch.lerp(face, skin, body)
    return torch.lerp(images, F.pad(painted, (0, 0, 0, 0, 0, 1), value=1.0), body), labels


def compute_skin_loss(compute_scores: Callable[..., tuple[Tensor, ...]], views: ViewSet) -> Tensor:
    """Return the cross-entropy on the labelled pixels, given `SkinSegmenter.compute_scores`."""
    images, labels = (F.avg_pool2d(maps, 2) for maps in paint_necklines(views))
    skin_logit, face_logit, similarity = compute_scores(images, views.features)
    skin, weight = labels[:, Label.SKIN, None], labels[:, Label.SKIN_WEIGHT, None]
    is_above_chin = make_centered_grid(images)[1] + 0.5 < views.points[:, CHIN, 1, None, None, None]
    face = skin * is_above_chin
    return (
        F.binary_cross_entropy_with_logits(skin_logit, skin, weight)
        + F.binary_cross_entropy_with_logits(face_logit, face, weight)
        + ((1 - similarity) * F.adaptive_avg_pool2d(face, similarity.shape[-1])).mean()
    )
