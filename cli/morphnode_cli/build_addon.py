"""`morphnode build-addon`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from morphnode import MorphError


def command(
    output_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The directory for the zips.")
    ],
    platform: Annotated[
        str | None, Option(help="linux-x64, windows-x64 or macos-arm64. By default, each of them.")
    ] = None,
    cuda: Annotated[
        bool, Option("--cuda", help="Bundle onnxruntime-gpu, which uses the machine's own CUDA and cuDNN.")
    ] = False,
) -> None:
    """Build the Blender extension: one zip for each platform."""
    if find_spec("pip") is None:
        raise MorphError(
            '`morphnode build-addon` downloads wheels with pip: install ".[addon]"'
            " from morphnode's source directory."
        )
    from morphnode.model.default import get_default_model_path
    from morphnode_export.addon.build import build_addon, list_platforms

    for name in [platform] if platform else list_platforms(cuda):
        path = build_addon(output_directory, name, get_default_model_path(), cuda)
        echo(f"{path} ({path.stat().st_size / 1e6:.0f} MB)")
    echo("In Blender, choose Edit > Preferences > Get Extensions > Install from Disk.")
