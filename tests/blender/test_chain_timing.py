"""Frames, Hold and Easing, in Morph From Files and in the panel. No node is solved."""

import wave

import numpy as np
import pytest

from morphnode.animation.job import Job
from morphnode.animation.timeline import build_timeline
from morphnode.core.easing import Easing


@pytest.fixture
def add_chain(scene_fixture, bpy, monkeypatch):
    """Return a function that runs Morph From Files on gray stills, and returns the Morph nodes."""
    from morphnode.blender.chain import find_chain

    monkeypatch.setattr("morphnode.blender.jobs.solving.solve_stale_nodes", lambda morphs: iter(()))

    def add_test_chain(image_count, **options):
        images = (np.full((8, 8, 3), index / image_count, np.float32) for index in range(image_count))
        files = [
            {"name": scene_fixture.write_image(image, f"{n}.exr").name} for n, image in enumerate(images)
        ]
        bpy.ops.morphnode.add(directory=str(scene_fixture.directory), files=files, **options)
        nodes = find_chain(scene_fixture.node).morphs
        for node in nodes:
            node.node_tree.morphnode.automatic = False
        return nodes

    return add_test_chain


def get_curve(node, name="Time"):
    from morphnode.blender.nodes import get_keyframe_curve

    return get_keyframe_curve(node.inputs[name])


def get_spans(nodes):
    return [tuple(get_curve(node).range()) for node in nodes]


def insert_keyframe(node, name, frame, value):
    node.inputs[name].default_value = value
    node.inputs[name].keyframe_insert("default_value", frame=frame)


def assert_matches_command_line(scene, nodes, image_count, frame_count, **options):
    timeline = build_timeline(Job(inputs=[None] * image_count, **options), frame_count)
    assert scene.frame_end - scene.frame_start + 1 == len(timeline)
    for frame, entry in enumerate(timeline, scene.frame_start):
        assert get_curve(nodes[entry.transition]).evaluate(frame) == pytest.approx(entry.time, abs=1e-4)


def test_five_images_with_a_hold_of_12_get_48_frames_per_transition(scene_fixture, add_chain):
    nodes = add_chain(5, hold=12)
    assert get_spans(nodes) == [(13, 60), (72, 119), (131, 178), (190, 237)]
    assert scene_fixture.scene.frame_end == 249
    settings = scene_fixture.settings
    assert (settings.frames, settings.hold, settings.easing) == (48, 12, "LINEAR")


@pytest.mark.parametrize(("image_count", "loop"), [(2, False), (3, True)])
def test_timing_equals_the_command_lines_when_added_and_when_changed(
    scene_fixture, add_chain, image_count, loop
):
    nodes = add_chain(image_count, frame_start=5, frames=9, hold=3, easing="BACK", loop=loop)
    scene, settings = scene_fixture.scene, nodes[-1].node_tree.morphnode
    assert all(node.node_tree.morphnode.extrapolate for node in nodes)
    assert_matches_command_line(scene, nodes, image_count, 9, hold=3, easing=Easing.BACK, loop=loop)
    for index, easing in enumerate(Easing):
        settings.frames, settings.hold, settings.easing = 21 - index, index % 3, easing.name
        assert (settings.frames, settings.hold, settings.easing) == (21 - index, index % 3, easing.name)
        options = {"hold": index % 3, "easing": easing, "loop": loop}
        assert_matches_command_line(scene, nodes, image_count, 21 - index, **options)


def test_frame_end_divides_the_frames_and_excludes_frames(scene_fixture, add_chain):
    with pytest.raises(RuntimeError, match="either frames or frame_end"):
        add_chain(4, frames=5, frame_end=20)
    with pytest.raises(RuntimeError, match="last frame is 1048574"):
        add_chain(4, hold=300_000)
    nodes = add_chain(4, frame_end=15, hold=1)
    assert get_spans(nodes) == [(2, 5), (6, 10), (11, 14)]
    scene_fixture.settings.frames = 3
    assert get_spans(nodes) == [(2, 4), (5, 7), (8, 10)]
    levels = [scene_fixture.render(frame=frame)[0, 0, 0] for frame in (3, 6, 9)]
    assert levels == pytest.approx([0.125, 0.375, 0.625], abs=1e-4)


def test_edited_keyframes_are_kept_until_they_are_reset(scene_fixture, add_chain, bpy):
    from morphnode.blender.nodes import MorphNode
    from morphnode.blender.ui.timing import ChainTiming

    def list_edited_nodes():
        return ChainTiming(MorphNode(scene_fixture.scene, nodes[0])).list_edited_nodes()

    nodes = add_chain(5, frames=11, hold=4)
    settings = scene_fixture.settings
    assert get_spans(nodes) == [(5, 15), (19, 29), (33, 43), (47, 57)]
    assert not list_edited_nodes()
    insert_keyframe(nodes[0], "Time", 10, 0.9)
    insert_keyframe(nodes[1], "Style", 24, 0.3)
    get_curve(nodes[3]).keyframe_points[0].co.x = 44
    get_curve(nodes[3]).update()
    assert list_edited_nodes() == [nodes[0], nodes[3]]
    old_shape = [get_curve(nodes[0]).evaluate(frame) for frame in range(5, 16)]

    # As a slider does, these pass through the last node's own 14 frames and hold of 1.
    for frame_count in (14, 21):
        settings.frames = frame_count
    for hold in (1, 0):
        settings.hold = hold
    settings.easing = "IN"
    assert get_spans(nodes) == [(1, 21), (21, 41), (41, 61), (62, 75)]
    assert scene_fixture.scene.frame_end == 75
    assert [get_curve(nodes[0]).evaluate(frame) for frame in range(1, 22, 2)] == pytest.approx(
        old_shape, abs=1e-5
    )
    assert get_curve(nodes[1], "Style").keyframe_points[0].co[:] == pytest.approx((31, 0.3))
    assert get_curve(nodes[1]).evaluate(31) == pytest.approx(0.25)
    assert list_edited_nodes() == [nodes[0], nodes[3]]

    bpy.ops.morphnode.reset_timing()
    assert not list_edited_nodes()
    assert_matches_command_line(scene_fixture.scene, nodes, 5, 21, easing=Easing.IN)


def test_an_added_image_gets_the_pairs_hold_and_easing(scene_fixture, add_chain, bpy):
    from morphnode.blender.chain import find_chain

    add_chain(2, frames=13, hold=2, easing="ELASTIC")
    path = scene_fixture.write_image(np.ones((8, 8, 3), np.float32), "white.exr")
    bpy.ops.morphnode.add_pictures(directory=str(path.parent), files=[{"name": path.name}])
    nodes = find_chain(scene_fixture.node).morphs
    assert nodes[1].node_tree.morphnode.extrapolate
    assert_matches_command_line(scene_fixture.scene, nodes, 3, 13, hold=2, easing=Easing.ELASTIC)


def test_a_longer_scene_is_only_extended_and_a_driven_chain_is_not_retimed(scene_fixture, add_chain, bpy):
    nodes = add_chain(3, frames=11)
    scene_fixture.scene.frame_end = 50
    for frame_count, expected_frame_end in ((6, 50), (31, 61)):
        scene_fixture.settings.frames = frame_count
        assert scene_fixture.scene.frame_end == expected_frame_end
    nodes[1].inputs["Time"].driver_add("default_value")
    scene_fixture.settings.frames = 5
    assert get_spans(nodes[:1]) == [(1, 31)]
    with pytest.raises(RuntimeError, match="Time is not set by keyframes"):
        bpy.ops.morphnode.reset_timing()


def test_only_the_cross_fade_of_the_chains_own_sound_is_retimed(scene_fixture, add_chain, bpy):
    from morphnode.blender.nodes import get_fcurves
    from morphnode.blender.ui.sound import keyframe_fade

    add_chain(2, frames=9)
    strips = scene_fixture.scene.sequence_editor_create().strips
    for channel, name in enumerate(("own.wav", "music.wav"), 1):
        with wave.open(str(scene_fixture.directory / name), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(bytes(16000))
        keyframe_fade(strips.new_sound(name, str(scene_fixture.directory / name), channel, 1), 1, 9, False)
    bpy.data.images["0.exr"].filepath = str(scene_fixture.directory / "own.wav")
    scene_fixture.settings.frames = 17
    assert [tuple(curve.range()) for (curve,) in get_fcurves(scene_fixture.scene).values()] == [
        (1, 17),
        (1, 9),
    ]
