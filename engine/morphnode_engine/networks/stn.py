"""The paper's STN: a coarse free-form deformation grid in each direction, and the partial warps by it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morphnode_engine.networks.images import warp_images

GRID_SIZE = 5


class GridStn(nn.Module):
    basis: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        feature_size = ((size - 6) // 2 - 4) // 2
        self.blocks = nn.Sequential(
            nn.Conv2d(8, 12, 7), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(12, 24, 5), nn.MaxPool2d(2), nn.ReLU()
        )
        self.dense = nn.Linear(24 * feature_size * feature_size, 200)
        self.head = nn.Linear(200, 2 * GRID_SIZE * GRID_SIZE)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)  # the identity warp
        basis = F.interpolate(torch.eye(GRID_SIZE)[None], size=size, mode="linear", align_corners=True)[0]
        self.register_buffer("basis", basis, persistent=False)  # (GRID_SIZE, size): bilinear upsampling

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Map images (N, 4, S, S) to grid offsets (N, 4, 5, 5) in canvas units: A's x, y, then B's."""
        a, b = _zero_background(a), _zero_background(b)
        both_orders = torch.cat([torch.cat([a, b], 1), torch.cat([b, a], 1)])
        features = self.blocks(both_orders.contiguous(memory_format=torch.channels_last))
        hidden = F.relu(self.dense(features.flatten(1)))
        return torch.cat(self.head(hidden).unflatten(1, (2, GRID_SIZE, GRID_SIZE)).chunk(2), dim=1)

    def upsample_grids(self, grids: Tensor) -> Tensor:
        """Interpolate `grids` (N, 4, 5, 5) to a dense field (N, 4, S, S)."""
        return self.basis.T @ grids @ self.basis


def _zero_background(images: Tensor) -> Tensor:
    """Map both white and transparent pixels to zero, so that the dense layer sees only the subjects."""
    color, alpha = images[:, :3], images[:, 3:]
    return torch.cat([alpha - color, alpha - color.amin(1, keepdim=True)], 1)


def apply_partial_warps(a: Tensor, b: Tensor, field: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """Warp N pairs by `field` (N, 4, S, S) to the content `times` (N, K): two (N * K, C, S, S) batches."""
    t = times[:, :, None, None, None]

    def warp_copies(images: Tensor, offsets: Tensor) -> Tensor:
        copies = images[:, None].expand(-1, times.shape[1], -1, -1, -1)
        return warp_images(copies.flatten(0, 1), offsets.flatten(0, 1))

    return warp_copies(a, t * field[:, None, :2]), warp_copies(b, (1 - t) * field[:, None, 2:])
