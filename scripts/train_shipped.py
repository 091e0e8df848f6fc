"""Train every shipped network from scratch, and export the result.

The results are general.safetensors, foreground.safetensors and general.morph in RUNS. Run the same command
again to resume after an interruption.
"""

import argparse
import shutil
import sys
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from morphnode.core.errors import MorphError
from morphnode.model.default import FOREGROUND_WEIGHTS, INFO, SHIPPED_WEIGHTS
from morphnode_engine.training.config import scale_count
from morphnode_engine.training.discovery import RUN_CONFIG_FILE, find_images
from morphnode_engine.training.foreground import train_foreground_prior
from morphnode_engine.training.general.open_data import generate_open_views
from morphnode_engine.training.general.views import write_views
from morphnode_engine.training.general.weights import save_weights
from morphnode_engine.training.hardware import retain_freed_memory, use_hardware
from morphnode_engine.training.loop import train
from morphnode_engine.training.presets import make_config
from morphnode_engine.training.run import make_initial_recipe, open_run
from morphnode_export.run import export_recipe

# The subdirectories of OPEN that silhouettes are learnt from. The benchmarks measure on each set's val/.
OBJECT_SETS = ("fluent/train", "noto/train", "clothing/train")
OTHER_INPUTS = ("faces", "faces_labels.npz", "portraits", "portraits_labels.npz", "clips")
MODEL_FILE = "general.morph"
SCALE_FILE = "scale.txt"
COMMON_SETTINGS = {"preset": "general", "variety": 0.7, "matched_pictures": 900, "foreground_images": 0}
HALF_SIZE = {"size": 128, "batch_size": 4}
# The networks are convolutional, so most of their training can be done at half size.
STAGES: dict[str, dict[str, Any]] = {
    "matcher": {  # and the skin segmenter, since the views have labels
        "parts": ["matcher"],
        "size": 64,
        "steps": 2000,
        "learning_rate": 3e-3,
        "matched_pictures": 2,
        "weights": {"distillation": 0},
    },
    "refiner": HALF_SIZE | {"parts": ["refiner"], "steps": 5500, "learning_rate": 7e-4},
    "generator": HALF_SIZE
    | {
        "parts": ["generator"],
        "steps": 2400,
        "learning_rate": 1e-3,
        "weights": {"halo": 0, "transition": 0, "endpoint": 0, "adversarial": 0},
    },
    "general": {"parts": ["generator"], "size": 256, "batch_size": 2, "steps": 1500, "learning_rate": 5e-4},
    "outlines": HALF_SIZE
    | {
        "parts": ["refiner"],
        "steps": 1600,
        "learning_rate": 3e-4,
        "matched_pictures": 600,
        "weights": {"squeeze": 30},
    },
    "mix": {
        "parts": ["generator"],
        "size": 256,
        "batch_size": 2,
        "steps": 400,
        "matched_pictures": 600,
        "learning_rate": 2e-4,
    },
}


def check_inputs(open_directory: Path, runs_directory: Path, scale: float) -> None:
    """Raise if an input is missing, or if `runs_directory` holds caches of another `scale`."""
    if not 0 < scale <= 1:
        raise MorphError(f"--scale must be over 0 and at most 1, not {scale}.")
    if missing := [name for name in OBJECT_SETS + OTHER_INPUTS if not (open_directory / name).exists()]:
        raise MorphError(f"{open_directory} lacks {', '.join(missing)}: see docs/model-card.md.")
    scale_path = runs_directory / SCALE_FILE
    if scale_path.exists() and float(scale_path.read_text()) != scale:
        raise MorphError(f"{runs_directory} was begun with --scale {scale_path.read_text()}, not {scale}.")


def prepare_data(open_directory: Path, image_directory: Path, views_path: Path, scale: float) -> None:
    """Copy the object images into one dataset and cache the labelled views, unless that is complete."""
    if views_path.exists():
        return
    for set_name in OBJECT_SETS:
        names = find_images(open_directory / set_name)
        count = scale_count(len(names), scale)
        for name in (names[index * len(names) // count] for index in range(count)):
            destination = image_directory / set_name / name
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(open_directory / set_name / name, destination)
    print("Extracting the features of the labelled views")
    with use_hardware("auto", "auto") as hardware:
        write_views(views_path, generate_open_views(open_directory, scale=scale), hardware)


def train_stages(image_directory: Path, views_path: Path, runs_directory: Path, scale: float) -> Path:
    """Run each of STAGES from the weights of the one before, and return the last one's weights file."""
    start = "nothing"
    for name, stage_settings in STAGES.items():
        settings = COMMON_SETTINGS | stage_settings | {"start": start, "views": str(views_path)}
        settings["steps"] = scale_count(settings["steps"], scale)
        settings["matched_pictures"] = scale_count(settings["matched_pictures"], scale, minimum=2)
        run_directory = runs_directory / name
        train(image_directory, run_directory, settings, resume=(run_directory / RUN_CONFIG_FILE).exists())
        weights_path = runs_directory / f"after_{name}.safetensors"
        save_weights(open_run(run_directory)[0].averaged, weights_path)
        start = str(weights_path)
    return Path(start)


def export_weights(weights_path: Path, prior_path: Path, model_path: Path) -> None:
    """Write the model that the package would build from these two weights files."""
    config = make_config({"size": INFO.size, "axes": INFO.axes, "start": str(weights_path)})
    recipe = make_initial_recipe(config)
    recipe.averaged["foreground"].load_state_dict(load_file(prior_path))
    export_recipe(recipe, model_path, INFO.name, overwrite=True)


def train_shipped_networks(open_directory: Path, runs_directory: Path, scale: float) -> None:
    check_inputs(open_directory, runs_directory, scale)
    runs_directory.mkdir(parents=True, exist_ok=True)
    (runs_directory / SCALE_FILE).write_text(str(scale))
    image_directory = runs_directory / "objects"
    views_path = runs_directory / "views.safetensors"
    weights_path = runs_directory / SHIPPED_WEIGHTS.name
    prior_path = runs_directory / FOREGROUND_WEIGHTS.name

    prepare_data(open_directory, image_directory, views_path, scale)
    shutil.copyfile(train_stages(image_directory, views_path, runs_directory, scale), weights_path)
    print("Training the foreground prior")
    shutil.copyfile(train_foreground_prior(open_directory, runs_directory / "foreground", scale), prior_path)
    export_weights(weights_path, prior_path, runs_directory / MODEL_FILE)
    print(f"Wrote {weights_path}, {prior_path} and {runs_directory / MODEL_FILE}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("open", metavar="OPEN", type=Path, help="the data that docs/model-card.md lists")
    parser.add_argument("runs", metavar="RUNS", type=Path, help="the directory for caches, runs and results")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count of images and steps")
    arguments = parser.parse_args(argv)
    try:
        # Each stage stores these paths, and resumes only with the same ones.
        train_shipped_networks(arguments.open, arguments.runs.resolve(), arguments.scale)
    except MorphError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted: run the same command to resume.")


if __name__ == "__main__":
    retain_freed_memory()
    main()
