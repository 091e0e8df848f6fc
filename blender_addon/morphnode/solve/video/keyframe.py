"""A keyframe of footage: its layers, their motion since, and how well they fit the latest frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.morphology import blur_mask, dilate_mask
from ...core.sampling import Array, compute_gradients, resize_image, sample_bilinear
from ...frame.solution import Layer, LayerRole
from ...guides.types import SIDES
from ..config import SolverConfig
from ..features.subject import OutlineSource, SubjectCues
from ..flow.matching import HALF_SIZE, QUARTER_SIZE
from ..flow.planar import dilate_planes
from ..guide_mapping import assign_guides_to_layers
from ..pipeline import ProxyPair
from ..segmentation.mattes import mask_to_alpha
from ..settings import Settings
from .layer_tracker import LayerTracker, Pyramid, compute_mismatch, estimate_patch_motions
from .motion import IDENTITY, Motion
from .propagation import VIDEO_FIELD_SIZE, MotionPair, propagate_layer

RESIDUAL_SIZE = HALF_SIZE
OCCLUSION_SIZE = QUARTER_SIZE
# The layers behind a matte ignore the pixels within this length of it, as `_compute_occlusion` does.
MATTE_MARGIN = 1 / OCCLUSION_SIZE


class VideoFrame(NamedTuple):
    """One frame of A and of B."""

    proxies: ProxyPair
    pyramids: tuple[Pyramid, Pyramid]
    settings: Settings


class TrackingResidual(NamedTuple):
    """Where one image of a layer differs from its keyframe, as (RESIDUAL_SIZE, RESIDUAL_SIZE) from 0 to 1.

    `error` is the sum of `map` as a fraction of the layer's area.
    """

    map: Array
    error: float


class Keyframe:
    """Tracks each of `layers` from `frame` onward, separately in A (side 0) and in B (side 1)."""

    def __init__(
        self, frame: VideoFrame, layers: Sequence[Layer], cues: Sequence[SubjectCues], config: SolverConfig
    ) -> None:
        self.frame = frame
        self.layers = layers
        self._config = config.keyframe
        self._merge_radius = config.instances.merge_radius
        self._aspect = frame.settings.aspect or frame.proxies[0].aspect
        self._latest_pyramids = list(frame.pyramids)
        # Both are indexed by side and then by layer.
        self._masks = [
            _build_layer_masks(layers, frame, cues[side], side, self._merge_radius) for side in (0, 1)
        ]
        max_error = config.keyframe.max_tracking_error
        self._trackers = [
            [
                LayerTracker(pyramid, mask * (layer.role is not LayerRole.OVERLAY), max_error)
                for layer, mask in zip(layers, masks, strict=True)
            ]
            for pyramid, masks in zip(frame.pyramids, self._masks, strict=True)
        ]

    @property
    def is_tracking_lost(self) -> bool:
        """Whether any layer's flow has failed. Unlike `measure_residuals`, this costs nothing."""
        return any(
            tracker.error > self._config.lost_tracking_error
            for trackers in self._trackers
            for index, tracker in enumerate(trackers)
            if self._is_tracked(index)
        )

    def track_frame(self, frame: VideoFrame, guess: Motion | None = None) -> None:
        """Advance to the next frame, or with a `guess` to any."""
        for side, pyramid in enumerate(frame.pyramids):
            if not np.array_equal(pyramid[0], self._latest_pyramids[side][0]):
                self._track_side(side, pyramid, [guess] * len(self.layers))

    def relocalize_side(
        self, side: int, pyramid: Pyramid, keyframe_descriptors: Array, descriptors: Array
    ) -> None:
        """Track one side to a distant frame, starting from the matches of the two frames' descriptors."""
        guesses = estimate_patch_motions(keyframe_descriptors, descriptors, self._masks[side])
        self._track_side(side, pyramid, guesses)

    def propagate_forward(self, layers: Sequence[Layer]) -> list[Layer]:
        """Return `layers`, which lie on the keyframe, on the latest frame."""
        return [
            propagate_layer(layer, self._get_motions(index), self._masks[0][index], self._aspect)
            for index, layer in enumerate(layers)
        ]

    def propagate_backward(self, layers: Sequence[Layer]) -> list[Layer]:
        """Return `layers`, which lie on the latest frame, on the keyframe."""
        propagated = []
        for index, layer in enumerate(layers):
            motion_a, motion_b = self._get_motions(index)
            mask_a = motion_a.warp_mask_forward(self._masks[0][index])
            propagated.append(
                propagate_layer(
                    layer, (motion_a.compute_inverse(), motion_b.compute_inverse()), mask_a, self._aspect
                )
            )
        return propagated

    def measure_residuals(self, side: int) -> list[TrackingResidual]:
        """Return each layer's residual. A subject's includes what has changed just outside it."""
        if not self._is_tracked(0):
            self._trackers[side][0].track_frame(self._latest_pyramids[side], self._compute_occlusion(side, 0))
        mismatches, visibilities = self._compare_with_latest(side)
        base_mismatch, base_visibility = mismatches[0], visibilities[0]
        residuals = []
        for index, layer in enumerate(self.layers):
            residual = mismatches[index] * visibilities[index] * self._is_tracked(index)
            area = float(residual.sum())
            if layer.role is LayerRole.SUBJECT:
                # A change that would merge with the subject may be a part of it that has come into view.
                band = dilate_mask(visibilities[index] > 0.5, 2 * self._merge_radius)
                # Foliage or water changes everywhere, which says nothing about the subject.
                baseline = (base_mismatch * base_visibility * ~band).sum() / (
                    (base_visibility * ~band).sum() + 1
                )
                residual = np.maximum(residual, base_mismatch * base_visibility * band)
                area += max(float(((base_mismatch - 2 * baseline) * base_visibility * band).sum()), 0)
            residuals.append(TrackingResidual(residual, area / (float(visibilities[index].sum()) + 1e-6)))
        return residuals

    def is_within_tolerance(self, residuals: Sequence[TrackingResidual]) -> bool:
        """Return whether one side's `residuals` are small enough to keep this keyframe."""
        config = self._config
        return all(
            residual.error
            < (config.max_unmatted_tracking_error if layer.mattes is None else config.max_tracking_error)
            for layer, residual in zip(self.layers, residuals, strict=True)
        )

    def measure_settings_change(self, settings: Settings, layers: Sequence[Layer]) -> float:
        """Return how far the latest frame's `settings` are from the keyframe's. `layers` lie on that frame.

        Up to 0 the keyframe still serves them, and from 1 they need a new keyframe at once. In between,
        as for an animated stiffness, one is cross-faded in.
        """
        original = self.frame.settings
        have_clicks_changed = _describe_clicks(original, self.layers) != _describe_clicks(settings, layers)
        if have_clicks_changed or original.exact_masks != settings.exact_masks:
            return 1
        mask_distances = (self._measure_mask_distance(settings, side) for side in (0, 1))
        distance = max(self._measure_guide_distance(settings), *mask_distances)
        low, high = self._config.settings_distance_range
        return max((distance - low) / (high - low), abs(original.stiffness - settings.stiffness))

    def _compare_with_latest(self, side: int) -> tuple[list[Array], list[Array]]:
        """Return each layer's mismatch with the latest frame, and where it is visible there."""
        pixel = 1 / RESIDUAL_SIZE
        template = self.frame.pyramids[side][1]
        latest = self._latest_pyramids[side][1][..., 0]
        occlusion = np.zeros((RESIDUAL_SIZE, RESIDUAL_SIZE), np.float32)
        mismatches, visibilities = [], []
        for index, layer in reversed(list(enumerate(self.layers))):
            sources = self._trackers[side][index].motion.compute_inverse().transform_grid(RESIDUAL_SIZE)
            warped = sample_bilinear(np.dstack([template, self._masks[side][index]]), sources)
            visibility = warped[..., 1] * (1 - occlusion)
            has_entered = np.abs(sources - 0.5).max(axis=-1) > 0.5 + pixel
            coverage = blur_mask(visibility, pixel) * ~has_entered
            mismatch = compute_mismatch(warped[..., 0], latest, coverage**4) * (coverage > coverage.max() / 2)
            # Scenery that enters the frame behind other layers is no error.
            is_background = layer.mattes is None and len(self.layers) > 1
            mismatches.append(mismatch if is_background else np.maximum(mismatch, has_entered))
            visibilities.append(visibility)
            if layer.mattes is not None:
                occlusion = np.maximum(occlusion, dilate_mask(visibility > 0.5, MATTE_MARGIN))
        return mismatches[::-1], visibilities[::-1]

    def _measure_guide_distance(self, settings: Settings) -> float:
        """Return how far the guides of `settings` are from the tracked ones, in canvas units."""
        original, current = self.frame.settings.guides, settings.guides
        if original is None or current is None:
            return 0 if original is current else np.inf
        tracked = [
            np.hstack(
                [
                    motion.transform_points(guides.point_pairs[:, side])
                    for side, motion in enumerate(self._get_motions(index))
                ]
            )
            for index, guides in assign_guides_to_layers(self.layers, original).items()
        ]
        # The Hausdorff distance, since a curve's count of points changes with its length.
        expected, actual = np.concatenate(tracked), current.point_pairs.reshape(-1, 4)
        squared = (expected**2).sum(axis=1)[:, None] + (actual**2).sum(axis=1) - 2 * expected @ actual.T
        return float(np.r_[squared.min(axis=0), squared.min(axis=1)].max(initial=0)) ** 0.5

    def _measure_mask_distance(self, settings: Settings, side: int) -> float:
        """Return the mean distance of the outline of one side's mask from the tracked one's."""
        original, current = self.frame.settings.masks[side], settings.masks[side]
        if original is None or current is None:
            return 0 if original is current else np.inf
        original, current = mask_to_alpha(original, OCCLUSION_SIZE), mask_to_alpha(current, OCCLUSION_SIZE)
        # A rough mask may follow any layer, or stay in place while its subject moves inside it.
        candidates = [
            original,
            *(tracker.motion.warp_mask_forward(original) for tracker in self._trackers[side]),
        ]
        return min(_measure_outline_distance(candidate, current) for candidate in candidates)

    def _track_side(self, side: int, pyramid: Pyramid, guesses: Sequence[Motion | None]) -> None:
        for index in reversed(range(len(self.layers))):
            # A static background is tracked only on demand, by `measure_residuals`.
            if self._is_tracked(index) or guesses[index]:
                self._trackers[side][index].track_frame(
                    pyramid, self._compute_occlusion(side, index), guesses[index]
                )
        self._latest_pyramids[side] = pyramid

    def _compute_occlusion(self, side: int, index: int) -> Array | None:
        """Return where the layers in front of layer `index` now are, or None if it is the top layer."""
        alphas = [
            tracker.motion.warp_mask_forward(resize_image(mask[..., None], OCCLUSION_SIZE)[..., 0])
            for mask, tracker in zip(
                self._masks[side][index + 1 :], self._trackers[side][index + 1 :], strict=True
            )
        ]
        return dilate_planes(np.max(alphas, axis=0)[None], 1)[0] if alphas else None

    def _is_tracked(self, index: int) -> bool:
        """A background that A and B do not share stays static, whatever moves in it."""
        layer = self.layers[index]
        return layer.is_same_scene or layer.mattes is not None or not count_subjects(self.layers)

    def _get_motions(self, index: int) -> MotionPair:
        if not self._is_tracked(index):
            return IDENTITY, IDENTITY
        return self._trackers[0][index].motion, self._trackers[1][index].motion


def count_subjects(layers: Sequence[Layer]) -> int:
    return sum(layer.role is LayerRole.SUBJECT for layer in layers)


def get_subject_alphas(layers: Sequence[Layer], side: int) -> list[Array]:
    """Return the (M, M) matte of each subject layer in A (`side` 0) or in B (1)."""
    return [
        layer.mattes[..., side]
        for layer in layers
        if layer.role is LayerRole.SUBJECT and layer.mattes is not None
    ]


def _build_layer_masks(
    layers: Sequence[Layer], frame: VideoFrame, cues: SubjectCues, side: int, merge_radius: float
) -> list[Array]:
    """Return the (RESIDUAL_SIZE, RESIDUAL_SIZE) part of one image that each layer's tracker follows."""
    masks = [
        mask_to_alpha(layer.mattes[..., side], RESIDUAL_SIZE) for layer in layers if layer.mattes is not None
    ]
    covered = np.max([np.zeros((RESIDUAL_SIZE, RESIDUAL_SIZE)), *masks], axis=0)
    base = (~dilate_mask(covered > 0.5, MATTE_MARGIN)).astype(np.float32)
    if not count_subjects(layers):
        focus = _compute_tracking_focus(frame, cues, side, merge_radius)
        base = base * resize_image(focus[..., None], RESIDUAL_SIZE)[..., 0]
    return [base, *masks]


def _compute_tracking_focus(frame: VideoFrame, cues: SubjectCues, side: int, merge_radius: float) -> Array:
    """Return what a base layer with no subject follows: a cutout's alpha, or else the salient part."""
    if cues.outline is OutlineSource.ALPHA:
        alpha = frame.proxies[side].get_display_image(VIDEO_FIELD_SIZE)[..., 3]
        return dilate_mask(alpha > alpha.mean() / 2, 2 * merge_radius).astype(np.float32)
    if cues.saliency is None:
        return np.ones((1, 1), np.float32)
    return np.minimum(cues.patch_weights[..., 0], 1) ** 0.25


def _describe_clicks(settings: Settings, layers: Sequence[Layer]) -> list[tuple[object, ...]]:
    """Return each click's side and kind, and whether it lies on a subject."""
    subject_mattes = [
        layer.mattes for layer in layers if layer.role is LayerRole.SUBJECT and layer.mattes is not None
    ]
    return [
        (
            click.side,
            click.remove,
            any(
                sample_bilinear(mattes, click.point)[SIDES.index(click.side)] > 0.5
                for mattes in subject_mattes
            ),
        )
        for click in settings.clicks
    ]


def _measure_outline_distance(mask_a: Array, mask_b: Array) -> float:
    """Return the area between the outlines of two (n, n) masks over their mean length, in canvas units."""
    length = sum(np.hypot(*compute_gradients(mask)).sum() for mask in (mask_a, mask_b)) / 2
    return float(np.abs(mask_a - mask_b).sum() / (length + 1) / len(mask_a))
