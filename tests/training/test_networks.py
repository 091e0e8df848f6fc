import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from morphnode import MorphError
from morphnode.core.sampling import get_pixel_grid, sample_bilinear
from morphnode.model.default import hub
from morphnode_engine.networks import pretrained
from morphnode_engine.networks.backbone import Backbone
from morphnode_engine.networks.discriminators import Discriminators
from morphnode_engine.networks.generator import Generator, apply_adain, get_encoder_widths
from morphnode_engine.networks.stn import GridStn, apply_partial_warps
from morphnode_engine.training.paper.recipe import sample_sequence_times

fast_examples = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)


def test_networks_have_the_published_parameter_count():
    parameters = [*GridStn(192).parameters(), *Generator(192, axes=2).parameters()]
    assert round(sum(p.numel() for p in parameters) / 1e6, 1) == 12.7
    assert (get_encoder_widths(96), get_encoder_widths(192)) == ([64, 128], [64, 128, 256])


def test_discriminators_give_local_and_global_scores():
    local_scores, global_scores = Discriminators(96, width=2)(torch.rand(3, 4, 96, 96))
    assert (local_scores.shape, global_scores.shape) == ((3, 1, 24, 24), (3, 1, 1, 1))


def test_stn_starts_as_identity_and_is_symmetric_in_its_inputs():
    stn = GridStn(32)
    a, b = torch.rand(2, 3, 4, 32, 32)
    assert not stn(a, b).any()
    torch.nn.init.normal_(stn.head.weight)
    assert stn(a, b).shape == (3, 4, 5, 5)
    torch.testing.assert_close(stn(a, b), stn(b, a).roll(2, dims=1))


def test_grids_are_upsampled_bilinearly_with_aligned_corners():
    grids = torch.randn(2, 4, 5, 5)
    expected = torch.nn.functional.interpolate(grids, size=32, mode="bilinear", align_corners=True)
    torch.testing.assert_close(GridStn(32).upsample_grids(grids), expected)


@fast_examples
@given(seeds, st.floats(0, 1))
def test_partial_warps_match_the_runtime_sampler(seed, time):
    a, b, field = np.random.default_rng(seed).random((3, 12, 12, 4), dtype=np.float32)
    field -= 0.5
    tensors = (torch.from_numpy(x).permute(2, 0, 1)[None] for x in (a, b, field))
    warped_a, warped_b = (
        x[0].permute(1, 2, 0) for x in apply_partial_warps(*tensors, torch.tensor([[time]]))
    )
    np.testing.assert_allclose(
        warped_a, sample_bilinear(a, get_pixel_grid(12) + time * field[..., :2]), atol=1e-4
    )
    np.testing.assert_allclose(
        warped_b, sample_bilinear(b, get_pixel_grid(12) + (1 - time) * field[..., 2:]), atol=1e-4
    )


@fast_examples
@given(seeds, st.floats(0, 1))
def test_adain_interpolates_means_and_variances(seed, style):
    noise = np.random.default_rng(seed).normal(size=(2, 1, 1, 8, 8))
    a, b = (
        (x - x.mean()) / x.std() * std + mean for x, std, mean in zip(noise, (1, 3), (2, -4), strict=True)
    )
    for blended in apply_adain(torch.tensor(a).float(), torch.tensor(b).float(), torch.tensor([style])):
        assert blended.mean() == pytest.approx(2 - 6 * style, abs=1e-4)
        assert blended.var(correction=0) == pytest.approx(1 + 8 * style, rel=1e-3)


def test_frames_are_premultiplied_and_depend_on_both_times():
    a, b = torch.rand(2, 1, 4, 32, 32).expand(2, 3, 4, 32, 32)
    frames = Generator(32, axes=2, width=4)(a, b, torch.tensor([[0.5, 0.5], [0.9, 0.5], [0.5, 0.9]]))
    assert (frames >= 0).all() and (frames[:, :3] <= frames[:, 3:]).all()
    assert (frames[1:] - frames[0]).abs().amax((1, 2, 3)).min() > 0.01


def test_sequence_times_are_even_on_one_axis_and_independent_on_two():
    rng = np.random.default_rng(0)
    assert sample_sequence_times(rng, 1, 5, axes=1)[0].T.tolist() == [[0, 0.25, 0.5, 0.75, 1]] * 2
    times = sample_sequence_times(rng, 4, 7, axes=2)
    assert (times[:, 0] == 0).all() and (times[:, -1] == 1).all() and (times.diff(dim=1) > 0).all()
    assert (times[:, 1:-1, 0] != times[:, 1:-1, 1]).all()


def test_failed_download_raises_one_sentence(monkeypatch):
    def download_offline(*_, local_files_only=False, **__):
        raise hub.EntryNotFoundError("not cached") if local_files_only else ConnectionError()

    monkeypatch.setattr(hub, "hf_hub_download", download_offline)
    with pytest.raises(MorphError, match=r"dinov2\S* must be downloaded once.*network"):
        pretrained.load_pretrained_tensors(hub.DINOV2, [])


def test_backbone_matches_timm():
    backbone = Backbone()
    image = torch.rand(1, 4, 448, 448, generator=torch.Generator().manual_seed(0))
    image[:, 3] = 1
    features, saliency = backbone(image)
    backbone.vit.set_input_size(448)
    expected = backbone.vit.forward_features((image[:, :3] - backbone.mean) / backbone.std)[:, 1:]
    assert torch.allclose(features, torch.nn.functional.normalize(expected, dim=-1), atol=1e-4)
    assert saliency.sum().item() == pytest.approx(1)
