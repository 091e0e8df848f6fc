"""`morphnode blend`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from morphnode import MorphError
from morphnode.animation.job import Job

from .options import (
    BackgroundOption,
    DepthOption,
    DeviceChoice,
    DeviceOption,
    FitChoice,
    FitOption,
    MixChoice,
    MixOption,
    ModelOption,
    OverwriteOption,
    ScalingChoice,
    ScalingOption,
    SizeOption,
    StiffnessOption,
    import_job_modules,
    parse_color,
    parse_size,
)


def run_blend(
    inputs: Annotated[
        list[Path], Argument(metavar="A B [C ...]", help="From 2 to 500 images, or a directory of them.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .png, .exr, .tif or .jpg file.")
    ],
    weights: Annotated[
        str | None,
        Option(metavar="W,W,...", help="Each image's share, such as 1,1,2. All are equal by default."),
    ] = None,
    size: SizeOption = None,
    fit: FitOption = FitChoice.fill,
    scaling: ScalingOption = ScalingChoice.smooth,
    stiffness: StiffnessOption = 0.5,
    mix: MixOption = MixChoice.perceptual,
    depth: DepthOption = None,
    background: BackgroundOption = None,
    model: ModelOption = None,
    device: DeviceOption = DeviceChoice.auto,
    overwrite: OverwriteOption = False,
) -> None:
    """Average the shapes and colors of two or more images."""
    # All parameters but `weights` are fields of `Job`. Those below need parsing first.
    fields = dict(locals())
    del fields["weights"]
    fields |= {"size": parse_size(size), "background": parse_color(background)}
    fields |= {"fit": fit.value, "scaling": scaling.value, "device": device.value, "mix": mix.value}
    parsed_weights = _parse_weights(weights)
    import_job_modules("morphnode.animation.blend_job")
    from morphnode.animation.blend_job import run_blend_job
    from morphnode.render.jit import claim_llvm_options

    from .progress import open_terminal_reporter

    claim_llvm_options()
    with open_terminal_reporter() as reporter:
        run_blend_job(Job(**fields), parsed_weights, reporter)


def _parse_weights(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(weight) for weight in text.split(",")]
    except ValueError:
        raise MorphError(
            f"--weights must be numbers with commas between them, such as 1,1,2, not {text}."
        ) from None
