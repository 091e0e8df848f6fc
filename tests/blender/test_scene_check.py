"""A 3D scene upstream of a node is checked by its pixels before a render."""

from contextlib import contextmanager
from threading import Thread

import numpy as np
import pytest

INPUTS_CHANGED = "The inputs changed."


def add_camera(bpy, scene):
    """Render `scene` with Cycles through a camera that sees 6 by 4 units of the XY plane."""
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 4
    scene.cycles.use_denoising = False
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.type = "ORTHO"
    scene.camera.data.ortho_scale = 6
    scene.camera.location.z = 9
    scene.collection.objects.link(scene.camera)


def create_emission(bpy, color):
    material = bpy.data.materials.new("Emission")
    nodes = material.node_tree.nodes
    emission = nodes.new("ShaderNodeEmission")
    emission.inputs["Color"].default_value = (*color, 1)
    material.node_tree.links.new(emission.outputs[0], nodes["Material Output"].inputs["Surface"])
    return material


def add_square(bpy, x=0.0, y=0.0, z=0.0, size=1.0, color=(0.8, 0.3, 0.1), subdivisions=1):
    bpy.ops.mesh.primitive_grid_add(
        x_subdivisions=subdivisions, y_subdivisions=subdivisions, size=size, location=(x, y, z)
    )
    bpy.context.object.data.materials.append(create_emission(bpy, color))
    return bpy.context.object


def set_keyframes(owner, path, values_by_frame, index=-1):
    for frame, value in values_by_frame.items():
        if index < 0:
            setattr(owner, path, value)
        else:
            getattr(owner, path)[index] = value
        owner.keyframe_insert(path, index=index, frame=frame)


@contextmanager
def override_attribute(owner, name, value):
    original = getattr(owner, name)
    original = original.copy() if hasattr(original, "freeze") else original
    original = tuple(original) if type(original).__name__ == "bpy_prop_array" else original
    setattr(owner, name, value)
    owner.id_data.update_tag()
    yield
    setattr(owner, name, original)
    owner.id_data.update_tag()


def get_solved_frames(scene_fixture):
    return scene_fixture.settings.frame_start, scene_fixture.settings.frame_end


@pytest.fixture
def render_layers(scene_fixture, bpy):
    """The Image output of a Render Layers node, in an empty scene of one frame."""
    add_camera(bpy, scene_fixture.scene)
    scene_fixture.scene.frame_end = 1
    return scene_fixture.add_node("CompositorNodeRLayers").outputs["Image"]


@pytest.fixture
def square(bpy, render_layers):
    return add_square(bpy, size=2)


@pytest.fixture
def probed_frames(monkeypatch):
    """The frame of each probe that is rendered."""
    from morphnode.blender.invalidation import probes

    frames = []
    capture_inputs = probes.capture_inputs

    def record_capture(morph, captured_frames, **options):
        frames.extend(captured_frames)
        return capture_inputs(morph, captured_frames, **options)

    monkeypatch.setattr(probes, "capture_inputs", record_capture)
    return frames


def test_a_background_render_solves_the_scene_as_it_is_now(scene_fixture, render_layers, square, library):
    scene_fixture.add_morph(render_layers)
    scene_fixture.render()
    square.data.polygons[0].material_index = 1
    square.data.materials.append(create_emission(scene_fixture.bpy, (0.1, 0.2, 0.9)))
    square.location.x = 1
    expected = library.solve(scene_fixture.render({"Time": 0.0}), scene_fixture.b).frame(0.5)
    assert np.abs(scene_fixture.render({"Time": 0.5}) - expected).mean() < 2e-3
    assert not scene_fixture.get_stale_reason()
    assert not scene_fixture.list_orphans() and len(scene_fixture.bpy.data.scenes) == 1


@pytest.mark.one_blender
def test_edits_that_no_fingerprint_sees_are_noticed(scene_fixture, bpy, render_layers):
    animated = add_square(bpy, -2, 1)
    set_keyframes(animated, "location", {-9: -2.5, 11: -1.5}, index=0)
    animation = animated.animation_data
    nla_strip = animation.nla_tracks.new().strips.new("Slide", -9, animation.action)
    animation.action = None

    weighted = add_square(bpy, 0, 1)
    weighted.vertex_groups.new(name="Weights").add(range(4), 0.0, "REPLACE")
    displace = weighted.modifiers.new("Displace", "DISPLACE")
    displace.vertex_group = "Weights"
    displace.direction = "X"

    painted = add_square(bpy, 2, 1)
    colors = painted.data.color_attributes.new("Paint", "BYTE_COLOR", "POINT")
    shader = painted.data.materials[0].node_tree
    color_node = shader.nodes.new("ShaderNodeVertexColor")
    color_node.layer_name = "Paint"
    shader.links.new(color_node.outputs[0], shader.nodes["Emission"].inputs["Color"])

    dense = add_square(bpy, -2, -1, subdivisions=48)
    dense.shape_key_add(name="Basis")
    shape_key = dense.shape_key_add(name="Shape")
    shape_key.value = 1

    two_sided = add_square(bpy, 0, -1, subdivisions=2)
    two_sided.data.materials.append(create_emission(bpy, (0.1, 0.2, 0.9)))

    child = add_square(bpy, 2, -1)
    child.parent = scene_fixture.scene.camera
    child.matrix_parent_inverse.translation = (-0.5, 0, -9)
    cleared_inverse = child.matrix_parent_inverse.copy()
    cleared_inverse.translation.x = 0

    # The frame has 24 square units. This square covers 0.5% of it, and lies on the corner of four cells.
    small = add_square(bpy, 1, 0, z=1, size=0.12**0.5, color=(0.5, 0.5, 0.5))
    small_color = small.data.materials[0].node_tree.nodes["Emission"].inputs["Color"]

    scene_fixture.add_morph(render_layers)
    edits = {
        "NLA strip": (nla_strip, "frame_start_ui", -1),
        "weight paint": (weighted.data.vertices[1].groups[0], "weight", 1.0),
        "vertex paint": (colors.data[0], "color", (1, 0, 0, 1)),
        "shape key": (shape_key.data[48], "co", (1.5, -1, 0)),
        "face material": (two_sided.data.polygons[0], "material_index", 1),
        "parent inverse": (child, "matrix_parent_inverse", cleared_inverse),
        "pixel aspect": (scene_fixture.scene.render, "pixel_aspect_x", 1.1),
        "0.5% of the frame, by a fifth": (small_color, "default_value", (0.4, 0.4, 0.4, 1)),
    }
    for name, edit in edits.items():
        with override_attribute(*edit):
            assert scene_fixture.get_stale_reason() == INPUTS_CHANGED, name
        assert not scene_fixture.get_stale_reason(), name


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_noise_and_settings_that_change_no_image_raise_no_alarm(scene_fixture, bpy, render_layers):
    from morphnode.blender.invalidation.probes import capture_probe, decode_probe, has_visible_change
    from morphnode.blender.nodes import get_active_morph
    from morphnode.core.steps import run_steps

    scene = scene_fixture.scene
    bpy.ops.mesh.primitive_plane_add(size=9)
    bpy.ops.mesh.primitive_cube_add(size=1.5, location=(0, 0, 1.2), rotation=(0.5, 0.5, 0))
    # A lamp that only bounced rays find gives a grainy image, and one that is sampled gives fireflies.
    for x, size, power, sampling in ((-2, 2, 5, "NONE"), (2, 0.5, 80, "AUTO")):
        lamp = add_square(bpy, x, 3, 1, size=size, color=(power, power, power))
        lamp.rotation_euler.x = 1
        lamp.data.materials[0].cycles.emission_sampling = sampling
    scene.cycles.driver_add("seed").driver.expression = "frame"
    scene.frame_end = 3
    scene_fixture.add_morph(render_layers)
    assert get_solved_frames(scene_fixture) == (1, 1)
    field_uid = scene_fixture.get_field_image().session_uid

    morph = get_active_morph(bpy.context)
    reference = decode_probe(scene_fixture.settings.input_probes, 1)
    reseeded = [run_steps(capture_probe(morph, 1, seed)) for seed in (1, 2)]
    assert has_visible_change(reference, reseeded[0], reseeded[0]), "the scene must be noisy"
    assert not has_visible_change(reference, *reseeded)

    scene.cycles.sampling_pattern = "TABULATED_SOBOL"
    scene.cycles.samples = 2
    scene_fixture.set_resolution(48, 32)
    scene_fixture.render()
    assert scene_fixture.get_field_image().session_uid == field_uid
    add_square(bpy, -1.6, 0.7, 0.01, size=0.12**0.5, color=(0.01, 0.01, 0.01))
    assert scene_fixture.get_stale_reason() == INPUTS_CHANGED, "0.5% of the frame, under new noise"


def test_another_addons_property_is_no_change(scene_fixture, bpy, render_layers, square):
    from morphnode.blender.invalidation.events import SceneEdit
    from morphnode.blender.invalidation.scene_check import get_scene_edit
    from morphnode.blender.nodes import get_active_morph

    scene_fixture.add_morph(render_layers)
    extended_types = (bpy.types.Object, bpy.types.Material, bpy.types.CompositorNodeRLayers)
    for extended_type in extended_types:
        extended_type.other_addon = bpy.props.IntProperty()
    try:
        square.other_addon = render_layers.node.other_addon = 1
        assert get_scene_edit(get_active_morph(bpy.context)) is not SceneEdit.FINGERPRINT_CHANGED
        assert not scene_fixture.get_stale_reason()
    finally:
        for extended_type in extended_types:
            del extended_type.other_addon


def test_updates_are_a_hint_that_starts_no_render(scene_fixture, bpy, render_layers, square, probed_frames):
    from morphnode.blender.invalidation.events import SceneEdit
    from morphnode.blender.jobs.scheduler import poll_nodes, scheduler_state
    from morphnode.blender.render_hooks import handlers

    def poll_scene_edit():
        bpy.context.view_layer.update()
        probed_frames.clear()
        assert not poll_nodes(bpy.context) | poll_nodes(bpy.context)
        assert not probed_frames and not scheduler_state.states[tree_uid].is_stale
        return scheduler_state.scene_edits[tree_uid]

    def is_blocked_on_render_thread():
        thread = Thread(target=handlers.on_render_init, args=[scene])
        thread.start()
        thread.join()
        is_blocked = "is out of date. The 3D scene changed." in scene.render.filepath
        handlers.on_render_end(scene)
        return is_blocked

    scene = scene_fixture.scene
    bpy.context.view_layer.update()
    tree_uid = scene_fixture.add_morph(render_layers).node_tree.session_uid
    scene.render.filepath = str(scene_fixture.directory / "other")
    square.select_set(False)
    assert poll_scene_edit() is SceneEdit.NONE
    square.location.x = 0
    square.data.update()
    assert poll_scene_edit() is SceneEdit.REPORTED
    assert not is_blocked_on_render_thread()
    square.location.z = 1  # which an orthographic camera does not see
    assert poll_scene_edit() is SceneEdit.FINGERPRINT_CHANGED
    assert is_blocked_on_render_thread()
    assert not scene_fixture.get_stale_reason()
    assert poll_scene_edit() is SceneEdit.NONE


def test_a_pixel_offset_upstream_keeps_its_meaning_in_a_small_capture(scene_fixture, render_layers, square):
    from morphnode.blender.inputs.quality import RenderQuality
    from morphnode.frame.solution import Solution

    def find_center(image):
        weights = image[..., 0].sum(axis=0)
        return (weights @ (np.arange(len(weights)) + 0.5)) / weights.sum() / len(weights)

    quality = RenderQuality(short_side=16, sample_count=16, eevee_sample_count=1)
    node = scene_fixture.add_morph(render_layers, solution=Solution.create_dissolve())
    scene_fixture.settings.size = "A"
    inputs = scene_fixture.capture_inputs(quality=quality)
    assert (inputs.a.shape[:2], inputs.size, inputs.get_mapping("A").size) == ((16, 24), (96, 64), (96, 64))
    assert find_center(inputs.a) == pytest.approx(0.5, abs=0.01)
    translate = scene_fixture.add_node("CompositorNodeTranslate", {"Image": render_layers, "X": 24})
    scene_fixture.set_inputs(node, {"A": translate.outputs[0]})
    scene_fixture.settings.size = "RENDER"
    assert find_center(scene_fixture.capture_inputs(quality=quality).a) == pytest.approx(0.75, abs=0.01)


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_an_animated_scene_is_followed_and_checked_on_the_rendered_frames(
    scene_fixture, bpy, render_layers, square, probed_frames, capfd
):
    from morphnode.blender.jobs.solving import solve_stale_nodes
    from morphnode.blender.nodes import get_active_morph
    from morphnode.core.steps import run_steps

    scene = scene_fixture.scene
    scene.frame_end = 3
    scene.render.film_transparent = True
    for x, y in ((-0.4, 0.4), (0.4, 0.4), (0, -0.4)):
        add_square(bpy, x, y, z=0.1, size=0.4, color=(0.02, 0.02, 0.02)).parent = square
    scene_fixture.add_morph(
        render_layers, scene_fixture.draw_face((0.85, 0.47), 0.3, (0.2, 0.7, 0.1), clear=True)
    )
    assert get_solved_frames(scene_fixture) == (1, 1)
    set_keyframes(square, "location", {1: 0.0, 2: 0.5, 3: 0.0}, index=0)
    assert scene_fixture.get_stale_reason() == "The input images move."

    # A background render solves frames on demand, and gets the maps of a whole solve.
    scene.render.filepath = str(scene_fixture.directory / "frame_#")
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.image_settings.color_depth = "32"
    bpy.ops.render.render(animation=True)
    bpy.ops.morphnode.solve()
    assert get_solved_frames(scene_fixture) == (1, 3)
    on_demand = scene_fixture.read_image(scene_fixture.directory / "frame_2.exr")
    assert np.abs(scene_fixture.render(frame=2)[..., :3] - on_demand[..., :3]).max() < 1e-4
    st_maps = [scene_fixture.render({"Time": 1.0}, frame, "ST Map A")[30, 54, 0] for frame in (1, 2)]
    assert (st_maps[1] - st_maps[0]) * 96 == pytest.approx(8, abs=3)

    morph = get_active_morph(bpy.context)
    probed_frames.clear()
    run_steps(solve_stale_nodes([morph], rendered_frames={morph.tree_uid: [2]}))
    assert probed_frames == [1, 2]

    # Hidden from every fingerprint, and visible only on a frame that the check at the start leaves out.
    marker = add_square(bpy, 2, 1, z=1)
    marker.data.materials.append(create_emission(bpy, (0.1, 0.2, 0.9)))
    set_keyframes(marker, "hide_render", {1: True, 2: False, 3: True})
    scene.frame_set(1)
    bpy.ops.morphnode.solve()
    marker.data.polygons[0].material_index = 1
    scene.render.filepath = str(scene_fixture.directory / "stale_#")
    with pytest.raises(RuntimeError, match=r"Morph cannot be rendered\. On frame 2 its 3D scene"):
        bpy.ops.render.render(animation=True)
    assert "On frame 2 its 3D scene is not the one that was solved" in capfd.readouterr().err
    assert [path.name for path in scene_fixture.directory.glob("stale_*")] == ["stale_1.exr"]
    scene.frame_set(2)
    assert scene_fixture.get_stale_reason() == INPUTS_CHANGED


def test_changing_a_simulations_cache_is_noticed_but_touching_it_is_not(
    scene_fixture, bpy, render_layers, square
):
    cache = square.modifiers.new("Cloth", "CLOTH").point_cache
    scene_fixture.save()
    scene_fixture.scene.gravity = (100, 0, 0)
    cache.frame_end = 4
    cache.use_disk_cache = True
    bpy.ops.ptcache.bake_all()
    scene_fixture.scene.frame_start = scene_fixture.scene.frame_end = 3
    scene_fixture.scene.frame_set(3)
    scene_fixture.add_morph(render_layers)
    other_path, solved_path = sorted(scene_fixture.directory.glob("blendcache_shot/*"))[1:3]
    solved_path.touch()
    assert not scene_fixture.get_stale_reason()
    solved_path.write_bytes(other_path.read_bytes())
    assert scene_fixture.get_stale_reason() == INPUTS_CHANGED


def test_a_baked_rigid_body_is_captured_where_it_is_rendered(scene_fixture, bpy, render_layers, square):
    from morphnode.frame.solution import Solution

    scene = scene_fixture.scene
    scene.gravity = (100, 0, 0)
    bpy.ops.rigidbody.object_add()
    scene.rigidbody_world.point_cache.frame_end = 6
    bpy.ops.ptcache.bake_all()
    scene_fixture.add_morph(render_layers, solution=Solution.create_dissolve())
    at_rest, moved = (scene_fixture.render({"Time": 0.0}, frame) for frame in (1, 5))
    assert np.abs(moved - at_rest).mean() > 0.02
    scene.frame_set(1)
    assert np.abs(scene_fixture.capture_inputs(5).a - moved).max() < 1e-3


def test_a_scene_strip_is_checked_without_running_its_file_output(scene_fixture, bpy, render_layers, square):
    from morphnode.blender.invalidation.state import check_node_state
    from morphnode.blender.nodes import find_morph_nodes
    from morphnode.blender.strips import HAS_TRANSITIONS
    from morphnode.core.steps import run_steps

    if not HAS_TRANSITIONS:
        pytest.skip("Compositor strips need Blender 5.2")
    shot = scene_fixture.scene
    shot.frame_end = 4
    scene_fixture.connect_output(render_layers)
    output_directory = scene_fixture.directory / "user"
    file_output = scene_fixture.add_node("CompositorNodeOutputFile", directory=str(output_directory))
    file_output.file_output_items.new("RGBA", "Image")
    scene_fixture.set_inputs(file_output, {0: render_layers})
    square.data.materials.append(create_emission(bpy, (0.1, 0.2, 0.9)))

    edit = bpy.context.window.scene = bpy.data.scenes.new("Edit")
    scene_fixture.set_resolution(96, 64)
    strips = edit.sequence_editor_create().strips
    strips.new_scene("Shot", shot, 1, 1).select = True
    still = strips.new_image("Still", str(scene_fixture.write_image(scene_fixture.b, "b.exr")), 2, 3)
    still.right_handle = 9
    still.select = True
    bpy.ops.morphnode.add_transition()
    (morph,) = find_morph_nodes(edit)
    assert not run_steps(check_node_state(morph)).is_stale
    square.data.polygons[0].material_index = 1
    assert run_steps(check_node_state(morph)).message == INPUTS_CHANGED
    assert not output_directory.exists()
    assert (shot.cycles.samples, len(bpy.data.scenes)) == (4, 2)
