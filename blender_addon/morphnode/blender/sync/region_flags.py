"""Which inputs of a Morph node Crop to Render Region reduces to the region. No stock node can tell."""

from ..graph.interface import get_region_flag_name
from ..nodes import MorphNode, expand_groups
from ..ownership import is_morph_tree


def update_region_flags(morph: MorphNode) -> None:
    """Set each input's flag to whether it comes from a render, an earlier effect or another Morph node."""
    for socket in morph.node.inputs:
        flag = morph.tree.nodes.get(get_region_flag_name(socket.name))
        if flag is None or not morph.tree.is_editable or not socket.is_linked:
            continue
        upstream_nodes = morph.find_nodes_upstream_of([socket])
        follows_region = any(node.type == "GROUP_INPUT" for node in upstream_nodes) or any(
            node.type == "R_LAYERS" or is_morph_tree(getattr(node, "node_tree", None))
            for node in expand_groups(upstream_nodes)
        )
        if flag.outputs[0].default_value != follows_region:
            flag.outputs[0].default_value = follows_region
