"""A node that an earlier version solved keeps that version's check until its next solve."""

import json
import shutil
from pathlib import Path

import pytest

# From morphnode 0.3, by Blender build: a digest covers Blender's own list of properties. Never update one.
RELEASED_DIGESTS = {
    "5.0.1": (
        "d775f6ac99a620d4 619898c934e76a17 30d284da8b6ef1b54b9f6744364d065b 1e8ca42ec3a2c252 81a123b23c7c9a52"
    ),
    "5.2.6 LTS": (
        "ba8e54f56e09a887 619898c934e76a17 30d284da8b6ef1b54b9f6744364d065b 1e8ca42ec3a2c252 81a123b23c7c9a52"
    ),
    "5.3.1": (
        "658f6d6b5ff0ab79 619898c934e76a17 30d284da8b6ef1b54b9f6744364d065b 1e8ca42ec3a2c252 81a123b23c7c9a52"
    ),
}  # fmt: skip


def build_scene(bpy, tree, node):
    """Feed the Morph `node` in `tree` from one of each kind of data that the fingerprint treats apart."""
    scene = bpy.context.scene
    bpy.ops.object.camera_add(location=(0, 0, 9))
    scene.camera = bpy.context.object
    scene.timeline_markers.new("Cut", frame=2).camera = scene.camera
    bpy.ops.object.light_add(type="SUN")
    light = bpy.context.object
    bpy.ops.mesh.primitive_grid_add()
    grid = light.parent = bpy.context.object
    grid.data.materials.append(bpy.data.materials.new("Material"))
    grid.data.materials[0].node_tree.nodes.new("ShaderNodeGamma")
    grid.shape_key_add()
    grid.modifiers.new("Cloth", "CLOTH")
    grid.constraints.new("TRACK_TO").target = scene.camera
    for frame in (1, 3):
        grid.location.x = frame
        grid.keyframe_insert("location", frame=frame)
    target = light.driver_add("location", 0).driver.variables.new().targets[0]
    target.id = grid
    target.data_path = "location[0]"

    exposure = tree.nodes.new("CompositorNodeExposure")
    tree.links.new(tree.nodes.new("CompositorNodeRLayers").outputs[0], exposure.inputs[0])
    tree.links.new(exposure.outputs[0], node.inputs["A"])
    image_node = tree.nodes.new("CompositorNodeImage")
    image_node.image = bpy.data.images.new("Generated", 4, 4)
    tree.links.new(image_node.outputs[0], node.inputs["B"])
    settings = node.node_tree.morphnode
    mask_node = tree.nodes.new("CompositorNodeMask")
    mask = mask_node.mask = settings.guides = bpy.data.masks.new("Mask")
    mask.layers.new().splines.new().points[0].co = (0.25, 0.5)
    tree.links.new(mask_node.outputs[0], node.inputs["Mask A"])
    pair = mask.morphnode.pairs.add()
    pair.timing = 0.5
    pair.follow = True
    mask.morphnode.clicks.add().position = (0.25, 0.75)
    settings.mix = "LINEAR"
    settings.scaling = "NEAREST"
    settings.auto_crop_a = settings.auto_crop_b = False  # as in a node from those versions


def test_the_legacy_fingerprint_gives_the_released_digests(scene_fixture, bpy):
    from morphnode.blender.invalidation.record import compute_node_fingerprint
    from morphnode.blender.nodes import get_active_morph

    if bpy.app.version_string not in RELEASED_DIGESTS:
        pytest.skip("No digests were recorded with this Blender")
    tree = scene_fixture.tree
    bpy.ops.morphnode.add_node()
    build_scene(bpy, tree, scene_fixture.node)
    fingerprint = compute_node_fingerprint(get_active_morph(bpy.context), range(1, 4), is_legacy=True)
    digests = [fingerprint.parts[name] for name in ("inputs", "canvas settings", "guides", "settings")]
    assert " ".join([*digests, fingerprint.stat_digest]) == RELEASED_DIGESTS[bpy.app.version_string]


@pytest.mark.one_blender
def test_a_stored_node_keeps_its_check_until_its_next_solve(scene_fixture, bpy):
    from morphnode.blender.invalidation.record import compute_node_fingerprint
    from morphnode.blender.nodes import find_morph_nodes

    if bpy.app.version < (5, 2):
        pytest.skip("A newer Blender saved this file")
    stored_directory = Path(__file__).parent / "stored" / "version_3_shot"
    directory = shutil.copytree(stored_directory, scene_fixture.directory / "shot")
    bpy.ops.wm.open_mainfile(filepath=str(directory / "shot.blend"))
    (morph,) = (
        morph for scene in bpy.data.scenes for morph in find_morph_nodes(scene) if morph.needs_3d_render()
    )
    bpy.context.window.scene = morph.scene
    # Stand in for a solve by version 3 in this Blender, of a scene that moves after the solved frame.
    camera = morph.scene.camera
    for frame in (morph.solved_frames[0], morph.solved_frames[0] + 1):
        camera.keyframe_insert("location", frame=frame)
        camera.location.x += 1
    morph.scene.frame_set(morph.solved_frames[0])
    fingerprint = compute_node_fingerprint(morph, morph.solved_frames, is_legacy=True)
    morph.settings.solved_from = json.dumps(json.loads(morph.settings.solved_from) | fingerprint.parts)
    assert not scene_fixture.get_stale_reason(morph.node)
    camera.data.passepartout_alpha = 0.1  # which only the legacy fingerprint takes for a change
    assert scene_fixture.get_stale_reason(morph.node) == "The inputs changed."

    morph.settings.follow = False
    bpy.ops.morphnode.solve(node=morph.node.name)
    camera.data.passepartout_alpha = 0.2
    assert not scene_fixture.get_stale_reason(morph.node)
    morph.settings.follow = True
    morph.scene.frame_end = morph.solved_frames[0] + 1
    assert scene_fixture.get_stale_reason(morph.node) == "The input images move."
