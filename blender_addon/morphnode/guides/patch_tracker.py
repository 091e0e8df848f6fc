"""A pyramidal affine template tracker for points. Positions are (x, y) in pixels of the pyramid's base.

Each patch is matched against its template from the reference frame, not against the previous frame, so it
does not drift. A local motion model, fitted to the neighbors, moves a point whose patch is occluded or flat.
In shapes, P is the number of points and K the number of pixels in a patch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.morphology import BinaryMask
from ..core.sampling import Array, gaussian_blur, resize_image, sample_bilinear
from .static_background import compute_moving_mask

# In pixels of a pyramid level.
PATCH_RADIUS = 7
SEARCH_RADIUS = 8
LEVEL_COUNT = 4
# Over this range of normalized correlation, a match's confidence rises from 0 to 1.
CORRELATION_RANGE = (0.75, 0.9)
# The correlation that a match from a coarser, wider search must exceed.
MIN_REACQUIRE_CORRELATION = 0.92
# A template is replaced when its correlation falls below the first value while the correlation with the
# previous frame stays above the second. The feature is then changing gradually, and is not occluded.
TEMPLATE_UPDATE_CORRELATION = 0.88
MIN_INTERFRAME_CORRELATION = 0.96
# Support points on lattices around the guides measure the local motion. Each is (spacing, radius) in pixels.
SUPPORT_LATTICES = ((16, 36), (48, 200))
MAX_SUPPORT_POINTS = 120

Pyramid = list[Array]
PointIndices = NDArray[np.intp] | slice
_ALL_POINTS = slice(None)


def _make_window_offsets(radius: int) -> Array:
    """Return the ((2 * radius + 1) ** 2, 2) integer offsets of a square window, row by row."""
    steps = np.arange(-radius, radius + 1, dtype=np.float32)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


_PATCH_OFFSETS = _make_window_offsets(PATCH_RADIUS)
_GAUSSIAN_WINDOW = np.exp(-(_PATCH_OFFSETS**2).sum(axis=1) / np.float32(2 * (0.6 * PATCH_RADIUS) ** 2))


def build_pyramid(gray: Array) -> Pyramid:
    """Return `LEVEL_COUNT` images: `gray` (h, w, 1) slightly blurred, and then each at half the size."""
    pyramid = [gaussian_blur(gray, 0.6 / max(gray.shape))]
    for _ in range(LEVEL_COUNT - 1):
        pyramid.append(resize_image(pyramid[-1], *(max(side // 2, 1) for side in pyramid[-1].shape[:2])))
    return pyramid


class PatchPoses(NamedTuple):
    """Affine poses: patch offset `o` lies at `centers + o @ matrices`, of shapes (P, 2) and (P, 2, 2)."""

    centers: Array
    matrices: Array

    def select_points(self, indices: PointIndices) -> "PatchPoses":
        return PatchPoses(self.centers[indices], self.matrices[indices])

    def sample_patches(self, pyramid: Pyramid, level: int, offsets: Array = _PATCH_OFFSETS) -> Array:
        """Return (P, K) samples at `offsets` (K, 2), which are in pixels of `level`."""
        points = self.centers[:, None] + (offsets * 2**level) @ self.matrices
        return sample_bilinear(pyramid[level], points / np.array(pyramid[0].shape[1::-1], np.float32))[..., 0]

    def sample_all_levels(self, pyramid: Pyramid) -> Array:
        """Return (LEVEL_COUNT, P, K) samples."""
        return np.stack([self.sample_patches(pyramid, level) for level in range(LEVEL_COUNT)])


class PatchTracker:
    """Tracks `points` (G, 2) from a reference frame, given its pyramid and `compute_motion_evidence`."""

    def __init__(self, pyramid: Pyramid, motion_evidence: Array, points: Array) -> None:
        self._guide_count = len(points)
        centers = np.concatenate([points, _select_support_points(pyramid, points)]).astype(np.float32)
        self._poses = PatchPoses(centers, np.tile(np.eye(2, dtype=np.float32), (len(centers), 1, 1)))
        self._templates = self._poses.sample_all_levels(pyramid)
        moving_mask = compute_moving_mask(motion_evidence)
        self._is_moving = self._poses.sample_patches([moving_mask], 0, np.zeros((1, 2), np.float32)) > 0.5
        # Static background pixels in a moving point's patch are masked out.
        static_texture = gaussian_blur(motion_evidence[..., :1].copy(), 1 / max(motion_evidence.shape))
        background_pyramid = build_pyramid(np.minimum(2 * static_texture, 1))
        background = self._poses.sample_all_levels(background_pyramid) * self._is_moving
        self._prior_weights = _GAUSSIAN_WINDOW * (1.01 - np.minimum(1.5 * background, 1))
        # A patch with much background could lock onto it, so its match gets little confidence.
        foreground_fractions = self._prior_weights[:2].sum(axis=2) / (1.01 * _GAUSSIAN_WINDOW.sum())
        self._prior_confidence = 0.003 + foreground_fractions.prod(axis=0) ** 8
        # A moving average of each pixel's squared residual. It stays high on the background at an outline.
        self._mean_residuals = np.zeros_like(self._templates)
        self._previous_patches = self._templates[0].copy()
        self._previous_confidence = np.ones(len(centers), np.float32)
        self._local_motion: Array = np.zeros((len(centers), 4), np.float32)

    def track_frame(self, pyramid: Pyramid) -> Array:
        """Advance to the frame with this `pyramid`, and return the (G, 2) positions of the points."""
        previous = self._poses
        predicted = PatchPoses(previous.centers + self._local_motion[:, :2], previous.matrices)
        matched, correlation = self._match_templates(pyramid, predicted)
        confidence = np.interp(correlation, CORRELATION_RANGE, (0, 1)).astype(np.float32)
        # (P, 2, 2): the weight of each match against the motion model, by direction.
        gain = (confidence * self._prior_confidence)[:, None, None]
        gain = gain * self._compute_directional_confidence(matched, correlation)
        self._local_motion = _fit_local_motion(
            previous.centers,
            matched.centers - previous.centers,
            gain * self._previous_confidence[:, None, None],
            self._local_motion,
            self._is_moving,
        )
        model_centers = previous.centers + self._local_motion[:, :2]
        innovation = matched.centers - model_centers
        # Only a very confident match may deviate far from the motion model.
        tolerance = 0.3 + 10 * np.interp(correlation, (0.93, 0.99), (0, 1)) * np.linalg.det(gain)
        gain = gain / (1 + np.square(innovation / tolerance[:, None]).sum(axis=1))[:, None, None]
        scale, rotation = self._local_motion[:, 2:].T
        similarity = np.stack([1 + scale, rotation, -rotation, 1 + scale], axis=1).reshape(-1, 2, 2)
        model_matrices = previous.matrices @ similarity
        matrix_gain = np.linalg.det(gain).astype(np.float32)[:, None, None]
        centers = (model_centers + (gain @ innovation[..., None])[..., 0]).astype(np.float32)
        matrices = _clamp_singular_values(model_matrices + matrix_gain * (matched.matrices - model_matrices))
        self._poses = PatchPoses(centers, matrices)
        self._previous_confidence = confidence
        self._update_templates(pyramid, correlation)
        return centers[: self._guide_count]

    def _match_templates(self, pyramid: Pyramid, predicted: PatchPoses) -> tuple[PatchPoses, Array]:
        """Return the poses and (P,) correlations. Weak matches are searched again on coarser levels."""
        indices = np.arange(len(predicted.centers))
        poses = self._search_translation(pyramid, 1, predicted, indices)
        poses, correlation = self._refine_lucas_kanade(pyramid, poses, indices)
        for level in range(2, LEVEL_COUNT):
            indices = np.flatnonzero(correlation < CORRELATION_RANGE[1])
            if not len(indices):
                break
            candidates = self._search_translation(pyramid, level, predicted.select_points(indices), indices)
            candidates = self._search_translation(pyramid, 1, candidates, indices)
            candidates, candidate_correlation = self._refine_lucas_kanade(pyramid, candidates, indices)
            accepted = candidate_correlation > MIN_REACQUIRE_CORRELATION
            poses.centers[indices[accepted]] = candidates.centers[accepted]
            poses.matrices[indices[accepted]] = candidates.matrices[accepted]
            correlation[indices[accepted]] = candidate_correlation[accepted]
        return poses, correlation

    def _compute_weights(self, level: int, indices: PointIndices) -> Array:
        """Return (P, K) pixel weights that sum to 1 in each patch."""
        weights = self._prior_weights[level, indices] / (
            1 + (self._mean_residuals[level, indices] / 0.15) ** 2
        )
        return weights / weights.sum(axis=1, keepdims=True)

    def _search_translation(
        self, pyramid: Pyramid, level: int, poses: PatchPoses, indices: PointIndices
    ) -> PatchPoses:
        """Shift `poses` by whole pixels of `level` to the best weighted normalized correlation, by FFT."""
        patch_size = 2 * PATCH_RADIUS + 1
        region_size = 2 * (PATCH_RADIUS + SEARCH_RADIUS) + 1
        search_size = 2 * SEARCH_RADIUS + 1
        fft_shape = (region_size + 1, region_size + 1)
        weights = self._compute_weights(level, indices)
        regions = poses.sample_patches(pyramid, level, _make_window_offsets(PATCH_RADIUS + SEARCH_RADIUS))
        regions = (regions - regions.mean(axis=1, keepdims=True)).reshape(-1, region_size, region_size)
        region_fft, square_fft = np.fft.rfft2(np.stack([regions, regions * regions]), fft_shape)
        kernels = np.stack(
            [weights, weights * _standardize_patches(self._templates[level, indices], weights)]
        )
        weight_fft, template_fft = np.fft.rfft2(
            kernels.reshape(2, -1, patch_size, patch_size), fft_shape
        ).conj()
        products = np.stack([region_fft * template_fft, region_fft * weight_fft, square_fft * weight_fft])
        sums = np.fft.irfft2(products, fft_shape)
        covariance, mean, mean_square = sums[..., :search_size, :search_size].reshape(3, len(regions), -1)
        correlations = covariance / np.sqrt(np.maximum(mean_square - mean * mean, 0) + 1e-6)
        # The distance penalty breaks near-ties in favor of the smaller shift.
        shifts = _make_window_offsets(SEARCH_RADIUS)
        best_shifts = shifts[(correlations - 0.015 * np.linalg.norm(shifts, axis=1)).argmax(axis=1)]
        centers = poses.centers + (best_shifts[:, None] * 2**level @ poses.matrices)[:, 0]
        return PatchPoses(centers, poses.matrices)

    def _refine_lucas_kanade(
        self, pyramid: Pyramid, poses: PatchPoses, indices: PointIndices
    ) -> tuple[PatchPoses, Array]:
        """Refine `poses` on levels 1 and 0. Also return the (P,) mean correlation over both levels."""
        centers, matrices = poses
        correlations = []
        for level, iteration_count in ((1, 3), (0, 2)):
            weights = self._compute_weights(level, indices)
            template = _standardize_patches(self._templates[level, indices], weights)
            gradients = _compute_patch_gradients(template)
            affine_terms = (gradients * _PATCH_OFFSETS[:, [axis]] / PATCH_RADIUS for axis in (0, 1))
            jacobian = np.concatenate([gradients, *affine_terms], axis=-1)
            # Level 1 covers more of the image and constrains the matrix better, so level 0 is damped more.
            damping = np.diag(np.array([1e-3] * 2 + [0.004 if level else 0.05] * 4, np.float32))
            for _ in range(iteration_count):
                patches = _standardize_patches(
                    PatchPoses(centers, matrices).sample_patches(pyramid, level), weights
                )
                residual = patches - template
                robust_weights = weights / (1 + 4 * residual * residual)
                weighted = (jacobian * robust_weights[..., None]).swapaxes(1, 2)
                step = np.linalg.solve(weighted @ jacobian + damping, weighted @ residual[..., None])[..., 0]
                centers = centers - (np.clip(step[:, None, :2], -1, 1) * 2**level @ matrices)[:, 0]
                matrix_step = np.clip(step[:, 2:].reshape(-1, 2, 2) / PATCH_RADIUS, -0.05, 0.05)
                matrices = matrices - matrix_step @ matrices
            patches = _standardize_patches(
                PatchPoses(centers, matrices).sample_patches(pyramid, level), weights
            )
            correlations.append((patches * template * weights).sum(axis=1))
        return PatchPoses(centers, matrices), (correlations[0] + correlations[1]) / 2

    def _compute_directional_confidence(self, poses: PatchPoses, correlation: Array) -> Array:
        """Return (P, 2, 2) from the structure tensor, with eigenvalues in [0, 1]. It is 0 along an edge."""
        weights = self._compute_weights(0, _ALL_POINTS)
        gradients = _compute_patch_gradients(_standardize_patches(self._templates[0], weights))
        gradients = gradients @ np.linalg.inv(poses.matrices).swapaxes(1, 2)
        eigenvalues, eigenvectors = np.linalg.eigh(
            (gradients * weights[..., None]).swapaxes(1, 2) @ gradients
        )
        noise = 0.25 * np.maximum(1 - correlation[:, None], 0) + 0.07 * eigenvalues[:, 1:] + 1e-4
        confidence = np.clip(eigenvalues / noise - 1, 0, 2) / 2
        return np.asarray((eigenvectors * confidence[:, None]) @ eigenvectors.swapaxes(1, 2), np.float32)

    def _update_templates(self, pyramid: Pyramid, correlation: Array) -> None:
        """Update the mean residuals, and replace the templates of features that change gradually."""
        patches = self._poses.sample_all_levels(pyramid)
        weights = self._compute_weights(0, _ALL_POINTS)
        interframe_correlation = (
            _standardize_patches(patches[0], weights)
            * _standardize_patches(self._previous_patches, weights)
            * weights
        ).sum(axis=1)
        update_rate = 0.3 * self._previous_confidence[:, None]
        for level in range(LEVEL_COUNT):
            weights = self._compute_weights(level, _ALL_POINTS)
            residual = _standardize_patches(patches[level], weights) - _standardize_patches(
                self._templates[level], weights
            )
            squared_residual = np.minimum(np.square(residual), 2)
            self._mean_residuals[level] += update_rate * (squared_residual - self._mean_residuals[level])
        is_outdated = (
            (correlation < TEMPLATE_UPDATE_CORRELATION)
            & (correlation > CORRELATION_RANGE[0])
            & (interframe_correlation > MIN_INTERFRAME_CORRELATION)
        )
        self._templates[:, is_outdated] = patches[:, is_outdated]
        self._previous_patches = patches[0]


def _standardize_patches(patches: Array, weights: Array) -> Array:
    """Give `patches` (P, K) a weighted mean of 0 and variance of 1, for invariance to illumination."""
    centered = patches - (patches * weights).sum(axis=1, keepdims=True)
    return centered / np.sqrt((centered * centered * weights).sum(axis=1, keepdims=True) + 1e-6)


def _compute_patch_gradients(patches: Array) -> Array:
    """Return the (P, K, 2) gradients of `patches` (P, K), along x and y."""
    patch_size = 2 * PATCH_RADIUS + 1
    gradients = np.gradient(patches.reshape(-1, patch_size, patch_size), axis=(2, 1))
    return np.stack(gradients, axis=-1).reshape(len(patches), -1, 2)


def _clamp_singular_values(matrices: Array) -> Array:
    """Limit `matrices` (P, 2, 2) to scales from 0.2 to 5, and to an anisotropy of 2."""
    left, scales, right = np.linalg.svd(matrices)
    scales = np.clip(np.maximum(scales, scales[:, :1] / 2), 0.2, 5)
    return (left * scales[:, None]) @ right


def _select_support_points(pyramid: Pyramid, points: Array) -> Array:
    """Return at most `MAX_SUPPORT_POINTS` textured lattice points near `points` (G, 2)."""
    height, width = pyramid[0].shape[:2]
    support_points = []
    for spacing, radius in SUPPORT_LATTICES:
        coordinates = np.mgrid[PATCH_RADIUS:width:spacing, PATCH_RADIUS:height:spacing]
        lattice = coordinates.reshape(2, -1).T.astype(np.float32)
        distances = np.linalg.norm(lattice[:, None] - points, axis=-1).min(axis=1)
        contrast = PatchPoses(lattice, np.eye(2, dtype=np.float32)).sample_patches(pyramid, 1).std(axis=1)
        usable = np.flatnonzero((distances < radius) & (contrast > 0.01))
        stride = len(usable) * len(SUPPORT_LATTICES) // MAX_SUPPORT_POINTS + 1
        support_points.append(lattice[usable[::stride]])
    return np.concatenate(support_points)


def _fit_local_motion(
    centers: Array, displacements: Array, gains: Array, previous_motion: Array, is_moving: BinaryMask
) -> Array:
    """Fit a similarity around each of `centers` (P, 2) to its neighbors' `displacements` (P, 2).

    Return (P, 4): the translation, the scale change and the rotation. `gains` (P, 2, 2) weight the samples.
    The iteratively reweighted fit starts from `previous_motion`, so a point stays with its motion group.
    Neighbors that differ in `is_moving` (P, 1) are nearly ignored.
    """
    complex_centers, complex_displacements = (xy[:, 0] + 1j * xy[:, 1] for xy in (centers, displacements))
    separations = complex_centers - complex_centers[:, None]
    proximity = 1 / (1 + np.abs(separations / 32) ** 2) ** 2 * np.where(is_moving == is_moving.T, 1, 1e-6)
    x, y = centers.T.astype(np.float64)
    one, zero = np.ones_like(x), np.zeros_like(x)
    design = np.stack([one, zero, x, -y, zero, one, y, x], axis=1).reshape(-1, 2, 4)
    weighted = design.swapaxes(1, 2) @ gains
    normal_terms = (weighted @ design).reshape(-1, 16)
    rhs_terms = (weighted @ displacements[..., None])[..., 0]
    # Converts the parameters of a similarity about each center to those about the origin.
    to_origin = np.tile(np.eye(4), (len(x), 1, 1))
    to_origin[:, :2, 2:] = -design[..., 2:]
    ridge = np.diag([1e-12, 1e-12, 1e-9, 1e-9])
    motion = previous_motion.astype(np.float64)
    for tolerance in (3.0, 1.0, 0.4):  # in pixels
        translation, linear_part = (motion[:, [start]] + 1j * motion[:, [start + 1]] for start in (0, 2))
        residuals = complex_displacements - translation - linear_part * separations
        weights = proximity / (1 + np.abs(residuals / tolerance) ** 2)
        normal_matrix = to_origin.swapaxes(1, 2) @ (weights @ normal_terms).reshape(-1, 4, 4) @ to_origin
        # Scale and rotation are damped, because a few collinear neighbors constrain them poorly.
        normal_matrix += ridge + np.diag([0, 0, 1, 1]) * normal_matrix[:, :1, :1]
        rhs = to_origin.swapaxes(1, 2) @ (weights @ rhs_terms)[..., None]
        motion = np.linalg.solve(normal_matrix, rhs)[..., 0]
    motion[:, 2:] = np.clip(motion[:, 2:], -0.2, 0.2)
    return motion.astype(np.float32)
