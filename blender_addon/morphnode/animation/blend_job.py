"""The job of `morphnode blend`: from files to one still, with one full-size input in memory at a time."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ..core.atomic import FileTransaction, report_write_errors
from ..core.errors import MorphError
from ..core.steps import Steps
from ..frame.weighted_blend import BlendSolution
from ..media.clips import Clip
from ..media.encoding import Encoding
from ..media.read import decode_image
from ..media.write import check_image_suffix, write_samples
from ..render import Blend, Model
from ..render.blend import parse_weights
from ..render.plates import Plate
from ..solve.groupwise import check_input_count, solve_blend_stepwise
from ..solve.settings import Settings
from .cropping import resolve_placement
from .directories import expand_input_directories
from .inputs import Inputs
from .job import Job, Reporter
from .outputs import check_output_paths, describe_clipping, select_encoding


def run_blend_job(job: Job, weights: Sequence[float] | None, reporter: Reporter) -> None:
    """Write the blend of `job.inputs` to `job.output`. All but the pixels is validated before the solve."""
    job = expand_input_directories(job)
    output_path = job.output
    assert output_path
    check_input_count(len(job.inputs))
    weights = parse_weights(weights, len(job.inputs))
    for path in job.inputs:
        if not Clip.open(path).is_still:
            raise MorphError(f"{path} is a clip, and a blend takes only stills.")
    inputs = Inputs(job)
    check_image_suffix(output_path)
    encoding = select_encoding(output_path, inputs)
    inputs.tone_map = not encoding.stores_hdr
    model_paths = [job.model] if job.model and job.model.exists() else []
    check_output_paths([output_path], [*job.inputs, *model_paths], job.overwrite)

    with FileTransaction(job.overwrite) as transaction:
        # Staging comes before the solve, so that an unwritable directory fails at once.
        with report_write_errors(output_path):
            staged_path = transaction.stage_file(output_path)
        samples = _render_blend(inputs, weights, encoding, reporter)
        with report_write_errors(output_path):
            write_samples(staged_path, samples, encoding)
    width, height = inputs.size
    reporter.show_message(f"Wrote {output_path}: a blend of {len(job.inputs)} images at {width}x{height}.")


def _render_blend(
    inputs: Inputs, weights: list[float], encoding: Encoding, reporter: Reporter
) -> NDArray[Any]:
    """Solve the blend, and return its (H, W, 3 or 4) samples in `encoding`."""
    job = inputs.job
    model = Model(job.model, job.device, log_warnings=False)
    reporter.show_message(f"Solving on {model.provider}.")

    def read_plate(index: int) -> Plate:
        rgba = inputs.convert_to_rgba(decode_image(job.inputs[index]))
        if index in inputs.unresolved_indices:
            # With one planner for all, a crop would depend on the input before it.
            resolve_placement(inputs, index, model.create_crop_planner(inputs.size, job.fit), [rgba], [None])
        return inputs.create_plate(index, rgba)

    def read_rendered_plate(index: int) -> Plate:
        plate = read_plate(index)
        if encoding.depth < 32 and encoding.would_clip(plate.pixels):
            reporter.show_warning(describe_clipping(job.inputs[index], encoding))
        reporter.advance_progress()
        return plate

    settings = Settings(stiffness=job.stiffness, mix=job.mix)
    names = list(map(str, job.inputs))
    steps = solve_blend_stepwise(model.solver, lambda index: read_plate(index).pixels, names, settings)
    solution = _run_with_progress(steps, len(names), reporter)
    for warning in solution.warnings:
        reporter.show_warning(warning)
    reporter.start_progress(sum(map(bool, weights)), "Blending")
    return Blend(solution, read_rendered_plate, inputs.size).render_frame(weights, encoding)


def _run_with_progress(steps: Steps[BlendSolution], input_count: int, reporter: Reporter) -> BlendSolution:
    reporter.start_progress(input_count, "Aligning")
    reported_count = 0
    while True:
        try:
            progress = next(steps)
        except StopIteration as stop:
            return stop.value
        while reported_count + 1 <= progress * input_count:
            reporter.advance_progress()
            reported_count += 1
