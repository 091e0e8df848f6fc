"""The entry points for footage. Inputs are one `FrameInputs` per frame."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...core.errors import MorphError
from ...core.steps import Steps, limit_blas_per_step
from ..diagnostics import DiagnosedSolution, StrategyName
from ..sample_indices import get_sample_indices
from ..solver import Solver
from .flow_tracker import DenseFlowTracker
from .graphics_tracker import GraphicsTracker
from .keyframe_tracker import CROSSFADE_LENGTH, KeyframeTracker
from .preprocessing import FrameInputs
from .reference import Reference, build_reference
from .reference_selection import find_replacement_reference, inherit_shot_settings, select_reference_sample
from .tracker import RESTART_INTERVAL, SequenceTracker

__all__ = [
    "FrameInputs",
    "Reference",
    "get_first_required_index",
    "get_sample_indices",
    "solve_range_stepwise",
    "solve_reference",
]

logger = logging.getLogger(__name__)


def get_first_required_index(index: int) -> int:
    """Return the frame from which `solve_range_stepwise`, given a reference, reproduces frame `index`."""
    return max(index + 1 - CROSSFADE_LENGTH, 0) // RESTART_INTERVAL * RESTART_INTERVAL


@limit_blas_per_step
def solve_reference(solver: Solver, samples: Iterable[FrameInputs]) -> Steps[Reference]:
    """Choose a shot's reference among `samples`, its frames at `get_sample_indices`, and solve it."""
    proxies, settings = [], []
    for a, b, sample_settings in samples:
        proxies.append(solver.create_proxies(a, b))
        settings.append(sample_settings)
        yield 0.0
    if not proxies:
        raise MorphError("The samples must hold at least one frame.")
    index = yield from select_reference_sample(solver.pipeline, proxies, settings[0])
    logger.debug("The reference frame is sample %d of %d.", index + 1, len(proxies))
    steps = build_reference(
        solver.pipeline, proxies[index], inherit_shot_settings(settings[index], settings[0])
    )
    reference = yield from steps
    diagnostics = replace(reference.solution.diagnostics, reference_sample=index)
    return reference._replace(
        solution=replace(reference.solution, diagnostics=diagnostics), has_lead_in=index > 0
    )


def solve_range_stepwise(
    solver: Solver, frames: Iterable[FrameInputs], reference: Reference | None = None
) -> Iterator[DiagnosedSolution | float]:
    """Yield each frame's solution, with progress between them. No frame is read ahead.

    With a `reference`, all solutions have its layout, and `frames` may start at a `get_first_required_index`.
    Without one, the first frame is the reference until a later one replaces it, which may change the layout.
    """
    tracker = reference and _create_tracker(solver, reference)
    for inputs in frames:
        tracker = tracker or _create_tracker(solver, (yield from solve_reference(solver, [inputs])))
        solution = yield from tracker.solve_frame(inputs)
        if reference is None and (
            replacement := (yield from find_replacement_reference(solver.pipeline, tracker))
        ):
            tracker = _create_tracker(solver, replacement)
            solution = yield from tracker.solve_frame(inputs)
        yield solution


def _create_tracker(solver: Solver, reference: Reference) -> SequenceTracker:
    if reference.solution.top_layer.is_flat:
        return GraphicsTracker(solver, reference)
    is_dense = reference.solution.diagnostics.strategy is StrategyName.DENSE_FLOW
    return (DenseFlowTracker if is_dense else KeyframeTracker)(solver, reference)
