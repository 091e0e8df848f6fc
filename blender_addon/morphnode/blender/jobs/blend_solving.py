"""Solving a Morph Blend node."""

import numpy as np

from ...core.steps import Steps
from ...solve.groupwise import solve_blend_stepwise
from ...solve.settings import Settings
from ...solve.solver import Solver
from ..nodes import NodeHandle, resolve_handle
from ..storage.blend import store_blend
from .capture_cache import get_capture_with_probe
from .ranges import SolveResult


def solve_blend_node(solver: Solver, handle: NodeHandle, frame: int, trust_hints: bool) -> Steps[SolveResult]:
    """Align the node's linked inputs as they are on `frame`, and store their warps."""
    inputs, probe = yield from get_capture_with_probe(resolve_handle(handle), frame, trust_hints)
    input_names = sorted(inputs.images)
    node_settings = resolve_handle(handle).settings
    width, height = inputs.size
    settings = Settings(
        stiffness=node_settings.stiffness, mix=node_settings.mix.lower(), aspect=width / height
    )
    images = [inputs.images[name] for name in input_names]
    names = [f"Input {name}" for name in input_names]
    solution = yield from solve_blend_stepwise(solver, images.__getitem__, names, settings)
    placements = {name: inputs.placements[name] for name in input_names}
    needs_cleaning = not all(np.isfinite(image.sum()) for image in images)
    store_blend(resolve_handle(handle).tree, solution, placements, needs_cleaning)
    return SolveResult(None, inputs.size, solution.warnings, {} if probe is None else {frame: probe})
