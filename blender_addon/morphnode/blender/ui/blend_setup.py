"""Setting up a Morph Blend node with its sources."""

from pathlib import Path
from typing import Any

from ...core.errors import MorphError
from ...solve.groupwise import check_input_count
from ..graph.blend_interface import BLEND_INPUTS, add_blend_sockets
from ..inputs.image_files import inspect_file
from ..nodes import BLEND_NODE_NAME, MorphNode, create_group_node
from ..ownership import BLEND_KEY
from ..storage.blend import store_blend_dissolve
from ..sync import synchronize_morphs
from .chains import COLUMN_WIDTH, find_loader_nodes
from .shot import connect_outputs, get_frame_rate, load_source, prepare_compositor

# In node units, between the nodes of two sources.
SOURCE_ROW_HEIGHT = 190


def set_up_blend(scene: Any, paths: list[Path]) -> Any:
    """Return an unsolved Morph Blend node on `paths`. An invalid file is refused before anything changes."""
    check_input_count(len(paths), len(BLEND_INPUTS))
    sources = [inspect_file(path) for path in paths]
    for source in sources:
        if source.movie:
            raise MorphError(f"{source.path} is a movie, and a blend takes only stills.")
    tree, top = prepare_compositor(scene, sources, scene.frame_start, scene.frame_end, get_frame_rate(scene))
    input_names = BLEND_INPUTS[: len(sources)]
    node = _create_blend_node(tree, scene, input_names)
    node.location = (0, top)
    for row, (name, source) in enumerate(zip(input_names, sources, strict=True)):
        socket = load_source(scene, tree, source, scene.frame_start)
        tree.links.new(socket, node.inputs[name])
        for column, loader_node in enumerate(find_loader_nodes(socket), 1):
            loader_node.location = (-COLUMN_WIDTH * column, top - SOURCE_ROW_HEIGHT * row)
    connect_outputs(tree, node.outputs["Image"], (COLUMN_WIDTH, top))
    tree.nodes.active = node
    synchronize_morphs([MorphNode(scene, node)], read_files=True)
    return node


def _create_blend_node(tree: Any, scene: Any, input_names: tuple[str, ...]) -> Any:
    """Add a node that renders a dissolve of the named inputs until it is solved."""
    description = "Average the shapes and colors of up to eight images"
    node = create_group_node(tree, scene, BLEND_NODE_NAME, description, add_blend_sockets)
    node.node_tree[BLEND_KEY] = True
    node.node_tree.morphnode.title = BLEND_NODE_NAME
    store_blend_dissolve(node.node_tree, input_names)
    return node
