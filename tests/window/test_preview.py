"""Preview quality in the backdrop, and F12 beside it."""

import numpy as np
from editor_driver import NODE_EDITOR, EditorDriver
from input_simulator import import_addon_module

# In sRGB levels. A preview of the photographs differs from the full frame by more than this.
MAX_FULL_QUALITY_ERROR = 0.5


async def test_the_backdrop_previews_and_f12_and_playback_end_at_full_quality(window):
    driver = EditorDriver(window)
    bpy = window.bpy
    preferences = import_addon_module("blender.storage.preferences").get_preferences()
    await driver.add_morph()
    scene = window.scene
    nodes = driver.morphs[0].tree.nodes
    full_frame = await driver.read_viewer()

    async def wait_for_divisor(divisor):
        await window.wait_until(lambda: nodes["Preview Divisor"].outputs[0].default_value == divisor)

    async def measure_backdrop_error(divisor):
        await wait_for_divisor(divisor)
        return np.abs(await driver.read_viewer() - full_frame).mean()

    def measure_file_error(path):
        image = bpy.data.images.load(str(path))
        pixels = import_addon_module("blender.storage.pixels").read_pixels(image)[::-1, :, :3]
        return np.abs(255 * pixels - full_frame).mean()

    async def render_with_f12(**modifiers):
        completed_scenes = []

        def record_completion(rendered_scene, *_):
            completed_scenes.append(rendered_scene.name)

        bpy.app.handlers.render_complete.append(record_completion)
        await window.hover_area(NODE_EDITOR)
        await window.press_key("F12", **modifiers)
        await window.wait_until(
            lambda: scene.name in completed_scenes and not bpy.app.is_job_running("RENDER")
        )
        bpy.app.handlers.render_complete.remove(record_completion)

    def measure_render_result_error():
        path = window.output_directory / f"result_{len(bpy.data.images)}.png"
        bpy.data.images["Render Result"].save_render(str(path))
        return measure_file_error(path)

    bpy.context.preferences.view.render_display_type = "NONE"
    scene.render.dither_intensity = 0
    scene.render.image_settings.media_type = "IMAGE"
    scene.render.image_settings.file_format = "PNG"
    scene.render.image_settings.color_depth = "8"
    scene.render.filepath = str(window.output_directory / "animation_#")
    try:
        preferences.preview_quality = "QUARTER"
        assert await measure_backdrop_error(4) > 2 * MAX_FULL_QUALITY_ERROR
        viewport_tree = driver.morphs[0].tree.evaluated_get(bpy.context.evaluated_depsgraph_get())
        assert viewport_tree.nodes["Is Interactive"].outputs[0].default_value == 1

        await render_with_f12()
        assert measure_render_result_error() < MAX_FULL_QUALITY_ERROR
        scene.frame_start = scene.frame_end = scene.frame_current
        await render_with_f12(ctrl=True)
        assert measure_file_error(window.output_directory / "animation_5.png") < MAX_FULL_QUALITY_ERROR
        scene.frame_start, scene.frame_end = 1, 9

        await driver.wait_for_polls(2)
        preferences.preview_quality = "HALF"
        assert await measure_backdrop_error(2) > 2 * MAX_FULL_QUALITY_ERROR
        assert measure_render_result_error() < MAX_FULL_QUALITY_ERROR
        area = window.get_area("PROPERTIES")
        area.type = "IMAGE_EDITOR"
        area.spaces.active.image = bpy.data.images["Render Result"]
        assert await measure_backdrop_error(1) == 0
        assert measure_render_result_error() < MAX_FULL_QUALITY_ERROR
        area.type = "PROPERTIES"
    finally:
        preferences.preview_quality = "AUTO"

    await wait_for_divisor(1)
    window.run_operator(bpy.ops.screen.animation_play)
    await wait_for_divisor(2)
    window.run_operator(bpy.ops.screen.animation_cancel)
    scene.frame_current = 5
    assert await measure_backdrop_error(1) == 0
