"""General runs and models of every format version must load whole, solve, resume and export.

Their networks give the same outputs for the same inputs. A new solve uses the current solver, so it has a
quality floor rather than pinned frames.

Never regenerate an archive. To keep them small, most weights are zero, and small modules stand in for
DINOv2 and SAM.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from morphnode import Model
from morphnode.core.color import to_display
from morphnode.media import read_picture
from morphnode.model.model_file import FORMAT_VERSION, read_model
from morphnode.model.sessions import Sessions, to_nchw, to_nhwc

STORED = Path(__file__).parents[1] / "training" / "stored"
OUTPUTS_FILES = {1: "frames.npz", 2: "outputs.npz", 3: "outputs.npz"}
CUTOUTS = ("pictures/0000.png", "pictures/0001.png")
PHOTOS = ("photo_a.png", "photo_b.png")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def version(request):
    return request.param


@pytest.fixture
def directory(version, tmp_path):
    shutil.unpack_archive(STORED / f"v{version}" / "general.zip", tmp_path)
    return tmp_path


@pytest.fixture
def expected(version, directory):
    with np.load(directory / OUTPUTS_FILES[version]) as file:
        return dict(file)


def read_network_image(path):
    return to_nchw(to_display(read_picture(path).pixels))


def open_sessions(model_path):
    return Sessions(model_path, read_model(model_path)[1], "cpu")


def make_skin_input(a, b):
    """Return two bands of different heights. A generator from before version 3 must ignore them."""
    return np.float32([np.arange(32)[:, None] < height for height in (14, 20)])[:, None] * np.r_[a, b][:, 3:]


def assert_graph_outputs_match(model_path, directory, expected):
    sessions = open_sessions(model_path)
    a, b = (read_network_image(directory / name) for name in CUTOUTS)
    (field,) = sessions.run("stn", a=a, b=b, field=np.zeros((1, 2, 32, 32)))
    np.testing.assert_allclose(to_nhwc(field), expected["field"], atol=1e-6)
    a, b = (image.reshape(1, 4, 32, 2, 32, 2).mean((3, 5)) for image in (a, b))
    skin = {"skin": make_skin_input(a, b)} if sessions.has_graph("skin") else {}
    (maps,) = sessions.run("generator", a=a, b=b, times=expected["times"], **skin)
    np.testing.assert_allclose(to_nhwc(maps), expected["maps"], atol=1e-5)


def test_stored_refiner_and_generator_give_the_same_outputs(directory, expected):
    assert_graph_outputs_match(directory / "general.morph", directory, expected)


@pytest.mark.parametrize("version", [2])
def test_stored_backbone_and_segmenter_give_the_same_outputs(directory, expected):
    sessions = open_sessions(directory / "general.morph")
    image = read_network_image(directory / PHOTOS[0]).repeat(7, axis=2).repeat(7, axis=3)
    features, saliency = sessions.run("features", picture=image)
    np.testing.assert_allclose(features[:, ::16], expected["features"], atol=1e-5)
    np.testing.assert_allclose(saliency, expected["saliency"], rtol=1e-4)
    coarse, middle, fine = sessions.run("embedder", picture=image)
    masks, scores = sessions.run(
        "outliner", coarse=coarse, middle=middle, fine=fine, prompt=expected["prompt"]
    )
    np.testing.assert_allclose(masks[:, ::4, ::4], expected["masks"], atol=1e-3)
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-5)


@pytest.mark.parametrize("version", [3])
def test_stored_photograph_networks_give_the_same_outputs(directory, expected):
    sessions = open_sessions(directory / "general.morph")
    for name, actual in run_photograph_graphs(sessions, directory).items():
        np.testing.assert_allclose(actual, expected[name], atol=1e-4, err_msg=name)


def run_photograph_graphs(sessions, directory):
    images = np.concatenate([read_network_image(directory / name) for name in PHOTOS])

    def enlarge_images(factor):
        return images.repeat(factor, axis=2).repeat(factor, axis=3)

    outputs = [sessions.run("features", picture=image[None]) for image in enlarge_images(7)]
    features = np.concatenate([to_nchw(tokens.reshape(32, 32, -1)) for tokens, _ in outputs])
    refined, confidence = sessions.run(
        "matcher",
        images=enlarge_images(4),
        visibility=np.ones((2, 1, 128, 128)),
        features=features,
        field=np.zeros((1, 2, 128, 128)),
    )
    (skin,) = sessions.run("skin", images=enlarge_images(2)[:1], features=features[:1])
    (foreground,) = sessions.run("foreground", descriptors=outputs[0][0], saliency=outputs[0][1])
    maps = {"refined": refined, "confidence": confidence, "skin": skin, "foreground": foreground}
    return {name: values[..., ::4, ::4] for name, values in maps.items()}


def test_stored_model_aligns_cutouts(directory):
    a, b = (read_picture(directory / name).pixels for name in CUTOUTS)
    morph = Model(directory / "general.morph", device="cpu").solve(a, b)
    mask_a, mask_b = (image[..., 3] > 0.5 for image in morph.warped(0.5))
    assert (mask_a & mask_b).sum() / (mask_a | mask_b).sum() > 0.85
    assert np.array_equal(morph.frame(0), a) and np.array_equal(morph.frame(1), b)


def test_stored_model_aligns_photographs(version, directory):
    a, b = (read_picture(directory / name).pixels for name in PHOTOS)
    morph = Model(directory / "general.morph", device="cpu").solve(a, b, separate_style=True)
    assert len(morph.solution.layers) == (1 if version == 1 else 2)  # version 1 has no segmenter
    assert np.abs(np.subtract(*morph.warped(0.5))).mean() < 0.7 * np.abs(a - b).mean()
    assert np.array_equal(morph.frame(0), a) and np.array_equal(morph.frame(1), b)


def test_stored_run_gives_the_same_outputs_and_resumes(directory, expected):
    torch = pytest.importorskip("torch", reason="training needs PyTorch")
    from morphnode_engine.training.loop import train
    from morphnode_engine.training.run import open_run

    networks = open_run(directory / "run")[0].averaged
    a, b = (torch.from_numpy(read_network_image(directory / name)) for name in CUTOUTS)
    field = networks["refiner"](a, b, torch.zeros(1, 2, 32, 32))
    np.testing.assert_allclose(to_nhwc(field.numpy()), expected["field"], atol=1e-6)
    a, b = (torch.nn.functional.avg_pool2d(image, 2) for image in (a, b))
    skin = torch.from_numpy(make_skin_input(a.numpy(), b.numpy()))
    maps = networks["generator"](a, b, torch.from_numpy(expected["times"]), skin)
    np.testing.assert_allclose(to_nhwc(maps.numpy()), expected["maps"], atol=1e-5)
    assert train(directory / "pictures", directory / "run", {"steps": 4}, resume=True, quiet=True).steps == 4


@pytest.mark.parametrize("version", [2])  # an export is slow, and every version loads into the same networks
@pytest.mark.exhaustive
def test_stored_run_exports(directory, expected):
    pytest.importorskip("torch", reason="export needs PyTorch")
    from morphnode_export.run import export_run

    export_run(directory / "run", directory / "exported.morph")
    assert_graph_outputs_match(directory / "exported.morph", directory, expected)
