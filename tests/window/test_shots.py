"""Chains, footage, Render Layers and the Sequencer's transition."""

import numpy as np
from editor_driver import (
    ASTRONAUT_LANDMARKS,
    CAT_LANDMARKS,
    IMAGE_EDITOR,
    NODE_EDITOR,
    EditorDriver,
    compute_mean_difference,
    is_close,
)
from input_simulator import import_addon_module

SEQUENCER = "SEQUENCE_EDITOR"
ASTRONAUT_EYE = ASTRONAUT_LANDMARKS[0]
CAT_EYE = CAT_LANDMARKS[0]


async def test_a_chain_is_reordered_from_its_panel_and_keeps_its_guides(window):
    driver = EditorDriver(window)
    bpy = window.bpy

    def read_guides_by_first_image():
        return {morph.node.label.split()[0]: driver.read_guides(morph) for morph in driver.morphs}

    await driver.add_morph("photographer", "astronaut", "cat")
    await driver.open_editor()
    await window.click_button("morphnode.edit", IMAGE_EDITOR, "HEADER")
    await driver.wait_for_preview()
    assert driver.compare_pane("b", driver.read_asset("cat")) < 3
    await driver.add_point_pair(ASTRONAUT_EYE, CAT_EYE)
    await driver.close_editor()
    guides = read_guides_by_first_image()
    assert guides["photographer"] == []
    assert is_close(guides["astronaut"], [[ASTRONAUT_EYE, CAT_EYE]])

    await driver.wait_until_solved()  # the buttons are disabled while a job runs
    await window.click_button("index=2, to=1", NODE_EDITOR, x_fraction=0.675)
    window.scene.frame_current = 5
    assert compute_mean_difference(await driver.read_viewer(), driver.read_asset("cat")) < 0.5
    assert is_close(read_guides_by_first_image()["cat"], [[CAT_EYE, ASTRONAUT_EYE]])

    await window.click_button("render_sequence", NODE_EDITOR)
    await window.press_key("ESC")
    directory = window.output_directory
    window.run_operator(bpy.ops.morphnode.render_sequence, directory=str(directory), file_format="MP4")
    assert bpy.data.movieclips.load(str(directory / "morph.mp4")).frame_duration == 9


async def test_the_editor_plays_footage_and_a_guide_tracks_it_and_takes_a_keyframe(window):
    driver = EditorDriver(window)

    def get_displayed_guide():
        return driver.editor.pairs[0].get_control_points("a")[0]

    await driver.add_morph(frame_end=6)
    image_node = driver.tree.nodes["Morph"].inputs["A"].links[0].from_node
    image_node.image = window.bpy.data.images.load(str(driver.asset_directory / "pan" / "pan_1.png"))
    image_node.image.source = "SEQUENCE"
    image_node.frame_duration = 6
    image_node.frame_offset = 0
    driver.settings.layers = "ONE"
    await driver.wait_until_solved()
    assert driver.morphs[0].solved_frames == range(1, 7)
    await driver.open_editor()
    await driver.scrub_to(0)
    assert driver.compare_pane("a", driver.read_asset("pan/pan_1")) < 2
    await driver.add_point_pair(ASTRONAUT_EYE, CAT_EYE)
    await driver.wait_for_preview()
    await driver.wait_until_solved()
    await driver.scrub_to(1)
    assert driver.compare_pane("a", driver.read_asset("pan/pan_6")) < 2
    tracked_eye = np.subtract(ASTRONAUT_EYE, (30 / 384, 0))
    assert is_close(get_displayed_guide(), tracked_eye, 0.006)

    await driver.drag_in_pane("a", [tracked_eye, tracked_eye + 0.05])
    await driver.wait_for_preview()
    assert is_close(get_displayed_guide(), tracked_eye + 0.05, 0.01)
    await driver.scrub_to(0)
    assert is_close(get_displayed_guide(), ASTRONAUT_EYE)


async def test_a_transition_is_added_from_the_menu_and_opens_in_the_editor(window):
    driver = EditorDriver(window)
    scene = window.scene
    scene.render.resolution_x = scene.render.resolution_y = 384
    scene.view_settings.view_transform = "Standard"
    window.top_window.workspace.sequencer_scene = scene
    area = window.get_area("VIEW_3D")
    area.ui_type = SEQUENCER
    area.spaces.active.view_type = "SEQUENCER_PREVIEW"
    for start_frame, name in ((1, "astronaut"), (21, "cat")):
        path = driver.asset_directory / f"{name}.png"
        strip = scene.sequence_editor_create().strips.new_image(name, str(path), 1, start_frame)
        strip.right_handle = start_frame + 20
        strip.select = True
    scene.frame_current = 21
    await window.process_events(4)
    await window.choose_from_add_menu(SEQUENCER, "morph")
    (morph,) = driver.morphs
    assert morph.transition_frames == range(15, 27)
    await driver.wait_until_solved()
    await window.process_events(4)
    region = window.get_region(SEQUENCER, "PREVIEW")
    lower_left, upper_right = (
        np.array(region.view2d.view_to_region(extent, extent, clip=False)) for extent in (-192, 192)
    )
    played_frame = window.read_screen(*np.add(lower_left, (region.x, region.y)), *(upper_right - lower_left))
    dissolve = (driver.read_asset("astronaut") + driver.read_asset("cat")) / 2
    assert compute_mean_difference(played_frame, dissolve) > 4

    with window.bpy.context.temp_override(window=window.top_window, area=area):
        area.spaces.active.show_region_ui = True
    await window.wait_until(lambda: import_addon_module("blender.ui.framing").activate_sidebar_tab(area))
    await driver.open_editor(SEQUENCER)
    assert driver.compare_pane("b", driver.read_asset("cat")) < 3
    assert driver.compare_pane("result", played_frame) < 4
    await driver.close_editor()
    assert window.get_area(SEQUENCER).spaces.active.view_type == "SEQUENCER_PREVIEW"


async def test_f12_on_render_layers_keeps_the_window_responsive_and_esc_cancels(window):
    driver = EditorDriver(window)
    bpy = window.bpy
    await driver.add_morph()
    image_fingerprint = driver.settings.solved_from
    driver.connect_render_layers()
    completed_scenes = []
    bpy.app.handlers.render_complete.append(lambda scene, *_: completed_scenes.append(scene.name))
    await window.hover_area(NODE_EDITOR)
    await window.press_key("F12")
    await window.wait_until(lambda: "Scene" in completed_scenes and not bpy.app.is_job_running("RENDER"))
    fingerprint = driver.settings.solved_from
    assert fingerprint != image_fingerprint

    await driver.open_editor()
    cube_image = driver.read_pane("a")
    window.scene.objects["Cube"].location.z += 1
    await driver.wait_for_polls(1)
    await driver.wait_for_preview()
    assert driver.compare_pane("a", cube_image) > 2
    content = driver.editor.preview.content
    await driver.wait_for_polls(3)
    assert driver.editor.preview.content is content, "a capture must not count as an edit of the scene"
    await driver.close_editor()

    await window.hover_area(NODE_EDITOR)
    await driver.start_slow_capture()
    window.press_real_key("Escape")
    await window.wait_until(lambda: not driver.is_job_running)
    assert driver.settings.solved_from == fingerprint
    assert driver.scheduler_state.error == ""
    assert len(bpy.data.scenes) == 1
