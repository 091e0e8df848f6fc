"""The expression graph of one pixel, with common subexpression elimination and constant folding."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_CONSTANT_FOLDERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "minimum": min,
    "maximum": max,
    "abs": abs,
}


class Node(NamedTuple):
    """`inputs` are indices of earlier nodes. `immediate` is a constant, or an image or channel index."""

    opcode: str
    inputs: tuple[int, ...] = ()
    immediate: Any = None


class Graph:
    """Nodes are identified by their index. Simplification assumes that every value is finite."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}
        self._varying_indices: set[int] = set()  # the nodes that depend on the column
        self.zero = self.add_constant(0)
        self.one = self.add_constant(1)

    def add_constant(self, value: float) -> int:
        return self.add_node("constant", immediate=float(np.float32(value)))

    def add_node(self, opcode: str, *inputs: int, immediate: Any = None) -> int:
        """Return the index of an equivalent existing node, or else of a new one."""
        node = Node(opcode, inputs, immediate)
        if node not in self._indices:
            index = self._simplify_node(opcode, inputs)
            if index is None:
                index = len(self.nodes)
                self.nodes.append(node)
                if opcode == "column" or not self._varying_indices.isdisjoint(inputs):
                    self._varying_indices.add(index)
            self._indices[node] = index
        return self._indices[node]

    def is_uniform(self, index: int) -> bool:
        """Return whether the node `index` has one value along each row."""
        return index not in self._varying_indices

    def find_column_shift(self, index: int) -> int | None:
        """If the node `index` is the column plus a value that `is_uniform`, return that value's node."""
        opcode, inputs, _ = self.nodes[index]
        if opcode == "column":
            return self.zero
        if opcode in ("add", "subtract") and self.is_uniform(inputs[1]):
            shift = self.find_column_shift(inputs[0])
            return None if shift is None else self.add_node(opcode, shift, inputs[1])
        return None

    def find_dependencies(self, results: list[int]) -> list[int]:
        """Return `results` and every node that they depend on, in topological order."""
        required = set(results)
        for index in range(max(results), -1, -1):
            if index in required:
                required.update(self.nodes[index].inputs)
        return sorted(required)

    def _simplify_node(self, opcode: str, inputs: tuple[int, ...]) -> int | None:
        """Fold constants and identities. This removes all alpha arithmetic for an opaque plate."""
        if opcode in _CONSTANT_FOLDERS and all(self.nodes[index].opcode == "constant" for index in inputs):
            operands = (self.nodes[index].immediate for index in inputs)
            return self.add_constant(_CONSTANT_FOLDERS[opcode](*operands))
        match opcode, inputs:
            case ("add" | "subtract", (operand, self.zero)) | ("add", (self.zero, operand)):
                return operand
            case ("multiply" | "divide", (operand, self.one)) | ("multiply", (self.one, operand)):
                return operand
            case ("multiply" | "divide", (self.zero, _)) | ("multiply", (_, self.zero)):
                return self.zero
            case "multiply_add", (first, second, addend) if self.zero in (first, second):
                return addend
        return None
