"""The presentation times of a movie's or an animation's frames."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.intp]
Seconds = NDArray[np.float64]

_MIN_RATE = Fraction(1, 10)
_MAX_RATE = Fraction(1000)
_STANDARD_RATES = [Fraction(rate) for rate in (10, 12, 15, 20, 24, 25, 30, 48, 50, 60, 120, 240)]
_RATE_TOLERANCE = 0.03
# In frames. Timestamps are rounded and a phone's have jitter, so a frame counts from this much earlier.
_TIMESTAMP_TOLERANCE = 0.49


@dataclass(frozen=True, eq=False)
class Timing:
    """Times are in seconds from the first frame. `rate` is the nominal rate, even if the real one varies."""

    start_times: Seconds
    end_time: float
    rate: Fraction

    @classmethod
    def from_timestamps(
        cls, timestamps: ArrayLike, last_duration: float, stated_rate: Fraction | None = None
    ) -> "Timing":
        """`timestamps` are ascending seconds. `last_duration` is the last frame's, or 0 if it is unknown."""
        times = np.asarray(timestamps, np.float64)
        rate = _estimate_rate(np.append(np.diff(times), last_duration), stated_rate)
        return cls(times - times[0], times[-1] - times[0] + (last_duration or 1 / float(rate)), rate)

    def resample_frames(self, skip_count: int, rate: Fraction) -> Indices:
        """Return the source index of each frame at `rate`, from frame `skip_count` to the end."""
        start_time = self.start_times[skip_count] if skip_count < len(self.start_times) else self.end_time
        frame_count = int((self.end_time - start_time) * float(rate) + 0.5)
        return self.find_frames(start_time + np.arange(frame_count) / float(rate), rate)

    def find_frames(self, times: Seconds, rate: Fraction) -> Indices:
        """Return the frame index at each of `times`, which ascend at about `rate`, up to `end_time`."""
        times = times + _TIMESTAMP_TOLERANCE / float(max(rate, self.rate))
        return np.searchsorted(self.start_times, times[times < self.end_time], "right") - 1


def _estimate_rate(durations: Seconds, stated_rate: Fraction | None) -> Fraction:
    """Use the shorter frames, since a variable-rate file states its mean rate or its clock rate."""
    durations = durations[durations > 0]
    if not durations.size:
        return stated_rate or Fraction(24)
    lower_quartile = np.sort(durations)[len(durations) // 4]
    is_typical = (durations > 0.6 * lower_quartile) & (durations < 1.45 * lower_quartile)
    measured_rate = 1 / float(durations[is_typical].mean())
    standard_rate = min(_STANDARD_RATES, key=lambda rate: abs(rate - measured_rate))
    for rate in filter(None, (stated_rate, standard_rate)):
        if abs(rate / measured_rate - 1) < _RATE_TOLERANCE:
            return rate
    return min(max(Fraction(measured_rate).limit_denominator(100), _MIN_RATE), _MAX_RATE)
