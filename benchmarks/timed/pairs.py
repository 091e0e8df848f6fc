"""The input pairs that are timed."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from . import Workload

PAIR_KINDS = PHOTOGRAPHS, SAME_SCENE, TITLE = "Two photographs", "One scene", "A title"


def write_input_pair(workload: Workload, files: list[Path] | None) -> None:
    """Write `files`, or a built-in pair of the workload's kind, at its size.

    An enlarged image gets grain, because it is smoother than a real plate and too easy to compress.
    """
    images = map(Image.open, files) if files else _create_images(workload)
    for seed, (image, path) in enumerate(zip(images, workload.pair, strict=True)):
        pixels = np.asarray(ImageOps.fit(image.convert("RGB"), workload.size))
        if image.width < workload.size[0]:
            pixels = np.clip(pixels + np.random.default_rng(seed).normal(0.5, 2, pixels.shape), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(path, compress_level=1)


def _create_images(workload: Workload) -> Iterable[Image.Image]:
    if workload.pair_kind == TITLE:
        return [_draw_title(text, *workload.size) for text in ("MORPH", "TITLE")]
    is_same_scene = workload.pair_kind == SAME_SCENE
    arrays = data.stereo_motorcycle()[:2] if is_same_scene else (data.chelsea(), data.astronaut())
    return map(Image.fromarray, arrays)


def _draw_title(text: str, width: int, height: int) -> Image.Image:
    image = Image.new("RGB", (width, height), "#203040")
    font = ImageFont.load_default(width * 3 // 16)
    ImageDraw.Draw(image).text((width / 2, height / 2), text, "#f0d060", font, "mm")
    return image
