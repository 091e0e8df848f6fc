"""A solved range that is saved elsewhere, undone, retimed, missing a map, or out of date on a farm."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from morphnode.frame.solution import Solution

MAGENTA = (1, 0, 1, 1)


@pytest.fixture
def shot_directory(scene_fixture, bpy, unpacked):
    """The directory of an open file of data version 1, which has three solved frames."""
    directory = shutil.copytree(
        Path(__file__).parent / "stored" / "version_1_range", scene_fixture.directory / "job"
    )
    bpy.ops.wm.open_mainfile(filepath=str(directory / "shot.blend"))
    return directory


def get_solved_frames(scene_fixture):
    return scene_fixture.settings.frame_start, scene_fixture.settings.frame_end


def move_keyframes(socket, new_frames):
    from morphnode.blender.nodes import get_keyframe_curve

    fcurve = get_keyframe_curve(socket)
    for point in fcurve.keyframe_points:
        point.co.x = new_frames.get(point.co.x, point.co.x)
    fcurve.update()


@pytest.mark.parametrize("options", [{}, {"copy": True}, {"relative_remap": False}], ids=str)
def test_save_as_copies_the_maps(scene_fixture, bpy, shot_directory, options):
    for name in ("a_1.png", "a_2.png", "a_3.png", "b.png") * ("relative_remap" in options):
        (scene_fixture.directory / "other" / "v2").mkdir(parents=True, exist_ok=True)
        shutil.copy(shot_directory / name, scene_fixture.directory / "other" / "v2")
    expected = scene_fixture.render(frame=2)
    path = scene_fixture.directory / "other" / "v2" / "new.blend"
    path.parent.mkdir(parents=True, exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(path), **options)
    assert np.array_equal(scene_fixture.render(frame=2), expected)
    assert scene_fixture.get_field_image().filepath.startswith("//morph_maps")
    shutil.rmtree(shot_directory / "morph_maps")
    moved = path.parent.rename(path.parent.with_name("v3"))
    assert [file.name for file in moved.glob("*.blend*")] == ["new.blend"]
    bpy.ops.wm.open_mainfile(filepath=str(moved / "new.blend"))
    assert not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.render(frame=2), expected)


@pytest.mark.parametrize("automatic", [True, False])
def test_a_missing_map_is_named_and_fails_the_render(scene_fixture, bpy, shot_directory, capfd, automatic):
    scene_fixture.settings.automatic = automatic
    missing_path = next(shot_directory.rglob("correction_00002.exr"))
    missing_path.unlink()
    assert scene_fixture.get_stale_reason() == f"The map {missing_path.resolve()} is missing."
    with pytest.raises(RuntimeError, match=missing_path.name):
        scene_fixture.render(frame=2)
    assert (
        missing_path.name in capfd.readouterr().err and not (scene_fixture.directory / "render.exr").exists()
    )
    with pytest.raises(RuntimeError, match=missing_path.name):
        bpy.ops.morphnode.render_sequence(directory=str(scene_fixture.directory / "out"))
    with pytest.raises(RuntimeError, match=missing_path.name):
        bpy.ops.morphnode.render()


@pytest.mark.parametrize("name", ["field", "correction", "confidence"])
def test_without_the_add_on_a_missing_map_gives_the_error_color(scene_fixture, bpy, shot_directory, name):
    shutil.rmtree(shot_directory / "morph_maps")
    bpy.ops.morphnode.solve()
    bpy.ops.wm.save_mainfile()
    next(shot_directory.rglob(f"{name}_*00002.exr")).unlink()
    scene_fixture.run_in_subprocess("bpy.ops.wm.open_mainfile(filepath='job/shot.blend'); render([1, 2])")
    rendered = scene_fixture.read_image(scene_fixture.directory / "1.exr")
    assert np.abs(rendered - scene_fixture.read_image(shot_directory / "frame_1.exr")).mean() < 0.01
    assert np.all(scene_fixture.read_image(scene_fixture.directory / "2.exr") == MAGENTA)


def test_solve_keeps_a_range_unless_discarded_and_undo_finds_its_maps(scene_fixture, bpy, shot_directory):
    bpy.ops.ed.undo_push()
    bpy.ops.morphnode.solve("EXEC_DEFAULT", True, node="Morph")
    assert get_solved_frames(scene_fixture) == (1, 3)
    expected = scene_fixture.render(frame=3)
    bpy.ops.morphnode.solve("EXEC_DEFAULT", True, node="Morph", discard_range=True)
    assert get_solved_frames(scene_fixture) == (3, 3)
    bpy.ops.ed.undo()
    assert get_solved_frames(scene_fixture) == (1, 3) and not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.render(frame=3), expected)
    bpy.ops.morphnode.solve(node="Morph", discard_range=True)

    # The directory that no saved file uses is deleted only with the undo history.
    assert len(list((shot_directory / "morph_maps").iterdir())) == 2
    bpy.ops.wm.revert_mainfile()
    assert len(list((shot_directory / "morph_maps").iterdir())) == 1 and not scene_fixture.get_stale_reason()


def test_a_range_follows_the_keyframes_of_time(scene_fixture, bpy, shot_directory):
    move_keyframes(scene_fixture.node.inputs["Time"], {1: 2})
    assert not scene_fixture.get_stale_reason(), "the range still covers them"
    move_keyframes(scene_fixture.node.inputs["Time"], {3: 5})
    assert scene_fixture.get_stale_reason() == "The transition has left the frames that were solved."
    bpy.ops.morphnode.solve()
    assert get_solved_frames(scene_fixture) == (2, 5) and not scene_fixture.get_stale_reason()
    bpy.ops.morphnode.solve_range(frame_start=2, frame_end=3)
    assert not scene_fixture.get_stale_reason(), "a range that the user chose stays until the keyframes move"


def test_time_stretching_takes_the_transition_out_of_its_solved_range(scene_fixture, bpy, shot_directory):
    scene_fixture.scene.render.frame_map_new = 200
    assert not scene_fixture.get_stale_reason(), "a node from an earlier version keeps its own check"
    scene_fixture.scene.render.frame_map_new = 100
    bpy.ops.morphnode.solve(node="Morph")
    scene_fixture.scene.render.frame_map_new = 150
    assert scene_fixture.get_stale_reason() == "The transition has left the frames that were solved."
    bpy.ops.morphnode.solve()
    assert get_solved_frames(scene_fixture) == (2, 4) and not scene_fixture.get_stale_reason()


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_a_job_solves_only_what_its_frames_need_and_gets_the_whole_ranges_maps(
    scene_fixture, bpy, monkeypatch
):
    from morphnode.blender.jobs import frame_reader
    from morphnode.solve.video.sequence import get_first_required_index, get_sample_indices

    for number in range(1, 17):
        path = scene_fixture.write_image(
            scene_fixture.draw_face((0.5 + number / 40, 0.5), 0.3, (0.8, 0.2, 0.1)), f"a_{number:02}.exr"
        )
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    clip = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=16, frame_offset=0)
    scene_fixture.add_morph(clip.outputs[0], solution=Solution.create_dissolve())
    scene_fixture.save()
    scene_fixture.settings.automatic = scene_fixture.settings.even_pace = True
    scene_fixture.settings.frame_start, scene_fixture.settings.frame_end = 1, 16
    field_name = scene_fixture.get_field_image().name
    captured_frames = []
    capture_inputs = frame_reader.capture_inputs

    def record_capture(morph, frames, **options):
        captured_frames.extend(frames)
        return capture_inputs(morph, frames, **options)

    monkeypatch.setattr(frame_reader, "capture_inputs", record_capture)

    sample_frames = [1 + index for index in get_sample_indices(16)]
    rendered = {9: scene_fixture.render(frame=9)}
    assert captured_frames == [*sample_frames, *range(1 + get_first_required_index(8), 13)]
    scene_fixture.scene.render.filepath = str(scene_fixture.directory / "f#")
    captured_frames.clear()
    bpy.ops.render.render(animation=True, frame_start=15, frame_end=17)
    assert captured_frames == [13, 14, 15, 16]
    rendered |= {
        frame: scene_fixture.read_image(scene_fixture.directory / f"f{frame}.exr") for frame in (15, 16, 17)
    }
    rendered[0] = scene_fixture.render(frame=0)
    assert scene_fixture.get_field_image().name == field_name
    assert scene_fixture.get_stale_reason() and not scene_fixture.list_orphans()
    assert not (scene_fixture.directory / "morph_maps").exists()

    bpy.ops.morphnode.solve()
    for frame, pixels in rendered.items():
        assert np.abs(scene_fixture.render(frame=frame) - pixels).max() < 1e-4, frame


@pytest.mark.parametrize("origin", ["new", "version 1"])
def test_a_chain_follows_its_keyframes_even_without_the_add_on(scene_fixture, bpy, origin):
    directory = shutil.copytree(
        Path(__file__).parent / "stored" / "version_1_chain", scene_fixture.directory / "job"
    )
    if origin == "new":
        files = [{"name": f"{number}.png"} for number in range(3)]
        bpy.ops.morphnode.add(directory=str(directory), files=files, frame_start=1, frame_end=21)
    else:
        bpy.ops.wm.open_mainfile(filepath=str(directory / "shot.blend"))
    expected = dict(
        zip((9, 17, 19), (scene_fixture.render(frame=frame) for frame in (6, 11, 16)), strict=True)
    )
    for name in ("Morph", "Morph.001"):
        move_keyframes(scene_fixture.tree.nodes[name].inputs["Time"], {11: 17})
    scene_fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath='shot.blend'); render([12, 13, 9, 17, 19])", scene_fixture.save()
    )
    rendered = {
        frame: scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr")
        for frame in (12, 13, *expected)
    }
    for frame, pixels in expected.items():
        assert np.abs(rendered[frame] - pixels).max() < 1e-4, frame
    assert np.abs(rendered[12] - rendered[13]).mean() > 1e-3
