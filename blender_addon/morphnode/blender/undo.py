"""Keeps undo and redo safe although timers and handlers change data outside any undo step.

Blender's undo compares two stored steps and re-reads only the datablocks that differ between them. It assumes
that the others are unchanged in memory. An automatic solve breaks that assumption: the tree that it changed
is kept, while its new images are freed. Pushing a step for each solve would discard the redo stack, and make
one user action take several undos.

So whenever the add-on's data may differ from the active step, the next undo or redo re-reads the whole step.
That restores each solution together with its fingerprint, and the scheduler solves whatever is then stale.
Timers and handlers may therefore change data freely, but must keep no reference to it between two calls.
"""

from dataclasses import dataclass, field
from typing import Any

import bpy
from bpy.app.handlers import persistent

from .internals import force_full_undo, restore_undo_mode
from .ownership import (
    VERSION_KEY,
    is_morph_tree,
    is_user_tree,
    list_marked_datablocks,
    list_scratch_datablocks,
    remove_scratch_datablocks,
)

Snapshot = list[object]


@dataclass
class _UndoState:
    # The add-on's data when memory last equaled a stored step. None once it has been seen to differ.
    snapshot: Snapshot | None = field(default_factory=list)
    # The scenes' addresses before a full re-read. None outside one.
    scene_addresses: set[int] | None = None


_state = _UndoState()


def take_snapshot() -> Snapshot:
    """Return a comparable summary of the data that timers and handlers change.

    The guides' masks are only listed: the repair of their pairs stays within one datablock and is idempotent.
    """
    datablocks = list_marked_datablocks() + list_scratch_datablocks()
    snapshot: Snapshot = [datablock.session_uid for datablock in datablocks]
    for tree in bpy.data.node_groups if snapshot else ():
        if is_morph_tree(tree):
            snapshot.append(_summarize_morph_tree(tree))
        elif is_user_tree(tree) and tree.type == "COMPOSITING":
            snapshot.append(_summarize_user_tree(tree))
    return snapshot


def _summarize_morph_tree(tree: Any) -> object:
    values = [
        getattr(tree.morphnode, definition.identifier)[:]
        if getattr(definition, "is_array", False)
        else getattr(tree.morphnode, definition.identifier)
        for definition in tree.morphnode.bl_rna.properties
        if definition.type not in ("POINTER", "COLLECTION")
    ]
    return tree[VERSION_KEY], values


def _summarize_user_tree(tree: Any) -> object:
    morph_nodes = [
        (node.node_tree.session_uid, node.label)
        for node in tree.nodes
        if node.type == "GROUP" and is_morph_tree(node.node_tree)
    ]
    driver_count = len(tree.animation_data.drivers) if tree.animation_data else 0
    return morph_nodes and (morph_nodes, driver_count)


def _get_scene_addresses() -> set[int]:
    return {scene.as_pointer() for scene in bpy.data.scenes}


@persistent
def detect_changes(*_: Any) -> None:
    """Run at each depsgraph update too, since a step may be pushed between a change and its reversal."""
    if _state.snapshot is not None and take_snapshot() != _state.snapshot:
        _state.snapshot = None


@persistent
def reset_snapshot(*_: Any) -> None:
    _state.snapshot = take_snapshot()


@persistent
def prepare_undo(*_: Any) -> None:
    detect_changes()
    if _state.snapshot is None:
        _state.scene_addresses = _get_scene_addresses()
        force_full_undo()


@persistent
def finish_undo(*_: Any) -> None:
    restore_undo_mode()
    # A step of Edit Mode or Sculpt Mode re-reads nothing, and the difference then remains.
    if _get_scene_addresses() != _state.scene_addresses:
        reset_snapshot()
    _state.scene_addresses = None
    # The step may have been pushed while a job waited for a render.
    remove_scratch_datablocks()


HANDLERS = {
    "depsgraph_update_post": detect_changes,
    "load_post": reset_snapshot,
    "undo_pre": prepare_undo,
    "redo_pre": prepare_undo,
    "undo_post": finish_undo,
    "redo_post": finish_undo,
}


def register() -> None:
    # First in each list, so that `finish_undo` takes its snapshot before another handler changes anything.
    for event, handler in HANDLERS.items():
        getattr(bpy.app.handlers, event).insert(0, handler)


def unregister() -> None:
    for event, handler in HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
