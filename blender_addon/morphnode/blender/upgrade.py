"""Upgrading the data of earlier releases. The stored solutions and the pixels that they render stay.

Data version 2 added the inputs Acceleration, Clean A and Clean B, and switches chains by drivers.
Data version 3 added `settings.forms`, and follows footage automatically.
Data version 4 stores guides relative to their images, and has other drivers for chains and render regions.

Linked data is upgraded in memory on each load, as Blender's own is.
"""

import json
from typing import Any

import bpy
from bpy.app.handlers import persistent

from .chain import upgrade_chains
from .nodes import MorphNode, expand_groups, find_morph_nodes
from .ownership import DATA_VERSION, VERSION_KEY, is_morph_tree
from .storage.guide_properties import TRACKS_KEY
from .storage.upgrade_record import FINGERPRINTS_KEY, SOLUTION_VERSION_KEY

HANDLER_EVENTS = ("load_post", "blend_import_post", "undo_post", "redo_post")


@persistent
def upgrade_data(*_: Any) -> None:
    """Upgrade every Morph tree that is older than `DATA_VERSION`. It creates no datablock."""
    old_trees = [tree for tree in bpy.data.node_groups if _is_old(tree)]
    if not old_trees:
        return
    morphs = _find_users(old_trees)
    # A fingerprint includes the sockets and drivers of upstream Morph nodes, which are about to change.
    old_fingerprints = [(morph, _hash_inputs(morph)) for morph in morphs if _may_depend_on_morph(morph)]
    for parent_tree in {morph.node.id_data for morph in morphs}:
        upgrade_chains(parent_tree)
    for morph in morphs:
        _upgrade_guides(morph)
    for tree in old_trees:
        _upgrade_tree(tree)
    for morph, old_fingerprint in old_fingerprints:
        morph.tree[FINGERPRINTS_KEY] = {old_fingerprint: _hash_inputs(morph)}


def _is_old(tree: Any) -> bool:
    return is_morph_tree(tree) and tree[VERSION_KEY] < DATA_VERSION


def _find_users(trees: list[Any]) -> list[MorphNode]:
    """Return the nodes that use `trees`. An appended one that is in no scene gets the current scene."""
    morphs = {morph.node: morph for scene in bpy.data.scenes for morph in find_morph_nodes(scene)}
    return [
        morphs.get(node) or MorphNode(bpy.context.scene, node)
        for parent_tree in bpy.data.node_groups
        for node in parent_tree.nodes
        if node.type == "GROUP" and node.node_tree in trees
    ]


def _may_depend_on_morph(morph: MorphNode) -> bool:
    upstream_nodes = expand_groups(morph.find_upstream_nodes())
    return any(node.type == "GROUP" and is_morph_tree(node.node_tree) for node in upstream_nodes) or any(
        strip.type in ("SCENE", "COMPOSITOR") for strip in morph.contributing_strips
    )


def _hash_inputs(morph: MorphNode) -> str:
    from .invalidation.legacy_fingerprint import compute_legacy_inputs_fingerprint

    return compute_legacy_inputs_fingerprint(morph, morph.solved_frames)


def _upgrade_tree(tree: Any) -> None:
    from .graph.interface import add_input_sockets
    from .graph.region import upgrade_region_drivers

    version = tree[VERSION_KEY]
    if version < 2:
        add_input_sockets(tree)  # The new outputs wait for the next solve, as no stored node computes them.
    if version < 3:
        tree.morphnode.forms = _infer_solution_flags(tree)
    if TRACKS_KEY in tree and min(tree.morphnode.canvas):
        tree[TRACKS_KEY]["size"] = tuple(tree.morphnode.canvas)
    upgrade_region_drivers(tree)
    tree[SOLUTION_VERSION_KEY] = version
    tree[VERSION_KEY] = DATA_VERSION


def _infer_solution_flags(tree: Any) -> str:
    """Return the JSON of `storage.maps.encode_flags` for a solution that was stored without it."""
    map_names = [node.name for node in tree.nodes if node.type == "IMAGE"]
    layer_count = sum(name.startswith("field") for name in map_names)
    layers = [
        {
            "bounded": tree.morphnode.halfway,
            "bleed": [False, False],
            "role": "subject" if f"mattes_{index}" in map_names else "base",
            "cuts": ["refined", "refined"],
            "still": False,
            "one_scene": True,
        }
        for index in range(layer_count)
    ]
    return json.dumps(
        {"classic": layer_count == 1, "perceptual": layer_count > 1, "white": 1.0, "layers": layers}
    )


def _upgrade_guides(morph: MorphNode) -> None:
    """Record the canvas on which the guides were placed: that of the last solve, if there was one."""
    settings = morph.settings
    mask = settings.guides
    if mask is None or not (mask.morphnode.clicks or any(layer.splines for layer in mask.layers)):
        return
    from .guides.space import record_reference_canvas

    render_size = morph.scene.render.resolution_x, morph.scene.render.resolution_y
    if min(settings.canvas):
        canvas_size = tuple(settings.canvas)
        has_render_size = settings.size == "RENDER"
        record_reference_canvas(
            morph, canvas_size, settings.fit, canvas_size if has_render_size else render_size
        )
    elif settings.size == "RENDER":
        record_reference_canvas(morph, render_size, settings.fit, render_size)


def register() -> None:
    for event in HANDLER_EVENTS:
        getattr(bpy.app.handlers, event).append(upgrade_data)


def unregister() -> None:
    for event in HANDLER_EVENTS:
        getattr(bpy.app.handlers, event).remove(upgrade_data)
