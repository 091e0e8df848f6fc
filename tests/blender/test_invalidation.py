"""A node knows when its solution is out of date, and a background render never uses an old one."""

import re
import shutil
from threading import Thread
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def exposure_node(scene_fixture):
    """The Exposure node upstream of input B of a solved node."""
    exposure = scene_fixture.add_node("CompositorNodeExposure", {"Image": scene_fixture.b, "Exposure": 0.0})
    scene_fixture.add_morph(b=exposure.outputs[0])
    return exposure


def test_each_kind_of_change_is_noticed_and_so_is_changing_back(scene_fixture, exposure_node, bundled_model):
    other_model = scene_fixture.directory / "other.morph"
    other_model.write_bytes(bundled_model.read_bytes()[:1000])
    image = exposure_node.inputs["Image"].links[0].from_node.image
    changes = [
        (exposure_node.inputs["Exposure"], "default_value", 1.0, "inputs"),
        (exposure_node, "mute", True, "inputs"),
        (image.colorspace_settings, "name", "sRGB", "inputs"),
        (scene_fixture.settings, "stiffness", 0.9, "settings"),
        (scene_fixture.settings, "even_pace", True, "settings"),
        (scene_fixture.node.inputs["Separate Style"], "default_value", True, "settings"),
        (scene_fixture.settings, "fit", "FIT", "canvas settings"),
        (scene_fixture.scene.render, "resolution_x", 64, "canvas settings"),
        (scene_fixture.settings, "model", str(other_model), "model"),
        (scene_fixture.settings, "model", "//absent.morph", "model"),
        (scene_fixture.settings, "guides", scene_fixture.bpy.data.masks.new("Guides"), "guides"),
    ]
    for owner, name, value, part in changes:
        original = getattr(owner, name)
        setattr(owner, name, value)
        assert scene_fixture.get_stale_reason() == f"The {part} changed.", name
        setattr(owner, name, original)
        assert not scene_fixture.get_stale_reason(), name


def test_time_view_settings_node_layout_and_reopening_cause_no_solve(scene_fixture, bpy, exposure_node):
    for frame, stops in {1: 0.0, 9: 2.0}.items():
        exposure_node.inputs["Exposure"].default_value = stops
        exposure_node.inputs["Exposure"].keyframe_insert("default_value", frame=frame)
    field_name = scene_fixture.get_field_image().name
    scene_fixture.set_inputs(
        scene_fixture.node, {"Time": 0.9, "Generator": 0.2, "Matte": scene_fixture.a[..., 0]}
    )
    scene_fixture.scene.frame_set(7)
    scene_fixture.scene.view_settings.view_transform = "Standard"
    scene_fixture.scene.render.resolution_percentage = 50
    scene_fixture.set_resolution(192, 128)
    exposure_node.name = "Grade"
    exposure_node.location = (500, 500)
    exposure_node.hide = True
    bpy.ops.wm.open_mainfile(filepath=str(scene_fixture.save()))
    assert not scene_fixture.get_stale_reason()
    field_uid = scene_fixture.get_field_image().session_uid
    bpy.ops.morphnode.solve()
    scene_fixture.render()
    field = scene_fixture.get_field_image()
    assert (field.name, field.session_uid) == (field_name, field_uid)


def test_a_background_render_solves_a_file_that_changed_on_disk(scene_fixture, reference):
    node = scene_fixture.add_morph(b=scene_fixture.a)
    scene_fixture.render()
    scene_fixture.write_image(scene_fixture.b, node.inputs["B"].links[0].from_node.image.filepath)
    scene_fixture.scene.frame_start, scene_fixture.scene.frame_end = 1, 2
    scene_fixture.scene.render.filepath = str(scene_fixture.directory / "frame_#")
    scene_fixture.bpy.ops.render.render(animation=True)
    for frame in (1, 2):
        rendered = scene_fixture.read_image(scene_fixture.directory / f"frame_{frame}.exr")
        assert np.abs(rendered - reference.frame(0.5)).mean() < 1e-3


def test_a_keyframed_grade_is_read_on_the_frame_that_is_solved(scene_fixture, bpy, exposure_node):
    for frame, stops in {1: 0.0, 9: -1.0}.items():
        exposure_node.inputs["Exposure"].default_value = stops
        exposure_node.inputs["Exposure"].keyframe_insert("default_value", frame=frame)
    for frame, gain in {9: 0.5, 1: 1.0}.items():
        assert np.allclose(scene_fixture.capture_inputs(frame).b[..., :3], gain * scene_fixture.b[..., :3])


def test_painting_on_an_image_is_noticed(scene_fixture):
    image = scene_fixture.add_morph().inputs["A"].links[0].from_node.image
    image.pixels[0] = 0.5
    assert scene_fixture.get_stale_reason() == "The inputs changed."


@pytest.mark.parametrize("render_options", [{"write_still": True}, {"animation": True}])
@pytest.mark.parametrize("cause", ["Cannot read the model", "not enough memory", "an internal error"])
def test_a_render_that_cannot_solve_fails_and_writes_nothing(
    scene_fixture, bpy, exposure_node, capfd, monkeypatch, render_options, cause
):
    expected = scene_fixture.render()
    output_directory = scene_fixture.directory / "out"
    file_output = scene_fixture.add_node("CompositorNodeOutputFile", directory=str(output_directory))
    file_output.file_output_items.new("RGBA", "Image")
    scene_fixture.set_inputs(file_output, {0: scene_fixture.node.outputs[0]})
    scene_fixture.scene.render.filepath = str(output_directory / "f#")
    scene_fixture.scene.frame_end = 2
    scene_fixture.settings.model = str(scene_fixture.directory / "absent.morph")
    with monkeypatch.context() as patch:
        if "model" not in cause:
            error = MemoryError() if "memory" in cause else KeyError(cause)
            patch.setattr("morphnode.blender.jobs.solving.get_solver", Mock(side_effect=error))
        with pytest.raises(RuntimeError, match=f"^Error: Morph cannot be rendered. .*{cause}"):
            bpy.ops.render.render(**render_options)
    assert not output_directory.exists()
    assert re.search(f"Morph cannot be rendered. .*{cause}", capfd.readouterr().err)
    assert (scene_fixture.scene.render.filepath, file_output.mute) == (str(output_directory / "f#"), False)
    scene_fixture.settings.model = ""
    assert np.array_equal(scene_fixture.render(), expected)
    assert not scene_fixture.list_orphans()


def test_every_small_retouch_of_footage_is_noticed_but_a_copy_is_no_change(scene_fixture, bpy):
    plate = np.full((400, 600, 3), 128, np.uint8)
    paths = [scene_fixture.directory / f"plate_{number}.tif" for number in (1, 2)]
    for path in paths:
        Image.fromarray(plate).save(path)
    image = bpy.data.images.load(str(paths[0]))
    image.source = "SEQUENCE"
    footage = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=2, frame_offset=0)
    scene_fixture.add_morph(footage.outputs[0])
    scene_fixture.save()
    bpy.ops.morphnode.solve_range(frame_start=1, frame_end=2)
    for y, x in np.random.default_rng(0).integers(0, 400, (10, 2)):
        retouched = plate.copy()
        retouched[y, x] = 0
        Image.fromarray(retouched).save(paths[1])
        assert scene_fixture.get_stale_reason() == "The inputs changed."
    Image.fromarray(plate).save(paths[1])
    assert not scene_fixture.get_stale_reason()


def test_a_machine_without_the_model_renders_the_solution(scene_fixture, bundled_model):
    model = shutil.copy(bundled_model, scene_fixture.directory / "mine.morph")
    scene_fixture.add_morph(model=model)
    expected = scene_fixture.render()
    model.unlink()
    assert not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.render(), expected)


def test_a_locked_node_is_reported_but_not_solved(scene_fixture, exposure_node, capfd):
    field = scene_fixture.get_field_image()
    scene_fixture.settings.automatic = False
    scene_fixture.settings.stiffness = 1.0
    scene_fixture.render()
    assert scene_fixture.get_field_image() == field
    assert "Morph is out of date, and Auto Solve is off. The settings changed." in capfd.readouterr().err


def test_a_node_that_feeds_another_is_solved_first(scene_fixture, bpy):
    first = scene_fixture.add_morph()
    second = scene_fixture.add_morph(a=first.outputs[0])
    scene_fixture.set_inputs(first, {"A": scene_fixture.b})
    assert scene_fixture.get_stale_reason(second) == "The inputs changed."
    bpy.ops.morphnode.solve()
    assert not scene_fixture.get_stale_reason(first)
    assert not scene_fixture.get_stale_reason(second)


def test_a_chosen_model_that_is_exported_again_is_noticed(scene_fixture, bundled_model):
    model = shutil.copy(bundled_model, scene_fixture.directory / "mine.morph")
    scene_fixture.add_morph(model=model)
    model.write_bytes(b"another model")
    assert scene_fixture.get_stale_reason() == "The model changed."


def test_a_stale_render_on_the_render_thread_writes_nothing_and_says_why(scene_fixture, bpy):
    """Another add-on's button can start Blender's render thread directly."""
    from morphnode.blender.jobs import notices, scheduler
    from morphnode.blender.render_hooks import handlers

    scene_fixture.add_morph()
    scene_fixture.set_inputs(scene_fixture.node, {"B": scene_fixture.a})
    scheduler.poll_nodes(bpy.context)
    path = scene_fixture.scene.render.filepath
    thread = Thread(target=handlers.on_render_init, args=[scene_fixture.scene])
    thread.start()
    thread.join()
    assert notices.queued_notices == ["Morph is out of date. The inputs changed."]
    assert scene_fixture.scene.render.filepath == "Morph is out of date. The inputs changed. {no output}"
    handlers._revert_after_render()
    assert scene_fixture.scene.render.filepath == path


def test_a_solve_records_its_strategy_for_the_panel(scene_fixture, bpy, reference):
    from morphnode.blender.nodes import get_active_morph
    from morphnode.blender.ui.status import draw_details

    scene_fixture.add_morph()
    layout = Mock()
    context = Mock(region=Mock(width=5000), preferences=bpy.context.preferences)
    draw_details(layout, context, get_active_morph(bpy.context))
    lines = [call.kwargs["text"] for call in layout.column().label.call_args_list]
    diagnostics = reference.diagnostics
    assert f"Strategy: {diagnostics.strategy.label}. {diagnostics.reason}" in lines


def test_time_stretching_moves_the_keyframes_that_a_solve_reads(scene_fixture, bpy, exposure_node):
    exposure = exposure_node.inputs["Exposure"]
    for frame, stops in {2: 0.0, 4: -1.0}.items():
        exposure.default_value = stops
        exposure.keyframe_insert("default_value", frame=frame)
    scene_fixture.scene.frame_set(2)
    bpy.ops.morphnode.solve(node="Morph")
    scene_fixture.scene.render.frame_map_new = 200
    assert not scene_fixture.get_stale_reason(), "frame 2 now shows time 1, which has the same exposure"
    scene_fixture.scene.render.frame_map_new = 50
    assert scene_fixture.get_stale_reason() == "The inputs changed."


def test_speed_is_per_rendered_frame_under_time_stretching(scene_fixture, bpy):
    node = scene_fixture.add_morph()
    time = node.inputs["Time"]
    for frame, value in {0: 0.0, 10: 1.0}.items():
        time.default_value = value
        time.keyframe_insert("default_value", frame=frame)
    scene_fixture.connect_output(node.outputs["Vector"])
    scene_fixture.scene.frame_end = 20
    scene_fixture.scene.render.frame_map_new = 200
    bpy.ops.morphnode.solve()
    times = []
    for frame in (5, 7, 6):
        scene_fixture.scene.frame_set(frame)
        times.append(time.default_value)
    assert node.inputs["Speed"].default_value == pytest.approx((times[1] - times[0]) / 2, abs=1e-5)
