from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from morphnode import MorphError
from morphnode.media.animation_writer import ANIMATION_WRITERS
from morphnode.media.clips import Clip
from morphnode.media.movie_writer import write_movie

COLORS = np.array([[255, 0, 0], [20, 200, 60], [10, 30, 240], [128, 128, 128], [0, 0, 0]], np.uint8)
# The luma weights of red and blue.
BT709_WEIGHTS = (0.2126, 0.0722)
BT601_WEIGHTS = (0.299, 0.114)


def convert_to_ycbcr(rgb, weights):
    """Limited-range Y'CbCr, by the standards' equations."""
    red, green, blue = rgb / 255
    kr, kb = weights
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    return np.array(
        [16 + 219 * luma, 128 + 112 * (blue - luma) / (1 - kb), 128 + 112 * (red - luma) / (1 - kr)]
    )


def create_flat_frames(height=32, width=48):
    return [np.tile(color, (height, width, 1)) for color in COLORS]


def write_planes(path, planes, rotation=0, mirrored=False, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        container.metadata["title"] = "cafe"
        codec = stream.codec_context
        codec.height, codec.width = planes.shape[1:]
        codec.pix_fmt = "yuv444p"
        for name, value in tags.items():
            setattr(codec, name, value)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")))
        container.mux(stream.encode())
    return path


def read_first_frame(path):
    return next(Clip.open(path).read_frames(lambda decoded: decoded.samples)).astype(int)


def test_mp4_is_converted_and_tagged_as_bt709(tmp_path):
    write_movie(tmp_path / "a.mp4", create_flat_frames(31, 47), Fraction(30000, 1001))
    with av.open(str(tmp_path / "a.mp4")) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 13, 1)
        assert (codec.pix_fmt, codec.width, codec.height) == ("yuv420p", 48, 32)
        assert stream.average_rate == Fraction(30000, 1001)
        for frame, color in zip(container.decode(stream), COLORS, strict=True):
            assert [bytes(plane)[0] for plane in frame.planes] == pytest.approx(
                convert_to_ycbcr(color, BT709_WEIGHTS), abs=1.5
            )


@pytest.mark.parametrize(
    ("height", "tags", "weights"),
    [
        (32, {"colorspace": 1}, BT709_WEIGHTS),
        (720, {"colorspace": 6}, BT601_WEIGHTS),
        (32, {}, BT601_WEIGHTS),
        (720, {}, BT709_WEIGHTS),
    ],
)
def test_matrix_is_read_from_tags_or_guessed_from_height(tmp_path, height, tags, weights):
    planes = np.tile(convert_to_ycbcr(COLORS[1], weights)[:, None, None], (1, height, 16))
    assert np.abs(read_first_frame(write_planes(tmp_path / "a.mp4", planes, **tags)) - COLORS[1]).max() <= 1


def test_full_range_is_not_expanded(tmp_path):
    planes = np.tile(np.array([10, 128, 128])[:, None, None], (1, 16, 16))
    assert np.abs(read_first_frame(write_planes(tmp_path / "a.mp4", planes, color_range=2)) - 10).max() <= 1


def test_rotation_is_applied(tmp_path):
    planes = np.full((3, 16, 32), 128)
    planes[0, :, 16:] = 235
    frame = read_first_frame(write_planes(tmp_path / "a.mp4", planes, rotation=90))
    assert frame.shape == (32, 16, 3)
    assert frame[0, 0, 0] == 255, "a quarter turn counterclockwise brings the right side to the top"


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_every_display_matrix_is_applied(tmp_path, quarter_turns, mirrored):
    planes = np.full((3, 16, 32), 128)
    planes[0, :8, 16:] = 235
    expected = np.rot90(planes[0] == 235, quarter_turns)[:, :: -1 if mirrored else 1]
    frame = read_first_frame(write_planes(tmp_path / "a.mp4", planes, 90 * quarter_turns, mirrored))
    assert np.array_equal(frame[..., 0] > 200, expected)


def test_anamorphic_movie_gets_square_pixels(tmp_path):
    path = write_planes(tmp_path / "a.mp4", np.full((3, 16, 24), 128), sample_aspect_ratio=Fraction(4, 3))
    assert read_first_frame(path).shape == (16, 32, 3)


@pytest.mark.parametrize("kept_fraction", [0.01, 0.5, 0.95])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".webm", ".gif", ".webp"])
def test_truncated_clip_is_rejected(tmp_path, suffix, kept_fraction):
    path = tmp_path / f"cut{suffix}"
    noise = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
    ANIMATION_WRITERS.get(suffix, write_movie)(path, noise, Fraction(24))
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(MorphError, match=rf"cut\{suffix} .*(truncated|damaged)"):
        Clip.open(path)


def test_non_utf8_title_is_ignored(tmp_path):
    path = write_planes(tmp_path / "a.mov", np.full((3, 32, 48), 128.0))
    expected = read_first_frame(path)
    content = path.read_bytes()
    assert content.count(b"cafe") == 1
    path.write_bytes(content.replace(b"cafe", b"caf\xe9"))
    assert np.array_equal(read_first_frame(path), expected)


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_animation_keeps_colors_transparency_and_rate(tmp_path, suffix):
    frames = [
        np.dstack([flat_frame, np.full(flat_frame.shape[:2], 255, np.uint8)])
        for flat_frame in create_flat_frames()
    ]
    for index, frame in enumerate(frames):
        frame[:, 8 * index : 8 * index + 8, 3] = 0
    ANIMATION_WRITERS[suffix](tmp_path / f"a{suffix}", frames, Fraction(24))
    with Image.open(tmp_path / f"a{suffix}") as animation:
        decoded_frames = [
            (np.array(frame.convert("RGBA"), int), frame.info["duration"])
            for frame in ImageSequence.Iterator(animation)
        ]
    assert sum(duration for _, duration in decoded_frames) == pytest.approx(5000 / 24, abs=5)
    for (pixels, _), frame in zip(decoded_frames, frames, strict=True):
        assert np.array_equal(pixels[..., 3], frame[..., 3])
        assert np.abs(pixels - frame)[:, -1].max() <= 4


@pytest.mark.parametrize(
    ("suffix", "codec", "dtype"),
    [(".mov", "prores", np.uint8), (".mov", "prores", np.uint16), (".webm", "vp9", np.uint8)],
)
def test_alpha_round_trip_has_no_fringe(tmp_path, suffix, codec, dtype):
    sprite = np.zeros((31, 47, 4))
    sprite[5:, 9:] = [0.98, 0.16, 0.35, 1]
    sprite[16:, 9:, 3] = 0.4
    path = tmp_path / f"a{suffix}"
    write_movie(path, [(sprite * np.iinfo(dtype).max).round().astype(dtype)] * 2, Fraction(24))
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == codec
    clip = Clip.open(path)
    assert (
        clip.header.has_alpha
        and (clip.header.primaries, clip.header.transfer) == (1, 13)
        and clip.frame_count == 2
    )
    for samples in clip.read_frames(lambda decoded: decoded.samples / np.iinfo(decoded.samples.dtype).max):
        assert np.abs(samples - sprite)[..., 3].max() < 0.03
        assert np.abs(samples - sprite)[5:, 9:].max() < (0.006 if suffix == ".mov" else 0.05)
        assert suffix != ".mov" or (samples[5:16, 9:, 3] == 1).all()


@pytest.mark.parametrize("first_field", ["tff", "bff"])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mts", "libx264"), ("a.mov", "mpeg2video"), ("a.mkv", "ffv1")]
)
def test_interlaced_footage_is_deinterlaced(tmp_path, name, codec, first_field):
    def draw_bar(field_index):
        gray = np.full((48, 128), 40, np.uint8)
        gray[:, 8 + 8 * field_index :][:, :24] = 220
        return gray

    graph = av.filter.Graph()
    source = graph.add("buffer", "video_size=128x48:pix_fmt=yuv420p:time_base=1/25:range=1")
    # FFV1 represents the codecs whose field order is stored only in the container.
    field_filter = graph.add("setfield", "prog" if codec == "ffv1" else first_field)
    graph.link_nodes(source, field_filter, graph.add("buffersink")).configure()
    with av.open(str(tmp_path / name), "w") as container:
        options = {} if codec == "ffv1" else {"flags": "+ildct+ilme", "qmax": "2", "qmin": "1"}
        stream = container.add_stream(codec, 25, options)
        encoder = stream.codec_context
        second_field_row = int(first_field == "tff")
        encoder.width, encoder.height = 128, 48
        encoder.field_order = 3 - second_field_row
        for index in range(5):
            interlaced = draw_bar(2 * index)
            interlaced[second_field_row::2] = draw_bar(2 * index + 1)[second_field_row::2]
            frame = av.VideoFrame.from_ndarray(np.dstack([interlaced] * 3), "rgb24")
            frame.pts = index
            graph.push(frame.reformat(format="yuv420p", dst_color_range=1))
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode())
    decoded_frames = list(
        Clip.open(tmp_path / name).read_frames(lambda decoded: decoded.samples[..., 1].astype(int))
    )
    assert len(decoded_frames) == 5
    for index, gray in enumerate(decoded_frames):
        assert np.abs(gray - draw_bar(2 * index))[4:-4].max() < 30, "combing would give an error of 180"
