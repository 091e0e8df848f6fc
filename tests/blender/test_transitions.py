"""The Sequencer's Morph transition."""

import numpy as np
import pytest

from morphnode.media import read_picture


@pytest.fixture
def strips(scene_fixture, bpy):
    """Two adjacent stills, with the cut on frame 11."""
    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    image_strips = []
    for start, name, pixels in ((1, "a", scene_fixture.a), (11, "b", scene_fixture.b)):
        path = str(scene_fixture.write_image(pixels, f"{name}.png"))
        image_strips.append(
            scene_fixture.scene.sequence_editor_create().strips.new_image(name, path, 1, start)
        )
        image_strips[-1].right_handle = start + 10
        image_strips[-1].select = True
    return image_strips


def get_stale_reason(scene_fixture):
    return scene_fixture.get_stale_reason(
        scene_fixture.scene.sequence_editor.active_strip.node_group.nodes["Morph"]
    )


def read_png(scene_fixture, name):
    return read_picture(scene_fixture.directory / f"{name}.png").pixels


def test_the_operator_reports_why_it_is_disabled(scene_fixture, bpy):
    with pytest.raises(
        RuntimeError, match=r"needs Blender 5\.2" if bpy.app.version < (5, 2) else "Select two strips"
    ):
        bpy.ops.morphnode.add_transition()


@pytest.mark.one_blender
def test_adjacent_stills_morph_as_in_the_library_even_without_the_add_on(scene_fixture, bpy, strips, library):
    bpy.ops.morphnode.add_transition(length=4)
    morph = library.solve(read_png(scene_fixture, "a"), read_png(scene_fixture, "b"))
    scene_fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); render([8, 10, 11, 13])", scene_fixture.save()
    )
    for frame, time in ((8, 0), (10, 0.25), (11, 0.5), (13, 1)):
        rendered = scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr")
        assert np.abs(rendered - morph.frame(time)).mean() < 1.5e-3, frame


def test_any_edit_invalidates_the_solution_and_no_render_is_stale(scene_fixture, bpy, strips, library):
    a, b = strips
    bpy.ops.morphnode.add_transition(length=4)
    assert not get_stale_reason(scene_fixture)
    a.select = True
    a.color_tag = "COLOR_03"
    assert not get_stale_reason(scene_fixture)
    for owner, name, value in ((b, "left_handle", 10), (b.crop, "min_x", 8), (a.transform, "offset_x", 6)):
        original_value = getattr(owner, name)
        setattr(owner, name, value)
        assert get_stale_reason(scene_fixture), name
        setattr(owner, name, original_value)
        assert not get_stale_reason(scene_fixture), name

    b.use_flip_x = True
    a.elements[0].filename = "b.png"
    image_b = read_png(scene_fixture, "b")
    expected = library.solve(image_b, image_b[:, ::-1]).frame(0.5)
    assert np.abs(scene_fixture.render(frame=11) - expected).mean() < 1.5e-3
    assert not get_stale_reason(scene_fixture) and len(bpy.data.scenes) == 1


def test_footage_uses_its_handles_holds_its_ends_and_is_solved_per_frame(scene_fixture, bpy, strips, library):
    faces = [scene_fixture.draw_face((0.5 + 0.03 * index, 0.5), 0.3, (0.8, 0.2, 0.1)) for index in range(11)]
    all_strips = scene_fixture.scene.sequence_editor.strips
    all_strips.remove(strips[0])
    clip = all_strips.new_image("clip", str(scene_fixture.write_image(faces[0], "0.png")), 2, 1)
    for number in range(1, 11):
        clip.elements.append(scene_fixture.write_image(faces[number], f"{number}.png").name)
    clip.right_handle = 11
    clip.select = True
    bpy.ops.morphnode.add_transition(length=4)
    frame_inputs = [
        (read_png(scene_fixture, min(frame - 1, 10)), read_png(scene_fixture, "b"), {})
        for frame in range(9, 13)
    ]
    for step, morph in enumerate(library.solve_range(frame_inputs)):
        assert np.abs(scene_fixture.render(frame=9 + step) - morph.frame(step / 4)).mean() < 1.5e-3, step


def test_a_scene_strip_is_rendered_for_the_solve_and_checked_for_changes(scene_fixture, bpy, strips):
    edit_scene = scene_fixture.scene
    source_scene = bpy.data.scenes.new("Source")
    source_scene.render.engine = "CYCLES"
    source_scene.cycles.samples = 1
    source_scene.cycles.use_denoising = False
    source_scene.render.resolution_x, source_scene.render.resolution_y = 96, 64
    source_scene.world = bpy.data.worlds.new("Sky")
    source_scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    source_scene.collection.objects.link(source_scene.camera)
    edit_scene.sequence_editor.strips.remove(strips[0])
    scene_strip = edit_scene.sequence_editor.strips.new_scene("source", source_scene, 2, 1)
    scene_strip.right_handle = 11
    scene_strip.select = True
    bpy.ops.morphnode.add_transition(length=2)
    sky = scene_fixture.render(frame=9)
    b = read_png(scene_fixture, "b")
    assert np.abs(scene_fixture.render(frame=11)[:4, :4] - (sky + b)[:4, :4] / 2).max() < 0.06
    assert not get_stale_reason(scene_fixture)
    source_scene.camera.location.x = 1  # which changes no pixel of a uniform sky
    assert not get_stale_reason(scene_fixture)
    source_scene.world.node_tree.nodes["Background"].inputs[0].default_value = (1, 0, 0, 1)
    assert get_stale_reason(scene_fixture) == "The inputs changed."


def test_strips_beside_the_saved_file_are_solved(scene_fixture, bpy, strips, library):
    scene_fixture.save()
    for strip in strips:
        strip.directory = "//"
    bpy.ops.morphnode.add_transition(length=4)
    expected = library.solve(read_png(scene_fixture, "a"), read_png(scene_fixture, "b")).frame(0.5)
    assert np.abs(scene_fixture.render(frame=11) - expected).mean() < 1.5e-3
