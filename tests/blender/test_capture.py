"""What a solve reads from a node's inputs."""

import time

import numpy as np
import pytest

from morphnode.frame.solution import Solution

DISSOLVE = Solution.create_dissolve()


def draw_ramp(width, height):
    """Red and green are each pixel's position on the canvas. Blue is stripes that must not alias."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([(x + 0.5) / width, (y + 0.5) / height, x % 2, np.ones_like(x)]).astype(np.float32)


@pytest.mark.parametrize("is_graded", [False, True])
@pytest.mark.parametrize("canvas", ["RENDER", "A"])
@pytest.mark.parametrize(("size", "captured_size"), [((1920, 1080), (480, 540)), ((1804, 301), (451, 301))])
def test_a_large_image_is_downscaled_without_a_shift(scene_fixture, size, captured_size, canvas, is_graded):
    source = scene_fixture.add_image_node(draw_ramp(*size))
    if is_graded:
        source = scene_fixture.add_node("CompositorNodeExposure", {"Image": source}).outputs[0]
    scene_fixture.add_morph(source, scene_fixture.b, DISSOLVE)
    scene_fixture.settings.size = canvas
    if canvas == "RENDER":
        scene_fixture.set_resolution(*size)
    inputs = scene_fixture.capture_inputs()
    assert inputs.size == size
    assert inputs.a.shape == inputs.b.shape == (captured_size[1], captured_size[0], 4)
    assert np.abs(inputs.a - draw_ramp(*captured_size))[:, 1:-1, :2].max() < 1e-4
    assert np.abs(inputs.a[..., 2] - 0.5).mean() < 0.02


def test_a_viewable_capture_keeps_the_canvas_and_its_pixels(scene_fixture):
    scene_fixture.set_resolution(1200, 900)
    scene_fixture.add_morph(draw_ramp(1200, 900), scene_fixture.b, DISSOLVE)
    assert np.array_equal(scene_fixture.capture_inputs(viewable=True).a, draw_ramp(1200, 900))


@pytest.mark.parametrize("pixel", [(0, 0), (451, 900), (900, 1800)])
def test_one_nan_pixel_is_found_in_a_large_image(scene_fixture, pixel):
    image = draw_ramp(1801, 901)
    image[pixel] = np.nan
    scene_fixture.set_resolution(1801, 901)
    scene_fixture.add_morph(image, scene_fixture.b, DISSOLVE)
    assert scene_fixture.capture_inputs().has_non_finite


@pytest.mark.parametrize("scan_time", ["never", "before the change", "after the change"])
@pytest.mark.one_blender
def test_a_file_that_changed_after_blender_read_it_is_read_again(scene_fixture, bpy, monkeypatch, scan_time):
    from morphnode.blender.inputs import reloading

    monkeypatch.setattr(reloading, "TIMESTAMP_RESOLUTION", 0)
    node = scene_fixture.add_morph()
    path = scene_fixture.write_image(scene_fixture.a, "changing.exr")
    time.sleep(0.02)
    reloading.register_new_images(scene_fixture.scene)
    source = scene_fixture.add_node("CompositorNodeImage", image=bpy.data.images.load(str(path)))
    assert source.image.size[0]
    if scan_time == "before the change":
        reloading.register_new_images(scene_fixture.scene)
        assert source.image.session_uid in reloading.load_history.timestamps  # which spares a reload
    time.sleep(0.02)
    scene_fixture.write_image(scene_fixture.b, path)
    if scan_time == "after the change":
        time.sleep(0.02)
        reloading.register_new_images(scene_fixture.scene)
    scene_fixture.set_inputs(node, {"A": source.outputs[0]})
    bpy.ops.morphnode.solve()
    assert np.abs(scene_fixture.capture_inputs().a - scene_fixture.b).max() < 1e-4


def test_a_downscaled_viewable_capture_keeps_an_upstream_offset(scene_fixture, monkeypatch):
    monkeypatch.setattr("morphnode.blender.inputs.capture.MAX_VIEWABLE_SIDE", 48)
    translate = scene_fixture.add_node("CompositorNodeTranslate", {"Image": draw_ramp(96, 64), "X": 24})
    scene_fixture.add_morph(translate.outputs[0], scene_fixture.b, DISSOLVE)
    captured = scene_fixture.capture_inputs(viewable=True).a
    assert captured.shape == (32, 48, 4)
    assert captured[16, 36, 0] == pytest.approx(36.5 / 48 - 24 / 96, abs=1e-3)


@pytest.fixture
def input_strip(scene_fixture, bpy):
    """Input A of a transition over frames 1 to 4, which shows a ramp."""
    from morphnode.blender.nodes import create_morph_node
    from morphnode.blender.strips import HAS_TRANSITIONS

    if not HAS_TRANSITIONS:
        pytest.skip("Compositor strips need Blender 5.2")
    strips = scene_fixture.scene.sequence_editor_create().strips
    path = scene_fixture.write_image(draw_ramp(96, 64), "ramp.exr")
    first, second = (strips.new_image("Ramp", str(path), channel, 1) for channel in (1, 2))
    first.right_handle = second.right_handle = 5
    tree = bpy.data.node_groups.new("Transition", "CompositorNodeTree")
    for name in "AB":
        tree.interface.new_socket(name, in_out="INPUT", socket_type="NodeSocketColor")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    node = create_morph_node(tree, scene_fixture.scene)
    for name, source in zip("AB", tree.nodes.new("NodeGroupInput").outputs, strict=False):
        tree.links.new(source, node.inputs[name])
    tree.links.new(node.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    strips.new_effect("Morph", "COMPOSITOR", 3, 1, input1=first, input2=second).node_group = tree
    return first


def test_an_input_strips_keyframes_are_evaluated_on_the_captured_frame(scene_fixture, input_strip):
    for frame, offset in {1: 0, 4: 12}.items():
        input_strip.transform.offset_x = offset
        input_strip.transform.keyframe_insert("offset_x", frame=frame)
    scene_fixture.scene.frame_set(1)
    for frame, offset in {1: 0, 4: 12}.items():
        red = scene_fixture.capture_inputs(frame).a[32, 48, 0]
        assert red == pytest.approx((48.5 - offset) / 96, abs=2e-3)
    assert input_strip.transform.offset_x == 0


@pytest.mark.parametrize("editor", ["compositor", "sequencer"])
def test_the_output_color_override_does_not_reach_a_capture(scene_fixture, request, editor):
    if editor == "sequencer":
        request.getfixturevalue("input_strip")
    else:
        scene_fixture.add_morph(draw_ramp(96, 64), scene_fixture.b, DISSOLVE)
    image_settings = scene_fixture.scene.render.image_settings
    image_settings.file_format = "OPEN_EXR"
    image_settings.color_management = "OVERRIDE"
    image_settings.linear_colorspace_settings.name = "ACES2065-1"
    assert np.abs(scene_fixture.capture_inputs().a - draw_ramp(96, 64)).max() < 1e-3
    assert image_settings.color_management == "OVERRIDE"
