"""The conformance suite on the NumPy and JIT back ends. The others run it beside their own tests."""

import numpy as np
import pytest
from operations_conformance import CASES, SIZE, assert_conforms, get_cases

from morphnode.frame.operations import NUMPY_OPS, NumpyOps, Operations
from morphnode.render.jit import JitOps, run_kernel
from morphnode.render.operations import JitArrayOps


def parametrize_cases(back_end):
    return pytest.mark.parametrize("case", get_cases(back_end), ids=lambda case: case.name)


@parametrize_cases(NumpyOps)
def test_numpy_back_end_conforms(case):
    assert_conforms(case, case.function(NUMPY_OPS, *case.inputs))


@parametrize_cases(JitArrayOps)
def test_jit_array_back_end_conforms(case):
    assert_conforms(case, case.function(JitArrayOps((SIZE, SIZE)), *case.inputs))


@parametrize_cases(JitOps)
def test_jit_back_end_conforms(case):
    assert_conforms(case, run_kernel(case.function, *case.inputs))


@pytest.mark.parametrize("method_name", sorted(Operations.__abstractmethods__ | {"lerp", "clamp", "dot"}))
def test_suite_detects_an_error_in_each_operation(method_name, monkeypatch):
    ops = NumpyOps()
    method = getattr(ops, method_name)

    def call_with_error(*args):
        result = method(*args)
        return [part + 0.02 for part in result] if isinstance(result, list) else result + np.float32(0.02)

    monkeypatch.setattr(ops, method_name, call_with_error)
    with pytest.raises(AssertionError):
        for case in CASES:
            assert_conforms(case, case.function(ops, *case.inputs))
