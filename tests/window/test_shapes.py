"""The Line, Ellipse and Curve tools, snapping, and rigid and locked regions, by mouse and keyboard."""

import numpy as np
from editor_driver import EditorDriver, is_close
from input_simulator import import_addon_module

PIXEL = 1 / 384
V_NECK_A = np.array([(0.3, 0.6), (0.45, 0.9), (0.75, 0.55)])
V_NECK_B = np.array([(0.2, 0.5), (0.55, 0.85), (0.7, 0.6)])


class History:
    """Records the guides after each edit, to check that undo and redo visit exactly those states."""

    def __init__(self, driver):
        self._driver = driver
        self._states = [self._read_state()]

    def _read_state(self):
        mask = self._driver.settings.guides
        if mask is None:
            return []
        flags = [(pair.shape, pair.rigid, pair.locked) for pair in mask.morphnode.pairs]
        return list(
            zip(flags, [points.round(4).tolist() for points in self._driver.read_guides()], strict=True)
        )

    def record_edit(self):
        self._states.append(self._read_state())
        assert self._states[-1] != self._states[-2]

    async def check_undo_and_redo(self):
        for expected_states, is_redo in ((self._states[-2::-1], False), (self._states[1:], True)):
            for expected_state in expected_states:
                await self._driver.window.press_key("Z", ctrl=True, shift=is_redo)
                assert self._read_state() == expected_state
        await self._driver.wait_for_preview()


async def open_editor(window, tool_key, *image_names):
    driver = EditorDriver(window)
    await driver.add_morph(*image_names)
    driver.options.snap = False
    await driver.open_editor()
    await driver.press_key(tool_key)
    return driver, History(driver)


async def close_editor(driver):
    """The tool and the options outlive the file, so they are reset for the next test."""
    driver.options.tool = "POINT"
    driver.options.snap = False
    await driver.close_editor()


def track_points(driver, points, time):
    solution = driver.editor.preview.content.solution
    return import_addon_module("frame.track").track_points(solution, points, time)


def measure_affine_error(driver, points):
    """Return the largest distance of the displayed morph's `points` from an affine image of themselves."""
    fit_affine = import_addon_module("guides.curves").fit_affine
    paths = [track_points(driver, points, time) for time in (0.25, 0.5, 0.75)]
    return max(np.abs(fit_affine(points, path)(points) - path).max() for path in paths)


def trace_polyline(vertices):
    return np.concatenate(
        [np.linspace(vertices[index], vertices[index + 1], 6) for index in range(len(vertices) - 1)]
    )


async def test_lines_and_polylines_are_one_undo_step_each_and_stay_straight(window):
    driver, history = await open_editor(window, "L")
    line_a, line_b = np.array([(0.3, 0.3), (0.7, 0.32)]), np.array([(0.2, 0.2), (0.8, 0.26)])
    samples = np.linspace(*line_a, 40)
    assert measure_affine_error(driver, samples) > PIXEL
    matched_center = track_points(driver, samples, 1).mean(axis=0)
    await driver.drag_in_pane("a", line_a)
    history.record_edit()
    assert is_close(driver.read_guides()[0][1].mean(axis=0), matched_center, 0.01)
    await driver.drag_in_pane("b", line_b[::-1])
    history.record_edit()
    assert is_close(driver.read_guides(), [[line_a, line_b]])

    await driver.click_in_pane("a", (0.1, 0.5))
    await driver.wait_until_solved()  # Esc would cancel a solve first.
    await driver.press_key("ESC")
    assert driver.editor and driver.editor.tool.polyline is None
    for corner in (*V_NECK_A, (0.9, 0.9)):
        await driver.click_in_pane("a", corner)
    await window.press_key("BACK_SPACE")
    await window.press_key("RET")
    history.record_edit()
    for corner in V_NECK_B:
        await driver.click_in_pane("b", corner)
    history.record_edit()
    assert is_close(driver.read_guides()[1], [V_NECK_A, V_NECK_B])

    await history.check_undo_and_redo()
    for start, end in (driver.read_guides()[0][0], driver.read_guides()[1][0, :2]):
        assert measure_affine_error(driver, np.linspace(start, end, 40)) < PIXEL
    triangle = [(0.05, 0.05), (0.2, 0.05), (0.05, 0.2)]
    for corner in (*triangle, triangle[0]):
        await driver.click_in_pane("a", corner)
    assert driver.editor.pairs[2].closed and is_close(driver.read_guides()[2][0], triangle)
    await close_editor(driver)


async def test_an_ellipse_is_drawn_adjusted_held_rigid_and_locked(window):
    driver, history = await open_editor(window, "E")
    await driver.drag_in_pane("a", [(0.3, 0.35), (0.6, 0.6), (0.7, 0.65)])
    history.record_edit()
    await driver.drag_in_pane("b", [(0.8, 0.75), (0.2, 0.3)])
    history.record_edit()
    points_a = np.array([(0.7, 0.5), (0.5, 0.65), (0.3, 0.5), (0.5, 0.35)])
    assert is_close(driver.read_guides(), [[points_a, [(0.8, 0.525), (0.5, 0.75), (0.2, 0.525), (0.5, 0.3)]]])

    await driver.drag_in_pane("a", [(0.7, 0.5), (0.7, 0.56)])
    history.record_edit()
    points = driver.read_guides()[0][0]
    assert is_close(points[::2], [(0.7, 0.56), (0.3, 0.5)], 0.008)
    assert abs((points[0] - points[2]) @ (points[1] - points[3])) < 1e-3
    inside = np.random.default_rng(0).uniform((0.4, 0.45), (0.6, 0.6), (60, 2))
    await driver.wait_for_preview()
    assert measure_affine_error(driver, inside) > PIXEL
    await driver.press_key("R")
    history.record_edit()
    assert measure_affine_error(driver, inside) < PIXEL / 2

    await driver.press_key("R")
    history.record_edit()
    await driver.press_key("K")
    history.record_edit()
    locked_positions = track_points(driver, inside, 1)
    await driver.press_key("ONE")
    await driver.click_in_pane("a", inside[0])
    history.record_edit()
    await driver.click_in_pane("b", locked_positions[0] + 0.04)
    history.record_edit()
    await history.check_undo_and_redo()
    assert is_close(track_points(driver, inside, 1), locked_positions, PIXEL / 10)
    driver.settings.guides.morphnode.pairs[0].locked = False
    await driver.wait_for_preview()
    assert not is_close(track_points(driver, inside, 1), locked_positions, 0.02)
    await close_editor(driver)


async def test_a_freehand_corner_snapping_and_dragging_any_curve_by_its_points(window):
    from PIL import Image, ImageDraw

    names = []
    for side, vertices in (("a", V_NECK_A), ("b", V_NECK_B)):
        image = Image.new("RGB", (1536, 1536), (60, 90, 140))
        ImageDraw.Draw(image).polygon([tuple(vertex) for vertex in vertices * 1536], (230, 200, 170))
        names.append(f"v_neck_{side}")
        image.reduce(4).save(EditorDriver(window).asset_directory / f"{names[-1]}.png")
    driver, history = await open_editor(window, "TWO", *names)

    def measure_edge_distance(side, vertices):
        outline = driver.editor.pairs[0].get_polyline(side)
        return import_addon_module("guides.curves").compute_curve_distances(vertices, outline, True).max()

    await driver.press_key("S")
    await driver.drag_in_pane("a", trace_polyline(V_NECK_A + np.array([0.008, 0.012])))
    history.record_edit()
    await driver.drag_in_pane("b", trace_polyline(V_NECK_B[::-1] + np.array([0.008, 0.012])), ctrl=True)
    history.record_edit()
    points_a, points_b = driver.read_guides()[0]
    tip_index = points_a[:, 1].argmax()
    assert is_close([points_a[tip_index], points_b[tip_index]], [V_NECK_A[1], V_NECK_B[1]], 2 * PIXEL)
    assert measure_edge_distance("a", V_NECK_A) < 4 * PIXEL > measure_edge_distance("b", V_NECK_B)

    await driver.press_key("S")
    await driver.drag_in_pane("a", np.linspace((0.2, 0.2), (0.8, 0.2), 8))
    history.record_edit()
    # The first curve is no longer selected. A press on or beside one of its points moves that point.
    for index, miss in ((tip_index, 0), (0, 15)):
        press = driver.to_window_pixels("a", points_a[index]) - (miss, 0)
        await window.drag([press, press - (0, 20)])
        history.record_edit()
        points_a[index, 1] += 20 / driver.get_pane("a").scale[1]
        assert len(driver.read_guides()) == 2 and is_close(driver.read_guides()[0][0], points_a)
    await driver.drag_in_pane("a", np.linspace(points_a[0], (0.1, 0.9), 4), ctrl=True)
    history.record_edit()
    assert len(driver.read_guides()) == 3
    await history.check_undo_and_redo()
    await close_editor(driver)
