"""Undo after changes that no undo step has stored, as a timer makes them. tests/window has real timers."""

import numpy as np
import pytest

from morphnode.frame.solution import Solution


def create_solution(offset):
    return Solution.create_dissolve().replace_in_layers(field=np.full((4, 4, 4), offset, np.float32))


@pytest.fixture
def solved_scene(scene_fixture):
    """A solved node and a mesh, with two identical undo steps."""
    bpy = scene_fixture.bpy
    bpy.ops.mesh.primitive_cube_add()
    scene_fixture.add_morph(solution=create_solution(0.1))
    for _ in range(2):
        bpy.ops.ed.undo_push()
    return scene_fixture


def read_field(scene_fixture):
    return np.array(scene_fixture.node.node_tree.nodes["field"].image.pixels)


def solve_without_undo_step(scene_fixture):
    from morphnode.blender.storage.baked import store_solution

    scene_fixture.settings.stiffness = 1
    store_solution(scene_fixture.node.node_tree, create_solution(0.2))


def test_undo_and_redo_restore_the_stored_solution_and_keep_the_preferences(solved_scene):
    bpy = solved_scene.bpy
    stored_field = read_field(solved_scene)
    for operator in (bpy.ops.ed.undo, bpy.ops.ed.redo):
        solve_without_undo_step(solved_scene)
        assert not np.array_equal(read_field(solved_scene), stored_field)
        bpy.context.preferences.is_dirty = False
        operator()
        assert solved_scene.settings.stiffness == 0.5
        assert np.array_equal(read_field(solved_scene), stored_field)
        assert bpy.context.preferences.edit.use_global_undo and not bpy.context.preferences.is_dirty


def test_an_undo_in_edit_mode_does_not_hide_an_unstored_solve(solved_scene):
    bpy = solved_scene.bpy
    stored_field = read_field(solved_scene)
    bpy.ops.object.mode_set(mode="EDIT")
    for _ in range(2):
        bpy.ops.ed.undo_push()
    solve_without_undo_step(solved_scene)
    bpy.ops.ed.undo()
    assert bpy.context.mode == "EDIT_MESH" and solved_scene.settings.stiffness == 1
    for _ in range(2):
        bpy.ops.ed.undo()
    assert solved_scene.settings.stiffness == 0.5
    assert np.array_equal(read_field(solved_scene), stored_field)


def test_undo_stays_incremental_while_the_nodes_are_unchanged(solved_scene):
    bpy = solved_scene.bpy
    bpy.ops.ed.undo()
    bpy.data.objects["Cube"].location.x = 1
    bpy.ops.ed.undo_push()
    mesh_address = bpy.data.meshes["Cube"].as_pointer()
    bpy.ops.ed.undo()
    assert bpy.data.objects["Cube"].location.x == 0
    assert bpy.data.meshes["Cube"].as_pointer() == mesh_address


def test_an_automatic_job_never_replaces_a_locked_solution(solved_scene):
    stored_field = read_field(solved_scene)
    solved_scene.settings.stiffness = 1
    assert not solved_scene.settings.automatic
    solved_scene.bpy.ops.morphnode.auto_solve(nodes=str(solved_scene.node.node_tree.session_uid))
    assert np.array_equal(read_field(solved_scene), stored_field)
