"""Scoring a midpoint by what DINOv2 sees in it.

A patch of a good midpoint resembles some patch of A or of B. A tear, a stump or a halo resembles none.
"""

from functools import cached_property

import numpy as np

from ...core.color import to_display
from ...core.sampling import Array, compute_gradients, get_pixel_grid, resize_image, sample_bilinear
from ...frame.operations import NUMPY_OPS
from ...frame.pixels import decode_sqrt, encode_sqrt
from ...frame.solution import Solution
from ...model.sessions import Sessions
from ..config.strategies import ScoringConfig
from ..config.tolerances import MAX_DESCRIPTOR_ROTATION
from ..diagnostics import CandidateScore
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures, extract_descriptors
from .midpoint import MIDPOINT_SIZE, LayerGeometry, compute_layer_geometry, render_midpoint


class MidpointScorer:
    """Scores any solution of one pair.

    `aspect` is the canvas's width over its height, which a capture in Blender does not keep.
    `allows_dissolve` is for images with unrelated backgrounds, whose plain dissolve is then no damage.
    """

    def __init__(
        self,
        sessions: Sessions,
        images: tuple[ImageFeatures, ImageFeatures],
        aspect: float,
        allows_dissolve: bool,
        config: ScoringConfig,
    ) -> None:
        self._sessions = sessions
        self._images = images
        self._aspect = aspect
        self._allows_dissolve = allows_dissolve
        self._config = config
        self._references: Array | None = None

    def score_solution(self, solution: Solution) -> CandidateScore:
        midpoint = render_midpoint(solution, *(image.proxy for image in self._images))
        layers = compute_layer_geometry(
            [(layer.field, layer.mattes) for layer in solution.layers], PATCH_GRID_SIZE
        )
        turned_references = [image for layer in layers for image in self._render_turned_references(layer)]
        novelty = self._measure_novelty(midpoint, turned_references)
        worst_count = round(self._config.worst_fraction * novelty.size)
        damage = float(np.sort(novelty, axis=None)[-worst_count:].mean())

        saliencies, residuals, distortions = (
            np.stack([measure(layer) for layer in layers])
            for measure in (self._sample_saliency, self._measure_residual, self._measure_distortion)
        )
        visibilities = np.stack([layer.visibility for layer in layers])
        residual, distortion = (
            float(np.average(values, weights=visibilities * saliencies + 1e-9))
            for values in (residuals, distortions)
        )
        total = damage + residual + self._config.distortion_weight * distortion

        # A doubled subject resembles the dissolve, so only the residual shows it.
        ghosting = (residuals * visibilities * np.minimum(saliencies, 1)).sum(axis=0)
        damage_map = np.maximum(resize_image(novelty[..., None], PATCH_GRID_SIZE)[..., 0], ghosting)
        return CandidateScore(
            total, damage, residual, distortion, midpoint, damage_map, bool(turned_references)
        )

    def extract_references(self) -> Array:
        """Return the (K, C) descriptors of the undamaged images. Only the first call runs the backbone."""
        if self._references is None:
            grids = np.stack(
                [extract_descriptors(self._sessions, image) for image in self._render_references()]
            )
            self._references = grids.reshape(-1, grids.shape[-1])
        return self._references

    def compute_confidence(self, score: CandidateScore) -> Array:
        """Return the (P, P) confidence of each part of the midpoint: 1 if it is intact, and 0 if damaged."""
        damage_range = self._config.max_intact_damage, self._config.poor_damage
        return np.interp(score.damage_map, damage_range, (1, 0)).astype(np.float32)

    def _measure_novelty(self, midpoint: Array, turned_references: list[Array]) -> Array:
        """Return the (n, n) cosine distance from each patch of `midpoint` to the nearest reference patch."""
        descriptors = extract_descriptors(self._sessions, midpoint)
        references = [self.extract_references()]
        # DINOv2 would take a face that lies on its side, halfway through a turn, for damage.
        for image in turned_references:
            references.append(extract_descriptors(self._sessions, image).reshape(-1, descriptors.shape[-1]))
        return 1 - (descriptors @ np.concatenate(references).T).max(axis=-1)

    def _render_turned_references(self, layer: LayerGeometry) -> list[Array]:
        """Return A and B under the similarities that `layer` applies to them, if those rotate far."""
        to_complex = np.array([self._aspect, 1j])
        weights = layer.visibility + 1e-9
        points = get_pixel_grid(len(weights)) @ to_complex
        center = np.average(points, weights=weights)
        offsets = points - center
        references = []
        for image, endpoints in zip(self._images, layer.endpoints @ to_complex, strict=True):
            factor = (weights * endpoints * offsets.conj()).sum() / (weights * np.abs(offsets) ** 2).sum()
            if abs(np.angle(factor)) > np.radians(MAX_DESCRIPTOR_ROTATION):
                sources = factor * (get_pixel_grid(MIDPOINT_SIZE) @ to_complex - center)
                sources += np.average(endpoints, weights=weights)
                sample_points = np.dstack([sources.real / to_complex[0].real, sources.imag])
                references.append(
                    sample_bilinear(image.proxy.get_display_image(MIDPOINT_SIZE), sample_points)
                )
        return references

    def _render_references(self) -> list[Array]:
        """Return the display images in which nothing is damaged."""
        a, b = (image.proxy for image in self._images)
        references = [proxy.get_display_image(MIDPOINT_SIZE) for proxy in (a, b)]
        if self._allows_dissolve:
            encoded_a, encoded_b = (
                encode_sqrt(NUMPY_OPS, resize_image(proxy.linear, MIDPOINT_SIZE)) for proxy in (a, b)
            )
            dissolve = decode_sqrt(NUMPY_OPS, (encoded_a + encoded_b) / 2)
            references.append(to_display(dissolve, min(a.gain, b.gain)))
        return references

    def _sample_saliency(self, layer: LayerGeometry) -> Array:
        """Squared, or a warp would gain more by aligning two skies than it loses by ghosting the subject."""
        weights_a, weights_b = (
            sample_bilinear(image.cues.patch_weights, points)[..., 0]
            for image, points in zip(self._images, layer.endpoints, strict=True)
        )
        return ((weights_a + weights_b) / 2) ** 2

    def _measure_residual(self, layer: LayerGeometry) -> Array:
        """Return (P, P): how much less similar the patches that `layer` aligns are than their best matches.

        It is near 0 for a part that has no counterpart, such as an unrelated background.
        """
        a, b = (
            sample_bilinear(image.descriptors.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1), points)
            for image, points in zip(self._images, layer.endpoints, strict=True)
        )
        cosine = np.einsum("yxc,yxc->yx", a, b) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))
        best_a, best_b = map(sample_bilinear, self._best_similarities, layer.endpoints)
        return np.maximum(np.minimum(best_a, best_b)[..., 0] - cosine, 0)

    @cached_property
    def _best_similarities(self) -> list[Array]:
        """For A and for B, the (P, P, 1) similarity of each patch to its nearest in the other image."""
        similarities = self._images[0].descriptors @ self._images[1].descriptors.T
        return [similarities.max(axis=axis).reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, 1) for axis in (1, 0)]

    def _measure_distortion(self, layer: LayerGeometry) -> Array:
        """Return the (P, P) anisotropy of `layer`'s warp: 0 for a similarity, and 1 for a fold."""
        aspect = self._aspect
        distortions = []
        for points in layer.endpoints:
            along_y, along_x = (gradient @ np.array([aspect, 1j]) for gradient in compute_gradients(points))
            along_x = along_x / aspect
            # The Beltrami coefficient: the Jacobian's anticonformal part over its conformal part.
            distortions.append(np.abs(along_x + 1j * along_y) / (np.abs(along_x - 1j * along_y) + 1e-9))
        return np.minimum(np.add(*distortions), 1)
