"""Rendering a scratch scene's node outputs to files, and reading them back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import MorphError
from ...core.sampling import Array
from ...core.steps import Steps
from ..compositors import get_active_output
from ..graph.builder import Graph, Output
from ..storage.pixels import read_exr
from .copying import apply_strip_animation
from .rendering import render_scene


@dataclass(frozen=True)
class ScratchScene:
    """A temporary copy of a Morph node's scene.

    `node` is the Morph node's copy, `graph` adds nodes to its tree, and `strip` is the transition's copy or
    None. `source_scenes` are the copies of other scenes that it renders. `is_slow` marks a 3D render.
    """

    scene: Any
    node: Any
    graph: Graph
    strip: Any
    source_scenes: tuple[Any, ...]
    output_directory: Path
    is_slow: bool

    def render_outputs(
        self, outputs: Mapping[str, Output], frames: Iterable[int]
    ) -> Steps[list[dict[str, Array]]]:
        """Return, for each frame, each output as (H, W, 4) floats in the working space, bottom row first."""
        # Every file that is written would otherwise be converted to the scene's output color space.
        self.scene.render.image_settings.color_management = "FOLLOW_SCENE"
        if not self.strip:
            for name, output in outputs.items():
                _set_float_format(self.add_file_output(name, output).format)
        images_by_frame = []
        for frame in frames:
            if self.strip:
                images = yield from self._render_through_strip(outputs, frame)
            else:
                yield from self.render_frame(frame)
                images = {name: read_exr(self.get_output_path(name)) for name in outputs}
            images_by_frame.append(images)
        return images_by_frame

    def add_file_output(self, name: str, output: Output) -> Any:
        """Add and return a File Output node that writes `output` to `get_output_path(name)`."""
        node = self.graph.add_node(
            "CompositorNodeOutputFile", directory=str(self.output_directory), file_name=""
        )
        node.format.media_type = "IMAGE"
        node.file_output_items.new("RGBA", f"{name}_")
        self.graph.tree.links.new(output.socket, node.inputs[0])
        node.save_as_render = False
        return node

    def add_seed_image(self) -> Output:
        """Return an image for nodes to resize. The node's own maps cannot serve, as they may be missing."""
        return self.graph.call_node("CompositorNodeImage", image=bpy.data.images.new(".Morph seed", 2, 2))[0]

    def get_output_path(self, name: str) -> Path:
        for path in self.output_directory.glob(f"{name}_*"):
            return path
        raise MorphError(f"Blender could not write to {self.output_directory.parent}: the disk may be full.")

    def render_frame(self, frame: int, **options: bool) -> Steps[None]:
        for path in self.output_directory.iterdir():
            path.unlink()
        yield from render_scene(self.scene, frame, self.is_slow, "the node's inputs", **options)

    def _render_through_strip(self, outputs: Mapping[str, Output], frame: int) -> Steps[dict[str, Array]]:
        """A strip's tree runs no File Output node, so each output in turn is rendered as its result."""
        render = self.scene.render
        render.filepath = str(self.output_directory / "strip_")
        render.image_settings.media_type = "IMAGE"
        _set_float_format(render.image_settings)
        apply_strip_animation(self.scene, frame)
        images = {}
        for name, output in outputs.items():
            self.graph.tree.links.new(output.socket, get_active_output(self.graph.tree).inputs[0])
            self.strip.invalidate_cache("RAW")  # or Blender may return the previous output's image
            yield from self.render_frame(frame, write_still=True)
            images[name] = read_exr(self.get_output_path("strip"))
        return images


def _set_float_format(image_format: Any) -> None:
    image_format.file_format = "OPEN_EXR"
    image_format.color_mode = "RGBA"
    image_format.color_depth = "32"
    image_format.exr_codec = "NONE"
