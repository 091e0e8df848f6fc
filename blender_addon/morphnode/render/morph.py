"""`Morph`: a solution with its two plates, which renders any frame at full resolution."""

import threading
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import MorphError
from ..core.sampling import Array
from ..core.solver_warnings import add_mirror_remedy
from ..frame.extrapolation import get_time_range
from ..frame.maps import FrameParameters, build_time_offsets
from ..frame.solution import LayerRole, Solution
from ..frame.track import track_points
from ..guides.types import GuidePair, Side
from ..solve.debug_images import render_debug_images
from ..solve.diagnostics import SolveDiagnostics, get_diagnostics
from .guide_proposal import propose_guide
from .layers import AuxiliaryInputs, PreparedLayer, prepare_layers
from .passes import PASSES, render_passes
from .placing import restore_plates
from .plates import Plate, Size, resample_to_canvas
from .renderer import FrameRenderer
from .strips import StripEncoder, assemble_strips


class Morph:
    """Renders `solution` on the images `a` and `b`, which are float (h, w, 3 or 4).

    Images and frames are scene-linear and premultiplied. Frames are float32 (H, W, 4), at A's size. Times are
    clamped to [0, 1]. `solve_style` returns the larger solution that a separate style time needs, and is
    called only for such a frame. Each image is cropped and flipped as it was for the solve.

    With `extrapolate`, a method clamps its time to [-1, 2] instead. Below 0 and above 1 the warp continues,
    and the appearance is the nearer image's.
    """

    def __init__(
        self,
        solution: Solution,
        a: ArrayLike | Plate,
        b: ArrayLike | Plate,
        solve_style: Callable[[], Solution] | None = None,
        auxiliary_inputs: tuple[AuxiliaryInputs, AuxiliaryInputs] = (AuxiliaryInputs(), AuxiliaryInputs()),
    ) -> None:
        self.solution = solution
        self.a, self.b = restore_plates(solution, a, b)
        self.time_offsets = build_time_offsets(solution)
        self._solve_style = solve_style
        self._auxiliary_inputs = auxiliary_inputs
        self._single_frame = False
        # Shared with shallow copies, and filled by the first thread that renders.
        self._prepared_layers: list[PreparedLayer] = []
        self._prepare_lock = threading.Lock()

    @property
    def size(self) -> Size:
        """The (width, height) of a frame in pixels."""
        return self.a.size

    @property
    def warnings(self) -> tuple[str, ...]:
        """The solver's messages for the user, such as a weak match or guides that cross."""
        remedy = f"Solve with mirror_b={not self.b.is_mirrored}."
        return add_mirror_remedy(self.solution.warnings, remedy)

    @property
    def diagnostics(self) -> SolveDiagnostics | None:
        """Which strategy the solver used, and why. None if the solution did not come from a solve."""
        return get_diagnostics(self.solution)

    @property
    def mattes(self) -> tuple[Array, Array] | None:
        """The subject's (H, W) alpha in A and in B, or None if there is no subject layer."""
        indices = [
            index
            for index, layer in enumerate(self.solution.layers)
            if layer.role is LayerRole.SUBJECT or any(layer.spec.has_backdrops)
        ]
        if not indices:
            return None
        layers = self._get_prepared_layers()
        matte_a, matte_b = (
            1 - np.prod([1 - layers[index].render_alpha(side, self.size) for index in indices], axis=0)
            for side in (0, 1)
        )
        return np.clip(matte_a, 0, 1), np.clip(matte_b, 0, 1)

    def frame(
        self,
        time: float,
        style: float | None = None,
        generator: float = 1.0,
        encode: StripEncoder | None = None,
        *,
        extrapolate: bool = False,
    ) -> NDArray[Any]:
        """Render the frame at `time`. `style` defaults to `time`, and `generator` is that network's strength.

        `encode` converts each strip to an output format, so that no float frame is allocated.
        """
        time = _clamp_time(time, extrapolate)
        style = _clamp_to_unit(time if style is None else style, "The style")
        if time == style and time in (0, 1):
            plate = self.b if time else self.a
            if encode is None:
                return assemble_strips(self.size, plate.iter_strips)
            return assemble_strips(self.size, lambda band: map(encode, plate.iter_strips(band)))
        renderer = self._create_renderer(time, style, generator)
        return assemble_strips(self.size, partial(renderer.render_strips, encode=encode))

    def warped(self, time: float, *, extrapolate: bool = False) -> tuple[Array, Array]:
        """Return A and B, each warped to `time`, as (H, W, 4)."""
        renderer = self._create_renderer(_clamp_time(time, extrapolate), None, generator=0)
        warped_a, warped_b = (
            assemble_strips(self.size, partial(renderer.render_strips, side=side)) for side in (0, 1)
        )
        return warped_a, warped_b

    def track(self, points: ArrayLike, time: float, *, extrapolate: bool = False) -> Array:
        """Map `points` (N, 2) from pixels of the source image A to pixels of the frame at `time`."""
        source_points = np.asarray(points, np.float64)
        if source_points.ndim != 2 or source_points.shape[1] != 2 or not np.isfinite(source_points).all():
            raise MorphError("The points must be finite numbers in the shape (N, 2).")
        time = _clamp_time(time, extrapolate)
        canvas_points = track_points(self.solution, self.a.to_canvas(source_points), time, self.time_offsets)
        return (canvas_points * np.array(self.size)).astype(np.float32)

    def propose_guide(
        self, points: ArrayLike, side: Side = "a", *, snap_radius: float = 0.0, **options: Any
    ) -> GuidePair:
        """Pair `points`, in pixels of the source image `side`, with their match in the other image.

        `options` are those of `GuidePair`. With a `snap_radius` in pixels, both sides snap to an edge.
        """
        pair = GuidePair(points, points, **options)
        return propose_guide(self.solution, {"a": self.a, "b": self.b}, pair, side, snap_radius)

    def passes(
        self,
        time: float,
        style: float | None = None,
        generator: float = 1.0,
        step: float = 1 / 48,
        *,
        extrapolate: bool = False,
    ) -> dict[str, Array]:
        """Return an (H, W, C) image for each name in `PASSES`. `step` is the morph time between frames."""
        channels = self.render_stacked_passes(
            time, style, generator, time - step, time + step, extrapolate=extrapolate
        )
        split_indices = np.cumsum([len(channel_names) for channel_names in PASSES.values()])[:-1]
        return dict(zip(PASSES, np.split(channels, split_indices, axis=2), strict=True))

    def render_stacked_passes(
        self,
        time: float,
        style: float | None,
        generator: float,
        previous_time: float,
        next_time: float,
        *,
        extrapolate: bool = False,
    ) -> Array:
        """Return all passes as one (H, W, C) array. Motion is measured to the adjacent frames' times."""
        previous, current, following = (
            _clamp_time(frame_time, extrapolate) for frame_time in (previous_time, time, next_time)
        )
        renderer = self._create_renderer(current, style, generator)
        return render_passes((self.a, self.b), renderer, (previous, current, following))

    def render_debug_images(self) -> dict[str, Array]:
        """Return small scene-linear (h, w, 4) images of the solution's "mattes", "matches" and "field"."""
        return render_debug_images(self.solution, self.a.pixels, self.b.pixels)

    def with_matte(self, matte: ArrayLike, spread: float = 0.5) -> "Morph":
        """Return a copy with regional timing.

        `matte` (h, w) covers A: 1 changes early, 0 late, and 0.5 as before. `spread` is the largest time
        offset, as a fraction of the morph.
        """
        morph = copy(self)
        timing_matte = self.a.resample_mask(matte, "The timing matte")
        spread = _clamp_to_unit(spread, "The spread")
        morph.time_offsets = build_time_offsets(self.solution, timing_matte, spread)
        return morph

    def downscale(self, size: Size) -> "Morph":
        """Return a copy with its plates resampled to `size`, and without exact masks."""
        a, b = (replace(plate, pixels=resample_to_canvas(plate.pixels, size)) for plate in (self.a, self.b))
        auxiliary_a, auxiliary_b = (
            AuxiliaryInputs(None, None if clean_plate is None else resample_to_canvas(clean_plate, size))
            for _, clean_plate in self._auxiliary_inputs
        )
        morph = Morph(self.solution, a, b, self._solve_style, (auxiliary_a, auxiliary_b))
        morph.time_offsets = self.time_offsets
        return morph

    def optimize_for_one_frame(self) -> "Morph":
        """Return a copy that precomputes less: its first frame is faster, and later ones are slower."""
        morph = copy(self)
        morph._single_frame = True
        return morph

    def prepare(self) -> "Morph":
        """Extract the layers now instead of on the first frame, and return `self`."""
        self._get_prepared_layers()
        return self

    def detach_model(self) -> "Morph":
        """Return a copy with no reference to the model. It cannot solve for a separate style."""
        morph = copy(self)
        morph._solve_style = None
        return morph

    def _create_renderer(self, time: float, style: float | None, generator: float) -> FrameRenderer:
        """`time` is from `_clamp_time`, so it is outside [0, 1] only if it is to be extrapolated."""
        generator = _clamp_to_unit(generator, "The generator's strength")
        solution = self.solution
        has_correction = any(layer.correction is not None for layer in solution.layers)
        if style not in (None, _clamp_time(time, extrapolate=False)) and self._solve_style and has_correction:
            solution = self._solve_style()
        parameters = FrameParameters(time, style, generator, self.time_offsets, extrapolate=True)
        return FrameRenderer(solution, self._get_prepared_layers(), parameters, self.size)

    def _get_prepared_layers(self) -> list[PreparedLayer]:
        with self._prepare_lock:
            if not self._prepared_layers:
                self._prepared_layers += prepare_layers(
                    self.solution, (self.a, self.b), self._auxiliary_inputs, self._single_frame
                )
        return self._prepared_layers


def _clamp_time(time: float, extrapolate: bool) -> float:
    return _clamp_to_range(time, "The time", *get_time_range(extrapolate))


def _clamp_to_unit(value: float, name: str) -> float:
    return _clamp_to_range(value, name, 0.0, 1.0)


def _clamp_to_range(value: float, name: str, minimum: float, maximum: float) -> float:
    if np.isnan(value):
        raise MorphError(f"{name} must be a number from {minimum:g} to {maximum:g}, not {value}.")
    return min(max(float(value), minimum), maximum)
