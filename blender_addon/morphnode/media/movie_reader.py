"""Reading a movie's video stream."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from ..core.canvas import check_size
from ..core.errors import MorphError
from ..render.plates import Size, get_image_size
from .color_spaces import create_movie_profile
from .container import is_truncated, open_container, supports_exact_seek
from .header import Header, create_damaged_file_error
from .movie_samples import convert_frame_to_rgb, deinterlace_frames
from .timing import Indices, Timing

# FFmpeg's native decoders for these codecs ignore alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@dataclass(frozen=True, eq=False)
class Movie:
    """A movie's metadata and frame index.

    start_time: the first frame's time in seconds, on the container's clock, which the audio also uses.
    timestamps, keyframe_timestamps: ascending, in the stream's time base.
    """

    path: Path
    header: Header
    timing: Timing
    start_time: float
    timestamps: NDArray[np.int64]
    keyframe_timestamps: NDArray[np.int64]

    @classmethod
    def open(cls, path: Path) -> "Movie":
        """Scan every packet once, and decode only the first frame."""
        with open_container(path) as container:
            stream = _get_video_stream(container, path)
            size = _get_square_pixel_size(stream)
            time_base = float(stream.time_base)
            scanner = _PacketScanner(path, _has_frame_timestamps(container))
            packets = scanner.scan_packets(container.demux(), stream)
            first_frame = next(_decode_packets(packets, stream), None)
            for _ in packets:
                pass
            if (
                first_frame is None
                or not scanner.timestamps
                or is_truncated(container, path, scanner.end_time)
            ):
                raise create_damaged_file_error(path)
            timestamps = np.unique(scanner.timestamps)
            if _has_frame_timestamps(container) and first_frame.pts is not None:
                # A movie that was cut from a longer one may begin with frames that cannot be decoded.
                timestamps = timestamps[timestamps >= min(first_frame.pts, timestamps[-1])]
            timing = Timing.from_timestamps(
                timestamps * time_base, scanner.last_duration * time_base, stream.guessed_rate
            )
            header = _create_header(first_frame, size)
            keyframe_timestamps = np.sort(scanner.keyframe_timestamps)
            return cls(path, header, timing, timestamps[0] * time_base, timestamps, keyframe_timestamps)

    def decode_frames(self, indices: Indices) -> Iterator[NDArray[Any]]:
        """Yield the (H, W, 3 or 4) samples at strictly increasing `indices`. No other frame is converted."""
        with open_container(self.path) as container:
            stream = _get_video_stream(container, self.path)
            size = _get_square_pixel_size(stream)
            reformatter = VideoReformatter()
            # Seek two keyframes back: in an open GOP, a frame may refer to frames before its keyframe.
            keyframes = self.keyframe_timestamps
            earlier_keyframes = keyframes[keyframes <= self.timestamps[indices[0]]][:-1]
            if supports_exact_seek(container) and len(earlier_keyframes) > 1:
                container.seek(int(earlier_keyframes[-1]), stream=stream)
            frames = deinterlace_frames(
                _decode_packets(container.demux(stream), stream), stream.codec_context
            )
            pairs = pairwise(chain(self._enumerate_frames(frames, container), [(len(self.timestamps), None)]))
            frame = None
            frame_index = next_index = 0
            for index in indices:
                while next_index <= index and (pair := next(pairs, None)):
                    (frame_index, frame), (next_index, _) = pair
                # One packet may produce no frame, as a second field's does. A longer gap means lost data.
                if frame is None or frame.is_corrupt or not 0 <= index - frame_index <= 1:
                    raise create_damaged_file_error(self.path)
                yield convert_frame_to_rgb(frame, size, reformatter)

    def _enumerate_frames(self, frames: Iterable[Any], container: Any) -> Iterator[tuple[int, Any]]:
        """Yield each frame with its index, taken from its timestamp if it has one so that seeking works."""
        for count, frame in enumerate(frames):
            if _has_frame_timestamps(container) and frame.pts is not None:
                yield int(np.searchsorted(self.timestamps, frame.pts, "right")) - 1, frame
            else:
                yield count, frame


class _PacketScanner:
    """Collects the video timestamps, in its time base, and the `end_time` of all streams, in seconds."""

    def __init__(self, path: Path, use_pts: bool) -> None:
        self.timestamps = array("q")
        self.keyframe_timestamps = array("q")
        self.end_time = 0.0
        self.last_duration = 0
        self._path = path
        self._use_pts = use_pts
        self._max_timestamp = -np.inf

    def scan_packets(self, packets: Iterable[Any], stream: Any) -> Iterator[Any]:
        """Record every packet, and yield those of `stream`."""
        for packet in packets:
            if packet.is_corrupt:
                raise create_damaged_file_error(self._path)
            timestamp = packet.pts if self._use_pts and packet.pts is not None else packet.dts
            duration = packet.duration or 0
            if timestamp is not None:
                self.end_time = max(self.end_time, (timestamp + duration) * float(packet.time_base))
            if packet.stream is not stream:
                continue
            if timestamp is not None and packet.size and not packet.is_discard:
                self.timestamps.append(timestamp)
                if packet.is_keyframe:
                    self.keyframe_timestamps.append(timestamp)
                if timestamp > self._max_timestamp:
                    self._max_timestamp = timestamp
                    self.last_duration = duration
            yield packet


def _get_video_stream(container: Any, path: Path) -> Any:
    if not container.streams.video:
        raise MorphError(f"{path} has no video stream, or is truncated.")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise MorphError(f"{path} is in a codec that morphnode cannot read, or is damaged.")
    check_size(_get_square_pixel_size(stream), path)
    return stream


def _has_frame_timestamps(container: Any) -> bool:
    """AVI only numbers its packets, whose order may differ from the presentation order."""
    return container.format.name != "avi"


def _get_square_pixel_size(stream: Any) -> Size:
    codec = stream.codec_context
    return round(codec.width * (stream.sample_aspect_ratio or 1)), codec.height


def _decode_packets(packets: Iterable[Any], stream: Any) -> Iterator[Any]:
    decoder = default_decoder = stream.codec_context
    if default_decoder.name in _ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = av.CodecContext.create(_ALPHA_DECODERS[default_decoder.name], "r")
        for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(decoder, tag, getattr(default_decoder, tag))
    for packet in packets:
        yield from decoder.decode(packet)


def _create_header(frame: Any, size: Size) -> Header:
    samples = convert_frame_to_rgb(frame, size, VideoReformatter())
    return Header(
        get_image_size(samples),
        depth=8 * samples.itemsize,
        color_channel_count=3,
        has_alpha=samples.shape[2] == 4,
        icc_profile=create_movie_profile(frame.color_primaries, frame.color_trc),
        primaries=frame.color_primaries,
        transfer=frame.color_trc,
    )
