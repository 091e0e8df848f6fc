"""The editor's operators on each stored .blend. tests/blender/test_stored.py runs all other operators."""

import shutil
from pathlib import Path

from editor_driver import IMAGE_EDITOR, EditorDriver

STORED_DIRECTORY = Path(__file__).parents[1] / "blender" / "stored"


async def test_every_editor_operator_works_on_a_version_1_node(window):
    assert await edit_stored_scenes(window, "version_1.blend") == 1


async def test_every_editor_operator_works_on_each_stored_scene(window):
    assert await edit_stored_scenes(window, "*.blend") >= 10


async def edit_stored_scenes(window, file_pattern):
    """Return the number of scenes that were edited."""
    bpy = window.bpy
    driver = EditorDriver(window)
    directory = shutil.copytree(STORED_DIRECTORY, window.output_directory / "stored")
    scene_count = 0
    for path in sorted(directory.rglob(file_pattern)):
        window.run_operator(bpy.ops.wm.open_mainfile, filepath=str(path), load_ui=False)
        await window.process_events()
        for scene_name in [scene.name for scene in bpy.data.scenes]:
            window.main_window.scene = bpy.data.scenes[scene_name]
            window.scene.render.compositor_device = "CPU"
            if morphs := [morph for morph in driver.morphs if morph.scene == window.scene]:
                for morph in morphs:
                    morph.settings.automatic = False  # so that the stored data is edited, not a new solve's
                await run_editor_operators(window, driver, morphs[0].node.name)
                scene_count += 1
    return scene_count


async def run_editor_operators(window, driver, node_name):
    operators = window.bpy.ops.morphnode
    window.run_operator(operators.edit, "VIEW_3D", node=node_name)
    await driver.wait_for_preview()

    def get_pairs():
        mask = driver.editor.morph.settings.guides
        return mask.morphnode.pairs if mask else []

    pair_count = len(get_pairs())
    await window.hover_area(IMAGE_EDITOR, 0.3)
    await window.press_key("ONE")
    await driver.add_point_pair((0.15, 0.8), (0.2, 0.8))
    assert len(get_pairs()) == pair_count + 1
    assert window.run_operator(operators.clear_corrections, IMAGE_EDITOR) == {"FINISHED"}
    await window.press_key("M")
    assert get_pairs()[-1].muted
    await window.press_key("X")
    assert len(get_pairs()) == pair_count

    def count_strokes():
        return len(driver.editor.morph.settings.guides.morphnode.strokes)

    await window.press_key("B")
    await driver.drag_in_pane("a", [(0.4, 0.4), (0.5, 0.5)])
    assert count_strokes() == (not driver.editor.tool.get_disabled_reason("a"))
    window.run_operator(operators.clear_subject_edits, IMAGE_EDITOR, collection="strokes")
    assert count_strokes() == 0

    await window.press_key("L")
    for corner in ((0.05, 0.7), (0.05, 0.95), (0.3, 0.95)):
        await driver.click_in_pane("a", corner, ctrl=True)
    await window.press_key("RET")
    await window.press_key("E")
    await driver.drag_in_pane("a", [(0.7, 0.7), (0.9, 0.9)], ctrl=True)
    await window.press_key("R")
    assert [(pair.shape, pair.rigid) for pair in get_pairs()[pair_count:]] == [
        ("polyline", False),
        ("ellipse", True),
    ]
    await window.press_key("ONE")

    await driver.scrub_to(1)
    assert driver.editor.playhead > 0.99
    await window.press_key("SPACE")
    assert driver.editor.is_playing
    await window.press_key("SPACE")

    pixel = driver.to_window_pixels("a", (0.5, 0.5))
    await window.move_pointer(pixel)
    for _ in range(3):
        await window.send_event("WHEELUPMOUSE")
    assert driver.editor.view.zoom > 1
    await window.drag([pixel, pixel + 20], "MIDDLEMOUSE")
    assert (driver.to_window_pixels("a", (0.5, 0.5)) > pixel + 10).all()
    await window.press_key("F")
    assert len(driver.editor.get_panes(window.get_area(IMAGE_EDITOR))) == 1
    await window.press_key("HOME")
    assert driver.editor.view.zoom == 1
    await window.press_key("ESC")
    await window.wait_until(lambda: driver.editor is None)
