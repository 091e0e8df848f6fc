"""Images for the tests of the crop, with known positions."""

import numpy as np
from skimage import data

from morphnode.core.color import srgb_to_linear

# (2, 2) in pixels of `make_upright_portrait`: from the top of the hair to the chin.
HEAD_BOX = np.array([(80, 20), (200, 178)])


def to_rgba(code_values):
    linear = srgb_to_linear(code_values.astype(np.float32) / 255)
    return np.dstack([linear, np.ones(linear.shape[:2], np.float32)])


def make_upright_portrait():
    """Return 320x512 pixels, with the head in the top third."""
    return to_rgba(data.astronaut()[:, 85:405])


def make_landscape_cat():
    """Return 320x200 pixels."""
    return to_rgba(data.chelsea()[70:270, 70:390])


def make_coordinate_image(width, height):
    """Return an opaque image whose red and green are each pixel's x and y in image units."""
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return np.dstack([x, y, 0 * x + 0.25, 0 * x + 1]).astype(np.float32)


def make_square_cutout(top, left=8, size=(32, 96)):
    """Return a transparent image of `size` with a textured 16x16 square at (`left`, `top`)."""
    image = np.zeros((size[1], size[0], 4), np.float32)
    image[top : top + 16, left : left + 16] = make_coordinate_image(16, 16)
    return image
