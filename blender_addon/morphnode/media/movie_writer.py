"""Writing MP4, MOV and WebM through PyAV."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from ..core.cicp import BT709, BT2020
from ..core.sampling import Array
from ..render.filters import convolve_separable
from .audio import CHANNEL_LAYOUTS, SAMPLE_RATE, AudioTrack
from .color_spaces import SRGB, ColorSpace
from .movie_samples import LIMITED_RANGE, convert_rgb_to_frame


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]
    needs_even_size: bool = False


# A short lookahead and a fixed thread count make an encoder's memory use independent of the frame count.
_H264 = _Codec(
    "libx264",
    "yuv420p",
    {"crf": "16", "preset": "fast", "x264-params": "rc-lookahead=6:bframes=2:threads=4"},
    needs_even_size=True,
)
# With cutree, x265 overflows a buffer if the frame is under 56 pixels wide.
_HEVC = _Codec(
    "libx265",
    "yuv420p10le",
    {
        "crf": "16",
        "preset": "veryfast",
        "x265-params": "rc-lookahead=6:bframes=2:cutree=0:pools=4:log-level=none",
    },
    needs_even_size=True,
)
_PRORES = _Codec("prores_ks", "yuv444p10le", {"profile": "4444", "vendor": "apl0"})
_VP9 = _Codec(
    "libvpx-vp9",
    "yuv420p",
    {"crf": "16", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1", "lag-in-frames": "0"},
)
_VIDEO_CODECS = {".mp4": _H264, ".mov": _PRORES, ".webm": _VP9}
_AUDIO_CODECS = {".mp4": "aac", ".mov": "pcm_s24le", ".webm": "libopus"}
_AUDIO_BIT_RATE_PER_CHANNEL = 96_000
_MIN_HEVC_SIDE = 32


def write_movie(
    path: Path,
    frames: Iterable[NDArray[Any]],
    rate: Fraction,
    color_space: ColorSpace = SRGB,
    audio: AudioTrack | None = None,
) -> None:
    """Write (H, W, 3 or 4) RGB or straight RGBA code values, edge-padded to a size that the codec allows."""
    suffix = path.suffix.lower()
    codec = _HEVC if suffix == ".mp4" and color_space.is_hdr else _VIDEO_CODECS[suffix]
    frames = iter(frames)
    first_frame = next(frames)
    options = {"movflags": "+faststart"} if suffix == ".mp4" else {}
    with av.open(str(path.absolute()), "w", suffix[1:], options=options) as container:
        video_stream = _add_video_stream(container, codec, first_frame.shape, rate, color_space)
        audio_stream = None
        if audio:
            audio_stream = _add_audio_stream(container, _AUDIO_CODECS[suffix], audio.channel_count)
        encoder = video_stream.codec_context
        reformatter = VideoReformatter()
        audio_position = 0
        for index, samples in enumerate(chain([first_frame], frames)):
            frame = convert_rgb_to_frame(_prepare_samples(samples, encoder), encoder, reformatter)
            frame.pts = index
            container.mux(video_stream.encode(frame))
            if audio and audio_stream:
                block = next(audio.blocks)
                container.mux(audio_stream.encode(_create_audio_frame(block, audio_position)))
                audio_position += block.shape[1]
        for stream in filter(None, (video_stream, audio_stream)):
            container.mux(stream.encode())


def _add_video_stream(
    container: Any, codec: _Codec, shape: tuple[int, ...], rate: Fraction, color_space: ColorSpace
) -> Any:
    stream = container.add_stream(codec.name, rate, codec.options)
    encoder = stream.codec_context
    sides = [side + side % 2 * codec.needs_even_size for side in shape[:2]]
    if codec is _HEVC:
        sides = [max(side, _MIN_HEVC_SIDE) for side in sides]
        encoder.codec_tag = "hvc1"  # Apple's players reject the default tag
    encoder.height, encoder.width = sides
    encoder.pix_fmt = codec.pixel_format.replace("yuv", "yuva") if shape[2] == 4 else codec.pixel_format
    encoder.colorspace = BT2020 if color_space.is_hdr else BT709
    encoder.color_range = LIMITED_RANGE
    encoder.color_primaries = color_space.primaries
    encoder.color_trc = color_space.transfer
    return stream


def _add_audio_stream(container: Any, codec_name: str, channel_count: int) -> Any:
    stream = container.add_stream(codec_name, SAMPLE_RATE, layout=CHANNEL_LAYOUTS[channel_count])
    stream.codec_context.bit_rate = _AUDIO_BIT_RATE_PER_CHANNEL * channel_count
    return stream


def _create_audio_frame(block: Array, position: int) -> Any:
    layout = CHANNEL_LAYOUTS[len(block)]
    frame = av.AudioFrame.from_ndarray(block.astype(np.float32, copy=False), "fltp", layout)
    frame.sample_rate = SAMPLE_RATE
    frame.time_base = Fraction(1, SAMPLE_RATE)
    frame.pts = position
    return frame


def _prepare_samples(samples: NDArray[Any], encoder: Any) -> NDArray[Any]:
    if encoder.pix_fmt == "yuva420p":
        samples = _extend_edge_colors(samples)
    y_padding = encoder.height - samples.shape[0]
    x_padding = encoder.width - samples.shape[1]
    if not (y_padding or x_padding):
        return samples
    return np.pad(samples, [(0, y_padding), (0, x_padding), (0, 0)], "edge")


def _extend_edge_colors(samples: NDArray[Any]) -> NDArray[Any]:
    """Fill transparent pixels from visible neighbors, or chroma subsampling would mix in their black."""
    is_visible = samples[..., 3:] > 0
    box_weights = [1.0] * 5
    visible_count = convolve_separable(is_visible, box_weights)
    is_fringe = ((visible_count > 0) & ~is_visible)[..., 0]
    color_sum = convolve_separable(samples * is_visible, box_weights)
    extended = samples.copy()
    extended[is_fringe, :3] = color_sum[is_fringe, :3] // visible_count[is_fringe]
    return extended
