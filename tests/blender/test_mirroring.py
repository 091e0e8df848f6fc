"""Mirror B on a node, in a chain and on a transition."""

import numpy as np
import pytest

from morphnode import GuidePair, Guides, write_guides
from morphnode.frame.solution import Solution
from morphnode.media import read_picture

OPEN_FILE = "bpy.ops.wm.open_mainfile(filepath='shot.blend')\n"
CHAIN_KEYFRAMES = (1, 5, 9, 13)


def draw_ramp(height, width, green=0.5):
    """Return (H, W, 4), with a red that rises from left to right."""
    pixels = np.full((height, width, 4), (0, green, 0, 1), np.float32)
    pixels[..., 0] = np.linspace(0.1, 0.9, width)
    return pixels


@pytest.mark.one_blender
def test_the_node_matches_the_library_even_without_the_add_on(scene_fixture, bpy, library):
    """B has another shape than the frame, and an odd border."""
    b = scene_fixture.draw_face((0.45, 0.5), 0.3, (0.2, 0.7, 0.1), size=(85, 64))
    mask_a, mask_b = (np.float32(np.abs(image[..., 2] - 0.3) > 0.1) for image in (scene_fixture.a, b))
    clean_b = draw_ramp(64, 85)
    node = scene_fixture.add_morph(b=b, solution=Solution.create_dissolve())
    scene_fixture.set_inputs(node, {"Mask A": mask_a, "Mask B": mask_b, "Clean B": clean_b})
    settings = scene_fixture.settings
    settings.fit = "FIT"
    settings.exact_masks = settings.mirror_b = True
    bpy.ops.morphnode.solve()
    morph = library.solve(
        scene_fixture.a, b, fit="fit", mirror_b=True, exact_masks=True,
        mask_a=mask_a, mask_b=mask_b, clean_b=clean_b,
    )  # fmt: skip
    assert np.abs(scene_fixture.render({"Time": 1.0})[:, 6:91] - b[:, ::-1]).max() < 1e-4
    scene_fixture.set_inputs(node, {"Time": 0.5})
    scene_fixture.save()
    scene_fixture.run_in_subprocess(f"{OPEN_FILE}render([1])")
    assert (
        np.abs(scene_fixture.read_image(scene_fixture.directory / "1.exr") - morph.frame(0.5)).mean() < 3e-3
    )
    st_map = scene_fixture.render(output="ST Map B")[..., :2]
    assert np.median(np.abs(st_map - morph.passes(0.5)["st_b"][..., :2])) < 0.01


def test_the_st_map_reads_b_as_it_arrives(scene_fixture):
    from morphnode.blender.storage.baked import store_dissolve

    b = scene_fixture.add_image_node(draw_ramp(50, 61))
    moved_b = scene_fixture.add_node("CompositorNodeTranslate", {0: b, "X": -6}).outputs[0]
    node = scene_fixture.add_morph(b=moved_b, solution=Solution.create_dissolve())
    unflipped = {name: scene_fixture.render({"Time": 1.0}, output=name) for name in ("Image", "ST Map B")}
    scene_fixture.settings.mirror_b = True
    store_dissolve(node.node_tree)
    for name, image in unflipped.items():
        assert np.abs(scene_fixture.render(output=name) - image[:, ::-1]).max() < 1e-4, name


@pytest.mark.one_blender
def test_a_change_makes_the_node_out_of_date_and_a_locked_node_keeps_its_pixels(scene_fixture):
    scene_fixture.add_morph()
    settings = scene_fixture.settings
    settings.automatic = False
    settings.mirror_b = True
    assert scene_fixture.get_stale_reason() == "The canvas settings changed."
    assert np.abs(scene_fixture.render({"Time": 1.0}) - scene_fixture.b).max() < 1e-4
    settings.mirror_b = False
    assert not scene_fixture.get_stale_reason()
    settings.automatic = settings.mirror_b = True
    assert np.abs(scene_fixture.render() - scene_fixture.b[:, ::-1]).max() < 1e-4


def test_a_pin_holds_still(scene_fixture, bpy):
    from morphnode.blender.guides.reading import read_frame_guides
    from morphnode.blender.nodes import get_active_morph

    scene_fixture.add_morph(solution=Solution.create_dissolve())
    path = scene_fixture.directory / "pin.json"
    write_guides(path, Guides([GuidePair((24, 16), (24, 16), frame=None)]))
    bpy.ops.morphnode.import_guides(filepath=str(path))
    scene_fixture.settings.mirror_b = True
    (pin,) = read_frame_guides(get_active_morph(bpy.context), 1, scene_fixture.capture_inputs()).pairs
    assert pin.is_pin and pin.get_control_points("b")[0] == pytest.approx((0.25, 0.25), abs=1e-4)


def build_ramp_chain(scene_fixture, transition_count):
    """Return the nodes of a chain of three ramps, whose green is a tenth of their index."""
    from morphnode.blender.ui.chains import Segment, build_chain

    scene_fixture.set_resolution(8, 8)
    sources = [scene_fixture.add_image_node(draw_ramp(8, 8, index / 10)) for index in range(3)]
    segments = [Segment(first, first + 4) for first in CHAIN_KEYFRAMES[:transition_count]]
    chain = build_chain(scene_fixture.scene, sources, segments, (0, 0), [])
    scene_fixture.connect_output(chain.result)
    return chain.morphs


def render_chain_slopes(scene_fixture, frames):
    """Store a dissolve in each node, and return the ramp's slope on `frames`: 1 unflipped, -1 flipped."""
    from morphnode.blender.nodes import find_morph_nodes
    from morphnode.blender.storage.baked import store_dissolve

    for morph in find_morph_nodes(scene_fixture.scene):
        morph.settings.automatic = False
        store_dissolve(morph.tree)
    rows = [scene_fixture.render(frame=frame)[0, :, 0] for frame in frames]
    return pytest.approx([(row[-1] - row[0]) / 0.8 for row in rows], abs=1e-3)


@pytest.mark.one_blender
def test_the_next_node_of_a_loop_starts_on_the_mirrored_image(scene_fixture):
    first, _, last = (node.node_tree.morphnode for node in build_ramp_chain(scene_fixture, 3))
    first.mirror_b = True
    assert render_chain_slopes(scene_fixture, (1, 4, 5, 6, 9, 13)) == [1, -0.5, -1, -0.5, 1, 1]
    first.mirror_b, last.mirror_b = False, True
    assert render_chain_slopes(scene_fixture, (1, 2, 5, 6, 13)) == [-1, -0.5, 1, 1, -1]


@pytest.mark.one_blender
def test_mirroring_moves_with_its_image_when_a_chain_is_rearranged(scene_fixture, bpy):
    first, _ = build_ramp_chain(scene_fixture, 2)
    scene_fixture.tree.nodes.active = first
    first.node_tree.morphnode.mirror_b = True
    bpy.ops.morphnode.move_picture(index=1, to=2)
    assert render_chain_slopes(scene_fixture, (1, 5, 6, 9)) == [1, 1, 0.5, -1]
    bpy.ops.morphnode.remove_picture(index=1)
    assert render_chain_slopes(scene_fixture, (1, 5)) == [1, -1]
    bpy.ops.morphnode.move_picture(index=0, to=1)
    assert render_chain_slopes(scene_fixture, (1, 5)) == [1, -1]


@pytest.mark.one_blender
@pytest.mark.exhaustive
def test_a_transition_flips_its_second_strip_so_that_the_edit_does_not_jump(scene_fixture, bpy, library):
    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    editor = scene_fixture.scene.sequence_editor_create()
    paths = [scene_fixture.write_image(getattr(scene_fixture, name), f"{name}.png") for name in "ab"]
    for start, path in zip((1, 11), paths, strict=True):
        strip = editor.strips.new_image(path.stem, str(path), 1, start)
        strip.right_handle = start + 10
        strip.select = True
    bpy.ops.morphnode.add_transition(length=4)
    node = editor.active_strip.node_group.nodes["Morph"]
    node.node_tree.morphnode.mirror_b = True
    assert scene_fixture.get_stale_reason(node)
    morph = library.solve(*(read_picture(path).pixels for path in paths), mirror_b=True)
    for frame, time in ((11, 0.5), (12, 0.75), (13, 1)):
        assert np.abs(scene_fixture.render(frame=frame) - morph.frame(time)).mean() < 1.5e-3, frame
    editor.strips["b"].use_flip_x = False
    assert not node.node_tree.morphnode.mirror_b
