"""Guides and subject clicks stay on their features when the canvas changes.

Each image is black with one white dot, whose centroid in Blender's own pixels is the expected position.
"""

import json

import numpy as np
import pytest
from dot_scenes import (
    CANVASES,
    DOTS,
    IMAGE_SIZES,
    add_unsolved_morph,
    draw_dot,
    export_document,
    get_morph,
    locate_dot,
)

from morphnode import GuidePair, Guides, SubjectClick, write_guides
from morphnode.guides.cropping import crop_guides


def import_dot_guides(scene_fixture, dots=DOTS):
    path = scene_fixture.directory / "dots.json"
    clicks = [SubjectClick(side, dots[side]) for side in "ab"]
    write_guides(path, Guides([GuidePair(dots["a"], dots["b"])], clicks))
    scene_fixture.bpy.ops.morphnode.import_guides(filepath=str(path))
    return path


def add_version_3_guides(scene_fixture):
    """Put a pair and two clicks on the dots in the canvas's mask units, as version 3 did, and upgrade."""
    from morphnode.blender.inputs.masks import canvas_to_mask
    from morphnode.blender.upgrade import upgrade_data

    morph = get_morph(scene_fixture)
    inputs = scene_fixture.capture_inputs(frame=morph.solved_frames[0])
    mask = morph.settings.guides = scene_fixture.bpy.data.masks.new("Guides")
    for side in "ab":
        position = canvas_to_mask(locate_dot(getattr(inputs, side)), inputs.size)
        mask.layers.new(name=side.upper()).splines.new().points[0].co = position
        click = mask.morphnode.clicks.add()
        click.side = side
        click.position = position
    morph.settings.canvas = inputs.size
    morph.tree["morphnode_version"] = 3
    upgrade_data()


def assert_guides_are_on_dots(scene_fixture, frame=1, tolerance_pixels=0.15):
    from morphnode.blender.guides.reading import GuideTracks, read_frame_guides

    morph = get_morph(scene_fixture)
    inputs = scene_fixture.capture_inputs(frame=frame)
    guides = read_frame_guides(morph, frame, inputs, GuideTracks.load(morph.tree))
    for side, click in zip("ab", guides.clicks, strict=True):
        expected = pytest.approx(locate_dot(getattr(inputs, side)) * inputs.size, abs=tolerance_pixels)
        assert guides.pairs[0].get_control_points(side)[0] * inputs.size == expected, side
        assert click.point * inputs.size == expected, side


@pytest.mark.parametrize("data_version", [3, 4])
def test_guides_stay_on_their_features_on_every_canvas(scene_fixture, data_version):
    image_b = scene_fixture.add_image_node(draw_dot(IMAGE_SIZES["b"], DOTS["b"]))
    moved_b = scene_fixture.add_node("CompositorNodeTranslate", {0: image_b, "X": -6, "Y": 3}).outputs[0]
    add_unsolved_morph(scene_fixture, draw_dot(IMAGE_SIZES["a"], DOTS["a"]), moved_b)
    scene_fixture.settings.fit = "FIT"
    if data_version == 3:
        add_version_3_guides(scene_fixture)
    else:
        import_dot_guides(scene_fixture)
    for resolution, settings in CANVASES:
        scene_fixture.set_resolution(*resolution)
        for name, value in settings.items():
            setattr(scene_fixture.settings, name, value)
        assert_guides_are_on_dots(scene_fixture)
        (pair,) = export_document(scene_fixture)["points"]
        assert [pair["a"], pair["b"]] == pytest.approx(np.array([DOTS["a"], DOTS["b"]]), abs=0.15)


def test_the_mask_editor_shows_guides_on_their_own_images(scene_fixture):
    add_unsolved_morph(scene_fixture, *(draw_dot(IMAGE_SIZES[side], DOTS[side]) for side in "ab"))
    scene_fixture.set_resolution(64, 64)
    import_dot_guides(scene_fixture)
    mask = scene_fixture.settings.guides
    for side in "ab":
        # Draw a small square round the point with Blender's own rasterizer, at the image's size.
        square = scene_fixture.bpy.data.masks.new("Square")
        spline = square.layers.new().splines.new()
        spline.points.add(3)
        spline.use_cyclic = True
        center = np.array(mask.layers[side.upper()].splines[0].points[0].co)
        for point, corner in zip(spline.points, ((-1, -1), (1, -1), (1, 1), (-1, 1)), strict=True):
            point.co = point.handle_left = point.handle_right = center + np.array(corner) * 0.05
        scene_fixture.connect_output(scene_fixture.add_node("CompositorNodeMask", mask=square).outputs[0])
        scene_fixture.set_resolution(*IMAGE_SIZES[side])
        assert locate_dot(scene_fixture.render()) * IMAGE_SIZES[side] == pytest.approx(DOTS[side], abs=1)


@pytest.mark.parametrize("data_version", [3, 4])
def test_guides_stay_on_a_3d_render_whose_frame_changes_shape(scene_fixture, bpy, data_version):
    scene = scene_fixture.scene
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 8
    scene.cycles.use_denoising = False
    bpy.ops.object.camera_add(location=(0, 0, 6))
    scene.camera = bpy.context.object
    bpy.ops.mesh.primitive_circle_add(radius=0.25, fill_type="NGON", location=(-0.6, 0.5, 0))
    material = bpy.data.materials.new("Emission")
    material.node_tree.nodes["Principled BSDF"].inputs["Emission Strength"].default_value = 1
    bpy.context.object.data.materials.append(material)
    render_layers = scene_fixture.add_node("CompositorNodeRLayers").outputs["Image"]
    add_unsolved_morph(scene_fixture, render_layers, draw_dot(IMAGE_SIZES["b"], DOTS["b"]))
    if data_version == 3:
        add_version_3_guides(scene_fixture)
    else:
        dot_a = locate_dot(scene_fixture.capture_inputs().a) * (96, 64)
        import_dot_guides(scene_fixture, DOTS | {"a": dot_a})
    for resolution in ((64, 64), (54, 96)):
        scene_fixture.set_resolution(*resolution)
        assert_guides_are_on_dots(scene_fixture, tolerance_pixels=0.3)


@pytest.mark.parametrize("data_version", [3, 4])
def test_guides_stay_on_strips_that_are_reframed(scene_fixture, bpy, data_version):
    from morphnode.blender.ui.transition import add_transition

    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    strips = []
    for channel, side in enumerate("ab", 1):
        path = scene_fixture.write_image(draw_dot(IMAGE_SIZES[side], DOTS[side]), f"{side}.exr")
        strip = scene_fixture.scene.sequence_editor_create().strips.new_image(side, str(path), channel, 1)
        strip.right_handle = 5
        strip.select = True
        strips.append(strip)
    strips[1].transform.scale_x = strips[1].transform.scale_y = 0.8
    add_transition(scene_fixture.scene, 4)
    if data_version == 3:
        add_version_3_guides(scene_fixture)
    else:
        import_dot_guides(scene_fixture)
    scene_fixture.set_resolution(70, 70)
    assert_guides_are_on_dots(scene_fixture, tolerance_pixels=0.3)
    transform = strips[1].transform
    transform.scale_x, transform.scale_y = 1.3, 1.1
    transform.offset_x, transform.offset_y = 5, -3
    transform.rotation = 0.4
    if data_version == 4:
        transform.origin = (0.3, 0.6)
        strips[0].use_flip_y = strips[1].use_flip_x = True
        for frame, offset in ((1, 0), (5, 12)):
            strips[0].transform.offset_y = offset
            strips[0].transform.keyframe_insert("offset_y", frame=frame)
    scene_fixture.scene.frame_set(3)
    assert_guides_are_on_dots(scene_fixture, frame=3, tolerance_pixels=0.3)


def test_guides_are_tracked_through_an_animated_transform(scene_fixture, bpy):
    from morphnode.blender.guides.tracking import track_guides
    from morphnode.core.steps import run_steps

    for frame in (1, 2, 3):
        path = scene_fixture.write_image(draw_dot((96, 64), (36 + 2 * frame, 25)), f"dot_{frame}.exr")
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    footage = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=3, frame_offset=0)
    translate = scene_fixture.add_node("CompositorNodeTranslate", {0: footage.outputs[0]})
    for frame in (1, 3):
        translate.inputs["Y"].default_value = 2 * frame
        translate.inputs["Y"].keyframe_insert("default_value", frame=frame)
    add_unsolved_morph(scene_fixture, translate.outputs[0], draw_dot(IMAGE_SIZES["b"], DOTS["b"]))
    import_dot_guides(scene_fixture)
    morph = get_morph(scene_fixture)
    steps = track_guides(morph.handle, range(1, 4), lambda frames: map(scene_fixture.capture_inputs, frames))
    run_steps(steps).store(morph.tree)
    assert_guides_are_on_dots(scene_fixture, frame=3, tolerance_pixels=0.5)
    scene_fixture.set_resolution(64, 64)
    assert_guides_are_on_dots(scene_fixture, frame=3, tolerance_pixels=0.5)


def test_the_solver_gets_only_the_guides_that_fill_has_not_cropped(scene_fixture, bpy):
    from morphnode.blender.guides.reading import read_frame_guides

    add_unsolved_morph(scene_fixture, scene_fixture.a, scene_fixture.b)
    line = [(2, 50), (94, 50)]
    pairs = [GuidePair((2, 10), (4, 10)), GuidePair((46, 20), (50, 20)), GuidePair(line, line, frame=None)]
    path = scene_fixture.directory / "guides.json"
    write_guides(path, Guides(pairs, [SubjectClick("a", (90, 30)), SubjectClick("b", (48, 32))]))
    bpy.ops.morphnode.import_guides(filepath=str(path))
    scene_fixture.set_resolution(16, 64)
    guides = read_frame_guides(get_morph(scene_fixture), 1, scene_fixture.capture_inputs()).as_guides()
    guides = crop_guides(guides)
    point, curve = guides.pairs
    assert point.get_points("a")[0] == pytest.approx((6 / 16, 20 / 64), abs=1e-4)
    assert curve.get_points("b")[[0, -1], 0] == pytest.approx((0, 1), abs=0.03)
    assert [click.side for click in guides.clicks] == ["b"]
    assert export_document(scene_fixture) == json.loads(path.read_text())


def test_a_render_after_a_change_of_shape_honors_the_guide_on_its_feature(scene_fixture, bpy):
    scene_fixture.add_morph()
    path = scene_fixture.directory / "guides.json"
    write_guides(path, Guides([GuidePair((38, 32), (60.5, 34.5))]))
    bpy.ops.morphnode.import_guides(filepath=str(path))
    scene_fixture.set_resolution(64, 64)
    st_map = scene_fixture.render({"Time": 1.0}, output="ST Map A")
    # The ST map addresses the whole image.
    left = round(scene_fixture.settings.crop_b[0] * 96 - 32)
    u, v = st_map[34, 60 - left, :2]
    assert (u * 96, (1 - v) * 64) == pytest.approx((38, 32), abs=0.5)
