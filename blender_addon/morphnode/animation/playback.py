"""Mapping output frames to a clip's source frames."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from ..core.errors import MorphError
from ..media.clips import Clip
from ..media.timing import Indices


def map_frames(clip: Clip, skip_count: int, rate: Fraction) -> Indices:
    """Return the source index of each output frame: by timestamp for a movie, one to one for a sequence."""
    if clip.video:
        return clip.video.timing.resample_frames(skip_count, rate)
    return np.arange(skip_count, clip.frame_count or 0)


def map_auxiliary_frames(auxiliary: Clip, main: Clip, skip_count: int, rate: Fraction) -> Indices:
    """Like `map_frames`, for a mask, matte or clean plate that stays synchronized with the clip `main`."""
    if main.is_still:
        return map_frames(auxiliary, skip_count, rate)
    main_indices = map_frames(main, skip_count, rate)
    if auxiliary.video and main.video:
        main_timing = main.video.timing
        return auxiliary.video.timing.find_frames(main_timing.start_times[main_indices], main_timing.rate)
    return main_indices[main_indices < (auxiliary.frame_count or 0)]


def check_clip_length(path: Path, frame_count: int, required_count: int) -> None:
    if frame_count < required_count:
        raise MorphError(
            f"{path} is too short: the morph needs {required_count} frames and it gives {frame_count}."
        )
