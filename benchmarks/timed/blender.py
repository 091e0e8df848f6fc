"""The Morph node beside a plain Mix node, and Solve beside the library's, in the CPU compositor."""

import os
import subprocess
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any

import bpy

import morphnode
from morphnode.media import read_picture

from . import Row, Workload, compute_medians, measure_seconds
from .blender_frames import measure_frame_rows

REPEAT_COUNT = 7
SEQUENCE_LENGTH = 4
MIDDLE_FRAME = 20
ENABLE_SCRIPT = (
    "import sys, time, bpy; start = time.perf_counter(); import morphnode; morphnode.register();"
    " print(time.perf_counter() - start, file=sys.stderr)"
)


def measure_rows(workload: Workload) -> Iterator[Row]:
    os.environ["MORPHNODE_MODEL"] = str(workload.model)
    pairs = workload.write_panned_pairs(REPEAT_COUNT, workload.directory)
    bpy.ops.wm.read_factory_settings(use_empty=True)
    morphnode.register()
    model = morphnode.Model(workload.model)
    model.solve(*(read_picture(path).pixels for path in workload.pair))
    add_seconds = measure_seconds(
        bpy.ops.morphnode.add, image_a=str(workload.pair[0]), image_b=str(workload.pair[1])
    )
    yield Row(f"Blender {bpy.app.version_string}: the first Morph From Files", f"{add_seconds:.1f} s")

    scene = bpy.context.scene
    scene.frame_set(MIDDLE_FRAME)
    tree = scene.compositing_node_group
    node = tree.nodes["Morph"]
    sources = [node.inputs[side].links[0].from_node for side in "AB"]
    solve_times = []
    for pair in pairs:
        for source, path in zip(sources, pair, strict=True):
            source.image = bpy.data.images.load(str(path))  # which decodes it, as the library's are
        plates = [read_picture(path).pixels for path in pair]
        solve_times.append((measure_seconds(bpy.ops.morphnode.solve), measure_seconds(model.solve, *plates)))
    node_seconds, library_seconds = compute_medians(solve_times)
    yield Row("Solve, from the button to the result", f"{node_seconds:.2f} s")
    yield Row("… over the library's", f"{node_seconds / library_seconds:.2f}", "1.5")

    def solve_with_a_new_guide(index: int) -> float:
        bpy.ops.morphnode.add_guide(location=(0.2 + 0.15 * index, 0.5))
        return measure_seconds(bpy.ops.morphnode.solve)

    yield Row("… after placing a guide", f"{median(map(solve_with_a_new_guide, range(5))):.2f} s", "0.3 s")
    node.node_tree.morphnode.layers = "TWO"
    bpy.ops.morphnode.solve()
    directory = str(workload.directory / "frames")
    elapsed = measure_seconds(
        bpy.ops.morphnode.render_sequence,
        directory=directory,
        frame_start=MIDDLE_FRAME,
        frame_end=MIDDLE_FRAME + SEQUENCE_LENGTH - 1,
    )
    yield Row("A frame in two layers by Render Sequence, as 16-bit PNG", f"{elapsed / SEQUENCE_LENGTH:.2f} s")
    yield from _measure_file_size(workload, tree, node)
    yield from measure_frame_rows(workload)

    runs = (
        subprocess.run([sys.executable, "-c", ENABLE_SCRIPT], check=True, capture_output=True)
        for _ in range(3)
    )
    yield Row(
        "Enabling the add-on", f"{median(float(result.stderr.split()[-1]) for result in runs):.3f} s", "0.1 s"
    )


def _measure_file_size(workload: Workload, tree: Any, node: Any) -> Iterator[Row]:
    def measure_saved_megabytes() -> float:
        bpy.ops.wm.save_as_mainfile(filepath=str(workload.directory / "shot.blend"), compress=False)
        return (workload.directory / "shot.blend").stat().st_size / 1e6

    with_node = measure_saved_megabytes()
    node.inputs["Separate Style"].default_value = True
    bpy.ops.morphnode.solve()
    separate = measure_saved_megabytes()
    tree.nodes.remove(node)
    without = measure_saved_megabytes()
    yield Row("Added to a `.blend` by one pair", f"{with_node - without:.1f} MB", "5 MB")
    yield Row("… with Separate Style", f"{separate - without:.1f} MB", "30 MB")
