"""Reading a movie's audio as (channel count, sample count) floats at one sample rate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..core.sampling import Array
from .container import open_container, supports_exact_seek

SAMPLE_RATE = 48_000  # the only rate that AAC, Opus and every editor support
CHANNEL_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}
# The channel order of 7.1, of which stereo and 5.1 are prefixes.
_SPEAKERS = ("FL", "FR", "FC", "LFE", "BL", "BR", "SL", "SR")
# Timestamps are rounded, so frames are concatenated until they deviate from them by this many samples.
_MAX_DRIFT = SAMPLE_RATE // 50
_PREROLL_SECONDS = 1


@dataclass(frozen=True)
class AudioTrack:
    """Audio to write. `blocks` has one array per video frame; `channel_count` is in `CHANNEL_LAYOUTS`."""

    channel_count: int
    blocks: Iterator[Array]


@dataclass(frozen=True)
class AudioSource:
    """The streams that make up a movie's audio.

    channel_count: the smallest key of `CHANNEL_LAYOUTS` that holds the audio, or 0 if there is none.
    stream_indices: one interleaved stream, or one mono stream (or None) for each channel.
    warning: a sentence that names any audio that is omitted.
    """

    path: Path
    channel_count: int = 0
    stream_indices: tuple[int | None, ...] = ()
    warning: str | None = None

    def read_blocks(self, start_time: float, channel_count: int, lengths: Sequence[int]) -> Iterator[Array]:
        """Yield (`channel_count`, length) blocks from `start_time` seconds on. Gaps are silent."""
        if len(self.stream_indices) == 1:
            yield from _read_stream(self.path, self.stream_indices[0], start_time, channel_count, lengths)
            return
        readers = {
            channel: _read_stream(self.path, stream_index, start_time, 1, lengths)
            for channel, stream_index in enumerate(self.stream_indices)
            if stream_index is not None
        }
        for length in lengths:
            block = np.zeros((channel_count, length), np.float32)
            for channel, reader in readers.items():
                block[channel] = next(reader)[0]
            yield block


def probe_audio(path: Path) -> AudioSource:
    """Select a movie's first decodable track, or the mono tracks that form one multichannel track."""
    with open_container(path) as container:
        if not container.streams.audio:
            return AudioSource(path)
        # A phone may add a spatial audio track, which FFmpeg cannot decode.
        streams = [stream for stream in container.streams.audio if _get_channel_count(stream)]
        if not streams:
            warning = f"The audio of {path} is in a codec that morphnode cannot read, so it is omitted."
            return AudioSource(path, warning=warning)
        first = streams[0]
        # Professional formats store each channel as a PCM track. Other tracks are alternatives.
        mono_streams = [
            stream
            for stream in streams
            if _get_channel_count(stream) == 1 and stream.codec_context.name.startswith("pcm")
            if stream.metadata.get("language") == first.metadata.get("language")
        ]
        if len(mono_streams) < 2 or first is not mono_streams[0]:
            return AudioSource(path, _round_channel_count(_get_channel_count(first)), (first.index,))
        indices = _assign_speakers(mono_streams)
        used_count = len(indices) - indices.count(None)
        source = AudioSource(path, _round_channel_count(len(indices)), indices)
        if used_count == len(mono_streams):
            return source
        warning = f"{path} has {len(mono_streams)} mono audio tracks, of which only {used_count} are used."
        return replace(source, warning=warning)


def _get_channel_count(stream: Any) -> int:
    return stream.codec_context.channels if stream.codec_context else 0


def _round_channel_count(channel_count: int) -> int:
    return min((count for count in CHANNEL_LAYOUTS if count >= channel_count), default=max(CHANNEL_LAYOUTS))


def _assign_speakers(mono_streams: Sequence[Any]) -> tuple[int | None, ...]:
    """Return each channel's stream index, by speaker label, or else the first two as left and right."""
    by_label = {
        stream.codec_context.layout.channels[0].name: stream.index for stream in reversed(mono_streams)
    }
    if not by_label.keys() >= {"FL", "FR"}:
        return mono_streams[0].index, mono_streams[1].index
    speakers = _SPEAKERS if "BL" in by_label else (*_SPEAKERS[:4], "SL", "SR")
    indices = [by_label.get(speaker) for speaker in speakers]
    while indices[-1] is None:
        indices.pop()
    return tuple(indices)


def _read_stream(
    path: Path, stream_index: int | None, start_time: float, channel_count: int, lengths: Iterable[int]
) -> Iterator[Array]:
    with open_container(path) as container:
        if supports_exact_seek(container) and start_time > _PREROLL_SECONDS:
            container.seek(round((start_time - _PREROLL_SECONDS) * av.time_base))
        frames = _resample_frames(container.decode(container.streams[stream_index]), channel_count)
        chunks = _position_frames(frames, start_time)
        chunk = next(chunks, None)
        block_start = 0
        for length in lengths:
            block = np.zeros((channel_count, length), np.float32)
            while chunk is not None and chunk[0] < block_start + length:
                chunk_start, samples = chunk
                offset = chunk_start - block_start
                overlap = samples[:, max(-offset, 0) : length - offset]
                block[:, max(offset, 0) :][:, : overlap.shape[1]] = overlap
                if offset + samples.shape[1] > length:
                    break
                chunk = next(chunks, None)
            block_start += length
            yield block


def _resample_frames(frames: Iterable[Any], channel_count: int) -> Iterator[Any]:
    groups = groupby(frames, lambda frame: (frame.format.name, frame.sample_rate, frame.layout.nb_channels))
    for (_, _, source_channel_count), group in groups:
        # Mono is broadcast to both stereo channels at full level, as in a player. FFmpeg would attenuate it.
        is_mono_to_stereo = (source_channel_count, channel_count) == (1, 2)
        layout = CHANNEL_LAYOUTS[1 if is_mono_to_stereo else channel_count]
        resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE)
        for frame in chain(group, [None]):
            yield from resampler.resample(frame)


def _position_frames(frames: Iterable[Any], start_time: float) -> Iterator[tuple[int, Array]]:
    """Yield each frame's offset from `start_time`, in samples, and its samples."""
    position = None
    for frame in frames:
        expected = (position or 0) if frame.time is None else round((frame.time - start_time) * SAMPLE_RATE)
        if position is None or abs(expected - position) > _MAX_DRIFT:
            position = expected
        yield position, frame.to_ndarray()
        position += frame.samples
