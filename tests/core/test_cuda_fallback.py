"""An NVIDIA driver without a usable CUDA, with the real onnxruntime-gpu and a mocked driver check."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from morphnode import Model, MorphError
from morphnode.model import cuda

MODEL_PATH = Path(__file__).parents[1] / "training" / "stored" / "v2" / "paper.morph"
SCRIPT = """
import functools, os, sys
import numpy as np
from morphnode import Model, MorphError
from morphnode.model import cuda
import onnxruntime

cuda.has_cuda_driver = lambda: True
# Hide the CUDA wheels that PyTorch installs. With them and no real driver, ONNX Runtime 1.22 crashes.
onnxruntime.preload_dlls = functools.partial(onnxruntime.preload_dlls, directory=os.path.dirname(sys.argv[1]))
try:
    for _ in range(2):
        model = Model(sys.argv[1], sys.argv[2])
        model.solve(*np.ones((2, 8, 8, 3), np.float32))
        print(model.provider)
except MorphError as error:
    print(error)
"""
REASON = r"CUDA could not be used: ONNX Runtime [\d.]+ needs CUDA 1\d, cuDNN 9, [^\n]*\.\n"

pytestmark = pytest.mark.skipif(
    cuda.CUDA_PROVIDER not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu"
)


def solve_in_subprocess(device):
    """ONNX Runtime logs from C++, so only a subprocess shows everything that a user would see."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}  # so that CUDA fails on any machine
    command = [sys.executable, "-c", SCRIPT, MODEL_PATH, device]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_auto_device_prints_one_sentence_and_solves_on_the_cpu():
    result = solve_in_subprocess("auto")
    assert result.stdout == "CPU\nCPU\n"
    assert re.fullmatch(f"Solving on the CPU, because {REASON}", result.stderr)


def test_cuda_device_raises_the_same_reason_and_prints_nothing():
    result = solve_in_subprocess("cuda")
    assert re.fullmatch(REASON, result.stdout)
    assert not result.stderr


def test_no_driver_is_silent_unless_cuda_is_requested(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "has_cuda_driver", lambda: False)
    cuda.warn_cpu_fallback.cache_clear()
    assert Model(MODEL_PATH).provider == "CPU"
    assert not caplog.records
    with pytest.raises(MorphError, match="CUDA could not be used"):
        Model(MODEL_PATH, "cuda")


def test_out_of_memory_during_a_run_falls_back_to_the_cpu(monkeypatch, caplog):
    class ExhaustedCudaSession:
        def get_providers(self):
            return [cuda.CUDA_PROVIDER]

        def run(self, *_):
            raise RuntimeError("CUDA failure 2: out of memory")

    def create_session(graph, options, providers, real_session=onnxruntime.InferenceSession, **keywords):
        if len(providers) > 1:
            return ExhaustedCudaSession()
        return real_session(graph, options, providers, **keywords)

    monkeypatch.setattr(cuda, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(cuda, "preload_cuda_libraries", lambda _: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    cuda.warn_cpu_fallback.cache_clear()
    a, b = np.random.default_rng(0).random((2, 16, 16, 3), np.float32)
    model = Model(MODEL_PATH)
    assert model.provider == "CUDA"
    assert np.array_equal(model.solve(a, b).frame(0.5), Model(MODEL_PATH, "cpu").solve(a, b).frame(0.5))
    assert model.provider == "CPU"
    assert caplog.messages == [
        "Solving on the CPU, because CUDA could not be used: the GPU is out of memory."
    ]
