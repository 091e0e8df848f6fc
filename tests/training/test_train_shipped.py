"""scripts/train_shipped.py, on a tiny synthetic copy of the open data."""

import runpy
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from skimage import data

from morphnode import Model, read_picture
from morphnode.model.default import FOREGROUND_WEIGHTS, SHIPPED_WEIGHTS, WEIGHT_PREFIXES
from morphnode.model.model_file import read_model
from morphnode.model.sessions import Sessions
from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.training.foreground.sources import CLIP_PATH, GARMENTS
from morphnode_engine.training.general import open_data
from morphnode_engine.training.general.views import POINT_COUNT
from morphnode_engine.training.presets import make_config
from morphnode_engine.training.run import make_initial_recipe

SCRIPT_PATH = Path(__file__).parents[2] / "scripts" / "train_shipped.py"


@pytest.fixture(scope="module")
def run_script():
    main = runpy.run_path(str(SCRIPT_PATH))["main"]
    return lambda *arguments: main([str(argument) for argument in arguments])


def draw_disk(backdrop, x=64):
    image = Image.new("RGBA", (128, 128), backdrop)
    ImageDraw.Draw(image).circle((x, 60), 36, (200, 40, 40))
    return image


def write_open_data(directory):
    def save_image(image, name):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(directory / name)

    for index in range(2):
        for set_name in ("fluent/train", "fluent/val", "noto/train"):
            save_image(draw_disk((0, 0, 0, 0), 56 + 16 * index), f"{set_name}/{index}.webp")
    for garment in GARMENTS:
        save_image(draw_disk("gray").convert("RGB"), f"clothing/train/{garment}/0.jpg")

    count = open_data.HELD_OUT_FACE_COUNT + 2
    landmarks = np.random.default_rng(0).uniform(60, 160, (count, POINT_COUNT, 2))
    landmarks[:, open_data.PUPILS] = (70, 90), (150, 90)
    for name, masks in (("faces", {}), ("portraits", {"masks": np.ones((count, 128, 128), bool)})):
        save_image(Image.fromarray(data.astronaut()[10:234, 110:334]), f"{name}/0.jpg")
        np.savez(directory / f"{name}_labels.npz", names=["0.jpg"] * count, landmarks=landmarks, **masks)

    (directory / "clips").mkdir()
    with av.open(directory / CLIP_PATH, "w") as container:
        stream = container.add_stream("mpeg4", 24, width=128, height=128)
        for image in [
            Image.new("RGBA", (128, 128), "gray"),
            *(draw_disk("gray", x) for x in range(54, 74, 2)),
        ]:
            container.mux(stream.encode(av.VideoFrame.from_image(image.convert("RGB"))))
        container.mux(stream.encode())


def test_missing_data_and_a_changed_scale_are_refused(run_script, tmp_path):
    with pytest.raises(SystemExit, match="lacks fluent/train"):
        run_script(tmp_path, tmp_path / "runs")
    write_open_data(tmp_path)
    with pytest.raises(SystemExit, match="over 0 and at most 1"):
        run_script(tmp_path, tmp_path / "runs", "--scale", 0)
    assert not (tmp_path / "runs").exists()
    (tmp_path / "scale.txt").write_text("0.5")
    with pytest.raises(SystemExit, match=r"begun with --scale 0\.5"):
        run_script(tmp_path, tmp_path)


@pytest.mark.exhaustive
def test_script_trains_every_shipped_network_and_its_model_solves(run_script, tmp_path):
    open_directory, runs_directory = tmp_path / "open", tmp_path / "runs"
    write_open_data(open_directory)
    run_script(open_directory, runs_directory, "--scale", 0.0005)
    assert not list((runs_directory / "objects").rglob("val"))

    trained, shipped = load_file(runs_directory / SHIPPED_WEIGHTS.name), load_file(SHIPPED_WEIGHTS)
    assert {name: x.shape for name, x in trained.items()} == {name: x.shape for name, x in shipped.items()}
    initial = make_initial_recipe(make_config({"start": "nothing", "size": 64})).averaged.state_dict()
    for prefix in WEIGHT_PREFIXES.values():
        names = [name for name in trained if name.startswith(prefix)]
        assert any(not torch.equal(trained[name], initial[name].half()) for name in names), prefix
        assert any((trained[name] - shipped[name]).abs().max() > 0.05 for name in names), prefix

    model_path = runs_directory / "general.morph"
    descriptors, saliency = torch.full((1, 1024, 384), 384**-0.5), torch.full((1, 1024), 1 / 1024)
    sessions = Sessions(model_path, read_model(model_path)[1], "cpu")
    (actual,) = sessions.run("foreground", descriptors=descriptors.numpy(), saliency=saliency.numpy())
    prior = ForegroundPrior().eval().requires_grad_(False)
    for path, is_exported in ((runs_directory / FOREGROUND_WEIGHTS.name, True), (FOREGROUND_WEIGHTS, False)):
        prior.load_state_dict(load_file(path))
        assert np.allclose(actual, prior(descriptors, saliency), atol=1e-3) == is_exported

    # A photograph, since flat graphics would be solved without the networks.
    Image.fromarray(data.chelsea()).save(tmp_path / "cat.png")
    cat = read_picture(tmp_path / "cat.png").pixels
    swapped_channels = cat[..., [2, 1, 0, 3]]
    morph = Model(model_path, "cpu").solve(cat[:, :300], swapped_channels[:, 20:320], layers=1)
    np.testing.assert_allclose(morph.track([[170, 150]], 1), [[150, 150]], atol=4)
