"""A chain's timing in the file browser and in the sidebar, and Extrapolate in the Morph editor."""

import shutil

from editor_driver import NODE_EDITOR, EditorDriver, compute_mean_difference
from input_simulator import import_addon_module


async def hover_setting(window, name):
    """Move the pointer to the sidebar's field for the node's setting `name`."""
    area, region = window.get_area(NODE_EDITOR), window.get_region(NODE_EDITOR, "UI")
    for y in range(region.y + region.height - 30, region.y, -14):
        await window.move_pointer((region.x + region.width * 0.6, y))
        await window.process_events(1)
        with window.bpy.context.temp_override(window=window.top_window, area=area, region=region):
            if window.bpy.ops.ui.copy_data_path_button.poll():
                window.bpy.ops.ui.copy_data_path_button()
                if window.bpy.context.window_manager.clipboard.endswith(name):
                    return
    raise AssertionError(f"the sidebar has no field for {name}")


async def scroll_sidebar(window, wheel_event):
    region = window.get_region(NODE_EDITOR, "UI")
    await window.move_pointer((region.x + 12, region.y + region.height / 2))
    for _ in range(6):
        await window.send_event(wheel_event)
    await window.process_events()


async def paste_setting(window, name, text):
    await hover_setting(window, name)
    window.bpy.context.window_manager.clipboard = text
    await window.press_key("V", ctrl=True)
    await window.process_events()


async def test_the_panel_retimes_a_chain_and_the_editor_shows_its_overshoot(window):
    driver = EditorDriver(window)

    def get_curves():
        get_keyframe_curve = import_addon_module("blender.nodes").get_keyframe_curve
        return [get_keyframe_curve(morph.node.inputs["Time"]) for morph in driver.morphs]

    def get_spans():
        return sorted(tuple(curve.range()) for curve in get_curves())

    directory = shutil.copytree(driver.asset_directory / "pair", window.output_directory / "chain")
    await window.switch_workspace("Compositing")
    await window.click_button("new_compositing_node_group", NODE_EDITOR, "HEADER")
    await window.choose_from_add_menu(NODE_EDITOR, "morph from")
    await window.browse_to(directory)
    operator = window.get_area("FILE_BROWSER").spaces.active.active_operator
    operator.hold, operator.loop = 12, True
    await window.select_all_files(2)
    await window.confirm_browser()
    await driver.wait_until_solved()
    await scroll_sidebar(window, "WHEELDOWNMOUSE")
    assert (get_spans(), window.scene.frame_end) == ([(13, 60), (72, 119)], 118)

    await paste_setting(window, "frames", "11")
    assert (get_spans(), window.scene.frame_end) == ([(13, 23), (35, 45)], 44)
    await hover_setting(window, "easing")
    for _ in range(5):
        await window.send_event("WHEELDOWNMOUSE", ctrl=True)
        await window.process_events()
    assert [morph.settings.easing for morph in driver.morphs] == ["ELASTIC"] * 2, driver.settings.easing
    assert all(morph.settings.extrapolate for morph in driver.morphs)

    second_curve = max(get_curves(), key=lambda curve: curve.range()[0])
    second_curve.keyframe_points[1].co.x = 50
    driver.push_undo_step()
    await paste_setting(window, "hold", "2")
    assert get_spans() == [(3, 13), (15, 30)]
    await window.click_button("reset_timing", NODE_EDITOR)
    assert get_spans() == [(3, 13), (15, 25)]
    await window.press_key("Z", ctrl=True)
    await window.process_events()
    assert get_spans() == [(3, 13), (15, 30)]

    window.scene.frame_current = 5
    overshoot = await driver.read_viewer()
    assert compute_mean_difference(overshoot, driver.read_asset("cat")) > 5
    await scroll_sidebar(window, "WHEELUPMOUSE")
    await driver.open_editor()
    assert abs(driver.editor.morph_time - 1.125) < 1e-4, driver.editor.morph_time
    assert driver.compare_pane("result", overshoot) < 3
