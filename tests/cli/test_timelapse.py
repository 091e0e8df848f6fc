"""`--align` and `--match-color`."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from timelapse_photographs import PORTRAIT_SHOTS


def test_a_chain_is_steady_with_a_mirrored_image_and_goes_on_past_a_blank_one(run_morph, read_frames):
    PORTRAIT_SHOTS[0].render_image().save("1.png")
    ImageOps.mirror(PORTRAIT_SHOTS[1].render_image()).save("2.png")
    Image.new("RGB", (320, 280), (90, 120, 150)).save("3.png")
    output = run_morph(
        "1.png 2.png 3.png -o out/#.png --frames 2 --layers 1 --mirror-b --align --match-color", model=None
    )
    first, second, blank = read_frames().astype(float)
    assert np.abs(first - second).mean() < 2.5
    assert (blank == (90, 120, 150)).all()
    assert "Warning: 3.png could not be aligned or color-matched" in output
    assert output.count("could not be") == 1 and "goes beyond" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png b.png --align --fit stretch", "needs --fit fill"),
        ("a.png clip.gif --match-color", "are for stills, and clip.gif is a clip"),
        ("a.png b.png --align", "need a general model"),
    ],
)
def test_an_impossible_job_is_refused(run_morph, arguments, message):
    Image.open("a.png").save("clip.gif", save_all=True, append_images=[Image.open("b.png")], duration=100)
    run_morph(f"{arguments} -o out/#.png", expected_error=message)


@pytest.mark.exhaustive
def test_a_given_crop_overrules_the_alignment_in_a_loop(run_morph, read_frames):
    image = PORTRAIT_SHOTS[0].render_image()
    image.save("1.png")
    PORTRAIT_SHOTS[1].render_image().save("2.png")
    run_morph("1.png 2.png -o out/#.png --frames 2 --layers 1 --loop --align --crop-a 0.5,0.5", model=None)
    assert np.array_equal(read_frames()[0], image)


@pytest.mark.exhaustive
def test_color_matching_alone_moves_nothing(run_morph, read_frames):
    for index, shot in enumerate(PORTRAIT_SHOTS[:2]):
        shot.render_image().save(f"{index}.png")
    run_morph("0.png 1.png -o out/#.png --frames 2 --layers 1 --fit fit --match-color", model=None)
    # Both images move halfway to the other's grade.
    expected = PORTRAIT_SHOTS[0]._replace(gain=np.sqrt(PORTRAIT_SHOTS[1].gain)).render_image()
    assert np.abs(read_frames()[0, ..., :3] - np.asarray(expected, float)).mean() < 1.5
