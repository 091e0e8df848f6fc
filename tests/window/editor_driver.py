"""Drives the add-on in the window's tests: sets up a morph, waits for its solves and operates its editor."""

import numpy as np
from input_simulator import import_addon_module

NODE_EDITOR = "NODE_EDITOR"
IMAGE_EDITOR = "IMAGE_EDITOR"
# Both eyes and the nose, as fractions of the image from its top left.
ASTRONAUT_LANDMARKS = [(0.40, 0.44), (0.60, 0.45), (0.50, 0.55)]
CAT_LANDMARKS = [(0.27, 0.38), (0.75, 0.45), (0.57, 0.81)]
SLOW_SAMPLE_COUNT = 100_000


def compute_mean_difference(image_a, image_b):
    """Return the mean absolute difference in 8-bit code values, at 96 px so that sampling does not matter."""
    from PIL import Image

    def downscale_image(image):
        small = Image.fromarray(image.round().astype(np.uint8)).resize((96, 96), Image.Resampling.BILINEAR)
        return np.asarray(small, np.float32)

    return float(np.abs(downscale_image(image_a) - downscale_image(image_b)).mean())


def is_close(actual, expected, tolerance=0.004):
    if np.shape(actual) != np.shape(expected):
        return False
    return bool(np.abs(np.subtract(actual, expected)).max() < tolerance)


def is_stale(morph):
    return import_addon_module("blender.invalidation.state").get_node_state(morph).is_stale


class EditorDriver:
    """Holds no reference to Blender's data, which an undo would free."""

    def __init__(self, window):
        self.window = window
        self.bpy = window.bpy
        self.asset_directory = window.output_directory.parent / "assets"

    @property
    def tree(self):
        return self.window.scene.compositing_node_group

    @property
    def morphs(self):
        with self.bpy.context.temp_override(window=self.window.main_window):
            return import_addon_module("blender.nodes").find_context_morphs(self.bpy.context)

    @property
    def settings(self):
        return self.morphs[0].settings

    @property
    def editor(self):
        session = import_addon_module("blender.editor.host").host_state.session
        return session and session.editor

    @property
    def options(self):
        return self.bpy.context.window_manager.morphnode

    @property
    def scheduler_state(self):
        return import_addon_module("blender.jobs.scheduler").scheduler_state

    @property
    def is_job_running(self):
        return self.scheduler_state.job is not None

    def read_asset(self, name):
        from PIL import Image

        return np.asarray(Image.open(self.asset_directory / f"{name}.png"), np.float32)

    async def add_morph(self, *image_names, frame_end=9):
        """Run Morph From Files as a script does, and frame its nodes in the Compositing workspace."""
        window = self.window
        await window.switch_workspace("Compositing")
        files = [{"name": f"{name}.png"} for name in image_names or ("astronaut", "cat")]
        window.run_operator(
            self.bpy.ops.morphnode.add, directory=str(self.asset_directory), files=files, frame_end=frame_end
        )
        window.scene.frame_current = 5
        framing = import_addon_module("blender.ui.framing")
        framing.show_backdrop_and_sidebar(window.scene)
        await window.process_events(4)
        framing.frame_selected_nodes(window.scene)
        await window.process_events()
        self.push_undo_step()

    def connect_render_layers(self):
        """Feed input A from a one-sample Cycles render of the default cube."""
        scene = self.window.scene
        scene.render.engine = "CYCLES"
        scene.cycles.use_adaptive_sampling = scene.cycles.use_denoising = False
        scene.cycles.samples = 1
        self.settings.layers = "ONE"
        self.bpy.context.preferences.view.render_display_type = "NONE"
        render_layers = self.tree.nodes.new("CompositorNodeRLayers")
        self.tree.links.new(render_layers.outputs[0], self.tree.nodes["Morph"].inputs["A"])

    async def start_slow_capture(self):
        """Move the cube and press F12, then wait until the solve is rendering a scene that takes minutes."""
        self.window.scene.cycles.samples = SLOW_SAMPLE_COUNT
        self.window.scene.objects["Cube"].location.x += 1
        await self.window.process_events()
        await self.window.press_key("F12")

        def is_capturing():
            """The probes before the capture render few samples."""
            scratch_scenes = (scene for scene in self.bpy.data.scenes if scene != self.window.scene)
            is_slow = any(scene.cycles.samples == SLOW_SAMPLE_COUNT for scene in scratch_scenes)
            return is_slow and self.bpy.app.is_job_running("RENDER")

        await self.window.wait_until(is_capturing)
        await self.window.process_events(10)
        assert is_capturing() and self.is_job_running

    def push_undo_step(self):
        """Blender does this after each edit of a property in the interface, but not after a script's."""
        self.window.run_operator(self.bpy.ops.ed.undo_push)

    async def wait_for_polls(self, poll_count):
        """Wait until the scheduler has checked the nodes `poll_count` more times."""
        await self.window.wait_for_calls(
            import_addon_module("blender.jobs.scheduler"), "poll_nodes", poll_count
        )

    async def wait_until_solved(self):
        """Wait for every automatic solve."""

        def is_solved():
            return not any(is_stale(morph) for morph in self.morphs if morph.settings.automatic)

        await self.wait_until_idle_and(is_solved)

    async def wait_until_idle_and(self, condition):
        """Wait until no job runs and `condition()` holds. It may be slow, so it is checked at intervals."""
        await self.window.wait_until(lambda: not self.is_job_running and condition(), pass_count=8)

    async def read_viewer(self):
        """Return the solved morph in the Viewer as (H, W, 3) sRGB from 0 to 255, top row first."""

        def get_viewer_image():
            image = self.bpy.data.images.get("Viewer Node")
            return image and not self.bpy.app.is_job_running("COMPOSITE") and min(image.size) and image

        await self.wait_until_solved()
        await self.window.process_events(4)  # the compositor's job starts after the next depsgraph update
        image = await self.window.wait_until(get_viewer_image)
        linear = import_addon_module("blender.storage.pixels").read_pixels(image)[::-1, :, :3]
        return 255 * import_addon_module("core.color").linear_to_srgb(linear.clip(0, 1))

    async def open_editor(self, area_type=NODE_EDITOR):
        await self.window.click_button("morphnode.edit", area_type)
        await self.wait_for_preview()

    async def wait_for_preview(self):
        """Wait until the editor has drawn the result of every edit so far."""
        await self.window.wait_for_calls(self.editor.preview, "advance_work", 1)
        await self.window.wait_until(lambda: self.editor.preview.content and not self.editor.preview.is_busy)
        assert not self.editor.preview.error, self.editor.preview.error
        await self.window.process_events(3)

    async def close_editor(self):
        await self.window.click_button("morphnode.leave_editor", IMAGE_EDITOR, "HEADER")
        await self.window.wait_until(lambda: self.editor is None)
        await self.window.process_events()

    def get_pane(self, name):
        panes = self.editor.get_panes(self.window.get_area(IMAGE_EDITOR))
        return next(pane for pane in panes if pane.name == name)

    def to_window_pixels(self, pane_name, points):
        region = self.window.get_region(IMAGE_EDITOR)
        return self.get_pane(pane_name).to_pixels(points) + np.array([region.x, region.y])

    def read_pane(self, name):
        region = self.window.get_region(IMAGE_EDITOR)
        left, bottom, width, height = self.get_pane(name).image_box
        return self.window.read_screen(region.x + left, region.y + bottom, width, height)

    def compare_pane(self, name, expected_image):
        return compute_mean_difference(self.read_pane(name), expected_image)

    async def click_in_pane(self, pane_name, point, **modifiers):
        await self.window.click(self.to_window_pixels(pane_name, point), **modifiers)

    async def drag_in_pane(self, pane_name, points, **modifiers):
        await self.window.drag(self.to_window_pixels(pane_name, points), **modifiers)

    async def scrub_to(self, fraction):
        region = self.window.get_region(IMAGE_EDITOR)
        bar = self.editor.get_time_bar(self.window.get_area(IMAGE_EDITOR))
        await self.window.drag(
            [(region.x + bar.left + (bar.width - 1) * x, region.y + bar.bottom + 5) for x in (0.5, fraction)]
        )
        await self.wait_for_preview()

    async def add_point_pair(self, point_a, point_b):
        await self.click_in_pane("a", point_a)
        await self.click_in_pane("b", point_b)

    async def press_key(self, key_type, **modifiers):
        await self.window.hover_area(IMAGE_EDITOR, 0.3)
        await self.window.press_key(key_type, **modifiers)
        await self.wait_for_preview()

    def read_guides(self, morph=None):
        """Return each pair's control points on A and on B in the mask, as fractions of the square images."""
        morph = morph or self.morphs[0]
        reading = import_addon_module("blender.guides.reading")
        (guides,) = reading.evaluate_guides(morph.settings.guides, morph.current_frame_range)
        mask_points = (np.array([pair.get_control_points(side) for side in "ab"]) for pair in guides.pairs)
        return [(points * (1, -1) + (0, 1)).squeeze() for points in mask_points]
