"""Frame selection by timestamp. Each test frame is a flat gray that encodes the frame's index."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from morphnode.animation.playback import map_auxiliary_frames, map_frames
from morphnode.core.natural_sort import sort_paths_naturally
from morphnode.media.clips import Clip

GRAY_STEP = 4


def write_indexed_movie(path, times, rate=30, codec="libx264", ticks_per_second=600):
    with av.open(str(path), "w") as container:
        options = {"g": "6", "bf": "2", "qmin": "1", "qmax": "1"} | (
            {"x264-params": "open-gop=1:b-adapt=0:crf=4"} if "264" in codec else {}
        )
        stream = container.add_stream(codec, rate, options)
        encoder = stream.codec_context
        encoder.width = encoder.height = 32
        encoder.time_base = Fraction(1, ticks_per_second)
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), GRAY_STEP * index, np.uint8), "rgb24")
            frame.pts = round(time * ticks_per_second)
            frame.time_base = encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Clip.open(path)


def read_frame_indices(clip, indices=None):
    return list(clip.read_frames(lambda decoded: round(decoded.samples[..., :3].mean() / GRAY_STEP), indices))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_rate_clip_keeps_its_duration(tmp_path, suffix):
    times = np.r_[0:6, 6:24:3, 24:30] / 30 + np.resize([0, 0.002, -0.002], 18)
    clip = write_indexed_movie(tmp_path / f"a.{suffix}", times)
    assert clip.video.timing.rate == 30
    assert read_frame_indices(clip, map_frames(clip, 0, Fraction(30))) == [
        *range(6),
        *np.repeat(range(6, 12), 3),
        *range(12, 18),
    ]
    assert read_frame_indices(clip, map_frames(clip, 11, Fraction(30))) == [11, 11, 11, *range(12, 18)]


@pytest.mark.parametrize(
    ("source_rate", "rate", "expected"),
    [(60, 30, [0, 2, 4]), (12, 24, np.repeat(range(6), 2)), (Fraction(30000, 1001), 30, range(6))],
)
def test_rate_conversion_drops_or_repeats_frames(tmp_path, source_rate, rate, expected):
    clip = write_indexed_movie(
        tmp_path / "a.mp4", np.arange(6) / float(source_rate), source_rate, ticks_per_second=30000
    )
    assert clip.video.timing.rate == source_rate
    assert read_frame_indices(clip, map_frames(clip, 0, Fraction(rate))) == list(expected)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.mts", "a.mxf"])
def test_skip_is_frame_accurate(tmp_path, name):
    codec = "mpeg2video" if name == "a.mxf" else "libx264"
    clip = write_indexed_movie(tmp_path / name, np.arange(30) / 25, 25, codec, ticks_per_second=25)
    assert clip.video.timing.rate == 25
    for skip in (0, 1, 17, 22, 23, 24, 29):
        assert read_frame_indices(clip, map_frames(clip, skip, Fraction(25))) == list(range(skip, 30))
    assert not map_frames(clip, 30, Fraction(25)).size


def test_long_skip_decodes_few_frames(tmp_path, monkeypatch):
    clip = write_indexed_movie(tmp_path / "a.mp4", np.arange(60) / 30)
    decoded = []
    monkeypatch.setattr(
        "morphnode.media.movie_reader.deinterlace_frames",
        lambda frames, _: (decoded.append(frame) or frame for frame in frames),
    )
    assert read_frame_indices(clip, np.array([55])) == [55]
    assert 0 < len(decoded) < 20


def test_mask_stays_synchronized_with_its_clip(tmp_path):
    main_clip = write_indexed_movie(tmp_path / "a.mp4", np.array([0, 1, 2, 4, 6, 7, 8]) / 30)
    movie = write_indexed_movie(tmp_path / "mask.mkv", np.arange(18) / 60, 60)
    for index in range(5):
        Image.new("L", (4, 4), GRAY_STEP * index).save(tmp_path / f"mask_{index}.png")
    sequence = Clip.open(tmp_path / "mask_#.png")
    assert read_frame_indices(main_clip, map_frames(main_clip, 2, Fraction(30))) == [2, 2, 3, 3, 4, 5, 6]
    assert read_frame_indices(movie, map_auxiliary_frames(movie, main_clip, 2, Fraction(30))) == [
        4,
        4,
        8,
        8,
        12,
        14,
        16,
    ]
    assert read_frame_indices(sequence, map_auxiliary_frames(sequence, main_clip, 2, Fraction(30))) == [
        2,
        2,
        3,
        3,
        4,
    ]
    assert read_frame_indices(movie, map_auxiliary_frames(movie, sequence, 2, Fraction(30))) == [2, 3, 4]


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_animation_uses_its_frame_delays(tmp_path, suffix):
    images = [Image.new("RGBA", (8, 8), (20 * index,) * 3 + (255,)) for index in range(4)]
    path = tmp_path / f"a.{suffix}"
    images[0].save(path, append_images=images[1:], duration=[50, 150, 50, 10], lossless=True)
    clip = Clip.open(path)
    assert (clip.video.timing.rate, clip.header.has_alpha) == (20, False)
    assert read_frame_indices(clip, map_frames(clip, 0, Fraction(20))) == [0, 5, 5, 5, 10, 15, 15], (
        "10 ms means 100"
    )

    for index, image in enumerate(images):
        image.putpixel((index, 0), (0, 0, 0, 0))
    images[0].save(
        path, append_images=images[1:], duration=50, lossless=True, disposal=1 if suffix == "png" else 2
    )
    assert np.array_equal(
        list(Clip.open(path).read_frames(lambda decoded: decoded.to_mask()[0, :4])), 1 - np.eye(4)
    )
    images[0].save(path)
    assert Clip.open(path).frame_count is None


def test_paths_sort_in_natural_order():
    names = ["1.png", "2.png", "010.png", "a.png", "B.png", "b 2.png", "b 10.png"]
    assert sort_paths_naturally(map(Path, reversed(names))) == list(map(Path, names))
