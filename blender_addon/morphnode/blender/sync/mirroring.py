"""The Mirror B setting. It flips an image wherever that is shown, so that no frame jumps.

- A node stores it as `flips_b`. The node that starts on the same image in a chain then gets `flips_a`.
- A transition has no value of its own: it is Mirror X of the second strip, which plays on after it.
"""

from typing import Any

import bpy
from bpy.props import BoolProperty

from ..chain import list_chains
from ..nodes import MorphNode, get_source_socket
from ..ownership import has_newer_version, is_morph_tree
from ..storage.settings import MorphSettings
from ..strips import find_compositor_strips


def update_chain_mirroring(tree: Any) -> None:
    """Set `flips_a` on each Morph node in `tree`. Nothing is written if it is up to date."""
    morph_trees = {node.node_tree for node in tree.nodes if is_morph_tree(getattr(node, "node_tree", None))}
    flipped_trees = set()
    if any(morph_tree.morphnode.flips_b for morph_tree in morph_trees):
        flipped_trees = {
            node.node_tree
            for nodes, _ in list_chains(tree)
            # In a loop, the last node ends on the first node's image.
            for previous, node in zip([nodes[-1], *nodes[:-1]], nodes, strict=True)
            if previous.node_tree.morphnode.flips_b
            and get_source_socket(previous.inputs["B"]) == get_source_socket(node.inputs["A"])
        }
    for morph_tree in morph_trees:
        flips_a = morph_tree in flipped_trees
        is_writable = morph_tree.is_editable and not has_newer_version(morph_tree)
        if is_writable and morph_tree.morphnode.flips_a != flips_a:
            morph_tree.morphnode.flips_a = flips_a


def _find_second_strip(morph_tree: Any) -> Any:
    """Return the strip that supplies B, and not also A, to the transition of `morph_tree`, or None."""
    morphs = (
        MorphNode(scene, node, strip=strip)
        for scene in bpy.data.scenes
        for strip in find_compositor_strips(scene)
        for node in strip.node_group.nodes
        if getattr(node, "node_tree", None) == morph_tree
    )
    if (morph := next(morphs, None)) is None:
        return None
    strip_a, strip_b = map(morph.find_input_strip, "AB")
    return None if strip_a == strip_b else strip_b


def _get_mirror_b(settings: Any) -> bool:
    strip = _find_second_strip(settings.id_data)
    return settings.flips_b != bool(strip and strip.use_flip_x)


def _set_mirror_b(settings: Any, value: bool) -> None:
    morph_tree = settings.id_data
    strip = _find_second_strip(morph_tree)
    settings.flips_b = value and not strip
    if strip:
        strip.use_flip_x = value
    for tree in bpy.data.node_groups:
        if any(getattr(node, "node_tree", None) == morph_tree for node in tree.nodes):
            update_chain_mirroring(tree)


def register() -> None:
    MorphSettings.mirror_b = BoolProperty(
        name="Mirror B",
        description="Flip B left to right, for subjects that face opposite ways. It stays flipped afterwards",
        options=set(),
        get=_get_mirror_b,
        set=_set_mirror_b,
    )


def unregister() -> None:
    del MorphSettings.mirror_b
