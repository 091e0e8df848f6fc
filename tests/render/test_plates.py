"""Resampling an image to the canvas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from morphnode.render.plates import Plate

SIDE_LENGTHS = st.integers(24, 90)


def make_coordinate_image(width, height):
    """Return an image whose red and green channels are each pixel's x and y."""
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    return np.dstack([x, y, 0 * x])


@settings(max_examples=40)
@given(SIDE_LENGTHS, SIDE_LENGTHS, SIDE_LENGTHS, SIDE_LENGTHS, st.sampled_from(["fill", "fit", "stretch"]))
def test_to_canvas_matches_pixel_resampling(width, height, canvas_width, canvas_height, fit):
    plate = Plate.from_image(make_coordinate_image(width, height), "A", (canvas_width, canvas_height), fit)
    x, y = canvas_width // 2 + 1, canvas_height // 2 - 1
    actual = plate.to_canvas(plate.pixels[y, x, :2]) * plate.size
    assert actual == pytest.approx([x + 0.5, y + 0.5], abs=0.8 if fit == "fit" else 0.1)


def test_fill_crops_and_fit_pads_with_transparency():
    image = make_coordinate_image(80, 40)
    cropped, padded = (Plate.from_image(image, "A", (40, 40), fit) for fit in ("fill", "fit"))
    assert cropped.opaque
    assert cropped.pixels[..., :3] == pytest.approx(image[:, 20:60])
    assert padded.pixels[:, 0, 3].tolist() == [0] * 10 + [1] * 20 + [0] * 10


@pytest.mark.parametrize("width", [250, 173, 111, 40])
def test_downscaling_does_not_alias(width):
    stripes = np.tile(np.float32([0, 1])[None, :, None], (8, 500, 3))
    plate = Plate.from_image(stripes, "A", (width, 8), "stretch")
    assert plate.pixels[:, 1:-1, :3] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("side", [11, 70])
def test_scaling_highlight_does_not_ring(side):
    impulse = np.zeros((30, 30, 3), np.float32)
    impulse[15, 15] = 1000
    assert Plate.from_image(impulse, "A", (side, side)).pixels.min() == 0


def test_non_finite_values_are_repaired_before_scaling():
    image = np.full((20, 20, 4), 0.25, np.float32)
    image[3, 4] = np.nan
    image[0, 0, 1] = np.inf
    image[9, 9:11, 2] = -np.inf
    assert Plate.from_image(image, "A", (7, 7)).pixels == pytest.approx(0.25)
