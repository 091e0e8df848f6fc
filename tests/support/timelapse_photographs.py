"""Reframed and regraded copies of scikit-image's photographs, whose true poses are known."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from skimage import data

from morphnode.core.color import linear_to_srgb, srgb_to_linear

# Positions are x + iy in the pixels of `data.astronaut`.
EYES = np.array([204 + 101j, 247 + 103j])
CHEEK = 205 + 126j


class Shot(NamedTuple):
    """A window of `size` pixels around `center`, with `scale` source pixels to each of its own."""

    center: complex
    scale: float
    roll_degrees: float
    size: tuple[int, int]
    gain: tuple[float, float, float]

    @property
    def axis(self):
        return cmath.rect(self.scale, math.radians(self.roll_degrees))

    def locate_points(self, points):
        """Return the (N, 2) pixel positions in this shot of the source's complex `points`."""
        positions = (np.atleast_1d(points) - self.center) / self.axis + complex(*self.size) / 2
        return np.c_[positions.real, positions.imag]

    def render_image(self, photograph=None):
        """Return the shot of `photograph`, by default the astronaut, as an 8-bit Pillow image."""
        axis = self.axis
        origin = self.center - axis * complex(*self.size) / 2
        matrix = (axis.real, -axis.imag, origin.real, axis.imag, axis.real, origin.imag)
        source = Image.fromarray(data.astronaut() if photograph is None else photograph)
        window = source.transform(self.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
        graded = linear_to_srgb(np.clip(srgb_to_linear(np.asarray(window) / 255) * self.gain, 0, 1))
        return Image.fromarray(np.rint(graded * 255).astype(np.uint8))


PORTRAIT_SHOTS = (
    Shot(235 + 145j, 0.9, 0, (320, 280), (1, 1, 1)),
    Shot(205 + 175j, 0.85, 9, (300, 340), (0.62, 0.5, 0.38)),
    Shot(250 + 135j, 0.62, -7, (400, 340), (1.1, 1.25, 1.5)),
)


def to_linear(image):
    return srgb_to_linear(np.asarray(image) / 255).astype(np.float32)


def measure_shift(expected, actual, center, radius=12):
    """Return how many pixels the patch at `center` (x, y) moved, between two (H, W, C) images."""
    from skimage.registration import phase_cross_correlation

    x, y = np.rint(center).astype(int)
    window = np.outer(*[np.hanning(2 * radius)] * 2)
    patches = [image[y - radius : y + radius, x - radius : x + radius, 1] for image in (expected, actual)]
    patches = [(patch - patch.mean()) * window for patch in patches]
    return np.linalg.norm(phase_cross_correlation(*patches, upsample_factor=10, normalization=None)[0])
