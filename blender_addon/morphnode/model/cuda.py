"""Detecting and loading CUDA for ONNX Runtime, and reporting a failure in one sentence."""

import ctypes
import io
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from types import ModuleType

from ..core.errors import is_out_of_memory

CUDA_PROVIDER = "CUDAExecutionProvider"
# TF32 would make a GPU's solution differ from a CPU's, and a kernel search costs more than it saves.
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# ONNX Runtime's log severities.
SEVERITY_WARNING = 2
SEVERITY_FATAL = 4

logger = logging.getLogger(__name__)

_silence_lock = threading.Lock()
_silence_depth = 0


def has_cuda_driver() -> bool:
    """Return whether an NVIDIA driver initializes. The GPU build lists the CUDA provider even without one."""
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


@cache
def preload_cuda_libraries(runtime: ModuleType) -> None:
    """Load CUDA and cuDNN from NVIDIA's wheels, if they are installed. `runtime` is `onnxruntime`."""
    if hasattr(runtime, "preload_dlls"):  # from version 1.21
        with redirect_stdout(io.StringIO()):  # it prints a line for each missing library
            runtime.preload_dlls()


@contextmanager
def silence_default_logger(runtime: ModuleType) -> Iterator[None]:
    """Mute the process-wide logger, where the CUDA provider reports errors whatever a session's level is.

    The severity has no getter, so the last thread to leave restores ONNX Runtime's default.
    """
    global _silence_depth
    with _silence_lock:
        _silence_depth += 1
        runtime.set_default_logger_severity(SEVERITY_FATAL)
    try:
        yield
    finally:
        with _silence_lock:
            _silence_depth -= 1
            if not _silence_depth:
                runtime.set_default_logger_severity(SEVERITY_WARNING)


def describe_cuda_failure(runtime: ModuleType, error: Exception | None = None) -> str:
    """Return why CUDA cannot be used, as a clause. `error` is what the provider raised, if anything."""
    if is_out_of_memory(error):
        return "the GPU is out of memory"
    if CUDA_PROVIDER not in runtime.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider, so onnxruntime-gpu is needed"
    # Version 1.20, which is built for CUDA 12, does not always record it.
    major_version = (getattr(runtime, "cuda_version", None) or "12").partition(".")[0]
    return (
        f"ONNX Runtime {runtime.__version__} needs CUDA {major_version}, cuDNN 9,"
        " and an NVIDIA GPU and driver that support them"
    )


@cache
def warn_cpu_fallback(reason: str) -> None:
    """Log one warning a process for each `reason`."""
    logger.warning("Solving on the CPU, because CUDA could not be used: %s.", reason)
