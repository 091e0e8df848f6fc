"""Mirror B and the solver's warnings in the Morph editor."""

import numpy as np
from editor_driver import ASTRONAUT_LANDMARKS, CAT_LANDMARKS, IMAGE_EDITOR, EditorDriver, is_close
from input_simulator import import_addon_module


def count_warning_pixels(window, driver):
    """Return how many pixels of the line above the time bar have the color of a warning's text."""
    region = window.get_region(IMAGE_EDITOR)
    bar = driver.editor.get_time_bar(window.get_area(IMAGE_EDITOR))
    pixels = window.read_screen(region.x + bar.left, region.y + bar.bottom + bar.height, 300, 20)
    color = 255 * np.array(import_addon_module("blender.editor.drawing").ERROR_COLOR[:3])
    return (np.abs(pixels - color).max(axis=-1) < 40).sum()


async def test_the_editor_shows_a_mirrored_b_with_its_guides_and_warnings(window):
    driver = EditorDriver(window)
    await driver.add_morph()
    driver.options.outline = False
    await driver.open_editor()
    for points in zip(ASTRONAUT_LANDMARKS, CAT_LANDMARKS, strict=True):
        await driver.add_point_pair(*points)
    await driver.wait_for_preview()
    assert count_warning_pixels(window, driver) == 0

    driver.settings.mirror_b = True
    await driver.wait_for_preview()
    assert driver.compare_pane("b", driver.read_asset("cat")[:, ::-1]) < 3
    positions = [pair.get_control_points("b")[0] for pair in driver.editor.pairs]
    assert is_close(positions, [(1 - x, y) for x, y in CAT_LANDMARKS])
    # Each eye is now paired with the one on the other side.
    assert any("guides cross" in warning for warning in driver.editor.preview.warnings)
    assert count_warning_pixels(window, driver) > 50
    await driver.wait_until_solved()
    await driver.wait_for_preview()
    assert "guides cross" in driver.settings.warnings
    assert count_warning_pixels(window, driver) > 50
