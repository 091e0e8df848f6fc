"""Loop fission: assigns the nodes of a stage to consecutive loops over the same pixels.

From a map to the stored pixel, the dependency chain is longer than a CPU's out-of-order window, so the
iterations of a single loop could not overlap. Those of several short loops do.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from .graph import Graph, Node
from .ir import Scope

GATHER_OPCODES = ("load", "load_bilinear", "load_prefetched")
_HIGH_LATENCY_OPCODES = ("load_bilinear", "load_prefetched", "divide")
_LEAF_SCOPES = {"column": Scope.PIXEL, "row": Scope.ROW}


def assign_scopes(graph: Graph, indices: Sequence[int]) -> dict[int, Scope]:
    """Return the outermost scope in which each node is invariant. `indices` are in topological order."""
    scopes: dict[int, Scope] = {}
    for index in indices:
        node = graph.nodes[index]
        scopes[index] = max(
            [_LEAF_SCOPES.get(node.opcode, Scope.CALL), *map(scopes.__getitem__, node.inputs)]
        )
    return scopes


def split_into_loops(graph: Graph, indices: Sequence[int]) -> list[list[int]]:
    """Return one or more loops, with each of the topologically ordered `indices` as late as possible."""
    # A node's depth is the number of loops after its own.
    depths: defaultdict[Hashable, int] = defaultdict(int)
    for index in reversed(indices):
        node = graph.nodes[index]
        for position, operand in enumerate(map(graph.nodes.__getitem__, node.inputs)):
            depth = depths[_get_group(node)] + _needs_earlier_loop(node, position, operand)
            depths[_get_group(operand)] = max(depths[_get_group(operand)], depth)
    loops: defaultdict[int, list[int]] = defaultdict(list)
    for index in indices:
        loops[depths[_get_group(graph.nodes[index])]].append(index)
    return [loops[depth] for depth in sorted(loops, reverse=True)] or [[]]


def _needs_earlier_loop(node: Node, position: int, operand: Node) -> bool:
    """Return whether `operand`, the input of `node` at `position`, must be complete before its loop."""
    is_gather_offset = node.opcode in GATHER_OPCODES and position == 0
    return is_gather_offset or operand.opcode in _HIGH_LATENCY_OPCODES


def _get_group(node: Node) -> Hashable:
    """Return a key that is equal for nodes that share instructions: four channels of one load."""
    if not node.opcode.startswith("load"):
        return node
    image, channel = node.immediate
    return node.opcode, node.inputs, image, channel // 4
