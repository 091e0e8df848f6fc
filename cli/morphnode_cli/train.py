"""`morphnode train`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from morphnode import MorphError

from .extras import require_training


def command(
    directory: Annotated[
        Path, Argument(help="Images to train on, in any mix of subdirectories and formats.")
    ],
    run_directory: Annotated[Path, Option("--output", "-o", metavar="RUN", help="Directory for the run.")],
    preset: Annotated[
        str | None,
        Option(help="general (the default) fine-tunes the shipped model; paper trains one from scratch."),
    ] = None,
    axes: Annotated[
        int | None, Option(help="2 (the default) trains content and style time separately; 1 does not.")
    ] = None,
    size: Annotated[int | None, Option(metavar="PX", help="The networks' working size.")] = None,
    batch_size: Annotated[int | None, Option(help="Pairs per step, in each process.")] = None,
    steps: Annotated[int | None, Option(help="The run's total steps, across resumes.")] = None,
    minutes: Annotated[float | None, Option(help="The run's total minutes, across resumes.")] = None,
    seed: Annotated[int | None, Option(help="Seed for the initial weights and all sampling.")] = None,
    ablate: Annotated[
        list[str] | None,
        Option(help="Leave out a part of the paper: gan, local-ps, global-ps, reconstruction, adain or stn."),
    ] = None,
    config_path: Annotated[
        Path | None, Option("--config", help="A TOML file of settings. Options given here override it.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Continue the run from its checkpoint.")] = False,
    verdict: Annotated[
        bool, Option(help="End by comparing the result with the shipped model on held-out images.")
    ] = True,
) -> None:
    """Train a model on a directory of images."""
    require_training("train")
    from morphnode_engine.training.config import read_overrides
    from morphnode_engine.training.hardware import is_main_process, retain_freed_memory
    from morphnode_engine.training.loop import train

    options = {
        "preset": preset,
        "axes": axes,
        "size": size,
        "batch_size": batch_size,
        "steps": steps,
        "minutes": minutes,
        "seed": seed,
        "ablate": ablate or None,
    }
    overrides = read_overrides(config_path) if config_path else {}
    if steps is not None or minutes is not None:  # a budget given here replaces the file's, in either unit
        overrides |= {"steps": None, "minutes": None}
    overrides |= {name: value for name, value in options.items() if value is not None}
    retain_freed_memory()
    train(directory, run_directory, overrides, resume=resume, device=device)
    if verdict and is_main_process():
        from .verdict import report_verdict

        try:
            report_verdict(directory, run_directory, device)
        except MorphError as error:  # the training itself has succeeded
            echo(f"No verdict. {error}", err=True)
