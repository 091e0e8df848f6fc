"""The unmodified PyPI wheels that the extension needs, for Blender's Pythons and platforms."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from morphnode import MorphError
from morphnode.core.atomic import atomic_path

# Of Blender 5.0, of 5.1 onward, and of the builds in Linux distributions.
PYTHON_VERSIONS = ("3.11", "3.13", "3.14")
# The oldest systems that Blender 5 runs on, or that ONNX Runtime is built for.
PLATFORM_TAGS = {
    "linux-x64": ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64"),
    "windows-x64": ("win_amd64",),
    "macos-arm64": ("macosx_14_0_arm64",),
}
# Keyed by whether the zip is for CUDA.
RUNTIME = {False: "onnxruntime==1.32.0", True: "onnxruntime-gpu==1.32.0"}
# On Windows, Blender 5.0 loads a C++ runtime on which later versions crash.
LEGACY_RUNTIME = {False: "onnxruntime==1.20.1", True: "onnxruntime-gpu==1.20.2"}
IMAGE_READERS = ("pillow==13.1.0", "openexr==3.5.6")
# All but the first two are ONNX Runtime's dependencies. It also needs NumPy, which Blender provides.
PYTHON_INDEPENDENT = (
    "threadpoolctl==3.8.0",
    "pymediainfo==8.0.0",
    "flatbuffers==26.12.11",
    "packaging==26.4",
    "protobuf==7.37.1",
)
LEGACY_RUNTIME_DEPENDENCIES = (
    "coloredlogs==15.0.2",
    "humanfriendly==10.1",
    "pyreadline3==3.6.1",
    "sympy==1.14.0",
    "mpmath==1.3.0",
)


def fetch_wheels(platform: str, cuda: bool) -> list[Path]:
    """Return the paths of every wheel for `platform`, starting with ONNX Runtime for each Python version."""
    is_windows = platform.startswith("windows")
    requirements = [
        ((LEGACY_RUNTIME if is_windows and version == "3.11" else RUNTIME)[cuda], version)
        for version in PYTHON_VERSIONS
    ]
    requirements += [(reader, version) for reader in IMAGE_READERS for version in PYTHON_VERSIONS]
    shared_requirements = PYTHON_INDEPENDENT + (LEGACY_RUNTIME_DEPENDENCIES if is_windows else ())
    requirements += [(requirement, PYTHON_VERSIONS[0]) for requirement in shared_requirements]
    with ThreadPoolExecutor(4) as executor:
        return list(executor.map(partial(_fetch_wheel, platform), *zip(*requirements, strict=True)))


def _fetch_wheel(platform: str, requirement: str, python_version: str) -> Path:
    """Return the cached wheel, after downloading it with pip if necessary."""
    cache_key = f"{requirement.replace('==', '-')}-{platform}-{python_version}"
    cache_directory = user_cache_path("morphnode", appauthor=False) / "wheels" / cache_key
    for wheel in cache_directory.glob("*.whl"):
        return wheel
    with tempfile.TemporaryDirectory(prefix="morphnode") as download_directory:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += [f"--platform={tag}" for tag in PLATFORM_TAGS[platform]]
        command += [f"--python-version={python_version}", "--dest", download_directory, requirement]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            reason = result.stderr.strip().splitlines()[-1].removeprefix("ERROR: ").rstrip(".")
            raise MorphError(
                f"Cannot download {requirement} for {platform}, which needs the network: {reason}."
            )
        (wheel,) = Path(download_directory).glob("*.whl")
        with atomic_path(cache_directory / wheel.name) as staged_path:
            staged_path.write_bytes(wheel.read_bytes())
    return cache_directory / wheel.name
