"""Preparing each frame of footage for tracking, and handling its lead-in.

A clip's lead-in is the frames before it shows the reference's subject: black, a slate or an empty set. There
the reference's image is tracked in its place. Otherwise a keyframe would be solved on such a frame, and its
meaningless mattes would be tracked into the frames that do show the subject.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.sampling import Array
from ...frame.solution import Layer, LayerRole
from ..features.image_features import PatchFeatures
from ..features.proxy import Proxy
from ..settings import Settings
from ..solver import Solver
from .content import measure_contrast, measure_novelty
from .keyframe import VideoFrame, get_subject_alphas
from .layer_tracker import Pyramid, build_pyramid
from .reference import Reference

# One frame: A and B, each (H, W, 4) as for `Solver`, and its settings.
FrameInputs = tuple[Array, Array, Settings]


class FramePreprocessor:
    """For consecutive frames of one shot. Its lists have an entry for A and one for B."""

    def __init__(self, solver: Solver, reference: Reference) -> None:
        self._solver = solver
        self._reference = reference
        self._config = solver.pipeline.config.reference
        self._images: Sequence[Array | None] = None, None
        self._proxies = list(reference.frame.proxies)
        self._pyramids = list(reference.frame.pyramids)
        self._is_in_lead_in = [False, False]

    def prepare_frame(self, inputs: FrameInputs, is_restart: bool) -> tuple[VideoFrame, bool]:
        """Return the frame to track, and whether a lead-in ended on it."""
        reference = self._reference.frame
        if is_restart and self._reference.has_lead_in:  # a job that starts here cannot know that it is over
            self._is_in_lead_in = [True, True]
            self._images = None, None
        has_lead_in_ended = False
        for side, image in enumerate(inputs[:2]):
            if image is self._images[side]:  # a still is preprocessed once
                continue
            proxy = self._solver.create_proxy(image)
            if self._is_in_lead_in[side] and self._shows_subject(proxy, side):
                self._is_in_lead_in[side] = False
                has_lead_in_ended = True
            self._proxies[side] = reference.proxies[side] if self._is_in_lead_in[side] else proxy
            self._pyramids[side] = self._build_pyramid(self._proxies[side], reference.proxies[side])
        self._images = inputs[:2]
        frame = VideoFrame(
            (self._proxies[0], self._proxies[1]),
            (self._pyramids[0], self._pyramids[1]),
            replace(inputs[2], even_pace=False, separate_style=reference.settings.separate_style),
        )
        return frame, has_lead_in_ended

    def clear_lead_in_mattes(self, layer: Layer) -> Layer:
        """Return `layer` with an empty matte for a clip in its lead-in, which stays in the base layer."""
        if layer.mattes is None or layer.role is not LayerRole.SUBJECT or not any(self._is_in_lead_in):
            return layer
        return replace(layer, mattes=layer.mattes * np.logical_not(self._is_in_lead_in))

    def _build_pyramid(self, proxy: Proxy, reference_proxy: Proxy) -> Pyramid:
        pyramid = build_pyramid(proxy, reference_proxy.gain)
        if not self._reference.has_lead_in:
            return pyramid
        # The optical flow ignores a change of brightness but not one of contrast, so a fade is undone here.
        contrast_ratio = (measure_contrast(proxy) + 1e-6) / (measure_contrast(reference_proxy) + 1e-6)
        scale = 1 / float(np.clip(contrast_ratio, self._config.blank_contrast_ratio, 1))
        return tuple(level * scale for level in pyramid)

    def _shows_subject(self, proxy: Proxy, side: int) -> bool:
        """Return whether `proxy` has the reference's subjects, or its salient part if it has none."""
        match = self._reference.match
        if match.layout is None:  # a paper model has no backbone
            return True
        alphas = get_subject_alphas(self._reference.solution.layers, side)
        weights = match.cues[side].with_mask(np.max(alphas, axis=0) if alphas else None).patch_weights
        subject = PatchFeatures(match.layout.descriptors[side], weights)
        descriptors = self._solver.pipeline.features.extract_image(proxy).descriptors
        return measure_novelty(subject, descriptors, self._config) <= self._config.max_missing_fraction
