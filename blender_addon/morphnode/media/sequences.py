"""Numbered file sequences: `shot/f_####.png` matches `shot/f_0001.png`, `shot/f_0002.png` and so on."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..core.errors import MorphError


@dataclass(frozen=True)
class SequencePattern:
    directory: Path
    prefix: str
    digit_count: int
    suffix: str

    @classmethod
    def parse(cls, path: Path) -> "SequencePattern | None":
        """The frame number replaces the name's longest run of #, or the last of equal runs. None if no #."""
        runs = list(re.finditer("#+", path.name))
        if not runs:
            return None
        run = max(reversed(runs), key=lambda run: len(run[0]))
        return cls(path.parent, path.name[: run.start()], len(run[0]), path.name[run.end() :])

    def format_path(self, frame_number: int) -> Path:
        return self.directory / f"{self.prefix}{frame_number:0{self.digit_count}}{self.suffix}"

    def find_files(self) -> dict[int, Path]:
        """Return the existing files by frame number, in ascending order."""
        regex = re.compile(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}")
        paths = self.directory.iterdir() if self.directory.is_dir() else ()
        matches = sorted((int(match[1]), path) for path in paths if (match := regex.fullmatch(path.name)))
        return {number: path for number, path in matches if path == self.format_path(number)}


def expand_sequence(path: Path) -> list[Path]:
    """Return the consecutive files that the pattern `path` matches, or `[path]` if it exists or none do."""
    pattern = None if path.exists() else SequencePattern.parse(path)
    files = pattern.find_files() if pattern else {}
    for number, next_number in pairwise(files):
        if next_number != number + 1:
            raise MorphError(f"The sequence {path} is missing frame {number + 1}.")
    return list(files.values()) or [path]
