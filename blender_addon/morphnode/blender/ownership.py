"""Marks the datablocks that belong to Morph nodes, and removes those that are no longer used."""

from typing import Any

import bpy

from ..core.errors import MorphError

DATA_VERSION = 4
# Names of custom properties, which are stored in .blend files.
VERSION_KEY = "morphnode_version"  # on a Morph node's tree
BLEND_KEY = "morphnode_blend"  # on a Morph Blend node's tree, which has VERSION_KEY too
PART_KEY = "morphnode_part"  # on a node group that Morph nodes share
OWNED_KEY = "morphnode_owned"  # on an image, a mask or a node that the add-on created
SCRATCH_KEY = "morphnode_scratch"  # on a temporary copy that a job renders
TRANSITION_KEY = "morphnode_transition"  # on a transition strip's tree


def is_scratch(datablock: Any) -> bool:
    return SCRATCH_KEY in datablock


def is_morph_tree(tree: Any) -> bool:
    return tree is not None and VERSION_KEY in tree


def is_blend_tree(tree: Any) -> bool:
    return tree is not None and BLEND_KEY in tree


def is_user_tree(tree: Any) -> bool:
    return tree is not None and not is_morph_tree(tree) and PART_KEY not in tree


def is_user_group(node: Any) -> bool:
    return node.type == "GROUP" and is_user_tree(node.node_tree)


def has_newer_version(tree: Any) -> bool:
    return tree[VERSION_KEY] > DATA_VERSION


def require_editable(tree: Any) -> None:
    if has_newer_version(tree):
        raise MorphError("This Morph node was made by a newer morphnode: update the add-on to change it.")
    if not tree.is_editable:
        raise MorphError("This Morph node is linked from another file: solve it there, or make it local.")


def mark_owned(datablock: Any) -> Any:
    """Mark `datablock` for removal once it has no users, and return it."""
    datablock[OWNED_KEY] = True
    datablock.use_fake_user = False
    return datablock


def is_rendering() -> bool:
    """Return whether another thread may be reading images, which must then not change."""
    return bpy.app.is_job_running("RENDER") or bpy.app.is_job_running("COMPOSITE")


def list_marked_datablocks() -> list[Any]:
    """Return the Morph nodes' trees, shared node groups, images and masks."""
    return [
        datablock
        for collection in (bpy.data.node_groups, bpy.data.images, bpy.data.masks)
        for datablock in collection
        if VERSION_KEY in datablock or PART_KEY in datablock or OWNED_KEY in datablock
    ]


def list_scratch_datablocks() -> list[Any]:
    data = bpy.data
    return [
        datablock
        for collection in (data.scenes, data.node_groups, data.actions, data.images, data.sounds)
        for datablock in collection
        if is_scratch(datablock) and not datablock.library
    ]


def remove_unused_datablocks() -> None:
    if is_rendering():
        return
    # Removing a tree can leave its images and shared groups unused.
    while unused := [datablock for datablock in list_marked_datablocks() if not datablock.users]:
        bpy.data.batch_remove(unused)


def remove_scratch_datablocks() -> None:
    """Remove the scratch data that a file or an undo step has stored. No job may be running."""
    if datablocks := list_scratch_datablocks():
        bpy.data.batch_remove(datablocks)
