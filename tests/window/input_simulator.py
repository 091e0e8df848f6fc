"""Simulated mouse and keyboard input inside Blender. Positions are window pixels, with y up."""

import importlib
import os
import time
import types
from unittest import mock

import numpy as np

# Only a failing test waits this long, so it allows for a heavily loaded machine.
TIMEOUT_SECONDS = 180
KEY_TYPES = {" ": "SPACE"}


@types.coroutine
def yield_to_blender():
    """Suspend the test for one pass of Blender's event loop."""
    yield


def import_addon_module(name):
    return importlib.import_module(f"bl_ext.user_default.morphnode.{name}")


class InputSimulator:
    """`action_count` counts the user's actions: each click, drag, menu choice or key."""

    def __init__(self, output_directory):
        self.bpy = importlib.import_module("bpy")  # pytest imports this module too, without bpy
        self.output_directory = output_directory
        self.action_count = 0
        self._pointer = (0, 0)

    @property
    def top_window(self):
        """The newest window, which is the file browser's while one is open."""
        return self.bpy.context.window_manager.windows[-1]

    @property
    def main_window(self):
        return self.bpy.context.window_manager.windows[0]

    @property
    def scene(self):
        return self.main_window.scene

    def get_area(self, area_type):
        areas = (area for area in self.top_window.screen.areas if area.type == area_type)
        return max(areas, key=lambda area: area.height)

    def get_region(self, area_type, region_type="WINDOW"):
        return next(region for region in self.get_area(area_type).regions if region.type == region_type)

    def run_operator(self, operator, area_type=None, *, push_undo=False, **properties):
        """Call `operator` as a script does, or with `push_undo` as a button does."""
        override = (
            {"area": self.get_area(area_type), "region": self.get_region(area_type)} if area_type else {}
        )
        with self.bpy.context.temp_override(window=self.top_window, **override):
            return operator("EXEC_DEFAULT", push_undo, **properties)

    async def reset_file(self):
        with self.bpy.context.temp_override(window=self.main_window):
            self.bpy.ops.wm.read_homefile(load_ui=True)
        await self.process_events(3)
        # Software OpenGL takes a minute to compile the GPU compositor's shaders.
        self.scene.render.compositor_device = "CPU"

    async def switch_workspace(self, name):
        self.top_window.workspace = self.bpy.data.workspaces[name]
        await self.process_events(4)

    async def process_events(self, pass_count=2):
        for _ in range(pass_count):
            await yield_to_blender()

    async def wait_until(self, condition, pass_count=1):
        """Return the first true value of `condition()`, checked every `pass_count` event loop passes."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"the condition was still false after {TIMEOUT_SECONDS} s"
            await self.process_events(pass_count)
        return value

    async def wait_for_calls(self, owner, name, call_count):
        """Wait until a timer has called `owner.name` `call_count` more times."""
        with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
            await self.wait_until(lambda: spy.call_count >= call_count)

    async def send_event(self, event_type, value="PRESS", **options):
        x, y = self._pointer
        self.top_window.event_simulate(event_type, value, x=x, y=y, **options)
        await yield_to_blender()

    async def move_pointer(self, position, **modifiers):
        self._pointer = tuple(round(float(coordinate)) for coordinate in position)
        await self.send_event("MOUSEMOVE", "NOTHING", **modifiers)

    async def hover_area(self, area_type, x_fraction=0.5):
        region = self.get_region(area_type)
        await self.move_pointer((region.x + region.width * x_fraction, region.y + region.height / 2))

    async def press_key(self, key_type, **modifiers):
        self.action_count += 1
        await self.send_event(key_type, **modifiers)
        await self.send_event(key_type, "RELEASE")

    def press_real_key(self, key_name):
        """Send a key through the X server, as a render ignores a simulated Esc. Ends all simulated input."""
        self.bpy.app.use_event_simulate = False
        print(f"\nXDOTOOL mousemove 700 600 sleep 0.2 mousemove 710 610 sleep 0.2 key {key_name}", flush=True)

    async def click(self, position, **modifiers):
        await self.drag([position], **modifiers)

    async def drag(self, positions, button="LEFTMOUSE", **modifiers):
        self.action_count += 1
        await self.move_pointer(positions[0], **modifiers)
        await self.send_event(button, **modifiers)
        for position in positions[1:]:
            await self.move_pointer(position, **modifiers)
        await self.send_event(button, "RELEASE", **modifiers)

    async def choose_from_add_menu(self, area_type, query):
        """Press Shift-A and choose the first result of the menu's search for `query`, as one action."""
        action_count = self.action_count
        await self.hover_area(area_type)
        await self.press_key("A", shift=True)
        await self.process_events()
        for character in query:
            await self.send_event(KEY_TYPES.get(character, character.upper()), unicode=character)
        await self.process_events(4)
        await self.press_key("RET")
        self.action_count = action_count + 1

    async def browse_to(self, directory):
        """Wait for the file browser to open, and point it at `directory`."""

        def get_parameters():
            area = self.top_window.screen.areas[0]
            return area.type == "FILE_BROWSER" and area.spaces.active.params

        (await self.wait_until(get_parameters)).directory = os.fsencode(directory)
        await self.process_events(4)
        await self.hover_area("FILE_BROWSER")

    async def select_all_files(self, file_count):
        """Press A as one action. A thread lists the files, so repeat it until `file_count` are selected."""

        def count_selected_files():
            area = self.get_area("FILE_BROWSER")
            region = self.get_region("FILE_BROWSER")
            with self.bpy.context.temp_override(window=self.top_window, area=area, region=region):
                return len(self.bpy.context.selected_files or ())

        deadline = time.monotonic() + TIMEOUT_SECONDS
        action_count = self.action_count
        while count_selected_files() != file_count:
            assert time.monotonic() < deadline, f"the browser never listed {file_count} files"
            await self.press_key("A")
        self.action_count = action_count + 1

    async def confirm_browser(self):
        self.action_count += 1
        await self.send_event("RET")
        await self.wait_until(lambda: len(self.bpy.context.window_manager.windows) == 1)

    async def find_button(self, command, area_type, region_type="UI", x_fraction=0.5):
        """Return the position of the button that runs `command`, by scanning a sidebar or a header."""
        area = self.get_area(area_type)
        region = self.get_region(area_type, region_type)
        if region_type == "HEADER":
            y = region.y + region.height / 2
            positions = [(x, y) for x in range(region.x + 20, region.x + region.width, 18)]
        else:
            x = region.x + region.width * x_fraction
            positions = [(x, y) for y in range(region.y + region.height - 30, region.y, -14)]
        for position in positions:
            await self.move_pointer(position)
            await yield_to_blender()
            with self.bpy.context.temp_override(window=self.top_window, area=area, region=region):
                if self.bpy.ops.ui.copy_python_command_button.poll():
                    self.bpy.ops.ui.copy_python_command_button()
                    if command in self.bpy.context.window_manager.clipboard:
                        return position
        raise AssertionError(f"no button runs {command}")

    async def click_button(self, command, area_type, region_type="UI", x_fraction=0.5):
        await self.click(await self.find_button(command, area_type, region_type, x_fraction))
        await self.process_events()

    def take_screenshot(self):
        from PIL import ImageGrab

        return ImageGrab.grab(xdisplay=os.environ["DISPLAY"])

    def read_screen(self, left, bottom, width, height):
        """Return that rectangle of the screen as (height, width, 3) from 0 to 255, top row first."""
        screen = np.asarray(self.take_screenshot(), np.float32)[::-1]
        return screen[round(bottom) : round(bottom + height), round(left) : round(left + width)][::-1]
