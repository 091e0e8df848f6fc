"""Time the Morph editor in a real window, on two 1080p plates: `python benchmarks/editor.py`."""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "window"))
FRAME_COUNT = 48
# On the astronaut's collar and shoulder, and from her hair outward.
CLICK_POINTS = [(0.5, 0.93), (0.15, 0.92)]
STROKES = [[(0.78, 0.4), (0.85, 0.45), (0.9, 0.5)], [(0.22, 0.3), (0.15, 0.3), (0.1, 0.3)]]


class Redraw(NamedTuple):
    timestamp: float
    content: Any
    frame: int


class Latency(NamedTuple):
    """In seconds."""

    first_result: float
    finished_draft: float


def print_latency(label: str, latencies: list[Latency]) -> None:
    medians = (f"{median(column):.2f} s" for column in zip(*latencies, strict=True))
    print(f"| {label} |", " | ".join(medians), "|")


async def measure_editor(window: Any) -> None:
    """Print the table's rows. It runs inside Blender."""
    from editor_driver import ASTRONAUT_LANDMARKS, CAT_LANDMARKS, EditorDriver
    from input_simulator import import_addon_module

    driver = EditorDriver(window)
    await driver.add_morph(frame_end=FRAME_COUNT)
    window.scene.render.resolution_x = 1920
    window.scene.render.resolution_y = 1080
    driver.settings.fit = "STRETCH"
    driver.settings.layers = "ONE"
    await driver.read_viewer()
    await driver.open_editor()
    redraws: list[Redraw] = []

    def record_redraw() -> None:
        redraws.append(Redraw(time.monotonic(), driver.editor.preview.content, window.scene.frame_current))

    async def measure_edit(side: str, points: list[tuple[float, float]], **modifiers: bool) -> Latency:
        """Press at the first of `points`, drag along them, and time what follows the release."""
        preview = driver.editor.preview
        await window.move_pointer(driver.to_window_pixels(side, points[0]), **modifiers)
        if driver.options.tool == "SUBJECT":
            await window.wait_until(lambda: driver.editor.tool.click_preview)
        await window.send_event("LEFTMOUSE", **modifiers)
        for point in points[1:]:
            await window.move_pointer(driver.to_window_pixels(side, point), **modifiers)
        await window.process_events(3)  # a user holds the button for longer than the press takes to draw
        old_content = preview.content
        start_time = time.monotonic()
        await window.send_event("LEFTMOUSE", "RELEASE", **modifiers)
        await window.wait_until(lambda: redraws[-1].content is not old_content)
        first_result = time.monotonic() - start_time
        await window.wait_until(lambda: redraws[-1].content is preview.content and not preview.is_busy)
        latency = Latency(first_result, time.monotonic() - start_time)
        await driver.wait_until_solved()
        await driver.wait_for_preview()
        return latency

    async def print_guide_latency(label: str) -> None:
        """A click in A only proposes the match that the morph has already, so the click in B is timed."""
        latencies = []
        for point_a, point_b in zip(ASTRONAUT_LANDMARKS, CAT_LANDMARKS, strict=True):
            await measure_edit("a", [point_a])
            latencies.append(await measure_edit("b", [point_b]))
        print_latency(label, latencies)
        for _ in ASTRONAUT_LANDMARKS:
            driver.settings.guides.morphnode.selected = 0
            await driver.press_key("X")
        assert not driver.read_guides()
        await driver.wait_until_solved()

    async def print_frame_rate(label: str) -> None:
        await window.wait_until(lambda: window.scene.frame_current == 2)
        redraws.clear()
        await window.wait_until(lambda: window.scene.frame_current == FRAME_COUNT)
        step_count = len({redraw.frame for redraw in redraws}) - 1
        frame_rate = step_count / (redraws[-1].timestamp - redraws[0].timestamp)
        print(f"| Frames a second, {label} | {frame_rate:.0f} |")

    window.bpy.types.SpaceImageEditor.draw_handler_add(record_redraw, (), "WINDOW", "POST_PIXEL")
    print("\n| From the button's release | First result on screen | Finished draft |\n|---|--:|--:|")
    await print_guide_latency("A guide, in one layer")
    driver.settings.layers = "TWO"
    await driver.wait_until_solved()
    await driver.wait_for_preview()
    await print_guide_latency("A guide, in two layers")
    await driver.press_key("FOUR")
    print_latency("A subject click", [await measure_edit("a", [point], ctrl=True) for point in CLICK_POINTS])
    await driver.press_key("B")
    print_latency("A brush stroke", [await measure_edit("a", stroke) for stroke in STROKES])
    await driver.scrub_to(0)
    await window.press_key("SPACE")
    await print_frame_rate("on the first loop")
    await print_frame_rate("on the second loop")
    import_addon_module("blender.editor.drawing").draw_editor = lambda *_: None
    await print_frame_rate("with nothing drawn, which is Blender's own limit")


def main() -> None:
    from blender_process import BlenderProcess

    with (
        tempfile.TemporaryDirectory() as directory,
        BlenderProcess(Path(directory)) as blender,
        redirect_stdout(StringIO()) as output,
    ):
        error = blender.run_coroutine(Path(__file__).resolve(), "measure_editor")
    print(*(line for line in output.getvalue().splitlines() if line.startswith("|")), sep="\n")
    sys.exit(error or None)


if __name__ == "__main__":
    main()
