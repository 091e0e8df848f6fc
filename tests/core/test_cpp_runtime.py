import sys

import pytest

from morphnode import MorphError
from morphnode.model import cpp_runtime


@pytest.mark.parametrize(
    ("cpp_version", "onnx_runtime_version", "is_rejected"),
    [((14, 29), "1.21.0", True), ((14, 29), "1.20.1", False), ((14, 44), "1.32.0", False)],
)
def test_incompatible_runtime_is_named_and_not_imported(
    tmp_path, monkeypatch, cpp_version, onnx_runtime_version, is_rejected
):
    metadata = tmp_path / f"onnxruntime-{onnx_runtime_version}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Name: onnxruntime\nVersion: {onnx_runtime_version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.setattr(cpp_runtime, "_get_cpp_runtime_version", lambda: cpp_version)
    if is_rejected:
        with pytest.raises(MorphError, match=r"1\.21 needs version 14\.40 .* has 14\.29"):
            cpp_runtime.require_cpp_runtime()
    else:
        cpp_runtime.require_cpp_runtime()
    assert "onnxruntime" not in sys.modules


@pytest.mark.skipif(sys.platform != "win32", reason="reads a Windows library")
def test_loaded_runtime_version_is_read():
    assert (14, 0) < cpp_runtime._get_cpp_runtime_version() != cpp_runtime.MIN_CPP_RUNTIME
