"""The settings and sockets of a morph with several layers."""

import av
import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

MASK = np.pad(np.ones((44, 44), np.float32), ((10, 10), (16, 36)))


def test_subject_output_matches_the_library_and_packed_maps_stay_small(scene_fixture, bpy, reference):
    scene_fixture.add_morph()
    assert scene_fixture.settings.layer_count == 2
    matte = scene_fixture.render({"Time": 0.5}, output="Subject")[..., :1]
    assert np.abs(matte - reference.passes(0.5)["matte"]).mean() < 1e-3 and 0.1 < matte.mean() < 0.4
    assert 0 < sum(image.packed_file.size for image in bpy.data.images if image.packed_file) < 10e6


@pytest.mark.parametrize(
    ("setting", "value", "option"), [("layers", "ONE", {"layers": 1}), ("mix", "LINEAR", {"mix": "linear"})]
)
@pytest.mark.one_blender
def test_setting_invalidates_the_node_and_matches_the_library(
    scene_fixture, library, reference, setting, value, option
):
    scene_fixture.add_morph()
    setattr(scene_fixture.settings, setting, value)
    assert scene_fixture.get_stale_reason() == "The settings changed."
    frame = scene_fixture.render({"Time": 0.5})
    assert np.abs(frame - library.solve(scene_fixture.a, scene_fixture.b, **option).frame(0.5)).mean() < 3e-4
    assert np.abs(frame - reference.frame(0.5)).mean() > 6e-4


def test_exact_masks_and_clean_plates_are_read_at_full_size(scene_fixture, library):
    masks = (MASK, np.roll(MASK, 16, axis=1))
    clean = np.tile(np.float32([1, 0, 1, 1]), (64, 96, 1))
    node = scene_fixture.add_morph()
    scene_fixture.settings.exact_masks = True
    scene_fixture.set_inputs(node, {"Mask A": masks[0], "Mask B": masks[1], "Clean A": clean, "Time": 0.4})
    options = {"mask_a": masks[0], "mask_b": masks[1], "exact_masks": True}
    with_plate, without_plate = (
        library.solve(scene_fixture.a, scene_fixture.b, **options, clean_a=clean_plate).frame(0.4)
        for clean_plate in (clean, None)
    )
    assert (
        np.abs(scene_fixture.render() - with_plate).mean()
        < 1e-3
        < np.abs(with_plate - without_plate).mean() / 3
    )
    assert np.abs(scene_fixture.render({"Time": 0.0}, output="Subject")[..., 0] - MASK).max() < 1e-3


def test_new_guide_takes_its_correspondence_from_its_layer(scene_fixture, bpy):
    from morphnode.blender.inputs.masks import mask_to_canvas

    scene_fixture.add_morph()
    for location in ((0.4, 0.5), (0.05, 0.9)):
        bpy.ops.morphnode.add_guide(location=location)
    correspondences = np.array(
        [spline.points[0].co for spline in scene_fixture.settings.guides.layers["B"].splines]
    )
    np.testing.assert_allclose(
        mask_to_canvas(correspondences, (96, 64)), [(0.567, 0.47), (0.05, 0.1)], atol=0.02
    )


@pytest.mark.exhaustive
def test_on_demand_solve_of_a_stale_range_matches_solve_range(scene_fixture, bpy):
    for number in (1, 2):
        path = scene_fixture.write_image(
            scene_fixture.draw_face((0.5 + number / 20, 0.5), 0.3, (0.8, 0.2, 0.1)), f"a_{number}.exr"
        )
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    source = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=2, frame_offset=0)
    scene_fixture.add_morph(source.outputs[0])
    scene_fixture.save()
    scene_fixture.settings.frame_start, scene_fixture.settings.frame_end = 1, 2
    on_demand = scene_fixture.render(frame=2)
    bpy.ops.morphnode.solve()
    assert scene_fixture.settings.layer_count == 2
    assert np.abs(scene_fixture.render(frame=2) - on_demand).max() < 1e-4
    next(scene_fixture.directory.rglob("mattes_1_00002.exr")).unlink()
    assert "mattes_1_00002.exr is missing" in scene_fixture.get_stale_reason()


@pytest.mark.parametrize("kind", ["sequence", "movie", "keys", "static sequence"])
@pytest.mark.one_blender
def test_mattes_of_one_frame_are_not_used_on_moving_footage(scene_fixture, bpy, kind):
    from morphnode.blender.invalidation.state import select_solve_frames
    from morphnode.blender.nodes import get_active_morph
    from morphnode.frame.solution import Solution

    is_moving = kind != "static sequence"
    frames = [
        scene_fixture.draw_face((0.55 + is_moving * n / 20, 0.5), 0.3, (0.8, 0.2, 0.1)) for n in range(3)
    ]
    bpy.context.scene.frame_end = 3
    if kind == "keys":
        source = scene_fixture.add_node("CompositorNodeTranslate")
        scene_fixture.set_inputs(source, {"Image": frames[0]})
        for frame, source.inputs["X"].default_value in ((1, 0), (3, 9)):
            source.inputs["X"].keyframe_insert("default_value", frame=frame)
    else:
        path, *_ = (scene_fixture.write_image(frame, f"a_{n}.png") for n, frame in enumerate(frames, 1))
        if kind == "movie":
            path = path.with_name("a.mp4")
            with av.open(str(path), "w") as movie:
                stream = movie.add_stream("libx264", 24, width=96, height=64)
                for still in sorted(scene_fixture.directory.glob("a_*.png")):
                    movie.mux(stream.encode(av.VideoFrame.from_image(Image.open(still))))
                movie.mux(stream.encode())
        image = bpy.data.images.load(str(path))
        image.source = "MOVIE" if kind == "movie" else "SEQUENCE"
        source = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=3, frame_offset=0)
    scene_fixture.add_morph(source.outputs[0], solution=Solution.create_dissolve())
    assert len(select_solve_frames(get_active_morph(bpy.context))) == (3 if is_moving else 1)
    scene_fixture.settings.follow = False
    bpy.ops.morphnode.solve()
    assert scene_fixture.settings.layer_count == (1 if is_moving else 2)
    scene_fixture.settings.layers = "TWO"
    bpy.ops.morphnode.solve()
    assert scene_fixture.settings.layer_count == 2


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_disjoint_cutouts_each_get_a_layer(scene_fixture, library):
    a, b = (
        scene_fixture.draw_face((0.3, y), 0.18, (0.8, 0.2, 0.1), clear=True)
        + scene_fixture.draw_face((1.2, 1 - y), 0.18, (0.1, 0.2, 0.8), clear=True)
        for y in (0.3, 0.7)
    )
    scene_fixture.add_morph(a, b)
    assert scene_fixture.settings.layer_count == 3
    assert np.abs(scene_fixture.render({"Time": 0.4}) - library.solve(a, b).frame(0.4)).mean() < 1e-3


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_two_photographs_add_about_10_megabytes_with_separate_style(scene_fixture, bpy):
    paths = [scene_fixture.directory / f"{name}.png" for name in ("chelsea", "astronaut")]
    for path in paths:
        ImageOps.fit(Image.fromarray(getattr(data, path.stem)()), (960, 540)).save(path)

    def measure_saved_size():
        bpy.ops.wm.save_as_mainfile(filepath=str(scene_fixture.directory / "shot.blend"), compress=False)
        return (scene_fixture.directory / "shot.blend").stat().st_size

    size_without_morph = measure_saved_size()
    bpy.ops.morphnode.add(image_a=str(paths[0]), image_b=str(paths[1]))
    node = scene_fixture.tree.nodes["Morph"]
    node.inputs["Separate Style"].default_value = True
    node.node_tree.morphnode.layers = "TWO"
    bpy.ops.morphnode.solve()
    assert node.node_tree.morphnode.layer_count == 2
    # The size varies with Blender's version, and with the length of the temporary directory's path.
    assert measure_saved_size() - size_without_morph == pytest.approx(10e6, rel=0.1)
