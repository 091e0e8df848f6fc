"""`morphnode.add`, and solving what really arrives at the inputs."""

import numpy as np
import pytest

from morphnode.media import read_picture


def add_shot(scene_fixture, *images, **options):
    files = [{"name": scene_fixture.write_image(pixels, f"{n}.exr").name} for n, pixels in enumerate(images)]
    return scene_fixture.bpy.ops.morphnode.add(directory=str(scene_fixture.directory), files=files, **options)


def test_two_files_become_a_keyed_solved_shot_with_their_own_colors(scene_fixture, library):
    paths = [
        scene_fixture.write_image(scene_fixture.a, "a.png"),
        scene_fixture.write_image(scene_fixture.b, "b.png"),
    ]
    scene_fixture.set_resolution(1920, 1080)
    scene_fixture.bpy.ops.morphnode.add(
        image_a=str(paths[0]), image_b=str(paths[1]), frame_start=11, frame_end=21
    )
    assert [socket.name for socket in scene_fixture.node.inputs][:5] == [
        "A",
        "B",
        "Time",
        "Separate Style",
        "Style",
    ]
    assert scene_fixture.node.outputs[0].name == "Image"
    assert (scene_fixture.scene.frame_start, scene_fixture.scene.frame_end) == (11, 21)

    scene_fixture.scene.frame_set(11)
    scene_fixture.scene.render.filepath = str(scene_fixture.directory / "first.png")
    scene_fixture.bpy.ops.render.render(write_still=True)
    a, b = (read_picture(path).pixels for path in paths)
    assert np.array_equal(read_picture(scene_fixture.directory / "first.png").pixels, a)
    assert np.abs(scene_fixture.render(frame=21) - b).max() < 1e-3
    assert np.abs(scene_fixture.render(frame=14) - library.solve(a, b).frame(0.3)).mean() < 2e-3


def test_the_scenes_own_nodes_and_settings_are_kept(scene_fixture):
    glare = scene_fixture.add_node("CompositorNodeGlare")
    scene_fixture.set_resolution(50, 40)
    add_shot(scene_fixture, scene_fixture.a, scene_fixture.b)
    assert scene_fixture.tree.nodes[glare.name] == glare
    assert scene_fixture.scene.view_settings.view_transform == "AgX"
    assert scene_fixture.render().shape == (40, 50, 4)


def test_a_looping_chain_holds_each_image_and_returns_to_the_first(scene_fixture, reference):
    images = [scene_fixture.a, scene_fixture.b, scene_fixture.draw_face((0.7, 0.6), 0.25, (0.1, 0.1, 0.9))]
    add_shot(scene_fixture, *images, frame_start=1, frame_end=12, hold=2, loop=True)
    scene_fixture.bpy.ops.wm.open_mainfile(filepath=str(scene_fixture.save()))
    frames = {frame: scene_fixture.render(frame=frame) for frame in range(1, 14)}
    for image, hold_frames in zip(images, ([1, 2, 3, 13], [5, 6, 7], [9, 10, 11]), strict=True):
        for frame in hold_frames:
            assert np.abs(frames[frame] - image).max() < 1e-4, frame
    assert np.abs(frames[4] - reference.frame(0.5)).mean() < 2e-3
    for transition_frame in (8, 12):
        assert all(np.abs(frames[transition_frame] - image).mean() > 0.01 for image in images)


def test_too_few_frames_or_images_are_refused(scene_fixture):
    with pytest.raises(RuntimeError, match="too few for 2 images with a hold of 5"):
        add_shot(scene_fixture, scene_fixture.a, scene_fixture.b, frame_end=10, hold=5)
    with pytest.raises(RuntimeError, match="at least two images"):
        add_shot(scene_fixture, scene_fixture.a)
    assert scene_fixture.scene.compositing_node_group is None


def test_solve_reads_the_nodes_upstream_and_writes_none_of_the_artists_files(scene_fixture, reference):
    flip = scene_fixture.add_node("CompositorNodeFlip", {"Image": scene_fixture.b[:, ::-1], "Flip X": True})
    output = scene_fixture.add_node(
        "CompositorNodeOutputFile", directory=str(scene_fixture.directory / "artist")
    )
    output.file_output_items.new("RGBA", "Image")
    scene_fixture.set_inputs(output, {0: flip.outputs[0]})
    scene_fixture.add_morph(b=flip.outputs[0])
    assert not (scene_fixture.directory / "artist").exists()
    assert len(scene_fixture.bpy.data.scenes) == 1
    assert np.abs(scene_fixture.render() - reference.frame(0.5)).mean() < 1e-3


def test_solving_leaves_every_keyframe_and_renders_no_scene_that_it_does_not_need(scene_fixture, bpy):
    from morphnode.blender.nodes import get_fcurves

    glare = scene_fixture.add_node(
        "CompositorNodeGlare", {"Image": scene_fixture.add_node("CompositorNodeRLayers").outputs[0]}
    )
    glare.inputs["Strength"].keyframe_insert("default_value")
    scene_fixture.scene.frame_set(30)
    # There is no camera, so a render of the 3D scene would fail.
    add_shot(scene_fixture, scene_fixture.a, scene_fixture.b, scene_fixture.a, frame_end=9)
    bpy.ops.morphnode.render_sequence(
        directory=str(scene_fixture.directory / "out"), frame_start=7, frame_end=7
    )
    assert len(get_fcurves(scene_fixture.tree)) == 6
    assert scene_fixture.scene.frame_current == 30
    assert not scene_fixture.list_orphans()


def test_a_morph_inside_the_artists_group_is_solved(scene_fixture, bpy, reference):
    from morphnode.blender.nodes import create_morph_node

    group = bpy.data.node_groups.new("Shot", "CompositorNodeTree")
    for name, in_out in (("First", "INPUT"), ("Second", "INPUT"), ("Image", "OUTPUT")):
        group.interface.new_socket(name, in_out=in_out, socket_type="NodeSocketColor")
    group_input, morph, group_output = (
        group.nodes.new("NodeGroupInput"),
        create_morph_node(group, scene_fixture.scene),
        group.nodes.new("NodeGroupOutput"),
    )
    sources = (*group_input.outputs[:2], morph.outputs[0])
    targets = (*morph.inputs[:2], group_output.inputs[0])
    for source, target in zip(sources, targets, strict=True):
        group.links.new(source, target)
    group_node = scene_fixture.add_node(
        "CompositorNodeGroup", {"First": scene_fixture.a, "Second": scene_fixture.b}, node_tree=group
    )
    scene_fixture.connect_output(group_node.outputs[0])
    assert np.abs(scene_fixture.render() - reference.frame(0.5)).mean() < 1e-3
    scene_fixture.set_inputs(group_node, {"Second": scene_fixture.a})
    assert scene_fixture.get_stale_reason(morph) == "The inputs changed."
    scene_fixture.add_node("CompositorNodeGroup", node_tree=group)
    assert "in a group that is used twice" in scene_fixture.get_stale_reason(morph)


def test_a_plain_color_is_a_valid_input(scene_fixture):
    color = scene_fixture.add_node("CompositorNodeRGB").outputs[0]
    color.default_value = (0.2, 0.4, 0.6, 1)
    scene_fixture.add_morph(a=color)
    assert np.allclose(scene_fixture.render({"Time": 0.0}), (0.2, 0.4, 0.6, 1), atol=1e-5)
    assert scene_fixture.render({"Time": 0.5}).std(axis=(0, 1)).max() > 0.02


def test_an_unlinked_input_a_missing_file_or_a_damaged_model_gives_a_one_line_error(scene_fixture, bpy):
    def get_solve_error():
        with pytest.raises(RuntimeError) as caught:
            bpy.ops.morphnode.solve()
        return str(caught.value).removeprefix("Error: ").strip()

    scene_fixture.add_node("CompositorNodeRGB")
    bpy.ops.morphnode.add_node()
    scene_fixture.set_inputs(scene_fixture.node, {"A": scene_fixture.a})
    assert get_solve_error() == "Connect an image to input B of Morph."

    path = scene_fixture.write_image(scene_fixture.b, "b.exr")
    scene_fixture.set_inputs(
        scene_fixture.node,
        {
            "B": scene_fixture.add_node("CompositorNodeImage", image=bpy.data.images.load(str(path))).outputs[
                0
            ]
        },
    )
    path.unlink()
    assert get_solve_error() == f"The file {path} is missing."
    path.write_text("not an image")
    assert get_solve_error() == f"{path} is damaged, or is not an image."

    scene_fixture.write_image(scene_fixture.b, "b.exr")
    model = scene_fixture.directory / "broken.morph"
    model.write_bytes(b"PK\x03\x04 and no more")
    scene_fixture.settings.model = str(model)
    assert get_solve_error() == f"{model} is damaged or is not a .morph model."
    assert len(bpy.data.scenes) == 1
