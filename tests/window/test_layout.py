"""What the window shows where: the editor's panes, a transition's panel, and its failure in the timeline."""

import shutil
from pathlib import Path

import numpy as np
from editor_driver import IMAGE_EDITOR, NODE_EDITOR, EditorDriver
from input_simulator import import_addon_module

SEQUENCER = "SEQUENCE_EDITOR"


async def test_a_double_click_space_tab_and_undo_do_nothing_unexpected_in_the_editor(window):
    driver = EditorDriver(window)

    def queue_click(position):
        """Blender draws the new layout, and then handles these events before any timer's."""
        x, y = (round(coordinate) for coordinate in position)
        for event in (("MOUSEMOVE", "NOTHING"), ("LEFTMOUSE", "PRESS"), ("LEFTMOUSE", "RELEASE")):
            window.top_window.event_simulate(*event, x=x + 1, y=y)

    await driver.add_morph()
    await driver.open_editor()
    play_position = await window.find_button("morphnode.play", IMAGE_EDITOR, "HEADER")
    await driver.close_editor()
    await window.move_pointer(play_position)
    window.run_operator(window.bpy.ops.morphnode.edit, NODE_EDITOR)
    queue_click(play_position)
    await driver.wait_for_preview()
    assert not driver.editor.is_playing
    await window.wait_until(lambda: not window.top_window.modal_operators)
    await window.click(play_position)
    await window.process_events()
    assert driver.editor.is_playing
    await window.press_key("SPACE")  # with the pointer still over the header
    assert not (driver.editor.is_playing or window.top_window.screen.is_animation_playing)

    source_width = driver.get_pane("a").image_box.width
    assert driver.get_pane("result").image_box.width > 1.5 * source_width
    await driver.press_key("TAB")
    assert driver.get_pane("a").image_box.width > 1.3 * source_width
    assert driver.compare_pane("b", driver.read_asset("cat")) < 3
    await driver.press_key("TAB")

    await driver.scrub_to(0.75)
    await driver.press_key("ONE")
    await driver.click_in_pane("a", (0.5, 0.5))
    await driver.press_key("Z", ctrl=True)
    assert (len(driver.editor.pairs), driver.editor.playhead) == (0, 0.75), "an undo must keep the playhead"
    await driver.close_editor()


async def test_a_failed_transition_shows_in_the_timeline_and_its_panel_comes_first(window):
    driver = EditorDriver(window)
    scene = window.scene
    scene.render.resolution_x = scene.render.resolution_y = 192

    def count_failure_pixels():
        region = window.get_region(SEQUENCER)
        pixels = window.read_screen(region.x, region.y, region.width, region.height)
        color = 255 * np.array(import_addon_module("blender.editor.strip_badges").FAILURE_COLOR)
        return (np.abs(pixels - color).max(axis=-1) < 12).sum()

    window.top_window.workspace.sequencer_scene = scene
    window.get_area("VIEW_3D").ui_type = SEQUENCER
    for start_frame, name in ((1, "astronaut"), (21, "cat")):
        path = Path(shutil.copy(driver.asset_directory / f"{name}.png", window.output_directory))
        strip = scene.sequence_editor_create().strips.new_image(name, str(path), 1, start_frame)
        strip.right_handle = start_frame + 20
        strip.select = True
    await window.process_events(4)
    await window.choose_from_add_menu(SEQUENCER, "morph")
    await driver.wait_until_solved()
    window.get_area("PROPERTIES").spaces.active.context = "STRIP"
    await window.process_events(4)
    assert count_failure_pixels() == 0
    region = window.get_region("PROPERTIES")
    _, button_y = await window.find_button("morphnode.edit", "PROPERTIES", "WINDOW")
    assert region.y + region.height - button_y < 200

    moved_path = path.rename(path.with_stem("moved"))
    await driver.wait_for_polls(2)
    await window.process_events(3)
    assert count_failure_pixels() > 2000
    moved_path.rename(path)
    await driver.wait_for_polls(2)
    await driver.wait_until_solved()
    await window.process_events(3)
    assert count_failure_pixels() == 0
