"""Morph From Files on real-world movies, and Render Sequence to a movie."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from morphnode.core.color import to_display


def write_movie(
    path,
    frames,
    rate=24,
    timestamps=None,
    codec="ffv1",
    pixel_aspect=1,
    frequency=0,
    options=None,
    pixel_format="bgr0",
):
    """Encode 8-bit `frames`. `timestamps` are in milliseconds. A `frequency` in Hz adds a sine wave."""
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, Fraction(rate), options or {})
        encoder = video.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pixel_format
        encoder.sample_aspect_ratio = Fraction(pixel_aspect)
        if timestamps:
            encoder.time_base = Fraction(1, 1000)
        sound = container.add_stream("pcm_s16le", 48000, layout="mono") if frequency else None
        for index, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = timestamps[index] if timestamps else index
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            wave = 16000 * np.sin(2 * np.pi * frequency * np.arange(48000 * len(frames) // rate) / 48000)
            samples = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], layout="mono")
            samples.sample_rate, samples.pts = 48000, 0
            container.mux([*sound.encode(samples), *sound.encode()])
    return str(path)


def to_srgb8(image):
    return np.round(255 * to_display(image)[..., :3]).astype(np.uint8)


def make_gray_frames(*values):
    return [np.full((32, 48, 3), value, np.uint8) for value in values]


def set_up_unsolved(scene_fixture, *paths, end=0):
    """Run Morph From Files without its solve."""
    from morphnode.blender.ui.shot import set_up_shot

    set_up_shot(scene_fixture.scene, [Path(path) for path in paths], 1, end)
    scene_fixture.settings.automatic = False


def capture_gray_values(scene_fixture, side, frames):
    return [
        int(to_srgb8(scene_fixture.capture_inputs(frame).images[side]).mean().round()) for frame in frames
    ]


@pytest.mark.exhaustive
def test_two_movies_give_their_length_and_rate_and_are_followed_from_an_unsaved_file(
    scene_fixture, bpy, library
):
    faces = [
        [to_srgb8(scene_fixture.draw_face((x + 0.04 * n, 0.5), 0.3, color)) for n in range(5)]
        for x, color in ((0.5, (0.8, 0.2, 0.1)), (0.8, (0.2, 0.7, 0.1)))
    ]
    a, b = (
        write_movie(scene_fixture.directory / f"{n}.mkv", frames, Fraction(30000, 1001))
        for n, frames in enumerate(faces)
    )
    bpy.ops.morphnode.add(image_a=a, image_b=b)
    render = scene_fixture.scene.render
    assert (scene_fixture.scene.frame_end, render.fps, render.fps_base) == (5, 30, pytest.approx(1.001))
    assert (scene_fixture.settings.frame_start, scene_fixture.settings.frame_end) == (
        1,
        5,
    ) and not scene_fixture.get_stale_reason()
    shots = [(plates.a, plates.b, {}) for plates in map(scene_fixture.capture_inputs, range(1, 6))]
    expected = [morph.frame(n / 4) for n, morph in enumerate(library.solve_range(shots))]
    assert np.abs(to_srgb8(shots[3][0]).astype(int) - faces[0][3]).max() <= 1

    scene_fixture.run_in_subprocess(
        "bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); render([2, 4])", scene_fixture.save()
    )
    assert not (scene_fixture.directory / "morph_maps").exists()
    for frame in (2, 4):
        assert (
            np.abs(
                scene_fixture.read_image(scene_fixture.directory / f"{frame}.exr") - expected[frame - 1]
            ).mean()
            < 1e-3
        )


def test_clips_play_by_their_timestamps(scene_fixture):
    normal_rate_path = write_movie(
        scene_fixture.directory / "steady.mkv", make_gray_frames(*range(10, 130, 10)), rate=20
    )
    double_rate_path = write_movie(
        scene_fixture.directory / "double.mkv", make_gray_frames(*range(10, 250, 10)), rate=40
    )
    set_up_unsolved(scene_fixture, normal_rate_path, double_rate_path)
    assert capture_gray_values(scene_fixture, "B", (1, 2, 6, 12)) == [10, 30, 110, 230]

    scene_fixture.tree.nodes.clear()
    timestamps = [0, 50, 100, 300, 350, 400, 450, 500, 550]
    variable_rate_path = write_movie(
        scene_fixture.directory / "phone.mov",
        make_gray_frames(*range(10, 100, 10)),
        20,
        timestamps,
        "png",
        pixel_format="rgb24",
    )
    set_up_unsolved(scene_fixture, normal_rate_path, variable_rate_path)
    assert scene_fixture.scene.frame_end == 12
    assert capture_gray_values(scene_fixture, "B", (3, 4, 7, 12)) == [30, 30, 40, 90]


def test_anamorphic_footage_has_its_shape_and_interlaced_footage_no_comb(scene_fixture):
    disc = to_srgb8(scene_fixture.draw_face((0.75, 0.5), 0.3, (0.9, 0.9, 0.9)))
    squeezed = np.asarray(Image.fromarray(disc).resize((48, 64)))
    combed = np.full((64, 96, 3), 40, np.uint8)
    combed[::2] = 200
    anamorphic_path = write_movie(
        scene_fixture.directory / "wide.mov",
        [squeezed] * 2,
        codec="png",
        pixel_aspect=2,
        pixel_format="rgb24",
    )
    interlace_options = {"qp": "1", "x264-params": "tff=1"}
    interlaced_path = write_movie(
        scene_fixture.directory / "laced.mp4",
        [combed] * 6,
        codec="libx264",
        options=interlace_options,
        pixel_format="yuv420p",
    )
    set_up_unsolved(scene_fixture, anamorphic_path, interlaced_path)
    assert np.abs(to_srgb8(scene_fixture.render(frame=1)).astype(int) - disc).mean() < 3
    assert np.abs(np.diff(to_srgb8(scene_fixture.capture_inputs(2).b)[4:-4].astype(int), axis=0)).mean() < 8


def test_sound_is_cross_faded_and_reaches_a_movie(scene_fixture, bpy):
    a, b = (
        write_movie(
            scene_fixture.directory / f"{frequency}.mkv",
            make_gray_frames(*[90] * 6),
            rate=6,
            frequency=frequency,
        )
        for frequency in (300, 900)
    )
    set_up_unsolved(scene_fixture, a, b)
    bpy.ops.morphnode.render_sequence(directory=str(scene_fixture.directory), file_format="PRORES")
    with av.open(str(scene_fixture.directory / "morph.mov")) as movie:
        sound = np.concatenate([frame.to_ndarray()[0, ::2] for frame in movie.decode(audio=0)]).astype(float)
    start, end = (np.abs(np.fft.rfft(part))[[30, 90]] for part in (sound[:4800], sound[41000:45800]))
    assert start[0] > 4 * start[1] and end[1] > 4 * end[0]


@pytest.mark.parametrize(("file_format", "name"), [("PRORES", "morph.mov"), ("WEBM", "morph.webm")])
def test_a_movie_keeps_alpha_in_a_round_trip(scene_fixture, bpy, file_format, name):
    cutout = scene_fixture.draw_face((0.6, 0.5), 0.3, (0.8, 0.2, 0.1), clear=True)
    set_up_unsolved(scene_fixture, *(scene_fixture.write_image(cutout, f"{n}.png") for n in "ab"), end=2)
    bpy.ops.morphnode.render_sequence(directory=str(scene_fixture.directory), file_format=file_format)
    scene_fixture.tree.nodes.clear()
    set_up_unsolved(scene_fixture, scene_fixture.directory / name, scene_fixture.directory / "b.png")
    error = np.abs(scene_fixture.render(frame=1) - cutout)
    assert error.mean() < 0.004 and error.max() < 0.35
    assert len(bpy.data.scenes) == 1


def test_a_gif_is_a_clip_and_pixel_art_can_stay_sharp(scene_fixture, bpy):
    sprites = np.random.default_rng(0).integers(0, 2, (3, 8, 12), np.uint8) * 255
    first, *others = map(Image.fromarray, sprites)
    first.save(scene_fixture.directory / "art.gif", save_all=True, append_images=others, duration=100)
    set_up_unsolved(
        scene_fixture,
        scene_fixture.directory / "art.gif",
        scene_fixture.write_image(scene_fixture.b, "b.png"),
    )
    assert (scene_fixture.scene.frame_end, scene_fixture.scene.render.fps) == (3, 10)
    scene_fixture.set_resolution(96, 64)
    scene_fixture.settings.scaling = "NEAREST"
    assert np.array_equal(
        to_srgb8(scene_fixture.capture_inputs(2).a)[..., 0], np.kron(sprites[1], np.ones((8, 8)))
    )
    bpy.ops.morphnode.solve(node="Morph", discard_range=True)
    assert np.array_equal(
        to_srgb8(scene_fixture.render(frame=1))[..., 0], np.kron(sprites[0], np.ones((8, 8)))
    )


def test_a_truncated_movie_gives_a_one_line_error_and_changes_nothing(scene_fixture, bpy):
    noise = list(np.random.default_rng(0).integers(0, 255, (8, 32, 48, 3), np.uint8))
    path = scene_fixture.directory / "cut.mkv"
    write_movie(path, noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(RuntimeError, match=r"cut\.mkv is truncated or damaged\.\s*$"):
        bpy.ops.morphnode.add(
            image_a=str(path), image_b=str(scene_fixture.write_image(scene_fixture.b, "b.png"))
        )
    assert scene_fixture.scene.compositing_node_group is None


def test_a_transition_between_movie_strips_cross_fades_their_sound(scene_fixture, bpy):
    if bpy.app.version < (5, 2):
        pytest.skip("Compositor effect strips came with Blender 5.2")
    strips = scene_fixture.scene.sequence_editor_create().strips
    for start, gray in ((1, 60), (7, 180)):
        path = write_movie(
            scene_fixture.directory / f"{gray}.mkv", make_gray_frames(*[gray] * 12), frequency=300
        )
        for strip in (
            strips.new_sound("sound", path, 5, start),
            strips.new_movie("movie", path, 1, start, fit_method="FIT"),
        ):
            strip.right_handle, strip.select = start + 6, True
    bpy.ops.morphnode.add_transition(length=2)
    assert 100 < to_srgb8(scene_fixture.render(frame=7)).mean() < 160
    for frame, volumes in ((6, [1, 0]), (7, [0.707, 0.707]), (8, [0, 1])):
        scene_fixture.scene.frame_set(frame)
        sounds = sorted(
            (strip for strip in strips if strip.type == "SOUND"), key=lambda strip: strip.left_handle
        )
        assert [strip.volume for strip in sounds] == pytest.approx(volumes, abs=0.01)
    assert [(strip.left_handle, strip.right_handle) for strip in sounds] == [(1, 8), (6, 13)]
