"""Chains: switching for every kind of Time, rearranging, and Render Sequence."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from morphnode.media import read_picture

STORED = Path(__file__).parent / "stored"
# An unsolved node is a dissolve, so these gray levels show which node is selected, and its Time.
LEVELS = (0.1, 0.9, 0.3, 0.6)
FRAMES = (1, 3, 5, 6, 9, 10, 13)
DEPSGRAPH_WARNING = re.compile("Dependency cycle|add_relation|Invalid path")
OPEN_FILE = "bpy.ops.wm.open_mainfile(filepath='shot.blend')\n"


@pytest.fixture
def chain(scene_fixture):
    """Three unsolved nodes between four gray images, with transitions from frames 1, 5 and 9 to frame 13."""
    from morphnode.blender.ui.chains import Segment, build_chain

    scene_fixture.set_resolution(8, 8)
    sources = [scene_fixture.add_image_node(np.full((8, 8), level, np.float32)) for level in LEVELS]
    segments = [Segment(first, first + 4) for first in (1, 5, 9)]
    chain = build_chain(scene_fixture.scene, sources, segments, (0, 0), [])
    for node in chain.morphs:
        node.node_tree.morphnode.automatic = False
    scene_fixture.connect_output(chain.result)
    return chain


def animate_time(scene_fixture, node, kind, start_frame):
    """Make Time go from 0 to 1 in the four frames from `start_frame`, leaving its old keyframes in place."""
    time = node.inputs["Time"]
    if kind == "driven":
        time.driver_add("default_value").driver.expression = f"(frame - {start_frame}) / 4"
    elif kind == "linked":
        frame = scene_fixture.add_node("CompositorNodeSceneTime").outputs["Frame"]
        inputs = {0: frame, 1: 0.25, 2: -start_frame / 4}
        ramp = scene_fixture.add_node("ShaderNodeMath", inputs, operation="MULTIPLY_ADD")
        scene_fixture.set_inputs(node, {"Time": ramp.outputs[0]})
    else:
        from morphnode.blender.nodes import get_keyframe_curve

        curve = get_keyframe_curve(time)
        curve.keyframe_points[0].co.x = start_frame
        curve.keyframe_points[1].co.x = start_frame + 4
        curve.update()


def render_levels(scene_fixture, frames):
    return [scene_fixture.render(frame=frame)[0, 0, 0] for frame in frames]


def read_levels(scene_fixture, frames):
    return [scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr")[0, 0, 0] for frame in frames]


def get_expected_levels(frames, start_frame=1):
    return pytest.approx(np.interp(frames, start_frame + 4 * np.arange(4), LEVELS), abs=1e-4)


@pytest.mark.parametrize(
    "kinds", [["keyed"] * 3, ["driven"] * 3, ["linked"] * 3, ["driven", "keyed", "linked"]], ids="-".join
)
def test_chain_follows_time_without_dependency_cycles_or_the_add_on(scene_fixture, chain, capfd, kinds):
    # The old keyframes end on frame 13, so a chain that still read them would select the last node too soon.
    for index, (node, kind) in enumerate(zip(chain.morphs, kinds, strict=True)):
        animate_time(scene_fixture, node, kind, 21 + 4 * index)
    frames = [frame + 20 for frame in FRAMES]
    scene_fixture.save()
    scene_fixture.run_in_subprocess(f"{OPEN_FILE}render({frames})")
    assert read_levels(scene_fixture, frames) == get_expected_levels(frames, 21)
    assert render_levels(scene_fixture, frames) == get_expected_levels(frames, 21)
    assert not DEPSGRAPH_WARNING.search("".join(capfd.readouterr()))


def test_chain_follows_keyframes_that_are_moved_without_the_add_on(scene_fixture, chain):
    frames = [frame + 7 for frame in FRAMES]
    move_keyframes = """
for curve in bpy.data.actions[0].layers[0].strips[0].channelbags[0].fcurves:
    for point in curve.keyframe_points:
        point.co.x += 7
    curve.update()
"""
    scene_fixture.save()
    scene_fixture.run_in_subprocess(f"{OPEN_FILE}{move_keyframes}render({frames})")
    assert read_levels(scene_fixture, frames) == get_expected_levels(frames, 8)


def test_chain_goes_back_when_a_keyed_time_returns_to_zero(scene_fixture, chain):
    time = chain.morphs[2].inputs["Time"]
    time.default_value = 0
    time.keyframe_insert("default_value", frame=17)
    animate_time(scene_fixture, chain.morphs[1], "keyed", 17)
    assert render_levels(scene_fixture, (13, 19, 21)) == pytest.approx([0.6, 0.6, 0.3], abs=1e-4)


@pytest.mark.parametrize("kind", ["keyed", "linked"])
def test_only_the_selected_node_is_active(scene_fixture, chain, kind):
    animate_time(scene_fixture, chain.morphs[2], kind, 9)
    alphas = []
    for node in chain.morphs:
        scene_fixture.connect_output(node.outputs["Image"])
        alphas.append([scene_fixture.render(frame=frame)[0, 0, 3] for frame in (5, 6, 10)])
    np.testing.assert_allclose(alphas, np.eye(3), atol=1e-6)


def test_keyed_chain_loads_only_the_selected_nodes_images(scene_fixture, chain, bpy):
    if bpy.app.version < (5, 2):
        pytest.skip("Blender 5.0 evaluates both branches of a Switch")
    link_count = len(scene_fixture.tree.links)
    animate_time(scene_fixture, chain.morphs[1], "linked", 5)
    scene_fixture.render()
    scene_fixture.tree.links.remove(chain.morphs[1].inputs["Time"].links[0])
    images = [node.image for node in scene_fixture.tree.nodes if node.type == "IMAGE"]
    for image in images:
        image.buffers_free()
    assert render_levels(scene_fixture, [7]) == get_expected_levels([7])
    assert [image.has_data for image in images] == [False, True, True, False]
    assert len(scene_fixture.tree.links) == link_count + 1  # only the unused ramp's


def test_linked_chain_survives_a_new_solution_and_a_grade_before_its_switch(scene_fixture, chain):
    from morphnode.blender.storage.baked import store_dissolve

    grade = scene_fixture.add_node("CompositorNodeExposure", {"Image": chain.morphs[2].outputs["Image"]})
    scene_fixture.set_inputs(chain.switches[1], {2: grade.outputs[0]})
    animate_time(scene_fixture, chain.morphs[2], "linked", 19)
    expected = pytest.approx([0.3, 0.45], abs=1e-4)
    assert render_levels(scene_fixture, (11, 21)) == expected
    store_dissolve(chain.morphs[2].node_tree)
    assert render_levels(scene_fixture, (11, 21)) == expected


@pytest.mark.parametrize(
    ("whole_chain", "expected"), [(True, [0.9, 0.6, 0.3, 0.45]), (False, [0.9, 0.6, 0.3, 0.3])]
)
def test_render_sequence_follows_a_linked_time(scene_fixture, chain, bpy, whole_chain, expected):
    animate_time(scene_fixture, chain.morphs[2], "linked", 7)
    animate_time(scene_fixture, chain.morphs[1], "linked", 3)
    animate_time(scene_fixture, chain.morphs[0], "linked", -1)
    directory = scene_fixture.directory / "out"
    options = {"file_format": "OPEN_EXR", "whole_chain": whole_chain, "frame_start": 3, "frame_end": 9}
    bpy.ops.morphnode.render_sequence(node=chain.morphs[1].name, directory=str(directory), **options)
    levels = [
        scene_fixture.read_image(directory / f"morph_{frame:04}.exr")[0, 0, 0] for frame in (3, 5, 7, 9)
    ]
    assert levels == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("path", ["version_1_chain/shot.blend", "version_3_shot/shot.blend"])
def test_stored_chain_has_no_cycles_and_follows_a_linked_time(scene_fixture, bpy, capfd, path):
    from morphnode.blender.chain import find_chain
    from morphnode.blender.nodes import find_morph_nodes

    if path.startswith("version_3") and bpy.app.version < (5, 2):
        pytest.skip("saved by Blender 5.2")
    directory = shutil.copytree((STORED / path).parent, scene_fixture.directory / "job")
    bpy.ops.wm.open_mainfile(filepath=str(directory / Path(path).name))
    capfd.readouterr()  # Blender may evaluate a file once before the upgrade
    scene, chain = next(
        (scene, chain)
        for scene in bpy.data.scenes
        for morph in find_morph_nodes(scene)
        if (chain := find_chain(morph.node)).switches
    )
    bpy.context.window.scene = scene
    last_node = chain.morphs[-1]
    expected = scene_fixture.render(frame=scene.frame_end)
    assert np.abs(scene_fixture.render(frame=scene.frame_start) - expected).mean() > 0.01
    time = scene_fixture.add_node("ShaderNodeValue").outputs[0]
    time.default_value = 1
    scene_fixture.set_inputs(last_node, {"Time": time})
    assert np.abs(scene_fixture.render(frame=scene.frame_start) - expected).max() < 1e-4
    assert not DEPSGRAPH_WARNING.search("".join(capfd.readouterr()))


@pytest.mark.exhaustive
def test_rearranged_chain_keeps_its_guides_and_renders_as_one_sequence(scene_fixture, bpy):
    from morphnode.blender.chain import find_chain

    images = {
        "1": scene_fixture.a,
        "2": scene_fixture.b,
        "10": scene_fixture.draw_face((0.7, 0.6), 0.25, (0.1, 0.1, 0.9)),
    }
    input_directory = scene_fixture.directory / "stills"
    output_directory = scene_fixture.directory / "out"
    input_directory.mkdir()
    for name, pixels in images.items():
        scene_fixture.write_image(pixels, f"stills/{name}.png")
    operators = bpy.ops.morphnode
    operators.add(directory=str(input_directory), frame_end=5)

    def get_morphs():
        return find_chain(scene_fixture.tree.nodes.active).morphs

    def get_labels():
        return [node.label.replace(" \N{RIGHTWARDS ARROW} ", ">") for node in get_morphs()]

    def read_frame(frame):
        return read_picture(output_directory / f"morph_{frame:04}.png").pixels

    assert get_labels() == ["1>2", "2>10"]
    node_types = [node.bl_idname for node in scene_fixture.tree.nodes]
    assert ("CompositorNodeSwitch" in node_types) == (bpy.app.version < (5, 2))
    operators.add_guide(node="Morph.001", location=(0.5, 0.5))
    guides = get_morphs()[1].node_tree.morphnode.guides
    operators.remove_picture(index=2)
    assert (get_labels(), scene_fixture.scene.frame_end) == (["1>2"], 3)
    operators.add_pictures(directory=str(input_directory), files=[{"name": "10.png"}])
    assert (get_labels(), scene_fixture.scene.frame_end) == (["1>2", "2>10"], 5)
    assert get_morphs()[1].node_tree.morphnode.guides == guides
    operators.move_picture(index=0, to=2)
    assert get_labels() == ["2>10", "10>1"]
    assert get_morphs()[0].node_tree.morphnode.guides == guides
    with pytest.raises(RuntimeError, match="no picture 3"):
        operators.remove_picture(index=3)

    operators.render_sequence(directory=str(output_directory))
    for frame, name in ((1, "2"), (3, "10"), (5, "1")):
        assert np.abs(read_frame(frame) - images[name]).max() < 0.01
    assert np.abs(read_frame(4) - scene_fixture.render(frame=4)).max() < 0.01
