"""The options that `morphnode morph` and `morphnode blend` share, and their parsing."""

import gc
import math
import os
import re
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from morphnode import MorphError

FitChoice = StrEnum("FitChoice", ["fill", "fit", "stretch"])
ScalingChoice = StrEnum("ScalingChoice", ["smooth", "nearest"])
MixChoice = StrEnum("MixChoice", ["perceptual", "linear"])
DeviceChoice = StrEnum("DeviceChoice", ["auto", "cpu", "cuda"])


def create_fraction_option(help: str) -> Any:
    def reject_nan(value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise typer.BadParameter("it must be a number from 0 to 1.")
        return value

    return Option(min=0, max=1, metavar="0..1", callback=reject_nan, help=help)


def create_file_option(help: str) -> Any:
    return Option(metavar="FILE", help=help)


SizeOption = Annotated[
    str | None, Option(metavar="WxH", help="Frame size, or a width alone. A's by default.")
]
FitOption = Annotated[FitChoice, Option(help="How an image of another shape meets the frame.")]
ScalingOption = Annotated[
    ScalingChoice, Option(help="How images are resized; nearest keeps pixel art sharp.")
]
StiffnessOption = Annotated[float, create_fraction_option("From free to nearly rigid.")]
MixOption = Annotated[MixChoice, Option(help="How colors mix; linear adds light.")]
DepthOption = Annotated[
    int | None, Option(metavar="8|16|32", help="Bits per channel. The inputs' by default.")
]
BackgroundOption = Annotated[
    str | None,
    Option(metavar="COLOR", help="Composite the frames over a color, such as white or #203040."),
]
ModelOption = Annotated[Path | None, create_file_option("A .morph model, in place of the general one.")]
DeviceOption = Annotated[DeviceChoice, Option(help="Where to solve.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]


def parse_size(text: str | None) -> tuple[int, int | None] | None:
    if text is None:
        return None
    match = re.fullmatch("([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", text)
    if not match:
        raise MorphError(f"--size must be like 1920x1080, or a width alone, not {text}.")
    return int(match[1]), int(match[2]) if match[2] else None


def parse_color(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    from PIL import ImageColor

    try:
        return ImageColor.getrgb(text)[:3]
    except ValueError:
        raise MorphError(f"--background must be a color such as white or #203040, not {text}.") from None


def import_job_modules(job_module: str) -> None:
    """Import `job_module` with process settings that suit a command, which owns its process."""
    # The solve's matrices are small, and idle OpenBLAS threads spin on the cores that ONNX Runtime needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules are never garbage. Scanning them during import and at exit takes 10% of a short job.
    gc.disable()
    for module in (job_module, ".progress"):
        import_module(module, __package__)
    gc.freeze()
    gc.enable()
