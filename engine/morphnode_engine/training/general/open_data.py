"""Labelled views of the openly licensed data that the shipped weights learn from; see docs/model-card.md."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from morphnode.core.sampling import Array, gaussian_blur, get_pixel_grid, lerp
from morphnode_engine.training.config import scale_count
from morphnode_engine.training.general.views import (
    CHIN,
    POINT_COUNT,
    VIEW_GRID_SIZE,
    VIEW_SIZE,
    Label,
    View,
    ViewKind,
    degrade_image,
    generate_warped_views,
    make_labels,
    resample_view,
    sample_linear_map,
)

# Indices into MediaPipe's face mesh.
PUPILS = [468, 473]
CHEEKS = [50, 280, 205, 425, 4, 199]
EYEBROWS = [105, 334]

# FairFace has every skin tone and age, and the portraits do not, so it has more views than they have.
FACE_COUNT = 1300
PORTRAIT_VIEW_COUNT = 900
HELD_OUT_FACE_COUNT = 150
HELD_OUT_PORTRAIT_COUNT = 40
MIN_FACE_PUPIL_DISTANCE = 62  # in pixels. A FairFace crop with less is a profile, whose landmarks are poor.
WARPED_IMAGE_COUNTS = {"clothing/train": 140, "fluent/train": 90}
TRIPLETS_PER_CLIP = 14


def generate_open_views(directory: Path, held_out: bool = False, scale: float = 1) -> Iterator[View]:
    """Yield the training views of the data in `directory`, or else views of the faces that they leave out.

    `scale` multiplies the number of training views of each kind.
    """
    rng = np.random.default_rng(int(held_out))
    backdrop_paths = sorted((directory / "clothing/train").rglob("*.jpg"))

    def sample_backdrop() -> Array:
        if rng.random() < 0.4:
            color = np.r_[np.clip(rng.random() ** 0.5 + rng.normal(0, 0.06, 3), 0, 1), 1]
            return np.full((VIEW_SIZE, VIEW_SIZE, 4), color, np.float32)
        return cv2.resize(_read_image(backdrop_paths[rng.integers(len(backdrop_paths))]), (VIEW_SIZE,) * 2)

    for name, held_out_count, train_count in (
        ("faces", HELD_OUT_FACE_COUNT, FACE_COUNT),
        ("portraits", HELD_OUT_PORTRAIT_COUNT, PORTRAIT_VIEW_COUNT),
    ):
        with np.load(directory / f"{name}_labels.npz") as file:
            names, landmarks, masks = file["names"], file["landmarks"].astype(np.float32), file.get("masks")
        indices = np.arange(len(names))
        if masks is None:
            indices = indices[measure_pupil_distance(landmarks) > MIN_FACE_PUPIL_DISTANCE]
        train_indices = np.resize(indices[held_out_count:], scale_count(train_count, scale, minimum=2))
        for index in indices[:held_out_count] if held_out else train_indices:
            image = _read_image(directory / name / names[index])
            source = _label_person(image, landmarks[index], None if masks is None else masks[index])
            yield _frame_person(rng, source, sample_backdrop())
    if held_out:
        return
    for name, count in WARPED_IMAGE_COUNTS.items():
        paths = sorted(path for path in (directory / name).rglob("*.*"))
        # Adjacent names are of one category, and training also pairs adjacent images.
        for start in np.linspace(0, len(paths) - 2, scale_count(count // 2, scale), dtype=int):
            for image in map(_read_image, paths[start : start + 2]):
                labels = make_labels(image)
                labels[..., Label.SKIN_WEIGHT] = 1  # the clothes are not worn, and an emoji has no real skin
                labels[..., Label.BACKGROUND] = 1 - image[..., 3]
                for view in generate_warped_views(rng, image, labels):
                    yield replace(view, image=view.image + (1 - view.image[..., 3:]) * sample_backdrop())
    for path in sorted((directory / "clips").iterdir()):
        yield from _generate_triplets(rng, path, scale_count(TRIPLETS_PER_CLIP, scale))


def measure_pupil_distance(landmarks: Array) -> Array:
    """Return the distance (...,) between the pupils of `landmarks` (..., POINT_COUNT, 2)."""
    return np.linalg.norm(landmarks[..., PUPILS[0], :] - landmarks[..., PUPILS[1], :], axis=-1)


def _read_image(path: Path) -> Array:
    with Image.open(path) as file:
        image = np.asarray(file.convert("RGBA"), np.float32) / 255
    image[..., :3] *= image[..., 3:]
    return image


def _label_person(image: Array, landmarks: Array, mask: Array | None) -> View:
    """Return a source view, given `landmarks` in pixels and any (n, n) subject `mask`.

    Skin is the whole face, with its eyes and lips, and whatever else has the color of the cheeks.
    """
    height, width = image.shape[:2]
    face = np.zeros((height, width), np.float32)
    cv2.fillConvexPoly(face, cv2.convexHull(np.rint(landmarks).astype(np.int32)), 1)
    log_color = np.log(cv2.GaussianBlur(image[..., :3], (0, 0), 1) + 0.02)
    x, y = np.clip(landmarks[CHEEKS], 0, (width - 1, height - 1)).astype(int).T
    difference = log_color - np.median(log_color[y, x], axis=0)
    brightness = difference.mean(axis=-1)
    chroma = np.linalg.norm(difference - brightness[..., None], axis=-1)
    # A shadow on the neck is darker and more saturated than the cheeks.
    redness = log_color[..., 0] - log_color[..., 2]
    relative_redness = redness / max(np.median(redness[y, x]), 0.1)
    has_skin_color = (
        (relative_redness > 0.55) & (brightness > -1.0) & (chroma < 0.2 - 0.4 * brightness.clip(max=0))
    )
    rows = np.arange(height)[:, None]
    is_certain_skin = (face > 0) & (rows > landmarks[EYEBROWS, 1].min())

    labels = make_labels(image)
    if mask is None:
        skin = is_certain_skin | (has_skin_color & (face > 0))
        labels[..., Label.SKIN_WEIGHT] = skin
    else:
        subject = cv2.resize(mask.astype(np.float32), (width, height))
        # Blond and brown hair have the color of skin, so color decides only in the face and under it.
        is_neck = (rows > landmarks[CHEEKS, 1].mean()) & (
            np.abs(np.arange(width) - landmarks[CHIN, 0]) < 0.45 * np.ptp(landmarks[:, 0])
        )
        is_decided = is_neck | (face > 0)
        skin = is_certain_skin | (has_skin_color & is_decided & (subject > 0.5))
        margin = 0.3 * measure_pupil_distance(landmarks)
        is_near_skin = cv2.distanceTransform(np.uint8(~skin), cv2.DIST_L2, 3) < margin
        labels[..., Label.BACKGROUND] = 1 - subject
        labels[..., Label.SKIN_WEIGHT] = is_decided | ~has_skin_color | ~is_near_skin
    labels[..., Label.SKIN] = cv2.medianBlur(np.uint8(skin), 5)
    kind = ViewKind.FACE if mask is None else ViewKind.PORTRAIT
    return View(kind, image, labels, landmarks / np.float32([width, height]))


def _frame_person(rng: np.random.Generator, source: View, backdrop: Array) -> View:
    """Return a view like the solver's zoomed crop of a face or, less often, like part of a whole image."""
    source_size = np.float32(source.image.shape[1::-1])
    landmarks = source.points * source_size
    is_zoomed = rng.random() < (0.8 if source.kind is ViewKind.FACE else 0.6)
    pupil_patches = rng.uniform(2.8, 5.4) if is_zoomed else rng.uniform(1.3, 3.2)
    scale = pupil_patches / VIEW_GRID_SIZE / measure_pupil_distance(landmarks)
    matrix = scale * sample_linear_map(rng, 32, 1.25 if is_zoomed else 2.2)
    center = rng.normal(0.5, 0.06, 2) - (0, 0 if is_zoomed else 0.08)
    origin = landmarks.mean(axis=0)
    positions = (origin + (get_pixel_grid(VIEW_SIZE) - center) @ np.linalg.inv(matrix)) / source_size
    image, labels = resample_view(source, positions)

    if source.kind is ViewKind.FACE:
        replaced = np.clip(4 * gaussian_blur(1 - labels[..., [Label.VISIBILITY]], 0.015), 0, 1)
        is_replaced = not is_zoomed or rng.random() < 0.7
    else:
        # The portraits are mostly of light skin. Darkening by the label would reveal the label.
        skin_gain = rng.uniform(0.35, 1) ** np.float32([0.85, 1, 1.1, 0]) if rng.random() < 0.35 else 1
        redness = (image[..., :1] - image[..., 2:3]) / (image[..., :1] + 0.02)
        image = lerp(image, image * skin_gain, np.clip(8 * redness, 0, 1))
        replaced = labels[..., [Label.BACKGROUND]]
        is_replaced = rng.random() < 0.5
    if is_replaced:
        image = lerp(image, backdrop, replaced)
        is_backdrop = replaced[..., 0] > 0.99
        labels[is_backdrop] = 1
        labels[..., Label.SKIN] *= ~is_backdrop
    min_resolution = min(1.0, 11 / (pupil_patches * VIEW_SIZE / VIEW_GRID_SIZE))  # pupils 11 px apart
    points = center + (landmarks - origin) @ matrix
    return View(source.kind, degrade_image(rng, image, min_resolution), labels, np.float32(points))


def _generate_triplets(rng: np.random.Generator, path: Path, count: int) -> Iterator[View]:
    """Yield three frames of each of the `count` moments with the most change, cropped around that change."""
    with av.open(path) as container:
        decoded = islice(container.decode(video=0), 0, 900, 2)
        frames = [frame.to_ndarray(width=512, height=288, format="rgba") for frame in decoded]
    starts = np.arange(0, len(frames) - 2, 5)
    changes = [cv2.blur(cv2.absdiff(frames[i], frames[i + 2]).max(axis=-1), (41, 41)) for i in starts]
    for index in np.argsort([change.max() for change in changes])[-count:]:
        y, x = np.unravel_index(changes[index].argmax(), changes[index].shape)
        size = rng.uniform(180, 280) / np.float32([512, 288])
        center = np.clip(np.float32([x / 512, y / 288]), size / 2, 1 - size / 2)
        positions = center + (get_pixel_grid(VIEW_SIZE) - 0.5) * size
        points = np.zeros((POINT_COUNT, 2), np.float32)
        for offset in range(3):
            kind = ViewKind.LATER_FRAME if offset else ViewKind.FIRST_FRAME
            image = frames[starts[index] + offset].astype(np.float32) / 255
            yield View(kind, *resample_view(View(kind, image, make_labels(image), points), positions), points)
