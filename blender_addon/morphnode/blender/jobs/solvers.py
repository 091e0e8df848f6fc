"""The one loaded model."""

from functools import lru_cache
from pathlib import Path

from ...solve.solver import Solver
from ..files import compute_checksum
from ..invalidation.events import Event, reset_on


def get_solver(model_path: Path) -> Solver:
    return _load_solver(model_path, compute_checksum(model_path))


@reset_on(Event.DISABLE)
def clear_caches() -> None:
    _load_solver.cache_clear()


@lru_cache(maxsize=1)
def _load_solver(model_path: Path, _checksum: int | None) -> Solver:
    return Solver(model_path)
