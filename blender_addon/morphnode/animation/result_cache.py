"""The results of one model in the disk cache.

A key is a digest of all that a result depends on: its inputs, the model file, the package's source code, and
the libraries and hardware that decide how the arithmetic rounds.
"""

import hashlib
import sys
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from ..core.threads import get_thread_count
from ..render.disk_cache import SOLUTION_CACHE
from ..render.jit.compiler import describe_host_cpu
from .serialization import deserialize_value, serialize_value

PACKAGE_DIRECTORY = Path(__file__).parents[1]

Result = TypeVar("Result")


class NetworkRunner(Protocol):
    @property
    def provider(self) -> str: ...


class ResultCache:
    """Unless `is_enabled`, it neither reads nor writes the disk. It is thread-safe."""

    def __init__(self, model_path: Path, may_use_cuda: bool, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self._model_path = model_path
        if is_enabled:
            self._model_digest = _compute_file_digest(model_path)
            self._context = serialize_value((self._model_digest, may_use_cuda, _describe_environment()))

    def disable_if_model_changed(self) -> None:
        """Call this after loading the model, whose file another process may have replaced meanwhile."""
        self.is_enabled = self.is_enabled and self._model_digest == _compute_file_digest(self._model_path)

    def get_or_compute(
        self, inputs: tuple[object, ...], compute_result: Callable[[], Result], runner: NetworkRunner
    ) -> Result:
        """Return the result for `inputs`, which must be all that `compute_result` passes to `runner`."""
        if not self.is_enabled:
            return compute_result()
        provider = runner.provider
        key = hashlib.sha256(self._context + serialize_value((provider, inputs))).digest()
        if (content := SOLUTION_CACHE.read_entry(key)) is not None:
            return deserialize_value(content)
        result = compute_result()
        if self.is_enabled and runner.provider == provider:  # CUDA can fail midway
            SOLUTION_CACHE.write_entry(key, serialize_value(result))
        return result


def _describe_environment() -> tuple[object, ...]:
    sources = [
        (path.relative_to(PACKAGE_DIRECTORY).as_posix(), _compute_file_digest(path))
        for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
        if path.is_file()  # an editor's lock can be a dangling link
    ]
    runtime_versions = [
        (name, distribution.version)
        for name in ("onnxruntime", "onnxruntime-gpu")
        for distribution in distributions(name=name)
    ]
    return sources, runtime_versions, np.__version__, sys.version, describe_host_cpu(), get_thread_count()


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
