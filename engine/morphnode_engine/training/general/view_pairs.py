"""Pairs of views, with the correspondences that are known or estimated between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from morphnode_engine.networks.images import warp_images
from morphnode_engine.training.general.random_tensors import (
    make_centered_grid,
    sample_log_uniform,
    sample_noise,
)
from morphnode_engine.training.general.views import STORED_SIZE, Label, ViewKind, ViewSet
from morphnode_engine.training.hardware import Hardware

FIELD_SIZE = STORED_SIZE // 2
# A face's partner is the most similarly framed and posed of this many.
PARTNER_CANDIDATE_COUNT = 8
SOFTMAX_TEMPERATURE = 0.03


class Correspondences(NamedTuple):
    """K points of each of N pairs: in A and in B, (N, K, 2) in canvas units, and their weights (N, K)."""

    in_a: Tensor
    in_b: Tensor
    weights: Tensor

    def sample_at_midpoints(self, maps: Tensor) -> Tensor:
        """Return (N, K, C) values of `maps` (N, C, s, s), which are on the halfway grid."""
        return sample_points(maps, (self.in_a + self.in_b) / 2)

    def compute_residuals(self, field: Tensor) -> Tensor:
        """Return the (N, K, 2) transfer errors of a halfway `field` (N, 2, s, s), in canvas units."""
        return 2 * self.sample_at_midpoints(field) - (self.in_b - self.in_a)


@dataclass(frozen=True)
class ViewPairs:
    views: ViewSet
    """A pair batch."""
    known: Correspondences
    """From landmarks or a known warp. The weights are zero for any other pair."""
    estimated: Correspondences
    """From the backbone's features, to about half a patch."""
    initial_field: Tensor
    """(N, 2, FIELD_SIZE, FIELD_SIZE). It imitates the solver's coarse fit."""
    middle_images: Tensor
    """(N, 4, S, S): the true frame between two frames of a clip, and arbitrary for any other pair."""

    @property
    def visibility(self) -> Tensor:
        return self.get_label(Label.VISIBILITY)

    def get_label(self, label: Label) -> Tensor:
        """Return one label map at the field's size, as a pair batch (2N, 1, s, s)."""
        return F.avg_pool2d(self.views.labels[:, label, None], 2)

    def get_matcher_inputs(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.views.images, self.visibility, self.views.features, self.initial_field

    def has_kind(self, kind: ViewKind) -> Tensor:
        """Return whether each pair's A is of `kind`, as (N, 1, 1, 1)."""
        return self.views.kinds.chunk(2)[0][:, None, None, None] == kind


def sample_view_pairs(
    views: ViewSet, rng: np.random.Generator, count: int, hardware: Hardware, kinds: tuple[ViewKind, ...]
) -> ViewPairs:
    """Return `count` pairs whose A is of one of `kinds`."""
    indices_a = rng.choice(torch.cat([views.find_indices(kind) for kind in kinds]).numpy(), count)
    indices_b = [_select_partner(views, int(index), rng) for index in indices_a]
    return load_view_pairs(views, torch.from_numpy(indices_a), torch.tensor(indices_b), hardware)


@torch.no_grad()
def load_view_pairs(views: ViewSet, indices_a: Tensor, indices_b: Tensor, hardware: Hardware) -> ViewPairs:
    batch = views.select_views(torch.cat([indices_a, indices_b]), hardware)
    is_inside = ((batch.points > 0) & (batch.points < 1)).all(-1)
    visibility = sample_points(batch.labels[:, Label.VISIBILITY, None], batch.points)[..., 0] * is_inside
    has_points = batch.kinds.chunk(2)[0][:, None] <= ViewKind.FIRST_WARP
    points_a, points_b = batch.points.chunk(2)
    known = Correspondences(points_a, points_b, visibility.unflatten(0, (2, -1)).prod(0) * has_points)

    zero_field = batch.images.new_zeros(len(indices_a), 2, FIELD_SIZE, FIELD_SIZE)
    field = torch.where(
        has_points[..., None, None],
        fit_affine_field(known, zero_field),
        fit_affine_field(estimate_correspondences(batch.features, zero_field, radius=0.3), zero_field),
    )
    noise = sample_noise(field, 2, 3) + 0.6 * sample_noise(field, 2, 6)
    return ViewPairs(
        batch,
        known,
        estimate_correspondences(batch.features, field, radius=0.1),
        field + noise * sample_log_uniform(field, 0.002, 0.02),
        hardware.to_device(views.images[(indices_a + indices_b) // 2]) / 255,
    )


def sample_points(maps: Tensor, points: Tensor) -> Tensor:
    """Sample `maps` (N, C, s, s) at `points` (N, K, 2) in canvas units, giving (N, K, C)."""
    margin = 0.5 / maps.shape[-1]
    grid = 2 * points[:, None].clamp(margin, 1 - margin) - 1
    return F.grid_sample(maps, grid, align_corners=False)[:, :, 0].transpose(1, 2)


def fit_affine_field(correspondences: Correspondences, template: Tensor) -> Tensor:
    """Return the least-squares affine halfway field, with the shape of `template` (N, 2, s, s)."""
    in_a, in_b, weights = correspondences
    terms = F.pad((in_a + in_b) / 2 - 0.5, (0, 1), value=1.0)
    weighted = (terms * weights[..., None]).transpose(1, 2)
    ridge = 1e-4 * torch.eye(3, device=terms.device)
    coefficients = torch.linalg.solve(weighted @ terms + ridge, weighted @ (in_b - in_a) / 2)
    grid = F.pad(make_centered_grid(template), (0, 0, 0, 0, 0, 1), value=1.0)
    return torch.einsum("nkc,khw->nchw", coefficients, grid)


def estimate_correspondences(features: Tensor, field: Tensor, radius: float) -> Correspondences:
    """Match a pair batch of `features` (2N, C, P, P) by a dual softmax, within about `radius` of `field`."""
    field = F.avg_pool2d(field, field.shape[-1] // features.shape[-1])
    offsets = torch.cat([-field, field])
    a, b = F.normalize(warp_images(features, offsets)).flatten(2).chunk(2)
    grid = make_centered_grid(field) + 0.5
    points_a, points_b = (grid + offsets).flatten(2).transpose(1, 2).chunk(2)
    centers = grid.flatten(1).T
    logits = a.transpose(1, 2) @ b / SOFTMAX_TEMPERATURE - 0.5 * (torch.cdist(centers, centers) / radius) ** 2
    logits = logits.maximum(logits.amax((1, 2), keepdim=True) - 30)  # smaller terms would be slow subnormals
    probability = (logits.softmax(1) * logits.softmax(2)).sqrt()
    mass = probability.sum(2)
    matches = probability @ points_b / mass[..., None]
    variance = (probability @ points_b.square()).sum(2) / mass - matches.square().sum(2)
    is_inside = ((points_a > 0) & (points_a < 1) & (matches > 0) & (matches < 1)).all(2)
    return Correspondences(points_a, matches, mass * is_inside / (1 + variance * features.shape[-1] ** 2))


def _select_partner(views: ViewSet, index: int, rng: np.random.Generator) -> int:
    kind = views.kinds[index]
    if kind == ViewKind.FIRST_WARP:
        return index + 1
    if kind == ViewKind.FIRST_FRAME:
        return index + 2
    if kind == ViewKind.SECOND_WARP:  # an unlabelled pair, of images with nearby names
        others = views.find_indices(ViewKind.SECOND_WARP)
        distances = (others - index).abs() + 4 * torch.from_numpy(rng.random(len(others)))
        return int(others[distances.masked_fill(others == index, torch.inf).argmin()])
    # Only two portraits both have labels outside the face.
    others = (
        views.kinds == kind if kind == ViewKind.PORTRAIT else views.kinds <= ViewKind.PORTRAIT
    ).nonzero()
    candidates = torch.from_numpy(rng.choice(others[others != index].numpy(), PARTNER_CANDIDATE_COUNT))
    differences = views.points[candidates] - views.points[index]
    return int(candidates[differences.var(1).sum(1).argmin()])
