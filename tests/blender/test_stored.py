"""Files that released versions saved. Nothing under stored/ is ever rewritten."""

import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import morphnode
from morphnode import GuidePair, Guides, write_guides

STORED_DIRECTORY = Path(__file__).parent / "stored"
# Some of the renders are stored as half floats, whose rounding error below 1 is 2**-12.
MAX_PIXEL_ERROR = 3e-4


class StoredScene(NamedTuple):
    """A scene of a stored .blend.

    render_pattern: the name of a frame's render beside the .blend, with {} for the frame.
    saved_with: the version of Blender. An older one cannot open the file.
    is_portable: False where a newer Blender solves the node again, because its fingerprint lists the
        properties of a strip or a 3D scene, and each version has other ones.
    """

    blend_path: str
    render_pattern: str
    frames: tuple[int, ...]
    scene_name: str = "Scene"
    saved_with: tuple[int, int] = (5, 0)
    is_portable: bool = True


STORED_SCENES = {
    "1": StoredScene("version_1.blend", "version_1_{}.exr", (2, 4)),
    "1 range": StoredScene("version_1_range/shot.blend", "frame_{}.exr", (1, 2, 3)),
    "1 chain": StoredScene("version_1_chain/shot.blend", "frame_{}.exr", (6, 11, 16)),
    "2": StoredScene("version_2.blend", "version_2_{}.exr", (2,)),
    "3": StoredScene("version_3.blend", "version_3_{}.exr", (2, 3)),
    "3 chain": StoredScene("version_3_shot/shot.blend", "chain_{}.exr", (3, 7), "Chain", (5, 2)),
    "3 render layers": StoredScene(
        "version_3_shot/shot.blend", "render_layers_{}.exr", (1,), "Render Layers", (5, 2), is_portable=False
    ),
    "3 transition": StoredScene(
        "version_3_shot/shot.blend", "edit_{}.exr", (11,), "Edit", (5, 2), is_portable=False
    ),
    "4 chain": StoredScene("version_4_shot/shot.blend", "chain_{}.exr", (3, 7), "Chain", (5, 2)),
    "4 render layers": StoredScene(
        "version_4_shot/shot.blend", "render_layers_{}.exr", (1,), "Render Layers", (5, 2), is_portable=False
    ),
}
# These act on the Morph editor, which needs a window: tests/window/test_stored.py runs them.
EDITOR_OPERATORS = {
    "confirm_edit", "toggle_region", "clear_subject_edits",
    "clear_corrections", "delete_pair", "enlarge_pane", "leave_editor", "mute_pair", "pan", "place", "play",
    "discard_double_click", "hover", "scrub", "set_option", "tool_key", "view_all", "zoom",
}  # fmt: skip
# By operator, the error with which it refuses a node that is no part of a keyframed chain.
REFUSALS = {
    "add_pictures": "cannot be retimed",
    "move_picture": "cannot be retimed",
    "remove_picture": "cannot be retimed|at least two",
    "render_sequence": "A transition renders with its edit",
    "reset_timing": "cannot be retimed",
    "stabilize_chain": "are for stills|are for a chain",
}


def copy_stored_scene(scene_fixture, name):
    """Return the path of a copy of the .blend, so that no test can write beside the original."""
    stored_scene = STORED_SCENES[name]
    if scene_fixture.bpy.app.version < stored_scene.saved_with:
        pytest.skip("A newer Blender saved this file")
    source = STORED_DIRECTORY / stored_scene.blend_path
    directory = scene_fixture.directory / "stored"
    if source.parent == STORED_DIRECTORY:
        directory.mkdir(exist_ok=True)
        return Path(shutil.copy(source, directory))
    return shutil.copytree(source.parent, directory, dirs_exist_ok=True) / source.name


def open_stored_scene(scene_fixture, name):
    bpy = scene_fixture.bpy
    bpy.ops.wm.open_mainfile(filepath=str(copy_stored_scene(scene_fixture, name)))
    bpy.context.window_manager.windows[0].scene = bpy.data.scenes[STORED_SCENES[name].scene_name]


def list_morphs(scene_fixture):
    from morphnode.blender.nodes import find_morph_nodes

    return find_morph_nodes(scene_fixture.scene)


def assert_renders_stored_frames(scene_fixture, name):
    """Assert too that every node is up to date, and that none is solved again."""
    stored_scene = STORED_SCENES[name]
    morphs = list_morphs(scene_fixture)
    field_uids = [scene_fixture.get_field_image(morph.node).session_uid for morph in morphs]
    for morph in morphs:
        morph.settings.automatic = True
    for frame in stored_scene.frames:
        path = (STORED_DIRECTORY / stored_scene.blend_path).with_name(
            stored_scene.render_pattern.format(frame)
        )
        error = np.abs(scene_fixture.render(frame=frame) - scene_fixture.read_image(path)).max()
        assert error < MAX_PIXEL_ERROR, frame
    assert [scene_fixture.get_stale_reason(morph.node) for morph in morphs] == [""] * len(morphs)
    assert [scene_fixture.get_field_image(morph.node).session_uid for morph in morphs] == field_uids


def export_document(scene_fixture):
    path = scene_fixture.directory / "exported.json"
    scene_fixture.bpy.ops.morphnode.export_guides(node="Morph", filepath=str(path))
    return json.loads(path.read_text())


def test_every_stored_file_is_listed():
    paths = {path.relative_to(STORED_DIRECTORY).as_posix() for path in STORED_DIRECTORY.rglob("*.blend")}
    assert paths == {stored_scene.blend_path for stored_scene in STORED_SCENES.values()}


@pytest.mark.parametrize("name", STORED_SCENES)
def test_a_stored_scene_renders_its_frames_with_no_new_solve(scene_fixture, bpy, name):
    if not STORED_SCENES[name].is_portable and bpy.app.version[:2] != STORED_SCENES[name].saved_with:
        pytest.skip("Only the Blender that saved this scene finds it up to date")
    open_stored_scene(scene_fixture, name)
    assert_renders_stored_frames(scene_fixture, name)


@pytest.mark.parametrize("name", ["1", "1 chain", "3"])
@pytest.mark.parametrize("route", ["append", "link", "enable later", "save again"])
def test_old_data_is_upgraded_however_it_arrives(scene_fixture, bpy, name, route):
    path = str(copy_stored_scene(scene_fixture, name))
    if route == "enable later":
        morphnode.unregister()
        bpy.ops.wm.open_mainfile(filepath=path)
        morphnode.register()
    elif route == "save again":
        bpy.ops.wm.open_mainfile(filepath=path)
        bpy.ops.wm.save_mainfile()
        bpy.ops.wm.open_mainfile(filepath=path)
    else:
        with bpy.data.libraries.load(path, link=route == "link") as (available, loaded):
            loaded.scenes = available.scenes
        bpy.context.window_manager.windows[0].scene = loaded.scenes[0]
    document = export_document(scene_fixture)
    assert {morph.tree["morphnode_version"] for morph in list_morphs(scene_fixture)} == {4}
    assert "Clean A" in scene_fixture.node.inputs
    assert_renders_stored_frames(scene_fixture, name)
    scene_fixture.set_resolution(40, 90)
    assert export_document(scene_fixture) == document


@pytest.mark.one_blender
@pytest.mark.parametrize(
    "name",
    [
        name if name in ("1", "1 chain", "3 transition") else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in STORED_SCENES
    ],
)
def test_every_operator_works_on_a_stored_scene(scene_fixture, bpy, name):
    directory = scene_fixture.directory
    image_paths = [
        str(scene_fixture.write_image(getattr(scene_fixture, side), f"{side}.png")) for side in "ab"
    ]
    write_guides(directory / "guides.json", Guides([GuidePair((20, 16), (24, 15))]))
    frame = STORED_SCENES[name].frames[0]
    node = {"node": "Morph"}
    arguments_by_operator = {
        "add": {"image_a": image_paths[0], "image_b": image_paths[1]},
        "add_blend": {"directory": str(directory), "files": [{"name": "a.png"}, {"name": "b.png"}]},
        "add_guide": node,
        "add_node": {},
        "add_pictures": node | {"directory": str(directory), "files": [{"name": "a.png"}]},
        "add_transition": {"length": 2},
        "auto_solve": {},
        "edit": node,
        "export_guides": node | {"filepath": str(directory / "exported.json")},
        "import_guides": node | {"filepath": str(directory / "guides.json")},
        "move_picture": node | {"index": 0, "to": 1},
        "remove_picture": node | {"index": 0},
        "render": {},
        "render_sequence": node | {"directory": str(directory), "frame_start": frame, "frame_end": frame},
        "reset_timing": node,
        "solve": node,
        "solve_range": node | {"frame_start": frame, "frame_end": frame + 1},
        "stabilize_chain": node | {"match_color": True},
    }
    assert set(dir(bpy.ops.morphnode)) == arguments_by_operator.keys() | EDITOR_OPERATORS
    for operator_name, arguments in arguments_by_operator.items():
        if operator_name == "add_transition" and bpy.app.version < (5, 2):
            continue
        if operator_name in ("add_blend", "stabilize_chain") and name in ("1", "1 chain"):
            continue  # These are slow, so they run on the scenes that are marked exhaustive.
        open_stored_scene(scene_fixture, name)  # Or an earlier operator's solve would replace the old data.
        prepare_operator(scene_fixture, operator_name, arguments, image_paths)
        try:
            result = getattr(bpy.ops.morphnode, operator_name)(**arguments)
        except RuntimeError as error:
            is_refusal = operator_name in REFUSALS and re.search(REFUSALS[operator_name], str(error))
            if "chain" in name or not is_refusal:
                raise
        else:
            # Without a window, `edit` stops after it has validated the node.
            assert result == {"CANCELLED" if operator_name == "edit" else "FINISHED"}, operator_name


def prepare_operator(scene_fixture, operator_name, arguments, image_paths):
    from morphnode.blender.compositors import ensure_active_tree

    scene = scene_fixture.scene
    if operator_name == "add_node":
        ensure_active_tree(scene)
    elif operator_name in ("auto_solve", "solve", "solve_range", "stabilize_chain"):
        # These settings make the node stale, and its solve quick.
        morph = list_morphs(scene_fixture)[0]
        morph.settings.layers = "ONE"
        morph.settings.stiffness = 0.75
        morph.settings.follow = False
        if operator_name == "auto_solve":
            arguments["nodes"] = str(morph.tree_uid)
    elif operator_name == "add_transition":
        strips = scene.sequence_editor_create().strips
        for strip in strips:
            strip.select = False
        for index, path in enumerate(image_paths):
            strip = strips.new_image("Still", path, 1, 100 + 2 * index)
            strip.right_handle = strip.left_handle + 2
            strip.select = True


def test_a_version_1_node_keeps_its_settings_and_can_be_solved_again(scene_fixture, bpy):
    """It was solved with an older bundled model, so a new solve is only similar."""
    open_stored_scene(scene_fixture, "1")
    assert (scene_fixture.settings.stiffness, len(scene_fixture.settings.guides.layers)) == (0.25, 2)
    bpy.ops.morphnode.solve(node="Morph")
    expected = scene_fixture.read_image(STORED_DIRECTORY / "version_1_2.exr")
    assert np.abs(scene_fixture.render(frame=2) - expected).mean() < 0.03
    assert "Subject" in scene_fixture.node.outputs


@pytest.mark.parametrize(("name", "roles"), [("1", ["base"]), ("2", ["base", "subject"])])
def test_a_solution_without_stored_flags_loads_with_its_layers(scene_fixture, name, roles):
    from morphnode.blender.storage.baked import load_solution

    open_stored_scene(scene_fixture, name)
    solution = load_solution(scene_fixture.node.node_tree, 1)
    assert [layer.role for layer in solution.layers] == roles
    assert scene_fixture.settings.layer_count == len(roles)
    assert (solution.basic_rendering, solution.perceptual) == (name == "1", name == "2")


def test_a_version_3_node_keeps_its_pair_properties_and_tracks(scene_fixture):
    from morphnode.blender.guides.reading import GuideTracks, read_frame_guides

    open_stored_scene(scene_fixture, "3")
    properties = scene_fixture.settings.guides.morphnode
    pairs = [(pair.number, pair.timing, pair.muted) for pair in properties.pairs]
    assert pairs == [(1, 0.5, False), (2, 0, True)]
    assert len(properties.clicks) == len(properties.pairs[0].corrections) == 1
    (morph,) = list_morphs(scene_fixture)
    guides = read_frame_guides(morph, 2, scene_fixture.capture_inputs(frame=2), GuideTracks.load(morph.tree))
    positions = [pair.get_control_points(side)[0] for pair in guides.pairs for side in "ab"]
    # As version 0.3 read them.
    expected = [(0.367018, 0.420266), (0.4859, 0.383029), (0.516206, 0.419892), (0.656299, 0.383969)]
    assert np.array(positions) == pytest.approx(np.array(expected), abs=1e-6)
    assert guides.clicks[0].point == pytest.approx((0.57, 0.5), abs=1e-6)


@pytest.mark.parametrize("settings", [{"fit": "FILL"}, {"fit": "FIT"}, {"fit": "STRETCH"}, {"size": "A"}])
@pytest.mark.parametrize("scene_name", ["3 chain", "4 chain"])
def test_stored_guides_keep_their_pixels_on_another_canvas(scene_fixture, scene_name, settings):
    """B has another shape than the canvas. These positions were imported before the file was saved."""
    open_stored_scene(scene_fixture, scene_name)
    scene_fixture.set_resolution(64, 64)
    for name, value in settings.items():
        setattr(scene_fixture.settings, name, value)
    document = export_document(scene_fixture)
    assert document["points"] == [{"a": [30, 26], "b": [30, 42], "timing": 0.5}]
    assert document["curves"] == [{"a": [[30, 42], [38, 46], [46, 42]], "b": [[30, 60], [40, 65], [50, 60]]}]
    assert document["subject"] == [{"a": [38, 34]}, {"b": [40, 50]}]


@pytest.mark.one_blender
def test_a_version_1_node_solves_from_render_layers(scene_fixture, bpy):
    open_stored_scene(scene_fixture, "1")
    scene = scene_fixture.scene
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.cycles.use_denoising = False
    scene.world = bpy.data.worlds.new("World")
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0.1, 0.2, 0.4, 1)
    bpy.ops.object.camera_add()
    scene.camera = bpy.context.object
    scene_fixture.set_inputs(
        scene_fixture.node, {"A": scene_fixture.add_node("CompositorNodeRLayers").outputs[0]}
    )
    bpy.ops.morphnode.solve(node="Morph")
    assert not scene_fixture.get_stale_reason()
    assert np.abs(scene_fixture.render(frame=1) - (0.1, 0.2, 0.4, 1)).max() < 1e-3


def test_an_old_node_downstream_of_an_upgraded_chain_stays_up_to_date(scene_fixture, bpy):
    from morphnode.blender.invalidation.record import MODEL_SETTING_KEY, compute_node_fingerprint
    from morphnode.blender.upgrade import upgrade_data

    morphnode.unregister()  # So that the file opens without an upgrade.
    open_stored_scene(scene_fixture, "1 chain")
    morphnode.register()
    chain_output = scene_fixture.tree.nodes["Group Output"].inputs[0].links[0].from_socket
    inputs = {"A": chain_output, "B": scene_fixture.b}
    node = scene_fixture.add_node(
        "CompositorNodeGroup", inputs, node_tree=scene_fixture.node.node_tree.copy()
    )
    (morph,) = (morph for morph in list_morphs(scene_fixture) if morph.node == node)

    def compute_parts():
        return compute_node_fingerprint(morph, morph.solved_frames, is_legacy=True).parts

    old_parts = compute_parts()
    morph.settings.solved_from = json.dumps(old_parts | {MODEL_SETTING_KEY: ""})
    upgrade_data()
    assert compute_parts() != old_parts
    assert not scene_fixture.get_stale_reason(node)
    scene_fixture.set_inputs(node, {"B": scene_fixture.a})
    assert scene_fixture.get_stale_reason(node) == "The inputs changed."
