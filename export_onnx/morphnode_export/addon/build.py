"""Building one extension zip: the add-on's source, a model, the wheels and their licences."""

import json
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import morphnode
from morphnode import MorphError
from morphnode.core.atomic import atomic_path
from morphnode.model.model_file import read_info

from .wheels import PLATFORM_TAGS, fetch_wheels

PACKAGE_DIRECTORY = Path(morphnode.__file__).parent
# `model` is not recursive: the zip holds the built default model instead of `model/default/`.
SOURCE_PATTERNS = (
    "__init__.py",
    "model/*.py",
    *(f"{package}/**/*.py" for package in ("core", "frame", "guides", "solve", "blender")),
)
MANIFEST_FILE = "blender_manifest.toml"
CREDITS_TEMPLATE = """\
# What this extension bundles

| Part | Makers | Licence |
|---|---|---|
| morphnode | its contributors | GPL-3.0-or-later: `LICENSE` |
| `wheels/`: ONNX Runtime, unmodified | Microsoft | MIT: `licences/onnxruntime` |
| `wheels/`: {other_wheels}, unmodified | their contributors | in each wheel, or named in its metadata |
| `model/`: DINOv2-small and SAM 2.1 tiny, in 8 bits | Meta AI | Apache-2.0: `licences/Apache-2.0.txt` |

## The model

{model_credits}
"""


def list_platforms(cuda: bool) -> list[str]:
    return [platform for platform in PLATFORM_TAGS if not (cuda and platform.startswith("macos"))]


def build_addon(output_directory: Path, platform: str, model_path: Path, cuda: bool = False) -> Path:
    """Write the zip for `platform` into `output_directory`, and return its path."""
    if platform not in list_platforms(cuda):
        raise MorphError(
            f"The platform{' with CUDA' * cuda} must be one of {', '.join(list_platforms(cuda))}."
        )
    wheels = fetch_wheels(platform, cuda)
    manifest = (PACKAGE_DIRECTORY / MANIFEST_FILE).read_text(encoding="utf-8")
    version = tomllib.loads(manifest)["version"]
    build_keys = {"platforms": [platform], "wheels": [f"./wheels/{wheel.name}" for wheel in wheels]}
    manifest_header = "".join(f"{key} = {json.dumps(value)}\n" for key, value in build_keys.items())
    other_wheels = dict.fromkeys(
        wheel.name.split("-")[0] for wheel in wheels if "onnxruntime" not in wheel.name
    )
    text_files = {
        MANIFEST_FILE: manifest_header + manifest,
        "CREDITS.md": CREDITS_TEMPLATE.format(
            other_wheels=", ".join(other_wheels), model_credits=read_info(model_path).credits
        ),
        "LICENSE": metadata.distribution("morphnode").read_text("licenses/LICENSE") or "",
        "licences/Apache-2.0.txt": Path(__file__).with_name("Apache-2.0.txt").read_text(encoding="utf-8"),
    }
    sources = [path for pattern in SOURCE_PATTERNS for path in PACKAGE_DIRECTORY.glob(pattern)]
    zip_path = output_directory / f"morphnode-{version}-{platform}{'-cuda' * cuda}.zip"
    with (
        atomic_path(zip_path) as staged_path,
        zipfile.ZipFile(staged_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, text in text_files.items():
            archive.writestr(name, text)
        with zipfile.ZipFile(wheels[1]) as runtime_wheel:  # the first may be `LEGACY_RUNTIME`
            for name in ("onnxruntime/LICENSE", "onnxruntime/ThirdPartyNotices.txt"):
                archive.writestr(f"licences/{name}", runtime_wheel.read(name))
        for source in sorted(sources):
            archive.writestr(source.relative_to(PACKAGE_DIRECTORY).as_posix(), source.read_bytes())
        archive.write(model_path, "model/general.morph", compresslevel=1)
        for wheel in wheels:
            archive.write(wheel, f"wheels/{wheel.name}", zipfile.ZIP_STORED)
    return zip_path
