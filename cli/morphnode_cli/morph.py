"""`morphnode morph`."""

import re
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from morphnode import MorphError
from morphnode.animation.job import DEFAULT_FRAME_COUNT, DEFAULT_RATE, Job
from morphnode.core.easing import Easing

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
    create_file_option,
    create_fraction_option,
    import_job_modules,
    parse_color,
    parse_size,
)

MAX_FRAME_COUNT = 100_000
NTSC_RATES = {"23.976": "24000/1001", "23.98": "24000/1001", "29.97": "30000/1001", "59.94": "60000/1001"}

LayersChoice = StrEnum("LayersChoice", {"auto": "auto", "one": "1", "two": "2"})


def _create_count_option(minimum: int, help: str) -> Any:
    return Option(min=minimum, max=MAX_FRAME_COUNT, metavar="N", help=help)


def run_morph(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="A B [C ...]",
            help="Images, a directory, or two clips: movies or name_####.png.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="dir/f_####.png, .exr, .tif or .jpg; or .mp4, .mov, .webm, .gif, .webp.",
        ),
    ] = None,
    frames: Annotated[
        int | None,
        _create_count_option(
            2,
            f"Frames per transition, with both ends: {DEFAULT_FRAME_COUNT}, or the shorter clip's length.",
        ),
    ] = None,
    fps: Annotated[
        str | None,
        Option(
            metavar="RATE", help=f"Frame rate: {DEFAULT_RATE}, or the first movie's. Clips keep their speed."
        ),
    ] = None,
    size: SizeOption = None,
    fit: FitOption = FitChoice.fill,
    scaling: ScalingOption = ScalingChoice.smooth,
    crop_a: Annotated[
        str | None,
        Option(
            metavar="X,Y", help="The center of A's crop, 0..1 from the top left. On its subject by default."
        ),
    ] = None,
    crop_b: Annotated[str | None, Option(metavar="X,Y", help="The same for B.")] = None,
    crop: Annotated[
        list[str] | None, Option(metavar="N:X,Y", help="The same for image N of a chain, counted from 1.")
    ] = None,
    align: Annotated[
        bool, Option("--align", help="Give the images' common subject one position, size and roll.")
    ] = False,
    match_color: Annotated[
        bool, Option("--match-color", help="Even exposure and white balance, but keep slow changes.")
    ] = False,
    mirror_b: Annotated[
        bool, Option("--mirror-b", help="Flip B left to right, for subjects that face opposite ways.")
    ] = False,
    mirror: Annotated[
        list[int] | None, Option(metavar="N", help="The same for image N of a chain, counted from 1.")
    ] = None,
    easing: Annotated[
        Easing, Option(help="How time speeds up and slows down; back and elastic overshoot.")
    ] = Easing.LINEAR,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Allow a --time from -1 to 2, which exaggerates the shape.")
    ] = False,
    even_pace: Annotated[
        bool, Option("--even-pace", help="Make equal steps look like equal change.")
    ] = False,
    hold: Annotated[int, _create_count_option(0, "Extra frames on each image.")] = 0,
    loop: Annotated[bool, Option("--loop", help="Morph from the last image back to the first.")] = False,
    ping_pong: Annotated[bool, Option("--ping-pong", help="Play forwards and then backwards.")] = False,
    time: Annotated[
        float | None, Option(metavar="0..1", help="Write only the one frame at this time.")
    ] = None,
    style: Annotated[
        float | None, create_fraction_option("A fixed style time: 0 keeps A's look and 1 takes B's.")
    ] = None,
    generator: Annotated[
        float, create_fraction_option("The generator's strength; 0 is a plain warp and dissolve.")
    ] = 1.0,
    stiffness: StiffnessOption = 0.5,
    guides: Annotated[
        list[Path] | None, create_file_option("JSON points and curves that the warp must satisfy.")
    ] = None,
    mask_a: Annotated[
        list[Path] | None, create_file_option("White on A's subject. A rough one will do.")
    ] = None,
    mask_b: Annotated[list[Path] | None, create_file_option("The same for B.")] = None,
    exact_masks: Annotated[
        bool, Option("--exact-masks", help="Cut along the masks, not along the edges found near them.")
    ] = False,
    clean_a: Annotated[
        list[Path] | None, create_file_option("A without its subject, instead of inpainting.")
    ] = None,
    clean_b: Annotated[list[Path] | None, create_file_option("The same for B.")] = None,
    layers: Annotated[
        LayersChoice, Option(help="1 warps the whole image; 2 forces a layer for the subject.")
    ] = LayersChoice.auto,
    mix: MixOption = MixChoice.perceptual,
    timing_matte: Annotated[
        list[Path] | None,
        Option("--matte", metavar="FILE", help="Timing, drawn on A: white changes early, black late."),
    ] = None,
    spread: Annotated[
        float, create_fraction_option("How early or late the matte makes things change.")
    ] = 0.5,
    skip_a: Annotated[int, _create_count_option(0, "How many of clip A's own frames to skip.")] = 0,
    skip_b: Annotated[int, _create_count_option(0, "The same for B.")] = 0,
    passes: Annotated[
        bool, Option("--passes", help="Add warps, ST maps, motion, confidence and the matte to EXR frames.")
    ] = False,
    sheet: Annotated[Path | None, create_file_option("Write a contact sheet.")] = None,
    grid: Annotated[Path | None, create_file_option("Write the grid of content time by style time.")] = None,
    debug_directory: Annotated[
        Path | None,
        Option("--debug-dir", metavar="DIRECTORY", help="Write the solver's diagnostics as JSON and PNGs."),
    ] = None,
    depth: DepthOption = None,
    background: BackgroundOption = None,
    start_frame: Annotated[int, Option(min=0, metavar="N", help="The first frame's number.")] = 1,
    model: ModelOption = None,
    device: DeviceOption = DeviceChoice.auto,
    overwrite: OverwriteOption = False,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write cached solutions.")] = False,
) -> None:
    """Morph A into B, and on into any further images."""
    # The parameters are the fields of `Job`. Those below need parsing first.
    fields = dict(locals())
    fields |= {"fps": _parse_rate(fps), "size": parse_size(size), "background": parse_color(background)}
    fields |= {"fit": fit.value, "scaling": scaling.value, "device": device.value, "mix": mix.value}
    fields["crop_centers"] = _parse_crops(*map(fields.pop, ("crop_a", "crop_b", "crop")))
    fields["mirror"] = mirror or ()
    fields["layers"] = int(layers) if layers.isdigit() else layers.value
    for name in ("guides", "mask_a", "mask_b", "clean_a", "clean_b", "timing_matte"):
        fields[name] = [None if path == Path("-") else path for path in fields[name] or ()]
    import_job_modules("morphnode.animation.run")
    run_job(Job(**fields))


def run_job(job: Job) -> None:
    from morphnode.animation.run import JobRunner
    from morphnode.render.jit import claim_llvm_options

    from .progress import open_terminal_reporter

    claim_llvm_options()
    with open_terminal_reporter() as reporter:
        JobRunner(job, reporter).run()


def _parse_rate(text: str | None) -> Fraction | None:
    if text is None:
        return None
    if re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,9}|/[1-9][0-9]{0,5})?", text):
        rate = Fraction(NTSC_RATES.get(text, text)).limit_denominator(1001)
        if Fraction(1, 10) <= rate <= 1000:
            return rate
    raise MorphError(f"--fps must be a rate from 0.1 to 1000, such as 25, 29.97 or 24000/1001, not {text}.")


def _parse_crops(
    crop_a: str | None, crop_b: str | None, crops: list[str] | None
) -> dict[int, tuple[float, float]]:
    """Return each crop's center by its input's number."""
    entries = [(1, "--crop-a", crop_a), (2, "--crop-b", crop_b)]
    for text in crops or ():
        if not (match := re.fullmatch("([1-9][0-9]{0,8}):(.*)", text)):
            raise MorphError(f"--crop must be an input's number and a center, such as 3:0.5,0.2, not {text}.")
        entries.append((int(match[1]), "--crop", match[2]))
    centers = {}
    for number, option, center in entries:
        if center is None:
            continue
        match = re.fullmatch(r"([0-9]*\.?[0-9]+), ?([0-9]*\.?[0-9]+)", center)
        if not match or max(map(float, match.groups())) > 1:
            raise MorphError(f"{option} needs a center X,Y from 0 to 1, such as 0.5,0.2, not {center}.")
        if number in centers:
            raise MorphError(f"The crop of input {number} is given twice.")
        centers[number] = float(match[1]), float(match[2])
    return centers
