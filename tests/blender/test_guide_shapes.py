"""Shapes and regions on a node: through the guides file, a crop, Mirror B and footage."""

from dataclasses import replace

import numpy as np
import pytest

from morphnode import GuidePair, Guides, Key, make_ellipse, read_guides, write_guides
from morphnode.frame.solution import Solution

IMAGE_SIZE = (96, 64)
# The image's right border cuts it.
WHEEL = make_ellipse((84, 30), (16, 12), 0.3)
ROOF = np.array([(20.0, 10), (50, 6), (70, 12)])
PAIRS = [
    GuidePair(WHEEL, WHEEL - (30, 0), shape="ellipse", rigid=True, locked=True),
    GuidePair((30, 50), (32, 52)),
    GuidePair(ROOF, ROOF + 2, shape="polyline", keys=[Key(2, "b", ROOF + 3)]),
]


def get_morph(scene_fixture):
    from morphnode.blender.nodes import get_active_morph

    return get_active_morph(scene_fixture.bpy.context)


def import_pairs(scene_fixture, pairs):
    path = scene_fixture.directory / "guides.json"
    write_guides(path, Guides(pairs))
    scene_fixture.bpy.ops.morphnode.import_guides(filepath=str(path), replace=True)


def export_pairs(scene_fixture):
    path = scene_fixture.directory / "exported.json"
    scene_fixture.bpy.ops.morphnode.export_guides(filepath=str(path))
    return read_guides(path, IMAGE_SIZE, IMAGE_SIZE).pairs


def read_spline_pairs(scene_fixture, frame=1):
    from morphnode.blender.guides.reading import GuideTracks, read_frame_guides

    morph = get_morph(scene_fixture)
    inputs = scene_fixture.capture_inputs(frame=frame)
    return read_frame_guides(morph, frame, inputs, GuideTracks.load(morph.tree)).pairs


def test_shapes_survive_import_and_export_under_a_crop_and_mirror_b(scene_fixture):
    scene_fixture.add_morph(solution=Solution.create_dissolve())
    import_pairs(scene_fixture, PAIRS)
    scene_fixture.set_resolution(48, 64)
    scene_fixture.settings.mirror_b = True
    exported = export_pairs(scene_fixture)
    for actual, expected in zip(exported, PAIRS, strict=True):
        assert (actual.shape, actual.rigid, actual.locked) == (
            expected.shape,
            expected.rigid,
            expected.locked,
        )
        for side in "ab":
            assert actual.get_points(side) == pytest.approx(expected.get_points(side), abs=0.02)
    assert exported[2].keys[0].points == pytest.approx(ROOF + 3, abs=0.02)


@pytest.mark.parametrize("closed", [False, True])
def test_an_exported_freehand_curve_is_imported_with_its_control_points_and_corners(scene_fixture, closed):
    from morphnode.blender.guides import bezier
    from morphnode.blender.guides.edits import GuideEditor, create_pair

    scene_fixture.add_morph(solution=Solution.create_dissolve())
    points = np.array([(0.2, 0.2), (0.25, 0.5), (0.5, 0.8), (0.7, 0.6), (0.8, 0.2)])
    spline = bezier.make_spline(points, closed, np.arange(5) == 2)
    pair = create_pair(Solution.create_dissolve(), "a", spline, 1, closed, "polyline")
    editor = GuideEditor(get_morph(scene_fixture), scene_fixture.capture_inputs())
    editor.add_pairs(replace(pair, keyframes=[Key(3, "a", points + 0.1)]))
    import_pairs(scene_fixture, export_pairs(scene_fixture))
    (imported,) = read_spline_pairs(scene_fixture)
    assert imported.splines["b"] == pytest.approx(spline, abs=1e-3)
    assert imported.keyframes[0].points == pytest.approx(points + 0.1, abs=1e-3)


def test_a_shape_that_the_mask_editor_changed_becomes_a_curve(scene_fixture):
    scene_fixture.add_morph(solution=Solution.create_dissolve())
    import_pairs(scene_fixture, PAIRS)
    for spline in list(scene_fixture.settings.guides.layers["A"].splines)[::2]:
        spline.points.remove(spline.points[1])
        spline.use_cyclic = False
    guides = [pair.as_guide() for pair in read_spline_pairs(scene_fixture)]
    assert [(guide.shape, guide.rigid, guide.locked) for guide in guides] == [("curve", False, False)] * 3


def test_an_ellipse_follows_footage_as_an_ellipse(scene_fixture, bpy):
    from morphnode.blender.guides.tracking import track_guides
    from morphnode.core.sampling import resize_image
    from morphnode.core.steps import run_steps

    texture = resize_image(np.random.default_rng(0).random((16, 24, 4), np.float32), 64, 96)
    texture[..., 3] = 1
    for frame in (1, 2, 3):
        path = scene_fixture.write_image(np.roll(texture, 2 * (frame - 1), axis=1), f"pan_{frame}.exr")
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    footage = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=3, frame_offset=0)
    scene_fixture.add_morph(footage.outputs[0], solution=Solution.create_dissolve())
    points = make_ellipse((44, 32), (18, 12), 0.3)
    import_pairs(scene_fixture, [GuidePair(points, points + 1, shape="ellipse", rigid=True)])
    morph = get_morph(scene_fixture)
    steps = track_guides(morph.handle, range(1, 4), lambda frames: map(scene_fixture.capture_inputs, frames))
    run_steps(steps).store(morph.tree)
    guide = read_spline_pairs(scene_fixture, frame=3)[0].as_guide()
    assert (guide.shape, guide.rigid) == ("ellipse", True)
    assert guide.a * IMAGE_SIZE == pytest.approx(points + np.array([4, 0]), abs=0.5)


@pytest.mark.exhaustive
def test_a_mirrored_node_meets_an_ellipse_and_a_change_of_its_region_needs_a_solve(scene_fixture):
    from morphnode.blender.storage.baked import load_solution
    from morphnode.frame.track import track_points

    scene_fixture.add_morph()
    points_a, points_b = make_ellipse((40, 32), (10, 8)), make_ellipse((56, 33), (9, 10))
    import_pairs(scene_fixture, [GuidePair(points_a, points_b, shape="ellipse")])
    scene_fixture.settings.mirror_b = True
    scene_fixture.bpy.ops.morphnode.solve()
    tracked = track_points(load_solution(scene_fixture.node.node_tree, 1), points_a / IMAGE_SIZE, 1)
    assert tracked * IMAGE_SIZE == pytest.approx(make_ellipse((96 - 56, 33), (9, 10)), abs=0.3)
    properties = scene_fixture.settings.guides.morphnode.pairs[0]
    for name in ("rigid", "locked"):
        assert not scene_fixture.get_stale_reason()
        setattr(properties, name, True)
        assert scene_fixture.get_stale_reason()
        setattr(properties, name, False)
