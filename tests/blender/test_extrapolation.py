"""The Extrapolate setting, on a node, in a chain and on a transition."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from morphnode import Morph
from morphnode.core.sampling import get_pixel_grid
from morphnode.frame.solution import Layer, LayerRole, Solution

STORED = Path(__file__).parent / "stored"
OPEN_FILE = "bpy.ops.wm.open_mainfile(filepath='shot.blend')\n"
WIDTH = 80


def create_layered_solution():
    """A moving background, and a subject that touches the top border and whose paths cross at time 1.4."""
    points = get_pixel_grid(160)
    x, y = points.transpose(2, 0, 1)
    a_to_b = np.dstack([0.1 + 0.07 * np.sin(16 * x), 0.08 * np.cos(4 * x + y)])
    field = np.float32(np.dstack([0.02 - a_to_b, 0.02 + a_to_b]))
    distances = np.dstack([np.linalg.norm(points - (center, 0.3), axis=-1) for center in (0.4, 0.5)])
    mattes = np.float32(np.clip((0.35 - distances) * 50, 0, 1))
    confidence = get_pixel_grid(8)[..., 1].copy()
    subject = Layer(
        field, True, confidence, has_border_detail=(True, True), role=LayerRole.SUBJECT, mattes=mattes
    )
    background = Layer(field * -0.3, True, confidence, has_border_detail=(False, True))
    return Solution((background, subject), basic_rendering=False, perceptual=True)


def create_translation():
    """Everything moves right by 10 px."""
    return Solution.from_field(np.tile(np.float32([-10, 0, 10, 0]) / WIDTH, (8, 8, 1)))


def draw_bar(index):
    """Return a white bar on black, centered on x = 24 + 10 * `index`."""
    image = np.zeros((8, WIDTH, 4), np.float32)
    image[:, 20 + 10 * index : 28 + 10 * index] = image[..., 3] = 1
    return image


def measure_bar_index(image):
    return (np.average(np.arange(WIDTH) + 0.5, weights=image[4, :, 0]) - 24) / 10


def test_the_setting_needs_no_solve_and_leaves_no_node_behind(scene_fixture):
    def list_groups():
        return [item.node_tree for item in node.node_tree.nodes if item.type == "GROUP"]

    scene_fixture.set_resolution(WIDTH, 8)
    node = scene_fixture.add_morph(draw_bar(0), draw_bar(1), solution=create_translation())
    plain_groups = list_groups()
    for extrapolate, expected_indices in ((True, [-0.6, 1.4]), (False, [0, 1])):
        scene_fixture.settings.extrapolate = extrapolate
        indices = [measure_bar_index(scene_fixture.render({"Time": time})) for time in (-0.6, 1.4)]
        assert indices == pytest.approx(expected_indices, abs=1e-3)
    assert list_groups() == plain_groups


def test_outputs_match_the_library(scene_fixture):
    from morphnode.blender.storage.baked import store_solution

    solution = create_layered_solution()
    morph = Morph(solution, scene_fixture.a, scene_fixture.b)
    node = scene_fixture.add_morph(solution=create_translation())
    scene_fixture.settings.extrapolate = True
    store_solution(node.node_tree, solution)
    assert np.abs(scene_fixture.render({"Time": 1.0}) - scene_fixture.b).max() < 1e-6
    for time in (-0.6, 0.5, 3.0):
        difference = scene_fixture.render({"Time": time}) - morph.frame(time, extrapolate=True)
        assert np.abs(difference).mean() < 2e-4, time
    for time, outputs in ((1.4, {"Vector": "motion", "Warped A": "warped_a"}), (0.02, {"Vector": "motion"})):
        passes = morph.passes(time, step=0.05, extrapolate=True)
        for output, name in outputs.items():
            rendered = scene_fixture.render({"Time": time, "Speed": 0.05}, output=output)
            assert np.abs(rendered - passes[name]).mean() < 1e-3, (time, name)


@pytest.mark.parametrize("is_last_driven", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_chain_overshoots_both_ends_without_the_add_on(scene_fixture, is_last_driven):
    from morphnode.blender.nodes import get_keyframe_curve
    from morphnode.blender.storage.baked import store_solution
    from morphnode.blender.ui.chains import Segment, build_chain

    scene_fixture.set_resolution(WIDTH, 8)
    sources = [scene_fixture.add_image_node(draw_bar(index)) for index in range(4)]
    segments = [Segment(first, first + 8) for first in (1, 11, 21)]
    chain = build_chain(scene_fixture.scene, sources, segments, (0, 0), [])
    scene_fixture.connect_output(chain.result)
    for node in chain.morphs:
        store_solution(node.node_tree, create_translation())
        node.node_tree.morphnode.automatic = False
        node.node_tree.morphnode.extrapolate = True
    curve = get_keyframe_curve(chain.morphs[1].inputs["Time"])
    curve.keyframe_points[0].interpolation, curve.keyframe_points[0].easing = "BACK", "EASE_IN_OUT"
    if is_last_driven:  # This ramp is negative before frame 21, where its node must not be shown.
        chain.morphs[2].inputs["Time"].driver_add("default_value").driver.expression = "(frame - 21) / 8"
    scene_fixture.save()
    assert chain.switches[0].inputs[0].is_linked == is_last_driven
    frames = [10, 13, 17, 20, 25]
    scene_fixture.run_in_subprocess(f"{OPEN_FILE}render({frames})")
    images = (scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr") for frame in frames)
    assert list(map(measure_bar_index, images)) == pytest.approx([1, 0.9, 2.1, 2, 2.5], abs=0.003)


def test_speed_is_keyed_from_the_overshooting_time(scene_fixture):
    from morphnode.blender.jobs.speed import bake_speed_keyframes
    from morphnode.blender.nodes import MorphNode, get_keyframe_curve
    from morphnode.core.steps import run_steps

    node = scene_fixture.add_morph(solution=create_translation())
    scene_fixture.connect_output(node.outputs["Vector"])
    for frame, time in ((1, 0), (21, 2)):
        node.inputs["Time"].default_value = time
        node.inputs["Time"].keyframe_insert("default_value", frame=frame)
    get_keyframe_curve(node.inputs["Time"]).keyframe_points[0].interpolation = "LINEAR"
    for extrapolate, expected_speed in ((False, 0), (True, 0.1)):
        scene_fixture.settings.extrapolate = extrapolate
        run_steps(bake_speed_keyframes(MorphNode(scene_fixture.scene, node)))
        assert get_keyframe_curve(node.inputs["Speed"]).evaluate(15) == pytest.approx(
            expected_speed, abs=1e-5
        )


def test_transition_extrapolates_a_fade_that_its_tree_scales(scene_fixture, bpy):
    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    from morphnode.blender.storage.baked import store_solution
    from morphnode.blender.ui.transition import add_transition

    scene_fixture.set_resolution(WIDTH, 8)
    scene_fixture.scene.view_settings.view_transform = "Standard"
    strips = scene_fixture.scene.sequence_editor_create().strips
    for index in range(2):
        path = scene_fixture.write_image(draw_bar(index), f"{index}.exr")
        strip = strips.new_image(path.name, str(path), 1, 1 + 10 * index)
        strip.right_handle, strip.select = 11 + 10 * index, True
    effect = add_transition(scene_fixture.scene, 8)
    node = effect.node_group.nodes["Morph"]
    store_solution(node.node_tree, create_translation())
    node.node_tree.morphnode.automatic, node.node_tree.morphnode.extrapolate = False, True
    scale = effect.node_group.nodes.new("ShaderNodeMath")
    scale.operation, scale.inputs[1].default_value = "MULTIPLY", 2
    effect.node_group.links.new(node.inputs["Time"].links[0].from_socket, scale.inputs[0])
    effect.node_group.links.new(scale.outputs[0], node.inputs["Time"])
    assert measure_bar_index(scene_fixture.render(frame=13)) == pytest.approx(1.5, abs=0.005)


@pytest.mark.exhaustive
def test_stored_node_is_out_of_date_until_a_solve_gives_it_the_setting(scene_fixture, bpy):
    bpy.ops.wm.open_mainfile(filepath=shutil.copy(STORED / "version_1.blend", scene_fixture.directory))
    assert not scene_fixture.get_stale_reason()
    scene_fixture.settings.extrapolate = True
    assert "settings" in scene_fixture.get_stale_reason()
    bpy.ops.morphnode.solve()
    assert not scene_fixture.get_stale_reason()
    time = scene_fixture.add_node("ShaderNodeValue").outputs[0]
    time.default_value = 1
    end_frame = scene_fixture.render({"Time": time})
    time.default_value = 1.5
    assert np.abs(scene_fixture.render() - end_frame).mean() > 0.003
    scene_fixture.settings.extrapolate = False
    assert not scene_fixture.get_stale_reason()
