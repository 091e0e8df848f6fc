import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from morphnode import Model, MorphError
from morphnode.core.color import from_display, to_display
from morphnode.model.model_file import read_model
from morphnode_engine.evaluation.methods import make_dissolve
from morphnode_engine.evaluation.metrics import compute_midpoint_iou
from morphnode_engine.evaluation.sets import load_images
from morphnode_engine.networks.stn import apply_partial_warps
from morphnode_engine.training.recipe import GraphSpec
from morphnode_engine.training.run import CHECKPOINT_FILE, FORMAT_VERSION, open_run
from morphnode_export.graph import export_graph


@pytest.fixture(scope="module")
def model(model_path):
    return Model(model_path, device="cpu")


@pytest.fixture(scope="module")
def images(ellipse_directory):
    return list(load_images(sorted(ellipse_directory.iterdir())[:12], 32))


def test_file_holds_two_graphs_and_no_source_paths(model_path):
    info, contents = read_model(model_path)
    assert (info.preset, info.size, info.axes, info.name) == ("paper", 32, 2, "ellipses")
    assert contents.keys() == {"stn", "generator"}
    assert b".py" not in model_path.read_bytes().replace(b"pytorch", b"")


def test_exported_stn_aligns_silhouettes(model, images):
    pairs = list(zip(images[::2], images[1::2], strict=True))
    gains = [
        compute_midpoint_iou(model.solve(a, b)) - compute_midpoint_iou(make_dissolve(a, b)) for a, b in pairs
    ]
    assert np.mean(gains) > 0.1


@pytest.mark.parametrize(("time", "style"), [(0.5, 0.5), (0.25, 0.75)])
def test_solved_frame_is_the_network_frame_minus_its_endpoint_errors(trained_run, model, images, time, style):
    def to_tensor(image):
        return torch.from_numpy(image).permute(2, 0, 1)[None]

    def to_array(batch):
        return batch.permute(0, 2, 3, 1).numpy()

    a, b = images[:2]
    specs = open_run(trained_run)[0].build_graph_specs()
    inputs = to_tensor(to_display(a)), to_tensor(to_display(b))
    times = torch.tensor([[0, 0], [1, 1], [time, style]])
    field = specs["stn"].module(*inputs)
    network_frames = to_array(specs["generator"].module(*inputs, field, times))
    np.testing.assert_allclose(
        model.solver.generate_paper_frames(a, b, times.numpy()), network_frames, atol=1e-3
    )

    first, last, inner = from_display(network_frames)
    errors = apply_partial_warps(to_tensor(first - a), to_tensor(last - b), field, torch.tensor([[time]]))
    expected = (inner - to_array(torch.lerp(*errors, style))[0])[..., :3].clip(0, 1)
    morph = model.solve(a, b, mix="linear")
    error = np.abs(morph.frame(time, style)[..., :3] - expected).mean()
    # The correction assumes bilinear sampling, and a frame uses a sharper filter.
    assert error < 0.25 * np.abs(morph.frame(time, style, generator=0)[..., :3] - expected).mean()
    assert np.array_equal(morph.frame(0), a) and np.array_equal(morph.frame(1), b)


class ExportDependentModule(torch.nn.Module):
    def forward(self, x):
        return x + (0.002 if torch.compiler.is_exporting() else 0.0)


def test_graph_that_differs_from_pytorch_is_rejected():
    with pytest.raises(MorphError, match=r"stn differs from PyTorch by 0\.002"):
        export_graph("stn", GraphSpec(ExportDependentModule(), {"x": torch.zeros(2)}, ("y",)))


def test_quantized_graph_is_smaller_and_accurate():
    torch.manual_seed(0)
    spec = GraphSpec(torch.nn.Linear(128, 128), {"input": torch.randn(2, 3, 128)}, ("y",), quantize=True)
    exported = export_graph("features", spec)
    assert len(exported.content) < 2 * 128 * 128 and 0.99 < exported.cosine < 1


def test_invalid_runs_and_outputs_are_rejected(run_cli, trained_run, model_path, tmp_path):
    run_directory = Path(shutil.copytree(trained_run, tmp_path / "run"))
    output = tmp_path / "new.morph"
    run_cli("export", run_directory, "-o", model_path, expected_error="--overwrite")
    run_cli(
        "export",
        run_directory,
        "-o",
        run_directory / CHECKPOINT_FILE,
        "--overwrite",
        expected_error="ends in .morph",
    )
    run_cli("export", tmp_path, "-o", output, expected_error="not a training run")

    (run_directory / CHECKPOINT_FILE).write_bytes((run_directory / CHECKPOINT_FILE).read_bytes()[:-100])
    run_cli("export", run_directory, "-o", output, expected_error="is damaged")
    torch.save({"a pickle": print}, run_directory / CHECKPOINT_FILE)
    run_cli("export", run_directory, "-o", output, expected_error="is damaged")
    (run_directory / CHECKPOINT_FILE).unlink()
    run_cli("export", run_directory, "-o", output, expected_error="no checkpoint yet")
    (run_directory / "run.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    run_cli("export", run_directory, "-o", output, expected_error="needs a newer morphnode")
    (run_directory / "run.json").write_text("[")
    run_cli("export", run_directory, "-o", output, expected_error="run.json is damaged")
    assert not output.exists()
