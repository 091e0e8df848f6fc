"""The few frames of a shot, or images of a chain, that stand for all of it."""

import numpy as np

SAMPLE_COUNT = 5


def get_sample_indices(frame_count: int) -> list[int]:
    """Return up to SAMPLE_COUNT ascending indices, which are spread evenly and start with 0."""
    return np.linspace(0, frame_count - 1, min(frame_count, SAMPLE_COUNT)).round().astype(int).tolist()
