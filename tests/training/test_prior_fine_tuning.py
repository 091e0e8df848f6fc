"""Fine-tuning the foreground prior in a run: its labels, its check, and runs of each format version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from skimage import data

from morphnode import MorphError
from morphnode.model.default import FOREGROUND_WEIGHTS
from morphnode.model.model_file import read_model
from morphnode.model.sessions import Sessions
from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.training.dataset import open_dataset, prepare_dataset
from morphnode_engine.training.foreground import fine_tuning, fit, labels
from morphnode_engine.training.foreground.fine_tuning import PriorCheck
from morphnode_engine.training.hardware import Hardware
from morphnode_engine.training.loop import train
from morphnode_engine.training.presets import make_config
from morphnode_engine.training.recipe import TrainingContext
from morphnode_engine.training.run import FORMAT_VERSION, open_run, read_config
from morphnode_export.run import export_run

STORED = Path(__file__).parent / "stored"
PHOTOGRAPH = Image.fromarray(data.coffee()).resize((128, 128)).convert("RGBA")


def draw_disk(backdrop, **style):
    image = Image.new("RGBA", (128, 128), backdrop)
    ImageDraw.Draw(image).ellipse((24, 24, 103, 103), **(style or {"fill": (200, 40, 40)}))
    return image


def to_display_image(image):
    return np.array(image.convert("RGBa"), np.float32) / 255


def load_shipped_prior():
    prior = ForegroundPrior().eval()
    prior.load_state_dict(load_file(FOREGROUND_WEIGHTS))
    return prior


def make_prior_inputs():
    """Return descriptors and saliency that do not depend on a random generator."""
    values = torch.sin(torch.arange(1024.0)[:, None].double() * torch.arange(384) / 5000).float()
    return F.normalize(values, dim=-1)[None], F.normalize(values[None, :, 50] + 1, p=1)


def make_context(directory, images, messages):
    image_directory = directory / "images"
    for name, image in images.items():
        (image_directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(image_directory / name)
    prepare_dataset(image_directory, directory, 64, messages.append)
    dataset = open_dataset(image_directory, directory, 64)
    return TrainingContext(dataset, Hardware(torch.device("cpu")), directory, messages.append)


@pytest.mark.parametrize("backdrop", [(0, 0, 0, 0), "white", "lime"])
def test_alpha_and_a_plain_backdrop_label_the_subject(backdrop):
    cutout = np.array(labels.extract_cutout(to_display_image(draw_disk(backdrop))))
    assert np.array_equal(cutout, np.array(draw_disk((0, 0, 0, 0))))


def test_photographs_padding_and_thin_lines_are_not_cutouts():
    padded = Image.new("RGBA", (160, 160), "white")
    padded.paste(PHOTOGRAPH, (16, 16))
    images = PHOTOGRAPH, padded, draw_disk("white", outline="black"), Image.new("RGBA", (128, 128))
    assert [labels.extract_cutout(to_display_image(image)) for image in images] == [None] * 4
    assert [labels.is_photograph(to_display_image(image)) for image in images] == [True, False, False, False]


def test_true_labels_are_preferred_to_photographs(tmp_path):
    images = {"0.png": PHOTOGRAPH, "1.png": Image.new("RGB", (8, 8)), "2.png": PHOTOGRAPH}
    dataset = make_context(tmp_path, images | {"3.png": draw_disk("white")}, []).dataset
    assert labels.select_labellable_indices(dataset, range(4), 2) == [3, 0]


@pytest.mark.parametrize(
    ("gains", "anchor_iou", "expected_text"),
    [
        ([0.02, 0.03, 0.01, 0.02, 0.02], 0.97, "is fine-tuned"),
        ([0.2, -0.1, 0.0, -0.05, 0.05], 0.97, "not clearly better"),
        ([0.0] * 5, 1.0, "not clearly better"),
        ([np.nan] * 5, np.nan, "not clearly better"),
        ([0.02, 0.03, 0.01, 0.02, 0.02], 0.8, "other kinds of subject"),
    ],
)
def test_check_needs_a_significant_gain_and_unchanged_anchors(gains, anchor_iou, expected_text):
    check = PriorCheck(np.full(5, 0.7), 0.7 + np.array(gains), np.full(3, anchor_iou))
    assert expected_text in check.describe_result()


class SyntheticLabeller:
    """A sample is a salient box with a part below it that the prior drops. An anchor is another box."""

    def __init__(self, has_learnable_labels):
        self.has_learnable_labels = has_learnable_labels
        self.labelled_indices = []
        self.rng = np.random.default_rng(0)
        self.prototypes = self.rng.normal(size=(5, 384))

    def make_sample(self, background, body, part):
        classes = np.full((32, 32), background)
        top, left = self.rng.integers(3, 12, 2)
        classes[top : top + 10, left : left + 14] = body
        classes[top + 10 : top + 18, left : left + 14] = part
        descriptors = self.prototypes[classes.ravel()] + self.rng.normal(0, 0.5, (1024, 384))
        saliency = np.where(classes.ravel() == body, 10.0, 1.0)
        descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
        return labels.LabelledImage(descriptors, saliency / saliency.sum(), np.float32(classes != background))

    def label_dataset_images(self, dataset, indices, seed):
        self.labelled_indices.append(set(indices))
        samples = [self.make_sample(0, 1, 2) for _ in indices]
        if self.has_learnable_labels or set(indices) & set(dataset.held_out_indices):
            return samples
        return [sample._replace(mask=1 - sample.mask) for sample in samples]

    def encode_composite(self, _):
        return self.make_sample(3, 4, 4)


@pytest.mark.parametrize("has_learnable_labels", [True, False])
def test_prior_changes_only_if_held_out_images_gain(has_learnable_labels, tmp_path, monkeypatch):
    labeller = SyntheticLabeller(has_learnable_labels)
    monkeypatch.setattr(fine_tuning, "ImageLabeller", lambda device: labeller)
    monkeypatch.setattr(fine_tuning, "ANCHOR_COUNT", 2)
    monkeypatch.setattr(fine_tuning, "CHECK_ANCHOR_COUNT", 2)
    monkeypatch.setattr(fit, "FINE_TUNING_STEP_COUNT", 30)
    messages = []
    context = make_context(tmp_path, {f"{index}.png": PHOTOGRAPH for index in range(16)}, messages)
    initial = load_shipped_prior()
    result = fine_tuning.fine_tune_on_dataset(initial, context, 40, seed=0)
    assert (result is not initial) == has_learnable_labels, messages
    torch.testing.assert_close(initial.state_dict(), load_file(FOREGROUND_WEIGHTS), rtol=0, atol=0)
    check_indices, train_indices = labeller.labelled_indices
    assert check_indices > set(context.dataset.held_out_indices)
    assert train_indices == set(range(16)) - check_indices


def test_too_few_images_leave_the_prior_unchanged(tmp_path):
    messages = []
    context = make_context(tmp_path, {f"{index}.png": PHOTOGRAPH for index in range(15)}, messages)
    initial = load_shipped_prior()
    assert fine_tuning.fine_tune_on_dataset(initial, context, 40, seed=0) is initial
    assert "it needs 16 photographs" in messages[-1]
    with pytest.raises(MorphError, match="0 or at least 8, not 3"):
        make_config({"foreground_images": 3})


def unpack_stored_run(version, directory):
    """Never regenerate these archives. To keep them small, most weights of the other networks are zero."""
    shutil.unpack_archive(STORED / f"v{version}" / "general.zip", directory)
    return directory / "run"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_run_from_before_version_4_has_the_shipped_prior(version, tmp_path):
    run_directory = unpack_stored_run(version, tmp_path)
    assert read_config(run_directory).foreground_images == 0
    weights = open_run(run_directory)[0].averaged["foreground"].state_dict()
    torch.testing.assert_close(weights, load_file(FOREGROUND_WEIGHTS), rtol=0, atol=0)


def test_stored_version_4_run_resumes_with_its_own_prior(tmp_path):
    run_directory = unpack_stored_run(4, tmp_path)
    expected = np.load(tmp_path / "foreground.npy")
    assert np.abs(load_shipped_prior()(*make_prior_inputs()).detach().numpy() - expected).max() > 0.01
    assert train(tmp_path / "images", run_directory, {"steps": 3}, resume=True, quiet=True).steps == 3
    actual = open_run(run_directory)[0].averaged["foreground"](*make_prior_inputs())
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert json.loads((run_directory / "run.json").read_text())["format_version"] == FORMAT_VERSION


@pytest.mark.exhaustive
def test_run_fine_tunes_the_prior_on_cutouts_and_exports_it(tmp_path, capsys):
    unpack_stored_run(4, tmp_path)
    run_directory, model_path = tmp_path / "new_run", tmp_path / "tuned.morph"
    settings = {"size": 64, "parts": ["matcher"], "matched_pictures": 2, "steps": 1}
    train(tmp_path / "images", run_directory, settings, device="cpu")
    assert "The foreground prior is fine-tuned" in capsys.readouterr().out
    export_run(run_directory, model_path)
    descriptors, saliency = inputs = make_prior_inputs()
    sessions = Sessions(model_path, read_model(model_path)[1], "cpu")
    (actual,) = sessions.run("foreground", descriptors=descriptors.numpy(), saliency=saliency.numpy())
    np.testing.assert_allclose(actual, open_run(run_directory)[0].averaged["foreground"](*inputs), atol=1e-3)
    assert np.abs(actual - load_shipped_prior()(*inputs).detach().numpy()).max() > 0.01


@pytest.mark.exhaustive
def test_photograph_is_labelled_by_its_matte(tmp_path):
    scene = Image.fromarray(data.gravel()).convert("RGB")
    mask = Image.new("L", scene.size)
    ImageDraw.Draw(mask).ellipse((60, 120, 340, 440), 255)
    scene.paste(
        Image.fromarray(data.chelsea()[:, 90:390]).resize((280, 320)),
        (60, 120),
        mask.crop((60, 120, 340, 440)),
    )
    dataset = make_context(tmp_path, {"0.png": scene, "1.png": scene}, []).dataset
    (sample,) = labels.ImageLabeller("cpu").label_dataset_images(dataset, [0], seed=0)
    assert np.abs(sample.mask - np.array(mask.resize((32, 32), Image.Resampling.BOX)) / 255).mean() < 0.02
