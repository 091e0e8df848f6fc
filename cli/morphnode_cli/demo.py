"""`morphnode demo`."""

from pathlib import Path
from typing import Annotated

import typer

from morphnode import MorphError
from morphnode.animation.job import DEFAULT_FRAME_COUNT, Job
from morphnode.core.easing import Easing

from .morph import run_job

IMAGE_DIRECTORY = Path(__file__).with_name("pictures")
CREDITS = (
    "The images are of Eileen Collins by NASA (public domain), and of a cat by Stefan van der Walt (CC0)."
)


def run_demo(
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIRECTORY", help="Where to write.")
    ] = Path("morphnode-demo"),
) -> None:
    """Morph a face into a cat, as a GIF and as a ready .blend."""
    from morphnode.model.default import get_default_model_path
    from morphnode_export.addon.demo import write_demo_blend

    model = get_default_model_path()
    a, b, animation, blend = (
        output_directory / name for name in ("a.png", "b.png", "morph.gif", "morph.blend")
    )
    # A second run adds only what is missing, since the user may have edited the other files.
    for path in filter(Path.exists, (a, b, animation, blend)):
        typer.echo(f"Kept {path}.")
    _copy_images(a, b)
    typer.echo(CREDITS)
    if not animation.exists():
        run_job(Job(inputs=[a, b], output=animation, frames=25, easing=Easing.IN_OUT, hold=8, ping_pong=True))
    if not blend.exists():
        try:
            write_demo_blend(a, b, blend, DEFAULT_FRAME_COUNT, model)
        except MorphError as error:
            typer.echo(error)
        else:
            typer.echo(f"Wrote {blend}: open it in Blender 5 and choose Render > Render Animation.")


def _copy_images(a: Path, b: Path) -> None:
    from morphnode.core.atomic import atomic_path

    for path in (a, b):
        if not path.exists():
            with atomic_path(path, overwrite=False) as staged_path:
                staged_path.write_bytes((IMAGE_DIRECTORY / path.name).read_bytes())
