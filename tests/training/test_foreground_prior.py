"""The foreground prior's composites and its fit."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

from morphnode_engine.training.foreground.fit import Samples, fit_prior
from morphnode_engine.training.foreground.open_composites import OpenCompositeGenerator
from morphnode_engine.training.foreground.sources import GARMENTS, Sources


@pytest.fixture
def sources(tmp_path):
    """Every subject is a magenta disk, which no background contains."""
    disk = Image.new("RGBA", (64, 64), (0, 90, 0, 0))
    ImageDraw.Draw(disk).ellipse((4, 4, 60, 60), (255, 0, 255, 255))
    disk.save(tmp_path / "disk.png")
    paths = [tmp_path / "disk.png"]
    return Sources(dict.fromkeys(("portrait", "clip", *GARMENTS), paths), paths, paths, [])


def test_composites_are_reproducible_and_their_masks_cover_the_subjects(sources):
    generators = OpenCompositeGenerator(sources, seed=1), OpenCompositeGenerator(sources, seed=1)
    inside, outside = [], []
    for _ in range(12):
        sample, repeated = (np.int16(generator.generate_sample()) for generator in generators)
        assert np.array_equal(sample, repeated)
        magenta = np.minimum(sample[..., 0], sample[..., 2]) - sample[..., 1]
        inside.append(np.median(magenta[sample[..., 3] == 255]))
        outside.append(np.median(magenta[sample[..., 3] == 0]))
    assert np.median(inside) > 80 and max(outside) < 30


def test_the_fit_finds_a_salient_subject_of_an_unseen_kind():
    torch.manual_seed(0)
    masks = torch.zeros(9, 32, 32)
    for mask, (top, left) in zip(masks, torch.randint(2, 18, (9, 2)), strict=True):
        mask[top : top + 12, left : left + 12] = 1
    weights = masks.flatten(1)[..., None]
    subjects, backgrounds = torch.randn(2, 9, 1, 384)
    descriptors = F.normalize(torch.lerp(backgrounds, subjects, weights) + torch.randn(9, 1024, 384), dim=-1)
    saliency = F.normalize(torch.rand(9, 1024) * (1 + 3 * weights[..., 0]), p=1)
    prior = fit_prior(Samples(descriptors[1:], saliency[1:], masks[1:]), step_count=40)
    assert ((prior(descriptors[:1], saliency[:1]) > 0.5) == masks[:1]).float().mean() > 0.97
