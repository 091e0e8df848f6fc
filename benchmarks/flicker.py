"""The temporal stability of a morph between two real clips that both play, over 10 frames.

jump_cut:  each clip, and the same clip 20 frames later.
two_clips: each clip, and the next one.

Every frame is rendered at time 0.5, so the morph's own progress does not count. Flicker is the mean absolute
second difference over time of the frames, in sRGB code values, after a blur of 1 px that suppresses grain.
Most of it is the clips' own motion, so the excess counts only what exceeds both clips' largest value within
8 px, and is 0 for a dissolve. Jitter is the second difference of the warp: of the positions of a grid of A's
points, in pixels.
samples.py describes DATA.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from runner import Column, Measure, SampleResult, run_measures
from samples import Image8, iter_clips, iter_pairs, to_image8, to_linear

from morphnode import Model
from morphnode.core.sampling import Array

COLUMNS = (
    Column("Flicker", "flicker"),
    Column("… worst frame", "flicker", np.max),
    Column("Excess x100", "excess"),
    Column("… worst frame", "excess", np.max),
    Column("Jitter, px", "jitter"),
    Column("… worst frame", "jitter", np.max),
)
FRAME_COUNT = 10
FIRST_FRAME = 12
JUMP_LENGTH = 20
GRAIN_SIGMA = 1.0
NEIGHBORHOOD = np.ones((17, 17), np.uint8)
GRID_SPACING = 16


def compute_flicker(frames: Sequence[Image8]) -> Array:
    """Return the (N - 2, H, W) flicker of N `frames`."""
    blurred = [cv2.GaussianBlur(frame.astype(np.float32), (0, 0), GRAIN_SIGMA) for frame in frames]
    return np.abs(np.diff(blurred, n=2, axis=0)).mean(axis=-1)


def compare_flicker(*clips: Sequence[Image8]) -> dict[str, Array]:
    """Return the flicker and its excess for each inner frame. `clips` are the morph, A and B."""
    flicker, *source_flickers = map(compute_flicker, clips)
    explained = [cv2.dilate(image, NEIGHBORHOOD) for image in np.maximum(*source_flickers)]
    excess = np.maximum(flicker - explained, 0)
    return {"flicker": flicker.mean(axis=(1, 2)), "excess": 100 * excess.mean(axis=(1, 2))}


def measure_shot(model: Model, name: str, clip_a: list[Image8], clip_b: list[Image8]) -> SampleResult:
    """Morph the two clips from `FIRST_FRAME` on. The result's image holds every frame, in two rows."""
    clip_a, clip_b = (clip[FIRST_FRAME : FIRST_FRAME + FRAME_COUNT] for clip in (clip_a, clip_b))
    height, width = clip_a[0].shape[:2]
    grid = np.mgrid[0.5:width:GRID_SPACING, 0.5:height:GRID_SPACING].reshape(2, -1).T
    shots = [(to_linear(a), to_linear(b), {}) for a, b in zip(clip_a, clip_b, strict=True)]
    frames, positions = [], []
    for morph in model.solve_range(shots):
        frames.append(to_image8(morph.frame(0.5)))
        positions.append(morph.track(grid, 0.5))
    jitter = np.linalg.norm(np.diff(positions, n=2, axis=0), axis=-1).mean(axis=1)
    values = compare_flicker(frames, clip_a, clip_b) | {"jitter": jitter}
    sheet = np.vstack([np.hstack(row) for row in np.split(np.array(frames), 2)])
    return SampleResult(name, values, sheet)


def measure_jump_cuts(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for name, frames in iter_clips(data_directory):
        yield measure_shot(model, name, frames, frames[JUMP_LENGTH:])


def measure_clip_pairs(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for (name_a, clip_a), (name_b, clip_b) in iter_pairs(iter_clips(data_directory)):
        yield measure_shot(model, f"{name_a}_{name_b}", clip_a, clip_b)


MEASURES = {
    "jump_cut": Measure(measure_jump_cuts, COLUMNS),
    "two_clips": Measure(measure_clip_pairs, COLUMNS),
}

if __name__ == "__main__":
    run_measures(__doc__, MEASURES)
