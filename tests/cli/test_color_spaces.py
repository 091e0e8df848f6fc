"""The output keeps the profile or tags that all inputs share, so the end frames equal the inputs."""

from fractions import Fraction
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from morphnode.core.cicp import LINEAR_TRANSFER
from morphnode.core.color import srgb_to_linear
from morphnode.media import read_picture
from morphnode.media.clips import Clip
from morphnode.media.color_spaces import ColorSpace
from morphnode.media.encoding import Encoding
from morphnode.media.header import Header
from morphnode.media.movie_writer import write_movie
from morphnode.media.read import DecodedImage

P3_CHROMATICITIES = {
    "whitepoint": [0.3127, 0.329, 1],
    "primaries": [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1],
}
# The published matrix from Display P3 to Rec.709 gives this for its red.
P3_RED = [1.2249, -0.0421, -0.0196]


def create_p3_profile(entries=1024):
    curve = srgb_to_linear(np.linspace(0, 1, entries, dtype=np.float32))
    return imagecodecs.cms_profile("rgb", transferfunction=curve, **P3_CHROMATICITIES)


def create_three_curve_profile():
    curves = np.linspace(0, 1, 1024, dtype=np.float32) ** np.float32([[1.0], [1.2], [1.4]])
    return imagecodecs.cms_profile("rgb", transferfunction=curves, **P3_CHROMATICITIES)


def assign_profile(name, profile):
    Image.open(name).save(name, icc_profile=profile)


def write_flat_movie(name, color, rate=25, count=3, **tags):
    write_movie(
        Path(name), [np.tile(np.uint8(color), (32, 48, 1))] * count, Fraction(rate), ColorSpace(**tags)
    )


def read_tags_and_end_colors(name):
    with av.open(name) as container:
        frames = list(container.decode())
    ends = [frame.to_ndarray(format="rgb24")[8, 8].astype(int) for frame in (frames[0], frames[-1])]
    return (frames[0].color_primaries, frames[0].color_trc), np.array(ends)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    "profiles",
    [
        (create_p3_profile(), create_p3_profile(2048)),
        [imagecodecs.cms_profile("adobergb")] * 2,
        [create_three_curve_profile()] * 2,
    ],
    ids=["Display P3 from two cameras", "Adobe RGB", "a curve for each channel"],
)
def test_shared_profile_is_kept(run_morph, profiles, suffix):
    assign_profile("a.png", profiles[0])
    assign_profile("b.png", profiles[1])
    assert "Warning" not in run_morph(f"a.png b.png -o #.{suffix} --frames 3")
    for number, name in ((1, "a.png"), (3, "b.png")):
        with Image.open(f"{number}.{suffix}") as end_frame:
            assert (
                np.array_equal(end_frame, Image.open(name)) and end_frame.info["icc_profile"] == profiles[0]
            )


@pytest.mark.parametrize("name", ["1.jpg", "out.webp", "out.mp4"])
def test_lossy_formats_keep_wide_gamut_red(run_morph, name):
    assign_profile("red.png", create_p3_profile())
    assert "Warning" not in run_morph(f"red.png red.png -o {name.replace('1', '#')} --frames 2")
    first = next(Clip.open(Path(name)).read_frames(DecodedImage.to_linear_rgba))
    assert first[8, 8, :3] == pytest.approx(P3_RED, abs=0.03)


@pytest.mark.parametrize("arguments", ["red.png blue.png -o #.png", "red.png red.png -o out.gif"])
def test_clipping_to_srgb_gives_a_warning(run_morph, arguments):
    assign_profile("red.png", create_p3_profile())
    assert "red.png goes beyond sRGB's range" in run_morph(f"{arguments} --frames 2")


@given(st.integers(0, 2**32 - 1), st.sampled_from([8, 16]))
def test_profile_round_trip_keeps_code_values_under_any_alpha(seed, depth):
    code_values = np.random.default_rng(seed).integers(1, 2**depth, (4, 64, 4)).astype(f"u{depth // 8}")
    header = Header((64, 4), depth, 3, has_alpha=True, icc_profile=create_p3_profile())
    round_trip = Encoding(depth, color_space=header.color_space)(
        DecodedImage(code_values, header).to_linear_rgba()
    )
    assert np.abs(round_trip.astype(int) - code_values).max() <= (0 if depth == 8 else 16)


@pytest.mark.parametrize("tags", [(1, 1), (12, 1), (12, 13), (6, 6), (2, 2)])
def test_shared_movie_tags_and_code_values_are_kept(run_morph, tags):
    write_flat_movie("a.mp4", (250, 10, 20), primaries=tags[0], transfer=tags[1])
    write_flat_movie("b.mp4", (30, 40, 50), primaries=tags[0], transfer=tags[1])
    assert "Warning" not in run_morph("a.mp4 b.mp4 -o out.mp4")
    output_tags, ends = read_tags_and_end_colors("out.mp4")
    assert output_tags == tags
    assert np.abs(ends - [read_tags_and_end_colors(name)[1][0] for name in ("a.mp4", "b.mp4")]).max() <= 2


def test_display_p3_movie_is_converted(run_morph):
    write_flat_movie("a.mp4", (255, 0, 0), primaries=12)
    run_morph("a.mp4 blue.png -o #.exr")
    assert read_picture("1.exr").pixels[8, 8, :3] == pytest.approx(P3_RED, abs=0.02)


@pytest.mark.parametrize(("rate", "count"), [(60, 12), (60, 13), (120, 12), (60, 2)])
def test_fast_clip_to_gif_keeps_duration_and_end_frames(run_morph, rate, count):
    write_flat_movie("a.mp4", (255, 0, 0), rate, count)
    run_morph("a.mp4 blue.png -o out.gif")
    with Image.open("out.gif") as gif:
        decoded_frames = [
            (frame.convert("RGB").getpixel((8, 8)), frame.info["duration"])
            for frame in ImageSequence.Iterator(gif)
        ]
    colors, durations = zip(*decoded_frames, strict=True)
    assert min(durations) >= 20 and sum(durations) == pytest.approx(1000 * count / rate, abs=40)
    assert np.abs(np.array(colors)[[0, -1]] - [[255, 0, 0], [0, 0, 255]]).max() <= 4


def test_linear_movie_is_not_decoded_as_srgb(run_morph):
    write_flat_movie("a.mp4", (128, 128, 128), transfer=LINEAR_TRANSFER)
    run_morph("a.mp4 a.mp4 -o out.mp4")
    for name in ("a.mp4", "out.mp4"):
        first = next(Clip.open(Path(name)).read_frames(DecodedImage.to_linear_rgba))
        assert first[8, 8, :3] == pytest.approx([0.5] * 3, abs=0.02)
