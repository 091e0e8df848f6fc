"""Reading the images that arrive at a Morph node's inputs, placed on its canvas."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.placement import CENTERED, Placement, Size
from ...core.sampling import Array
from ...core.steps import Steps
from ...solve.features import proxy
from ..graph.builder import Output
from ..graph.canvas import (
    FIT_MODES,
    compute_canvas_size,
    fit_to_canvas,
    get_render_size,
    plan_halving,
    resample_image,
)
from ..graph.crop import encode_crop
from ..graph.mirroring import GRAYSCALE_INPUTS, get_image_input_name, list_mirrored_inputs
from ..nodes import SOLVED_INPUTS, MorphNode, get_source_socket
from ..storage.pixels import to_rec709
from .quality import RenderQuality, limit_samples
from .scratch import MIN_RENDER_SIZE, open_scratch_scene
from .scratch_output import ScratchScene
from .sources import is_scale_invariant, list_linked_inputs, list_scene_inputs

MAX_VIEWABLE_SIDE = 2048
MAX_HALVING_COUNT = 5
# The output of these nodes does not depend on the render's size.
FIXED_SIZE_NODE_TYPES = ("IMAGE", "REROUTE")
# No solve reads these inputs, but the editor's preview does.
PREVIEW_INPUTS = ("Matte", "Clean A", "Clean B")
# Converts points from 0 to 1 between y up and y down.
FLIP_Y = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])


class SourceMapping(NamedTuple):
    """`to_source` (3, 3) maps canvas units, before any mirroring, to those of an image of `size` pixels."""

    size: Size
    to_source: Array


@dataclass(frozen=True, eq=False)
class CapturedInputs:
    """`images` by input name: (H, W, 4) linear Rec.709 or (H, W) gray, top row first.

    They cover the canvas, which has `size` pixels, at any resolution. `mappings` and `placements` are by
    input name too. The images of `mirrored_inputs` were flipped left to right after they were placed.
    """

    images: dict[str, Array]
    size: Size
    mappings: dict[str, SourceMapping] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)
    mirrored_inputs: tuple[str, ...] = ()

    def get_mapping(self, name: str) -> SourceMapping:
        """A strip's image and a plain color have no size of their own, and take the canvas's."""
        return self.mappings.get(name) or SourceMapping(self.size, np.eye(3))

    @property
    def a(self) -> Array:
        return self.images["A"]

    @property
    def b(self) -> Array:
        return self.images["B"]

    @property
    def has_non_finite(self) -> bool:
        """Whether A or B holds NaN or infinity."""
        return not np.isfinite(self.a.sum() + self.b.sum())


def capture_inputs(
    morph: MorphNode,
    frames: Sequence[int],
    viewable: bool = False,
    quality: RenderQuality | None = None,
    input_names: Sequence[str] = (*SOLVED_INPUTS, *PREVIEW_INPUTS),
    placements: Mapping[str, Placement] | None = None,
    is_uncropped: bool = False,
) -> Steps[list[CapturedInputs]]:
    """Return the linked ones among `input_names` on each of `frames`, at little over the solver's size.

    A `viewable` capture keeps the canvas's aspect ratio and detail, and only it includes `PREVIEW_INPUTS`.
    `quality` reduces the render of any 3D scene. `placements` are by the name of an image's input, apply to
    the inputs that lie over it too, and are centered by default. With `is_uncropped`, Fill acts as Stretch.
    """
    names = list_linked_inputs(
        morph, (name for name in input_names if viewable or name not in PREVIEW_INPUTS)
    )
    if morph.settings.size == "A" and "A" not in names and not morph.strip:
        names.append("A")  # which defines the canvas
    render_size = morph.scene.render.resolution_x, morph.scene.render.resolution_y
    mirrored_inputs = list_mirrored_inputs(morph.tree)
    placements = dict.fromkeys("AB", CENTERED) | dict(placements or {})
    fit = "STRETCH" if is_uncropped and morph.settings.fit == "FILL" else morph.settings.fit
    with _open_sources(morph, names, quality) as (scratch, sources, is_reduced):
        outputs = sources  # a strip's images arrive already placed
        if not morph.strip:
            outputs = _build_outputs(morph, scratch, sources, fit, placements, viewable, is_reduced)
        rendered_frames = yield from scratch.render_outputs(outputs, frames)
    return [
        _decode_outputs(rendered, render_size, viewable, mirrored_inputs, placements)
        for rendered in rendered_frames
    ]


def capture_whole_inputs(
    morph: MorphNode, frames: Sequence[int], input_names: Sequence[str], side: int, quality: RenderQuality
) -> Steps[list[CapturedInputs]]:
    """Like `capture_inputs`, with each image stretched to `side` pixels a side: not cropped or flipped."""
    with _open_sources(morph, list_linked_inputs(morph, input_names), quality) as (scratch, sources, _):
        graph = scratch.graph
        seed = scratch.add_seed_image()
        _shrink_unused_render(morph, scratch, sources)
        size, stretch = graph.combine_vector(side, side), FIT_MODES.index("STRETCH")
        outputs = {}
        geometry: dict[str, Output] = {}
        for name, source in sources.items():
            fitted = fit_to_canvas(graph, source, seed, size, stretch, 1.0, nearest=False)
            outputs[name] = fitted["image"]
            geometry |= _get_geometry(name, fitted, _get_dimensions(source))
        rendered_frames = yield from scratch.render_outputs(outputs | _to_pixels(seed, geometry), frames)
    return [_decode_outputs(rendered, (side, side), True, (), {}) for rendered in rendered_frames]


@contextmanager
def _open_sources(
    morph: MorphNode, names: list[str], quality: RenderQuality | None
) -> Iterator[tuple[ScratchScene, dict[str, Output], bool]]:
    """Yield a scratch scene, the sockets that feed the inputs `names` there, and whether it renders small."""
    with open_scratch_scene(morph, names) as scratch:
        scratch.scene.render.resolution_percentage = 100
        sources = {
            name: Output(scratch.graph, get_source_socket(scratch.node.inputs[name])) for name in names
        }
        is_reduced = False
        if quality and list_scene_inputs(morph):
            is_reduced = is_scale_invariant(morph, names)
            _apply_quality(scratch, quality, is_reduced)
        yield scratch, sources, is_reduced


def _shrink_unused_render(morph: MorphNode, scratch: ScratchScene, names: Iterable[str]) -> bool:
    """Minimize the render's size and return True, if none of the inputs `names` depends on it."""
    has_fixed_sizes = all(node.type in FIXED_SIZE_NODE_TYPES for node in morph.find_upstream_nodes(names))
    if has_fixed_sizes:
        # Blender clears a result of the render's size even when nothing is drawn in it.
        scratch.scene.render.resolution_x = scratch.scene.render.resolution_y = MIN_RENDER_SIZE
    return has_fixed_sizes


def _apply_quality(scratch: ScratchScene, quality: RenderQuality, reduce_resolution: bool) -> None:
    render = scratch.scene.render
    if reduce_resolution:
        scale = quality.compute_scale((render.resolution_x, render.resolution_y))
        render.resolution_x = round(render.resolution_x * scale)
        render.resolution_y = round(render.resolution_y * scale)
    for scene in (scratch.scene, *scratch.source_scenes):
        # A scene strip has its own scene's resolution, and a Render Layers node that of the compositor.
        settings = scene.render if scratch.strip else render
        width, height = (
            max(side * settings.resolution_percentage // 100, 1)
            for side in (settings.resolution_x, settings.resolution_y)
        )
        limit_samples(scene, quality, (width, height))


def _build_outputs(
    morph: MorphNode,
    scratch: ScratchScene,
    sources: dict[str, Output],
    fit: str,
    placements: Mapping[str, Placement],
    viewable: bool,
    is_reduced: bool,
) -> dict[str, Output]:
    """Return the `sources` on a downscaled canvas, and the geometry that `_decode_outputs` reads."""
    graph = scratch.graph
    settings = morph.settings
    render = scratch.scene.render
    seed = scratch.add_seed_image()
    if _shrink_unused_render(morph, scratch, sources) or is_reduced:
        full_size = graph.combine_vector(morph.scene.render.resolution_x, morph.scene.render.resolution_y)
    else:
        full_size = get_render_size(graph, seed)["size"]
    # These are rendered smaller than they arrive at the node, where they have the render's size.
    reduced_names = list_scene_inputs(morph) if is_reduced else []
    uses_size_of_a = settings.size == "A" and "A" not in reduced_names
    max_side = max(render.resolution_x, render.resolution_y) if is_reduced else MAX_VIEWABLE_SIDE
    canvas = compute_canvas_size(graph, sources.get("A", seed), full_size, float(uses_size_of_a), max_side)

    # A Translate node's offset is in canvas pixels, so such an image must be placed before it is downscaled.
    is_limited = is_reduced or (viewable and is_scale_invariant(morph, sources))
    size = canvas["limited" if is_limited else "size"]
    if is_reduced and not uses_size_of_a:
        size = graph.combine_vector(render.resolution_x, render.resolution_y)
    placed = {}
    for name, source in sources.items():
        crop = encode_crop(placements.get(get_image_input_name(name), CENTERED))
        if name in GRAYSCALE_INPUTS:
            crop = crop._replace(gain=None)
        placed[name] = fit_to_canvas(
            graph,
            source,
            seed,
            size,
            FIT_MODES.index(fit),
            1.0,
            nearest=settings.scaling == "NEAREST",
            crop=crop,
        )
    images = {name: placement["image"] for name, placement in placed.items()}
    if viewable and not is_limited and settings.fit != "NONE":
        stretch = FIT_MODES.index("STRETCH")
        images = {
            name: fit_to_canvas(graph, image, seed, canvas["limited"], stretch, 1.0, nearest=False)["image"]
            for name, image in images.items()
        }
    for _ in range(0 if viewable or is_reduced else MAX_HALVING_COUNT):
        size, *halving = plan_halving(graph, seed, size, proxy.PROXY_SIZE).values()
        images = {name: resample_image(graph, image, *halving)["image"] for name, image in images.items()}

    geometry = {"Size": canvas["size"]}
    for name, source in sources.items():
        if name == get_image_input_name(name):
            dimensions = full_size if name in reduced_names else _get_dimensions(source)
            geometry |= _get_geometry(name, placed[name], dimensions)
    return images | _to_pixels(seed, geometry)


def _get_dimensions(image: Output) -> Output:
    return image.graph.call_node_named("CompositorNodeImageInfo", {0: image})["Dimensions"]


def _get_geometry(name: str, fitted: dict[str, Output], dimensions: Output) -> dict[str, Output]:
    """Return the vectors from which `_decode_outputs` builds the `SourceMapping` of the input `name`."""
    return {
        f"{name} {key}": vector for key, vector in (fitted | {"size": dimensions}).items() if key != "image"
    }


def _to_pixels(seed: Output, vectors: dict[str, Output]) -> dict[str, Output]:
    """Sizes are known only during the render, so it writes each of `vectors` as an image of one pixel."""
    pixel = seed.graph.get_pixel_grid(seed.graph.crop(seed, 1, 1))
    return {name: pixel.multiply_add(0, vector) for name, vector in vectors.items()}


def _decode_outputs(
    rendered: dict[str, Array],
    render_size: Size,
    viewable: bool,
    mirrored_inputs: tuple[str, ...],
    placements: Mapping[str, Placement],
) -> CapturedInputs:
    def read_size(name: str) -> tuple[int, int] | None:
        """Return None for a strip, which writes no geometry, and for a plain color, which has no size."""
        if name not in rendered:
            return None
        width, height = (round(float(side)) for side in rendered[name][0, 0, :2])
        return (width, height) if min(width, height) > 0 else None

    def read_matrix(name: str) -> Array:
        scale, shear, shift = (
            rendered[key][0, 0, :2] if key in rendered else (0, 0)
            for key in (f"{name} scale", f"{name} shear", f"{name} shift")
        )
        matrix = np.array([[scale[0], shear[0], shift[0]], [shear[1], scale[1], shift[1]], [0, 0, 1]], float)
        return FLIP_Y @ matrix @ FLIP_Y

    canvas_size = read_size("Size") or render_size
    images = {}
    for name in rendered.keys() & {*SOLVED_INPUTS, *PREVIEW_INPUTS}:
        image = rendered[name][::-1, ::-1] if name in mirrored_inputs else rendered[name][::-1]
        image = np.ascontiguousarray(image if viewable else proxy.downsample_by_halving(image))
        images[name] = image[..., :3].mean(axis=-1) if name in GRAYSCALE_INPUTS else to_rec709(image)
    mappings = {
        name: SourceMapping(size, read_matrix(name)) for name in images if (size := read_size(f"{name} size"))
    }
    return CapturedInputs(images, canvas_size, mappings, dict(placements), mirrored_inputs)
