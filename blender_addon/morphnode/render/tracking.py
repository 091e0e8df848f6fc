"""Tracks guides through footage, with positions in the pixels of each image."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import MorphError
from ..core.sampling import Array
from ..core.steps import run_steps
from ..guides.tracking import track_guides_in_steps
from ..guides.types import SIDES, Guides
from .plates import Plate, Size


def follow_guides(
    guides: Guides, shots: Iterable[tuple[ArrayLike, ArrayLike]], count: int | None = None
) -> list[Guides]:
    """Return the guides on each frame. `shots` yields each frame's A and B, scene-linear (H, W, 3 or 4).

    `count` is the number of frames, and is required if `shots` has no length.
    """
    if count is None:
        if not isinstance(shots, Sized):
            raise MorphError("count must be the number of frames, because shots has no length.")
        count = len(shots)
    frames = iter(shots)
    if (first_pair := next(frames, None)) is None:
        return []
    sizes = [Plate.from_image(image, name).source_size for image, name in zip(first_pair, "AB", strict=True)]
    expected_shapes = [np.shape(image) for image in first_pair]

    def iter_image_pairs() -> Iterator[tuple[Array, Array]]:
        for index, (a, b) in enumerate(chain([first_pair], frames)):
            if (shapes := [np.shape(a), np.shape(b)]) != expected_shapes:
                raise MorphError(
                    f"Guides cannot be tracked, because A and B have the shapes {shapes} on frame {index},"
                    f" and {expected_shapes} on frame 0."
                )
            yield np.asarray(a), np.asarray(b)

    return track_guides_in_pixels(guides, iter_image_pairs(), count, sizes)


def track_guides_in_pixels(
    guides: Guides, image_pairs: Iterable[tuple[Array, Array]], frame_count: int, sizes: Sequence[Size]
) -> list[Guides]:
    """Run `track_guides_in_steps` on guides in pixels. `sizes` are A's and B's (width, height)."""
    scales = dict(zip(SIDES, np.array(sizes), strict=True))
    normalized = guides.transform_points(lambda side, points: points / scales[side])
    aspect_a, aspect_b = (width / height for width, height in sizes)
    tracked = run_steps(track_guides_in_steps(normalized, image_pairs, frame_count, (aspect_a, aspect_b)))
    return [
        frame_guides.transform_points(lambda side, points: points * scales[side]) for frame_guides in tracked
    ]
