"""Drawing primitives. Positions are region pixels, and sizes are at UI scale 1."""

from typing import Any

import blf
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ...core.sampling import Array
from .panes import Box
from .state import get_ui_scale

Color = tuple[float, ...]

WHITE = (1.0, 1.0, 1.0, 1.0)
BACKGROUND_COLOR = (0.16, 0.16, 0.16, 1.0)
TEXT_COLOR = (0.85, 0.85, 0.85, 1.0)
SHADOW_ALPHA = 0.7
UNIT_CIRCLE = np.stack([function(np.linspace(0, 2 * np.pi, 21)) for function in (np.cos, np.sin)], axis=1)


def _get_corners(box: Box) -> Array:
    """Return the vertices (4, 2) of a triangle strip."""
    return np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.float32) * np.float32(box[2:]) + np.float32(box[:2])


def fill_box(box: Box, color: Color) -> None:
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    shader.uniform_float("color", color)
    batch_for_shader(shader, "TRI_STRIP", {"pos": _get_corners(box)}).draw(shader)


def draw_texture(box: Box, texture: Any, vertices: Array | None = None) -> None:
    """Draw `texture` over `box`, or only its part under the triangle strip `vertices` (4, 2)."""
    vertices = _get_corners(box) if vertices is None else vertices
    shader = gpu.shader.from_builtin("IMAGE")
    shader.bind()
    shader.uniform_sampler("image", texture)
    attributes = {"pos": vertices, "texCoord": ((vertices - box[:2]) / box[2:]).astype(np.float32)}
    batch_for_shader(shader, "TRI_STRIP", attributes).draw(shader)


def draw_circle(center: Array, radius: float, color: Color, width: float) -> None:
    draw_polyline(center + UNIT_CIRCLE * radius * get_ui_scale(), color, width)


def draw_polyline(points: Array, color: Color, width: float, closed: bool = False) -> None:
    """Draw `points` (N, 2) with a dark outline, so that the line is visible on any image."""
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    points = np.concatenate([points, points[:1]]) if closed else points
    positions = np.pad(points, ((0, 0), (0, 1))).astype(np.float32)
    batch = batch_for_shader(shader, "LINE_STRIP", {"pos": positions})
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    for pass_color, pass_width in (((0, 0, 0, SHADOW_ALPHA * color[3]), width + 1.6), (color, width)):
        shader.uniform_float("lineWidth", pass_width * get_ui_scale())
        shader.uniform_float("color", pass_color)
        batch.draw(shader)


def measure_text(text: str, size: int = 12) -> float:
    """Return the width of `text` in pixels."""
    blf.size(0, size * get_ui_scale())
    return blf.dimensions(0, text)[0]


def draw_text(text: str, position: Any, color: Color, size: int = 12) -> None:
    blf.size(0, size * get_ui_scale())
    blf.enable(0, blf.SHADOW)
    blf.shadow(0, 6, 0, 0, 0, SHADOW_ALPHA)
    blf.shadow_offset(0, 0, 0)
    blf.color(0, *color)
    blf.position(0, round(float(position[0])), round(float(position[1])), 0)
    blf.draw(0, text)
    blf.disable(0, blf.SHADOW)
    gpu.state.blend_set("ALPHA")  # blf resets it
