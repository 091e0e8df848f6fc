"""Expanding a directory among a job's inputs to the images in it."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import MorphError
from ..core.image_files import list_image_files
from ..media.decode import IMAGE_SUFFIXES
from ..media.sequences import SequencePattern
from .debug_output import list_debug_files
from .job import Job


def expand_input_directories(job: Job) -> Job:
    """The job's own outputs are excluded, so that a second run into an input directory equals the first."""
    output_paths = [path for path in (job.output, job.sheet, job.grid) if path]
    if job.output and (pattern := SequencePattern.parse(job.output)):
        output_paths += pattern.find_files().values()
    if job.debug_directory:
        output_paths += list_debug_files(job.debug_directory)
    inputs = []
    for path in job.inputs:
        inputs += _list_input_images(path, output_paths) if path.is_dir() else [path]
    return replace(job, inputs=inputs)


def _list_input_images(directory: Path, output_paths: list[Path]) -> list[Path]:
    resolved_directory = directory.resolve()
    output_names = {path.name for path in output_paths if path.parent.resolve() == resolved_directory}
    images = list_image_files(directory, IMAGE_SUFFIXES, output_names)
    if not images:
        raise MorphError(f"The directory {directory} has no images, apart from any that the job would write.")
    return images
