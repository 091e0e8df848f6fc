"""Take the manual's screenshots in a real window: `python docs/blender/make_screenshots.py`."""

import sys
import tempfile
from pathlib import Path
from typing import Any

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(OUTPUT_DIRECTORY.parents[1] / "tests" / "window"))
ASTRONAUT_MOUTH = [(0.39, 0.61), (0.45, 0.655), (0.51, 0.665), (0.56, 0.655), (0.61, 0.62)]
CAT_MOUTH = [(0.42, 0.91), (0.49, 0.925), (0.56, 0.93), (0.62, 0.925), (0.68, 0.91)]
# Opposite corners of the box round each eye.
ASTRONAUT_EYE_BOXES = [[(0.34, 0.405), (0.46, 0.475)], [(0.54, 0.415), (0.66, 0.485)]]
CAT_EYE_BOXES = [[(0.15, 0.28), (0.39, 0.5)], [(0.67, 0.36), (0.85, 0.54)]]
ASTRONAUT_SHIRT = (0.5, 0.93)


async def take_screenshots(window: Any) -> None:
    """It runs inside Blender."""
    from editor_driver import ASTRONAUT_LANDMARKS, CAT_LANDMARKS, EditorDriver

    driver = EditorDriver(window)

    async def save_screenshot(name: str) -> None:
        await driver.wait_until_solved()
        await driver.wait_for_polls(2)  # which update the node's label and the panel's status
        window.take_screenshot().save(OUTPUT_DIRECTORY / f"window_{name}.jpg", quality=80)

    await driver.add_morph()
    await driver.read_viewer()
    await save_screenshot("first")
    await driver.open_editor()
    await driver.add_point_pair(ASTRONAUT_LANDMARKS[2], CAT_LANDMARKS[2])
    await driver.press_key("TWO")
    await driver.drag_in_pane("a", ASTRONAUT_MOUTH)
    await driver.drag_in_pane("b", CAT_MOUTH)
    await driver.press_key("E")
    for astronaut_box, cat_box in zip(ASTRONAUT_EYE_BOXES, CAT_EYE_BOXES, strict=True):
        await driver.drag_in_pane("a", astronaut_box, ctrl=True)
        await driver.drag_in_pane("b", cat_box)
    await driver.wait_for_preview()
    await save_screenshot("editor")
    driver.settings.layers = "TWO"
    for key in ("FOUR", "O"):
        await driver.press_key(key)
    await driver.wait_until_solved()
    await window.move_pointer(driver.to_window_pixels("a", ASTRONAUT_SHIRT), ctrl=True)
    await window.wait_until(lambda: driver.editor.tool.click_preview)
    await save_screenshot("subject")


def main() -> None:
    from blender_process import BlenderProcess

    with tempfile.TemporaryDirectory() as directory, BlenderProcess(Path(directory)) as blender:
        sys.exit(blender.run_coroutine(Path(__file__).resolve(), "take_screenshots") or None)


if __name__ == "__main__":
    main()
