"""`--align` and `--match-color`: a pass over a chain's images that comes before its first solve."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ..core.sampling import Array
from ..media.read import decode_image
from ..render import Model
from ..render.chain import run_stabilizer
from ..solve.timelapse.chain import ChainStabilizer
from .inputs import Inputs
from .job import Reporter


@contextmanager
def open_stabilizer(inputs: Inputs, model: Model, reporter: Reporter) -> Iterator[ChainStabilizer]:
    """Update the placements of `inputs`, and provide the stabilizer that holds their features."""
    mirrored_indices = {index for index in range(len(inputs.clips)) if inputs.job.is_mirrored(index + 1)}
    with closing(ChainStabilizer(model.solver, inputs.size, mirrored_indices)) as stabilizer:
        _update_placements(inputs, stabilizer, reporter)
        yield stabilizer


def _update_placements(inputs: Inputs, stabilizer: ChainStabilizer, reporter: Reporter) -> None:
    job = inputs.job

    def read_image(index: int) -> Array:
        rgba = inputs.convert_to_rgba(decode_image(inputs.clips[index].path))
        reporter.advance_progress()
        return rgba

    reporter.start_progress(len(inputs.clips), "Aligning" if job.align else "Matching color")
    result = run_stabilizer(stabilizer, read_image, len(inputs.clips), job.align, job.match_color)
    for index, placement in enumerate(result.placements):
        if index + 1 in job.crop_centers:  # the user's crop overrules the alignment
            placement = replace(inputs.placements[index], gain=placement.gain)
        elif placement.center is not None:
            inputs.unresolved_indices.discard(index)
        inputs.placements[index] = placement
    for index, warning in result.warnings.items():
        reporter.show_warning(f"{inputs.clips[index].path} {warning}")
