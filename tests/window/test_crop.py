"""The Crop tool of the Morph editor."""

import numpy as np
from editor_driver import IMAGE_EDITOR, EditorDriver, compute_mean_difference, is_close

# The canvas is square, and upright.png is 256x512.
WINDOW_HEIGHT = 256


def read_crop(driver):
    top = round(driver.settings.crop_b[1] * 512 - WINDOW_HEIGHT / 2)
    return driver.read_asset("upright")[top : top + WINDOW_HEIGHT]


async def test_the_crop_tool_moves_a_crop_and_guides_stay_on_their_features(window):
    driver = EditorDriver(window)
    await driver.add_morph("cat", "upright")
    driver.options.outline = False
    await driver.open_editor()
    automatic_y = driver.settings.crop_b[1]
    assert automatic_y < 0.29 and driver.compare_pane("b", read_crop(driver)) < 3
    await driver.add_point_pair((0.5, 0.6), (0.55, 0.55))
    await driver.wait_for_preview()

    await driver.press_key("FIVE")
    view = driver.editor.get_crop_view(driver.get_pane("b"))
    assert driver.editor.get_crop_view(driver.get_pane("a")) is None
    region = window.get_region(IMAGE_EDITOR)
    await window.drag(
        view.pane.to_pixels([(0.5, 0.2), (0.5, 0.25), (0.5, 0.3)]) + np.array([region.x, region.y])
    )
    await driver.wait_for_preview()
    assert not driver.settings.auto_crop_b
    assert is_close(driver.settings.crop_b, (0.5, automatic_y + 0.1))
    # The whole image is shown, and dimmed outside the window.
    left, bottom, width, height = view.pane.image_box
    displayed = window.read_screen(region.x + left, region.y + bottom, width, height)
    expected = driver.read_asset("upright")
    assert compute_mean_difference(displayed[height // 4 : height // 2], expected[128:256]) < 5
    assert displayed[-height // 4 :].mean() < 0.7 * expected[-128:].mean()

    await driver.press_key("ONE")
    assert driver.compare_pane("b", read_crop(driver)) < 3
    assert is_close(driver.editor.pairs[0].get_control_points("b")[0], (0.55, 0.35), tolerance=0.015)
    await driver.wait_until_solved()
    await driver.press_key("Z", ctrl=True)
    assert driver.settings.auto_crop_b and driver.settings.crop_b[1] == automatic_y
    await driver.wait_until_solved()
