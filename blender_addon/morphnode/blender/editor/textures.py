"""Renders each pane's image on the GPU, as a texture of display colors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...core.sampling import Array
from ...frame import pixels
from ...frame.draw import TRANSPARENT, RenderedLayer, extract_layer_images, flatten_layers, render_layers
from ...frame.formula import TimeOffsets
from ...frame.maps import FrameParameters, build_time_offsets, make_constant
from ...frame.operations import Value
from ...frame.solution import LayerRole, LayerSpec, MatteMode, Solution
from ...frame.stack import LayerExtractor, LayerImages, PlateInputs
from ..inputs.capture import CapturedInputs
from .panes import RESULT_PANE, Pane
from .shaders import Expression, GlslOps

# Extracting layers at this size is quick enough to repeat at each change of the subject.
MAX_LAYER_SIZE = 1024
MAX_CACHED_TEXTURE_BYTES = 2**29
# Each subject's outline, from back to front.
SUBJECT_COLORS = ((1.0, 0.85, 0.1), (0.2, 0.85, 1.0), (1.0, 0.45, 0.9))
LOW_CONFIDENCE_COLOR = (1.0, 0.1, 0.55)
LOW_CONFIDENCE_OPACITY = 0.6
# The tint is full at the first confidence, and absent from the second on.
LOW_CONFIDENCE = 0.25
HIGH_CONFIDENCE = 0.6
# A's weight in each channel of the onion skin. B has the rest.
ONION_SKIN_WEIGHTS = (1.0, 0.35, 0.0)
LUMA_WEIGHTS = (0.3, 0.55, 0.15)
OVERLAY_GAMMA = 2.2
CHECKERBOARD_GLSL = "mod(floor(gl_FragCoord.x / 8.0) + floor(gl_FragCoord.y / 8.0), 2.0)"


class DisplaySettings(NamedTuple):
    """The node's inputs and setting of the same names, and the editor's overlays."""

    time: float
    style: float | None
    generator: float
    spread: float
    show_onion_skin: bool
    show_low_confidence: bool
    show_outline: bool
    dim_background: bool
    extrapolate: bool = False


@dataclass(frozen=True, eq=False)
class FrameContent:
    """One frame's inputs and solution, and the pane textures rendered from them."""

    inputs: CapturedInputs
    solution: Solution
    textures: dict[object, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _ExtractedLayers:
    content: FrameContent
    images: list[LayerImages]
    time_offsets_by_spread: dict[float, TimeOffsets] = field(default_factory=dict)


class _CachingExtractor(LayerExtractor):
    """Splits a plate again only if it or its own matte has changed. An edit changes at most one matte."""

    ops: GlslOps

    def extract_layers(
        self,
        specs: Sequence[LayerSpec],
        fields: Sequence[Value],
        mattes: Sequence[Value],
        inputs_a: PlateInputs,
        inputs_b: PlateInputs,
    ) -> list[LayerImages]:
        # At their stored precision, so that a draft and the solve after it share the cached textures.
        uploaded = [
            None if pair is None else self.ops.upload_channels(pair.astype(np.float16)) for pair in mattes
        ]
        return super().extract_layers(specs, fields, uploaded, inputs_a, inputs_b)

    def _extract_layer(
        self, inputs: PlateInputs, matte: Value, hole: Value, clean_alpha: Value, mode: MatteMode
    ) -> tuple[Value, Value]:
        ops = self.ops
        extract = partial(super()._extract_layer, inputs, matte, hole, clean_alpha, mode)
        # `hole` and `clean_alpha` follow from these. The entry keeps them alive, so each `id` stays unique.
        textures = [
            None if image is None else ops.evaluate_expression(ops.to_expression(image))
            for image in (*inputs, matte)
        ]
        images: tuple[Value, Value]
        images, _ = ops.get_cached((mode, *map(id, textures)), lambda: (extract(), textures))
        return images


class PaneTextures:
    """Use it only while Blender is drawing, since it needs the GPU context."""

    def __init__(self) -> None:
        # Caches of intermediate textures: one advances with each solution, and a pane's with each render.
        self._layer_ops = GlslOps()
        self._ops_by_pane: defaultdict[str, GlslOps] = defaultdict(GlslOps)
        self._uploaded_inputs: tuple[CapturedInputs, dict[str, Expression]] | None = None
        self._layers: _ExtractedLayers | None = None
        self._cached_bytes: dict[tuple[FrameContent, object], int] = {}

    def get_texture(self, content: FrameContent, pane: Pane, settings: DisplaySettings) -> Any:
        """Return an RGBA8 texture of the size of `pane.image_box`."""
        relevant_settings: object = settings.show_outline, settings.dim_background
        if pane.name == RESULT_PANE:
            relevant_settings = settings._replace(show_outline=False, dim_background=False)
        key = (pane.name, pane.box[2:], *pane.scale, *pane.center, relevant_settings)
        if key not in content.textures:
            ops = self._ops_by_pane[pane.name]
            ops.advance_cache()
            content.textures[key] = ops.evaluate_expression(
                self._render_pane(content, pane, settings), "RGBA8"
            )
            self._cached_bytes[content, key] = 4 * pane.image_box.width * pane.image_box.height
            self._evict_textures()
        return content.textures[key]

    def _evict_textures(self) -> None:
        while sum(self._cached_bytes.values()) > MAX_CACHED_TEXTURE_BYTES:
            content, key = next(iter(self._cached_bytes))
            del self._cached_bytes[content, key]
            del content.textures[key]

    def _render_pane(self, content: FrameContent, pane: Pane, settings: DisplaySettings) -> Expression:
        ops = self._ops_by_pane[pane.name]
        left, bottom, width, height = pane.image_box
        origin, corner = pane.to_canvas([(left, bottom), (left + width, bottom + height)])
        points = ops.create_grid((width, height)) * make_constant(*(corner - origin)) + make_constant(*origin)
        if pane.name == RESULT_PANE:
            color = self._render_result(content, points, make_constant(*(1 / pane.scale)), settings)
        else:
            source = self._upload_inputs(content.inputs)[pane.name.upper()]
            color = _to_display(ops, _supersample_image(ops, source, points, 0.25 / pane.scale))
            if settings.show_outline:
                color = _draw_outline(ops, color, content.solution, pane, points, settings.dim_background)
        # Blender decodes what is drawn over an editor as sRGB, and displays it with a pure gamma.
        return ops.join(_encode_srgb(ops, ops.power(ops.clamp(color), OVERLAY_GAMMA)), 1.0)

    def _render_result(
        self, content: FrameContent, points: Expression, pixel_size: Array, settings: DisplaySettings
    ) -> Expression:
        ops = self._ops_by_pane[RESULT_PANE]
        solution = content.solution
        extracted = self._extract_layers(content)
        offsets = extracted.time_offsets_by_spread
        if settings.spread not in offsets:
            matte = content.inputs.images.get("Matte")
            offsets[settings.spread] = build_time_offsets(solution, matte, settings.spread)
        parameters = FrameParameters(
            settings.time, settings.style, settings.generator, offsets[settings.spread], settings.extrapolate
        )
        layers = list(render_layers(ops, solution, extracted.images, points, pixel_size, parameters))

        def composite_layers(images: Iterable[Expression]) -> Expression:
            images = list(images)
            # A shader can sample only sixteen textures, and a flat layer takes ten.
            for image in images[1 if solution.layers[0].is_flat else 2 :]:
                ops.evaluate_expression(image)
            return _to_display(ops, flatten_layers(ops, solution, images))

        if settings.show_onion_skin:
            luma_weights = ops.to_expression(make_constant(*LUMA_WEIGHTS))
            luma_a, luma_b = (
                ops.dot(composite_layers(layer.warped[side] for layer in layers), luma_weights)
                for side in (0, 1)
            )
            color = ops.lerp(luma_b, luma_a, ops.to_expression(make_constant(*ONION_SKIN_WEIGHTS)))
        else:
            color = composite_layers(layer.image for layer in layers)
        if settings.show_low_confidence:
            color = _tint_low_confidence(ops, color, solution, layers, points)
        return color

    def _upload_inputs(self, inputs: CapturedInputs) -> dict[str, Expression]:
        if self._uploaded_inputs is None or self._uploaded_inputs[0] is not inputs:
            images = {name: self._layer_ops.to_expression(image) for name, image in inputs.images.items()}
            self._uploaded_inputs = inputs, images
        return self._uploaded_inputs[1]

    def _extract_layers(self, content: FrameContent) -> _ExtractedLayers:
        if self._layers and self._layers.content is content:
            return self._layers
        ops = self._layer_ops
        images = self._upload_inputs(content.inputs)
        ops.advance_cache()
        input_size = np.array(content.inputs.a.shape[1::-1])
        size = np.maximum(input_size * min(MAX_LAYER_SIZE / input_size.max(), 1), 2).astype(int)
        points = ops.create_grid((int(size[0]), int(size[1])))

        def downscale_input(name: str) -> Expression:
            image = _supersample_image(ops, images[name], points, (1 / size - 1 / input_size) / 2)
            if content.solution.perceptual and image.channel_count > 1:
                image = pixels.encode_sqrt(ops, image)
            ops.evaluate_expression(image)
            return image

        def get_plate_inputs(name: str) -> PlateInputs:
            mask = downscale_input(f"Mask {name}") if f"Mask {name}" in images else None
            clean_plate = downscale_input(f"Clean {name}") if f"Clean {name}" in images else TRANSPARENT
            return PlateInputs(downscale_input(name), mask, clean_plate)

        layer_images = extract_layer_images(
            content.solution, get_plate_inputs("A"), get_plate_inputs("B"), _CachingExtractor(ops)
        )
        for image_a, image_b, plate_maps, graphics in layer_images:
            maps = (*plate_maps.mean_colors, *plate_maps[1:]) if plate_maps else ()
            for image in chain((image_a, image_b), maps, *graphics):
                if image is not None:
                    ops.evaluate_expression(image)
        self._layers = _ExtractedLayers(content, layer_images)
        return self._layers


def _supersample_image(ops: GlslOps, image: Expression, points: Expression, radius: Array) -> Expression:
    """Average four samples at `radius` (2,) canvas units from `points`, to limit aliasing."""
    offsets = (make_constant(*(radius * (x, y))) for x in (-1, 1) for y in (-1, 1))
    return reduce(Expression.__add__, (ops.sample(image, points + offset) for offset in offsets)) * 0.25


def _to_display(ops: GlslOps, image: Expression) -> Expression:
    """Composite linear premultiplied RGBA over a checkerboard, and return sRGB."""
    color, alpha = ops.split(image, 3, 1)
    checkerboard = 0.05 + 0.03 * Expression(ops, CHECKERBOARD_GLSL, (), 1, image.size)
    return _encode_srgb(ops, ops.clamp(color + checkerboard * ops.clamp(1 - alpha)))


def _encode_srgb(ops: GlslOps, linear: Expression) -> Expression:
    power_segment = ops.power(linear, 1 / 2.4) * 1.055 - 0.055
    return ops.lerp(linear * 12.92, power_segment, ops.greater(linear, 0.0031308))


def _tint_low_confidence(
    ops: GlslOps, color: Expression, solution: Solution, layers: list[RenderedLayer], points: Expression
) -> Expression:
    ops.evaluate_expression(color)
    confidence = ops.to_expression(1.0)
    for layer, rendered in zip(solution.layers, layers, strict=True):
        layer_confidence = ops.sample(ops.sample(layer.confidence[..., None], rendered.maps.points), points)
        _, alpha = ops.split(rendered.image, 3, 1)
        confidence = ops.lerp(confidence, layer_confidence, alpha)
        ops.evaluate_expression(confidence)
    weight = ops.clamp((HIGH_CONFIDENCE - confidence) / (HIGH_CONFIDENCE - LOW_CONFIDENCE))
    tint = ops.to_expression(make_constant(*LOW_CONFIDENCE_COLOR))
    return ops.lerp(color, tint, LOW_CONFIDENCE_OPACITY * weight)


def _draw_outline(
    ops: GlslOps, color: Expression, solution: Solution, pane: Pane, points: Expression, dim_background: bool
) -> Expression:
    """Outline each subject's matte on the pane's side."""
    mattes = [
        layer.mattes[..., "ab".index(pane.side)]
        for layer in solution.layers
        if layer.role is LayerRole.SUBJECT and layer.mattes is not None
    ]
    if not mattes:
        return color
    offsets = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]) * 0.9 / pane.scale
    coverages = []
    for matte in map(ops.to_expression, mattes):
        neighbors = (
            ops.greater(ops.sample(matte, points + make_constant(*offset)), 0.5) for offset in offsets
        )
        coverages.append(reduce(Expression.__add__, neighbors) * 0.25)
    if dim_background:
        color = color * (0.45 + 0.55 * ops.clamp(reduce(Expression.__add__, coverages)))
    for coverage, outline_color in zip(coverages, SUBJECT_COLORS, strict=False):
        color = ops.lerp(
            color, ops.to_expression(make_constant(*outline_color)), coverage * (1 - coverage) * 3.6
        )
    return color
