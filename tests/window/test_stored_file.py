"""The editor's operators on a file that version 0.1 saved. They need a window."""

import shutil
from pathlib import Path

from editor_driver import EditorDriver, is_stale

STORED_FILE = Path(__file__).parents[1] / "blender" / "stored" / "version_1.blend"


async def test_the_editor_adds_mutes_and_deletes_a_pair_on_a_version_1_node(window):
    driver = EditorDriver(window)
    operators = window.bpy.ops
    path = shutil.copy(STORED_FILE, window.output_directory)
    window.run_operator(operators.wm.open_mainfile, filepath=path, load_ui=False)
    await window.process_events(3)
    window.run_operator(operators.morphnode.edit)
    await driver.wait_for_preview()

    def get_muted_flags():
        return [pair.muted for pair in driver.settings.guides.morphnode.pairs]

    stored_flags = get_muted_flags()
    assert stored_flags and len(driver.editor.pairs) == len(stored_flags)
    stored_frame = driver.read_pane("result")
    await driver.add_point_pair((0.15, 0.2), (0.3, 0.35))
    await driver.wait_for_preview()
    assert get_muted_flags() == [*stored_flags, False]
    assert is_stale(driver.morphs[0])
    assert driver.compare_pane("result", stored_frame) < 0.1, "the stored node is locked"
    await driver.press_key("M")
    assert get_muted_flags() == [*stored_flags, True]
    await driver.press_key("X")
    assert get_muted_flags() == stored_flags
