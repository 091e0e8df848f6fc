"""One frame of each kind of morph in the CPU compositor, beside a plain Mix node of the same two images."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import bpy
import numpy as np

from morphnode.blender.graph.builder import Graph, Output

from . import Row, Workload
from .pairs import SAME_SCENE, TITLE, write_input_pair

REPEAT_COUNT = 5
MIDDLE_FRAME = 20
# The full-size Map UV nodes that two layers need, without the two that pad an image.
SAMPLE_COUNT = 14
PREVIEW_DIVISORS = {"Half": 2, "Quarter": 4}


class MixComparison:
    """Times sockets of the current scene's tree, alternately with a Mix node of its first two images."""

    def __init__(self) -> None:
        self.tree = bpy.context.scene.compositing_node_group
        self.node = next(node for node in self.tree.nodes if node.name.startswith("Morph"))
        self.sources = [node.outputs[0] for node in self.tree.nodes if node.type == "IMAGE"][:2]
        self._mix = self.tree.nodes.new("ShaderNodeMix")
        self._mix.data_type = "RGBA"
        for source, socket in zip(self.sources, self._mix.inputs[6:8], strict=True):
            self.tree.links.new(source, socket)

    def measure_row(self, label: str, socket: Any = None, frame: int = MIDDLE_FRAME, target: str = "") -> Row:
        """Return the CPU time of rendering `socket`, by default the Morph node's, and its ratio to Mix.

        The ratio is of user time. Page faults can double a Mix node's total, depending on the heap's state.
        """
        bpy.context.scene.frame_set(frame)
        sockets = self._mix.outputs[2], socket or self.node.outputs[0]
        times = [[self._time_render(output) for output in sockets] for _ in range(REPEAT_COUNT + 1)]
        (mix_user, _), (user, system) = np.mean(times[1:], axis=0)
        value = f"{user + system:.2f} s, {user / mix_user:.1f}"
        return Row(f"{label}: CPU time, and user time over a Mix node's", value, target)

    def solve_with_layers(self, layers: str) -> None:
        self.node.node_tree.morphnode.layers = layers
        bpy.ops.morphnode.solve(node=self.node.name)

    def _time_render(self, socket: Any) -> tuple[float, float]:
        """Return the user and the system time in seconds."""
        self.tree.links.new(socket, self.tree.nodes["Group Output"].inputs[0])
        start = os.times()
        bpy.ops.render.render()
        end = os.times()
        return end.user - start.user, end.system - start.system


def measure_frame_rows(workload: Workload) -> Iterator[Row]:
    """The add-on must be registered. The current file is replaced."""
    comparison = _add_morph(*workload.pair)
    comparison.solve_with_layers("TWO")
    yield comparison.measure_row("A frame in two layers", target="5 at 1080p")
    yield from _measure_previews(comparison, "two layers")
    yield comparison.measure_row("A frame at Time 0", frame=bpy.context.scene.frame_start)
    comparison.solve_with_layers("ONE")
    yield comparison.measure_row("A frame in one layer")
    yield comparison.measure_row(f"{SAMPLE_COUNT} Map UV nodes alone", _add_samples(comparison))

    for kind in (SAME_SCENE, TITLE):
        kind_workload = workload._replace(directory=workload.directory / kind, pair_kind=kind)
        kind_workload.directory.mkdir(exist_ok=True)
        write_input_pair(kind_workload, None)
        comparison = _add_morph(*kind_workload.pair)
        yield comparison.measure_row(f"A frame of {kind.lower()}")
        yield from _measure_previews(comparison, kind.lower())

    _reset_file()
    files = [{"name": path.name} for path in workload.pair]
    bpy.ops.morphnode.add_blend(directory=str(workload.directory), files=files)
    comparison = MixComparison()
    yield comparison.measure_row("A blend of two images")
    yield from _measure_previews(comparison, "that blend")


def _reset_file() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.scene.render.compositor_device = "CPU"


def _add_morph(path_a: Path, path_b: Path) -> MixComparison:
    _reset_file()
    bpy.ops.morphnode.add(image_a=str(path_a), image_b=str(path_b))
    return MixComparison()


def _measure_previews(comparison: MixComparison, subject: str) -> Iterator[Row]:
    """The bpy module has no backdrop, so its renders are made to evaluate the tree as a backdrop would."""
    for name, divisor in PREVIEW_DIVISORS.items():
        with (
            mock.patch("morphnode.blender.sync.preview.is_interactive", return_value=True),
            mock.patch("morphnode.blender.sync.preview.select_divisor", return_value=divisor),
        ):
            row = comparison.measure_row(f"A {name} preview of {subject}")
        yield row


def _add_samples(comparison: MixComparison) -> Any:
    """Return the last socket of a chain of Map UV nodes with no arithmetic: the floor of two layers."""
    graph = Graph(comparison.tree)
    image, other_image = (Output(graph, source) for source in comparison.sources)
    points = graph.get_pixel_grid(other_image, 0.999)
    for _ in range(SAMPLE_COUNT):
        image = graph.sample(image, points)
    return image.socket
