import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file

from morphnode import Model, MorphError
from morphnode.core import color
from morphnode.frame.operations import NUMPY_OPS
from morphnode.frame.pixels import blend_images, compute_linear_to_sqrt_gain, decode_sqrt, encode_sqrt
from morphnode.model.default import SHIPPED_WEIGHTS, build_default_graphs, get_bare_graph_path
from morphnode.model.default.initializers import embed_weights
from morphnode_engine.networks.corrector import Corrector
from morphnode_engine.training.general import GeneralConfig, GeneralRecipe
from morphnode_engine.training.general.arrival import compute_arrival_times
from morphnode_engine.training.general.augmentation import augment_geometry, warp_to_halfway
from morphnode_engine.training.general.graphs import build_segmenter_specs
from morphnode_engine.training.general.mix_losses import render_blend
from morphnode_engine.training.general.warp_losses import (
    compute_foldover_loss,
    compute_known_field_loss,
    compute_overlap_loss,
)
from morphnode_engine.training.general.weights import load_weights
from morphnode_engine.training.loop import train
from morphnode_engine.training.run import open_run
from morphnode_export.graph import compute_max_error
from morphnode_export.run import export_run

TINY_SETTINGS = {"size": 64, "matched_pictures": 3, "steps": 2, "learning_rate": 1e-3, "precision": "float32"}


def draw_box(left, right, size=64):
    mask = torch.zeros(1, 1, size, size)
    mask[..., 24:40, left:right] = 1
    return mask


def make_shift_field(distance, size=64):
    return torch.tensor([distance / size, 0.0]).view(1, 2, 1, 1).expand(1, 2, size, size)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shapes")
    for index in range(3):
        image = Image.new("RGBA", (64, 64))
        ImageDraw.Draw(image).regular_polygon((28 + 4 * index, 32, 22), 3 + index, fill=(200, 90 * index, 40))
        image.save(directory / f"{index}.png")
    return directory


@pytest.fixture(scope="module")
def run_directory(directory, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("general") / "run"
    train(
        directory,
        run_directory,
        TINY_SETTINGS | {"parts": ["refiner", "matcher", "generator"], "variety": 0.3},
        device="cpu",
        quiet=True,
    )
    return run_directory


def test_every_loss_is_logged_and_fine_tunes_the_shipped_weights(run_directory):
    last_record = json.loads((run_directory / "log.jsonl").read_text().splitlines()[-1])
    assert set(vars(GeneralConfig().weights)) <= set(last_record)
    trained_weights = open_run(run_directory)[0].averaged.state_dict()
    max_changes = {
        name: (trained_weights[name] - initial).abs().max()
        for name, initial in load_file(SHIPPED_WEIGHTS).items()
    }
    assert max(max_changes.values()) < 0.01
    for name in ("refiner.head.weight", "matcher.describe.coarse.weight", "generator.head.weight"):
        assert max_changes[name] > 1e-5
    assert max_changes["skin.refine.2.weight"] == 0  # the images have no labels


@pytest.mark.exhaustive
def test_exported_run_solves(run_directory, tmp_path):
    export_run(run_directory, tmp_path / "fine_tuned.morph")
    a, b = (draw_box(left, left + 20)[0].permute(1, 2, 0).repeat(1, 1, 4).numpy() for left in (12, 28))
    morph = Model(tmp_path / "fine_tuned.morph").solve(a, b)
    np.testing.assert_allclose(morph.track([[22, 32]], 1), [[38, 32]], atol=2)


def test_invalid_start_file_is_named(directory, tmp_path):
    with pytest.raises(MorphError, match=r"0\.png"):
        train(directory, tmp_path / "run", TINY_SETTINGS | {"start": str(directory / "0.png")}, quiet=True)


def test_training_blend_matches_the_frame_formula():
    rng = np.random.default_rng(0)
    a, b = (color.to_display(p * [0.3, 0.3, 0.3, 0.7] + [0, 0, 0, 0.3]) for p in rng.random((2, 5, 5, 4)))
    maps = rng.normal(0, 0.3, (5, 5, 4))
    encoded = [encode_sqrt(NUMPY_OPS, color.from_display(image)) for image in (a, b)]
    blend_map = np.dstack(
        [maps[..., :3] * compute_linear_to_sqrt_gain(NUMPY_OPS, *encoded), 0.4 + maps[..., 3]]
    )
    expected = color.to_display(
        decode_sqrt(NUMPY_OPS, blend_images(NUMPY_OPS, *encoded, blend_map, bounded=True))
    )
    actual = render_blend(
        *(torch.from_numpy(x).permute(2, 0, 1)[None] for x in (a, b, maps)), torch.tensor(0.4)
    )
    np.testing.assert_allclose(actual[0].permute(1, 2, 0), expected, atol=1e-4)


def test_warp_losses_are_zero_only_at_the_true_field():
    masks = torch.cat([draw_box(12, 32), draw_box(20, 40)])
    has_silhouette = torch.ones(1, 1, 1, 1)
    offsets = torch.cat([make_shift_field(4), make_shift_field(-4)])
    assert (
        compute_overlap_loss(make_shift_field(4), masks, has_silhouette)
        < 1e-4
        < 0.1
        < compute_overlap_loss(make_shift_field(0), masks, has_silhouette)
    )
    assert compute_known_field_loss(make_shift_field(4), offsets, masks) < 1e-4
    assert compute_known_field_loss(make_shift_field(3), offsets, masks).item() == pytest.approx(
        np.log1p(200 / 64 - 0.05), 0.01
    )


def test_overlap_loss_is_equal_for_thin_and_solid_shapes():
    def compute_loss(width):
        masks = torch.cat([draw_box(0, width), draw_box(32, 32 + width)])
        return compute_overlap_loss(make_shift_field(0), masks, torch.ones(1, 1, 1, 1)).item()

    assert compute_loss(1) == pytest.approx(compute_loss(16), rel=0.05) and compute_loss(16) > 1


def test_foldover_loss_is_zero_until_near_a_foldover():
    ramp = torch.stack([torch.arange(64.0).expand(64, 64) / 64, torch.zeros(64, 64)])[None]
    assert compute_foldover_loss(0.7 * ramp) == 0
    assert compute_foldover_loss(-ramp).item() == pytest.approx(0.25, abs=1e-4)


def test_geometric_augmentation_keeps_a_pair_aligned():
    torch.manual_seed(0)
    pairs = torch.cat([draw_box(8, 28).expand(16, 1, 64, 64), draw_box(28, 48).expand(16, 1, 64, 64)])
    a, b = warp_to_halfway(
        *augment_geometry(pairs, make_shift_field(10).expand(16, 2, 64, 64), torch.ones(16, 1, 1, 1) > 0)
    ).chunk(2)
    assert a.minimum(b).sum() / a.maximum(b).sum() > 0.75


def test_part_grows_outward_and_shrinks_inward():
    body, with_part = draw_box(8, 24), draw_box(8, 36)
    arriving, leaving = (
        compute_arrival_times(torch.cat(p))[0][0, 0, 32, 24:36]
        for p in ([body, with_part], [with_part, body])
    )
    assert (arriving.diff() > 0).all() and arriving[0] < 0.3 < 0.7 < arriving[-1]
    torch.testing.assert_close(leaving, 1 - arriving)


def test_default_graphs_match_the_networks():
    """If this fails after a change to a network, run scripts/write_bare_graphs.py."""
    recipe = GeneralRecipe(GeneralConfig(preset="general"))
    graphs = build_default_graphs()
    load_weights(recipe.averaged, "shipped")
    for name, spec in recipe.build_graph_specs().items():
        assert compute_max_error(graphs[name], spec) < (0.03 if spec.quantize else 1e-3), name
    for name, spec in build_segmenter_specs().items():
        weights = {key: tensor.numpy() for key, tensor in spec.module.state_dict().items()}
        assert (
            compute_max_error(embed_weights(get_bare_graph_path(name).read_bytes(), weights), spec) < 2e-3
        ), name


def test_generator_is_identical_in_training_and_inference():
    networks = torch.nn.ModuleDict({"generator": Corrector()})
    networks.load_state_dict(load_file(SHIPPED_WEIGHTS), strict=False)
    inputs = (*torch.rand(2, 1, 4, 32, 32), torch.tensor([[0.5, 0.4]]), torch.rand(2, 1, 32, 32))
    training, inference = networks["generator"].train()(*inputs), networks["generator"].eval()(*inputs)
    assert training.abs().max() > 0.01 and torch.equal(training, inference)
