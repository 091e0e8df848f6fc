"""Exporting a training run to a `.morph` file."""

from pathlib import Path
from typing import Any

from morphnode.model.default import build_segmenter_graphs
from morphnode.model.model_file import ModelInfo, write_model
from morphnode_engine.training.recipe import Recipe
from morphnode_engine.training.run import open_run
from morphnode_export.graph import ExportedGraph, export_graph


def export_run(run_directory: Path, model_path: Path, overwrite: bool = False) -> dict[str, ExportedGraph]:
    """Export the run's latest checkpoint as a model named after `model_path`."""
    recipe, _ = open_run(run_directory)
    return export_recipe(recipe, model_path, model_path.stem, overwrite)


def export_recipe(
    recipe: Recipe[Any], model_path: Path, model_name: str, overwrite: bool
) -> dict[str, ExportedGraph]:
    """Write the averaged networks after every graph has matched PyTorch. Return the graphs by name."""
    config = recipe.config
    exported = {name: export_graph(name, spec) for name, spec in recipe.build_graph_specs().items()}
    info = ModelInfo(config.preset, config.size, config.axes, name=model_name, credits=recipe.credits)
    graphs = {name: graph.content for name, graph in exported.items()}
    if set(info.graph_names) - set(graphs):
        graphs |= build_segmenter_graphs()
    write_model(model_path, info, graphs, overwrite)
    return exported
