import importlib
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import skimage.data
import torch

from morphnode.core.color import srgb_to_linear
from morphnode.media import read_picture
from morphnode_engine.evaluation import metrics
from morphnode_engine.evaluation.distances import compute_fid, compute_kid
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.methods import make_dissolve
from morphnode_engine.evaluation.sets import load_images, select_sets
from morphnode_engine.training.dataset import open_dataset
from morphnode_engine.training.loop import train
from morphnode_engine.training.presets import PRESETS

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    RIVALS = runpy.run_module("rivals")["RIVALS"]
    wgan = importlib.import_module("wgan")
    del PRESETS[wgan.PRESET]


def draw_bar(left, right, color=(1, 1, 1, 1), background=0):
    image = np.full((32, 32, 4), background, np.float32)
    image[8:24, left:right] = color
    return image


def to_linear_rgba(photograph):
    return np.dstack(
        [srgb_to_linear(photograph / np.float32(255)), np.ones(photograph.shape[:2], np.float32)]
    )


def test_fid_matches_the_textbook_formula():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 6))
    y = rng.normal(1, size=(80, 6)) @ rng.normal(size=(6, 6))
    covariance_x, covariance_y = np.cov(x.T), np.cov(y.T)
    expected = np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(
        covariance_x + covariance_y - 2 * scipy.linalg.sqrtm(covariance_x @ covariance_y).real
    )
    assert compute_fid(x, y) == pytest.approx(expected)


def test_fid_is_exact_with_fewer_samples_than_dimensions():
    x = np.random.default_rng(0).normal(size=(5, 100))
    assert compute_fid(x, x + 0.5) == pytest.approx(100 * 0.25)


def test_kid_matches_an_explicit_sum():
    x, y = np.array([[0.0], [1.0]]), np.array([[1.0], [2.0]])
    assert compute_kid(x, y) == pytest.approx(1 + 27 - 2 * (1 + 1 + 8 + 27) / 4)


@pytest.mark.parametrize("colors", [{}, {"color": (0.2, 0.2, 0.2, 1), "background": 1}])
def test_midpoint_iou_uses_alpha_or_non_white_pixels(colors):
    morph = make_dissolve(draw_bar(4, 16, **colors), draw_bar(10, 22, **colors))
    assert metrics.compute_midpoint_iou(morph) == pytest.approx(1 / 3)


def test_ghost_fraction_counts_semi_transparent_pixels():
    assert metrics.compute_ghost_fraction(make_dissolve(draw_bar(4, 16), draw_bar(10, 22))) == pytest.approx(
        2 / 3
    )


def test_fold_fraction_counts_inverted_quads():
    def track_with_fold(points, _):
        return np.c_[np.abs(points[:, 0] - 16.5), points[:, 1]]

    assert metrics.compute_fold_fraction(make_dissolve(draw_bar(4, 16), draw_bar(4, 16)), (32, 32)) == 0
    assert metrics.compute_fold_fraction(SimpleNamespace(track=track_with_fold), (65, 65)) == 0.25


def test_endpoint_error_is_in_8_bit_code_values():
    white = np.ones((2, 2, 4), np.float32)
    assert metrics.compute_endpoint_error(white, 0 * white, white, white) == pytest.approx(127.5)


def test_feature_distances_grow_with_the_change():
    extractors = FeatureExtractors("cpu")
    cat = to_linear_rgba(skimage.data.chelsea()[:288:3, :288:3])
    shifted = to_linear_rgba(skimage.data.chelsea()[9:297:3, :288:3])
    coffee = to_linear_rgba(skimage.data.coffee()[:384:4, 100:484:4])
    features = extractors.compute_inception_features([cat, shifted, coffee])
    assert np.linalg.norm(features[0] - features[1]) < 0.6 * np.linalg.norm(features[0] - features[2])
    identical, small, large = extractors.compute_step_distances([cat, cat, shifted, coffee])
    assert identical < 1e-3 < small < large


@pytest.mark.parametrize("name", ["optical flow", "halfway"])
def test_baseline_recovers_a_translation(name):
    photograph = to_linear_rgba(skimage.data.astronaut()[::4, ::4])
    a, b = photograph[16:80, 20:84].copy(), photograph[16:80, 16:80].copy()
    morph = RIVALS[name](a, b)
    points = np.array([[30.0, 20.0], [24.0, 40.0]])
    np.testing.assert_allclose(morph.track(points, 1.0), points + np.array([4, 0]), atol=0.5)
    assert np.abs(morph.frame(0.5) - photograph[16:80, 18:82])[8:-8, 8:-8].mean() < 0.01


def test_gradient_penalty_is_the_squared_deviation_from_unit_norm():
    real, fake = torch.rand(2, 3, 1, 2, 2)
    assert wgan.compute_gradient_penalty(lambda x: 2 * x.sum((1, 2, 3)), real, fake) == pytest.approx(
        (4 - 1) ** 2
    )


def test_wgan_latent_search_improves_on_its_encoder(ellipse_directory, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, wgan.PRESET, wgan.WganRecipe)
    settings = {"preset": wgan.PRESET, "size": 32, "width": 4, "batch_size": 4, "steps": 25, "log_every": 1}
    train(ellipse_directory, tmp_path, settings, device="cpu", quiet=True)
    lines = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert "distance" in lines[0] and "encoder" in lines[-1]
    a, b = load_images(sorted(ellipse_directory.iterdir())[:2], 32)

    def compute_error():
        (morph,) = wgan.make_latent_factory(tmp_path)(a, b).values()
        return metrics.compute_endpoint_error(morph.frame(0), morph.frame(1), a, b)

    error_after_search = compute_error()
    monkeypatch.setattr(wgan, "SEARCH_STEPS", 0)
    assert error_after_search < compute_error()


def test_held_out_set_matches_training(ellipse_directory, trained_run):
    dataset = open_dataset(ellipse_directory, trained_run, 32)
    sets = select_sets(ellipse_directory, held_out=True)
    assert sets.inputs == [dataset.paths[index] for index in dataset.held_out_indices]
    assert sets.references == [dataset.paths[index] for index in dataset.train_indices]


def test_eval_reports_a_table_json_and_a_sheet(run_cli, write_ellipses, model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = write_ellipses(tmp_path / "images", 2)
    (directory / "00.png").write_text("not an image")
    (directory / "layers.xcf").touch()
    references = write_ellipses(tmp_path / "references", 2)
    (references / "IMG_1.CR3").touch()
    stdout = run_cli("eval", directory, "--model", model_path, "--reference", references)
    assert [stdout.count(name) for name in ("00.png", "layers.xcf", "IMG_1.CR3")] == [1, 1, 1]
    assert "inception_v3.tv_in1k" in stdout

    scores = json.loads(Path("morphnode-eval/1/scores.json").read_text())["scores"]
    assert list(scores) == ["model", "model, uncorrected", "STN blend", "dissolve"]
    assert all(
        f"| {method} " in stdout and np.isfinite(list(row.values())).all() for method, row in scores.items()
    )
    assert scores["model"]["end_error"] == 0 < scores["model, uncorrected"]["end_error"]
    assert scores["model"]["outline_iou"] > scores["dissolve"]["outline_iou"]
    assert scores["model"]["fid"] != scores["STN blend"]["fid"]
    assert read_picture("morphnode-eval/1/sheet.png").pixels.shape[0] > 4 * 32

    run_cli("eval", directory, "--model", model_path, "-o", "morphnode-eval/1", expected_error="--overwrite")
    (directory / "0001.png").unlink()
    run_cli("eval", directory, "--model", model_path, expected_error="at least two readable")
