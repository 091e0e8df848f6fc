"""`morphnode eval`"""

import sys
from functools import cache
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from morphnode import MorphError

from .extras import require_training


def command(
    directory: Annotated[
        Path, Argument(help="Images to morph in pairs: those in its val/, if it has train/ too.")
    ],
    model_path: Annotated[
        Path | None, Option("--model", metavar="FILE", help="A .morph file; the shipped model by default.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="Directory for the JSON and the sheet; a new one in morphnode-eval/ by default.",
        ),
    ] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Morph only the images that `train` holds out.")
    ] = False,
    reference_directory: Annotated[
        Path | None, Option("--reference", help="Another directory of real images for FID and KID.")
    ] = None,
    size: Annotated[
        int | None,
        Option(min=32, max=1024, metavar="PX", help="The frames' size; the model's own by default."),
    ] = None,
    max_pairs: Annotated[int, Option("--pairs", min=1, help="The maximum number of pairs to morph.")] = 100,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in the output.")] = False,
) -> None:
    """Score a model on a directory of images, beside a dissolve and a plain blend of its warps."""
    require_training("eval")
    from rich.progress import Progress

    from morphnode import Model
    from morphnode.model.default import get_default_model_path
    from morphnode_engine.evaluation.extractors import FeatureExtractors
    from morphnode_engine.evaluation.methods import make_model_factory
    from morphnode_engine.evaluation.report import SCORES_FILE, SHEET_FILE, format_score_table, write_report
    from morphnode_engine.evaluation.scores import evaluate_methods
    from morphnode_engine.evaluation.sets import load_images, select_sets
    from morphnode_engine.networks.inception import WEIGHTS
    from morphnode_engine.training.discovery import describe_ignored_files

    if output_directory is None:
        candidates = (Path("morphnode-eval", str(number)) for number in count(1))
        output_directory = next(path for path in candidates if not path.exists())
    elif not overwrite and any((output_directory / name).exists() for name in (SCORES_FILE, SHEET_FILE)):
        raise MorphError(f"{output_directory} already holds results: pass --overwrite to replace them.")
    sets = select_sets(directory, reference_directory, held_out)
    echo_once = cache(echo)  # a file may be in both sets
    for source in filter(None, (directory, reference_directory)):
        if ignored_files := describe_ignored_files(source):
            echo_once(ignored_files)
    extractors = FeatureExtractors(device)
    model_path = model_path or get_default_model_path()
    model = Model(model_path, "auto" if device in ("auto", "cuda") else "cpu", log_warnings=False)
    size = size or model.solver.info.size
    with Progress(transient=True, disable=not sys.stdout.isatty()) as progress:
        references = load_images(progress.track(sets.references, description="Real images"), size, echo_once)
        real_features = extractors.compute_inception_features(references)
        inputs = load_images(
            progress.track(sets.inputs[: 2 * max_pairs], description="Morphs"), size, echo_once
        )
        evaluation = evaluate_methods(make_model_factory(model), inputs, real_features, extractors)
    echo(format_score_table(evaluation.scores))
    echo(f"\n{evaluation.pair_count} pairs at {evaluation.size} px. Lower is better, except for IoU.")
    echo(f"FID and KID: inner frames against {evaluation.reference_count} real images, through {WEIGHTS}.")
    write_report(output_directory, evaluation, model_path.name, overwrite)
    echo(f"Wrote {output_directory / SCORES_FILE} and {output_directory / SHEET_FILE}")
