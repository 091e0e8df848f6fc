"""Fails a render with a given message. A handler cannot do that, but a render engine can."""

import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..graph.builder import ERROR_COLOR
from .overrides import get_overrides


class ErrorEngine(bpy.types.RenderEngine):
    """It is registered only during a failed render."""

    bl_idname = "MORPHNODE_ERROR"
    bl_label = "Morph Error"
    message = ""

    def render(self, _depsgraph: Any) -> None:
        width, height = self.resolution_x, self.resolution_y
        result = self.begin_result(0, 0, width, height)
        pixels = np.tile(np.array(ERROR_COLOR, np.float32), width * height)
        result.layers[0].passes["Combined"].rect.foreach_set(pixels)
        self.end_result(result)
        self.report({"ERROR"}, self.message)


def substitute_error_engine(scene: Any, message: str) -> None:
    """From `render_init` on the main thread, make the render raise `message` and write nothing."""
    overrides = get_overrides(scene)
    ErrorEngine.message = message
    if not ErrorEngine.is_registered:
        bpy.utils.register_class(ErrorEngine)
        overrides.cleanup.callback(bpy.utils.unregister_class, ErrorEngine)
    render = scene.render
    overrides.set_property(render, "engine", ErrorEngine.bl_idname)
    # Blender calls the engine only for a 3D render, which needs a camera and a view layer.
    overrides.set_property(render, "use_compositing", False)
    overrides.set_property(render, "use_sequencer", False)
    overrides.set_property(scene.view_layers[0], "use", True)
    if scene.camera is None:
        camera = bpy.data.cameras.new("Morph Error")
        overrides.cleanup.callback(bpy.data.cameras.remove, camera)  # which removes its object too
        overrides.set_property(scene, "camera", bpy.data.objects.new(camera.name, camera))
    # Blender opens a movie, or touches a placeholder, before it calls the engine.
    directory = overrides.cleanup.enter_context(
        tempfile.TemporaryDirectory(prefix="morphnode", ignore_cleanup_errors=True)
    )
    overrides.set_property(render, "filepath", str(Path(directory, "frame")))
