"""Movies, audio, directories and pixel art as inputs."""

import threading
import weakref
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from morphnode.core.cicp import BT2020, HLG, PQ
from morphnode.media import read_picture, write_picture
from morphnode.media.clips import Clip
from morphnode.media.color_spaces import ColorSpace
from morphnode.media.encoding import Encoding
from morphnode.media.movie_writer import write_movie
from morphnode.media.read import DecodedImage
from morphnode.solve.video.sequence import get_sample_indices

SAMPLE_RATE = 48_000


def write_gray_movie(
    name, seconds=1, fps=10, audio_signal=None, rate=SAMPLE_RATE, layout="mono", delay=0, codec="pcm_s16le"
):
    """The frames are grays, 10 code values apart. `audio_signal` maps times in seconds to samples."""
    with av.open(name, "w") as container:
        video = container.add_stream("libx264", fps, {"qp": "0", "g": "3"})
        video.codec_context.width, video.codec_context.height = 48, 32
        audio = audio_signal and container.add_stream(codec, rate, layout=layout)
        for index in range(round(seconds * fps)):
            frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 10 * index % 256, np.uint8), "rgb24")
            frame.pts = index
            container.mux(video.encode(frame))
            times = np.arange(index * rate // fps, (index + 1) * rate // fps) / rate
            if audio_signal and times[0] >= delay:
                samples = np.tile(np.float32(audio_signal(times)), (av.AudioLayout(layout).nb_channels, 1))
                block = av.AudioFrame.from_ndarray(samples, "fltp", layout)
                block.sample_rate = rate
                block.time_base = Fraction(1, rate)
                block.pts = index * rate // fps
                container.mux(audio.encode(block))
        for stream in filter(None, (video, audio)):
            container.mux(stream.encode())


def create_tone(frequency, amplitude=0.4):
    return lambda times: amplitude * np.sin(2 * np.pi * frequency * times)


def read_audio(name):
    with av.open(name) as container:
        resampler = av.AudioResampler("fltp")
        return np.hstack(
            [
                frame.to_ndarray()
                for decoded_frame in container.decode(audio=0)
                for frame in resampler.resample(decoded_frame)
            ]
        )


def measure_amplitude(samples, frequency, second):
    """Return the amplitude at `frequency` in a 40 ms window centered on `second`."""
    window = samples[round((second - 0.02) * SAMPLE_RATE) :][: SAMPLE_RATE // 25]
    return 2 * abs(np.mean(window * np.exp(2j * np.pi * frequency * np.arange(len(window)) / SAMPLE_RATE)))


def test_clips_with_different_rates_keep_their_speed(run_morph, read_frames):
    write_gray_movie("a.mp4", fps=20)
    write_gray_movie("b.mkv", seconds=2, fps=5)
    run_morph("a.mp4 b.mkv -o a/##.png --fps 10 --skip-a 4 --style 0 --generator 0 --mask-a a.mp4")
    assert read_frames("a")[:, 16, 24, 0].tolist() == pytest.approx(range(40, 200, 20), abs=2)
    run_morph("a.mp4 b.mkv -o b/##.png --fps 10 --skip-b 2 --style 1 --generator 0 --frames 4 --hold 1")
    assert read_frames("b")[:, 16, 24, 0].tolist() == pytest.approx([20, 20, 30, 30, 40, 40], abs=2)
    run_morph("a.mp4 b.mkv -o c.mp4 --frames 21", expected_error=r"a\.mp4 is too short.* gives 20")
    run_morph("b.mkv a.png -o c.mp4 --mask-a a.mp4", expected_error=r"a\.mp4 is too short.* gives 5")


@pytest.mark.parametrize(
    ("name", "layout"), [("out.mp4", "stereo"), ("out.mov", "5.1(side)"), ("out.webm", "5.1")]
)
def test_audio_is_cross_faded_at_equal_power(run_morph, name, layout):
    write_gray_movie("a.mov", audio_signal=create_tone(400), rate=44_100)
    write_gray_movie("b.mkv", audio_signal=create_tone(1000), rate=32_000, layout=layout)
    run_morph(f"a.mov b.mkv -o {name} --frames 5 --hold 2 --easing in")
    audio_signal = read_audio(name)
    assert len(audio_signal) == av.AudioLayout(layout).nb_channels
    assert audio_signal.shape[1] == pytest.approx(0.9 * SAMPLE_RATE, abs=1024)
    channel = audio_signal[1 if layout == "stereo" else 2]
    angles = np.pi / 2 * np.array([0, 0, 0, 1, 4, 9, 16, 16, 16]) / 16
    for frequency, gains in ((400, np.cos(angles)), (1000, np.sin(angles))):
        amplitudes = [measure_amplitude(channel, frequency, (index + 0.5) / 10) for index in range(9)]
        assert amplitudes == pytest.approx(0.4 * gains, abs=0.03)


@pytest.mark.parametrize("name", ["clock.mov", "clock.avi"])
def test_audio_stays_synchronized_after_skip_or_late_start(run_morph, name):
    write_gray_movie(name, seconds=3, audio_signal=lambda times: times / 4)
    run_morph(f"{name} b.png -o skipped.mov --skip-a 22 --frames 2 --hold 2")
    audio_signal = read_audio("skipped.mov")[0]
    assert audio_signal[: SAMPLE_RATE // 5] == pytest.approx(
        (2.2 + np.arange(SAMPLE_RATE // 5) / SAMPLE_RATE) / 4, abs=1e-4
    )
    assert not audio_signal[-SAMPLE_RATE // 5 :].any(), "a still is silent"
    write_gray_movie("late.mkv", audio_signal=lambda times: times, delay=0.4)
    run_morph("a.png late.mkv -o late.mov --frames 2 --hold 2")
    audio_signal = read_audio("late.mov")[0]
    assert audio_signal == pytest.approx(np.r_[np.zeros(19_200), 19_200:28_800] / SAMPLE_RATE, abs=1e-4)


def test_loud_tracks_do_not_clip_and_silent_clips_get_no_track(run_morph):
    write_gray_movie("loud.mov", seconds=0.5, audio_signal=create_tone(400, 0.95))
    run_morph("loud.mov loud.mov -o out.mov")
    assert 0.95 < np.abs(read_audio("out.mov")).max() < 0.99
    write_gray_movie("silent.mp4", seconds=0.2)
    run_morph("silent.mp4 silent.mp4 -o out.mp4")
    with av.open("out.mp4") as container:
        assert not container.streams.audio


def test_undecodable_audio_gives_a_warning(run_morph):
    write_gray_movie("a.mkv", seconds=0.2, audio_signal=create_tone(400))
    Path("a.mkv").write_bytes(Path("a.mkv").read_bytes().replace(b"A_PCM/INT/LIT", b"A_NEW/UNKNOWN"))
    assert "audio of a.mkv" in run_morph("a.mkv b.png -o out.mp4")


def write_mono_tracks(name, labels, codec="pcm_s16le"):
    """Write a movie whose mono track N, from 1, is a tone of 400 * N Hz."""
    with av.open(name, "w") as container:
        video = container.add_stream("mpeg2video", 25)
        video.codec_context.width, video.codec_context.height = 48, 32
        tracks = [container.add_stream(codec, SAMPLE_RATE, layout=label) for label in labels]
        block_length = SAMPLE_RATE // 25
        for index in range(5):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 48, 3), np.uint8), "rgb24")
            frame.pts = index
            container.mux(video.encode(frame))
            times = (index * block_length + np.arange(block_length)) / SAMPLE_RATE
            for number, (track, label) in enumerate(zip(tracks, labels, strict=True), 1):
                block = av.AudioFrame.from_ndarray(
                    np.float32([create_tone(400 * number)(times)]), "fltp", label
                )
                block.sample_rate = SAMPLE_RATE
                block.time_base = Fraction(1, SAMPLE_RATE)
                block.pts = index * block_length
                container.mux(track.encode(block))
        for stream in (video, *tracks):
            container.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "labels", "codec", "expected_tracks", "expected_warning"),
    [
        ("a.mxf", ["mono"] * 2, "pcm_s24le", [1, 2], False),
        ("a.mov", ["mono"] * 2, "pcm_s16le", [1, 2], False),
        ("a.mxf", ["mono"] * 4, "pcm_s24le", [1, 2], True),
        ("a.mov", ["FL", "FC", "FR", "SL", "SR", "LFE"], "pcm_s16le", [1, 3, 2, 6, 4, 5], False),
        ("a.mp4", ["mono"] * 2, "aac", [1], False),
    ],
)
def test_mono_pcm_tracks_become_channels(run_morph, name, labels, codec, expected_tracks, expected_warning):
    write_mono_tracks(name, labels, codec)
    output = run_morph(f"{name} b.png -o out.mov --frames 3 --hold 1")
    assert ("4 mono audio tracks, of which only 2" in output) == ("Warning" in output) == expected_warning
    amplitudes = [
        [measure_amplitude(channel, 400 * (index + 1), 0.04) for index in range(len(labels))]
        for channel in read_audio("out.mov")
    ]
    expected = 0.4 * np.eye(len(labels))[np.array(expected_tracks) - 1]
    assert np.array(amplitudes) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("suffix", ["mov", "webm"])
def test_alpha_survives_a_movie_round_trip(run_morph, read_frames, suffix):
    Image.new("RGBA", (48, 32), (200, 40, 90, 100)).save("a.png")
    run_morph(f"a.png b.png -o out.{suffix} --frames 2")
    run_morph(f"out.{suffix} b.png -o out/#.png --depth 8")
    assert read_frames()[0, 16, 24].tolist() == pytest.approx([200, 40, 90, 100], abs=3)


def test_hdr_is_kept_or_tone_mapped(run_morph, read_frames):
    linear = np.ones((32, 48, 4), np.float32)
    linear[..., :3] = np.repeat([0.18, 1.2, 4.5], 16)[:, None]
    for name, transfer in (("hlg.mov", HLG), ("pq.mov", PQ)):
        color_space = ColorSpace(None, BT2020, transfer)
        write_movie(
            Path(name),
            [Encoding(16, alpha=False, color_space=color_space)(linear)] * 2,
            Fraction(24),
            color_space,
        )

    def read_transfer_and_grays(name):
        clip = Clip.open(Path(name))
        return clip.header.transfer, next(clip.read_frames(DecodedImage.to_linear_rgba))[16, 8::16, 1]

    for pair, name, transfer in (
        ("hlg.mov a.png", "a.mp4", HLG),
        ("hlg.mov pq.mov", "a.mov", PQ),
        ("pq.mov a.png", "#.exr", 13),
    ):
        assert "Warning" not in run_morph(f"{pair} -o {name}")
        assert read_transfer_and_grays(name) == (transfer, pytest.approx([0.18, 1.2, 4.5], rel=0.02))
    for name in ("b.webm", "b.gif", "b.mp4", "out/#.png"):
        assert "Warning" not in run_morph(f"hlg.mov a.png -o {name} --depth 8")
        transfer, (gray, bright, brightest) = read_transfer_and_grays(name)
        assert transfer == 13 and gray == pytest.approx(0.18, abs=0.01) and bright + 0.04 < brightest < 0.98
    assert np.array_equal(read_frames()[1], Image.open("a.png")), "an SDR image is not tone-mapped"
    write_picture("hot.exr", linear * np.float32([3, 3, 3, 1]))
    assert "hot.exr goes beyond HLG's range" in run_morph("hlg.mov hot.exr -o hot.mov")
    run_morph("hlg.mov a.png -o c.mov --sheet sheet.png")
    assert read_picture("sheet.png").pixels[:, :50, :3].max() < 0.98


def test_animated_gif_plays_through_the_morph(run_morph, read_frames):
    images = [Image.new("L", (48, 32), gray) for gray in (50, 100, 150)]
    images[0].save("a.gif", append_images=images[1:], duration=[100, 200, 100])
    run_morph("a.gif b.png -o out/#.png --style 0 --generator 0")
    assert read_frames()[:, 16, 24, 0].tolist() == [50, 100, 100, 150]
    run_morph("a.png a.gif b.png -o out.mp4", expected_error=r"a\.gif is a clip")


def test_directory_is_a_chain_in_natural_order(run_morph):
    Path("shots/thumbnails.png").mkdir(parents=True)
    run_morph("shots -o out.mp4", expected_error="shots has no images")
    for name, gray in (("s10.png", 30), ("s2.PNG", 20), ("s1.jpg", 10)):
        Image.new("L", (48, 32), gray).save(f"shots/{name}")
    for name in ("._s1.jpg", "notes.txt"):
        Path("shots", name).write_text("not an image")
    for _ in range(2):
        assert "4 frames" in run_morph("shots white.png -o shots/f_#.png --frames 2 --overwrite")
        assert [Image.open(f"shots/f_{n}.png").getpixel((8, 8))[0] for n in (1, 2, 3, 4)] == [10, 20, 30, 255]


def test_directory_includes_every_readable_format_and_names_any_other_image(run_morph, read_frames):
    Path("shots").mkdir()
    for name, gray in (("1.jfif", 10), ("2.ppm", 20), ("3.avif", 30)):
        Image.new("RGB", (48, 32), (gray,) * 3).save(f"shots/{name}")
    run_morph("shots -o out/#.png --frames 2")
    assert read_frames()[:, 8, 8, 0].tolist() == pytest.approx([10, 20, 30], abs=1)
    Image.open("red.png").save("shots/4.jp2")
    run_morph("shots -o out.mp4", expected_error=r"Cannot read shots.4\.jp2: convert")
    run_morph("shots/4.jp2 b.png -o out.mp4", expected_error=r"Cannot read shots.4\.jp2: convert")


def test_nearest_scaling_enlarges_pixel_art_in_blocks(run_morph, read_frames):
    run_morph("a.png b.png -o out/#.png --frames 2 --size 192 --scaling nearest")
    for frame, name in zip(read_frames(), "ab", strict=True):
        assert np.array_equal(frame, np.array(Image.open(f"{name}.png")).repeat(4, 0).repeat(4, 1))


def test_footage_is_prefetched_on_a_thread_and_released(run_morph, monkeypatch):
    write_gray_movie("a.mp4", seconds=8)
    convert = DecodedImage.to_linear_rgba
    references = []
    live_counts = []
    main_thread_conversions = []

    def record_conversion(*arguments):
        if threading.current_thread() is threading.main_thread():
            main_thread_conversions.append(1)
        references.append(weakref.ref(pixels := convert(*arguments)))
        live_counts.append(sum(frame() is not None for frame in references))
        return pixels

    monkeypatch.setattr(DecodedImage, "to_linear_rgba", record_conversion)
    run_morph("a.mp4 b.png -o out.mp4 --skip-a 20 --frames 50")
    assert len(main_thread_conversions) <= len(get_sample_indices(50)) + 1, "only the solver's samples"
    assert len(references) - len(main_thread_conversions) == 51, "each frame is converted once"
    assert max(live_counts) < 25


def test_movie_damaged_midway_keeps_the_earlier_output(run_morph):
    write_movie(Path("a.mov"), [np.array(Image.open("a.png"))] * 8, Fraction(24))
    run_morph("a.mov b.png -o out.mp4")
    content = Path("a.mov").read_bytes()
    Path("a.mov").write_bytes(b"????".join(content.rsplit(b"icpf", 1)))
    run_morph("a.mov b.png -o out.mp4 --overwrite", expected_error=r"a\.mov .*damaged")
