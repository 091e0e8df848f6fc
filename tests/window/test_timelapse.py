"""Align and Match Color, in the file browser of Morph From Files and in the sidebar."""

from editor_driver import NODE_EDITOR, EditorDriver, compute_mean_difference


async def read_end_difference(driver):
    """Return the mean difference of the shot's first and last frame, in 8-bit levels."""
    scene = driver.window.scene
    frames = []
    for frame in (scene.frame_start, scene.frame_end):
        scene.frame_current = frame
        frames.append(await driver.read_viewer())
    return compute_mean_difference(*frames)


async def test_the_browser_aligns_a_chain_and_the_sidebar_matches_its_color(window):
    driver = EditorDriver(window)
    await window.switch_workspace("Compositing")
    await window.click_button("new_compositing_node_group", NODE_EDITOR, "HEADER")
    await window.choose_from_add_menu(NODE_EDITOR, "morph from")
    await window.browse_to(driver.asset_directory / "days")
    window.get_area("FILE_BROWSER").spaces.active.active_operator.align = True
    await window.select_all_files(2)
    await window.confirm_browser()
    await window.wait_until(lambda: driver.is_job_running)
    aligned_difference = await read_end_difference(driver)
    assert aligned_difference > 15

    await window.click_button("match_color=True", NODE_EDITOR, x_fraction=0.7)
    assert await read_end_difference(driver) < 3
    assert not driver.scheduler_state.error
