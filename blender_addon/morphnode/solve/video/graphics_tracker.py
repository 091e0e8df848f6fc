"""Flat graphics in footage. Their alignment needs no network, so each frame that changed gets its own.

Optical flow would lose a small sprite, and finds no motion inside a flat fill.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...core.steps import Steps
from ...frame.solution import Layer
from ..solver import Solver
from ..strategies.flat_graphics import plan_flat_layers
from .propagation import downsample_layer
from .reference import Reference
from .tracker import SequenceTracker


class GraphicsTracker(SequenceTracker):
    def __init__(self, solver: Solver, reference: Reference) -> None:
        super().__init__(solver, reference)
        self._inputs: object = None
        self._layers: list[Layer] = []

    def track_layers(self, is_restart: bool) -> Steps[Sequence[Layer]]:
        proxies, _, settings = self.frame
        templates = self.reference.solution.layers
        if self._inputs != (proxies, settings.stiffness):
            self._inputs = proxies, settings.stiffness
            yield 0.1
            plans = plan_flat_layers(
                proxies, settings, self._config, templates[0].matte_modes, part_count=len(templates) - 1
            )
            self._layers = [
                downsample_layer(replace(template, field=plan.dense_maps.field, mattes=plan.mattes), True)
                for template, plan in zip(templates, plans, strict=True)
                if plan.dense_maps
            ]
        return self._layers
