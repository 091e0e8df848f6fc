"""Align and Match Color, in Morph From Files and on an existing chain."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image
from timelapse_photographs import PORTRAIT_SHOTS

from morphnode.core.color import linear_to_srgb


def write_shots(directory, shots):
    for index, shot in enumerate(shots):
        shot.render_image().save(directory / f"day {index + 1}.png")


def measure_difference(frame_a, frame_b):
    """Return the mean difference of two linear frames, in 8-bit sRGB levels."""
    return (
        255 * np.abs(linear_to_srgb(frame_a.clip(0, 1)) - linear_to_srgb(frame_b.clip(0, 1)))[..., :3].mean()
    )


@pytest.mark.exhaustive
def test_a_steady_chain_renders_without_the_addon(scene_fixture, bpy, solver, monkeypatch):
    write_shots(scene_fixture.directory, PORTRAIT_SHOTS)
    run_counts = Counter()
    run = solver.sessions.run

    def run_and_count(name, **inputs):
        run_counts[name, *np.shape(inputs.get("picture"))[-1:]] += 1
        return run(name, **inputs)

    monkeypatch.setattr(solver.sessions, "run", run_and_count)
    bpy.ops.morphnode.add(directory=str(scene_fixture.directory), frame_end=5, align=True, match_color=True)
    assert run_counts["features", 448] == len(PORTRAIT_SHOTS)
    assert not scene_fixture.get_stale_reason() and not scene_fixture.list_orphans()

    script = "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); render(range(1, 6))"
    scene_fixture.run_in_subprocess(script, scene_fixture.save())
    first, *others = (scene_fixture.read_image(scene_fixture.directory / f"{n}.exr") for n in range(1, 6))
    for frame in others:
        assert measure_difference(first, frame) < 3
        assert np.allclose(frame[..., 3:], 1)


@pytest.mark.one_blender
def test_the_buttons_change_only_their_own_part_of_a_placement(scene_fixture, bpy):
    from morphnode.blender.sync.placements import get_placement

    write_shots(scene_fixture.directory, PORTRAIT_SHOTS[:2])
    bpy.ops.morphnode.add(directory=str(scene_fixture.directory), frame_end=3, align=True)
    aligned = get_placement(scene_fixture.node, "b")
    roll = get_placement(scene_fixture.node, "a").roll - aligned.roll
    assert np.degrees(roll) == pytest.approx(PORTRAIT_SHOTS[1].roll_degrees, abs=0.2)
    assert aligned.gain == (1, 1, 1)

    bpy.ops.morphnode.stabilize_chain(match_color=True)
    assert get_placement(scene_fixture.node, "b").center == aligned.center
    assert measure_difference(scene_fixture.render(frame=1), scene_fixture.render(frame=3)) < 3


@pytest.mark.exhaustive
def test_an_image_without_the_subject_is_named(scene_fixture, bpy):
    from morphnode.blender.jobs.scheduler import scheduler_state

    write_shots(scene_fixture.directory, PORTRAIT_SHOTS[:2])
    Image.new("RGB", (320, 280), "gray").save(scene_fixture.directory / "day 3.png")
    assert bpy.ops.morphnode.add(directory=str(scene_fixture.directory), align=True) == {"FINISHED"}
    (warning,) = (warning for warning in scheduler_state.warnings if "could not be aligned" in warning)
    assert warning.startswith("day 3 ")
    assert not scene_fixture.get_stale_reason(scene_fixture.tree.nodes["Morph.001"])


def test_a_movie_is_refused_before_anything_changes(scene_fixture, bpy):
    frames = [Image.new("RGB", (32, 32), color) for color in ("red", "green", "blue")]
    frames[0].save(scene_fixture.directory / "a.png")
    frames[0].save(scene_fixture.directory / "b.gif", save_all=True, append_images=frames[1:], duration=100)
    with pytest.raises(RuntimeError, match=r"are for stills, and b\.gif is a movie"):
        bpy.ops.morphnode.add(directory=str(scene_fixture.directory), match_color=True)
    assert not bpy.data.node_groups
