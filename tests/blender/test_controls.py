"""Guides, stiffness, subject masks, even pace and separate style, on rendered pixels."""

import numpy as np
import pytest

from morphnode import GuidePair, Guides, SubjectClick, write_guides

SIZE = np.array([96, 64])


def sample_st_map(scene_fixture, pixel, time=1.0):
    """Return the position in A, in pixels from the top left, that the frame samples at `pixel`."""
    u, v = scene_fixture.render({"Time": time}, output="ST Map A")[int(pixel[1]), int(pixel[0]), :2]
    return np.array([u, 1 - v]) * SIZE


def pixel_to_mask(pixel):
    return 0.5 + (np.array(pixel) - SIZE / 2) * (1, -1) / SIZE.max()


def mask_to_pixel(co):
    return (np.array(co) - 0.5) * SIZE.max() * (1, -1) + SIZE / 2


def add_guide(scene_fixture, pixel, kind="POINT"):
    """Return the new splines on A and on B."""
    scene_fixture.bpy.ops.morphnode.add_guide(
        location=(pixel[0] / SIZE[0], 1 - pixel[1] / SIZE[1]), kind=kind
    )
    return [scene_fixture.settings.guides.layers[side].splines[-1] for side in "AB"]


def test_a_point_starts_on_the_match_and_is_honored_once_moved(scene_fixture, reference):
    scene_fixture.add_morph()
    spline_a, spline_b = add_guide(scene_fixture, (38, 32))
    assert mask_to_pixel(spline_a.points[0].co) == pytest.approx((38, 32), abs=1e-3)
    assert mask_to_pixel(spline_b.points[0].co) == pytest.approx(reference.track([(38, 32)], 1.0)[0], abs=0.5)
    spline_b.points[0].co = pixel_to_mask((60.5, 34.5))
    assert scene_fixture.get_stale_reason() == "The guides changed."
    assert sample_st_map(scene_fixture, (60.5, 34.5)) == pytest.approx((38, 32), abs=0.5)


def test_a_pin_keeps_its_point_fixed(scene_fixture):
    scene_fixture.add_morph()
    assert np.linalg.norm(sample_st_map(scene_fixture, (46.5, 30.5)) - (46.5, 30.5)) > 5
    add_guide(scene_fixture, (46.5, 30.5), "PIN")
    assert sample_st_map(scene_fixture, (46.5, 30.5)) == pytest.approx((46.5, 30.5), abs=0.5)


def test_a_curve_is_honored_between_its_points(scene_fixture):
    scene_fixture.add_morph()
    spline_a, spline_b = add_guide(scene_fixture, (38, 32), "CURVE")
    for source, point in zip(spline_a.points, spline_b.points, strict=True):
        shift = np.array([18.5, -3.5]) / SIZE.max()
        point.co, point.handle_left, point.handle_right = (
            np.array(getattr(source, name)) + shift for name in ("co", "handle_left", "handle_right")
        )
    for x in (33, 43):
        assert sample_st_map(scene_fixture, (x + 18.5, 35.5)) == pytest.approx((x, 32), abs=0.7)


def test_unpaired_guides_raise_an_error_and_crossing_guides_a_warning(scene_fixture, bpy):
    scene_fixture.add_morph()
    for start, end in (((30, 32), (70, 32)), ((46, 32), (40, 32))):
        add_guide(scene_fixture, start)[1].points[0].co = pixel_to_mask(end)
    add_guide(scene_fixture, (30, 32))[1].points[0].co = pixel_to_mask((40, 50))
    bpy.ops.morphnode.solve()
    assert "guides" in scene_fixture.settings.warnings.lower()
    scene_fixture.settings.guides.layers["A"].splines.new()
    with pytest.raises(RuntimeError, match="layer A has 4 splines and layer B has 3"):
        bpy.ops.morphnode.solve()


@pytest.fixture
def clip(scene_fixture, bpy):
    """Three frames, with four tracks. The first moves 4 pixels right and 3 up on each."""
    for frame in (1, 2, 3):
        scene_fixture.write_image(scene_fixture.a, f"clip_{frame}.png")
    clip = bpy.data.movieclips.load(str(scene_fixture.directory / "clip_1.png"))
    for index, (x, y) in enumerate(((0.1, 0.1), (0.7, 0.1), (0.1, 0.7), (0.7, 0.7))):
        track = clip.tracking.tracks.new(name=f"Corner {index}", frame=1)
        track.select = True
        for frame in (1, 2, 3):
            track.markers.insert_frame(frame, co=(x + frame * (4 + index) / 96, y + frame * 3 / 64))
    return clip


def set_parent(points, clip, track, parent_type="POINT_TRACK"):
    for point in points:
        point.parent.id_type = "MOVIECLIP"
        point.parent.type = parent_type
        point.parent.id = clip
        point.parent.parent = "Camera"
        point.parent.sub_parent = track.name


def test_a_guide_follows_its_tracker(scene_fixture, bpy, clip):
    scene_fixture.add_morph()
    _, spline_b = add_guide(scene_fixture, (38, 32))
    spline_b.points[0].co = pixel_to_mask((52.5, 33.5))
    scene_fixture.scene.frame_set(2)
    set_parent(spline_b.points, clip, clip.tracking.tracks[0])
    scene_fixture.scene.frame_set(3)
    bpy.ops.morphnode.solve(node="Morph")
    assert sample_st_map(scene_fixture, (56.5, 30.5)) == pytest.approx((38, 32), abs=0.5)


@pytest.mark.parametrize("parent_type", ["POINT_TRACK", "PLANE_TRACK"])
def test_parented_points_are_read_where_blender_draws_them(scene_fixture, bpy, clip, parent_type):
    from morphnode.blender.inputs.masks import evaluate_mask_layers

    area = bpy.context.window_manager.windows[0].screen.areas[0]
    area.type = "CLIP_EDITOR"
    area.spaces.active.clip = clip
    with bpy.context.temp_override(area=area):
        bpy.ops.clip.create_plane_track()
    square = bpy.data.masks.new("Square")
    spline = square.layers.new().splines.new()
    spline.points.add(3)
    spline.use_cyclic = True
    for point, corner in zip(spline.points, ((40, 20), (50, 20), (50, 30), (40, 30)), strict=True):
        point.co = point.handle_left = point.handle_right = pixel_to_mask(corner)
    tracks = clip.tracking.plane_tracks if parent_type == "PLANE_TRACK" else clip.tracking.tracks
    set_parent(spline.points, clip, tracks[0], parent_type)

    scene_fixture.connect_output(scene_fixture.add_node("CompositorNodeMask", mask=square).outputs[0])
    scene_fixture.set_resolution(480, 320)
    rendered_center = np.argwhere(scene_fixture.render(frame=3)[..., 0] > 0.5).mean(axis=0)[::-1] / 5
    ((evaluated_spline,),) = evaluate_mask_layers(square, range(3, 4))[0].values()
    assert rendered_center[0] > 52
    assert mask_to_pixel(evaluated_spline.points[:, 1].mean(axis=0)) == pytest.approx(
        rendered_center, abs=0.4
    )


def test_a_keyed_guide_is_read_on_the_solved_frame(scene_fixture, bpy):
    scene_fixture.add_morph()
    _, spline_b = add_guide(scene_fixture, (38, 32))
    area = bpy.context.window_manager.windows[0].screen.areas[0]
    area.type = "IMAGE_EDITOR"
    area.spaces.active.mode = "MASK"
    area.spaces.active.mask = scene_fixture.settings.guides
    spline_b.points[0].select = True
    for frame, x in {1: 52.5, 5: 60.5}.items():
        scene_fixture.scene.frame_set(frame)
        spline_b.points[0].co = pixel_to_mask((x, 30.5))
        with bpy.context.temp_override(area=area):
            bpy.ops.mask.shape_key_insert()
    assert sample_st_map(scene_fixture, (52.5, 30.5)) == pytest.approx((38, 32), abs=0.5)
    scene_fixture.scene.frame_set(3)
    assert not scene_fixture.get_stale_reason()
    bpy.ops.morphnode.solve(node="Morph")
    assert sample_st_map(scene_fixture, (56.5, 30.5)) == pytest.approx((38, 32), abs=0.5)


SUBJECT_MASK = np.zeros((64, 96), np.float32)
SUBJECT_MASK[:, 10:50] = 1
CONTROLS = {
    "stiffness": ({"stiffness": 1.0}, {}, {"stiffness": 1.0}),
    "even pace": ({"even_pace": True}, {}, {"even_pace": True}),
    "masks": (
        {},
        {"Mask A": SUBJECT_MASK, "Mask B": SUBJECT_MASK[:, ::-1]},
        {"mask_a": SUBJECT_MASK, "mask_b": SUBJECT_MASK[:, ::-1]},
    ),
}


@pytest.mark.parametrize(("settings", "inputs", "options"), CONTROLS.values(), ids=CONTROLS)
@pytest.mark.one_blender
def test_a_control_changes_the_frame_as_it_does_in_the_library(
    scene_fixture, library, settings, inputs, options
):
    scene_fixture.add_morph()
    baseline = scene_fixture.render({"Time": 0.3})
    for name, value in settings.items():
        setattr(scene_fixture.settings, name, value)
    changed = scene_fixture.render(inputs)
    error = np.abs(changed - library.solve(scene_fixture.a, scene_fixture.b, **options).frame(0.3)).mean()
    assert error < 1e-3
    assert np.abs(changed - baseline).mean() > 2 * error


def test_separate_style_solves_the_grid_and_never_moves_the_warp(scene_fixture, bpy, reference):
    scene_fixture.add_morph()
    warped = scene_fixture.render({"Time": 0.75}, output="Warped A")
    assert np.allclose(scene_fixture.render({"Separate Style": True, "Style": 0.125}), warped, atol=1e-4)
    assert np.abs(scene_fixture.render(output="Image") - reference.frame(0.75, 0.125)).mean() < 1e-3
    assert sum(image.packed_file.size for image in bpy.data.images if image.packed_file) < 29e6


def test_a_weak_match_gives_a_warning(scene_fixture):
    scene_fixture.add_morph()
    confidence = scene_fixture.render(output="Confidence")[..., 0].mean()
    assert not scene_fixture.settings.warnings
    noise = np.ones_like(scene_fixture.b)
    noise[..., :3] = np.random.default_rng(0).random((64, 96, 3)) ** 3
    assert scene_fixture.render({"B": noise})[..., 0].mean() < confidence
    assert "weak" in scene_fixture.settings.warnings.lower()


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_imported_timing_and_clicks_match_the_library_and_export_unchanged(scene_fixture, bpy, library):
    """B has another shape than the frame, so its pixels are not the canvas's."""
    b = scene_fixture.draw_face((0.5, 0.6), 0.3, (0.2, 0.7, 0.1), size=(80, 90))
    guides = Guides([GuidePair((30, 26), (34, 46), timing=0.8)], [SubjectClick("a", (38, 41), remove=True)])
    write_guides(scene_fixture.directory / "in.json", guides)
    scene_fixture.add_morph(b=b)
    baseline = scene_fixture.render({"Time": 0.3})
    bpy.ops.morphnode.import_guides(filepath=str(scene_fixture.directory / "in.json"))
    error = np.abs(
        scene_fixture.render() - library.solve(scene_fixture.a, b, guides=guides).frame(0.3)
    ).mean()
    assert error < 3e-3 and np.abs(scene_fixture.render() - baseline).mean() > 2 * error
    bpy.ops.morphnode.export_guides(filepath=str(scene_fixture.directory / "out.json"))
    exported, imported = ((scene_fixture.directory / name).read_text() for name in ("out.json", "in.json"))
    assert exported == imported
