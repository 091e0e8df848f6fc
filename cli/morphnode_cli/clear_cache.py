"""`morphnode clear-cache`."""

import typer


def run_clear_cache() -> None:
    """Delete the cached solutions and compiled code."""
    from morphnode.render.disk_cache import KERNEL_CACHE, SOLUTION_CACHE, get_cache_directory

    byte_count = SOLUTION_CACHE.clear_entries() + KERNEL_CACHE.clear_entries()
    typer.echo(
        f"Deleted {byte_count / 1e6:.1f} MB of solutions and compiled code in {get_cache_directory()}."
    )
