"""Copying node trees and scenes, so that a capture can change and render them without side effects."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..compositors import HAS_EFFECT_STACK, get_compositor_trees
from ..nodes import get_action_users, get_fcurves
from ..ownership import SCRATCH_KEY, is_user_group

SIDE_EFFECT_NODE_TYPES = ("OUTPUT_FILE", "VIEWER")


class SceneCopier:
    """Copies trees for `scene_copy`, and each other scene that those trees or their strips render.

    `scene_copies` maps each original scene to its copy.
    """

    def __init__(self, scene: Any, scene_copy: Any) -> None:
        self.scene_copies = {scene: scene_copy}

    def copy_tree(
        self, tree: Any, is_needed: Callable[[Any], bool], node_path: tuple[Any, ...] = ()
    ) -> tuple[Any, Any]:
        """Return a copy of `tree` with only the nodes that pass `is_needed`, and the target node's copy.

        `node_path` holds the group nodes that lead to the target node, then that node. All are kept.
        """
        tree_copy = unshare_actions(tree.copy())
        target = None
        for original in tree.nodes:
            node = tree_copy.nodes[original.name]
            if node_path == (original,):
                target = node
            elif node_path[:1] == (original,):
                node.node_tree, target = self.copy_tree(original.node_tree, is_needed, node_path[1:])
            elif node.type in SIDE_EFFECT_NODE_TYPES or not is_needed(original):
                tree_copy.nodes.remove(node)
            elif getattr(original, "scene", None):
                node.scene = self._copy_scene(original.scene)
                if node.type == "R_LAYERS":
                    node.layer = original.layer
            elif is_user_group(node):
                node.node_tree, _ = self.copy_tree(original.node_tree, is_needed)
        return tree_copy, target

    def redirect_scene_strips(self, strips: list[Any]) -> None:
        """Point each scene strip among the copied `strips` at a copy of its scene."""
        for strip in strips:
            if strip.type == "SCENE" and strip.scene:
                strip.scene = self._copy_scene(strip.scene)

    def _copy_scene(self, scene: Any) -> Any:
        if scene in self.scene_copies:
            return self.scene_copies[scene]
        scene_copy = self.scene_copies[scene] = scene.copy()
        scene_copy[SCRATCH_KEY] = True
        scene_copy.render.use_persistent_data = False
        # A scene strip shows its scene's compositor and Sequencer too.
        for index, tree in enumerate(get_compositor_trees(scene)):
            if tree is None:
                continue
            tree_copy, _ = self.copy_tree(tree, is_needed=lambda _node: True)
            if HAS_EFFECT_STACK:
                scene_copy.compositor_effects[index].node_group = tree_copy
            else:
                scene_copy.compositing_node_group = tree_copy
        if scene_copy.sequence_editor:
            self.redirect_scene_strips(list(scene_copy.sequence_editor.strips_all))
        return scene_copy


def unshare_actions(datablock_copy: Any) -> Any:
    """Give `datablock_copy` its own actions, and return it. Removing a node deletes its keyframes."""
    for action_user in get_action_users(datablock_copy):
        slot_handle = action_user.action_slot_handle
        action_user.action = action_user.action.copy()
        action_user.action_slot_handle = slot_handle
    return datablock_copy


def apply_strip_animation(scene_copy: Any, frame: int) -> None:
    """Assign each animated property of a strip its value on `frame`.

    The Sequencer reads the original strips, which Blender updates only for the scene in a window.
    """
    fcurves_by_path = {
        path: fcurves
        for path, fcurves in get_fcurves(scene_copy).items()
        if path.startswith("sequence_editor")
    }
    if not fcurves_by_path:
        return
    scene_copy.frame_set(frame)
    evaluated_scene = scene_copy.evaluated_get(scene_copy.view_layers[0].depsgraph)
    for path, fcurves in fcurves_by_path.items():
        owner_path, _, name = path.rpartition(".")
        if not all(fcurve.mute for fcurve in fcurves):
            # A path can outlive its strip, or end in a custom property, which no strip reads.
            with suppress(ValueError, AttributeError):
                setattr(scene_copy.path_resolve(owner_path), name, evaluated_scene.path_resolve(path))


def mute_fcurves(scene_copy: Any, path_prefixes: tuple[str, ...]) -> None:
    """Mute the keyframes and drivers of each property whose data path starts with one of `path_prefixes`."""
    if not any(path.startswith(path_prefixes) for path in get_fcurves(scene_copy)):
        return
    for path, fcurves in get_fcurves(unshare_actions(scene_copy)).items():
        if path.startswith(path_prefixes):
            for fcurve in fcurves:
                fcurve.mute = True
