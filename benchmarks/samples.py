"""Reading the benchmarks' real images, which are 8-bit sRGB. They are not part of the repository.

DATA/triplets/SET/NAME/   a, midpoint and b: three frames at equal intervals
DATA/clips/               movies of 48 frames or more, from a fixed camera
DATA/keypoints/SET/       images, and keypoints.json: from each image's path to its list of [x, y]
DATA/subjects/SET/        NAME.jpg and NAME_mask.png
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from morphnode.core.color import linear_to_srgb, srgb_to_linear
from morphnode.core.sampling import Array

Image8 = NDArray[np.uint8]
"""(H, W, 3) sRGB code values."""

T = TypeVar("T")

MAX_IMAGES_PER_CLASS = 32
MAX_SUBJECT_COUNT = 24


class LabeledImage(NamedTuple):
    """`labels` are (P, 2) keypoints in pixels, or an (H, W) mask of 0 and 1."""

    name: str
    image: Image8
    labels: Array


def to_linear(image: Image8) -> Array:
    return srgb_to_linear(image.astype(np.float32) / 255)


def to_code_values(frame: Array) -> Array:
    """Convert an opaque scene-linear (H, W, 4) frame to (H, W, 3) sRGB from 0 to 255, without rounding."""
    return 255 * linear_to_srgb(frame[..., :3].clip(0, 1))


def to_image8(frame: Array) -> Image8:
    return np.rint(to_code_values(frame)).astype(np.uint8)


def read_image(path: Path) -> Image8:
    return np.array(Image.open(path).convert("RGB"))


def iter_clips(data_directory: Path) -> Iterator[tuple[str, list[Image8]]]:
    """Yield each clip's name and frames."""
    for path in sorted((data_directory / "clips").iterdir()):
        with av.open(path) as container:
            yield path.stem, [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def iter_keypoint_images(directory: Path, class_name: str = "") -> Iterator[LabeledImage]:
    """Yield the images whose path in `directory` starts with `class_name`, in sorted order."""
    keypoints = json.loads((directory / "keypoints.json").read_text())
    paths = sorted(path for path in keypoints if path.lower().startswith(class_name))
    for path in paths[:MAX_IMAGES_PER_CLASS]:
        yield LabeledImage(Path(path).stem, read_image(directory / path), np.array(keypoints[path]))


def iter_masked_images(directory: Path, size: tuple[int, int]) -> Iterator[LabeledImage]:
    """Yield the images in `directory`, scaled and cropped to fill `size` (width, height)."""
    for path in sorted(directory.glob("*.jpg"))[:MAX_SUBJECT_COUNT]:
        image = ImageOps.fit(Image.open(path).convert("RGB"), size)
        mask = Image.open(path.with_name(f"{path.stem}_mask.png")).convert("L")
        is_subject = np.array(ImageOps.fit(mask, size, Image.Resampling.NEAREST)) > 127
        yield LabeledImage(path.stem, np.array(image), is_subject.astype(np.float32))


def iter_pairs(items: Iterable[T]) -> Iterator[tuple[T, T]]:
    """Yield the first and second item, the third and fourth, and so on."""
    iterator = iter(items)
    return zip(iterator, iterator, strict=False)
