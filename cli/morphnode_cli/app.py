"""The command registry, and the conversion of exceptions to messages and exit codes."""

import sys
from collections.abc import Callable
from functools import wraps
from io import TextIOWrapper
from typing import Annotated, Any, NoReturn

import typer

from morphnode.core.errors import OUT_OF_MEMORY_MESSAGE, MorphError, is_out_of_memory
from morphnode.core.signals import install_interrupt_handler

from . import blend, build_addon, check_cuda, clear_cache, demo, evaluate, export, morph, train

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "morph": morph.run_morph,
    "blend": blend.run_blend,
    "train": train.command,
    "export": export.command,
    "eval": evaluate.command,
    "build-addon": build_addon.command,
    "check-cuda": check_cuda.command,
    "clear-cache": clear_cache.run_clear_cache,
}

# Plain help starts faster, and does not parse square brackets as markup.
app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"morphnode {version('morphnode')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Morph one image into another, with no points to place."""


def _exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(exit_code)


def _add_error_handling(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run_command(**options: Any) -> None:
        try:
            command(**options)
        except Exception as error:
            if is_out_of_memory(error):
                _exit_with_error(f"Error: {OUT_OF_MEMORY_MESSAGE}")
            if isinstance(error, MorphError):
                _exit_with_error(f"Error: {error}")
            if not isinstance(error, OSError):
                raise
            prefix = f"{error.filename}: " if error.filename else ""
            _exit_with_error(f"Error: {prefix}{str(error.strerror or error).rstrip('.')}.")
        except KeyboardInterrupt:
            _exit_with_error("Interrupted.", 130)

    return run_command


for _name, _command in COMMANDS.items():
    app.command(_name)(_add_error_handling(_command))


def main() -> None:
    install_interrupt_handler()
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a pipe defaults to a code page that cannot encode most file names.
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    app(prog_name="morphnode")
