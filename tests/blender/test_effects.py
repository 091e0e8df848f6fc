"""The stack of compositor effects that Blender has from 5.3."""

import numpy as np
import pytest


@pytest.fixture
def add_effect(scene_fixture, bpy):
    """A function that adds an effect, makes it active, and returns its image input."""
    if not hasattr(scene_fixture.scene, "compositor_effects"):
        pytest.skip("needs Blender 5.3")

    def add_active_effect():
        effects = scene_fixture.scene.compositor_effects
        effects.active = effects.new("Effect")
        scene_fixture.tree.interface.new_socket("Image", in_out="INPUT", socket_type="NodeSocketColor")
        image_input = scene_fixture.add_node("NodeGroupInput").outputs[0]
        scene_fixture.connect_output(image_input)
        return image_input

    return add_active_effect


def add_file_output(scene_fixture, socket):
    output = scene_fixture.add_node(
        "CompositorNodeOutputFile", directory=str(scene_fixture.directory / "user_output")
    )
    output.file_output_items.new("RGBA", "Image")
    scene_fixture.set_inputs(output, {0: socket})


def test_node_in_another_effect_is_solved_without_running_file_outputs(
    scene_fixture, bpy, add_effect, reference
):
    node = scene_fixture.add_morph(b=scene_fixture.a)
    b = scene_fixture.add_image_node(scene_fixture.b)
    add_file_output(scene_fixture, add_effect())
    node.id_data.links.new(b, node.inputs["B"])
    bpy.ops.morphnode.solve(node="Morph")
    assert not (scene_fixture.directory / "user_output").exists()
    node.node_tree.morphnode.stiffness = 1
    bpy.ops.morphnode.solve()
    node.node_tree.morphnode.stiffness = 0.5
    assert np.abs(scene_fixture.render() - reference.frame(0.5)).mean() < 1e-3


def test_node_reads_and_is_invalidated_by_the_previous_effect(scene_fixture, bpy, add_effect, reference):
    grade = scene_fixture.add_node("CompositorNodeExposure", {"Image": scene_fixture.a, "Exposure": -2.0})
    scene_fixture.connect_output(grade.outputs[0])
    add_file_output(scene_fixture, grade.outputs[0])
    scene_fixture.add_morph(a=add_effect())
    assert not (scene_fixture.directory / "user_output").exists()
    grade.inputs["Exposure"].default_value = 0
    assert scene_fixture.get_stale_reason() == "The inputs changed."
    assert np.abs(scene_fixture.render() - reference.frame(0.5)).mean() < 1e-3


def test_disabled_effect_cannot_fail_the_render(scene_fixture, add_effect):
    scene_fixture.connect_output(scene_fixture.add_image_node(scene_fixture.a))
    add_effect()
    scene_fixture.add_morph().node_tree.morphnode.model = "//absent.morph"
    scene_fixture.scene.compositor_effects.active.enable_for_render = False
    assert np.abs(scene_fixture.render() - scene_fixture.a).max() < 1e-4
