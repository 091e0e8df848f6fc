"""The Morph Blend node. Most tests replace the networks by known warps, which the library renders too."""

import numpy as np
import pytest

from morphnode.core.sampling import get_pixel_grid
from morphnode.frame.weighted_blend import BlendSolution
from morphnode.render.blend import Blend
from morphnode.render.plates import Plate
from morphnode.solve.groupwise import fit_warp

NODE_NAME = "Morph Blend"
FACES = (
    ((0.6, 0.5), 0.3, (0.8, 0.2, 0.1)),
    ((0.85, 0.47), 0.34, (0.2, 0.7, 0.1)),
    ((0.7, 0.56), 0.26, (0.7, 0.7, 0.2)),
)


def create_known_solution(count):
    """Each warp has its own shift, rotation, scale and wave."""
    grid = get_pixel_grid(160)
    warps = []
    for index in range(count):
        similarity = np.array([[1 + 0.1 * index, 0.3 * (index - 1)], [0.15 * (1 - index), 1 + 0.1 * index]])
        points = 0.5 + (grid - 0.5) @ similarity + 0.04 * np.sin(5 * grid[..., ::-1] + 2 * index)
        warps.append(fit_warp(points.astype(np.float32), np.ones_like(grid[..., :1]), 1.5))
    return BlendSolution(tuple(warps), tuple(index != 1 for index in range(count)), 1.5)


class BlendFixture:
    """Three faces in files. `solved_images` holds the images of each solve that `stub_solver` replaced."""

    def __init__(self, scene_fixture, monkeypatch):
        self.scene_fixture = scene_fixture
        self.images = [scene_fixture.draw_face(*face) for face in FACES]
        self.solved_images = []
        self._monkeypatch = monkeypatch

    @property
    def node(self):
        return self.scene_fixture.tree.nodes[NODE_NAME]

    def stub_solver(self):
        def solve_blend(_solver, read_image, names, _settings):
            self.solved_images.append([read_image(index) for index in range(len(names))])
            yield 1.0
            return create_known_solution(len(names))

        self._monkeypatch.setattr("morphnode.blender.jobs.blend_solving.solve_blend_stepwise", solve_blend)

    def add_node(self):
        fixture = self.scene_fixture
        paths = [fixture.write_image(image, f"face {index}x.exr") for index, image in enumerate(self.images)]
        files = [{"name": path.name} for path in paths]
        fixture.bpy.ops.morphnode.add_blend(directory=str(fixture.directory), files=files)

    def set_weights(self, weights, keyframe=None):
        for name, weight in zip("ABCDEFGH", weights, strict=False):
            socket = self.node.inputs[f"Weight {name}"]
            socket.default_value = weight
            if keyframe is not None:
                socket.keyframe_insert("default_value", frame=keyframe)

    def render(self, weights):
        self.set_weights(weights)
        return self.scene_fixture.render()

    def render_expected(self, weights):
        plates = [Plate.from_image(image, "The image") for image in self.images]
        return Blend(create_known_solution(len(plates)), plates.__getitem__, plates[0].size).render_frame(
            weights
        )


@pytest.fixture
def unstubbed(scene_fixture, monkeypatch):
    return BlendFixture(scene_fixture, monkeypatch)


@pytest.fixture
def blend(unstubbed):
    unstubbed.stub_solver()
    unstubbed.add_node()
    return unstubbed


def test_the_node_renders_the_librarys_frame_for_any_weights_with_one_solve(blend):
    for weights in ((1, 1, 2), (0, 3, 1)):
        assert np.abs(blend.render(weights) - blend.render_expected(weights)).max() < 1e-3
    assert np.array_equal(blend.render((0, 0, 0.3)), blend.images[2])
    assert np.abs(blend.render((2, -1, 1)) - blend.render_expected((2, 0, 1))).max() < 1e-3
    for weights in ((0, 0, 0), (-1, -2, 0)):
        assert np.abs(blend.render(weights) - blend.render_expected((1, 1, 1))).max() < 1e-3
    assert len(blend.solved_images) == 1
    assert not blend.scene_fixture.list_orphans()


def test_a_saved_file_renders_keyframed_weights_without_the_addon(blend):
    fixture = blend.scene_fixture
    blend.set_weights((1, 0, 0), keyframe=1)
    blend.set_weights((1, 1, 2), keyframe=5)
    assert not fixture.get_stale_reason(blend.node)
    fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1])\nrender([1, 5])", fixture.save()
    )
    first, last = (fixture.read_image(fixture.directory / f"{frame}.exr") for frame in (1, 5))
    assert np.array_equal(first, blend.images[0])
    assert np.abs(last - blend.render_expected((1, 1, 2))).max() < 1e-3


def test_a_render_solves_again_after_an_input_is_added_changed_or_removed(blend):
    fixture = blend.scene_fixture
    added_image = fixture.draw_face((0.5, 0.4), 0.2, (0.1, 0.1, 0.9))
    fixture.set_inputs(blend.node, {"H": added_image})
    assert fixture.get_stale_reason(blend.node) == "The inputs changed."
    blend.images.append(added_image)
    assert np.abs(fixture.render() - blend.render_expected((1, 1, 1, 1))).max() < 1e-3

    fixture.write_image(added_image[::-1], "face 1x.exr")
    fixture.tree.links.remove(blend.node.inputs["C"].links[0])
    fixture.render()
    assert len(blend.solved_images) == 3
    expected_images = [blend.images[0], added_image[::-1], added_image]
    assert np.abs(np.subtract(blend.solved_images[-1], expected_images)).max() < 1e-5


@pytest.mark.exhaustive
def test_moving_inputs_fail_the_render_until_they_are_allowed(blend, capfd):
    fixture = blend.scene_fixture
    translate = fixture.add_node("CompositorNodeTranslate", {"Image": blend.images[2]})
    for frame in (1, 20):
        translate.inputs["X"].default_value = frame
        translate.inputs["X"].keyframe_insert("default_value", frame=frame)
    fixture.set_inputs(blend.node, {"C": translate.outputs[0]})
    with pytest.raises(RuntimeError, match="The inputs of Morph Blend move"):
        fixture.render()
    assert "The inputs of Morph Blend move" in capfd.readouterr().err
    blend.node.node_tree.morphnode.allow_moving_inputs = True
    fixture.render()
    assert len(blend.solved_images) == 2


@pytest.mark.exhaustive
def test_the_panel_explains_invalid_weights_and_the_editor_refuses_the_node(blend):
    from morphnode.blender.nodes import require_node
    from morphnode.blender.ui.blend_panel import describe_invalid_weights

    bpy = blend.scene_fixture.bpy
    messages = {
        (1, 0, 0): "",
        (1, -0.2, 0): "Weight B is negative, so it counts as 0.",
        (0, -1, 0): "No weight is above 0, so all inputs count equally.",
    }
    for weights, message in messages.items():
        blend.set_weights(weights)
        assert describe_invalid_weights(require_node(bpy.context, NODE_NAME)) == message
    with pytest.raises(RuntimeError, match="This operation needs a Morph node"):
        bpy.ops.morphnode.edit(node=NODE_NAME)


@pytest.mark.exhaustive
def test_a_cropped_render_region_is_that_part_of_the_frame(blend):
    render = blend.scene_fixture.scene.render
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_y = 0.25, 0.5
    assert np.abs(blend.render((1, 1, 2)) - blend.render_expected((1, 1, 2))[32:, 24:]).max() < 1e-3


@pytest.mark.exhaustive
def test_an_edit_of_a_3d_scene_upstream_is_solved_before_a_render(blend):
    fixture = blend.scene_fixture
    scene, data = fixture.scene, fixture.bpy.data
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.cycles.use_denoising = False
    scene.camera = data.objects.new("Camera", data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.world = data.worlds.new("World")
    fixture.set_inputs(blend.node, {"D": fixture.add_node("CompositorNodeRLayers").outputs["Image"]})
    for level, expected_solve_count in ((0.2, 2), (0.2, 2), (0.8, 3)):
        scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (level, level, level, 1)
        fixture.render()
        assert len(blend.solved_images) == expected_solve_count
        assert blend.solved_images[-1][3][..., :3] == pytest.approx(level, abs=1e-3)


@pytest.mark.exhaustive
def test_eight_inputs_with_alpha_and_a_nan_render_as_in_the_library(unstubbed):
    draw_face = unstubbed.scene_fixture.draw_face
    unstubbed.images = [
        draw_face((0.5 + index / 20, 0.5), 0.3, (index / 8, 0.5, 2), clear=True) for index in range(8)
    ]
    unstubbed.images[5][30, 70, 1] = np.nan
    unstubbed.stub_solver()
    unstubbed.add_node()
    weights = (1, 2, 3, 0, 1, 2, 3, 1)
    assert np.abs(unstubbed.render(weights) - unstubbed.render_expected(weights)).max() < 2e-3


@pytest.mark.parametrize("count", [1, 9])
def test_a_wrong_number_of_files_is_refused_before_anything_changes(unstubbed, count):
    unstubbed.images = unstubbed.images[:1] * count
    with pytest.raises(RuntimeError, match=f"A blend takes from 2 to 8 images, not {count}."):
        unstubbed.add_node()
    data = unstubbed.scene_fixture.bpy.data
    assert not (data.node_groups or data.images)


@pytest.mark.exhaustive
def test_a_solve_crops_and_aligns_as_the_library_does(unstubbed, library):
    upright_face = unstubbed.scene_fixture.draw_face((0.2, 0.18), 0.11, (0.7, 0.7, 0.2), size=(96, 240))
    unstubbed.images[2] = upright_face
    unstubbed.add_node()
    expected = library.solve_blend(unstubbed.images)
    # The whole face is in the frame, although a centered crop would miss it.
    cropped = unstubbed.render((0, 0, 1))
    assert (cropped[..., 0] > 0.5).sum() == pytest.approx((upright_face[..., 0] > 0.5).sum(), rel=0.05)
    assert np.abs(unstubbed.render((1, 1, 2)) - expected.render_frame((1, 1, 2))).mean() < 2e-3
