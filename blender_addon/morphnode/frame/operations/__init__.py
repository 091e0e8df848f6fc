"""The interface in which the frame formula is written, and its NumPy back end.

The other back ends live with their dependencies: OpenCV and the JIT in `render`, compositor nodes and GLSL
in `blender`, and PyTorch in the training engine. All must pass `tests/support/operations_conformance.py`.
"""

from .interface import (
    Operations,
    PointwiseOperations,
    SamplingOperations,
    Value,
    formula_step,
    get_half_length,
)
from .numpy_ops import NUMPY_OPS, NumpyOps

__all__ = [
    "NUMPY_OPS",
    "NumpyOps",
    "Operations",
    "PointwiseOperations",
    "SamplingOperations",
    "Value",
    "formula_step",
    "get_half_length",
]
