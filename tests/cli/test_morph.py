"""What each option of `morphnode morph` does to the pixels."""

import json
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image
from skimage import data

from morphnode.core.color import srgb_to_linear
from morphnode.media import read_picture
from morphnode.model.default import get_default_model_path

DISSOLVE_OPTIONS = "-o out/f_####.png --generator 0"


def read_code_values(name):
    return np.array(Image.open(name))


def get_center_colors(frames):
    """Return the linear color at the center of each frame."""
    return srgb_to_linear(frames[:, 16, 24] / 255)


def open_exr_layers(path):
    image = oiio.ImageBuf(str(path))
    pixels = image.get_pixels()
    names = image.spec().channelnames
    return lambda prefix, channels: np.dstack([pixels[..., names.index(prefix + name)] for name in channels])


def test_default_model_runs_without_torch(read_frames):
    get_default_model_path()
    program = "from morphnode_cli.app import main\nimport sys\ntry: main()\nfinally: print(*sys.modules)"
    command = [
        sys.executable,
        "-c",
        program,
        "morph",
        "a.png",
        "b.png",
        "-o",
        "out/f_####.png",
        "--frames",
        "3",
    ]
    stdout = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert stdout.startswith(("Solving on CPU.", "Solving on CUDA."))
    assert "torch" not in stdout.split()
    assert sorted(path.name for path in Path("out").iterdir()) == ["f_0001.png", "f_0002.png", "f_0003.png"]
    assert np.array_equal(read_frames()[[0, -1]], [read_code_values("a.png"), read_code_values("b.png")])


def test_help_lists_every_command_and_imports_no_heavy_module():
    command = [sys.executable, "-X", "importtime", "-c", "from morphnode_cli.app import main; main()"]
    result = subprocess.run([*command, "--help"], check=True, capture_output=True, text=True)
    assert {"demo", "morph", "train", "export", "eval", "build-addon", "check-cuda"} <= set(
        result.stdout.split()
    )
    assert not {"numpy", "torch", "cv2", "onnxruntime"} & set(result.stderr.split())


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "exr"])
def test_numbered_frames_are_written(run_morph, suffix):
    run_morph(f"red.png blue.png -o out/deep/f##.{suffix} --frames 3 --start-frame 99 --generator 0")
    colors = [read_picture(f"out/deep/f{number}.{suffix}").pixels[16, 24, :3] for number in (99, 100, 101)]
    assert np.array(colors) == pytest.approx(np.array([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]]), abs=0.02)


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_animations_are_written(run_morph, suffix):
    run_morph(f"red.png blue.png -o out.{suffix} --frames 5 --fps 10")
    with Image.open(f"out.{suffix}") as animation:
        animation.seek(4)
        assert animation.convert("RGB").getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=4)
        assert (animation.n_frames, animation.info["duration"]) == (5, 100)


def test_odd_size_is_padded_for_mp4(run_morph):
    run_morph("red.png blue.png -o out.mp4 --frames 5 --fps 29.97 --size 99x51")
    with av.open("out.mp4") as movie:
        assert str(movie.streams.video[0].average_rate) == "30000/1001"
        decoded_frames = np.array([frame.to_ndarray(format="rgb24") for frame in movie.decode()], int)
    assert decoded_frames.shape == (5, 52, 100, 3)
    assert np.abs(decoded_frames[0] - [255, 0, 0]).max() < 5


@pytest.mark.parametrize(
    ("options", "times"),
    [
        ("--frames 5", [0, 0.25, 0.5, 0.75, 1]),
        ("--frames 5 --easing in-out", [0, 0.156, 0.5, 0.844, 1]),
        ("--frames 3 --easing in", [0, 0.25, 1]),
        ("--frames 3 --easing out", [0, 0.75, 1]),
        ("--frames 3 --ping-pong", [0, 0.5, 1, 0.5]),
        ("--frames 3 --hold 1", [0, 0, 0.5, 1, 1]),
        ("--frames 3 --hold 1 --ping-pong", [0, 0, 0.5, 1, 1, 0.5]),
        ("--frames 3 --style 0.2", [0.2, 0.2, 0.2]),
        ("--time 0.3", [0.3]),
    ],
)
def test_timing_options_set_frame_times(run_morph, read_frames, options, times):
    run_morph(f"black.png white.png {DISSOLVE_OPTIONS} {options}")
    assert get_center_colors(read_frames())[:, 0] == pytest.approx(times, abs=0.005)


def test_even_pace_equalizes_perceptual_steps(run_morph, read_frames):
    run_morph("black.png white.png -o out/#.png --frames 5 --even-pace", model=None)
    steps = np.diff(read_frames()[:, 16, 24, 0].astype(int))
    assert steps.max() < 1.6 * steps.min(), "without it, the first is 4.4 times the last"


def test_looped_chain_shows_each_image_once_plus_its_hold(run_morph, read_frames):
    run_morph(f"red.png blue.png black.png {DISSOLVE_OPTIONS} --frames 3 --hold 1 --loop")
    red = [1, 1, 0.5, 0, 0, 0, 0, 0, 0.5]
    blue = [0, 0, 0.5, 1, 1, 0.5, 0, 0, 0]
    assert pytest.approx(np.array([red, blue]), abs=0.005) == get_center_colors(read_frames())[:, [0, 2]].T


def test_size_fit_and_background_options(run_morph, read_frames):
    run_morph("red.png blue.png -o wide/#.png --frames 2 --size 24")
    assert read_frames("wide").shape == (2, 16, 24, 3)
    run_morph("red.png blue.png -o bars/#.png --frames 2 --size 48x48 --fit fit")
    assert read_frames("bars")[0, [0, 24], 0].tolist() == [[0, 0, 0, 0], [255, 0, 0, 255]]
    run_morph("red.png blue.png -o composited/#.png --frames 2 --size 48x48 --fit fit --background #204060")
    assert read_frames("composited")[0, [0, 24], 0].tolist() == [[0x20, 0x40, 0x60], [255, 0, 0]]


def test_generator_strength_scales_its_correction(run_morph):
    for strength in (0, 0.5, 1):
        run_morph(f"red.png blue.png -o {strength}.exr --time 0.5 --generator {strength}")
    green = [read_picture(f"{strength}.exr").pixels[16, 24, 1] for strength in (0, 0.5, 1)]
    assert green == pytest.approx(np.array([0, 0.5, 1]) * srgb_to_linear(np.array(0.1)), abs=1e-4)


def test_sheet_varies_by_time_and_grid_rows_by_style(run_morph):
    run_morph("red.png blue.png --sheet sheet.png --grid grid.png --generator 0")
    sheet, grid = (read_picture(name).pixels[..., 2] for name in ("sheet.png", "grid.png"))
    assert sheet[20, 28::52] == pytest.approx(np.linspace(0, 1, 7), abs=0.005)
    cells = grid[-20::-36, -28::-52][:5, :5][::-1]
    assert cells == pytest.approx(np.tile(np.linspace(0, 1, 5)[:, None], 5), abs=0.005)


def test_timing_matte_offsets_each_region(run_morph, read_frames):
    Image.fromarray(np.repeat(np.uint8([[255, 0]]), 10, axis=1)).save("matte.png")
    run_morph(f"black.png white.png {DISSOLVE_OPTIONS} --frames 5 --matte matte.png")
    early, late = srgb_to_linear(read_frames()[:, 16, [2, 45], 0].T / 255)
    assert early == pytest.approx([0, 0.5, 1, 1, 1], abs=0.01)
    assert late == pytest.approx([0, 0, 0, 0.5, 1], abs=0.01)


def test_st_passes_reproduce_the_warp_in_openimageio(run_morph):
    for name, color_name in (("a", "red"), ("b", "blue")):
        noise = Image.open(f"{name}.png").resize((6, 4)).resize((48, 32), Image.Resampling.BICUBIC)
        Image.blend(noise, Image.open(f"{color_name}.png"), 0.2).save(f"{name}.png")
    run_morph("a.png b.png -o out/f_#.exr --frames 3 --passes")
    get_layer = open_exr_layers("out/f_2.exr")
    for side in "ab":
        source = oiio.ImageBuf(read_picture(f"{side}.png").pixels)
        st_map = oiio.ImageBuf(get_layer(f"st_{side}.", "RG"))
        warped = oiio.ImageBufAlgo.st_warp(source, st_map, "triangle", flip_t=True).get_pixels()
        assert np.abs(warped - get_layer(f"warped_{side}.", "RGBA")).mean() < 1e-3
        assert np.abs(warped - source.get_pixels()).mean() > 4e-3
    assert get_layer("motion.", "XYZW")[16, 24] == pytest.approx([-3, 0, -3, 0])
    assert get_layer("", "RGBA")[..., 3] == pytest.approx(1)
    assert 0 < get_layer("confidence.", "Y").mean() < 1


def test_guides_move_the_warp_and_crossing_guides_warn(run_morph):
    def write_guides(*pairs):
        Path("g.json").write_text(json.dumps({"version": 1, "points": [{"a": a, "b": b} for a, b in pairs]}))

    write_guides(([20.5, 12.5], [24.5, 16.5]))
    assert "Warning" not in run_morph("a.png b.png -o end.exr --time 1 --passes --guides g.json")
    assert open_exr_layers("end.exr")("st_a.", "RG")[16, 24] == pytest.approx(
        [20.5 / 48, 1 - 12.5 / 32], abs=0.01
    )
    write_guides(([24, 16], [10, 16]), ([24, 16], [40, 16]))
    assert "Warning: a.png to b.png: Some guides cross" in run_morph(
        "a.png b.png -o x.png --time 1 --guides g.json"
    )


@pytest.mark.exhaustive
def test_mask_selects_the_subject(run_morph):
    face = Image.fromarray(data.astronaut()[20:220, 125:325]).resize((64, 64))
    for name, x_offsets in (("a", (8, 88)), ("b", (48,))):
        scene = Image.new("RGB", (160, 96), "gray")
        for left in x_offsets:
            scene.paste(face, (left, 16))
        scene.save(f"{name}.png")
    for left in (8, 88):
        mask = Image.new("L", (160, 96))
        mask.paste(255, (left, 16, left + 64, 80))
        mask.save("mask.png")
        run_morph(f"a.png b.png -o {left}.exr --time 1 --passes --mask-a mask.png", model=None)
        assert 160 * open_exr_layers(f"{left}.exr")("st_a.", "R")[48, 80, 0] == pytest.approx(
            left + 32, abs=5
        )


def test_paper_model_supports_perceptual_mix(run_morph):
    run_morph("black.png white.png -o middle.png --time 0.5 --generator 0 --mix perceptual")
    assert Image.open("middle.png").getpixel((24, 16)) == (137, 137, 137)


def test_layer_mask_and_clean_plate_options_reach_the_solver(run_morph):
    for name, left in (("a", 4), ("b", 24)):
        mask = Image.new("L", (48, 32))
        mask.paste(255, (left, 8, left + 16, 24))
        mask.save(f"mask_{name}.png")
        Image.composite(Image.open("white.png"), Image.open("blue.png"), mask).save(f"{name}.png")
    arguments = "a.png b.png --time 0.5 --passes --mask-a mask_a.png --mask-b mask_b.png --exact-masks"
    run_morph(f"{arguments} -o two.exr --clean-a red.png --mix linear", model=None)
    matte = open_exr_layers("two.exr")("matte.", "Y")[16, :, 0]
    image = open_exr_layers("two.exr")("", "RGB")
    assert np.flatnonzero(matte > 0.5).tolist() == list(range(14, 30))
    assert image[16, 8] == pytest.approx([0.5, 0, 0.5], abs=0.01)
    run_morph(f"{arguments} -o one.exr --layers 1", model=None)
    assert open_exr_layers("one.exr")("matte.", "Y") == pytest.approx(1)


def test_both_clips_play_through_the_morph(run_morph, read_frames):
    run_morph("black.png red.png -o a/a_###.png --frames 7 --generator 0")
    run_morph("blue.png black.png -o b.mp4 --frames 5 --generator 0 --fps 30")
    run_morph(f"a/a_###.png b.mp4 {DISSOLVE_OPTIONS} --skip-a 1")
    time = np.linspace(0, 1, 5)
    red = (1 - time) * np.arange(1, 6) / 6
    blue = time * (1 - time)
    assert pytest.approx(np.array([red, blue]), abs=0.015) == get_center_colors(read_frames())[:, [0, 2]].T
    run_morph("b.mp4 red.png -o still.mp4")
    with av.open("still.mp4") as movie:
        assert (movie.streams.video[0].frames, movie.streams.video[0].average_rate) == (5, 30)
    run_morph("a/a_###.png b.mp4 -o long.mp4 --frames 6", expected_error=r"b\.mp4 is too short")
    Path("a/a_003.png").unlink()
    run_morph("a/a_###.png b.mp4 -o gap.mp4", expected_error="missing frame 3")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("a.png -o out.mp4", "two or more"),
        ("a.png b.png", "Say what to write"),
        ("a.png b.png -o out", "Cannot tell what to write"),
        ("a.png b.png -o out.png", "needs ####"),
        ("a.png b.png -o out.mp4 --passes", "needs EXR"),
        ("a.png b.png -o out.mp4 --depth 16", "--depth 16"),
        ("a.png b.png -o out.mp4 --size big", "--size"),
        ("a.png b.png -o out.mp4 --size 0x5", "no pixels"),
        ("a.png b.png -o out.mp4 --size 40000", "over the limit"),
        ("a.png b.png -o out.mp4 --fps 0", "--fps"),
        ("a.png b.png -o out.webp --size 8000", "750 megapixels in all"),
        ("a.png b.png -o out.gif --fps 60", "GIF cannot"),
        ("a.png b.png -o out.mp4 --background nice", "--background"),
        ("a.png b.png -o out.mp4 --loop --ping-pong", "not both"),
        ("a.png b.png -o out.mp4 --sheet sheet.pdf", r"sheet\.pdf"),
        ("a.png b.png red.png -o out.mp4 --matte white.png", "once for each transition"),
        ("a.png b.png red.png --grid grid.png", "two stills"),
        ("a.png b.png -o out.mp4 --guides none.json", r"none\.json does not exist"),
    ],
)
def test_invalid_arguments_give_a_one_sentence_error(run_morph, arguments, expected_error):
    run_morph(arguments, expected_error=expected_error)
