"""The Subject, Brush, Link and Compare tools. Each image has two round photographs on a plain backdrop."""

import numpy as np
from editor_driver import IMAGE_EDITOR, EditorDriver, compute_mean_difference, is_stale
from input_simulator import import_addon_module

LEFT_SUBJECT = (0.25, 0.5)
RIGHT_SUBJECT = (0.75, 0.5)


async def open_disks(window, tool_key):
    driver = EditorDriver(window)
    await driver.add_morph("disks_a", "disks_b")
    driver.settings.chosen_strategy = "SUBJECTS"
    await driver.wait_until_solved()
    driver.push_undo_step()
    await driver.open_editor()
    await driver.press_key(tool_key)
    return driver


def read_mattes(driver, side):
    """Return the displayed subjects' mattes as (K, M, M), from back to front."""
    layers = driver.editor.preview.content.solution.layers[1:]
    return np.array([layer.mattes[..., "ab".index(side)] for layer in layers])


def read_alphas(driver, side, point):
    mattes = read_mattes(driver, side)
    return mattes[:, int(point[1] * mattes.shape[1]), int(point[0] * mattes.shape[2])]


def read_color(driver, pane_name, point):
    pixels = driver.read_pane(pane_name)
    return pixels[int(point[1] * pixels.shape[0]), int(point[0] * pixels.shape[1])]


async def undo(driver):
    await driver.press_key("Z", ctrl=True)


async def redo(driver):
    await driver.press_key("Z", ctrl=True, shift=True)


async def test_the_brush_paints_and_erases_with_grow_and_feather(window):
    driver = await open_disks(window, "B")
    painted, erased = (0.25, 0.15), (0.75, 0.55)

    def list_coverage():
        return [bool(read_alphas(driver, "a", point).max() > 0.5) for point in (painted, erased)]

    radius = driver.options.brush_radius
    await driver.press_key("RIGHT_BRACKET")
    assert driver.options.brush_radius > radius and list_coverage() == [False, True]

    backdrop_color = read_color(driver, "a", painted)
    await window.move_pointer(driver.to_window_pixels("a", painted))
    await window.send_event("LEFTMOUSE")
    await window.process_events(3)
    assert read_color(driver, "a", painted)[1] > backdrop_color[1] + 50
    await window.press_key("ESC")
    await window.send_event("LEFTMOUSE", "RELEASE")
    await driver.wait_for_preview()
    assert driver.settings.guides is None and not driver.editor.tool.stroke_previews

    await driver.drag_in_pane("a", [(0.25, 0.4), (0.25, 0.25), painted])
    assert is_stale(driver.morphs[0])
    await driver.drag_in_pane("a", [erased, (0.75, 0.7)], ctrl=True)
    await driver.wait_for_preview()
    assert list_coverage() == [True, False]
    assert read_alphas(driver, "a", painted).argmax() == read_alphas(driver, "a", LEFT_SUBJECT).argmax()
    await driver.wait_until_solved()
    await undo(driver)
    assert list_coverage() == [True, True]
    await redo(driver)
    assert list_coverage() == [True, False]

    # B's left disk ends at a y of 0.68.
    driver.settings.grow_b = 2
    driver.settings.feather_b = 8
    driver.push_undo_step()
    await driver.wait_for_preview()
    alphas = [read_alphas(driver, "b", (0.25, y)).max() for y in (0.695, 0.742, 0.8)]
    assert np.allclose(alphas, [1, 0.5, 0], atol=0.15), alphas
    await undo(driver)
    assert read_alphas(driver, "b", (0.25, 0.742)).max() < 0.2
    await redo(driver)
    assert driver.settings.feather_b == 8

    await window.click_button("clear_subject_edits", IMAGE_EDITOR)
    await driver.wait_for_preview()
    assert list_coverage() == [False, True]
    await undo(driver)
    assert list_coverage() == [True, False]


async def test_a_click_takes_what_its_preview_shows_and_never_the_backdrop(window):
    driver = await open_disks(window, "FOUR")

    async def preview_click(point, **modifiers):
        await window.move_pointer(driver.to_window_pixels("a", point), **modifiers)
        click_preview = await window.wait_until(lambda: driver.editor.tool.click_preview)
        await window.process_events(3)
        return click_preview.change

    def read_mask():
        return read_mattes(driver, "a").max(axis=0) > 0.5

    assert (await preview_click((0.5, 0.3))).max() < 0.5
    assert "adds nothing" in driver.editor.tool.get_hint()

    original_mask = read_mask()
    hair = (0.25, 0.37)
    original_color = read_color(driver, "a", hair)
    removal = await preview_click(hair, ctrl=True) < -0.5
    tint = read_color(driver, "a", hair) - original_color
    assert removal.sum() > 200 and tint[0] > tint[1] + 20 and driver.settings.guides is None
    await driver.click_in_pane("a", hair, ctrl=True)
    await driver.wait_for_preview()
    clicked_mask = read_mask()
    assert (removal != (original_mask & ~clicked_mask)).sum() < 0.1 * removal.sum()
    await undo(driver)
    assert (read_mask() != original_mask).sum() < 0.1 * removal.sum()
    await redo(driver)
    assert (read_mask() != clicked_mask).sum() < 0.1 * removal.sum()


async def test_links_pair_and_order_two_subjects(window):
    driver = await open_disks(window, "J")

    def list_front_subjects():
        """Return, for A and for B, whether the left subject is the one in front."""
        return [bool(read_alphas(driver, side, LEFT_SUBJECT)[-1] > 0.5) for side in "ab"]

    assert list_front_subjects() == [False, False]
    await driver.click_in_pane("a", LEFT_SUBJECT, ctrl=True)
    await driver.wait_for_preview()
    assert list_front_subjects() == [True, True]

    await driver.click_in_pane("a", (0.2, 0.4))
    assert "in B" in driver.editor.tool.get_hint()
    await driver.click_in_pane("b", RIGHT_SUBJECT)
    await driver.wait_for_preview()
    assert list_front_subjects() == [True, False] and len(driver.settings.guides.morphnode.links) == 1
    await driver.wait_until_solved()
    await undo(driver)
    assert list_front_subjects() == [True, True]
    await redo(driver)
    assert list_front_subjects() == [True, False]

    await driver.click_in_pane("b", RIGHT_SUBJECT)
    await driver.wait_for_preview()
    assert list_front_subjects() == [False, False]


async def test_compare_shows_each_strategy_and_a_click_chooses_one(window):
    driver = await open_disks(window, "FOUR")
    driver.options.outline = False
    await driver.press_key("C")
    tool = driver.editor.tool
    await window.wait_until(lambda: tool.is_complete)
    await window.process_events(3)
    choices = [candidate.choice for candidate in tool.candidates]
    assert choices[0] == "AUTO" and len(choices) >= 3

    region = window.get_region(IMAGE_EDITOR)
    images = [
        window.read_screen(region.x + left, region.y + bottom, width, height)
        for left, bottom, width, height in (tile.image_box for tile in tool.tiles)
    ]
    index = choices.index("RIGID_WARP")
    await window.click(tool.tiles[index].to_pixels((0.5, 0.5)) + np.array([region.x, region.y]))
    await driver.wait_for_preview()
    assert driver.options.tool == "SUBJECT" and driver.settings.chosen_strategy == "RIGID_WARP"
    differences = [compute_mean_difference(driver.read_pane("result"), image) for image in images]
    assert np.argmin(differences) == index and differences[index] < 3, differences
    await driver.wait_until_solved()
    assert driver.settings.strategy == "Rigid warp"
    await undo(driver)
    assert driver.settings.chosen_strategy == "SUBJECTS" and len(read_mattes(driver, "a")) == 2
    await redo(driver)
    assert driver.settings.chosen_strategy == "RIGID_WARP" and len(read_mattes(driver, "a")) == 0


async def test_a_stroke_shows_at_once_and_ends_as_a_fresh_solve(window):
    driver = await open_disks(window, "B")
    preview = driver.editor.preview
    solutions = [preview.content.solution]
    advance_work = preview.advance_work

    def record_solution():
        needs_redraw = advance_work()
        if preview.content.solution is not solutions[-1]:
            solutions.append(preview.content.solution)
        return needs_redraw

    preview.advance_work = record_solution
    await driver.drag_in_pane("a", [(0.25, 0.4), (0.25, 0.25), (0.25, 0.2)])
    await driver.wait_until_solved()
    await driver.wait_for_preview()
    before, first, *_, stored = solutions
    index = read_alphas(driver, "a", LEFT_SUBJECT).argmax() + 1
    assert np.abs(first.layers[index].mattes - before.layers[index].mattes).max() > 0.9
    assert np.abs(first.layers[index].mattes - stored.layers[index].mattes).max() < 1e-3
    assert first.layers[index].correction is before.layers[index].correction

    run_steps = import_addon_module("core.steps").run_steps
    solver, a, b, settings = run_steps(preview.read_solver_inputs())
    pipeline = type(solver.pipeline)(solver.sessions, solver.info, solver.pipeline.config)
    fresh = run_steps(pipeline.solve_pair(solver.create_proxies(a, b), settings))
    for name in ("field", "mattes", "correction", "arrival_map"):
        assert np.allclose(
            getattr(stored.layers[index], name), getattr(fresh.layers[index], name), 2e-3, 1e-3
        ), name
