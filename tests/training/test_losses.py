"""Each loss against an explicit calculation, or against plain loops over torchvision's VGG."""

import numpy as np
import pytest
import torch
import torchvision

from morphnode_engine.networks.pretrained import load_pretrained_tensors
from morphnode_engine.networks.stn import apply_partial_warps
from morphnode_engine.networks.vgg import WEIGHTS
from morphnode_engine.training import losses
from morphnode_engine.training.paper.perceptual import SequenceBatch, compute_sequence_losses

VGG_LOSSES = ("transition", "warp", "endpoint")


def make_sequence(*values):
    """Return one sequence whose frames have a single feature."""
    return torch.tensor(values).view(1, -1, 1, 1, 1)


def test_adversarial_loss_sums_the_discriminators():
    scores = [torch.tensor([0.2, 0.6]), torch.tensor([0.9])]
    assert losses.compute_adversarial_loss(scores, real=True) == pytest.approx((0.64 + 0.16) / 2 + 0.01)
    assert losses.compute_adversarial_loss(scores, real=False) == pytest.approx((0.04 + 0.36) / 2 + 0.81)


def test_transition_loss_takes_the_worst_step_at_both_strides():
    # Adjacent frames are 1, 4, 1 apart against 2, 1, 1; frames two apart are 9, 9 against 3, 2.
    times = torch.tensor([[0, 0.5, 0.75, 1]])
    loss = losses.compute_transition_loss({4: make_sequence(0.0, 1, 3, 4)}, torch.tensor([4.0]), times)
    assert loss == pytest.approx(3**2 + 7**2)


def test_reconstruction_loss_uses_the_signed_range():
    first, last, a, b = (torch.full((1, 4, 2, 2), level) for level in (0.5, 0.25, 0.75, 1.0))
    assert losses.compute_reconstruction_loss(first, last, a, b) == pytest.approx((0.5 + 1.5) / 2)


def test_identity_loss_sums_both_directions():
    grids = torch.zeros(1, 4, 5, 5)
    grids[:, 0], grids[:, 3] = 0.1, -0.25
    assert losses.compute_identity_loss(grids) == pytest.approx(0.2**2 / 2 + 0.5**2 / 2)


def test_endpoint_loss_weights_each_side_by_time():
    loss = losses.compute_endpoint_loss(
        make_sequence(0.0, 1), make_sequence(2.0, 2), make_sequence(5.0, 4), torch.tensor([[0, 0.25]])
    )
    assert loss == pytest.approx((4 + 0.75 * 1 + 0.25 * 9) / 2)


def test_silhouette_loss_is_zero_at_the_true_shift():
    a, b = torch.zeros(2, 1, 1, 32, 32)
    a[..., 8:16, 8:16] = b[..., 8:16, 16:24] = 1
    shift = torch.tensor([-0.25, 0, 0.25, 0]).view(1, 4, 1, 1).expand(1, 4, 32, 32)
    assert losses.compute_silhouette_loss(a, b, 0 * shift) == pytest.approx(4 * 2 / 16)
    assert losses.compute_silhouette_loss(a, b, shift) == pytest.approx(0)


def test_subject_mask_includes_a_white_cutout():
    cutout, on_white = torch.zeros(4, 4, 4), torch.ones(4, 4, 4)
    cutout[:, :2] = 1
    on_white[:3, :2] = 0.5
    masks = losses.compute_subject_mask(torch.stack([cutout, on_white]))
    assert masks[:, 0, :, 0].tolist() == [[1, 1, 0, 0]] * 2


@pytest.fixture(scope="module")
def reference_distance():
    with torch.device("meta"):
        layers = torchvision.models.vgg16().features
    stored = load_pretrained_tensors(WEIGHTS, [f"features.{name}" for name in layers.state_dict()])
    layers.load_state_dict({name.removeprefix("features."): x for name, x in stored.items()}, assign=True)
    layers.requires_grad_(False)
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    group_ends = {3: 16, 4: 23, 5: 30}

    def extract_unit_features(image, group):
        features = layers[: group_ends[group]](normalize(image[:3] + 1 - image[3])[None])[0]
        return features / features.norm(dim=0)

    return lambda x, y, *groups: sum(
        ((extract_unit_features(x, g) - extract_unit_features(y, g)) ** 2).sum(0).mean() for g in groups
    )


@pytest.fixture
def batch_and_field():
    torch.manual_seed(0)
    a, b = torch.rand(2, 2, 4, 16, 16)
    content, style = torch.tensor([[[0, 0.2, 1], [0, 0.5, 1]], [[0, 0.7, 1], [0, 0.1, 1]]])
    field = (0.1 * torch.randn(2, 4, 16, 16)).requires_grad_()
    warped = [x.unflatten(0, (2, 3)) for x in apply_partial_warps(a, b, field, content)]
    return SequenceBatch(
        a, b, *warped, torch.rand(2, 3, 4, 16, 16, requires_grad=True), content, style
    ), field


@pytest.mark.parametrize(("axes", "group"), [(1, 4), (2, 3)])
def test_vgg_losses_and_gradients_match_the_papers_formulas(
    vgg, reference_distance, batch_and_field, axes, group
):
    batch, field = batch_and_field
    expected = dict.fromkeys(VGG_LOSSES, 0)
    for n, (frames, t, s) in enumerate(
        zip(batch.frames, batch.content_times, batch.style_times, strict=True)
    ):
        pair_distance = reference_distance(batch.a[n], batch.b[n], 4, 5)
        for stride in (1, 2):
            errors = [
                reference_distance(frames[i], frames[i - stride], 4, 5)
                - (t[i] - t[i - stride]) * pair_distance
                for i in range(stride, 3)
            ]
            expected["transition"] += max(error**2 for error in errors) / 2
        a_to_b, b_to_a = (
            reference_distance(batch.warped_a[n, -1], batch.b[n], 5),
            reference_distance(batch.warped_b[n, 0], batch.a[n], 5),
        )
        expected["warp"] += (0.5 * a_to_b + 0.5 * b_to_a) / 2
        for i, frame in enumerate(frames):
            to_a, to_b = (
                reference_distance(frame, batch.warped_a[n, i], group),
                reference_distance(frame, batch.warped_b[n, i], group),
            )
            expected["endpoint"] += ((1 - s[i]) * to_a + s[i] * to_b) / 6

    actual = compute_sequence_losses(vgg, batch, axes, VGG_LOSSES)
    for name in VGG_LOSSES:
        assert actual[name].item() == pytest.approx(expected[name].item(), rel=1e-3)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(sum(terms.values()), [batch.frames, field], retain_graph=True)
        for terms in (actual, expected)
    )
    for x, y in zip(actual_gradients, expected_gradients, strict=True):
        assert (x - y).norm() < 0.01 * y.norm()


def test_each_feature_is_computed_once_and_no_deeper_than_needed(vgg, batch_and_field):
    batch_sizes = {"0": [], "17": []}  # the first layers of groups 1 and 4
    hooks = [
        vgg.features[layer].register_forward_hook(lambda _, x, __, counts=counts: counts.append(len(x[0])))
        for layer, counts in batch_sizes.items()
    ]
    compute_sequence_losses(vgg, batch_and_field[0], 2, VGG_LOSSES)
    for hook in hooks:
        hook.remove()
    # For each of two pairs: 2 inputs, 3 frames and 2 full warps, then 2 partial warps to group 3 only.
    assert [np.sum(counts) for counts in batch_sizes.values()] == [2 * 9, 2 * 7]
