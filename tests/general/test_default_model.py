import os
import shutil
import subprocess
import sys

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from morphnode.model import default, model_file
from morphnode.model.default import SHIPPED_WEIGHTS, get_default_model_path

INFO = default.INFO
GRAPH_NAMES = default.INFO.graph_names


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(default, "user_cache_path", lambda *_, **__: tmp_path)
    return tmp_path


@pytest.fixture
def builds(monkeypatch):
    """Replace `build_default_graphs` with a stub, and return the list of its calls."""
    calls = []
    monkeypatch.setattr(
        default, "build_default_graphs", lambda: calls.append("built") or dict.fromkeys(GRAPH_NAMES, b"a")
    )
    return calls


def test_shipped_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size <= 8_000_000


def test_model_is_built_once_and_rebuilt_if_truncated(cache_directory, builds):
    path = get_default_model_path()
    assert get_default_model_path() == path and len(builds) == 1
    path.write_bytes(path.read_bytes()[:50])
    assert model_file.read_info(get_default_model_path()) == INFO and len(builds) == 2


@pytest.mark.parametrize("source", ["general.safetensors", "stn.onnx", "hub.py"])
def test_changed_source_file_causes_a_rebuild(cache_directory, builds, monkeypatch, source):
    monkeypatch.setattr(
        default, "SOURCE_DIRECTORY", shutil.copytree(default.SOURCE_DIRECTORY, cache_directory / "sources")
    )
    original_path = get_default_model_path()
    content = bytearray((default.SOURCE_DIRECTORY / source).read_bytes())
    content[len(content) // 2] ^= 1
    (default.SOURCE_DIRECTORY / source).write_bytes(content)
    assert get_default_model_path() != original_path and len(builds) == 2


def test_package_holds_no_pretrained_weights():
    assert default.get_bare_graph_path("features").stat().st_size < 100_000


def test_interrupted_build_leaves_no_files(cache_directory, builds, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(model_file.zipfile.ZipFile, "writestr", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        get_default_model_path()
    assert not list(cache_directory.iterdir())


def test_concurrent_builds_leave_one_valid_model(cache_directory, builds, monkeypatch):
    real_writestr = model_file.zipfile.ZipFile.writestr

    def write_after_concurrent_build(*arguments):
        if len(builds) == 1:
            get_default_model_path()
        real_writestr(*arguments)

    monkeypatch.setattr(model_file.zipfile.ZipFile, "writestr", write_after_concurrent_build)
    path = get_default_model_path()
    assert len(builds) == 2 and list(cache_directory.iterdir()) == [path]
    assert model_file.read_model(path)[0] == INFO


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_offline_first_run_names_the_missing_weights(tmp_path):
    empty_caches = {
        "XDG_CACHE_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [
        sys.executable,
        "-c",
        "from morphnode_cli.app import main; main()",
        "demo",
        "-o",
        tmp_path / "demo",
    ]
    result = subprocess.run(command, env=os.environ | empty_caches, capture_output=True, text=True)
    assert result.returncode != 0 and "Traceback" not in result.stderr
    assert "dinov2" in result.stderr and "huggingface.co" in result.stderr
    assert not list(tmp_path.rglob("*.morph"))


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_cached_weights_build_offline_without_pytorch(tmp_path):
    default_graphs = default.build_default_graphs()
    offline_variables = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    script = (
        "import sys; sys.modules['torch'] = None; import numpy as np; from morphnode import Model;"
        " Model().solve(*np.ones((2, 8, 8, 3), np.float32))"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | offline_variables, check=True)
    (built_path,) = tmp_path.rglob("*.morph")
    assert model_file.read_model(built_path)[1] == default_graphs


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's directories with HOME")
@pytest.mark.parametrize("first_import", ["morphnode", "morphnode_export"])
def test_solve_writes_no_telemetry(tmp_path, first_import):
    """With telemetry enabled, ONNX Runtime keeps an identifier and its unsent events in the user's cache."""
    script = (
        f"import sys, {first_import}, onnxruntime, numpy as np; from morphnode import Model;"
        " Model(sys.argv[1]).solve(*np.ones((2, 8, 8, 3), np.float32))"
    )
    # No other variable is inherited, since ONNX Runtime also disables telemetry when it detects CI.
    minimal_environment = {"HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run(
        [sys.executable, "-c", script, get_default_model_path()], env=minimal_environment, check=True
    )
    assert not [path for path in tmp_path.rglob("*") if "onnxruntime" in str(path)]
