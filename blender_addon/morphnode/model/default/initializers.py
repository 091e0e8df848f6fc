"""Embedding weights in a bare graph: an ONNX graph in which each weight is an input of the same name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# In elements. Smaller tensors are biases and gains, which save little space and are sensitive to rounding.
MIN_QUANTIZED_SIZE = 2**14


def embed_weights(bare_graph: bytes, weights: Mapping[str, NDArray[Any]], quantize: bool = False) -> bytes:
    """Return `bare_graph` with each input that is named in `weights` replaced by an initializer.

    With `quantize`, matrices are stored as int8 with a scale per column, and ONNX Runtime dequantizes them
    as it loads. Computing in int8 would be faster, but an invisible change to an image would move its warp.
    """
    model = onnx.load_from_string(bare_graph)
    graph = model.graph
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)

    dequantize_nodes = []
    for weight_input in [graph_input for graph_input in graph.input if graph_input.name in weights]:
        graph.input.remove(weight_input)
        name = weight_input.name
        values = weights[name]
        if values.dtype.kind == "f":
            values = values.astype(np.float32)
        if [node.op_type for node in consumers[name]] == ["Transpose"]:  # fold it into the weight
            (transpose,) = consumers[name]
            name = transpose.output[0]
            values = values.transpose(transpose.attribute[0].ints)
            graph.node.remove(transpose)
        if quantize and values.ndim == 2 and values.size >= MIN_QUANTIZED_SIZE:
            scale = np.maximum(np.abs(values).max(axis=0), 1e-12) / 127
            tensors = {f"{name}.levels": np.rint(values / scale).astype(np.int8), f"{name}.scale": scale}
            dequantize_nodes += [
                helper.make_node("Cast", [f"{name}.levels"], [f"{name}.wide"], to=onnx.TensorProto.FLOAT),
                helper.make_node("Mul", [f"{name}.wide", f"{name}.scale"], [name]),
            ]
        else:
            tensors = {name: values}
        graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in tensors.items())
    for node in reversed(dequantize_nodes):
        graph.node.insert(0, node)
    return bytes(model.SerializeToString())
