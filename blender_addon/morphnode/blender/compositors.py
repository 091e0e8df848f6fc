"""A scene's compositor trees: one until Blender 5.2, and from 5.3 one for each effect of a stack."""

from typing import Any

import bpy

from .strips import find_upstream_strips

HAS_EFFECT_STACK = "compositor_effects" in bpy.types.Scene.bl_rna.properties


def get_compositor_trees(scene: Any) -> list[Any]:
    """Return the trees in execution order, with None for an effect that has no tree."""
    if HAS_EFFECT_STACK:
        return [effect.node_group for effect in scene.compositor_effects]
    return [scene.compositing_node_group]


def get_active_tree(scene: Any) -> Any:
    if HAS_EFFECT_STACK:
        return getattr(scene.compositor_effects.active, "node_group", None)
    return scene.compositing_node_group


def ensure_active_tree(scene: Any) -> Any:
    if get_active_tree(scene) is None:
        tree = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
        if HAS_EFFECT_STACK:
            (scene.compositor_effects.active or scene.compositor_effects.new("Morph")).node_group = tree
        else:
            scene.compositing_node_group = tree
    return get_active_tree(scene)


def replace_trees(scene: Any, trees: dict[int, Any]) -> None:
    """Keep only the effects whose indices are in `trees`, with those trees. Enable the last for render."""
    if not HAS_EFFECT_STACK:
        scene.compositing_node_group = trees[0]
        return
    effects = scene.compositor_effects
    for index, effect in reversed(list(enumerate(effects))):
        if index in trees:
            effect.node_group = trees[index]
        else:
            effects.remove(effect)
    effects[-1].enable_for_render = True


def is_effect_rendered(scene: Any, effect_index: int) -> bool:
    enabled = not HAS_EFFECT_STACK or scene.compositor_effects[effect_index].enable_for_render
    return enabled and get_compositor_trees(scene)[effect_index] is not None


def is_effect_image_input(socket: Any) -> bool:
    """Return whether this Group Input `socket` of an effect carries the render or the previous effect."""
    return HAS_EFFECT_STACK and socket == next(
        (output for output in socket.node.outputs if output.type == "RGBA"), None
    )


def find_previous_effect(scene: Any, effect_index: int) -> tuple[int, Any] | None:
    """Return the previous rendered effect's index and result socket, or None if the 3D render precedes."""
    for index in reversed(range(effect_index)):
        if is_effect_rendered(scene, index) and (
            output := get_active_output(get_compositor_trees(scene)[index])
        ):
            return index, output.inputs[0]
    return None


def get_active_output(tree: Any) -> Any:
    return next((node for node in tree.nodes if node.type == "GROUP_OUTPUT" and node.is_active_output), None)


def find_rendered_scenes(scene: Any) -> list[Any]:
    """Return `scene` and, recursively, the scenes that its Sequencer shows."""
    scenes = [scene]
    for parent in scenes:
        editor = parent.sequence_editor if parent.render.use_sequencer else None
        unmuted_strips = [strip for strip in editor.strips_all if not strip.mute] if editor else []
        # A muted strip still renders as the input of an effect strip.
        strips = [source for strip in unmuted_strips for source in (strip, *find_upstream_strips(strip))]
        shown_scenes = {strip.scene for strip in strips if strip.type == "SCENE" and strip.scene}
        scenes += shown_scenes.difference(scenes)
    return scenes
