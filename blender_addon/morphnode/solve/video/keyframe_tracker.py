"""Tracking the layers that the networks solve, by propagating their maps from keyframes.

A new keyframe is cross-faded in over the following frames, so nothing pops.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.morphology import blur_mask
from ...core.sampling import lerp, resize_image
from ...core.steps import Steps
from ...frame.fields import TwoWayField
from ...frame.matting import MATTE_SIZE
from ...frame.solution import Layer
from ..plan import FieldSource
from ..solver import Solver
from .keyframe import Keyframe, TrackingResidual, get_subject_alphas
from .motion import IDENTITY
from .propagation import DENSE_FIELD_SIZE, blend_layers, downsample_layer
from .reference import Reference
from .tracker import SequenceTracker

logger = logging.getLogger(__name__)

CROSSFADE_LENGTH = 16

# For A and for B, each layer's residual.
_Residuals = Sequence[Sequence[TrackingResidual]]


class _CrossfadeEntry(NamedTuple):
    """The layers of the keyframe made at `frame_index`, propagated to the newest keyframe."""

    frame_index: int
    layers: Sequence[Layer]


class KeyframeTracker(SequenceTracker):
    def __init__(self, solver: Solver, reference: Reference) -> None:
        super().__init__(solver, reference)
        self._keyframe = self._create_reference_keyframe()
        self._crossfade: list[_CrossfadeEntry] = []

    def track_layers(self, is_restart: bool) -> Steps[Sequence[Layer]]:
        layers = None
        if self._crossfade:
            self._keyframe.track_frame(self.frame)
            self.lost_tracking = self._keyframe.is_tracking_lost
            layers = self._keyframe.propagate_forward(self._blend_keyframes())
        yield 0.1
        if layers is None or is_restart or self._needs_keyframe(layers):
            yield from self._replace_keyframe(layers, is_restart)
            layers = self._keyframe.propagate_forward(self._blend_keyframes())
        return layers

    def _blend_keyframes(self) -> list[Layer]:
        """Cross-fade linearly, which minimizes the largest change per frame, and drop faded-out keyframes."""
        progress = [
            min((self.frame_index + 1 - entry.frame_index) / CROSSFADE_LENGTH, 1) for entry in self._crossfade
        ]
        oldest = max((index for index, fraction in enumerate(progress) if fraction == 1), default=0)
        self._crossfade = self._crossfade[oldest:]
        weights = (-np.diff([1, *progress[oldest + 1 :], 0])).tolist()
        versions = zip(*(entry.layers for entry in self._crossfade), strict=True)
        return [blend_layers(layer_versions, weights) for layer_versions in versions]

    def _needs_keyframe(self, layers: Sequence[Layer]) -> bool:
        keyframe = self._keyframe
        if len(self._crossfade) > 1 and self.frame.settings.clicks:
            # Only the keyframe's own layers may decide: those fading out can date from before a job's start.
            layers = keyframe.propagate_forward(keyframe.layers)
        settings_change = keyframe.measure_settings_change(self.frame.settings, layers)
        if settings_change >= 1 or keyframe.is_tracking_lost:
            return True
        if (self.frame_index - self._crossfade[-1].frame_index) % self._config.keyframe.check_interval:
            return False
        return settings_change > 0 or not all(
            keyframe.is_within_tolerance(keyframe.measure_residuals(side)) for side in (0, 1)
        )

    def _replace_keyframe(self, visible_layers: Sequence[Layer] | None, is_restart: bool) -> Steps[None]:
        """At a restart the reference is reused if it fits, since a new match would differ needlessly."""
        previous = self._keyframe
        keyframe = (yield from self._track_reference()) if is_restart else previous
        residuals = [keyframe.measure_residuals(side) for side in (0, 1)]
        layers = keyframe.propagate_forward(keyframe.layers)
        settings_changed = keyframe.measure_settings_change(self.frame.settings, layers) > 0
        reuses_reference = (
            is_restart and not settings_changed and all(map(keyframe.is_within_tolerance, residuals))
        )
        if reuses_reference:
            self._match = self.reference.match
        else:
            logger.debug("New keyframe, %d frames into the sequence.", self.frame_index)
            self.solved_keyframe = True
            layers = yield from self._solve_keyframe(layers, residuals, settings_changed)
            keyframe = Keyframe(self.frame, layers, self._match.cues, self._config)

        crossfade = []
        if (
            visible_layers is not None
            and previous.measure_settings_change(self.frame.settings, visible_layers) < 1
        ):
            if is_restart:
                residuals = [previous.measure_residuals(side) for side in (0, 1)]
            for frame_index, old_layers in self._crossfade:
                if old_layers is not keyframe.layers:
                    old_layers = list(
                        map(self._repair_layer, previous.propagate_forward(old_layers), layers, *residuals)
                    )
                    if reuses_reference:
                        old_layers = keyframe.propagate_backward(old_layers)
                crossfade.append(_CrossfadeEntry(frame_index, old_layers))
        self._crossfade = [*crossfade, _CrossfadeEntry(self.frame_index, keyframe.layers)]
        self._keyframe = keyframe

    def _create_reference_keyframe(self) -> Keyframe:
        solution, match, frame, _ = self.reference
        return Keyframe(frame, solution.layers, match.cues, self._config)

    def _track_reference(self) -> Steps[Keyframe]:
        """Return the reference tracked directly to the latest frame, without the frames between."""
        keyframe = self._create_reference_keyframe()
        keyframe.track_frame(self.frame, guess=IDENTITY)
        layout = self.reference.match.layout
        for side, proxy in enumerate(self.frame.proxies):
            yield 0.2
            if layout and not keyframe.is_within_tolerance(keyframe.measure_residuals(side)):
                descriptors = self._pipeline.features.extract_image(proxy).descriptors
                keyframe.relocalize_side(
                    side, self.frame.pyramids[side], layout.descriptors[side], descriptors
                )
        return keyframe

    def _solve_keyframe(
        self, tracked_layers: Sequence[Layer], residuals: _Residuals, settings_changed: bool
    ) -> Steps[list[Layer]]:
        """Run the networks on the latest frame, and keep as much of `tracked_layers` as still fits."""
        proxies, _, settings = self.frame
        layout = self.reference.match.layout
        if layout and not settings_changed:
            alphas_a, alphas_b = (
                get_subject_alphas(tracked_layers, side)
                if self._keyframe.is_within_tolerance(residuals[side])
                else None
                for side in (0, 1)
            )
            layout = layout._replace(tracked_alphas=(alphas_a, alphas_b))
        self._match = yield from self._pipeline.match_layers(proxies, settings, layout)

        layer_matches = []
        for layer_match, tracked, *layer_residuals in zip(
            self._match.layers, tracked_layers, *residuals, strict=True
        ):
            weight = 1.0
            if not settings_changed and layer_match.plan.field_source is not FieldSource.FIXED:
                weight = (
                    min(_get_max_error(layer_residuals) / self._config.keyframe.lost_tracking_error, 1.0) ** 2
                )
            field = lerp(resize_image(tracked.field, len(layer_match.field)), layer_match.field, weight)
            layer_matches.append(layer_match._replace(field=TwoWayField(field)))
        template = self.reference.solution
        match = self._match._replace(layers=layer_matches)
        solution = yield from self._pipeline.build_solution(proxies, match, settings, template)
        return [
            replace(
                downsample_layer(layer, template_layer.size == DENSE_FIELD_SIZE),
                has_border_detail=template_layer.has_border_detail,
                is_same_scene=template_layer.is_same_scene,
                is_same_content=template_layer.is_same_content,
                is_static=False,
            )
            for layer, template_layer in zip(solution.layers, template.layers, strict=True)
        ]

    def _repair_layer(self, old: Layer, new: Layer, *residuals: TrackingResidual) -> Layer:
        """Return `old` with its mistracked parts taken from `new` at once. The rest is cross-faded."""
        if _get_max_error(residuals) > self._config.keyframe.lost_tracking_error:
            return new
        if old.mattes is None or new.mattes is None:
            return old
        # A residual may be a sliver of the part that is wrong, so it is spread over the band around it.
        densities = np.dstack(
            [blur_mask(residual.map, self._config.instances.merge_radius) for residual in residuals]
        )
        is_wrong = np.minimum(12 * densities, 1)
        return replace(old, mattes=lerp(old.mattes, new.mattes, resize_image(is_wrong, MATTE_SIZE)))


def _get_max_error(residuals: Sequence[TrackingResidual]) -> float:
    return max(residual.error for residual in residuals)
