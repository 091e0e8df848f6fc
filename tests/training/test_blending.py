"""The paper preset's default recipe."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

from morphnode import Model
from morphnode.core.color import to_display
from morphnode.core.sampling import resize_image
from morphnode_engine.evaluation.sets import load_images
from morphnode_engine.networks.blending import BlendingGenerator
from morphnode_engine.training import loop, losses
from morphnode_engine.training.run import CHECKPOINT_FILE, open_run
from morphnode_export.run import export_recipe

SETTINGS = {"preset": "paper", "size": 32, "width": 4, "outline_pairs": 2, "precision": "float32", "steps": 6}
fast_examples = settings(max_examples=10, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)


def make_random_generator(size, seed):
    """Return a generator that is far from a plain blend, and two images with alpha."""
    torch.manual_seed(seed)
    generator = BlendingGenerator(size, axes=2, width=4)
    pair = torch.rand(2, 1, 4, size, size)
    torch.nn.init.normal_(generator.head.weight, std=0.1)
    pair[:, :, :3] *= pair[:, :, 3:]
    return generator, *pair


@pytest.fixture(scope="module")
def run_directory(ellipse_directory, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("blending") / "run"
    loop.train(ellipse_directory, run_directory, SETTINGS, device="cpu", quiet=True)
    return run_directory


@fast_examples
@given(seeds, st.sampled_from([24, 40, 56]), st.floats(0, 1))
def test_end_frames_are_exact_for_any_weights(seed, size, content):
    generator, a, b = make_random_generator(size, seed)
    for style, expected in enumerate((a, b)):
        # Random weights amplify float32 rounding to just over 1e-5.
        actual = generator(a, b, torch.tensor([[content, style]]))
        torch.testing.assert_close(actual, expected, rtol=0, atol=5e-5)


@fast_examples
@given(seeds, st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_frames_are_valid_and_swapping_inputs_reverses_them(seed, content, style):
    generator, a, b = make_random_generator(24, seed)
    times = torch.tensor([[content, style]])
    frame = generator(a, b, times)
    assert (frame >= 0).all() and (frame[:, :3] <= frame[:, 3:]).all() and (frame <= 1).all()
    assert (frame - torch.lerp(a, b, style)).abs().max() > 0.02
    torch.testing.assert_close(generator(b, a, 1 - times), frame, atol=1e-4, rtol=0)


def test_flat_images_get_no_checkerboard():
    generator, a, b = make_random_generator(96, 0)
    flat = (x[..., :1, :1].expand_as(x) for x in (a, b))
    frame = generator(*flat, torch.tensor([[0.4, 0.4]]))[..., 24:-24, 24:-24]
    phases = torch.nn.functional.pixel_unshuffle(frame.diff(2, dim=-1)[..., :44, :44], 2).mean((2, 3))
    assert phases.abs().max() < 0.5 / 255


def test_progress_loss_is_zero_for_a_blend_or_a_wipe_but_not_for_a_cut():
    a, b = torch.zeros(1, 1, 4, 4), torch.ones(1, 1, 4, 4)
    time = torch.tensor([0.25])
    wipe = torch.cat([b[..., :1], a[..., 1:]], dim=-1)
    assert (
        losses.compute_progress_loss(0.25 * b, a, b, time)
        == losses.compute_progress_loss(wipe, a, b, time)
        == 0
    )
    assert losses.compute_progress_loss(a, a, b, time) == pytest.approx(0.25**2, rel=0.02)


def test_every_network_trains_and_resuming_is_exact(run_directory, ellipse_directory, tmp_path):
    last_record = json.loads((run_directory / "log.jsonl").read_text().splitlines()[-1])
    assert {"adversarial", "transition", "warp", "endpoint", "outline"} < last_record.keys()
    averaged = open_run(run_directory)[0].averaged
    assert averaged["stn"].head.weight.any() and averaged["generator"].head.weight.any()
    # The learning rate is constant for half the budget, so these equal the first two steps of six.
    loop.train(ellipse_directory, tmp_path, SETTINGS | {"steps": 2}, device="cpu", quiet=True)
    loop.train(ellipse_directory, tmp_path, {"steps": 6}, resume=True, device="cpu", quiet=True)
    uninterrupted, resumed = load_file(run_directory / CHECKPOINT_FILE), load_file(tmp_path / CHECKPOINT_FILE)
    assert all(uninterrupted[name].equal(resumed[name]) for name in uninterrupted)


def test_large_plate_uses_the_generators_blend_weights(run_directory, ellipse_directory, tmp_path):
    recipe, _ = open_run(run_directory)
    recipe.averaged["generator"] = generator = make_random_generator(32, 1)[0]
    export_recipe(recipe, tmp_path / "random.morph", "random", overwrite=False)
    a, b = load_images(sorted(ellipse_directory.iterdir())[:2], 32)
    morph = Model(tmp_path / "random.morph", "cpu").solve(resize_image(a, 128), resize_image(b, 128))

    inputs = [
        torch.from_numpy(to_display(resize_image(plate.pixels, 32))).permute(2, 0, 1)[None]
        for plate in (morph.a, morph.b)
    ]
    specs = recipe.build_graph_specs()
    assert specs["generator"].module.generator is generator
    with torch.no_grad():
        frame, weight = specs["generator"].module(
            *inputs, specs["stn"].module(*inputs), torch.full((1, 2), 0.5)
        )
    weight_offset = weight[0, 0].numpy() - 0.5
    assert (
        np.abs(morph.solution.top_layer.correction[4, 0, ..., 3] - weight_offset).mean()
        < 0.1 * np.abs(weight_offset).mean()
    )
    network_frame = frame[0].permute(1, 2, 0).numpy()
    error_with_generator, error_without_generator = (
        np.abs(to_display(resize_image(morph.frame(0.5, generator=strength), 32)) - network_frame).mean()
        for strength in (1, 0)
    )
    assert error_with_generator < 0.6 * error_without_generator
