"""`morphnode export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from morphnode import MorphError

from .extras import require_training


def command(
    run_directory: Annotated[
        Path,
        Argument(metavar="RUN", help="The directory that `morphnode train` wrote. It may still be training."),
    ],
    model_path: Annotated[
        Path, Option("--output", "-o", metavar="NAME.morph", help="The model file to write.")
    ],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file if it exists.")] = False,
) -> None:
    """Turn a training run into one .morph file for Blender, the library and the command line."""
    require_training("export")
    if model_path.suffix.lower() != ".morph" or model_path.is_dir():
        raise MorphError(f"The output must be a file whose name ends in .morph, and {model_path} is not.")
    if model_path.exists() and not overwrite:
        raise MorphError(f"{model_path} already exists: pass --overwrite to replace it.")

    from morphnode_export.run import export_run

    for name, graph in export_run(run_directory, model_path, overwrite).items():
        int8_summary = "" if graph.cosine is None else f"; as int8, cosine {graph.cosine:.4f}"
        echo(f"{name}: within {graph.max_error:.1e} of PyTorch{int8_summary}")
    echo(f"Wrote {model_path} ({model_path.stat().st_size / 1e6:.1f} MB)")
