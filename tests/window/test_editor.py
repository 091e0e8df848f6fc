"""The Morph editor, operated by mouse and keyboard."""

import json

import numpy as np
from editor_driver import (
    ASTRONAUT_LANDMARKS,
    CAT_LANDMARKS,
    IMAGE_EDITOR,
    EditorDriver,
    compute_mean_difference,
    is_close,
)
from input_simulator import import_addon_module

LANDMARK_PAIRS = np.stack([ASTRONAUT_LANDMARKS, CAT_LANDMARKS], axis=1)


def get_layout(window):
    screen = window.top_window.screen
    return screen.name, [(area.ui_type, area.width, area.height) for area in screen.areas]


async def test_three_guides_take_seven_actions_and_back_restores_the_layout(window):
    driver = EditorDriver(window)
    await driver.add_morph()
    unguided_frame = await driver.read_viewer()
    layout = get_layout(window)
    fingerprint = driver.settings.solved_from
    driver.options.outline = False
    window.action_count = 0
    await driver.open_editor()
    assert driver.compare_pane("a", driver.read_asset("astronaut")) < 2
    assert driver.compare_pane("b", driver.read_asset("cat")) < 2
    assert driver.compare_pane("result", unguided_frame) < 2
    assert driver.settings.solved_from == fingerprint

    track_points = import_addon_module("frame.track").track_points
    matches = track_points(driver.editor.preview.content.solution, np.array(ASTRONAUT_LANDMARKS), 1.0)
    await driver.click_in_pane("a", ASTRONAUT_LANDMARKS[0])
    assert is_close(driver.read_guides(), [[ASTRONAUT_LANDMARKS[0], matches[0]]], 0.01)
    await driver.click_in_pane("b", CAT_LANDMARKS[0])
    for pair in LANDMARK_PAIRS[1:]:
        await driver.add_point_pair(*pair)
    assert window.action_count == 7
    assert is_close(driver.read_guides(), LANDMARK_PAIRS)
    await driver.wait_for_preview()
    guided_frame = driver.read_pane("result")
    assert compute_mean_difference(guided_frame, unguided_frame) > 2

    await driver.scrub_to(1)
    assert window.scene.frame_current == 9
    assert driver.compare_pane("result", driver.read_asset("cat")) < 2
    await driver.press_key("SPACE")
    await window.wait_until(lambda: window.scene.frame_current == 3)
    await driver.close_editor()
    assert get_layout(window) == layout
    assert window.scene.frame_current == 5
    assert compute_mean_difference(await driver.read_viewer(), guided_frame) < 2
    driver.options.outline = True


async def test_selecting_moving_muting_and_deleting_a_pair_are_one_undo_step_each(window):
    driver = EditorDriver(window)
    await driver.add_morph()
    await driver.open_editor()
    for pair in LANDMARK_PAIRS:
        await driver.add_point_pair(*pair)

    def get_state():
        guides = driver.settings.guides.morphnode
        flags = [(pair.number, pair.muted) for pair in guides.pairs]
        return np.round(driver.read_guides(), 4).tolist(), flags, guides.selected

    point_a, point_b = LANDMARK_PAIRS[1]
    states = [get_state()]
    await driver.click_in_pane("a", point_a)
    states.append(get_state())
    assert states[-1] == (*states[0][:2], 1)
    await driver.drag_in_pane("b", [point_b, point_b + 0.02, point_b + 0.05])
    states.append(get_state())
    assert is_close(driver.read_guides()[1], [point_a, point_b + 0.05], 0.008)
    await driver.drag_in_pane("a", [point_a, point_a + 0.04], shift=True)
    states.append(get_state())
    assert is_close(driver.read_guides()[1], [point_a + 0.04, point_b + 0.09], 0.012)
    await driver.wait_for_preview()
    unmuted_frame = driver.read_pane("result")
    await driver.press_key("M")
    states.append(get_state())
    muted_frame = driver.read_pane("result")
    assert compute_mean_difference(muted_frame, unmuted_frame) > 0.5
    await driver.press_key("X")
    assert is_close(driver.read_guides(), LANDMARK_PAIRS[[0, 2]])
    assert get_state()[1] == [(1, False), (3, False)]
    assert driver.compare_pane("result", muted_frame) < 0.1
    for expected_state in reversed(states):
        await driver.press_key("Z", ctrl=True)
        assert get_state() == expected_state
    await driver.click_in_pane("b", (0.5, 0.2))
    assert is_close(driver.read_guides()[3][1], (0.5, 0.2))


async def test_curves_timing_and_subject_clicks_work_and_survive_export_and_import(window):
    driver = EditorDriver(window)
    await driver.add_morph()
    driver.settings.layers = "TWO"  # these close-ups would get one warp, with no subject to edit
    await driver.open_editor()
    await driver.press_key("TWO")
    angles = np.linspace(0.3, np.pi - 0.3, 12)
    jaw_a = np.c_[0.5 + 0.2 * np.cos(angles), 0.55 + 0.2 * np.sin(angles)]
    jaw_b = np.c_[0.5 + 0.3 * np.cos(angles), 0.7 + 0.2 * np.sin(angles)]
    await driver.drag_in_pane("a", jaw_a)
    await driver.drag_in_pane("b", jaw_b[::-1])
    assert is_close(driver.read_guides()[0][:, [0, -1]], [jaw_a[[0, -1]], jaw_b[[0, -1]]])

    await driver.press_key("ONE")
    await driver.add_point_pair(*LANDMARK_PAIRS[0])
    await driver.wait_for_preview()
    on_time_frame = driver.read_pane("result")
    driver.settings.guides.morphnode.pairs[1].timing = 1
    await driver.wait_for_preview()
    early_frame = driver.read_pane("result")
    rows, columns = np.nonzero(np.abs(early_frame - on_time_frame).max(axis=-1) > 25)
    assert is_close(
        np.median([columns, rows], axis=1) / len(early_frame), LANDMARK_PAIRS[0].mean(axis=0), 0.08
    )

    def is_subject(point):
        mattes = driver.editor.preview.content.solution.top_layer.mattes
        return mattes[round(point[1] * len(mattes)), round(point[0] * len(mattes)), 0] > 0.5

    await driver.press_key("FOUR")
    hair = (0.5, 0.15)
    nearby_hair = (0.56, 0.18)
    outlined_image = driver.read_pane("a")
    assert is_subject(hair)
    assert (np.abs(outlined_image - (255, 217, 26)).max(axis=-1) < 50).sum() > 300
    await driver.click_in_pane("a", hair, ctrl=True)
    await driver.wait_for_preview()
    assert not is_subject(hair) and not is_subject(nearby_hair)
    assert is_subject(ASTRONAUT_LANDMARKS[2])
    assert driver.compare_pane("a", outlined_image) > 2
    await driver.click_in_pane("a", nearby_hair)
    await driver.wait_for_preview()
    assert is_subject(nearby_hair)

    guides = driver.read_guides()
    guided_frame = driver.read_pane("result")
    await driver.wait_until_solved()  # the button is disabled while a job runs
    await window.click_button("export_guides", IMAGE_EDITOR, x_fraction=0.7)
    await window.browse_to(window.output_directory)
    await window.confirm_browser()
    exported = json.loads((window.output_directory / "guides.json").read_text())
    assert is_close(exported["points"][0]["b"], np.multiply(CAT_LANDMARKS[0], 384), 1.5)
    assert exported["points"][0]["timing"] == 1
    assert [click.get("remove", False) for click in exported["subject"]] == [True, False]
    driver.settings.guides = None
    await driver.wait_for_preview()
    assert driver.compare_pane("result", guided_frame) > 2
    await driver.wait_until_solved()  # the button is disabled while a job runs
    await window.click_button("import_guides", IMAGE_EDITOR, x_fraction=0.25)
    await window.browse_to(window.output_directory)
    await window.confirm_browser()
    await driver.wait_for_preview()
    assert is_close(driver.read_guides()[0], guides[1])
    assert driver.compare_pane("result", guided_frame) < 0.5
    await driver.press_key("ONE")
    await driver.close_editor()
    assert compute_mean_difference(await driver.read_viewer(), guided_frame) < 2


async def test_overlays_zoom_and_a_file_saved_with_the_editor_open(window):
    driver = EditorDriver(window)
    operators = window.bpy.ops
    await driver.add_morph()
    layout = get_layout(window)
    await driver.open_editor()
    untinted_frame = driver.read_pane("result")
    await driver.press_key("U")
    is_tinted = (driver.read_pane("result") - untinted_frame) @ (1, -1, 0) > 40
    assert 0.01 < is_tinted.mean() < 0.9, is_tinted.mean()
    await driver.press_key("U")
    await driver.press_key("O")
    await driver.scrub_to(0)
    luma = driver.read_asset("astronaut") @ (0.3, 0.55, 0.15)
    onion_skin = driver.read_pane("result")
    assert compute_mean_difference(onion_skin[..., 0], luma) < 2
    assert compute_mean_difference(onion_skin[..., 2], luma) > 2
    await driver.press_key("O")

    eye_pixel = driver.to_window_pixels("a", ASTRONAUT_LANDMARKS[0])
    await window.move_pointer(eye_pixel)
    for _ in range(5):
        await window.send_event("WHEELUPMOUSE")
    assert driver.editor.view.zoom > 3
    assert is_close(driver.to_window_pixels("a", ASTRONAUT_LANDMARKS[0]), eye_pixel, 3)
    await window.drag([eye_pixel, eye_pixel + 30], "MIDDLEMOUSE")
    await window.click(eye_pixel + 30)
    assert is_close(driver.read_guides()[0][0], ASTRONAUT_LANDMARKS[0])

    window.run_operator(operators.wm.save_as_mainfile, filepath=str(window.output_directory / "shot.blend"))
    window.run_operator(operators.wm.revert_mainfile)
    await window.wait_until(lambda: get_layout(window) == layout)
    window.run_operator(operators.morphnode.edit)
    await driver.wait_for_preview()
    width_among_three = driver.get_pane("b").box.width
    await window.move_pointer(driver.to_window_pixels("b", (0.5, 0.5)))
    await window.press_key("F")
    await driver.wait_for_preview()
    assert driver.get_pane("b").box.width > 1.9 * width_among_three
    assert driver.compare_pane("b", driver.read_asset("cat")) < 3
    window.run_operator(operators.screen.back_to_previous, IMAGE_EDITOR)
    await window.wait_until(lambda: get_layout(window) == layout and driver.editor is None)


async def test_the_mask_editor_can_drag_key_and_delete_guides(window):
    driver = EditorDriver(window)
    bpy = window.bpy
    await driver.add_morph()
    for x, y in ASTRONAUT_LANDMARKS:
        window.run_operator(bpy.ops.morphnode.add_guide, location=(x, 1 - y))
    pairs = np.array(driver.read_guides())
    mask = driver.settings.guides
    space = window.get_area(IMAGE_EDITOR).spaces.active
    space.image = bpy.data.images["astronaut.png"]
    space.mode = "MASK"
    space.mask = mask
    mask.layers["B"].hide = True
    mask.layers.active = mask.layers["A"]
    window.run_operator(bpy.ops.image.view_all, IMAGE_EDITOR, fit_view=True)
    await window.process_events(3)

    def to_window_pixel(point):
        region = window.get_region(IMAGE_EDITOR)
        return np.add(region.view2d.view_to_region(point[0], 1 - point[1]), (region.x, region.y))

    await window.drag([to_window_pixel(pairs[2, 0] + offset) for offset in (0, 0.03, 0.06, 0.1)])
    assert is_close(driver.read_guides()[2][0], pairs[2, 0] + 0.1, 0.04), driver.read_guides()
    await window.click(to_window_pixel(ASTRONAUT_LANDMARKS[0]))
    window.run_operator(bpy.ops.mask.delete, IMAGE_EDITOR)
    await window.wait_until(lambda: len(mask.layers["B"].splines) == 2)
    assert is_close(np.array(driver.read_guides())[:, 1], pairs[1:, 1])

    await window.click(to_window_pixel(ASTRONAUT_LANDMARKS[1]))
    window.run_operator(bpy.ops.mask.shape_key_insert, IMAGE_EDITOR)
    await driver.open_editor()
    await driver.scrub_to(1)
    await driver.drag_in_pane("a", [ASTRONAUT_LANDMARKS[1], (0.7, 0.3)])
    await driver.add_point_pair((0.2, 0.2), (0.1, 0.1))
    assert is_close(driver.read_guides()[0][0], (0.7, 0.3), 0.01)
    await driver.scrub_to(0.5)
    assert is_close(driver.read_guides()[0][0], ASTRONAUT_LANDMARKS[1], 0.01)
    assert is_close(driver.read_guides()[2], [(0.2, 0.2), (0.1, 0.1)])
