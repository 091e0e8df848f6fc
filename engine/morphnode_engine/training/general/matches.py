"""Pairs of dataset images with their coarse fields, which are fitted once a run and cached."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from torch import Tensor

from morphnode.core.atomic import atomic_path
from morphnode.solve.alignment.coarse import evaluate_spline, fit_coarse_field
from morphnode.solve.features.image_features import PATCH_GRID_SIZE, PatchFeatures
from morphnode.solve.features.proxy import PROXY_SIZE
from morphnode.solve.features.subject import SubjectCues
from morphnode_engine.networks.backbone import Backbone
from morphnode_engine.training.recipe import TrainingContext

CACHE_FILE = "matches.safetensors"
CHUNK_SIZE = 64  # images whose features are in memory at once; pairs are formed within a chunk
PAIRS_PER_IMAGE = 3
PREVIEW_PAIR_COUNT = 16
BACKBONE_BATCH_SIZE = 8


@dataclass(frozen=True)
class Matches:
    pairs: NDArray[np.int64]
    """(P, 2) image indices: `train_count` training pairs, then the preview pairs."""
    control_points: NDArray[np.float16]
    """The spline of each pair's halfway field."""
    train_count: int

    def sample_rows(self, rng: np.random.Generator, count: int) -> NDArray[np.int64]:
        """Return `count` training rows of `pairs`, sampled with replacement."""
        return rng.integers(self.train_count, size=count)

    def find_rows(self, indices_a: list[int], indices_b: list[int]) -> NDArray[np.int64]:
        pairs = zip(indices_a, indices_b, strict=True)
        return np.array([(self.pairs == pair).all(axis=1).argmax() for pair in pairs])

    def evaluate_fields(self, rows: NDArray[np.int64], size: int) -> Tensor:
        """Return the halfway fields (N, 2, size, size) of `rows`, in canvas units."""
        fields = [evaluate_spline(points.astype(np.float32), size) for points in self.control_points[rows]]
        return torch.from_numpy(np.stack(fields)).permute(0, 3, 1, 2)


def load_matches(context: TrainingContext, max_images: int, seed: int) -> Matches:
    """Read the run's cached matches. If there are none, the main process computes them first."""
    path = context.run_directory / CACHE_FILE
    if context.hardware.is_main and not path.exists():
        with atomic_path(path) as staged_path:
            save_file(_compute_matches(context, max_images, np.random.default_rng(seed)), staged_path)
    context.hardware.wait_for_processes()
    arrays = load_file(path)
    return Matches(arrays["pairs"], arrays["controls"], int(arrays["trained"][0]))


def _compute_matches(
    context: TrainingContext, max_images: int, rng: np.random.Generator
) -> dict[str, NDArray[Any]]:
    train_indices = context.dataset.train_indices
    selected = rng.choice(train_indices, min(max_images, len(train_indices)), replace=False)
    context.report_message(f"Matching pairs among {len(selected)} images")
    # Images with adjacent names tend to be similar. Moving half of them far gives dissimilar pairs too.
    jitter = rng.normal(size=len(selected)) * rng.choice([1, 100], len(selected))
    order = selected[np.argsort(selected + jitter)]
    chunks = [
        [
            (a, b)
            for stride in range(1, PAIRS_PER_IMAGE + 1)
            for a, b in zip(indices, indices[stride:], strict=False)
        ]
        for indices in np.array_split(order, -(-len(order) // CHUNK_SIZE))
    ]
    train_count = sum(map(len, chunks))
    chunks.append(list(zip(*context.dataset.get_preview_pairs(PREVIEW_PAIR_COUNT), strict=True)))

    backbone = Backbone().to(context.hardware.device)
    control_points = []
    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        for pairs in chunks:
            features = _extract_features(backbone, context, sorted({i for pair in pairs for i in pair}))
            features_a = [features[a] for a, _ in pairs]
            features_b = [features[b] for _, b in pairs]
            fits = executor.map(fit_coarse_field, features_a, features_b)
            control_points += [fit.control_points for fit in fits]
    return {
        "pairs": np.concatenate(chunks, dtype=np.int64),
        "controls": np.stack(control_points).astype(np.float16),
        "trained": np.array([train_count]),
    }


@torch.no_grad()
def _extract_features(
    backbone: Backbone, context: TrainingContext, indices: list[int]
) -> dict[int, PatchFeatures]:
    features_by_index: dict[int, PatchFeatures] = {}
    for start in range(0, len(indices), BACKBONE_BATCH_SIZE):
        batch_indices = indices[start : start + BACKBONE_BATCH_SIZE]
        images = context.hardware.to_device(context.dataset.read_images(batch_indices))
        images = F.interpolate(images, PROXY_SIZE, mode="bilinear")
        with context.hardware.autocast():
            features, saliencies = (output.float().cpu().numpy() for output in backbone(images))
        saliencies = saliencies.reshape(-1, PATCH_GRID_SIZE, PATCH_GRID_SIZE, 1)
        weights = (SubjectCues(None, saliency=saliency).patch_weights for saliency in saliencies)
        features_by_index |= dict(zip(batch_indices, map(PatchFeatures, features, weights), strict=True))
    return features_by_index
