"""The last stage of `morphnode train`: comparing the trained model with its start and the shipped one."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.progress import track
from typer import echo

from morphnode import Model
from morphnode.core.color import from_display
from morphnode.core.sampling import Array
from morphnode.model.sessions import to_nhwc
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.report import SCORES_FILE, SHEET_FILE, format_verdict_table, write_verdict
from morphnode_engine.evaluation.verdict import compare_models, select_pairs
from morphnode_engine.training.dataset import open_dataset
from morphnode_engine.training.discovery import MIN_IMAGES_TO_SPLIT
from morphnode_engine.training.recipe import Recipe
from morphnode_engine.training.run import make_initial_recipe, open_run
from morphnode_export.run import export_recipe

VERDICT_DIRECTORY = "verdict"
MAX_REFERENCES = 200
# The models' names in the table and in scores.json.
SHIPPED = "shipped"
UNTRAINED = "untrained"
TRAINED = "trained"


def report_verdict(image_directory: Path, run_directory: Path, device: str) -> None:
    """Print the comparison on held-out pairs, and write its sheet and scores into the run."""
    recipe, state = open_run(run_directory)
    dataset = open_dataset(image_directory, run_directory, recipe.config.size)
    if len(dataset.held_out_indices) < 2:
        echo(
            "No verdict: it needs held-out images,"
            f" from val/ or from a directory of {MIN_IMAGES_TO_SPLIT} or more."
        )
        return

    def load_image(index: int) -> Array:
        return from_display(to_nhwc(dataset.read_images([index]).numpy())[0])

    pairs = select_pairs(dataset.held_out_indices)
    extractors = FeatureExtractors(device)
    echo(f"Evaluating {len(pairs)} held-out pairs. The run is saved, and Ctrl-C skips this.")
    models = {SHIPPED: Model(device="cpu", log_warnings=False)}
    if not recipe.starts_as_shipped:
        models[UNTRAINED] = _export_model(make_initial_recipe(recipe.config), UNTRAINED)
    models[TRAINED] = _export_model(recipe, TRAINED)
    reference_stride = -(-len(dataset.train_indices) // MAX_REFERENCES)
    references = map(load_image, dataset.train_indices[::reference_stride])
    tracked_pairs = track(pairs, "", transient=True, disable=not sys.stdout.isatty())
    verdict = compare_models(
        lambda a, b: {name: model.solve(a, b) for name, model in models.items()},
        TRAINED,
        ((load_image(index_a), load_image(index_b)) for index_a, index_b in tracked_pairs),
        extractors.compute_inception_features(references),
        extractors,
    )
    exception = ", except for IoU" if "outline_iou" in verdict.scores[TRAINED] else ""
    echo(f"\n{format_verdict_table(verdict)}\n\nLower is better{exception}.")
    echo("\n".join(verdict.describe_changes()))
    output_directory = run_directory / VERDICT_DIRECTORY
    write_verdict(output_directory, verdict, state.steps)
    echo(f"Look at {output_directory / SHEET_FILE}. The metrics are beside it, in {SCORES_FILE}.")


def _export_model(recipe: Recipe[Any], name: str) -> Model:
    """Export `recipe` and load the result. A `Model` holds its graphs in memory, so the file is temporary."""
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, f"{name}.morph")
        export_recipe(recipe, path, name, overwrite=False)
        return Model(path, "cpu", log_warnings=False)
