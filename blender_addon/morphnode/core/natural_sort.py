"""Natural sort order for file names."""

import re
from collections.abc import Iterable
from pathlib import Path


def sort_paths_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort numbers by value, so that 2 precedes 10, and letters case-insensitively."""
    # The stem is compared without its suffix, or "shot 2.png" would precede "shot.png".
    return sorted(
        paths, key=lambda path: (_split_numbers(str(path.parent)), _split_numbers(path.stem), str(path))
    )


def _split_numbers(text: str) -> list[str | int]:
    # Text and numbers alternate, so a number is only ever compared with another number.
    tokens = re.split("([0-9]+)", text.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)]
