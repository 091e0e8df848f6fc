"""Footage against ground truth: tracked guides, and a range's stability and cost.

Usage: python benchmarks/footage.py [guides] [range] [cost] [memory] [--frames N] [--sheets DIRECTORY]
Times are CPU seconds. Run it on one core, since idle threads spin.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from shots import Clip, make_clip_pair
from temporary_cache import use_temporary_cache

import morphnode
from morphnode import GuidePair, Guides, Model, Morph
from morphnode.core.sampling import Array, sample_bilinear

# In the last, the solver segments the cup and the still motorcycle behind it as one subject.
PAIRS = [
    ("face", "gravel", "cat", "lawn"),
    ("man", "wall", "cup", "gravel"),
    ("cup", "workshop", "man", "sky"),
]
# As fractions of a subject's sprite. The outline is relative to its center.
FEATURES = 0.5 + np.random.default_rng(0).uniform(-0.25, 0.25, (20, 2))
OUTLINE = np.array([(0.4 * np.cos(angle), 0.48 * np.sin(angle)) for angle in np.radians(range(0, 360, 4))])

Clips = tuple[Clip, Clip]


def render_pairs(clips: Clips, frames: Iterable[int]) -> Iterator[tuple[Array, Array]]:
    return ((clips[0].render_frame(frame), clips[1].render_frame(frame)) for frame in frames)


def solve_frames(model: Model, clips: Clips, frames: Iterable[int]) -> Iterator[Morph]:
    return model.solve_range((a, b, {}) for a, b in render_pairs(clips, frames))


def compute_guide_errors(clips: Clips, points: Array, frame_count: int) -> Array:
    """Return each tracked guide's distance from its feature in pixels, as (frame_count, 2, P)."""
    anchor_frame = frame_count // 3
    pairs = [
        GuidePair(*(clip.to_frame(point, anchor_frame) for clip in clips), frame=anchor_frame)
        for point in points
    ]
    tracked = morphnode.follow_guides(Guides(pairs), render_pairs(clips, range(frame_count)), frame_count)
    actual = [
        [[pair.get_points(side)[0] for pair in guides.pairs] for side in ("a", "b")] for guides in tracked
    ]
    expected = [[clip.to_frame(points, frame) for clip in clips] for frame in range(frame_count)]
    return np.linalg.norm(np.subtract(actual, expected), axis=-1)


def compute_warp_errors(clips: Clips, tracked: list[Array]) -> Array:
    """Return the drift of `FEATURES` from their correspondences on frame 0, as (frames, P, 2) pixels."""
    correspondences = clips[1].to_subject(tracked[0], 0)
    return np.array(
        [points - clips[1].to_frame(correspondences, frame) for frame, points in enumerate(tracked)]
    )


def compute_edge_offsets(clip: Clip, matte: Array, frame: int) -> Array:
    """Return how far outside the true outline a matte's edge lies, in pixels, along each of 90 rays."""
    rays = clip.to_frame(0.5 + np.linspace(0.9, 1.1, 81)[:, None, None] * OUTLINE, frame)
    coverage = sample_bilinear(np.ascontiguousarray(matte[..., None]), rays / clip.size)[..., 0].mean(axis=0)
    return (coverage - 0.5) * np.linalg.norm(rays[-1] - rays[0], axis=-1)


def report_guides(model: Model, frame_count: int, sheet_directory: Path | None) -> None:
    print("| Guide's largest error, px | inside: median, worst | on the outline: median, worst |")
    print("|---|--:|--:|")
    for names in PAIRS:
        points = np.r_[FEATURES, 0.5 + OUTLINE[::4]]
        errors = compute_guide_errors(make_clip_pair(*names), points, frame_count).max(axis=0)
        groups = np.split(errors, [len(FEATURES)], axis=1)
        print(
            f"| {names[0]}, {names[2]} |",
            *(f"{np.median(group):.1f}, {group.max():.1f} |" for group in groups),
        )


def report_stability(model: Model, frame_count: int, sheet_directory: Path | None) -> None:
    print("| Change per frame, px | warp's error: mean, worst | matte's edge: mean, 99% |\n|---|--:|--:|")
    for names in PAIRS:
        clips = make_clip_pair(*names)
        tracked, edge_offsets, thumbnails = [], [], []
        for frame, morph in enumerate(solve_frames(model, clips, range(frame_count))):
            tracked.append(morph.track(clips[0].to_frame(FEATURES, frame), 1))
            mattes = zip(clips, morph.mattes or (), strict=False)
            edge_offsets.append([compute_edge_offsets(clip, matte, frame) for clip, matte in mattes])
            if sheet_directory and frame % (frame_count // 6 + 1) == 0:
                thumbnails.append(morph.downscale((640, 360)).frame(0.5))
        jitter = np.linalg.norm(np.diff(compute_warp_errors(clips, tracked), axis=0), axis=-1)
        flicker = np.abs(np.diff(edge_offsets, axis=0))
        edge = f"{flicker.mean():.2f}, {np.quantile(flicker, 0.99):.2f}" if flicker.size else "one layer"
        print(f"| {names[0]}, {names[2]} | {jitter.mean():.2f}, {jitter.max():.2f} | {edge} |")
        if sheet_directory:
            sheet = morphnode.contact_sheet([thumbnails[:3], thumbnails[3:]])
            morphnode.write_picture(sheet_directory / f"{names[0]}.png", sheet)


def report_cost(model: Model, frame_count: int, sheet_directory: Path | None) -> None:
    def measure_cpu_seconds(function: Callable[[], object]) -> float:
        start = time.process_time()
        function()
        return time.process_time() - start

    clips = make_clip_pair(*PAIRS[0])
    warm_up_pair, still_pair = render_pairs(clips, (70, 60))
    model.solve(*warm_up_pair)
    still_seconds = measure_cpu_seconds(lambda: model.solve(*still_pair))
    # A list, so that the reference frame is selected among samples, as Blender and the command do.
    shots = [(a, b, {}) for a, b in render_pairs(clips, range(48))]
    range_seconds = measure_cpu_seconds(lambda: all(model.solve_range(shots)))
    ratio = range_seconds / still_seconds
    print(f"48 HD frames solve in {range_seconds:.1f} s: {ratio:.1f} still solves of {still_seconds:.1f} s")


def report_memory(model: Model, frame_count: int, sheet_directory: Path | None) -> None:
    """Solve ten times `frame_count` frames, playing the clips forward and backward."""
    frames = (abs((index + 99) % 198 - 99) for index in range(10 * frame_count))
    clips = make_clip_pair(*PAIRS[0])
    tracemalloc.start()
    allocated = [tracemalloc.get_traced_memory()[0] for _ in solve_frames(model, clips, frames)]
    tracemalloc.stop()
    print(
        "Peak MB in each tenth of the range:", *(part.max() >> 20 for part in np.array_split(allocated, 10))
    )


REPORTS = {
    "guides": report_guides,
    "range": report_stability,
    "cost": report_cost,
    "memory": report_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=list(REPORTS))
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--sheets", type=Path, help="a directory for contact sheets")
    arguments = parser.parse_args()
    model = Model()
    for name in arguments.parts or REPORTS:
        REPORTS[name](model, arguments.frames, arguments.sheets)
        print(flush=True)


if __name__ == "__main__":
    use_temporary_cache()
    main()
