"""The paper's two experiments, on a family of images with train/ and val/ directories.

python benchmarks/paper.py rivals DIRECTORY -o OUT --minutes N
python benchmarks/paper.py ablations DIRECTORY -o OUT --steps N

Run either again to resume after an interruption.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
import wgan
from rivals import RIVALS
from temporary_cache import use_temporary_cache

from morphnode import Model
from morphnode.core.sampling import Array
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.methods import MorphFactory, make_model_factory
from morphnode_engine.evaluation.metrics import MorphLike
from morphnode_engine.evaluation.report import format_score_table, write_report
from morphnode_engine.evaluation.scores import evaluate_methods
from morphnode_engine.evaluation.sets import load_images, select_sets
from morphnode_engine.training.hardware import retain_freed_memory
from morphnode_engine.training.loop import train
from morphnode_engine.training.paper import ABLATIONS
from morphnode_export.run import export_run

PAPER_SETTINGS = {"preset": "paper"}
VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    **{f"no-{part}": {"ablate": [part]} for part in ABLATIONS},
    "no-outline": {"weights": {"outline": 0}},
}

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)
Output = Annotated[Path, typer.Option("--output", "-o")]


class EvaluationSet:
    """A directory's held-out pairs and the features of its real images, each computed once."""

    def __init__(self, directory: Path, size: int) -> None:
        sets = select_sets(directory, held_out=True)
        self._extractors = FeatureExtractors()
        self._inputs = list(load_images(sets.inputs, size))
        self._reference_features = self._extractors.compute_inception_features(
            load_images(sets.references, size)
        )

    def evaluate(self, methods: MorphFactory, output: Path) -> dict[str, dict[str, float]]:
        evaluation = evaluate_methods(methods, self._inputs, self._reference_features, self._extractors)
        write_report(output, evaluation, output.name, overwrite=True)
        return evaluation.scores


def make_rival_morphs(a: Array, b: Array) -> dict[str, MorphLike]:
    return {name: rival(a, b) for name, rival in RIVALS.items()}


def make_uncorrected_factory(model: Model, name: str) -> MorphFactory:
    """Return the generator's raw frames, since the exact ends would hide its errors."""
    methods = make_model_factory(model)
    return lambda a, b: {name: methods(a, b)["model, uncorrected"]}


def train_run(directory: Path, run: Path, settings: Mapping[str, Any]) -> Path:
    """Train on one thread with a budget in CPU time, so that the machine's load changes nothing."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    train(directory, run, settings, resume=run.exists(), device="cpu", clock=time.process_time)
    torch.set_num_threads(thread_count)
    return run


def export_model(run: Path) -> Model:
    export_run(run, run.with_suffix(".morph"), overwrite=True)
    return Model(run.with_suffix(".morph"))


@app.command("rivals")
def compare_rivals(directory: Path, output: Output, minutes: float = 8, size: int = 96) -> None:
    """Train the preset, the published recipe and a WGAN-GP, and score them beside the classic morphs."""
    retain_freed_memory()
    budget_settings = {"size": size, "minutes": minutes}
    factories = [
        make_model_factory(
            export_model(train_run(directory, output / "default", PAPER_SETTINGS | budget_settings))
        ),
        make_uncorrected_factory(
            export_model(
                train_run(
                    directory, output / "published", PAPER_SETTINGS | budget_settings | {"published": True}
                )
            ),
            "published, uncorrected",
        ),
        wgan.make_latent_factory(
            train_run(directory, output / "wgan", {"preset": wgan.PRESET} | budget_settings)
        ),
        make_rival_morphs,
    ]

    def make_morphs(a: Array, b: Array) -> dict[str, MorphLike]:
        return {name: morph for factory in factories for name, morph in factory(a, b).items()}

    print(format_score_table(EvaluationSet(directory, size).evaluate(make_morphs, output)))


@app.command("ablations")
def compare_ablations(
    directory: Path, output: Output, steps: int = 1000, size: int = 96, published: bool = False
) -> None:
    """Train and score the full method and each ablation at one budget."""
    retain_freed_memory()
    evaluation_set = EvaluationSet(directory, size)
    common_settings = PAPER_SETTINGS | {"steps": steps, "size": size, "published": published}
    scores: dict[str, Mapping[str, float]] = {}
    for name, variant in VARIANTS.items():
        if name != ("no-outline" if published else "no-reconstruction"):  # that recipe has no such loss
            run = train_run(directory, output / name, common_settings | variant)
            scores |= evaluation_set.evaluate(make_uncorrected_factory(export_model(run), name), run / "eval")
    print(format_score_table(scores))


if __name__ == "__main__":
    use_temporary_cache()
    app()
