"""Labeling a Morph node with the names of its two images."""

from pathlib import PurePath
from typing import Any

from .files import get_source_datablock
from .nodes import BLEND_NODE_NAME, NODE_NAME, MorphNode
from .strips import get_input_strip

STALE_SUFFIX = " (out of date)"
MAX_NAME_BYTES = 22  # two names, the arrow and STALE_SUFFIX must fit in the 63 bytes of a label


def get_source_name(morph: MorphNode, socket: Any) -> str:
    """Return the name of the nearest image upstream of the input `socket`, or of the nearest source node."""
    nodes = morph.find_nodes_upstream_of([socket])
    if morph.strip and socket.links and socket.links[0].from_node.type == "GROUP_INPUT":
        sources = [get_input_strip(morph.strip, socket.links[0].from_socket)]
    else:
        sources = [get_source_datablock(node) for node in nodes]
    name = next((PurePath(source.name).stem for source in sources if source), "")
    return name or next((node.label or node.name for node in nodes if not node.inputs), "")


def _format_title(morph: MorphNode) -> str:
    if morph.is_blend:
        return BLEND_NODE_NAME
    name_a, name_b = (get_source_name(morph, morph.node.inputs[side]) for side in "AB")
    if not (name_a and name_b):
        return NODE_NAME
    return f"{_truncate_name(name_a)} \N{RIGHTWARDS ARROW} {_truncate_name(name_b)}"


def update_label(morph: MorphNode, stale: bool = False) -> None:
    """Set the label from the inputs, unless the user has typed another one."""
    node = morph.node
    settings = morph.settings
    if not (node.id_data.is_editable and morph.tree.is_editable):
        return
    if node.label.removesuffix(STALE_SUFFIX) in (NODE_NAME, settings.title):
        title = _format_title(morph)
        label = title + STALE_SUFFIX * stale
        if (settings.title, node.label) != (title, label):
            settings.title = title
            node.label = label


def _truncate_name(name: str) -> str:
    """Remove characters from the middle, because numbered files differ at the end."""
    while len(name.encode()) > MAX_NAME_BYTES:
        characters = name.replace("\N{HORIZONTAL ELLIPSIS}", "")
        half = (len(characters) - 1) // 2
        name = f"{characters[:half]}\N{HORIZONTAL ELLIPSIS}{characters[half + 1 :]}"
    return name
