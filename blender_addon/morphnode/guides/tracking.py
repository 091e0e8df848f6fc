"""Tracks guides through footage, forward and backward from the frames on which they were placed or keyed."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ..core.atomic import report_write_errors
from ..core.color import compute_exposure_gain
from ..core.errors import MorphError
from ..core.sampling import Array, resize_image
from ..core.steps import Steps, limit_blas_per_step
from .patch_tracker import PatchTracker, Pyramid, build_pyramid
from .static_background import COMPARISON_FRAME_OFFSETS, compute_motion_evidence
from .types import SIDES, Guides, Key, Side, parse_points

# Tracking runs on proxies with square pixels. Their pixel count is the footage's, clamped to this range.
PROXY_PIXEL_RANGE = (320 * 180, 640 * 360)
# The fraction of the reported progress that is spent on reading frames.
READ_PROGRESS_FRACTION = 0.4


class _Track:
    """The (frame_count, P, 2) `positions` of a click, or of one side of a pair.

    `keyframes` maps frame indices to known (P, 2) positions. With none, the track stays at `points`.
    """

    def __init__(self, points: Array, keyframes: dict[int, Array], frame_count: int) -> None:
        self.keyframes = keyframes
        # Keyed tracks start at zero, because `add_result` accumulates into them.
        self.positions: Array = np.repeat(points[None], frame_count, axis=0) * (not keyframes)
        for frame, keyed_points in keyframes.items():
            self.positions[frame] = keyed_points

    def find_adjacent_keyframes(self, keyframe: int) -> tuple[int, int]:
        """Return the previous and the next keyframe. They default to -1 and to the frame count."""
        return (
            max((frame for frame in self.keyframes if frame < keyframe), default=-1),
            min((frame for frame in self.keyframes if frame > keyframe), default=len(self.positions)),
        )

    def add_result(self, keyframe: int, frame: int, points: Array) -> None:
        """Add `points`, tracked from `keyframe` to `frame`. Two keyframes' results blend by a smoothstep."""
        adjacent = self.find_adjacent_keyframes(keyframe)[frame > keyframe]
        fraction = (frame - keyframe) / (adjacent - keyframe) if adjacent in self.keyframes else 0
        if fraction < 1:
            self.positions[frame] += points * (1 - fraction * fraction * (3 - 2 * fraction))


class _TrackingPass(NamedTuple):
    """One run of the tracker over `frames`, for the `tracks` that have a keyframe on the first of them."""

    frames: range
    tracks: list[_Track]


class _ProxyClip:
    """One side's grayscale proxy frames, in a temporary file. Repeated frames are stored and tracked once."""

    def __init__(self, file: IO[bytes], aspect: float) -> None:
        self._file = file
        self._aspect = aspect
        self._record_indices: list[int] = []  # into the file, for each frame
        self._size = (0, 0)
        self._gain = 1.0
        self._previous_thumbnail: Array = np.empty(0)

    def append(self, image: Array) -> None:
        """Add a scene-linear (H, W, 3 or 4) frame. The first one sets the proxy's size and exposure."""
        stride = 1 + min(image.shape[:2]) // 400
        thumbnail = image[::stride, ::stride]
        if self._record_indices and np.array_equal(thumbnail, self._previous_thumbnail):
            self._record_indices.append(self._record_indices[-1])
            return
        self._previous_thumbnail = thumbnail.copy()
        if not self._record_indices:
            height = (np.clip(image.shape[0] * image.shape[1], *PROXY_PIXEL_RANGE) / self._aspect) ** 0.5
            self._size = max(round(height * self._aspect), 2), max(round(height), 2)
            rgba = np.dstack([thumbnail, np.ones_like(thumbnail[..., 0])])[::2, ::2, :4]
            self._gain = compute_exposure_gain(np.nan_to_num(rgba, posinf=0, neginf=0))
        # Alpha has a weight too, so that a black cutout has an outline.
        weights = np.array([*(self._gain * np.array([0.3, 0.55, 0.15])), 0.02], np.float32)[: image.shape[2]]
        with np.errstate(invalid="ignore", over="ignore"):
            luma = np.nan_to_num(image.reshape(-1, len(weights)) @ weights, copy=False, posinf=0, neginf=0)
        proxy = resize_image(luma.reshape(*image.shape[:2], 1).astype(np.float32), *self._size[::-1])
        with report_write_errors(Path(tempfile.gettempdir())):
            self._file.write(np.sqrt(np.clip(proxy, 0, 4)).astype(np.float16).tobytes())
            self._file.flush()
        self._record_indices.append(self._record_indices[-1] + 1 if self._record_indices else 0)

    def track_points(self, points: Array, frames: range) -> Iterator[Array]:
        """Yield the positions on `frames[1:]` of `points` (P, 2) on `frames[0]`, all in canvas units."""
        tracker = None
        for previous_frame, frame in pairwise(frames):
            if self._record_indices[frame] != self._record_indices[previous_frame]:
                tracker = tracker or self._create_tracker(previous_frame, points)
                points = tracker.track_frame(self._read_pyramid(frame)) / np.array(self._size)
            yield points

    def _read_pyramid(self, frame: int) -> Pyramid:
        width, height = self._size
        record_bytes = np.dtype(np.float16).itemsize * width * height
        self._file.seek(self._record_indices[frame] * record_bytes)
        gray = np.frombuffer(self._file.read(record_bytes), np.float16)
        return build_pyramid(gray.astype(np.float32).reshape(height, width, 1))

    def _create_tracker(self, frame: int, points: Array) -> PatchTracker:
        pyramid = self._read_pyramid(frame)
        last_frame = len(self._record_indices) - 1
        others = {min(max(frame + offset, 0), last_frame) for offset in COMPARISON_FRAME_OFFSETS} - {frame}
        other_images = [self._read_pyramid(other)[0] for other in sorted(others)]
        return PatchTracker(pyramid, compute_motion_evidence(pyramid[0], other_images), points * self._size)


@limit_blas_per_step
def track_guides_in_steps(
    guides: Guides,
    image_pairs: Iterable[tuple[Array, Array]],
    frame_count: int,
    aspect: float | tuple[float, float],
) -> Steps[list[Guides]]:
    """Return the guides on each frame, with `frame` None and no `keys`. Positions are in canvas units.

    `image_pairs` yields each frame's A and B, scene-linear (H, W, 3 or 4). It is iterated once, or not at all
    if no guide is tracked. `aspect` is the width over the height of the canvas, or one each for A and B.
    """
    if frame_count < 1:
        return []
    tracks_by_side = [_create_tracks(guides, side, frame_count) for side in SIDES]
    passes_by_side = [_plan_passes(tracks) for tracks in tracks_by_side]
    aspects = aspect if isinstance(aspect, tuple) else (aspect, aspect)
    with tempfile.TemporaryFile() as file_a, tempfile.TemporaryFile() as file_b:
        clips = _ProxyClip(file_a, aspects[0]), _ProxyClip(file_b, aspects[1])
        read_count = 0
        for read_count, images in enumerate(
            islice(image_pairs, frame_count) if any(passes_by_side) else (), 1
        ):
            for clip, image, passes in zip(clips, images, passes_by_side, strict=True):
                if passes:
                    clip.append(image)
            yield READ_PROGRESS_FRACTION * read_count / frame_count
        if any(passes_by_side) and read_count < frame_count:
            raise MorphError(f"The footage ended after {read_count} of its {frame_count} frames.")
        step_count = sum(len(frames) - 1 for passes in passes_by_side for frames, _ in passes)
        completed_count = 0
        for clip, passes in zip(clips, passes_by_side, strict=True):
            for tracking_pass in passes:
                for _ in _run_pass(clip, tracking_pass):
                    completed_count += 1
                    yield READ_PROGRESS_FRACTION + (1 - READ_PROGRESS_FRACTION) * completed_count / step_count
    yield 1.0
    return [_build_frame_guides(guides, tracks_by_side, frame) for frame in range(frame_count)]


def _create_tracks(guides: Guides, side: Side, frame_count: int) -> list[_Track]:
    """Return a track for `side` of each pair, and then for each click and each edit's anchor on `side`."""
    sources: list[tuple[Array, int | None, Sequence[Key]]]
    sources = [(pair.get_points(side), pair.frame, pair.keys) for pair in guides.pairs]
    sources += [(click.point[None], click.frame, ()) for click in guides.clicks if click.side == side]
    sources += [
        (anchor.points, anchor.frame, ()) for anchor in guides.edits.list_anchors() if anchor.side == side
    ]
    last_frame = frame_count - 1
    tracks = []
    for points, frame, keys in sources:
        side_keys = []
        if frame is not None:
            side_keys = [Key(frame, side, points), *(key for key in keys if key.side == side)]
        # Keys outside the footage are clamped to its ends. The nearest sorts last, and so takes precedence.
        side_keys.sort(key=lambda key: -max(-key.frame, key.frame - last_frame, 0))
        keyframes = {min(max(key.frame, 0), last_frame): parse_points(key.points) for key in side_keys}
        tracks.append(_Track(points, keyframes, frame_count))
    return tracks


def _plan_passes(tracks: list[_Track]) -> list[_TrackingPass]:
    """Return a backward and a forward pass from each keyframe, as far as the adjacent keyframes."""
    passes = []
    for keyframe in sorted({frame for track in tracks for frame in track.keyframes}):
        keyed_tracks = [track for track in tracks if keyframe in track.keyframes]
        earlier, later = zip(
            *(track.find_adjacent_keyframes(keyframe) for track in keyed_tracks), strict=True
        )
        frame_ranges = range(keyframe, min(earlier), -1), range(keyframe, max(later))
        passes += [_TrackingPass(frames, keyed_tracks) for frames in frame_ranges if len(frames) > 1]
    return passes


def _run_pass(clip: _ProxyClip, tracking_pass: _TrackingPass) -> Iterator[None]:
    """Add the results of `tracking_pass` to its tracks, and yield after each frame."""
    frames, tracks = tracking_pass
    keyed_points = [track.keyframes[frames[0]] for track in tracks]
    split_indices = np.cumsum([len(points) for points in keyed_points])[:-1]
    results = clip.track_points(np.concatenate(keyed_points), frames)
    for frame, all_points in zip(frames[1:], results, strict=True):
        for track, points in zip(tracks, np.split(all_points, split_indices), strict=True):
            track.add_result(frames[0], frame, points)
        yield


def _build_frame_guides(guides: Guides, tracks_by_side: list[list[_Track]], frame: int) -> Guides:
    points_a, points_b = (iter([track.positions[frame] for track in tracks]) for tracks in tracks_by_side)
    pairs = [replace(pair, a=next(points_a), b=next(points_b), frame=None, keys=()) for pair in guides.pairs]
    clicks = [
        replace(click, position=next(points_a if click.side == "a" else points_b)[0], frame=None)
        for click in guides.clicks
    ]
    edits = guides.edits.move_anchors(
        next(points_a if anchor.side == "a" else points_b) for anchor in guides.edits.list_anchors()
    )
    return Guides(pairs, clicks, edits=edits.map_frames(lambda _: None))
