"""The built zip and saved files, each in a Blender of its own with an empty user directory."""

import email
import json
import subprocess
import sys
import tomllib
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from morphnode import MorphError
from morphnode_export.addon.build import build_addon
from morphnode_export.addon.demo import write_demo_blend

PLATFORMS = {"linux": "linux-x64", "win32": "windows-x64", "darwin": "macos-arm64"}
PLATFORM = PLATFORMS[sys.platform]
INSTALL_SCRIPT = """
for name in ("torch", "morphnode", "cv2", "OpenImageIO", "scipy", "onnx", "pip"):
    sys.modules[name] = None
bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default", enable_on_install=True)
assert "onnxruntime" not in sys.modules
# Blender itself has no other ONNX Runtime, but this Python may.
sys.path.sort(key=lambda entry: not entry.startswith(os.environ["BLENDER_USER_RESOURCES"]))
installed = Path(sys.modules["bl_ext.user_default.morphnode"].__file__).parent
for path in (installed, *installed.rglob("*")):
    path.chmod(0o555)
before = {path for path in installed.rglob("*") if "__pycache__" not in path.parts}
bpy.ops.morphnode.add(image_a="a.exr", image_b="b.exr", frame_start=1, frame_end=5)
render([1, 2, 5])
assert before == {path for path in installed.rglob("*") if "__pycache__" not in path.parts}
Path("runtime.json").write_text(json.dumps(sys.modules["onnxruntime"].__file__))
for path in (installed, *installed.rglob("*")):
    path.chmod(0o755)
bpy.ops.preferences.addon_disable(module="bl_ext.user_default.morphnode")
assert not bpy.app.handlers.render_init
"""


def get_declared_dependencies(archive, wheel, platform):
    with zipfile.ZipFile(BytesIO(archive.read(wheel.removeprefix("./")))) as files:
        (name,) = (name for name in files.namelist() if name.endswith(".dist-info/METADATA"))
        lines = email.message_from_bytes(files.read(name)).get_all("Requires-Dist", [])
    environment = {
        "sys_platform": {name: system for system, name in PLATFORMS.items()}[platform],
        "extra": "",
    }
    return {
        requirement.name
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate(environment)
    }


def validate_extension(bpy, path):
    (validator,) = Path(bpy.utils.resource_path("LOCAL")).rglob("bl_pkg/cli/blender_ext.py")
    result = subprocess.run([sys.executable, validator, "validate", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("platform", ["linux-x64", "windows-x64", "macos-arm64"])
@pytest.mark.one_blender
def test_each_zip_is_valid_small_and_credited(bpy, bundled_model, tmp_path, platform):
    path = build_addon(tmp_path, platform, bundled_model)
    validate_extension(bpy, path)
    assert path.stat().st_size < 190e6
    with zipfile.ZipFile(path) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
        assert manifest["copyright"]
        bundled = [wheel.removeprefix("./wheels/").split("-") for wheel in manifest["wheels"]]
        runtimes = {python: version for name, version, python, *_ in bundled if name == "onnxruntime"}
        assert list(runtimes) == [python for name, _, python, *_ in bundled if name == "pillow"]
        assert list(runtimes) == ["cp311", "cp313", "cp314"]
        assert (runtimes["cp311"] == "1.20.1") == (platform == "windows-x64")
        for wheel in manifest["wheels"]:
            assert get_declared_dependencies(archive, wheel, platform) - {name for name, *_ in bundled} <= {
                "numpy"
            }, wheel
        assert {wheel.removeprefix("./") for wheel in manifest["wheels"]} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.startswith("render/")]
        assert b"DINOv2" in archive.read("CREDITS.md")
        assert b"GNU GENERAL PUBLIC LICENSE" in archive.read("LICENSE")
        assert b"MIT License" in archive.read("licences/onnxruntime/LICENSE")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"]


def test_there_is_no_cuda_build_for_macos(bundled_model, tmp_path):
    with pytest.raises(MorphError, match="with CUDA must be one of linux-x64, windows-x64"):
        build_addon(tmp_path, "macos-arm64", bundled_model, cuda=True)


def test_the_installed_zip_renders_the_library_frames_from_a_read_only_directory(
    scene_fixture, bundled_model, reference
):
    scene_fixture.write_image(scene_fixture.a, "a.exr")
    scene_fixture.write_image(scene_fixture.b, "b.exr")
    scene_fixture.run_in_subprocess(
        INSTALL_SCRIPT, build_addon(scene_fixture.directory, PLATFORM, bundled_model)
    )
    assert Path(json.loads((scene_fixture.directory / "runtime.json").read_text())).is_relative_to(
        scene_fixture.directory / "user"
    )
    assert np.abs(scene_fixture.read_image(scene_fixture.directory / "1.exr") - scene_fixture.a).max() < 1e-3
    assert np.abs(scene_fixture.read_image(scene_fixture.directory / "5.exr") - scene_fixture.b).max() < 1e-3
    assert (
        np.abs(scene_fixture.read_image(scene_fixture.directory / "2.exr") - reference.frame(0.25)).mean()
        < 2e-3
    )


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_the_demo_file_renders_in_any_order_without_the_add_on(scene_fixture, bpy, bundled_model, reference):
    paths = [
        scene_fixture.write_image(scene_fixture.a, "a.exr"),
        scene_fixture.write_image(scene_fixture.b, "b.exr"),
    ]
    write_demo_blend(*paths, scene_fixture.directory / "demo.blend", 5, bundled_model)
    for path in paths:
        path.unlink()
    script = "bpy.ops.wm.open_mainfile(filepath='demo.blend'); render([4, 1, 2]); bpy.ops.wm.save_mainfile()"
    scene_fixture.run_in_subprocess(script)
    for frame in (1, 2, 4):
        expected = reference.frame((frame - 1) / 4)
        assert (
            np.abs(scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr") - expected).mean()
            < 1e-3
        )
    bpy.ops.wm.open_mainfile(filepath=str(scene_fixture.directory / "demo.blend"))
    assert not scene_fixture.get_stale_reason()
