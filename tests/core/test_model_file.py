import json
import zipfile

import numpy as np
import pytest

from morphnode import Model, MorphError
from morphnode.model.model_file import FORMAT_VERSION, MAX_BYTES, ModelInfo, read_model, write_model

INFO = ModelInfo("paper", 32, 2, name="Schuhe ü", credits="none")
GRAPHS = {"stn": b"first graph", "generator": b"second graph"}
METADATA = {"format_version": 1, "preset": "paper", "size": 32, "axes": 2}


def write_archive(path, metadata=METADATA, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("model.json", json.dumps(metadata))
        for name, content in ({"stn.onnx": b"x", "generator.onnx": b"y"} | members).items():
            file.writestr(name, content)
    return path


def get_load_error(path):
    with pytest.raises(MorphError) as raised:
        Model(path)
    assert path.name in str(raised.value) and "\n" not in str(raised.value)
    return str(raised.value)


def test_model_round_trips(tmp_path):
    write_model(tmp_path / "new/m.morph", INFO, GRAPHS)
    assert read_model(tmp_path / "new/m.morph") == (INFO, GRAPHS)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["m.morph"]


def test_corruption_at_any_byte_is_rejected_or_harmless(tmp_path):
    path = tmp_path / "m.morph"
    write_model(path, INFO, GRAPHS)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    rejected_count = 0
    for index in range(len(content)):
        for corrupted in (content[:index], np.where(np.arange(len(content)) == index, ~content, content)):
            path.write_bytes(corrupted.tobytes())
            try:
                assert read_model(path) == (INFO, GRAPHS)
            except MorphError:
                rejected_count += 1
    assert rejected_count > len(content)


def test_missing_file_and_directory_are_named(tmp_path):
    assert "Cannot read" in get_load_error(tmp_path / "gone.morph")
    assert "Cannot read" in get_load_error(tmp_path)


def test_invalid_onnx_is_rejected(tmp_path):
    assert "damaged" in get_load_error(write_archive(tmp_path / "m.morph"))


def test_future_format_version_is_reported(tmp_path):
    metadata = {"format_version": FORMAT_VERSION + 1, "other": []}
    assert "needs a newer morphnode" in get_load_error(write_archive(tmp_path / "m.morph", metadata))


@pytest.mark.parametrize(
    "overrides", [{"size": 10**6}, {"size": "32"}, {"preset": ["x"]}, {"axes": 3}, {"name": 1}]
)
def test_invalid_metadata_is_rejected(tmp_path, overrides):
    with pytest.raises(MorphError, match="damaged"):
        read_model(write_archive(tmp_path / "m.morph", METADATA | overrides))


@pytest.mark.parametrize("name", ["../outside.txt", "/outside.txt", "C:outside.txt"])
def test_member_with_a_path_is_rejected(tmp_path, name):
    assert "other directories" in get_load_error(write_archive(tmp_path / "m.morph", **{name: b""}))


def test_oversized_model_is_rejected_from_its_index(tmp_path):
    with zipfile.ZipFile(write_archive(tmp_path / "m.morph"), "a") as file:
        file.writestr("features.onnx", b"")
        file.getinfo("features.onnx").file_size = MAX_BYTES + 1
    assert "512 MB" in get_load_error(tmp_path / "m.morph")
