"""Solving consecutive frames from a reference frame. No frame depends on a later one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.morphology import dilate_mask
from ...core.sampling import Array, resize_image
from ...core.steps import Steps, limit_blas_per_step
from ...frame.matting import MATTE_SIZE
from ...frame.solution import Layer, LayerRole, MatteMode
from ...guides.points import SIDES
from ..diagnostics import DiagnosedSolution
from ..features.proxy import Proxy
from ..guide_mapping import assign_guides_to_layers
from ..match import UNMET_GUIDES_WARNING
from ..plan import Matte
from ..segmentation.matte_editor import list_final_strokes
from ..segmentation.mattes import mask_to_alpha
from ..segmentation.painting import enforce_strokes
from ..segmentation.sam import resize_mask
from ..settings import Settings
from ..solver import Solver
from .keyframe import count_subjects
from .preprocessing import FrameInputs, FramePreprocessor
from .propagation import quantize_layer
from .reference import Reference

# At this interval, in frames, tracking starts from the reference alone, so that a farm job can start there.
RESTART_INTERVAL = 48


class SequenceTracker(ABC):
    """Every solution has the layout of `reference`, which may be any frame of the shot.

    `frame` and `frame_index` are the latest frame's. `lost_tracking` tells whether the optical flow failed on
    it, and `solved_keyframe` whether the networks ran on it.
    """

    def __init__(self, solver: Solver, reference: Reference) -> None:
        self.reference = reference
        self.frame = reference.frame
        self.frame_index = -1
        self.lost_tracking = False
        self.solved_keyframe = False
        self._pipeline = solver.pipeline
        self._config = solver.pipeline.config
        self._preprocessor = FramePreprocessor(solver, reference)
        self._match = reference.match

    @limit_blas_per_step
    def solve_frame(self, inputs: FrameInputs) -> Steps[DiagnosedSolution]:
        """Return the next frame's solution."""
        self.frame_index += 1
        is_restart = self.frame_index % RESTART_INTERVAL == 0
        self.frame, has_lead_in_ended = self._preprocessor.prepare_frame(inputs, is_restart)
        self.solved_keyframe = False
        layers = yield from self.track_layers(is_restart or has_lead_in_ended)
        return (yield from self._apply_frame_settings(layers))

    @abstractmethod
    def track_layers(self, is_restart: bool) -> Steps[Sequence[Layer]]:
        """Return the layers of `frame`. A restart must not depend on the tracking before it."""

    def _apply_frame_settings(self, layers: Sequence[Layer]) -> Steps[DiagnosedSolution]:
        """Return the solution of `layers` with the latest frame's own guides, masks, alpha and timing."""
        proxies, _, settings = self.frame
        template = self.reference.solution
        layers = [self._apply_exact_mattes(layer, count_subjects(layers)) for layer in layers]
        layers = _enforce_strokes(layers, settings)
        are_guides_met = True
        for index, guides in assign_guides_to_layers(layers, settings.guides).items():
            layer = layers[index]
            field, is_met = self._pipeline.constrain_field(
                layer.field, guides, settings.aspect or proxies[0].aspect
            )
            layers[index] = replace(layer, field=resize_image(field, layer.size))
            are_guides_met &= is_met
        if not template.top_layer.halfway:  # a paper model generates the frame, which cannot be propagated
            match = self._match._replace(
                layers=[self._match.layers[0]._replace(field=layers[0].field, guides=None)]
            )
            generated = yield from self._pipeline.build_solution(proxies, match, settings, template)
            layers = [replace(layers[0], correction=generated.top_layer.correction)]
        return replace(
            template,
            layers=tuple(quantize_layer(self._preprocessor.clear_lead_in_mattes(layer)) for layer in layers),
            warnings=self._match.warnings + (() if are_guides_met else (UNMET_GUIDES_WARNING,)),
            time_offsets=settings.time_offsets,
        )

    def _apply_exact_mattes(self, layer: Layer, subject_count: int) -> Layer:
        """The frame's own alpha or exact mask is better than a propagated matte. A flat part has a region."""
        if layer.mattes is None or layer.role is not LayerRole.SUBJECT or layer.is_flat:
            return layer
        alphas = []
        for side, mode in enumerate(layer.matte_modes):
            alpha = layer.mattes[..., side]
            mask = self.frame.settings.masks[side]
            if mode is MatteMode.ALPHA:
                alpha = _extract_alpha(self.frame.proxies[side])
            elif mode is MatteMode.COMPONENT:
                vicinity = dilate_mask(alpha > 0.5, self._config.instances.merge_radius)
                alpha = _extract_alpha(self.frame.proxies[side]) * vicinity
            elif mode is MatteMode.EXACT and mask is not None and subject_count == 1:
                alpha = mask_to_alpha(mask)
            alphas.append(alpha)
        return replace(layer, mattes=np.dstack(alphas))


def _enforce_strokes(layers: list[Layer], settings: Settings) -> list[Layer]:
    """A stroke that no click follows holds on every frame, wherever the propagated matte has drifted."""
    subjects = {
        index: layer.mattes
        for index, layer in enumerate(layers)
        if settings.edits.strokes and layer.role is LayerRole.SUBJECT and layer.mattes is not None
    }
    painted_sides = (
        enforce_strokes(
            [Matte(mattes[..., side], layers[index].matte_modes[side]) for index, mattes in subjects.items()],
            list_final_strokes(settings, SIDES[side]),
            settings.edits.get_edge(SIDES[side]),
        )
        for side in (0, 1)
    )
    layers = list(layers)
    for index, matte_a, matte_b in zip(subjects, *painted_sides, strict=True):
        layers[index] = replace(layers[index], mattes=np.dstack([matte_a.alpha, matte_b.alpha]))
    return layers


def _extract_alpha(proxy: Proxy) -> Array:
    return np.clip(resize_mask(proxy.linear[..., 3], MATTE_SIZE), 0, 1)
