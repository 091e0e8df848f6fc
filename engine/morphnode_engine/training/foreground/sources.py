"""The foreground prior's source images. A labelled photograph is an RGBA image whose alpha is its mask.

All masks of photographs are model-labelled: the portraits' come with them, and SAM gives the others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from torch import Tensor

from morphnode.core.errors import MorphError
from morphnode.core.morphology import compute_bounding_box, find_components, get_border_pixels
from morphnode.solve.features.proxy import PROXY_SIZE
from morphnode_engine.networks.segmenter import ImageEncoder, MaskDecoder
from morphnode_engine.training.config import scale_count

PHOTOGRAPHS_PER_GARMENT = 7
GARMENTS = ("dress", "hat", "longsleeve", "outwear", "pants", "shirt", "shoes", "shorts", "skirt")
CLIP_PATH = "clips/one-by-one-person-detection.mp4"
CLIP_FRAME_COUNT = 22
MIN_PREDICTED_IOU = 0.85
MAX_BORDER_FRACTION = 0.2
# In 8-bit code values, from the clip's first frame, which shows the empty scene.
MIN_MOTION_DIFFERENCE = 35
# A fraction of the image. A smaller mask is usually only a part of the subject.
MIN_AREA = 0.06


@dataclass(frozen=True)
class Sources:
    """The paths of the source images. `labelled` is keyed by "portrait", "clip" or a garment."""

    labelled: dict[str, list[Path]]
    emoji: list[Path]
    faces: list[Path]
    plates: list[Path]


def prepare_sources(open_directory: Path, cache_directory: Path, scale: float = 1) -> Sources:
    """Label the photographs of `open_directory` into `cache_directory`, unless that is complete.

    `scale` multiplies the number of photographs of each kind.
    """
    marker = cache_directory / "complete"
    if not marker.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        for index, (kind, image) in enumerate(_label_photographs(open_directory, scale)):
            image.save(cache_directory / f"{kind}-{index:04}.png", compress_level=1)
        marker.touch()
    return Sources(
        {kind: sorted(cache_directory.glob(f"{kind}-*")) for kind in ("portrait", "clip", *GARMENTS)},
        sorted((open_directory / "fluent").rglob("*.webp")),
        sorted((open_directory / "faces").rglob("*.jpg")),
        sorted(cache_directory.glob("plate-*")),
    )


def convert_to_tensor(image: Image.Image) -> Tensor:
    """Return the opaque (1, 4, PROXY_SIZE, PROXY_SIZE) input of a backbone."""
    square = image.convert("RGB").resize((PROXY_SIZE, PROXY_SIZE)).convert("RGBA")
    return torch.from_numpy(np.array(square)).permute(2, 0, 1)[None] / 255


class _MaskLabeller:
    def __init__(self) -> None:
        self._encoder = ImageEncoder()
        self._decoder = MaskDecoder()

    @torch.no_grad()
    def label_image(self, image: Image.Image, prompt: list[list[float]]) -> Image.Image | None:
        """Return `image` with the largest reliable mask for `prompt` (x, y and label), if there is one."""
        logits, ious = self._decoder(*self._encoder(convert_to_tensor(image)), torch.tensor(prompt))
        reliable = [
            mask_logits
            for mask_logits in logits[ious > MIN_PREDICTED_IOU].numpy()
            if get_border_pixels(mask_logits > 0).mean() < MAX_BORDER_FRACTION
            and (mask_logits > 0).mean() > MIN_AREA
        ]
        if not reliable:
            return None
        largest = Image.fromarray(max(reliable, key=lambda mask_logits: (mask_logits > 0).sum()))
        alpha = np.clip(np.array(largest.resize(image.size)) * 128 + 128, 0, 255).astype(np.uint8)
        return Image.merge("RGBA", (*image.split(), Image.fromarray(alpha)))


def _label_photographs(open_directory: Path, scale: float) -> Iterator[tuple[str, Image.Image]]:
    labels = np.load(open_directory / "portraits_labels.npz")
    portraits = list(zip(labels["names"], labels["masks"], strict=True))[::2]
    for name, mask in portraits[: scale_count(len(portraits), scale)]:
        portrait = Image.open(next((open_directory / "portraits").rglob(name))).convert("RGB")
        alpha = Image.fromarray(mask).convert("L").resize(portrait.size)
        portrait.putalpha(alpha.filter(ImageFilter.MinFilter(3)))
        yield "portrait", portrait

    labeller = _MaskLabeller()
    prompt = [[0.5, 0.35, 1], [0.4, 0.5, 1], [0.6, 0.5, 1], [0.02, 0.98, 0], [0.98, 0.02, 0]]
    for garment in GARMENTS:
        paths = sorted((open_directory / "clothing/train" / garment).iterdir())
        results = (labeller.label_image(Image.open(path).convert("RGB"), prompt) for path in paths)
        yield from _select_labelled(garment, results, scale_count(PHOTOGRAPHS_PER_GARMENT, scale))

    with av.open(open_directory / CLIP_PATH) as container:
        stride = max(1, container.streams.video[0].frames // CLIP_FRAME_COUNT)
        decoded = enumerate(container.decode(video=0))
        frames = np.stack([frame.to_ndarray(format="rgb24") for i, frame in decoded if i % stride == 0])
    yield "plate", Image.fromarray(frames[0])
    yield from _select_labelled("clip", _label_frames(frames, labeller), scale_count(len(frames), scale))


def _select_labelled(
    kind: str, results: Iterable[Image.Image | None], attempt_count: int
) -> list[tuple[str, Image.Image]]:
    """Return the images among the first `attempt_count` `results`, or else the first image after those."""
    selected = []
    for result_count, image in enumerate(results, 1):
        if image:
            selected.append((kind, image))
        if selected and result_count >= attempt_count:
            break
    if not selected:
        raise MorphError(f"SAM finds no reliable mask in any image of the kind '{kind}'.")
    return selected


def _label_frames(frames: NDArray[np.uint8], labeller: _MaskLabeller) -> Iterator[Image.Image | None]:
    """Label a square crop of each of `frames` (N, H, W, 3) that differs from the first."""
    is_moving = np.abs(frames - frames[0].astype(np.int16)).max(axis=-1) > MIN_MOTION_DIFFERENCE
    height, width = frames.shape[1:3]
    for frame, motion in zip(frames, is_moving, strict=True):
        components = find_components(motion)
        if not components or components[0].sum() < MIN_AREA * height**2:
            continue
        left = int(np.clip(np.nonzero(components[0])[1].mean() - height / 2, 0, width - height))
        start, end = compute_bounding_box(components[0][:, left : left + height]).tolist()
        crop = Image.fromarray(frame[:, left : left + height])
        yield labeller.label_image(crop, [[*start, 2], [*end, 3]])
