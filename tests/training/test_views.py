import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from morphnode import MorphError
from morphnode.core.sampling import get_pixel_grid, sample_bilinear
from morphnode_engine.training.general import open_data, views
from morphnode_engine.training.general.skin_training import paint_necklines
from morphnode_engine.training.general.view_pairs import (
    Correspondences,
    estimate_correspondences,
    fit_affine_field,
)


@given(st.integers(0, 2**32 - 1))
def test_points_of_warped_views_show_the_same_source_position(seed):
    grid = get_pixel_grid(128)
    # The labels are warped but not degraded, so two of their channels can hold each pixel's position.
    labels = np.dstack([np.ones((128, 128)), grid, np.ones((128, 128))]).astype(np.float32)
    pair = list(views.generate_warped_views(np.random.default_rng(seed), np.ones_like(labels), labels))
    is_inside = np.all([np.abs(view.points - 0.5) < 0.49 for view in pair], axis=(0, 2))
    a, b = (sample_bilinear(view.labels, view.points[is_inside])[:, 1:3] for view in pair)
    assert is_inside.mean() > 0.3 and np.percentile(np.abs(a - b), 99) < 0.002


def test_affine_field_transfers_its_correspondences():
    torch.manual_seed(0)
    in_a = 0.3 + 0.4 * torch.rand(1, 50, 2)
    points = Correspondences(in_a, in_a @ torch.tensor([[0.9, 0.2], [-0.1, 1.1]]) + 0.03, torch.ones(1, 50))
    assert points.compute_residuals(fit_affine_field(points, torch.zeros(1, 2, 64, 64))).abs().max() < 1e-3


def test_estimated_correspondences_find_a_shift():
    torch.manual_seed(0)
    a = torch.nn.functional.normalize(torch.randn(1, 64, 16, 16))
    points = estimate_correspondences(torch.cat([a, a.roll(2, 3)]), torch.zeros(1, 2, 64, 64), radius=0.1)
    shifts = (points.in_b - points.in_a).view(16, 16, 2)[:, :14]
    torch.testing.assert_close(shifts, torch.tensor([2 / 16, 0]).expand_as(shifts), atol=1e-3, rtol=0)


def test_landmarks_follow_the_framing_of_open_views(tmp_path):
    rng = np.random.default_rng(0)
    landmarks = rng.uniform(60, 160, (1, views.POINT_COUNT, 2))
    landmarks[0, open_data.PUPILS] = (70, 90), (150, 90)
    image = np.zeros((224, 224, 3), np.uint8)
    image[70:110, 50:90] = 255
    for name, masks in (("faces", {}), ("portraits", {"masks": np.ones((1, 128, 128), bool)})):
        (tmp_path / name).mkdir()
        Image.fromarray(image).save(tmp_path / name / "0.png")
        np.savez(tmp_path / f"{name}_labels.npz", names=["0.png"], landmarks=landmarks, **masks)
    (tmp_path / "clothing/train").mkdir(parents=True)
    Image.fromarray(data.coffee()).save(tmp_path / "clothing/train/0.jpg")

    face, portrait = open_data.generate_open_views(tmp_path, held_out=True)
    for view in face, portrait:
        marked, unmarked = sample_bilinear(view.image, view.points[open_data.PUPILS])[:, 0]
        assert marked > 0.5 and unmarked < 0.1
        assert sample_bilinear(view.labels, view.points[open_data.PUPILS])[:, views.Label.VISIBILITY].all()


def test_painting_necklines_leaves_a_frame_without_points_unchanged():
    images, labels = torch.rand(2, 1, 4, 16, 16)
    kinds, points = torch.tensor([views.ViewKind.FIRST_FRAME]), torch.zeros(1, views.POINT_COUNT, 2)
    painted = paint_necklines(views.ViewSet(kinds, images, labels, points, torch.empty(0)))
    torch.testing.assert_close(painted, (images, labels))


def test_missing_view_cache_is_named(tmp_path):
    with pytest.raises(MorphError, match=r"absent\.safetensors"):
        views.read_views(tmp_path / "absent.safetensors")
