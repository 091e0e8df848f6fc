"""`--extrapolate` and the easings that overshoot. The model slides everything right by an eighth."""

import numpy as np
import pytest
from PIL import Image

from morphnode.media import read_picture


@pytest.fixture(autouse=True)
def write_bars(input_images):
    """A white bar on black, centered on x = 36 in A and 10 px further right in B."""
    for name, left in (("bar_a", 32), ("bar_b", 42)):
        pixels = np.zeros((16, 80, 3), np.uint8)
        pixels[:, left : left + 8] = 255
        Image.fromarray(pixels).save(f"{name}.png")


def measure_time(path):
    row = read_picture(path).pixels[8, :, 0]
    return (np.average(np.arange(80) + 0.5, weights=row) - 36) / 10


@pytest.mark.parametrize(("time", "options"), [(1.3, ""), (-0.5, "--passes")])
def test_extrapolate_allows_a_time_beyond_the_ends(run_morph, time, options):
    run_morph(f"bar_a.png bar_b.png -o out.exr --time {time} --extrapolate {options}")
    assert measure_time("out.exr") == pytest.approx(time, abs=0.01)


@pytest.mark.parametrize("options", ["--time 1.2", "--time 2.1 --extrapolate", "--time nan --extrapolate"])
def test_a_time_outside_its_range_is_refused(run_morph, options):
    run_morph(f"bar_a.png bar_b.png -o out.png {options}", "with --extrapolate from -1 to 2")


@pytest.mark.parametrize(
    ("easing", "times"), [("back", [0.817, 1.088, 1.064]), ("elastic", [0.912, 1.016, 1.006])]
)
def test_easing_overshoots_and_only_the_ends_are_held(run_morph, easing, times):
    run_morph(f"bar_a.png bar_b.png -o out/#.exr --frames 5 --hold 1 --generator 0 --easing {easing}")
    measured = [measure_time(f"out/{number}.exr") for number in range(1, 8)]
    assert measured == pytest.approx([0, 0, *times, 1, 1], abs=0.003)
