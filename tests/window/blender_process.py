"""A Blender with a window on its own virtual display and the built zip installed, which runs coroutines."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from assets import write_assets

from morphnode.model.default import get_default_model_path
from morphnode_export.addon.build import build_addon

LAUNCHER = Path(__file__).parents[2] / "scripts" / "blender_window.sh"
SCREEN_SIZE = (1440, 900)


class BlenderProcess(ExitStack):
    """Blender sees `directory` and the checkout. It starts on demand, and restarts after a failure."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self._process = None
        self._zip_path = build_addon(directory, "linux-x64", get_default_model_path())
        write_assets(directory / "assets")
        (directory / "user").mkdir()
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith("MORPHNODE_")
        }
        # With the default TMPDIR, Blender would overwrite the developer's own quit.blend.
        self._environment |= {"BLENDER_USER_RESOURCES": str(directory / "user"), "TMPDIR": str(directory)}

    def run_coroutine(self, path, name):
        """Run `async def name(window)` of the file at `path`. Return the error message, or "" on success."""
        process = self._process = self._process or self._start_blender()
        output_directory = tempfile.mkdtemp(dir=self.directory)
        print(json.dumps([str(path), name, output_directory]), file=process.stdin, flush=True)
        error = ""
        needs_restart = False
        for line in process.stdout:
            print(line, end="")
            keyword, _, argument = line.strip().partition(" ")
            if keyword == "RESULT":
                error = json.loads(argument) or error
                break
            if keyword == "XDOTOOL":
                subprocess.run(["xdotool", *argument.split()], env=self._environment, check=True)
                needs_restart = True  # after a real event, Blender accepts no simulated ones
            elif keyword == "Traceback":
                # Blender only prints an exception from a timer, a panel or a handler.
                error = "Blender printed a traceback."
        else:
            error = f"Blender crashed with exit status {process.wait()}."
        if error or needs_restart:
            self.close()
            self._process = None
        return error

    def _start_blender(self):
        screen = "{}x{}x24".format(*SCREEN_SIZE)
        xvfb = self._spawn_process(
            ["Xvfb", "-displayfd", "1", "-screen", "0", screen], stderr=subprocess.DEVNULL
        )
        self._environment["DISPLAY"] = f":{xvfb.stdout.readline().strip()}"
        command = [
            *(LAUNCHER, "--factory-startup", "--enable-event-simulate", "-noaudio"),
            *("--window-geometry", "0", "0", *map(str, SCREEN_SIZE)),
            *("--python", Path(__file__).with_name("coroutine_runner.py"), "--", self._zip_path),
        ]
        return self._spawn_process(
            command, stdin=subprocess.PIPE, stderr=subprocess.STDOUT, env=self._environment
        )

    def _spawn_process(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
        self.callback(process.terminate)
        return process
