"""The sockets through which a chain reads a Morph node's Time, whatever sets it.

A node gets them when it first joins a chain that is switched by links.
"""

from typing import Any

from .builder import BOOL, Graph, Output
from .interface import SINGLE, SocketSpec, add_missing_sockets

STARTED = "Started"
NEXT_STARTED = "Next Started"
FIRST_IN_CHAIN = "First in Chain"
STARTS_BELOW_ZERO = "Starts Below 0"

GATE_OUTPUTS = [SocketSpec(STARTED, BOOL, "Whether Time has left 0, or this node is the first of its chain")]
GATE_INPUTS = [
    SocketSpec(NEXT_STARTED, BOOL, "On, the next node is shown and this one does no work", SINGLE),
    SocketSpec(
        FIRST_IN_CHAIN, BOOL, "Off, the node does no work at Time 0", SINGLE | {"default_value": True}
    ),
    SocketSpec(STARTS_BELOW_ZERO, BOOL, "On, a negative Time counts as started", SINGLE),
]


def has_chain_gate(tree: Any) -> bool:
    return STARTED in tree.interface.items_tree


def add_chain_gate(tree: Any) -> None:
    """Add the sockets to a Morph tree of any data version. With their defaults, it renders as before."""
    add_missing_sockets(tree, GATE_OUTPUTS, "OUTPUT", "Chain")
    connect_chain_gate(tree)


def connect_chain_gate(tree: Any) -> None:
    """Compute Started, and replace the Active input with `Active and Started and not Next Started`."""
    add_missing_sockets(tree, GATE_INPUTS, "INPUT", "Chain")
    active_readers = [
        link.to_socket
        for link in tree.links
        if link.from_node.type == "GROUP_INPUT" and link.from_socket.name == "Active"
    ]
    graph = Graph(tree)
    group_input = next(node for node in tree.nodes if node.type == "GROUP_INPUT")
    group_output = next(node for node in tree.nodes if node.type == "GROUP_OUTPUT")
    inputs = {socket.name: Output(graph, socket) for socket in group_input.outputs}
    time = inputs["Time"]
    started = (time > 0).max((time < 0) * inputs[STARTS_BELOW_ZERO]).max(inputs[FIRST_IN_CHAIN])
    active = inputs["Active"] * started * (1 - inputs[NEXT_STARTED])
    tree.links.new(started.socket, group_output.inputs[STARTED])
    for socket in active_readers:
        tree.links.new(active.socket, socket)
