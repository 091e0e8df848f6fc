"""From an empty compositor to a playing morph, and automatic solves while the user works."""

import numpy as np
from editor_driver import NODE_EDITOR, EditorDriver, compute_mean_difference


async def test_three_actions_put_a_playing_morph_on_the_screen(window):
    driver = EditorDriver(window)
    await window.switch_workspace("Compositing")
    await window.click_button("new_compositing_node_group", NODE_EDITOR, "HEADER")
    assert "R_LAYERS" in [node.type for node in driver.tree.nodes]

    window.action_count = 0
    await window.choose_from_add_menu(NODE_EDITOR, "morph from")
    await window.browse_to(driver.asset_directory / "pair")
    await window.select_all_files(2)
    await window.confirm_browser()
    assert window.action_count == 3, window.action_count
    midpoint = await driver.read_viewer()
    image_a = driver.read_asset("astronaut")
    image_b = driver.read_asset("cat")
    for image in (image_a, image_b, (image_a + image_b) / 2):
        assert compute_mean_difference(midpoint, image) > 8
    scene = window.scene
    assert scene.view_settings.view_transform == "Standard"
    assert (scene.render.resolution_x, scene.frame_end) == (384, 48)
    assert driver.tree.nodes["Morph"].label == "astronaut \N{RIGHTWARDS ARROW} cat"
    assert len(window.bpy.data.scenes) == 1

    region = window.get_region(NODE_EDITOR)
    space = window.get_area(NODE_EDITOR).spaces.active
    size = 384 * space.backdrop_zoom
    center = np.add((region.x + region.width / 2, region.y + region.height / 2), space.backdrop_offset)

    def compare_backdrop():
        return compute_mean_difference(window.read_screen(*(center - size / 2), size, size), midpoint)

    await window.process_events(3)
    assert compare_backdrop() < 4
    uncovered_width = window.get_region(NODE_EDITOR, "UI").x - region.x
    for node in driver.tree.nodes:
        for corner in (node.location, node.location + node.dimensions.reflect((0, 1))):
            x, y = region.view2d.view_to_region(*corner, clip=False)
            assert 0 <= x < uncovered_width and 0 <= y < region.height, node.name

    await window.hover_area(NODE_EDITOR)
    await window.press_key("SPACE")
    await window.wait_until(lambda: compare_backdrop() > 8)
    assert window.top_window.screen.is_animation_playing
    await window.press_key("SPACE")
    scene.frame_current = 1
    assert abs(await driver.read_viewer() - image_a).max() < 1


async def test_an_edit_starts_a_solve_that_esc_cancels_and_no_button_moves(window):
    driver = EditorDriver(window)
    operators = window.bpy.ops
    await driver.add_morph()
    button_position = await window.find_button("render_sequence", NODE_EDITOR)
    first_frame = await driver.read_viewer()
    fingerprint = driver.settings.solved_from
    driver.settings.stiffness = 1
    await window.wait_until(lambda: driver.is_job_running)
    await window.press_key("ESC")
    await driver.wait_for_polls(3)
    assert driver.settings.solved_from == fingerprint and not driver.is_job_running
    assert driver.tree.nodes["Morph"].label.endswith("(out of date)")
    assert await window.find_button("render_sequence", NODE_EDITOR) == button_position

    window.run_operator(operators.wm.save_as_mainfile, filepath=str(window.output_directory / "shot.blend"))
    window.run_operator(operators.wm.revert_mainfile)
    await driver.wait_for_polls(3)
    assert driver.settings.solved_from == fingerprint and not driver.is_job_running
    driver.settings.stiffness = 0.9
    assert compute_mean_difference(await driver.read_viewer(), first_frame) > 1

    driver.settings.stiffness = 0.1
    await window.wait_until(lambda: driver.is_job_running)
    driver.tree.nodes.remove(driver.tree.nodes["Morph"])
    await window.wait_until(lambda: not driver.is_job_running)
    assert driver.scheduler_state.error == "The Morph node was removed before the work on it was done."
