"""Synthetic footage with ground truth: subjects that move, rotate and scale over photographs, with grain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import data

from morphnode.core.color import srgb_to_linear
from morphnode.core.sampling import Array

HD = (1920, 1080)
SPRITE_SIZE = 640
# The standard deviation relative to the linear value: about three 8-bit code values at mid gray.
GRAIN_STRENGTH = 0.05


def to_linear_rgba(srgb: NDArray[np.uint8], size: tuple[int, int]) -> Array:
    """Return a gray or RGB image as opaque linear RGBA of `size` (width, height)."""
    resized = cv2.resize(
        np.dstack([srgb] * 3) if srgb.ndim == 2 else srgb, size, interpolation=cv2.INTER_CUBIC
    )
    return cv2.cvtColor(srgb_to_linear(np.arange(256, dtype=np.float32) / 255)[resized], cv2.COLOR_RGB2RGBA)


def cut_ellipse(srgb: NDArray[np.uint8]) -> Array:
    """Return an elliptical cutout of `srgb` as a premultiplied square sprite."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, SPRITE_SIZE, dtype=np.float32)] * 2)
    alpha = np.clip((1 - np.hypot(x / 0.8, y / 0.96)) * SPRITE_SIZE / 4, 0, 1)
    return to_linear_rgba(srgb, (SPRITE_SIZE, SPRITE_SIZE)) * alpha[..., None]


def tint_texture(gray: NDArray[np.uint8], color: tuple[float, float, float]) -> NDArray[np.uint8]:
    return (gray[:288, :, None] * np.array(color)).astype(np.uint8)


SUBJECTS: dict[str, Callable[[], Array]] = {
    "face": lambda: cut_ellipse(data.astronaut()[35:205, 140:310]),
    "cat": lambda: cut_ellipse(data.chelsea()[20:280, 110:370]),
    "cup": lambda: cut_ellipse(data.coffee()[10:390, 100:480]),
    "man": lambda: cut_ellipse(data.camera()[50:250, 140:340]),
}
BACKGROUNDS: dict[str, Callable[[], NDArray[np.uint8]]] = {
    "gravel": lambda: tint_texture(data.gravel(), (0.5, 0.55, 0.7)),
    "lawn": lambda: tint_texture(data.grass(), (0.4, 0.7, 0.3)),
    "wall": lambda: tint_texture(data.brick(), (0.9, 0.6, 0.5)),
    "sky": lambda: data.rocket()[:360],
    "workshop": lambda: data.stereo_motorcycle()[1][:416],
}


@cache
def _generate_grain(size: tuple[int, int]) -> Array:
    """Return gain factors for an area larger than `size`, so that each frame can use another crop."""
    noise = np.random.default_rng(0).standard_normal((size[1] + 256, size[0] + 256, 4), np.float32)
    return 1 + noise * np.array([GRAIN_STRENGTH] * 3 + [0], np.float32)


@dataclass(frozen=True, eq=False)
class Clip:
    """Each pair holds a value on frame 0 and on frame 99. The subject also sways about that path.

    position: as fractions of the frame. rotation: in degrees. height: as a fraction of the frame's.
    """

    subject: Array
    background: NDArray[np.uint8]
    position: tuple[tuple[float, float], tuple[float, float]]
    rotation: tuple[float, float]
    height: tuple[float, float]
    size: tuple[int, int] = HD
    seed: int = 0
    sway: float = 1.0

    def compute_pose(self, frame: float) -> Array:
        """Return the (2, 3) affine matrix from the subject's pixels to the frame's."""
        progress = frame / 99
        sway = self.sway * np.sin(frame / 9 + self.seed)
        x, y, rotation, height = (
            first + (last - first) * progress
            for first, last in (*zip(*self.position, strict=True), self.rotation, self.height)
        )
        center = np.array(self.subject.shape[1::-1]) / 2
        scale = height * self.size[1] / len(self.subject)
        pose = cv2.getRotationMatrix2D(tuple(center), rotation + 3 * sway, scale)
        position = np.array([x + 0.015 * sway, y + 0.02 * self.sway * np.cos(frame / 7)])
        pose[:, 2] += position * self.size - center
        return pose

    def to_frame(self, points: Array, frame: float) -> Array:
        """Convert (..., 2) fractions of the subject's sprite to the frame's pixels."""
        pose = self.compute_pose(frame)
        return (points * np.array(self.subject.shape[1::-1])) @ pose[:, :2].T + pose[:, 2]

    def to_subject(self, points: Array, frame: float) -> Array:
        """The inverse of `to_frame`."""
        pose = self.compute_pose(frame)
        return (points - pose[:, 2]) @ np.linalg.inv(pose[:, :2]).T / np.array(self.subject.shape[1::-1])

    def render_cutout(self, frame: float) -> Array:
        """Return the subject alone, as (H, W, 4)."""
        return self._warp_subject(frame, (0, 0), self.size)

    def render_frame(self, frame: float) -> Array:
        """Return the subject over the background with grain, as (H, W, 4) linear RGBA."""
        image = self._background_image.copy()
        corners = self.to_frame(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), frame)
        bounds = np.clip([corners.min(axis=0), corners.max(axis=0)], 0, self.size).astype(int)
        (left, top), (right, bottom) = bounds.tolist()
        box = np.s_[top:bottom, left:right]
        subject = self._warp_subject(frame, (left, top), (right - left, bottom - top))
        image[box] += subject - cv2.multiply(cv2.merge([cv2.extractChannel(subject, 3)] * 4), image[box])
        grain_x, grain_y = np.random.default_rng([self.seed, round(frame)]).integers(256, size=2)
        width, height = self.size
        grain = _generate_grain(self.size)[grain_y : grain_y + height, grain_x : grain_x + width]
        return cv2.multiply(image, grain, image)

    def _warp_subject(self, frame: float, origin: Sequence[int], size: tuple[int, int]) -> Array:
        pose = self.compute_pose(frame)
        pose[:, 2] += pose[:, :2].sum(axis=1) / 2 - 0.5 - origin  # OpenCV's origin is a pixel's center
        return cv2.warpAffine(self.subject, pose, size)

    @cached_property
    def _background_image(self) -> Array:
        return to_linear_rgba(self.background, self.size)


def make_clip_pair(
    subject_a: str, background_a: str, subject_b: str, background_b: str, size: tuple[int, int] = HD
) -> tuple[Clip, Clip]:
    """Return two clips whose subjects cross, rotate in opposite directions, and grow and shrink."""
    path_a = (0.36, 0.5), (0.62, 0.5)
    path_b = (0.58, 0.5), (0.42, 0.47)
    return (
        Clip(SUBJECTS[subject_a](), BACKGROUNDS[background_a](), path_a, (-8, 20), (0.6, 0.82), size),
        Clip(SUBJECTS[subject_b](), BACKGROUNDS[background_b](), path_b, (6, -14), (0.8, 0.64), size, seed=1),
    )
