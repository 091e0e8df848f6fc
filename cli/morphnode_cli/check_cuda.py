"""`morphnode check-cuda`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from typer import echo

from morphnode import MorphError

from .demo import IMAGE_DIRECTORY
from .extras import require_training

if TYPE_CHECKING:
    from morphnode import Morph

PRESET_SETTINGS: dict[str, dict[str, object]] = {
    "general": {"size": 128, "matched_pictures": 6, "parts": ["refiner", "matcher", "generator"]},
    "paper": {"size": 64},
}
STEP_COUNT = 10
FRAME_SIZE = (1920, 1080)
MAX_WARP_ERROR = 0.25  # the mean, in pixels
MAX_COLOR_ERROR = 0.002  # the mean, in linear RGBA


def command() -> None:
    """Check that this machine trains on its NVIDIA GPU, and solves on it as on the CPU."""
    require_training("check-cuda")
    from morphnode_engine.training.hardware import select_device

    select_device("cuda")
    with TemporaryDirectory() as temporary_directory:
        image_directory = Path(temporary_directory, "images")
        _write_training_images(image_directory)
        for preset in PRESET_SETTINGS:
            model_path = _train_and_export(preset, image_directory, Path(temporary_directory, preset))
            echo(f"The {preset} preset trains, resumes and exports. {_compare_devices(model_path)}")
    echo(f"The default model loads. {_compare_devices(None)}")
    echo("CUDA works.")


def _write_training_images(directory: Path) -> None:
    from PIL import Image

    directory.mkdir()
    for path in IMAGE_DIRECTORY.glob("*.png"):
        with Image.open(path) as image:
            for angle in (-10, 0, 10):
                image.rotate(angle).save(directory / f"{path.stem}{angle}.png")


def _train_and_export(preset: str, image_directory: Path, run_directory: Path) -> Path:
    from morphnode_engine.training.loop import train
    from morphnode_export.run import export_run

    settings = PRESET_SETTINGS[preset] | {"preset": preset, "steps": STEP_COUNT}
    train(image_directory, run_directory, settings, device="cuda", quiet=True)
    train(image_directory, run_directory, {"steps": 2 * STEP_COUNT}, resume=True, device="cuda", quiet=True)
    model_path = run_directory.with_suffix(".morph")
    export_run(run_directory, model_path)
    return model_path


def _compare_devices(model_path: Path | None) -> str:
    from morphnode import Model, read_picture

    a, b = (read_picture(IMAGE_DIRECTORY / name) for name in ("a.png", "b.png"))
    cuda_morph = Model(model_path, "cuda").solve(a, b, size=FRAME_SIZE)
    cpu_morph = Model(model_path, "cpu").solve(a, b, size=FRAME_SIZE)
    return compare_morphs(cuda_morph, cpu_morph)


def compare_morphs(cuda_morph: "Morph", cpu_morph: "Morph") -> str:
    """Return a sentence on the difference at time 0.5, or raise `MorphError` if it exceeds the limits."""
    import numpy as np

    from morphnode.core.sampling import get_pixel_grid

    points = get_pixel_grid(64).reshape(-1, 2) * cpu_morph.size
    warp_error = np.linalg.norm(cuda_morph.track(points, 0.5) - cpu_morph.track(points, 0.5), axis=1).mean()
    color_error = np.abs(cuda_morph.frame(0.5) - cpu_morph.frame(0.5)).mean()
    summary = (
        f"On average CUDA's warp is {warp_error:.3f} px from the CPU's, and its frame {color_error:.5f}."
    )
    if not (warp_error <= MAX_WARP_ERROR and color_error <= MAX_COLOR_ERROR):
        raise MorphError(f"{summary} The limits are {MAX_WARP_ERROR} px and {MAX_COLOR_ERROR}.")
    return summary
