"""The foreground prior: a small head that tells from DINOv2's outputs which patches belong to the subject."""

import torch
from torch import Tensor, nn

from morphnode.solve.features.image_features import PATCH_GRID_SIZE

DESCRIPTOR_CHANNELS = 384
SEMANTIC_CHANNELS = 8
HIDDEN_CHANNELS = 24
AFFINITY_TEMPERATURE = 0.1
# The random walk's state after each of these step counts is a cue.
WALK_LENGTHS = (1, 4, 16)
SEED_COUNT = 5
CUE_CHANNELS = SEED_COUNT * (2 + len(WALK_LENGTHS))


class ForegroundPrior(nn.Module):
    """Most of its inputs are class-agnostic cues, so it also finds kinds of subject that it never saw."""

    border_seeds: Tensor

    def __init__(self) -> None:
        super().__init__()
        borders = torch.zeros(PATCH_GRID_SIZE, PATCH_GRID_SIZE, 3)
        borders[0, :, 0] = borders[:, 0, 1] = borders[:, -1, 1] = borders[-1, :, 2] = 1
        self.register_buffer("border_seeds", borders.flatten(0, 1), persistent=False)
        self.semantic = nn.Sequential(nn.Dropout(0.3), nn.Linear(DESCRIPTOR_CHANNELS, SEMANTIC_CHANNELS))
        self.stem = nn.Conv2d(SEMANTIC_CHANNELS + CUE_CHANNELS, HIDDEN_CHANNELS, 1)
        self.blocks = nn.ModuleList(
            nn.Conv2d(HIDDEN_CHANNELS, HIDDEN_CHANNELS, 3, padding=dilation, dilation=dilation)
            for dilation in (1, 2, 4)
        )
        self.output = nn.Conv2d(HIDDEN_CHANNELS, 1, 1)

    def forward(self, descriptors: Tensor, saliency: Tensor) -> Tensor:
        """Map `descriptors` (N, P * P, C) and `saliency` (N, P * P) to the probability (N, P, P)."""
        return self.predict_logits(descriptors, self.compute_cues(descriptors, saliency)).sigmoid()

    def compute_cues(self, descriptors: Tensor, saliency: Tensor) -> Tensor:
        """Return (N, P * P, CUE_CHANNELS): how each patch relates to the salient ones and to each border.

        No weight enters the cues, so training computes them once for each sample.
        """
        attention = (saliency[..., None] * PATCH_GRID_SIZE**2).clamp(max=4)
        borders = self.border_seeds.expand(len(descriptors), -1, -1)
        seeds = torch.cat([attention, attention**3, borders], dim=-1)
        state = seeds = seeds / seeds.mean(1, keepdim=True)
        transition = (descriptors @ descriptors.mT / AFFINITY_TEMPERATURE).softmax(-1)
        states = [state]
        for step in range(1, max(WALK_LENGTHS) + 1):
            state = transition @ state
            if step in WALK_LENGTHS:
                states.append(state)
        centered = descriptors - descriptors.mean(1, keepdim=True)
        prototypes = nn.functional.normalize(centered.mT @ seeds, dim=1, eps=1e-3)
        return torch.cat([(torch.cat(states, dim=-1) + 0.1).log(), 4 * centered @ prototypes], dim=-1)

    def predict_logits(self, descriptors: Tensor, cues: Tensor) -> Tensor:
        """Return the (N, P, P) logits."""
        x = torch.cat([self.semantic(descriptors) * DESCRIPTOR_CHANNELS**0.5, cues], dim=-1)
        x = self.stem(x.mT.unflatten(2, (PATCH_GRID_SIZE, PATCH_GRID_SIZE)))
        for block in self.blocks:
            x = x + block(x.relu())
        return self.output(x.relu())[:, 0]
