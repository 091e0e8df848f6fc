"""The artist reads the cause of a failed solve first, at the node or the strip that failed."""

import numpy as np
import pytest

from morphnode.frame.solution import Solution


@pytest.fixture
def missing_model_path(scene_fixture):
    """The model of a node that the next render must solve."""
    path = scene_fixture.directory / "{absent} #1.morph"
    scene_fixture.add_morph(solution=Solution.create_dissolve(), model=path)
    scene_fixture.settings.automatic = True
    return path


def read_render_state(scene_fixture):
    scene, bpy = scene_fixture.scene, scene_fixture.bpy
    render, settings = scene.render, scene.render.image_settings
    return (
        (render.engine, render.filepath, render.use_placeholder, render.use_overwrite, render.ffmpeg.codec),
        (render.use_compositing, render.use_sequencer),
        (settings.media_type, settings.file_format, settings.color_mode, settings.color_depth),
        (scene.camera, scene.view_layers[0].use, len(bpy.data.objects), len(bpy.data.cameras)),
        [link.from_socket.name for link in scene_fixture.tree.links],
        [engine for engine in bpy.types.RenderEngine.__subclasses__() if engine.is_registered],
    )


@pytest.mark.parametrize("output", ["no file", "still", "frames", "movie"])
def test_a_failed_render_raises_only_the_cause_and_restores_the_scene(
    scene_fixture, bpy, missing_model_path, output
):
    scene = scene_fixture.scene
    render = scene.render
    output_directory = scene_fixture.directory / "out"
    render.filepath = str(output_directory / "frame")
    render.use_placeholder, render.use_overwrite = True, False
    if output == "movie":
        render.image_settings.media_type = "VIDEO"
        render.ffmpeg.format, render.ffmpeg.codec = "QUICKTIME", "PRORES"
        render.ffmpeg.ffmpeg_prores_profile = "4444"
        render.image_settings.color_mode = "RGBA"
        scene.camera = None
        scene.view_layers[0].use = False
    else:
        render.engine = "CYCLES"
        scene.view_layers[0].use_pass_z = True
        depth = scene_fixture.add_node("CompositorNodeRLayers").outputs["Depth"]
        scene_fixture.add_node("CompositorNodeExposure", {"Image": depth})
    expected_state = read_render_state(scene_fixture)
    with pytest.raises(RuntimeError) as error:
        bpy.ops.render.render(write_still=output == "still", animation=output in ("frames", "movie"))
    (message,) = str(error.value).splitlines()
    assert message.startswith(f"Error: Morph cannot be rendered. Cannot read the model {missing_model_path}")
    assert not output_directory.exists()
    assert read_render_state(scene_fixture) == expected_state


@pytest.mark.parametrize("media_type", ["IMAGE", "VIDEO"])
def test_footage_that_cannot_be_solved_fails_with_its_cause(
    scene_fixture, bpy, missing_model_path, media_type
):
    """Frames are solved on demand, after the render has begun. A movie's are solved before it is opened."""
    translate = scene_fixture.add_node("CompositorNodeTranslate", {"Image": scene_fixture.a})
    for frame in (1, 3):
        translate.inputs["X"].default_value = frame
        translate.inputs["X"].keyframe_insert("default_value", frame=frame)
    scene_fixture.set_inputs(scene_fixture.node, {"A": translate.outputs[0]})
    render = scene_fixture.scene.render
    scene_fixture.scene.frame_end = 3
    render.image_settings.media_type = media_type
    render.filepath = output_path = str(scene_fixture.directory / "out" / "frame")
    with pytest.raises(RuntimeError, match=r"Morph cannot be rendered\. Cannot read the model"):
        bpy.ops.render.render(animation=True)
    assert render.filepath == output_path and not (scene_fixture.directory / "out").exists()


def test_the_result_of_a_failed_render_has_the_error_color(scene_fixture, bpy, missing_model_path):
    with pytest.raises(RuntimeError):
        scene_fixture.render()
    path = scene_fixture.directory / "result.exr"
    bpy.data.images["Render Result"].save_render(str(path))
    assert np.all(scene_fixture.read_image(path) == (1, 0, 1, 1))


def test_only_the_transition_that_failed_gets_a_failure_badge(scene_fixture, bpy):
    from morphnode.blender.editor.strip_badges import list_badges
    from morphnode.blender.jobs.scheduler import poll_nodes
    from morphnode.blender.nodes import find_morph_nodes
    from morphnode.blender.ui.transition import add_transition

    def read_badges():
        poll_nodes(bpy.context)
        return [(badge.strip.name, badge.text) for badge in list_badges(scene)]

    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    scene = scene_fixture.scene
    strips = scene.sequence_editor_create().strips
    paths = [scene_fixture.write_image(scene_fixture.a, f"{index}.png") for index in range(4)]
    effects = []
    for index, path in enumerate(paths):
        for effect in effects:
            effect.select = False
        strip = strips.new_image(path.name, str(path), 1, 1 + 10 * index)
        strip.right_handle, strip.select = 11 + 10 * index, True
        if index % 2:
            effects.append(add_transition(scene, 4))
    assert read_badges() == [("Morph", "Not solved"), ("Morph.001", "Not solved")]

    settings = find_morph_nodes(scene)[0].settings
    settings.model = str(scene_fixture.directory / "absent.morph")
    poll_nodes(bpy.context)
    with pytest.raises(RuntimeError, match="Cannot read the model"):
        bpy.ops.morphnode.solve()
    ((strip_name, text),) = read_badges()
    assert strip_name == "Morph" and text.startswith("Failed: Cannot read the model")

    settings.model = ""
    paths[3].unlink()
    expected_text = f"Failed: The file {paths[3]} is missing."
    assert read_badges() == [("Morph", "Not solved"), ("Morph.001", expected_text)]
    meta = strips.new_meta("Meta", 10, 1)
    effects[1].move_to_meta(meta)
    assert read_badges()[-1] == ("Meta", expected_text)
