"""The automatic crop, and `--crop-a`, `--crop-b` and `--crop`."""

import numpy as np
import pytest
from PIL import Image

TALL = np.random.default_rng(0).integers(0, 256, (96, 48, 3), np.uint8)


@pytest.fixture(autouse=True)
def tall_images(input_images):
    for name in ("tall", "clip_1", "clip_2"):
        Image.fromarray(TALL).save(f"{name}.png")
    Image.fromarray(TALL[:32]).save("top.png")
    Image.fromarray(TALL[64:]).save("bottom.png")


@pytest.mark.parametrize(
    ("arguments", "equivalent_arguments"),
    [
        ("a.png tall.png --crop-b 0.5,0 --mirror-b", "a.png top.png --mirror-b"),
        ("tall.png b.png --crop-a .5,1 --size 48x32 --ping-pong", "bottom.png b.png --ping-pong"),
        ("a.png tall.png tall.png --crop-b 0,0 --crop 3:1,1 --loop", "a.png top.png bottom.png --loop"),
    ],
)
def test_an_image_has_its_crop_in_every_transition(run_morph, read_frames, arguments, equivalent_arguments):
    run_morph(f"{arguments} --frames 3 -o out/##.png")
    run_morph(f"{equivalent_arguments} --frames 3 -o expected/##.png")
    assert np.array_equal(read_frames(), read_frames("expected"))


def test_a_clip_takes_its_crop(run_morph, read_frames):
    run_morph("a.png clip_#.png --crop-b 0.5,1 -o out/#.png")
    assert np.array_equal(read_frames()[-1], TALL[64:])


def test_a_paper_model_keeps_the_center(run_morph, read_frames):
    run_morph("a.png tall.png --frames 2 -o out/#.png")
    assert np.array_equal(read_frames()[-1], TALL[32:64])


@pytest.mark.parametrize("inputs", ["first.png logo_1.png --loop --frames 2", "first.png logo_#.png"])
def test_the_default_crop_keeps_the_subject(run_morph, read_frames, inputs):
    logo = np.zeros((96, 32, 4), np.uint8)
    logo[72:88, 8:24] = (255, 0, 0, 255)
    Image.fromarray(logo[64:]).save("first.png")
    for number in (1, 2):
        Image.fromarray(logo).save(f"logo_{number}.png")
    run_morph(f"{inputs} -o out/#.png", model=None)
    assert (read_frames()[1, ..., 3] == 255).sum() == 16 * 16


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("--crop-b 120,40", "--crop-b needs a center X,Y from 0 to 1"),
        ("--crop-a top", "--crop-a needs a center"),
        ("--crop 0.5,0.2", "--crop must be an input's number and a center"),
        ("--crop 3:0.5,0.2", "--crop must name an input from 1 to 2, not 3"),
        ("--crop 2:0,0 --crop-b 1,1", "The crop of input 2 is given twice"),
        ("--crop-b 0,0 --fit fit", "Only --fit fill has a crop"),
    ],
)
def test_an_invalid_crop_is_refused(run_morph, arguments, expected_error):
    run_morph(f"a.png tall.png {arguments} -o out/##.png", expected_error)
