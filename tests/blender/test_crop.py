"""Each side's crop in the node: its pixels, the automatic crop, chains and stored nodes."""

from dataclasses import replace

import numpy as np
import pytest
from crop_images import HEAD_BOX, make_coordinate_image, make_square_cutout, make_upright_portrait

from morphnode import GuidePair, Guides, Placement, write_guides
from morphnode.frame.solution import Solution
from morphnode.render.plates import Plate

CANVAS_SIZE = (96, 64)
SQUARE_AREA = 16 * 16


@pytest.fixture
def capture_log(monkeypatch):
    """The output names of each scratch render that captures a node's inputs."""
    from morphnode.blender.inputs.scratch_output import ScratchScene

    log = []
    render_outputs = ScratchScene.render_outputs

    def record_outputs(scratch, outputs, frames):
        log.append(set(outputs))
        return render_outputs(scratch, outputs, frames)

    monkeypatch.setattr(ScratchScene, "render_outputs", record_outputs)
    return log


@pytest.fixture
def dissolving_solver(solver, monkeypatch):
    """Keep the real crop, and replace the solve of a still pair with a dissolve."""
    from morphnode.solve.diagnostics import DiagnosedSolution, SolveDiagnostics, StrategyName

    def solve_stepwise(*_):
        yield 1.0
        diagnostics = SolveDiagnostics(StrategyName.WHOLE_IMAGE, "")
        return DiagnosedSolution(layers=Solution.create_dissolve().layers, diagnostics=diagnostics)

    monkeypatch.setattr(solver, "solve_stepwise", solve_stepwise)


def build_cutout_chain(scene_fixture, tops):
    """Return an unsolved chain of tall cutouts on a 32x32 canvas, and its sources."""
    from morphnode.blender.ui.chains import Segment, build_chain

    scene_fixture.set_resolution(32, 32)
    sources = [scene_fixture.add_image_node(make_square_cutout(top)) for top in tops]
    segments = [Segment(1 + 4 * index, 5 + 4 * index) for index in range(len(tops) - 1)]
    chain = build_chain(scene_fixture.scene, sources, segments, (0, 0), [])
    scene_fixture.connect_output(chain.result)
    return chain, sources


@pytest.mark.parametrize(
    ("placement", "is_mirrored"),
    [(Placement((0.9, 0.1)), False), (Placement((0.4, 0.95), zoom=1.1, roll=0.4, gain=(2, 1, 0.5)), True)],
)
def test_the_node_and_its_capture_place_an_image_as_the_library_does(scene_fixture, placement, is_mirrored):
    from morphnode.blender.storage.baked import load_solution, store_solution

    b = make_coordinate_image(150, 260)
    solution = replace(Solution.create_dissolve(), placements=(Placement((0.5, 0.5)), placement))
    node = scene_fixture.add_morph(b=b, solution=solution)
    scene_fixture.settings.mirror_b = is_mirrored
    store_solution(node.node_tree, solution)
    assert load_solution(node.node_tree, 1).placements == solution.placements
    plate = Plate.from_image(b, "B", CANVAS_SIZE, placement=placement)
    expected = plate.with_mirroring(is_mirrored).pixels
    assert np.abs(scene_fixture.render({"Time": 1.0}) - expected).max() < 4e-3
    st_map = scene_fixture.render(output="ST Map B")
    source_points = expected[..., :2] / placement.gain[:2]
    assert np.abs(np.dstack([st_map[..., 0], 1 - st_map[..., 1]]) - source_points).max() < 4e-3
    inputs = scene_fixture.capture_inputs(placements={"B": placement})
    assert np.abs(inputs.b - expected).max() < 4e-3
    assert np.allclose(inputs.get_mapping("B").to_source, plate.to_source, atol=1e-5)

    # Another fit has no crop, and takes effect without a solve.
    scene_fixture.settings.fit = "FIT"
    fitted = Plate.from_image(b, "B", CANVAS_SIZE, "fit", placement=Placement(gain=placement.gain))
    assert (
        np.abs(scene_fixture.render(output="Image") - fitted.with_mirroring(is_mirrored).pixels).max() < 0.02
    )


@pytest.mark.one_blender
def test_an_upright_b_keeps_its_head_without_the_add_on(scene_fixture, dissolving_solver, capture_log):
    portrait = make_upright_portrait()
    scene_fixture.add_morph(b=portrait)
    settings = scene_fixture.settings
    assert settings.auto_crop_b and not scene_fixture.get_stale_reason()
    plate = Plate.from_image(portrait, "B", CANVAS_SIZE, placement=Placement(settings.crop_b[:]))
    assert np.abs(plate.to_canvas(HEAD_BOX) - 0.5).max() <= 0.5
    assert [names & {"A", "B"} for names in capture_log] == [{"A", "B"}, {"B"}, {"B"}]

    # A later solve keeps the crop, and does not look for the subject again.
    capture_log.clear()
    scene_fixture.bpy.ops.morphnode.solve(node="Morph")
    assert len(capture_log) == 1
    scene_fixture.set_inputs(scene_fixture.node, {"Time": 1.0})
    scene_fixture.save()
    scene_fixture.run_in_subprocess('bpy.ops.wm.open_mainfile(filepath="shot.blend")\nrender([1])')
    assert np.abs(scene_fixture.read_image(scene_fixture.directory / "1.exr") - plate.pixels).mean() < 5e-3


@pytest.mark.one_blender
def test_images_of_the_canvas_shape_and_translated_images_are_captured_once(
    scene_fixture, dissolving_solver, capture_log
):
    b = scene_fixture.add_image_node(make_square_cutout(4))
    scene_fixture.add_morph(b=scene_fixture.add_node("CompositorNodeTranslate", {0: b, "Y": -9}).outputs[0])
    assert len(capture_log) == 1 and scene_fixture.settings.crop_b[:] == (0.5, 0.5)


@pytest.mark.one_blender
@pytest.mark.parametrize("data_version", [3, 4])
def test_guides_stay_on_their_features_when_the_crop_moves(scene_fixture, bpy, data_version):
    from morphnode.blender.guides.reading import read_frame_guides
    from morphnode.blender.guides.space import record_reference_canvas
    from morphnode.blender.nodes import get_active_morph

    scene_fixture.add_morph(b=make_coordinate_image(48, 100), solution=Solution.create_dissolve())
    morph = get_active_morph(bpy.context)
    if data_version == 3:
        morph.settings.guides = bpy.data.masks.new("Guides")
        record_reference_canvas(morph, CANVAS_SIZE, "FILL", CANVAS_SIZE)
    write_guides(scene_fixture.directory / "guides.json", Guides([GuidePair((40, 30), (20, 22))]))
    morph.settings.crop_b = (0.5, 0.7)
    bpy.ops.morphnode.import_guides(filepath=str(scene_fixture.directory / "guides.json"))
    for placement in (Placement((0.5, 0.2)), Placement((0.4, 0.25), zoom=1.5, roll=-0.3)):
        inputs = scene_fixture.capture_inputs(placements={"B": placement})
        (pair,) = read_frame_guides(morph, 1, inputs).pairs
        x, y = (pair.get_control_points("b")[0] * CANVAS_SIZE).astype(int)
        assert inputs.b[y, x, :2] * (48, 100) == pytest.approx((20, 22), abs=0.4)


@pytest.mark.one_blender
def test_moving_a_crop_turns_the_automatic_crop_off_and_a_locked_node_keeps_its_pixels(
    scene_fixture, dissolving_solver
):
    build_cutout_chain(scene_fixture, (4, 76))
    scene_fixture.bpy.ops.morphnode.solve()
    settings = scene_fixture.settings
    solved = scene_fixture.render(frame=5)
    assert solved[..., 3].sum() == pytest.approx(SQUARE_AREA)
    settings.automatic = False
    settings.crop_b = (0.5, 0)
    assert settings.auto_crop_a and not settings.auto_crop_b
    assert scene_fixture.get_stale_reason() == "The canvas settings changed."
    assert np.array_equal(scene_fixture.render(), solved)
    settings.automatic = True
    assert not scene_fixture.render().any()
    settings.auto_crop_b = True
    assert np.array_equal(scene_fixture.render(), solved)


@pytest.mark.one_blender
def test_an_image_has_one_crop_throughout_its_chain(scene_fixture, dissolving_solver):
    from morphnode.blender.sync.placements import get_placement
    from morphnode.blender.ui.chains import rebuild_chain

    chain, sources = build_cutout_chain(scene_fixture, (4, 76, 40))
    first, second = (node.node_tree.morphnode for node in chain.morphs)
    # Only the first node has a mask, which names another subject.
    scene_fixture.set_inputs(chain.morphs[0], {"Mask B": make_square_cutout(10)[..., 3]})
    for node in chain.morphs:
        scene_fixture.bpy.ops.morphnode.solve(node=node.name)
    assert first.crop_b[:] == second.crop_a[:] and first.crop_b[1] < 0.3

    second.crop_a = (0.5, 0.75)
    assert first.crop_b[:] == (0.5, 0.75) and not first.auto_crop_b
    rebuilt = rebuild_chain(scene_fixture.scene, chain, [sources[1], sources[2], sources[0]])
    centers = [[get_placement(node, side).center for side in "ab"] for node in rebuilt.morphs]
    assert centers == [[(0.5, 0.75), None], [None, None]]


@pytest.mark.one_blender
def test_a_node_from_before_the_setting_keeps_its_centered_crop_and_gives_it_to_a_new_neighbor(
    scene_fixture, dissolving_solver
):
    from morphnode.blender.sync.placements import update_chain_placements

    chain, _ = build_cutout_chain(scene_fixture, (4, 76, 4))
    new, stored = (node.node_tree.morphnode for node in chain.morphs)
    stored.property_unset("placement_a")
    stored.property_unset("placement_b")
    update_chain_placements(scene_fixture.tree)
    scene_fixture.bpy.ops.morphnode.solve()
    assert stored.crop_a[:] == stored.crop_b[:] == new.crop_b[:] == (0.5, 0.5)
    assert new.crop_a[1] < 0.3


@pytest.mark.one_blender
@pytest.mark.exhaustive
@pytest.mark.parametrize("is_solved_by_render", [False, True])
def test_footage_has_one_crop_that_holds_the_subject_on_every_frame(scene_fixture, bpy, is_solved_by_render):
    scene_fixture.set_resolution(32, 32)
    for number, top in enumerate((14, 4), 1):
        path = scene_fixture.write_image(make_square_cutout(top), f"clip_{number}.exr")
    image = bpy.data.images.load(str(path))
    image.source = "SEQUENCE"
    clip = scene_fixture.add_node("CompositorNodeImage", image=image, frame_duration=2, frame_offset=0)
    scene_fixture.scene.frame_end = 2
    scene_fixture.add_morph(make_square_cutout(8, size=(32, 32)), clip.outputs[0], Solution.create_dissolve())
    scene_fixture.settings.automatic = True
    if not is_solved_by_render:
        bpy.ops.morphnode.solve()
    alphas = [scene_fixture.render({"Time": 1.0}, frame=frame)[..., 3] for frame in (1, 2)]
    assert [alpha.sum() for alpha in alphas] == pytest.approx([SQUARE_AREA] * 2)
    assert np.allclose(alphas[0][10:], alphas[1][:-10], atol=1e-4)


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_the_gain_applies_in_rec709_in_any_working_space(scene_fixture, bpy):
    bpy.ops.wm.set_working_color_space(working_space="ACEScg")
    image = scene_fixture.add_image_node(scene_fixture.a)
    scene_fixture.add_morph(image, image, Solution.create_dissolve())
    original = scene_fixture.capture_inputs().b
    gained = scene_fixture.capture_inputs(placements={"B": Placement(gain=(2, 1, 0.5))}).b
    assert np.abs(gained - original * (2, 1, 0.5, 1)).max() < 2e-3
