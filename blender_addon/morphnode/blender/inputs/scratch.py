"""A temporary copy of a Morph node's scene, for rendering part of its compositor without modifying it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

from ..compositors import get_compositor_trees, replace_trees
from ..graph.builder import Graph
from ..nodes import MorphNode, expand_groups
from ..strips import find_upstream_strips, isolate_strip
from .copying import SceneCopier, mute_fcurves
from .rendering import open_temporary_scene
from .scratch_output import ScratchScene

MIN_RENDER_SIZE = 4


@contextmanager
def open_scratch_scene(
    morph: MorphNode, input_names: list[str], extra_nodes: Sequence[Any] = ()
) -> Iterator[ScratchScene]:
    """Yield a copy of the scene that holds only `extra_nodes` and the nodes upstream of `input_names`.

    None of the user's File Output or Viewer nodes is copied.
    """
    with open_temporary_scene(morph.scene.copy) as scene:
        needed_nodes = expand_groups([*morph.find_upstream_nodes(input_names), *extra_nodes])
        copier = SceneCopier(morph.scene, scene)
        strip = morph.strip and scene.sequence_editor.strips_all[morph.strip.name]
        node = _copy_trees(morph, copier, needed_nodes, strip)
        # In a chain the driver reads the neighboring nodes, which were not copied.
        if not (extra_nodes or morph.is_blend):
            node.inputs["Active"].driver_remove("default_value")
        _configure_render(scene.render, use_sequencer=bool(strip))
        source_scenes = tuple(copy for copy in copier.scene_copies.values() if copy != scene)
        with tempfile.TemporaryDirectory(prefix="morphnode") as output_directory:
            yield ScratchScene(
                scene=scene,
                node=node,
                graph=Graph(node.id_data),
                strip=strip,
                source_scenes=source_scenes,
                output_directory=Path(output_directory),
                is_slow=morph.needs_3d_render(input_names),
            )
        _free_render_result(scene, use_sequencer=bool(strip))
        for source_scene in source_scenes:
            _free_render_result(source_scene, use_sequencer=True)
        _free_footage_buffers(needed_nodes)


def _copy_trees(morph: MorphNode, copier: SceneCopier, needed_nodes: list[Any], strip: Any) -> Any:
    """Give the scene's copy, or its `strip`, pruned trees. Return the Morph node's copy."""
    scene = copier.scene_copies[morph.scene]
    root_trees = get_compositor_trees(morph.scene)
    node_path = (*morph.parents, morph.node)

    def is_needed(node: Any) -> bool:
        # The Group Input of a root tree can start a 3D render.
        is_inner_input = node.type == "GROUP_INPUT" and node.id_data not in root_trees
        return node.type == "GROUP_OUTPUT" or is_inner_input or node in needed_nodes

    if strip:
        strip.node_group, node = copier.copy_tree(morph.strip.node_group, is_needed, node_path)
        copier.redirect_scene_strips(find_upstream_strips(strip))
        # Keyframes on the transition itself, such as its opacity, are no part of its inputs.
        mute_fcurves(scene, (strip.path_from_id(),))
        isolate_strip(scene, strip)
        return node
    needed_trees = {node.id_data for node in needed_nodes}
    trees = {
        index: copier.copy_tree(tree, is_needed)[0]
        for index, tree in enumerate(root_trees[: morph.effect_index])
        if tree in needed_trees
    }
    trees[morph.effect_index], node = copier.copy_tree(root_trees[morph.effect_index], is_needed, node_path)
    replace_trees(scene, trees)
    _unlink_group_outputs(trees[morph.effect_index])
    return node


def _unlink_group_outputs(tree: Any) -> None:
    for node in tree.nodes:
        if node.type == "GROUP_OUTPUT":
            for link in [link for socket in node.inputs for link in socket.links]:
                tree.links.remove(link)


def _configure_render(render: Any, use_sequencer: bool) -> None:
    render.use_sequencer = use_sequencer
    render.use_compositing = not use_sequencer
    render.compositor_device = "CPU"
    render.use_file_extension = True
    render.use_border = render.use_multiview = render.use_stamp = render.use_persistent_data = False


def _free_render_result(scene: Any, use_sequencer: bool) -> None:
    """Blender keeps a removed scene's last render result, so replace that with an empty, minimal one."""
    if use_sequencer:
        strips = scene.sequence_editor_create().strips
        for strip in strips:
            strip.mute = True
        strips.new_effect("Blank", "COLOR", 1, 1, length=1)  # without a strip, the 3D scene would render
    else:
        for tree in get_compositor_trees(scene):
            for node in [node for node in tree.nodes if node.type != "GROUP_OUTPUT"]:
                tree.nodes.remove(node)
    _configure_render(scene.render, use_sequencer)
    scene.render.resolution_x = scene.render.resolution_y = MIN_RENDER_SIZE
    scene.render.resolution_percentage = 100
    bpy.ops.render.render(scene=scene.name)


def _free_footage_buffers(nodes: list[Any]) -> None:
    """Blender caches every frame of footage that it has read."""
    for image in (node.image for node in nodes if node.type == "IMAGE"):
        if image and image.source in ("SEQUENCE", "MOVIE") and not image.is_dirty:
            image.buffers_free()
