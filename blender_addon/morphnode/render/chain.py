"""Solving a chain of stills, each into the next, with one placement an image."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import TypedDict

from numpy.typing import ArrayLike

from ..core.canvas import FitMode
from ..core.errors import MorphError
from ..core.placement import AUTOMATIC
from ..core.sampling import Array
from ..core.steps import Steps, run_steps
from ..solve.cropping.planner import CropPlanner
from ..solve.settings import LayerMode, MixMode
from ..solve.solver import Solver
from ..solve.timelapse.chain import ChainPlacements, ChainStabilizer, SourceImage
from .placing import resolve_image_placement
from .plates import Plate, Scaling, Size, copy_as_rgba, get_image_size


class ChainOptions(TypedDict, total=False):
    """Those of `Options` that apply to every transition."""

    size: Size | None
    fit: FitMode
    scaling: Scaling
    stiffness: float
    layers: LayerMode
    mix: MixMode
    even_pace: bool
    separate_style: bool


def run_stabilizer(
    stabilizer: ChainStabilizer,
    read_image: Callable[[int], Array],
    count: int,
    align: bool,
    match_color: bool,
) -> ChainPlacements:
    """Place `count` images. `read_image` returns one as (H, W, 4), and is called once for each index."""

    def read_source(index: int) -> Steps[SourceImage]:
        yield 0.0
        pixels = read_image(index)
        return SourceImage(pixels, get_image_size(pixels))

    return run_steps(
        stabilizer.compute_placements(read_source, [AUTOMATIC] * count, align=align, match_color=match_color)
    )


def iter_chain_plates(
    solver: Solver,
    planner: CropPlanner,
    images: Sequence[ArrayLike],
    size: Size,
    options: ChainOptions,
    align: bool,
    match_color: bool,
) -> Generator[tuple[Plate, tuple[str, ...]], None, None]:
    """Yield each image on a canvas of `size`, with the warnings about its placement."""
    fit = options.get("fit", "fill")
    if align and fit != "fill":
        raise MorphError(f"Alignment crops the images, so it needs the fit fill, not {fit!r}.")

    def read_image(index: int) -> Array:
        return copy_as_rgba(images[index], f"images[{index}]")

    with ExitStack() as stack:
        stabilizer = None
        result = ChainPlacements([AUTOMATIC] * len(images), {})
        if align or match_color:
            stabilizer = stack.enter_context(closing(ChainStabilizer(solver, size)))
            result = run_stabilizer(stabilizer, read_image, len(images), align, match_color)
        for index, placement in enumerate(result.placements):
            name = f"images[{index}]"
            rgba = read_image(index)
            placement = resolve_image_placement(planner, placement, [(rgba, None)], name)
            plate = Plate.from_owned_rgba(rgba, size, fit, options.get("scaling", "smooth"), placement)
            del rgba
            if stabilizer:
                stabilizer.share_features(index, plate.pixels, plate.to_source)
            yield plate, (f"{name} {result.warnings[index]}",) if index in result.warnings else ()
