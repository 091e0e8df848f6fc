"""Views: randomly framed and degraded crops of photographs, cached with their DINOv2 features and labels.

The backbone costs ten times as much as a training step, so it runs once for each view.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from enum import IntEnum
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from morphnode.core.atomic import atomic_path
from morphnode.core.errors import MorphError
from morphnode.core.sampling import Array, get_pixel_grid, sample_bilinear
from morphnode.model.sessions import to_nhwc
from morphnode.solve.features.image_features import PATCH_SIZE
from morphnode_engine.networks.backbone import Backbone
from morphnode_engine.training.hardware import Hardware
from morphnode_engine.training.recipe import TrainingContext

CACHE_FILE = "views.safetensors"
VIEW_GRID_SIZE = 16  # in patches
VIEW_SIZE = VIEW_GRID_SIZE * PATCH_SIZE
STORED_SIZE = 128  # the side of a cached image, in pixels
POINT_COUNT = 478  # as many as a face has landmarks
CHIN = 152  # the index of that landmark
BACKBONE_BATCH_SIZE = 8


class ViewKind(IntEnum):
    """Which other views a view corresponds to."""

    FACE = 0  # its points are landmarks, which correspond to those of every FACE and PORTRAIT view
    PORTRAIT = 1
    FIRST_WARP = 2  # its points correspond to those of the next view, a SECOND_WARP of the same image
    SECOND_WARP = 3
    FIRST_FRAME = 4  # the next two views are LATER_FRAMEs of the same clip, at equal intervals
    LATER_FRAME = 5


class Label(IntEnum):
    """The channels of a view's label maps, which run from 0 to 1."""

    VISIBILITY = 0  # 0 outside the source's frame
    BACKGROUND = 1  # 1 where the pixel is known to show no subject
    SKIN = 2
    SKIN_WEIGHT = 3  # 0 where SKIN is unknown


@dataclass(frozen=True)
class View:
    """image: (H, W, 4) display image. labels: (H, W, len(Label)). points: (POINT_COUNT, 2), canvas units."""

    kind: ViewKind
    image: Array
    labels: Array
    points: Array


@dataclass(frozen=True)
class ViewSet:
    """N views. Its tensors are compact as stored, and float32 in the result of `select_views`."""

    kinds: Tensor  # (N,)
    images: Tensor  # (N, 4, STORED_SIZE, STORED_SIZE)
    labels: Tensor  # (N, len(Label), STORED_SIZE, STORED_SIZE)
    points: Tensor  # (N, POINT_COUNT, 2)
    features: Tensor  # (N, FEATURE_CHANNELS, VIEW_GRID_SIZE, VIEW_GRID_SIZE)

    def find_indices(self, kind: ViewKind) -> Tensor:
        return (self.kinds == kind).nonzero()[:, 0]

    def select_views(self, indices: Tensor, hardware: Hardware) -> "ViewSet":
        """Return the views at `indices` on the device, with images and labels from 0 to 1."""
        kinds, images, labels, points, features = (
            hardware.to_device(getattr(self, field.name)[indices]) for field in fields(self)
        )
        return ViewSet(kinds, images / 255, labels / 255, points, features.float())


def read_views(path: Path) -> ViewSet:
    try:
        return ViewSet(**load_file(path))
    except (OSError, SafetensorError, TypeError) as error:
        raise MorphError(f"{path} is missing, or is not a cache of training views.") from error


def load_views(context: TrainingContext, max_images: int, seed: int) -> ViewSet:
    """Read the run's cached views of its own images. If there are none, the main process makes them first."""
    path = context.run_directory / CACHE_FILE
    if context.hardware.is_main and not path.exists():
        rng = np.random.default_rng(seed)
        indices = np.sort(rng.permutation(context.dataset.train_indices)[:max_images]).tolist()
        context.report_message(f"Extracting the features of warped views of {len(indices)} images")
        images = (to_nhwc(context.dataset.read_images([index]).numpy())[0] for index in indices)
        views = (view for image in images for view in generate_warped_views(rng, image, make_labels(image)))
        write_views(path, views, context.hardware)
    context.hardware.wait_for_processes()
    return read_views(path)


@torch.no_grad()
def write_views(path: Path, views: Iterable[View], hardware: Hardware) -> None:
    """Run the backbone on `views`, whose side is VIEW_SIZE, and write them as a `ViewSet`."""
    backbone = Backbone().to(hardware.device)
    batches = []
    for batch in batched(views, BACKBONE_BATCH_SIZE, strict=False):
        images = torch.from_numpy(np.stack([view.image for view in batch])).permute(0, 3, 1, 2)
        with hardware.autocast():
            features = backbone(hardware.to_device(images))[0]
        batches.append(
            {
                "kinds": torch.tensor([view.kind for view in batch]),
                "images": torch.stack([_encode_map(view.image) for view in batch]),
                "labels": torch.stack([_encode_map(view.labels) for view in batch]),
                "points": torch.from_numpy(np.stack([view.points for view in batch])).float(),
                "features": features.half().cpu().transpose(1, 2).unflatten(2, (VIEW_GRID_SIZE, -1)),
            }
        )
    with atomic_path(path) as staged_path:
        tensors = {name: torch.cat([batch[name] for batch in batches]).contiguous() for name in batches[0]}
        save_file(tensors, staged_path)


def make_labels(image: Array) -> Array:
    """Return the label maps of an unlabelled (H, W, 4) `image`."""
    labels = np.zeros((*image.shape[:2], len(Label)), np.float32)
    labels[..., Label.VISIBILITY] = 1
    return labels


def resample_view(source: View, positions: Array) -> tuple[Array, Array]:
    """Return the image and the labels of `source` at `positions` (n, n, 2), in its canvas units."""
    pixels = (positions * source.image.shape[1::-1] - 0.5).astype(np.float32)
    step = np.linalg.norm(pixels[-1, -1] - pixels[0, 0]) / np.linalg.norm(positions.shape[:2])
    image = cv2.GaussianBlur(source.image, (0, 0), 0.4 * float(step)) if step > 1.3 else source.image
    image, labels = (
        cv2.remap(maps, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for maps in (image, source.labels)
    )
    is_inside = ((positions > 0) & (positions < 1)).all(axis=-1)
    labels[..., [Label.VISIBILITY, Label.SKIN_WEIGHT]] *= is_inside[..., None]
    return image, labels


def sample_linear_map(rng: np.random.Generator, max_degrees: float, max_aspect: float) -> Array:
    """Return a (2, 2) matrix of determinant 1 for row vectors: a rotation, then a change of aspect."""
    angle = np.radians(rng.triangular(-max_degrees, 0, max_degrees))
    aspect = max_aspect ** (rng.triangular(-1, 0, 1) / 2)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.asarray(rotation * (aspect, 1 / aspect), np.float32)


def degrade_image(rng: np.random.Generator, image: Array, min_resolution: float) -> Array:
    """Randomize the color of `image` (n, n, 4), and often enlarge it from as little as `min_resolution`."""
    alpha = image[..., 3:]
    color = image[..., :3] / np.maximum(alpha, 1e-2)
    gray = color.mean(axis=-1, keepdims=True)
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.7, 1.2)
    color = np.clip(gray + saturation * (color - gray), 0, 1) ** np.exp(rng.uniform(-0.3, 0.35))
    color = np.clip(color * rng.uniform(0.93, 1.07, 3) * rng.uniform(0.75, 1.1), 0, 1)
    image = np.dstack([color * alpha, alpha]).astype(np.float32)
    if rng.random() < 0.35:
        return image
    width, height = (round(len(image) * min_resolution ** rng.random()) for _ in range(2))
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    interpolation = cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR
    return np.clip(cv2.resize(small, image.shape[:2], interpolation=interpolation), 0, 1)


def generate_warped_views(rng: np.random.Generator, image: Array, labels: Array) -> Iterator[View]:
    """Yield two views of an (H, W, 4) `image` under known random warps."""
    grid = get_pixel_grid(VIEW_SIZE)
    source_points = rng.uniform(0.1, 0.9, (POINT_COUNT, 2)).astype(np.float32)
    for kind in (ViewKind.FIRST_WARP, ViewKind.SECOND_WARP):
        matrix = sample_linear_map(rng, 20, 1.4) * rng.uniform(0.75, 1.1)
        center = rng.uniform(0.45, 0.55, 2)
        distortion = sum(
            cv2.resize(
                rng.normal(0, 0.07 / knots, (knots, knots, 2)), grid.shape[:2], None, 0, 0, cv2.INTER_CUBIC
            )
            for knots in (4, 8)
        )
        positions = np.asarray(center + (grid - 0.5) @ matrix + distortion, np.float32)
        points = source_points
        for _ in range(12):  # fixed-point inversion of the warp
            offsets = sample_bilinear(np.asarray(distortion, np.float32), points)
            points = np.asarray(0.5 + (source_points - center - offsets) @ np.linalg.inv(matrix), np.float32)
        warped, warped_labels = resample_view(View(kind, image, labels, source_points), positions)
        yield View(kind, degrade_image(rng, warped, 0.35), warped_labels, points)


def _encode_map(maps: Array) -> Tensor:
    resized = cv2.resize(maps, (STORED_SIZE, STORED_SIZE), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(np.rint(255 * resized).astype(np.uint8)).permute(2, 0, 1)
