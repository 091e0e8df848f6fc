"""The Morph Blend entry of the Add menu, and the node's automatic solves."""

from editor_driver import NODE_EDITOR, EditorDriver, compute_mean_difference


async def test_the_add_menu_blends_files_and_an_undo_restores_the_solution(window):
    driver = EditorDriver(window)
    await window.switch_workspace("Compositing")
    await window.click_button("new_compositing_node_group", NODE_EDITOR, "HEADER")
    await window.choose_from_add_menu(NODE_EDITOR, "morph blend")
    await window.browse_to(driver.asset_directory / "pair")
    await window.select_all_files(2)
    await window.confirm_browser()
    blend = await driver.read_viewer()
    images = [driver.read_asset(name) for name in ("astronaut", "cat")]
    for image in (*images, sum(images) / 2):
        assert compute_mean_difference(blend, image) > 8
    await window.find_button("morphnode.solve", NODE_EDITOR)

    fingerprint = driver.settings.solved_from
    driver.tree.nodes["Morph Blend"].inputs["Weight A"].default_value = 0
    await driver.wait_for_polls(3)
    assert abs(await driver.read_viewer() - images[1]).max() < 1
    assert driver.settings.solved_from == fingerprint

    driver.tree.nodes["Morph Blend"].inputs["Weight A"].default_value = 1
    driver.push_undo_step()
    driver.settings.stiffness = 1
    driver.push_undo_step()
    assert compute_mean_difference(await driver.read_viewer(), blend) > 1
    window.run_operator(window.bpy.ops.ed.undo)
    assert compute_mean_difference(await driver.read_viewer(), blend) < 0.1
    assert driver.settings.solved_from == fingerprint
