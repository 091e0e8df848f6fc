"""Runs inside Blender: installs the zip, then steps each requested coroutine from a timer."""

import faulthandler
import json
import runpy
import select
import sys
import traceback
from pathlib import Path

import bpy

sys.path.insert(0, str(Path(__file__).parent))
from input_simulator import InputSimulator, yield_to_blender

STEP_INTERVAL_SECONDS = 0.01
faulthandler.enable()  # prints the Python stack if Blender crashes


async def serve_requests():
    view = bpy.context.preferences.view
    view.show_splash = view.show_tooltips = False
    view.smooth_view = 0
    bpy.ops.extensions.package_install_files(
        filepath=sys.argv[-1], repo="user_default", enable_on_install=True
    )
    while True:
        while not select.select([sys.stdin], [], [], 0)[0]:
            await yield_to_blender()
        path, name, output_directory = json.loads(sys.stdin.readline())
        window = InputSimulator(Path(output_directory))
        error = ""
        try:
            await window.reset_file()
            await runpy.run_path(path)[name](window)
        except Exception:
            screenshot_path = window.output_directory / "failure.png"
            error = f"{traceback.format_exc()}\nSee {screenshot_path}."
            window.take_screenshot().save(screenshot_path)
        print(f"\nRESULT {json.dumps(error)}", flush=True)


server = serve_requests()


def step_server():
    try:
        server.send(None)
    except Exception:
        traceback.print_exc()
        bpy.ops.wm.quit_blender()
        return None
    return STEP_INTERVAL_SECONDS


bpy.app.timers.register(step_server, first_interval=0.1, persistent=True)
