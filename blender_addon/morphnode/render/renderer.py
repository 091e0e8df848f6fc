"""Renders one frame: first each layer's low-resolution maps, then its pixels, strip by strip."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.sampling import Array
from ..frame import extrapolation, formula, pixels
from ..frame.formula import PlateMaps, StoredMaps
from ..frame.graphic_maps import GraphicMaps
from ..frame.graphics import render_graphics
from ..frame.maps import FrameParameters, evaluate_inverse_displacement, gather_formula_inputs, get_style_time
from ..frame.operations import Value
from ..frame.solution import LayerSpec, Solution
from ..frame.stack import blend_layer, compute_subject_matte
from .images import CanvasImage, FloatPair, to_canvas_point, to_float_pair
from .jit import BoundKernel, JitOps, run_kernel
from .layers import COVERAGE_EPSILON, CoverageBounds, PreparedLayer
from .operations import JitStepOps
from .plates import Size
from .sampler import Sampler
from .strips import Band, SqrtStripEncoder, StripEncoder

# The rounding error that interpolation can add to an alpha of 1.
OPAQUE_ALPHA_TOLERANCE = 3e-7


class FrameLayer(NamedTuple):
    """The kernel argument for one layer of one frame. Methods take integer canvas coordinates.

    A static layer has `static_images` for A and B, and any other has `samplers`. `packed_maps` is
    (N, N, 12): `FrameMaps.offsets`, `mix` and `tint`, which is padded to four channels. `graphics` is as in
    `PreparedLayer`.
    """

    spec: LayerSpec
    static_images: tuple[CanvasImage, ...]
    samplers: tuple[Sampler, ...]
    packed_maps: Value
    graphics: tuple[GraphicMaps, ...]
    has_tint: bool
    white_level: float
    style_time: float
    canvas_size: FloatPair

    def compute_source_pixels(self, ops: JitOps, column: Value, row: Value) -> list[tuple[Value, Value]]:
        """Return the (x, y) at which A and B are sampled, in pixels."""
        if not self.samplers:
            return [(column, row)] * 2
        offsets = self.sample_maps(ops, column, row)[0] * ops.join(*self.canvas_size, *self.canvas_size)
        # Adding the integer coordinates last keeps a pixel with no offset exactly on its center.
        x_a, y_a, x_b, y_b = ops.split(offsets + ops.join(column, row, column, row), 1, 1, 1, 1)
        return [(x_a, y_a), (x_b, y_b)]

    def read_warped(self, ops: JitOps, column: Value, row: Value, side: int) -> Value:
        """Return the RGBA of warped A (`side` 0) or B (1)."""
        if not self.samplers:
            return self.static_images[side].read_pixel(ops, column, row)
        return self.samplers[side](ops, *self.compute_source_pixels(ops, column, row)[side])

    def read_blended(self, ops: JitOps, column: Value, row: Value) -> Value:
        """Return the layer's RGBA."""
        return self.read_with_matte(ops, column, row)[0]

    def read_with_matte(self, ops: JitOps, column: Value, row: Value) -> tuple[Value, Value]:
        """Return the layer's RGBA, and its `compute_subject_matte`."""
        _, mix, tint = self.sample_maps(ops, column, row)
        a, b = (self.read_warped(ops, column, row, side) for side in (0, 1))
        coverage = None
        if self.graphics:
            point = to_canvas_point(ops, column, row, self.canvas_size)
            pixel_size = 1 / ops.join(*self.canvas_size)
            image, coverage = render_graphics(
                ops,
                self.graphics,
                (a, b),
                lambda points: ops.split(ops.sample(self.packed_maps, points), 4, 4),
                point,
                pixel_size,
            )
        else:
            image = blend_layer(
                ops, self.spec, a, b, mix, tint if self.has_tint else None, self.white_level, self.style_time
            )
        return image, compute_subject_matte(ops, self.spec, image, coverage)

    def sample_maps(self, ops: JitOps, column: Value, row: Value) -> list[Value]:
        """Return the offsets, the mix and the tint."""
        return ops.split(ops.sample_stretched(self.packed_maps, column, row, self.canvas_size), 4, 4, 4)


class MotionMaps(NamedTuple):
    """The members of a layer's `FrameMaps` that the data passes need, and `evaluate_inverse_displacement`."""

    points: Value
    field: Value
    time_offset: Value
    inverse_displacement: Value


class FrameRenderer:
    """Evaluates the low-resolution maps of one frame on construction. `render_strips` is thread-safe."""

    def __init__(
        self,
        solution: Solution,
        prepared_layers: list[PreparedLayer],
        parameters: FrameParameters,
        size: Size,
    ) -> None:
        self.solution = solution
        self.layers: list[FrameLayer] = []
        self.motion_maps: list[MotionMaps] = []
        # For each layer, the bounds of its `support` and its `ink_support`.
        self._bounds: list[list[CoverageBounds | None]] = []
        self._width = size[0]
        for layer, prepared in zip(solution.layers, prepared_layers, strict=True):
            spec, *inputs = gather_formula_inputs(solution, layer, prepared.plate_maps, parameters)
            # The formula branches on these flags, and a float would become a run-time argument.
            detail_a, detail_b = map(bool, spec.has_border_detail)
            spec = spec._replace(has_border_detail=(detail_a, detail_b))
            inverse = evaluate_inverse_displacement(layer, parameters, JitStepOps(size))
            packed_maps, supports, motion_maps = run_kernel(
                _frame_maps_kernel, (prepared.support, prepared.ink_support), inverse, spec, *inputs
            )
            self._bounds.append(
                [None if support is None else CoverageBounds(support[..., 0], size) for support in supports]
            )
            self.motion_maps.append(motion_maps)
            self.layers.append(
                FrameLayer(
                    spec=spec,
                    static_images=() if prepared.samplers else prepared.images,
                    samplers=prepared.samplers,
                    packed_maps=packed_maps,
                    graphics=prepared.graphics,
                    has_tint=prepared.plate_maps is not None and spec.has_tint,
                    white_level=float(solution.white_level),
                    style_time=get_style_time(solution, parameters).item(),
                    canvas_size=to_float_pair(*size),
                )
            )

    def render_strips(
        self, band: Band, side: int | None = None, encode: StripEncoder | None = None
    ) -> Iterator[NDArray[Any]]:
        """Yield the strips of the frame, or of warped A (`side` 0) or B (1).

        Without `encode` they are scene-linear (rows, W, 4). The next strip overwrites the previous one.
        """
        buffer = np.empty((band[0].stop - band[0].start, self._width, 4), np.float32)
        kernels = [self._bind_kernels(layer, side) for layer in self.layers]
        for rows in band:
            strip = buffer[: rows.stop - rows.start]
            self._composite_layers(kernels, rows, strip)
            if self.solution.perceptual and isinstance(encode, SqrtStripEncoder):
                yield encode.encode_from_sqrt(strip)
                continue
            if self.solution.perceptual:
                run_kernel(pixels.decode_sqrt, strip, out=strip)
            yield encode(strip) if encode else strip

    def _bind_kernels(self, layer: FrameLayer, side: int | None) -> tuple[BoundKernel, ...]:
        """Return the two kernels that draw flat graphics, or else the one that composites `layer`."""
        if layer.graphics and side is None:
            return BoundKernel(_dissolve_graphics_kernel, layer), BoundKernel(_reshape_graphics_kernel, layer)
        return (BoundKernel(_composite_under_kernel, layer, side),)

    def _composite_layers(self, kernels: list[tuple[BoundKernel, ...]], rows: slice, strip: Array) -> None:
        """Composite into `strip` from front to back, so that occluded pixels are skipped."""
        front_to_back = zip(kernels[::-1], self._bounds[::-1], strict=True)
        for depth, ((draw, *reshape), (bounds, ink_bounds)) in enumerate(front_to_back):
            columns = (bounds.find_columns(rows) or slice(0, 0)) if bounds else slice(0, self._width)
            if depth == 0:
                strip[:, : columns.start] = strip[:, columns.stop :] = 0
            if not (region := strip[:, columns]).size:
                continue
            origin = to_float_pair(columns.start, rows.start)
            if not (reshape and ink_bounds):
                draw(region if depth > 0 else None, origin, out=region)
                continue
            graphic = np.empty_like(strip) if depth > 0 else strip
            draw(origin, out=graphic[:, columns])
            ink_columns = ink_bounds.find_columns(rows) or slice(0, 0)
            start, stop = max(columns.start, ink_columns.start), min(columns.stop, ink_columns.stop)
            if start < stop:
                reshape[0](to_float_pair(start, rows.start), out=graphic[:, start:stop])
            if depth > 0:
                run_kernel(_composite_pixel_under, region, graphic[:, columns], out=region)


def _frame_maps_kernel(
    ops: JitOps,
    supports: tuple[Value, ...],
    inverse_displacement: Value,
    spec: LayerSpec,
    stored: StoredMaps,
    plate_maps: PlateMaps | None,
    *time_inputs: Any,
) -> tuple[Value, tuple[Value, ...], MotionMaps]:
    """Return `FrameLayer.packed_maps`, each of `supports` warped (or None), and the `MotionMaps`."""
    maps = formula.compute_frame_maps(ops, spec, stored, plate_maps, *time_inputs)
    if inverse_displacement is not None:
        maps = extrapolation.displace_frame_maps(ops, maps, inverse_displacement)

    def warp_support(support: Value) -> Value:
        points = formula.apply_offsets(ops, ops.get_pixel_grid(maps.offsets), maps.offsets)
        support_a, support_b = (ops.split(ops.sample(support, points[side]), 1, 1)[side] for side in (0, 1))
        return support_a + support_b

    # The JIT has a fast path for images with a multiple of four channels.
    padded_tint = ops.split(ops.join(0.0 if maps.tint is None else maps.tint, 0.0, 0.0, 0.0), 4)[0]
    packed_maps = ops.join(maps.offsets, maps.mix, padded_tint)
    warped_supports = tuple(None if support is None else warp_support(support) for support in supports)
    return (
        packed_maps,
        warped_supports,
        MotionMaps(maps.points, maps.field, maps.time_offset, inverse_displacement),
    )


def _dissolve_graphics_kernel(ops: JitOps, layer: FrameLayer, origin: FloatPair) -> Value:
    """Return a flat layer's RGBA where both warped graphics have the same coverage, as most pixels do."""
    column, row = ops.column + origin[0], ops.row + origin[1]
    a, b = (layer.read_warped(ops, column, row, side) for side in (0, 1))
    mix = layer.sample_maps(ops, column, row)[1]
    return pixels.blend_images(ops, a, b, mix, bounded=False, corrected=False)


def _reshape_graphics_kernel(ops: JitOps, layer: FrameLayer, origin: FloatPair) -> Value:
    """Return a flat layer's RGBA, and skip the pixels that `_dissolve_graphics_kernel` has finished."""
    column, row = ops.column + origin[0], ops.row + origin[1]
    point = to_canvas_point(ops, column, row, layer.canvas_size)
    sources = formula.apply_offsets(ops, point, layer.sample_maps(ops, column, row)[0])
    coverage_a, coverage_b = (
        ops.split(ops.sample(maps.shape, source), 1, 1)[1]
        for maps, source in zip(layer.graphics, sources, strict=True)
    )
    ops.skip_where(ops.greater(COVERAGE_EPSILON, abs(coverage_a - coverage_b)))
    return layer.read_blended(ops, column, row)


def _composite_under_kernel(
    ops: JitOps, layer: FrameLayer, side: int | None, front: Value, origin: FloatPair
) -> Value:
    """Return `front` over `layer`. `front` is the layers composited so far, or None for the top layer."""
    column, row = ops.column + origin[0], ops.row + origin[1]
    pixel = (
        layer.read_blended(ops, column, row) if side is None else layer.read_warped(ops, column, row, side)
    )
    return pixel if front is None else _composite_pixel_under(ops, front, pixel)


def _composite_pixel_under(ops: JitOps, front: Value, pixel: Value) -> Value:
    ops.skip_where(ops.greater(OPAQUE_ALPHA_TOLERANCE, abs(1 - ops.split(front, 3, 1)[1])))
    return pixels.composite_over(ops, front, pixel)
