"""Cross-fading the clips' audio by the morph's time."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from ..core.sampling import Array
from ..media.audio import SAMPLE_RATE, AudioTrack, probe_audio
from ..media.movie_reader import Movie
from .inputs import Inputs
from .timeline import TimelineEntry

_GAIN_FUNCTIONS = (np.cos, np.sin)  # an equal-power fade, for A and for B


def mix_audio(
    inputs: Inputs, timeline: Sequence[TimelineEntry], show_warning: Callable[[str], None]
) -> AudioTrack | None:
    """Return a track with the larger of the clips' channel counts, or None if neither has audio."""
    sources = {}
    for side, (clip, skip_count) in enumerate(zip(inputs.clips, inputs.skip_counts, strict=False)):
        if not isinstance(movie := clip.video, Movie):
            continue
        source = probe_audio(movie.path)
        if source.warning:
            show_warning(source.warning)
        if source.channel_count:
            sources[side] = source, movie.start_time + movie.timing.start_times[skip_count]
    if not sources:
        return None
    channel_count = max(source.channel_count for source, _ in sources.values())
    boundaries = _compute_frame_boundaries(len(timeline), inputs.rate)
    blocks_by_side = {
        side: source.read_blocks(start_time, channel_count, np.diff(boundaries).tolist())
        for side, (source, start_time) in sources.items()
    }
    times = np.clip([entry.time for entry in timeline], 0, 1)
    return AudioTrack(channel_count, _cross_fade(blocks_by_side, boundaries, times))


def _compute_frame_boundaries(frame_count: int, rate: Fraction) -> Array:
    """Return `frame_count` + 1 sample positions. Rounding positions, and not lengths, avoids drift."""
    return np.rint(np.arange(frame_count + 1) * float(SAMPLE_RATE / rate)).astype(np.int64)


def _cross_fade(
    blocks_by_side: dict[int, Iterator[Array]], boundaries: Array, times: Array
) -> Iterator[Array]:
    centers = (boundaries[:-1] + boundaries[1:]) / 2
    for index in range(len(times)):
        # Gains are interpolated between frames, since a step would click.
        neighbors = slice(max(index - 1, 0), index + 2)
        positions = np.arange(boundaries[index], boundaries[index + 1])
        angle = np.pi / 2 * np.interp(positions, centers[neighbors], times[neighbors])
        gains = {side: _GAIN_FUNCTIONS[side](angle) for side in blocks_by_side}
        mixed = np.sum([gains[side] * next(blocks) for side, blocks in blocks_by_side.items()], axis=0)
        yield _limit_peaks(mixed, np.sum(list(gains.values()), axis=0))


def _limit_peaks(mixed: Array, max_amplitude: Array) -> Array:
    """Compress only the peaks, so that `max_amplitude`, the sum of both gains, maps to 1."""
    overshoot = np.maximum(max_amplitude - 1, 0)
    knee = 1 - overshoot / 2
    return mixed - np.sign(mixed) * np.clip(np.abs(mixed) - knee, 0, 1.5 * overshoot) * 2 / 3
