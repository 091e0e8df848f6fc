"""`morphnode morph` preserves the depth, range, alpha and gamut of its inputs."""

import sys
from pathlib import Path

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image, PngImagePlugin
from skimage import data

from morphnode.media import read_picture, write_picture


def test_color_under_zero_alpha_leaves_no_tint_or_fringe(run_morph, read_frames):
    y, x = np.indices((64, 64))
    for name, center in (("a", 24), ("b", 38)):
        alpha = np.clip(14 - np.hypot(x - center, y - 32), 0, 3) * 85
        sprite = np.dstack([np.where(alpha[..., None] >= 1, [250, 40, 90], [0, 255, 0]), alpha])
        Image.fromarray(sprite.astype(np.uint8)).save(f"{name}.png")
    run_morph("a.png b.png -o out/#.png --frames 7", model=None)
    visible_pixels = read_frames()[read_frames()[..., 3] > 8]
    assert np.abs(visible_pixels[:, :3].astype(int) - [250, 40, 90]).max() <= 3
    for frame, name in zip(read_frames()[[0, -1]], "ab", strict=True):
        source = np.array(Image.open(f"{name}.png"))
        assert np.array_equal(frame[source[..., 3] > 0], source[source[..., 3] > 0])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_ramp_keeps_every_code_value(run_morph, read_frames, suffix):
    ramp = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    imagecodecs.imwrite(f"ramp.{suffix}", ramp)
    run_morph(f"ramp.{suffix} ramp.{suffix} -o out/#.{suffix} --frames 3", model=None)
    assert np.array_equal(read_frames()[1, ..., 0], ramp)


def test_exr_is_not_clipped_and_integer_formats_warn(run_morph):
    plate = read_picture("a.png").pixels * [50.1, 50.1, 50.1, 1] - [0.1, 0.1, 0.1, 0]
    write_picture("hot.exr", plate)
    assert "Warning" not in run_morph("hot.exr hot.exr -o out/#.exr --frames 3", model=None)
    assert read_picture("out/2.exr").pixels == pytest.approx(plate, abs=1e-3)
    run_morph("hot.exr b.png -o out/#.tif --frames 2")
    assert read_picture("out/1.tif").pixels == pytest.approx(plate, rel=1e-6)
    assert "hot.exr goes beyond sRGB's range" in run_morph("hot.exr b.png -o out/#.png --frames 2")


@pytest.mark.parametrize("tag", ["chromaticities", "colorInteropID"])
def test_acescg_is_kept_in_exr_and_converted_for_png(run_morph, tag):
    plate = oiio.ImageBuf(np.full((8, 8, 3), [0.4, 0.2, 0.1], np.float32))
    if tag == "chromaticities":
        plate.specmod().attribute(
            tag, "float[8]", (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)
        )
    else:
        plate.specmod().attribute(tag, "lin_ap1_scene")
    plate.write("aces.exr")
    for name in ("out.exr", "out.png"):
        run_morph(f"aces.exr aces.exr -o {name} --time 0")
        # The published matrix from ACEScg to Rec.709 gives this.
        assert read_picture(name).pixels[0, 0, :3] == pytest.approx([0.5493, 0.175, 0.0799], abs=1e-3)
    assert np.array_equal(oiio.ImageBuf("out.exr").get_pixels(), plate.get_pixels())


@pytest.mark.exhaustive
def test_png_and_exr_inputs_give_the_same_morph(run_morph, read_frames):
    Image.fromarray(data.astronaut()[10:250:3, 105:345:3]).save("a.png")
    Image.fromarray(data.chelsea()[::3, ::3]).save("b.png")
    write_picture("a.exr", read_picture("a.png").pixels)
    for suffix in ("png", "exr"):
        run_morph(f"a.{suffix} b.png -o {suffix}/##.png --depth 8", model=None)
    assert np.abs(read_frames("png").astype(int) - read_frames("exr")).max() <= 1
    steps = np.abs(np.diff(read_frames("exr").mean(axis=(1, 2, 3))))
    assert max(steps[0], steps[-1]) < 3


def test_shared_png_gamma_is_kept(run_morph, read_frames):
    linear = PngImagePlugin.PngInfo()
    linear.add(b"gAMA", (100_000).to_bytes(4))
    Image.open("a.png").save("linear.png", pnginfo=linear)
    run_morph("linear.png linear.png -o out/#.png --frames 2")
    assert np.array_equal(read_frames()[0], Image.open("a.png"))
    assert Image.open("out/1.png").info["gamma"] == 1


def test_b_with_another_aspect_ratio_fills_the_frame(run_morph, read_frames):
    Image.open("a.png").resize((99, 51)).save("a.png")
    Image.open("b.png").resize((128, 128)).save("b.png")
    run_morph("a.png b.png -o out/#.png --frames 5")
    assert read_frames().shape == (5, 51, 99, 3)
    assert read_frames().mean(axis=(2, 3)).min() > 100, "no row is black"


@pytest.mark.parametrize("name", ["é 100% [red] %d :cat:", "take#2 {0}"])
def test_special_characters_in_paths_are_literal(run_morph, name):
    name = name.replace(":", "") if sys.platform == "win32" else name
    Path(name).mkdir()
    write_picture(f"{name}/{name}.PNG", read_picture("a.png").pixels)
    frames = f"{name}/{name} ###.EXR"
    movie = f"{name}/{name}.MP4"
    assert str(Path(frames)) in run_morph([f"{name}/{name}.PNG", "b.png", "-o", frames, "--frames", "2"])
    run_morph([frames, "b.png", "-o", movie])
    run_morph([movie, frames, "-o", f"{name}.GIF"])
    assert np.array_equal(read_picture(f"{name}/{name} 001.EXR").pixels, read_picture("a.png").pixels)
    assert Image.open(f"{name}.GIF").n_frames == 2
