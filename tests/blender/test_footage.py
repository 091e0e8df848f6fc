"""Solve Range and Render Sequence."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from morphnode.frame.solution import Solution
from morphnode.media import read_picture

FRAMES = range(11, 16)


def get_center_in_a(frame):
    return np.array([0.5 + 0.06 * (frame - FRAMES[0]), 0.5])


@pytest.fixture
def footage_morph(scene_fixture, bpy):
    """A's face crosses the frame at a known speed, and B is still."""
    for number, frame in enumerate([FRAMES[0], *FRAMES]):
        path = scene_fixture.write_image(
            scene_fixture.draw_face(get_center_in_a(frame), 0.3, (0.8, 0.2, 0.1)), f"a_{number:03}.exr"
        )
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    clip = scene_fixture.add_node(
        "CompositorNodeImage", image=image, frame_start=11, frame_duration=5, frame_offset=0
    )
    scene_fixture.scene.frame_set(FRAMES[0])
    node = scene_fixture.add_morph(clip.outputs[0], solution=Solution.create_dissolve())
    scene_fixture.settings.automatic = True
    scene_fixture.settings.follow = False
    bpy.ops.morphnode.solve()
    return node


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_solve_range_follows_the_subject_from_files_that_move_with_the_blend(
    scene_fixture, bpy, footage_morph, unpacked
):
    def measure_error():
        """How far from the center of A's face the center of B's reads, in pixels."""
        st_values = [scene_fixture.render({"Time": 1.0}, frame, "ST Map A")[30, 54, :2] for frame in FRAMES]
        expected = [get_center_in_a(frame) * 64 for frame in FRAMES]
        return np.linalg.norm(np.array(st_values) * (96, -64) + (0, 64) - expected, axis=1).mean()

    still_error = measure_error()
    bpy.ops.morphnode.solve_range(frame_start=11, frame_end=15)
    scene_fixture.save("job/50% #1 {shot}.blend")
    range_error = measure_error()
    print(f"tracking error: {still_error:.2f} px from one solve, {range_error:.2f} px from Solve Range")
    assert range_error < still_error / 2

    expected = {frame: scene_fixture.render(frame=frame) for frame in (11, 13, 15)}
    bpy.ops.wm.save_mainfile()
    moved_directory = (scene_fixture.directory / "job").rename(scene_fixture.directory / "moved")
    moved = moved_directory / "50% #1 {shot}.blend"
    bpy.ops.wm.open_mainfile(filepath=str(moved))
    assert not scene_fixture.get_stale_reason()
    scene_fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); render([99, 13, 2])", moved
    )
    for frame, solved in {2: 11, 13: 13, 99: 15}.items():
        assert np.allclose(
            scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr"), expected[solved], atol=1e-5
        )


def test_a_cancelled_range_leaves_the_old_solution_and_no_files(scene_fixture, bpy, footage_morph, unpacked):
    from morphnode.blender.jobs.solving import solve_node
    from morphnode.blender.nodes import get_active_morph

    field = scene_fixture.get_field_image()
    directory = scene_fixture.save().parent / "morph_maps"
    steps = solve_node(get_active_morph(bpy.context), range(11, 13))
    while not list(directory.rglob("*.exr")):
        next(steps)
    steps.close()
    assert scene_fixture.get_field_image() == field
    assert not scene_fixture.get_stale_reason()
    assert not list(directory.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory from /proc")
def test_reading_footage_keeps_no_frames_in_memory(scene_fixture, bpy):
    size = 1500  # a frame too large for the allocator to keep once it is freed
    first = scene_fixture.write_image(np.ones((size, size, 4), np.float32), "plate_01.exr")
    for number in range(2, 11):
        first.with_stem(f"plate_{number:02}").hardlink_to(first)
    image = bpy.data.images.load(str(first))
    image.source = "SEQUENCE"
    plate = scene_fixture.add_node(
        "CompositorNodeImage", image=image, frame_duration=10, frame_offset=0
    ).outputs[0]
    bpy.ops.morphnode.add_node()
    scene_fixture.set_inputs(scene_fixture.node, {"A": plate, "B": scene_fixture.b})
    scene_fixture.set_resolution(size, size)
    resident_bytes = []
    for frame in range(1, 11):
        assert scene_fixture.capture_inputs(frame).a.min() == 1
        resident_bytes.append(
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        )
    assert min(resident_bytes[-3:]) - max(resident_bytes[:2]) < 1.5 * size * size * 16


def test_render_sequence_writes_the_nodes_own_frames_and_adds_a_strip(scene_fixture, bpy, reference, capfd):
    node = scene_fixture.add_morph()
    node.inputs["Time"].driver_add("default_value").driver.expression = "(frame - 1) / 2"
    scene_fixture.connect_output(
        scene_fixture.add_node("CompositorNodeInvert", {"Color": node.outputs[0]}).outputs[0]
    )
    scene_fixture.scene.view_settings.view_transform = "Standard"
    directory = scene_fixture.directory / "take #1 {é} 5%"
    bpy.ops.morphnode.render_sequence(directory=str(directory), frame_start=1, frame_end=3, add_strip=True)
    names = ["morph_0001.png", "morph_0002.png", "morph_0003.png"]
    assert sorted(path.name for path in directory.iterdir()) == names
    for name, time in zip(names, (0, 0.5, 1), strict=True):
        assert np.abs(read_picture(directory / name).pixels - reference.frame(time)).mean() < 2e-3

    edit = bpy.data.scenes["Morph Edit"]
    scene_fixture.scene.frame_set(2)
    edit.render.filepath = str(scene_fixture.directory / "edit.png")
    bpy.ops.render.render(scene=edit.name, write_still=True)
    rendered = read_picture(scene_fixture.directory / "edit.png").pixels
    assert np.abs(rendered - reference.frame(0.5)).mean() < 4e-3

    exr_options = {"directory": str(directory), "frame_start": 1, "frame_end": 2, "file_format": "OPEN_EXR"}
    bpy.ops.morphnode.render_sequence(**exr_options | {"frame_start": 2, "frame_end": 3})
    with pytest.raises(RuntimeError, match=r"morph_0002\.exr already exists"):
        bpy.ops.morphnode.render_sequence(**exr_options)
    bpy.ops.morphnode.render_sequence(**exr_options, overwrite=True)
    assert "1 older frame remains beside the new ones: morph_0003.exr" in capfd.readouterr().out
    assert {path.name for path in directory.iterdir()} == {*names, *(n.replace("png", "exr") for n in names)}
    assert np.abs(scene_fixture.read_image(directory / "morph_0002.exr") - reference.frame(0.5)).mean() < 1e-3

    node.inputs["A"].links[0].from_node.image = bpy.data.images.load(str(directory / "morph_0001.exr"))
    with pytest.raises(RuntimeError, match="holds frames that this node reads"):
        bpy.ops.morphnode.render_sequence(**exr_options, overwrite=True)


@pytest.mark.one_blender
def test_footage_that_fades_in_from_black_gets_its_layers(scene_fixture, bpy, reference):
    for number, gain in enumerate((0, 0, 1, 1)):
        path = scene_fixture.write_image(scene_fixture.a * (gain, gain, gain, 1), f"a_{number}.exr")
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    clip = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=3, frame_offset=0)
    scene_fixture.scene.frame_end = 3
    scene_fixture.add_morph(clip.outputs[0], solution=Solution.create_dissolve())
    scene_fixture.settings.automatic = True
    on_demand = scene_fixture.render(frame=3)
    bpy.ops.morphnode.solve_range()
    assert scene_fixture.settings.layer_count == len(reference.solution.layers) == 2
    assert np.abs(scene_fixture.render(frame=3) - on_demand).max() < 1e-4
