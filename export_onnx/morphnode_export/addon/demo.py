"""Writing the demo's .blend with the bpy module, in a subprocess."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from morphnode import MorphError
from morphnode.core.atomic import atomic_path

MISSING_BPY_MESSAGE = (
    "For a .blend, run `pip install bpy` (Python 3.11 or 3.13) and this again, or install the zip from"
    " `morphnode build-addon -o dist` in Blender and choose Add > Morph From Files in the compositor."
)


def write_demo_blend(
    image_a: Path, image_b: Path, blend_path: Path, frame_count: int, model_path: Path
) -> None:
    """Write a .blend that packs both images and the solution, so that it renders without the add-on."""
    if find_spec("bpy") is None:
        raise MorphError(MISSING_BPY_MESSAGE)
    with atomic_path(blend_path, overwrite=False) as staged_path:
        arguments = [str(path.resolve()) for path in (image_a, image_b, staged_path)]
        command = [sys.executable, "-m", "morphnode.blender.demo", *arguments, str(frame_count)]
        environment = os.environ | {"MORPHNODE_MODEL": str(model_path)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        if result.returncode or not staged_path.exists():
            reason = (result.stderr.strip().splitlines() or ["it crashed"])[-1].rstrip(".")
            raise MorphError(f"Blender could not write {blend_path}: {reason}.")
