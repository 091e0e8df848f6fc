"""Images that show what a solve found: its mattes, matches, fields and candidates."""

import numpy as np

from ..core.color import from_display
from ..core.sampling import Array, get_pixel_grid, lerp, resize_image, sample_bilinear
from ..frame.solution import Solution
from ..frame.track import find_top_layers
from .diagnostics import get_diagnostics
from .features.proxy import PROXY_SIZE, Proxy

DEBUG_IMAGE_NAMES = ("mattes", "matches", "field", "candidates")
MATCH_GRID_SIZE = 20


def render_debug_images(solution: Solution, a: Array, b: Array) -> dict[str, Array]:
    """Return an opaque, scene-linear (h, w, 4) image for each of `DEBUG_IMAGE_NAMES`.

    `a` and `b` are the (H, W, 4) plates. Each image is a row of panels of at most `PROXY_SIZE` a side:

    mattes: A and B, with each layer in front of the base tinted in its own hue.
    matches: A and B, with corresponding points in the same hue. A dot's size shows its confidence.
    field: each layer, from back to front. Hue is the direction from A to B, and saturation the distance.
    candidates: each scored candidate's midpoint, in the order of the diagnostics, and then the same with its
        damage in magenta. It is one gray panel if nothing was scored.
    """
    proxies = Proxy(a), Proxy(b)
    aspect = proxies[0].aspect
    shape = max(1, round(PROXY_SIZE / max(aspect, 1))), max(1, round(PROXY_SIZE * min(aspect, 1)))
    images = [_flatten_over_gray(proxy.get_display_image(PROXY_SIZE), shape) for proxy in proxies]
    rows = (
        _draw_mattes(solution, images),
        _draw_matches(solution, images),
        _draw_fields(solution, shape),
        _draw_candidates(solution, shape),
    )
    return {name: _join_panels(panels) for name, panels in zip(DEBUG_IMAGE_NAMES, rows, strict=True)}


def _draw_mattes(solution: Solution, images: list[Array]) -> list[Array]:
    layer_mattes = [layer.mattes for layer in solution.layers if layer.mattes is not None]
    panels = []
    for side, image in enumerate(images):
        panel = image / 2
        for index, mattes in enumerate(layer_mattes):
            alpha = resize_image(np.ascontiguousarray(mattes[..., side, None]), *image.shape[:2])
            panel = lerp(panel, (image + _hue_to_rgb(np.array(index / len(layer_mattes)))) / 2, alpha)
        panels.append(panel)
    return panels


def _draw_matches(solution: Solution, images: list[Array]) -> list[Array]:
    panels = [image.copy() for image in images]
    grid = get_pixel_grid(MATCH_GRID_SIZE).reshape(-1, 2)
    colors = _hue_to_rgb(2 * grid[:, 0] + grid[:, 1])
    for index, layer in enumerate(solution.layers):
        offsets = sample_bilinear(layer.field, grid) / 2
        endpoints = grid + offsets[:, :2], grid + offsets[:, 2:]
        radii = 1 + 2 * sample_bilinear(layer.confidence[..., None], grid)[:, 0]
        is_visible = find_top_layers(solution.layers, endpoints[0]) == index
        for panel, points in zip(panels, endpoints, strict=True):
            for point, radius, color in zip(
                points[is_visible], radii[is_visible], colors[is_visible], strict=True
            ):
                _draw_dot(panel, point, radius, color)
    return panels


def _draw_dot(panel: Array, point: Array, radius: float, color: Array) -> None:
    height, width = panel.shape[:2]
    dx, dy = np.arange(width) + 0.5 - point[0] * width, np.arange(height) + 0.5 - point[1] * height
    panel[dx**2 + dy[:, None] ** 2 <= radius**2] = color


def _draw_fields(solution: Solution, shape: tuple[int, int]) -> list[Array]:
    fields = (resize_image(layer.field, *shape) for layer in solution.layers)
    flows = [(values[..., 2:] - values[..., :2]) @ np.array([shape[1], 1j * shape[0]]) for values in fields]
    max_distance = max(float(np.abs(flow).max()) for flow in flows) + 1e-6
    return [
        1 + (_hue_to_rgb(np.angle(flow) / (2 * np.pi)) - 1) * (np.abs(flow) / max_distance)[..., None]
        for flow in flows
    ]


def _draw_candidates(solution: Solution, shape: tuple[int, int]) -> list[Array]:
    diagnostics = get_diagnostics(solution)
    panels = []
    for score in diagnostics.candidates.values() if diagnostics else ():
        midpoint = _flatten_over_gray(score.midpoint, shape)
        damage = np.clip(2 * resize_image(score.damage_map[..., None], *shape), 0, 1) ** 2
        panels += [midpoint, lerp(midpoint, np.array([1.0, 0.0, 1.0]), damage)]
    return panels or [np.full((*shape, 3), 0.5)]


def _flatten_over_gray(display_image: Array, shape: tuple[int, int]) -> Array:
    resized = resize_image(display_image, *shape)
    return resized[..., :3] + 0.5 * (1 - resized[..., 3:])


def _hue_to_rgb(hue: Array) -> Array:
    """Return the (..., 3) saturated color of `hue`, in turns from red."""
    return np.clip(np.abs((6 * hue[..., None] + (0, 4, 2)) % 6 - 3) - 1, 0, 1)


def _join_panels(panels: list[Array]) -> Array:
    colors = np.hstack(panels).astype(np.float32)
    return from_display(np.dstack([colors, np.ones_like(colors[..., :1])]))
