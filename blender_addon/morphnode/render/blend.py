"""`Blend`: the solution of a weighted blend with its plates, which renders any weights at full resolution."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import MorphError
from ..core.sampling import Array
from ..frame import pixels, weighted_blend
from ..frame.operations import NUMPY_OPS, Value
from ..frame.track import invert_displacement
from ..frame.weighted_blend import BlendSolution, InverseWarp
from .images import (
    BufferImage,
    FloatPair,
    SqrtEncodedImage,
    get_full_window,
    materialize_image,
    to_canvas_point,
    to_float_pair,
)
from .jit import JitOps, run_kernel
from .plates import Plate, Size
from .sampler import CubicSampler
from .strips import Band, StripEncoder, assemble_strips, for_each_band


class Blend:
    """Renders `solution` on the plates that `get_plate` returns by index, which have `size` pixels.

    A frame needs one plate at a time, so `get_plate` may read each from its file. Frames are float32
    (H, W, 4), scene-linear and premultiplied. `weights` has a number of 0 or more for each input, and is
    normalized to sum to 1. By default all are equal.
    """

    def __init__(self, solution: BlendSolution, get_plate: Callable[[int], Plate], size: Size) -> None:
        self.solution = solution
        self.size = size
        self._get_plate = get_plate

    @property
    def warnings(self) -> tuple[str, ...]:
        """The solver's messages for the user, which name the inputs that match poorly."""
        return self.solution.warnings

    def render_frame(
        self, weights: ArrayLike | None = None, encode: StripEncoder | None = None
    ) -> NDArray[Any]:
        """Render the weighted mean of the inputs' shapes and colors.

        `encode` converts each strip to an output format.
        """
        normalized = parse_weights(weights, len(self.solution.warps))
        indices = np.flatnonzero(normalized).tolist()
        is_single_input = len(indices) == 1
        image = self._get_plate(indices[0]).pixels if is_single_input else self._mix_inputs(normalized)

        def iter_strips(band: Band) -> Iterator[NDArray[Any]]:
            for rows in band:
                strip = image[rows]
                if self.solution.perceptual and not is_single_input:
                    strip = run_kernel(pixels.decode_sqrt, strip, out=np.empty_like(strip))
                yield encode(strip) if encode else strip

        return assemble_strips(self.size, iter_strips)

    def track_points(self, index: int, points: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """Map `points` (N, 2) from pixels of the source image `index` to pixels of the frame."""
        input_count = len(self.solution.warps)
        if index not in range(input_count):
            raise MorphError(f"The index must be from 0 to {input_count - 1}, not {index}.")
        source_points = np.asarray(points, np.float64)
        if source_points.ndim != 2 or source_points.shape[1] != 2 or not np.isfinite(source_points).all():
            raise MorphError("The points must be finite numbers in the shape (N, 2).")
        inverse = self._invert_mean_warp(parse_weights(weights, input_count))
        offsets = np.ascontiguousarray(self._compute_source_map(inverse, index, 1.0)[..., :2])
        canvas_points = invert_displacement(self._get_plate(index).to_canvas(source_points), offsets)
        return (canvas_points * np.array(self.size)).astype(np.float32)

    def _mix_inputs(self, weights: list[float]) -> Array:
        """Return the (H, W, 4) frame, in the square-root encoding if the mix is perceptual."""
        width, height = self.size
        mean, total_weight = (np.zeros((height, width, channels), np.float32) for channels in (4, 1))
        inverse = self._invert_mean_warp(weights)

        def add_input(index: int) -> None:
            plate = self._get_plate(index)
            image = BufferImage(plate.pixels, plate.opaque)
            if self.solution.perceptual:
                image = materialize_image(SqrtEncodedImage(image), get_full_window(self.size))
            source_map = self._compute_source_map(inverse, index, weights[index])

            def add_band(band: Band) -> None:
                for rows in band:
                    sums = mean[rows], total_weight[rows]
                    mean[rows], total_weight[rows] = run_kernel(
                        _accumulate_kernel,
                        *sums,
                        CubicSampler(image),
                        source_map,
                        float(rows.start),
                        to_float_pair(width, height),
                        out=tuple(map(np.empty_like, sums)),
                    )

            for_each_band(self.size, add_band)

        for index in np.flatnonzero(weights).tolist():
            add_input(index)
        return mean

    def _invert_mean_warp(self, weights: list[float]) -> InverseWarp:
        return weighted_blend.invert_mean_warp(NUMPY_OPS, self.solution.warps, weights, self.solution.aspect)

    def _compute_source_map(self, inverse: InverseWarp, index: int, weight: float) -> Array:
        solution = self.solution
        has_border_detail = float(solution.has_border_detail[index])
        return weighted_blend.compute_source_map(
            NUMPY_OPS, inverse, solution.warps[index], weight, has_border_detail, solution.aspect
        )


def parse_weights(weights: ArrayLike | None, input_count: int) -> list[float]:
    """Return `weights` with a sum of 1, or equal ones for None. Raise `MorphError` if they are invalid."""
    try:
        values = np.ones(input_count) if weights is None else np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.ndim != 1:
        raise MorphError(f"The weights must be a sequence of {input_count} numbers.")
    if len(values) != input_count:
        raise MorphError(f"There must be one weight for each of the {input_count} images, not {len(values)}.")
    for value in values:
        if not 0 <= value < np.inf:
            raise MorphError(f"A weight must be a finite number of 0 or more, not {value:g}.")
    if not values.any():
        raise MorphError("At least one weight must be greater than 0.")
    # The division keeps the sum finite.
    return list(map(float, weighted_blend.normalize_weights(NUMPY_OPS, list(values / values.max()))))


def _accumulate_kernel(
    ops: JitOps,
    mean: Value,
    total_weight: Value,
    sampler: CubicSampler,
    source_map: Value,
    first_row: Value,
    canvas_size: FloatPair,
) -> tuple[Value, Value]:
    column, row = ops.column, ops.row + first_row
    point = to_canvas_point(ops, column, row, canvas_size)
    offset, weight = ops.split(ops.sample(source_map, point), 2, 1)
    # Adding the integer coordinates last keeps a pixel with no offset exactly on its center.
    x, y = ops.split(offset * ops.join(*canvas_size) + ops.join(column, row), 1, 1)
    return weighted_blend.accumulate_image(ops, mean, total_weight, sampler(ops, x, y), weight)
