"""The STN's networks alone, on faces that training holds out. Usage: python benchmarks/matcher.py OPEN CACHE

OPEN is the training data of docs/model-card.md. CACHE is a file for the views' features, written if missing.
"""

import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch

from morphnode_engine.training.general import GeneralConfig, GeneralRecipe
from morphnode_engine.training.general.open_data import generate_open_views, measure_pupil_distance
from morphnode_engine.training.general.view_pairs import sample_view_pairs
from morphnode_engine.training.general.views import (
    VIEW_GRID_SIZE,
    Label,
    ViewKind,
    ViewSet,
    read_views,
    write_views,
)
from morphnode_engine.training.general.weights import load_weights
from morphnode_engine.training.hardware import Hardware

PAIR_COUNT = 48
MIN_PUPIL_PATCHES = 2.8  # as in the solver's zoomed crops


@torch.no_grad()
def main(open_directory: Path, cache_path: Path) -> None:
    hardware = Hardware(torch.device("cpu"))
    if not cache_path.exists():
        write_views(cache_path, generate_open_views(open_directory, held_out=True), hardware)
    views = read_views(cache_path)
    networks = GeneralRecipe(GeneralConfig(preset="general")).averaged
    load_weights(networks, "shipped")

    is_zoomed = (
        torch.tensor(measure_pupil_distance(views.points.numpy())) * VIEW_GRID_SIZE > MIN_PUPIL_PATCHES
    )
    skin = views.labels[:, Label.SKIN].float()
    lightness = (views.images[:, :3].float().mean(1) * skin).sum((1, 2)) / skin.sum((1, 2))
    faces = ((views.kinds == ViewKind.FACE) & is_zoomed).nonzero()[:, 0]
    thirds = faces[lightness[faces].argsort()].tensor_split(3)
    groups = dict(zip(("darkest third", "middle third", "lightest third"), thirds, strict=True))
    groups["portraits"] = ((views.kinds == ViewKind.PORTRAIT) & is_zoomed).nonzero()[:, 0]

    print("| Faces | Count | Initial | Refiner | Matcher |\n|---|--:|--:|--:|--:|")
    for name, indices in groups.items():
        torch.manual_seed(0)
        group = ViewSet(*(getattr(views, field.name)[indices] for field in fields(views)))
        kinds = (ViewKind.FACE, ViewKind.PORTRAIT)
        pairs = sample_view_pairs(group, np.random.default_rng(0), PAIR_COUNT, hardware, kinds)
        candidates = (
            pairs.initial_field,
            networks["refiner"](*pairs.views.images.chunk(2), pairs.initial_field),
            networks["matcher"](*pairs.get_matcher_inputs())[0],
        )
        pupil_distances = measure_pupil_distance(pairs.known.in_b.numpy())[:, None]
        errors = (pairs.known.compute_residuals(field).norm(dim=-1).numpy() for field in candidates)
        means = (np.average(error / pupil_distances, weights=pairs.known.weights.numpy()) for error in errors)
        print(f"| {name} | {len(indices)} | {' | '.join(f'{100 * mean:.1f}' for mean in means)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
