"""A model's graphs as ONNX Runtime sessions, on CUDA if it works and otherwise on the CPU."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..core.errors import MorphError, translate_error
from ..core.parallel import run_parallel
from ..core.sampling import Array
from ..core.threads import get_thread_count
from . import cuda
from .cpp_runtime import require_cpp_runtime
from .model_file import FOREGROUND_GRAPH, SEGMENTER_GRAPHS, SKIN_GRAPH, make_damaged_error

DEVICES = ("auto", "cpu", "cuda")
CPU_PROVIDER = "CPUExecutionProvider"
# These graphs run for both images in parallel, each on half of the cores.
PER_IMAGE_GRAPHS = ("features", FOREGROUND_GRAPH, SKIN_GRAPH, *SEGMENTER_GRAPHS)


class Sessions:
    """One inference session for each of `graphs`. It is thread-safe. `path` only names the model in errors.

    If CUDA fails, `device="auto"` logs a warning and uses the CPU, and `device="cuda"` raises `MorphError`.
    """

    def __init__(self, path: Path, graphs: Mapping[str, bytes], device: str = "auto") -> None:
        if device not in DEVICES:
            raise MorphError(f"The device must be auto, cpu or cuda, not {device!r}.")
        self._path = path
        self._graphs = graphs
        self._device = device
        self._runtime = _import_runtime()
        self._sessions: dict[str, Any] = {}
        self._load_locks = {name: threading.Lock() for name in graphs}
        self._fallback_lock = threading.Lock()

        has_provider = cuda.CUDA_PROVIDER in self._runtime.get_available_providers()
        use_cuda = device != "cpu" and has_provider and cuda.has_cuda_driver()
        if use_cuda:
            cuda.preload_cuda_libraries(self._runtime)
        elif device == "cuda":
            self._report_cuda_failure()
        # The segmenter loads lazily: cut-outs never need it, and it is half of a model's load time.
        first, *others = (name for name in graphs if name not in SEGMENTER_GRAPHS)
        run_parallel(
            partial(self._create_sessions, [first], use_cuda),
            partial(self._create_sessions, others, use_cuda),
        )

    @property
    def provider(self) -> str:
        """Where the graphs run: "CUDA" if all of them use it, or else "CPU"."""
        return "CUDA" if all(map(_uses_cuda, list(self._sessions.values()))) else "CPU"

    def load(self, name: str) -> None:
        """Create the session of graph `name` now, rather than at its first run."""
        with self._load_locks[name]:
            if name not in self._sessions:
                self._create_sessions([name], self.provider == "CUDA")

    def has_graph(self, name: str) -> bool:
        return name in self._graphs

    def get_input_shapes(self, name: str) -> dict[str, list[int | str]]:
        """Return the shape of each input of graph `name`. An axis of variable length is a string."""
        self.load(name)
        return {graph_input.name: graph_input.shape for graph_input in self._sessions[name].get_inputs()}

    def run(self, name: str, **inputs: Array) -> list[Array]:
        """Return the outputs of graph `name`, in the graph's order. `inputs` are converted to float32."""
        self.load(name)
        session = self._sessions[name]
        feed = {key: np.ascontiguousarray(value, np.float32) for key, value in inputs.items()}
        try:
            with self._silence_cuda_errors(_uses_cuda(session)):
                outputs: list[Array] = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            if not _uses_cuda(session):
                raise translate_error(error, make_damaged_error(self._path)) from error
            # cuDNN loads at the first run, and a render may have taken the GPU's memory since.
            self._create_sessions(list(self._sessions), use_cuda=False)
            outputs = self.run(name, **inputs)
            self._report_cuda_failure(error)
        if not all(np.isfinite(output).all() for output in outputs):
            raise make_damaged_error(self._path)
        return outputs

    def _create_sessions(self, names: list[str], use_cuda: bool) -> None:
        providers = [(cuda.CUDA_PROVIDER, cuda.CUDA_OPTIONS), CPU_PROVIDER] if use_cuda else [CPU_PROVIDER]
        try:
            with self._silence_cuda_errors(use_cuda):
                sessions = {
                    name: self._runtime.InferenceSession(
                        self._graphs[name], self._make_options(name), providers, enable_fallback=False
                    )
                    for name in names
                }
        except Exception as error:
            if not use_cuda:
                raise translate_error(error, make_damaged_error(self._path)) from error
            # The CPU goes first, so that a damaged graph is not blamed on CUDA.
            self._create_sessions(names, use_cuda=False)
            self._report_cuda_failure(error)
            return
        self._sessions |= sessions
        # If the provider's libraries do not load, ONNX Runtime drops it and raises nothing.
        if use_cuda and not all(map(_uses_cuda, sessions.values())):
            self._report_cuda_failure()

    def _make_options(self, name: str) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = cuda.SEVERITY_FATAL
        # The default counts physical cores, and so uses half of a small virtual machine.
        # Two parallel runs that each used every thread would oversubscribe the cores.
        thread_count = get_thread_count()
        options.intra_op_num_threads = (thread_count + 1) // 2 if name in PER_IMAGE_GRAPHS else thread_count
        # Spinning threads would take the cores from NumPy between two graphs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A memory pattern allocates a second block of pages on a graph's second run, and saves no time.
        options.enable_mem_pattern = False
        return options

    def _silence_cuda_errors(self, use_cuda: bool) -> AbstractContextManager[None]:
        return cuda.silence_default_logger(self._runtime) if use_cuda else nullcontext()

    def _report_cuda_failure(self, error: Exception | None = None) -> None:
        reason = cuda.describe_cuda_failure(self._runtime, error)
        if self._device == "cuda":
            raise MorphError(f"CUDA could not be used: {reason}.") from error
        with self._fallback_lock:  # sessions load in parallel, and only one of them may warn
            cuda.warn_cpu_fallback(reason)


def to_nchw(image: Array) -> Array:
    """Convert an (H, W, C) image to the graphs' layout, (1, C, H, W)."""
    return image.transpose(2, 0, 1)[None]


def to_nhwc(batch: Array) -> Array:
    """Convert an (N, C, H, W) batch to a contiguous (N, H, W, C) array."""
    return np.ascontiguousarray(batch.transpose(0, 2, 3, 1))


def _uses_cuda(session: Any) -> bool:
    return cuda.CUDA_PROVIDER in session.get_providers()


def _import_runtime() -> ModuleType:
    require_cpp_runtime()
    try:
        import onnxruntime
    except ImportError as error:
        raise translate_error(error, MorphError(f"ONNX Runtime could not be loaded ({error}).")) from error
    onnxruntime.disable_telemetry_events()  # for a host program that imported it before this package
    return onnxruntime
