"""Exporting one PyTorch module to one ONNX graph, and verifying it against the module in ONNX Runtime."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor

from morphnode.core.errors import MorphError
from morphnode.model.default.initializers import embed_weights
from morphnode_engine.training.recipe import GraphSpec

OPSET_VERSION = 18
MAX_FLOAT_ERROR = 1e-3
MIN_INT8_COSINE = 0.99


@dataclass(frozen=True)
class ExportedGraph:
    content: bytes
    max_error: float
    """The largest absolute difference between PyTorch's outputs and the float graph's."""
    cosine: float | None = None
    """The lowest cosine similarity between PyTorch's outputs and the int8 graph's, if it is quantized."""


def export_graph(name: str, spec: GraphSpec) -> ExportedGraph:
    """Return the graph with its weights. Raise `MorphError` if its outputs differ from PyTorch's."""
    bare_graph = spec.bare_graph_path.read_bytes() if spec.bare_graph_path else export_bare_graph(spec)
    weights = {key: tensor.numpy() for key, tensor in spec.module.state_dict().items()}
    content = embed_weights(bare_graph, weights)
    max_error = compute_max_error(content, spec)
    if not max_error <= MAX_FLOAT_ERROR:
        raise MorphError(
            f"The exported {name} differs from PyTorch by {max_error:.2g},"
            f" over the limit of {MAX_FLOAT_ERROR}."
        )
    if not spec.quantize:
        return ExportedGraph(content, max_error)
    content = embed_weights(bare_graph, weights, quantize=True)
    cosine = min(_compute_cosine(*outputs) for outputs in _run_both_runtimes(content, spec))
    if not cosine >= MIN_INT8_COSINE:
        raise MorphError(
            f"The int8 {name} has a cosine similarity of {cosine:.3f} to PyTorch,"
            f" under the limit of {MIN_INT8_COSINE}."
        )
    return ExportedGraph(content, max_error, cosine)


def compute_max_error(content: bytes, spec: GraphSpec) -> float:
    """Return the largest absolute difference between `content` and `spec.module`. NaN propagates."""
    errors = [np.abs(expected - actual).max() for expected, actual in _run_both_runtimes(content, spec)]
    return float(np.max(errors))


def export_bare_graph(spec: GraphSpec) -> bytes:
    """Return the graph with each of its weights as an input, for `embed_weights`."""
    spec.module.to(memory_format=torch.contiguous_format).eval()
    with _suppress_warnings():
        program = torch.onnx.export(
            spec.module,
            tuple(spec.inputs.values()),
            input_names=list(spec.inputs),
            output_names=list(spec.output_names),
            dynamic_shapes=tuple(dict(spec.dynamic_axes.get(name, {})) for name in spec.inputs),
            opset_version=OPSET_VERSION,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        ir_graph = program.model.graph
        # This precedes optimization, which would fold weights into constants with other names.
        for name in [name for name in spec.module.state_dict() if name in ir_graph.initializers]:
            weight = ir_graph.initializers.pop(name)
            weight.const_value = None
            ir_graph.inputs.append(weight)
        program.optimize()
    model = program.model_proto
    graph = model.graph
    used_names = {name for node in graph.node for name in node.input} | set(spec.inputs)
    for unused_input in [graph_input for graph_input in graph.input if graph_input.name not in used_names]:
        graph.input.remove(unused_input)
    del graph.value_info[:], graph.metadata_props[:]
    for element in (*graph.node, *graph.input, *graph.output, *graph.initializer):
        del element.metadata_props[:]  # stack traces, which would leak the user's paths
    return bytes(model.SerializeToString())


def _run_both_runtimes(
    content: bytes, spec: GraphSpec
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """Yield each output from PyTorch and from ONNX Runtime, for each set of test inputs."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for inputs in _generate_test_inputs(spec):
        with torch.no_grad():
            expected = spec.module(*inputs.values())
        expected = [expected] if isinstance(expected, Tensor) else expected
        actual = session.run(list(spec.output_names), {name: x.numpy() for name, x in inputs.items()})
        yield from zip((x.numpy() for x in expected), actual, strict=True)


def _generate_test_inputs(spec: GraphSpec) -> Iterator[Mapping[str, Tensor]]:
    """Yield the example inputs, then the same with each dynamic axis shortened, to detect a fixed length."""
    yield spec.inputs
    if spec.resized_inputs:
        yield spec.resized_inputs
    elif spec.dynamic_axes:
        inputs = dict(spec.inputs)
        for name, axes in spec.dynamic_axes.items():
            for axis in axes:
                inputs[name] = inputs[name].narrow(axis, 0, inputs[name].shape[axis] - 1).contiguous()
        yield inputs


def _compute_cosine(x: NDArray[np.float32], y: NDArray[np.float32]) -> float:
    return float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y)))


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Hide the exporter's warnings, which a user cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
