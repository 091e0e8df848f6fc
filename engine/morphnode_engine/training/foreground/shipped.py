"""Training the foreground prior from scratch, on composites of the open data."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor

from morphnode.core.atomic import atomic_path
from morphnode.solve.features.image_features import PATCH_GRID_SIZE
from morphnode_engine.networks.backbone import Backbone
from morphnode_engine.training.config import scale_count
from morphnode_engine.training.foreground.fit import STEP_COUNT, Samples, fit_prior
from morphnode_engine.training.foreground.open_composites import OpenCompositeGenerator
from morphnode_engine.training.foreground.sources import convert_to_tensor, prepare_sources

SAMPLE_COUNT = 600


def train_foreground_prior(open_directory: Path, run_directory: Path, scale: float = 1) -> Path:
    """Train on the images of `open_directory`, and return the weights file in `run_directory`.

    The labels and the backbone's outputs are cached there, so a second call only repeats the fit.
    `scale` multiplies the numbers of images and of steps.
    """
    samples_path = run_directory / "samples.safetensors"
    if not samples_path.exists():
        sources = prepare_sources(open_directory, run_directory / "sources", scale)
        generator = OpenCompositeGenerator(sources, seed=0)
        images = [generator.generate_sample() for _ in range(scale_count(SAMPLE_COUNT, scale))]
        _save_tensors(encode_samples(images)._asdict(), samples_path)
    weights_path = run_directory / "foreground.safetensors"
    prior = fit_prior(Samples(**load_file(samples_path)), scale_count(STEP_COUNT, scale))
    _save_tensors(prior.state_dict(), weights_path)
    return weights_path


@torch.no_grad()
def encode_samples(images: list[Image.Image]) -> Samples:
    """Run the backbone on RGBA `images`, whose alpha is the foreground mask."""
    backbone = Backbone()
    descriptors, saliency = zip(*(backbone(convert_to_tensor(image)) for image in images), strict=True)
    size = PATCH_GRID_SIZE, PATCH_GRID_SIZE
    masks = np.stack([np.array(image.getchannel("A").resize(size, Image.Resampling.BOX)) for image in images])
    return Samples(torch.cat(descriptors).half(), torch.cat(saliency), torch.from_numpy(masks) / 255)


def _save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    with atomic_path(path) as staged_path:
        save_file(tensors, staged_path)
