"""The node tree against the library, on synthetic solutions in which every term is large."""

from dataclasses import replace

import numpy as np
import pytest

from morphnode import Morph
from morphnode.core.sampling import get_pixel_grid, resize_image
from morphnode.frame.solution import TIME_SLICES, Layer, LayerRole, MatteMode, Solution
from morphnode.solve.blending.arrival import compute_arrival_map


def create_solution(
    halfway=True, style_count=1, has_border_detail=(1.0, 1.0), time_remap=None, size=160, form="basic"
):
    random = np.random.default_rng(1)
    x, y = get_pixel_grid(size).transpose(2, 0, 1)
    toward_b = np.dstack([0.12 + 0.06 * np.sin(5 * y), 0.08 * np.cos(4 * x + y)])
    field = np.dstack([-toward_b if halfway else -toward_b[::-1] * 0.7, toward_b]).astype(np.float32)
    slices = [
        resize_image(random.uniform(-0.2, 0.2, (4, 4, 4)), 16) for _ in range(TIME_SLICES * style_count)
    ]
    slices[0] = slices[-1] = 0 * slices[0]
    correction = np.array(slices, np.float32).reshape(TIME_SLICES, style_count, 16, 16, 4)
    layer = Layer(field, halfway, get_pixel_grid(8)[..., 1].copy(), correction, halfway, has_border_detail)
    layers = create_layers(layer) if "layers" in form else (layer,)
    return Solution(layers, time_remap, basic_rendering=form == "basic", perceptual="perceptual" in form)


def create_layers(layer):
    """Return a moving background, a subject on a curved path with an arrival map, and a static overlay."""
    points = get_pixel_grid(448)

    def draw_disc(x, y, radius):
        return np.clip((radius - np.linalg.norm((points - (x, y)) * (1.5, 1), axis=-1)) * 200 + 0.5, 0, 1)

    mattes = np.dstack([draw_disc(0.4, 0.5, 0.3), draw_disc(0.567, 0.47, 0.34)]).astype(np.float32)
    field = layer.field + np.float32([0.02, -0.03, 0.02, -0.03])
    arrival_map = compute_arrival_map(mattes, field)
    subject = replace(layer, field=field, role=LayerRole.SUBJECT, mattes=mattes, arrival_map=arrival_map)
    bar = np.dstack([points[..., 1] > 0.9] * 2).astype(np.float32)
    overlay = Layer(
        0 * field,
        True,
        np.ones((1, 1), np.float32),
        role=LayerRole.OVERLAY,
        mattes=bar,
        matte_modes=(MatteMode.PLAIN,) * 2,
        is_static=True,
    )
    background = replace(layer, field=-0.4 * layer.field, correction=None, is_same_content=True)
    return background, subject, overlay


def assert_close(rendered, expected, tolerance=2e-4):
    assert rendered.shape == expected.shape
    assert np.abs(rendered - expected).mean() < tolerance
    # In a pass, a pixel with an alpha of 0.5 may take either layer's value.
    assert (np.abs(rendered - expected).max(axis=-1) > 100 * tolerance).sum() <= 3


SOLUTIONS = {
    "general": {},
    "paper": {"halfway": False, "has_border_detail": (0.0, 1.0)},
    "style grid": {"style_count": TIME_SLICES, "has_border_detail": (0.0, 0.0)},
    "paper style grid": {"halfway": False, "style_count": TIME_SLICES},
    "even pace": {"time_remap": np.linspace(0, 1, 17, dtype=np.float32) ** 2},
    "cubic and perceptual": {"form": "perceptual"},
    "perceptual layers": {"form": "perceptual layers"},
    "linear layers": {"form": "layers", "style_count": TIME_SLICES},
}


@pytest.mark.parametrize("options", SOLUTIONS.values(), ids=SOLUTIONS)
def test_frames_match_the_library(scene_fixture, options):
    solution = create_solution(**options)
    morph = Morph(solution, scene_fixture.a, scene_fixture.b)
    scene_fixture.add_morph(solution=solution)
    assert np.abs(scene_fixture.render({"Time": 0.0}) - scene_fixture.a).max() < 1e-4
    assert np.abs(scene_fixture.render({"Time": 1.0}) - scene_fixture.b).max() < 1e-4
    assert_close(scene_fixture.render({"Time": 0.3}), morph.frame(0.3))
    assert_close(scene_fixture.render({"Separate Style": True, "Style": 0.8}), morph.frame(0.3, 0.8))
    assert_close(scene_fixture.render({"Time": 0.9, "Style": 0.2}), morph.frame(0.9, 0.2))
    attenuated = scene_fixture.render({"Generator": 0.25})
    assert_close(attenuated, morph.frame(0.9, 0.2, generator=0.25))
    assert np.abs(attenuated - morph.frame(0.9, 0.2)).mean() > 2e-3


@pytest.mark.parametrize("halfway", [True, False])
def test_timing_matte_matches_the_library(scene_fixture, halfway):
    solution = create_solution(halfway)
    matte = np.zeros(scene_fixture.a.shape[:2], np.float32)
    matte[:40, :50] = 1
    scene_fixture.add_morph(solution=solution)
    without_matte = scene_fixture.render({"Time": 0.4})
    with_matte = scene_fixture.render({"Matte": matte, "Spread": 0.7})
    assert_close(
        with_matte,
        Morph(solution, scene_fixture.a, scene_fixture.b).with_matte(matte, 0.7).frame(0.4),
        tolerance=1e-3,
    )
    assert np.abs(with_matte - without_matte).mean() > 0.01
    assert np.abs(scene_fixture.render({"Time": 0.0}) - scene_fixture.a).max() < 1e-4
    assert np.abs(scene_fixture.render({"Time": 1.0}) - scene_fixture.b).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "has_matte"), [*((name, True) for name in SOLUTIONS), ("general", False), ("paper", False)]
)
def test_every_output_matches_the_library(scene_fixture, name, has_matte):
    solution = create_solution(**SOLUTIONS[name])
    morph = Morph(solution, scene_fixture.a, scene_fixture.b)
    node = scene_fixture.add_morph(solution=solution)
    scene_fixture.set_inputs(
        node, {"Time": 0.4, "Speed": 0.05, "Separate Style": True, "Style": 0.7, "Generator": 0.8}
    )
    if has_matte:
        timing = np.tile(np.linspace(0.1, 0.9, 96, dtype=np.float32), (64, 1))
        scene_fixture.set_inputs(node, {"Matte": timing, "Spread": 0.3})
        morph = morph.with_matte(timing, 0.3)
    passes = morph.passes(0.4, 0.7, 0.8, step=0.05)
    assert len(passes) == len(node.outputs)
    for socket, (name, expected) in zip(node.outputs, passes.items(), strict=True):
        rendered = scene_fixture.render(output=socket.name)[..., : expected.shape[2]]
        if "st_" in name:  # the library clamps ST maps to the outer pixel centers, for other programs
            rendered[..., :2] = rendered[..., :2].clip((0.5 / 96, 0.5 / 64), (1 - 0.5 / 96, 1 - 0.5 / 64))
        assert_close(rendered, expected, tolerance=1e-3 if name == "motion" else 3e-4)


def test_st_map_reproduces_the_warped_image(scene_fixture):
    node = scene_fixture.add_morph(solution=create_solution())
    for side in "AB":
        expected = scene_fixture.render(output=f"Warped {side}")
        source = node.inputs[side].links[0].from_socket
        extend = {"Extension X": "Extend", "Extension Y": "Extend"}
        warp = scene_fixture.add_node(
            "CompositorNodeMapUV", {0: source, 1: node.outputs[f"ST Map {side}"], **extend}
        )
        scene_fixture.connect_output(warp.outputs[0])
        assert_close(scene_fixture.render(), expected)


def test_confidence_is_not_flipped_vertically(scene_fixture):
    scene_fixture.add_morph(solution=create_solution())
    confidence = scene_fixture.render(output="Confidence")[..., 0]
    assert confidence[8].mean() == pytest.approx(8.5 / 64, abs=0.02)
    assert confidence[56].mean() == pytest.approx(56.5 / 64, abs=0.02)


def test_motion_vectors_blur_along_the_path_by_the_expected_length(scene_fixture):
    dot = np.zeros((64, 96, 4), np.float32)
    dot[..., 3] = 1
    dot[38:44, 22:28] = 1
    displacement = np.array([48, -16])
    field = np.tile(np.r_[-displacement, displacement] / [96, 64, 96, 64], (8, 8, 1)).astype(np.float32)
    solution = Solution.from_field(field)
    node = scene_fixture.add_morph(dot, np.roll(dot, (-16, 48), (0, 1)), solution)
    for frame, time in {1: 0.0, 5: 1.0}.items():
        node.inputs["Time"].default_value = time
        node.inputs["Time"].keyframe_insert("default_value", frame=frame)
    unblurred = scene_fixture.render(frame=3)[..., 0]

    # Time is eased, and fastest on this frame. Speed must have been keyed from it automatically.
    step = (1.5 - 0.5 * 0.5**2) / 4
    vector = scene_fixture.render(output="Vector")[32, 48]
    assert vector == pytest.approx(np.tile([-48, -16], 2) * step, abs=0.3)

    blur = scene_fixture.add_node(
        "CompositorNodeVecBlur", {"Image": node.outputs[0], "Speed": node.outputs["Vector"]}
    )
    scene_fixture.set_inputs(blur, {"Shutter": 1.0, "Samples": 64})
    scene_fixture.connect_output(blur.outputs[0])

    def compute_covariance(image):
        return np.cov(np.mgrid[:64, :96][::-1].reshape(2, -1), aweights=image.clip(0).ravel())

    lengths, axes = np.linalg.eigh(
        compute_covariance(scene_fixture.render()[..., 0]) - compute_covariance(unblurred)
    )
    assert abs(axes[:, 1] @ displacement) / np.linalg.norm(displacement) > 0.98
    assert np.sqrt(12 * lengths[1]) == pytest.approx(np.linalg.norm(displacement) * step, rel=0.35)


@pytest.mark.parametrize("fit", ["fill", "fit", "stretch"])
@pytest.mark.parametrize("size", [(101, 53), (40, 41)])
def test_fit_modes_match_the_library(scene_fixture, fit, size):
    from morphnode.render.plates import Plate

    b = scene_fixture.draw_face((0.5, 0.5), 0.3, (0, 0, 1), size=(128, 128))
    scene_fixture.add_morph(b=b, solution=create_solution())
    scene_fixture.set_resolution(*size)
    scene_fixture.settings.fit = fit.upper()
    for time, image in enumerate((scene_fixture.a, b)):
        assert_close(
            scene_fixture.render({"Time": time}),
            Plate.from_image(image, "", size, fit).pixels,
            tolerance=2e-3,
        )


def test_size_follows_the_percentage_or_image_a(scene_fixture):
    scene_fixture.add_morph(solution=create_solution())
    scene_fixture.scene.render.resolution_percentage = 50
    assert_close(scene_fixture.render({"Time": 0.0}), resize_image(scene_fixture.a, 32, 48), tolerance=2e-3)
    scene_fixture.settings.size = "A"
    assert_close(scene_fixture.render(), scene_fixture.a[16:48, 24:72])


def test_upstream_translation_is_applied_once(scene_fixture):
    moved = scene_fixture.add_node("CompositorNodeTranslate", {"Image": scene_fixture.a, "X": 10, "Y": 4})
    scene_fixture.add_morph(moved.outputs[0], solution=create_solution())
    assert_close(scene_fixture.render({"Time": 0.0})[:-4, 10:], scene_fixture.a[4:, :-10])


def test_time_can_be_linked_or_driven(scene_fixture):
    solution = create_solution()
    node = scene_fixture.add_morph(solution=solution)
    morph = Morph(solution, scene_fixture.a, scene_fixture.b)
    driver = node.inputs["Time"].driver_add("default_value").driver
    driver.expression = "frame / 10"
    assert_close(scene_fixture.render(frame=7), morph.frame(0.7))
    frame = scene_fixture.add_node("CompositorNodeSceneTime").outputs["Frame"]
    time = scene_fixture.add_node("ShaderNodeMath", {0: frame, 1: 20}, operation="DIVIDE").outputs[0]
    assert_close(scene_fixture.render({"Time": time}, frame=8), morph.frame(0.4))


@pytest.mark.parametrize("time_kind", ["keyed", "driven", "linked"])
def test_vector_pass_matches_the_library_for_every_kind_of_time(scene_fixture, time_kind):
    solution = create_solution()
    node = scene_fixture.add_morph(solution=solution)
    scene_fixture.scene.frame_end = 10
    time = node.inputs["Time"]
    if time_kind == "keyed":
        for frame in range(11):
            time.default_value = (frame / 10) ** 2
            time.keyframe_insert("default_value", frame=frame)
    elif time_kind == "driven":
        time.driver_add("default_value").driver.expression = "pow(frame / 10, 2)"
    else:
        frame = scene_fixture.add_node("CompositorNodeSceneTime").outputs["Frame"]
        tenths = scene_fixture.add_node("ShaderNodeMath", {0: frame, 1: 10}, operation="DIVIDE").outputs[0]
        square = scene_fixture.add_node("ShaderNodeMath", {0: tenths, 1: 2}, operation="POWER")
        scene_fixture.set_inputs(node, {"Time": square.outputs[0]})
    expected = Morph(solution, scene_fixture.a, scene_fixture.b).render_stacked_passes(
        0.36, None, 1, 0.25, 0.49
    )[..., 18:22]
    assert_close(scene_fixture.render(frame=6, output="Vector"), expected, tolerance=2e-3)


@pytest.mark.parametrize("percentage", [100, 50])
@pytest.mark.parametrize("size", ["RENDER", "A"])
def test_cropped_region_matches_the_full_frame_with_and_without_the_add_on(scene_fixture, percentage, size):
    scene_fixture.add_morph(solution=create_solution())
    render = scene_fixture.scene.render
    scene_fixture.settings.size = size
    render.resolution_percentage = percentage
    full_frame = scene_fixture.render()[::-1]
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_x, render.border_min_y, render.border_max_y = 0.26, 0.81, 0.1, 0.62
    rows, columns = (np.s_[6:39], np.s_[24:77]) if percentage == 100 else (np.s_[3:19], np.s_[12:38])
    assert_close(scene_fixture.render(), full_frame[rows, columns][::-1])
    scene_fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); render([1])", scene_fixture.save()
    )
    assert_close(scene_fixture.read_image(scene_fixture.directory / "1.exr"), full_frame[rows, columns][::-1])


def test_render_layers_keep_their_position_in_a_cropped_region(scene_fixture, bpy):
    scene = scene_fixture.scene
    render = scene.render
    render.engine = "CYCLES"
    render.film_transparent = True
    scene.cycles.samples = 4
    scene.cycles.use_denoising = False
    bpy.ops.object.camera_add(location=(0, 0, 12))
    scene.camera = bpy.context.object
    bpy.ops.mesh.primitive_uv_sphere_add()
    scene_fixture.add_morph(
        scene_fixture.add_node("CompositorNodeRLayers").outputs["Image"], solution=create_solution()
    )
    full_frame = scene_fixture.render()[::-1]
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_x, render.border_min_y, render.border_max_y = 0.26, 0.81, 0.1, 0.9
    assert np.abs(scene_fixture.render() - full_frame[6:57, 24:77][::-1]).mean() < 3e-3


@pytest.mark.one_blender
def test_subject_is_complete_for_any_bounding_box(scene_fixture):
    """The images are noise, so an offset of one pixel in a box or a cubic tap is visible."""
    from morphnode.blender.storage.baked import store_solution

    a, b = np.random.default_rng(2).uniform(0.1, 1, (2, 63, 95, 4)).astype(np.float32)
    a[..., 3] = b[..., 3] = 1
    scene_fixture.set_resolution(95, 63)
    solution = create_solution(form="perceptual layers")
    background, subject, _ = solution.layers
    background = replace(background, field=0 * background.field, is_static=True)
    node = scene_fixture.add_morph(a, b, Solution.create_dissolve())
    corners, small_regions, empty = np.zeros((3, 448, 448, 2), np.float32)
    corners[:150, :100, 0] = corners[300:, 330:, 1] = 1
    small_regions[200:260, 100:160] = small_regions[20:22, 400:402] = 1
    for mattes in (corners, small_regions, empty):
        solution = replace(solution, layers=(background, replace(subject, mattes=mattes)))
        store_solution(node.node_tree, solution)
        assert np.abs(scene_fixture.render({"Time": 0.4}) - Morph(solution, a, b).frame(0.4)).max() < 1e-3
