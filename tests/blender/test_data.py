"""Duplicating, deleting, appending and undoing nodes, and the data that they store."""

import numpy as np
import pytest


@pytest.mark.one_blender
def test_a_duplicate_solves_independently_and_leaves_no_data_when_deleted(scene_fixture, bpy):
    original = scene_fixture.add_morph()
    bpy.ops.morphnode.add_guide()
    bpy.ops.morphnode.solve()
    before = scene_fixture.render()
    counts = len(bpy.data.images), len(bpy.data.node_groups), len(bpy.data.masks)

    source = original.inputs["A"].links[0].from_socket
    copy = scene_fixture.add_node(
        "CompositorNodeGroup", {"A": source, "B": source}, node_tree=original.node_tree
    )
    bpy.ops.morphnode.solve()
    assert copy.node_tree.morphnode.guides != original.node_tree.morphnode.guides
    assert scene_fixture.get_field_image(copy) != scene_fixture.get_field_image(original)
    assert np.array_equal(scene_fixture.render(), before)
    assert not scene_fixture.list_orphans()

    scene_fixture.tree.nodes.remove(copy)
    scene_fixture.save()
    assert (len(bpy.data.images), len(bpy.data.node_groups), len(bpy.data.masks)) == counts
    assert np.array_equal(scene_fixture.render(), before)

    scene_fixture.tree.nodes.remove(original)
    scene_fixture.save()
    assert [tree.name for tree in bpy.data.node_groups] == ["Compositor"]
    assert not [datablock for datablock in (*bpy.data.images, *bpy.data.masks) if "Morph" in datablock.name]


@pytest.mark.one_blender
def test_an_appended_compositor_keeps_its_solution_and_changes_no_other(scene_fixture, bpy):
    scene_fixture.add_morph()
    expected = scene_fixture.render()
    path = scene_fixture.save()
    scene_fixture.set_inputs(scene_fixture.node, {"B": scene_fixture.a})
    local_tree = scene_fixture.tree
    local_render = scene_fixture.render()
    scene_fixture.save("other.blend")
    local_tree.use_fake_user = True
    with bpy.data.libraries.load(str(path)) as (_, loaded):
        loaded.node_groups = ["Compositor"]
    scene_fixture.scene.compositing_node_group = loaded.node_groups[0]
    assert not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.render(), expected)
    scene_fixture.settings.stiffness = 1
    bpy.ops.morphnode.solve()
    scene_fixture.scene.compositing_node_group = local_tree
    assert np.array_equal(scene_fixture.render(), local_render)


def test_a_solve_can_be_undone_and_redone(scene_fixture, bpy):
    scene_fixture.add_morph()
    scene_fixture.settings.automatic = False
    scene_fixture.settings.stiffness = 1.0
    before = scene_fixture.render()
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo_push()
    bpy.ops.morphnode.solve("EXEC_DEFAULT", True)
    after = scene_fixture.render()
    assert np.abs(after - before).max() > 0.01
    bpy.ops.ed.undo()
    assert scene_fixture.get_stale_reason() == "The settings changed."
    assert np.array_equal(scene_fixture.render(), before)
    bpy.ops.ed.redo()
    assert np.array_equal(scene_fixture.render(), after)
    assert not scene_fixture.list_orphans()


def test_a_moved_directory_keeps_its_relative_paths_and_its_solution(scene_fixture, bpy):
    scene_fixture.save("job/shot.blend")
    for name, pixels in {"job/é 50% #1.PNG": scene_fixture.a, "job/{b}.exr": scene_fixture.b}.items():
        scene_fixture.write_image(pixels, name)
    bpy.ops.morphnode.add(image_a="//é 50% #1.PNG", image_b="//{b}.exr")
    expected = scene_fixture.render(frame=20)
    bpy.ops.wm.save_mainfile()
    moved_directory = (scene_fixture.directory / "job").rename(scene_fixture.directory / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved_directory / "shot.blend"))
    assert not scene_fixture.get_stale_reason()
    assert np.array_equal(scene_fixture.render(frame=20), expected)


def test_a_node_from_a_newer_version_is_not_changed(scene_fixture, bpy):
    scene_fixture.add_morph().node_tree["morphnode_version"] += 1
    with pytest.raises(RuntimeError, match="made by a newer morphnode"):
        bpy.ops.morphnode.solve(node="Morph")


def test_packed_maps_store_no_temporary_path(scene_fixture, bpy):
    tree = scene_fixture.tree
    bpy.ops.morphnode.add_node()
    image = scene_fixture.get_field_image(tree.nodes.active)
    assert image.packed_files[0].filepath == image.filepath
    assert image.filepath.startswith("//morph_maps")


@pytest.mark.parametrize(
    "path", ["//a.png", "///a.png", "//\\a.png", "//images/../a.png", "//images\\..\\a.png"]
)
def test_a_relative_path_resolves_beside_the_blend(scene_fixture, path):
    from morphnode.blender.files import resolve_path

    directory = scene_fixture.save().parent
    assert resolve_path(path) == resolve_path("//") / "a.png" == directory / "a.png"


EXR_ROUND_TRIP = """
import numpy as np
from morphnode.blender.storage.pixels import read_exr, to_rec709, write_exr

settings = bpy.context.scene.render.image_settings
settings.file_format = "OPEN_EXR"
settings.color_management = "OVERRIDE"
settings.linear_colorspace_settings.name = "ACES2065-1"
assert bpy.data.colorspace.working_space == "ACEScg"
write_exr(Path("map.exr").absolute(), np.load("map.npy"), half=False)
np.save("read.npy", read_exr(Path("map.exr").absolute()))
np.save("red.npy", to_rec709(np.array([[[0.6131, 0.0702, 0.0206, 1]]], np.float32)))
"""


def test_maps_are_exact_under_an_aces_config_and_an_output_override(scene_fixture, monkeypatch):
    directory = scene_fixture.directory
    pixels = np.random.default_rng(0).normal(size=(4, 5, 4)).astype(np.float32)
    np.save(directory / "map.npy", pixels)
    monkeypatch.setenv("OCIO", "ocio://cg-config-latest")
    scene_fixture.run_in_subprocess(EXR_ROUND_TRIP)
    assert np.array_equal(scene_fixture.read_image(directory / "map.exr")[::-1], pixels)
    assert np.array_equal(np.load(directory / "read.npy"), pixels)
    # The script converts Rec.709 red from its ACEScg values.
    assert np.load(directory / "red.npy")[0, 0] == pytest.approx((1, 0, 0, 1), abs=1e-3)
