"""The nodes that continue a layer's warp while Time is below 0 or above 1."""

from collections.abc import Sequence

from ...frame import extrapolation
from ...frame.formula import FrameMaps
from ...frame.solution import LayerSpec
from .builder import Output
from .operations import NodeOps


class LayerExtrapolator:
    """Displaces one layer. `times` are the unclamped Times of the previous, current and next frame."""

    def __init__(
        self, ops: NodeOps, spec: LayerSpec, field: Output, mattes: Output | None, times: Sequence[Output]
    ) -> None:
        self._ops = ops
        self._previous, current, self._next = (
            _compute_displacement(ops, spec, field, mattes, time) for time in times
        )
        self._inverse = extrapolation.invert_contraction(ops, current)

    def displace_maps(self, maps: FrameMaps) -> FrameMaps:
        return extrapolation.displace_frame_maps(self._ops, maps, self._inverse)

    def extend_motion(self, motion: Output, canvas_size: Output) -> Output:
        return extrapolation.add_overshoot_motion(
            self._ops, motion, self._inverse, self._previous, self._next, canvas_size
        )


def _compute_displacement(
    ops: NodeOps, spec: LayerSpec, field: Output, mattes: Output | None, time: Output
) -> Output:
    """For a `time` from 0 to 1 the maps are replaced by single values, so the result is 0 at no cost."""
    graph = ops.graph
    overshoot = extrapolation.compute_overshoot(ops, time)
    is_extrapolated = abs(overshoot) > 0
    return extrapolation.compute_displacement(
        ops,
        graph.add_switch(is_extrapolated, field),
        graph.add_switch(is_extrapolated, mattes or (1.0, 1.0, 1.0, 1.0)),
        overshoot,
        halfway=spec.halfway,
        has_border_detail=spec.has_border_detail,
    )
