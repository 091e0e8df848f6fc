"""Defects of the midpoint between two photographs, against labels that the solver does not get.

faces:      the error of eyes, nostrils and lips in loosely framed shots, in percent of the pupil distance.
truncation: the outline's error where B's frame cuts off the top of the head, in percent of the true area.
hair:       the pixels of thin detail that stay behind on a plain backdrop after a head has moved away.
neckline:   the percentage of the skin below the chin that is mixed with shirt.
people, full_length, horses:
            mattes with an IoU under 0.85; the anisotropic stretch inside the subject; the percentage of the
            subject that is see-through; and the largest of 16 time steps over the median one.
lines:      the bending of a vehicle's straight edges in percent of their length, and the keypoints' PCK@0.1.

samples.py describes DATA.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from runner import Column, Measure, SampleResult, run_measures
from samples import (
    Image8,
    LabeledImage,
    iter_keypoint_images,
    iter_masked_images,
    iter_pairs,
    to_code_values,
    to_image8,
    to_linear,
)
from subjects import compute_mixed_fraction, compute_see_through, render_coverage

from morphnode import Model, Morph
from morphnode.core.morphology import compute_iou
from morphnode.core.sampling import Array

# Indices among a portrait's 189 landmarks.
PUPILS = [0, 1]
EYES_NOSTRILS_AND_LIPS = [*range(34), *range(61, 71), *range(87, 109)]
CHIN = 129

# Lengths are in pixels, and sizes are (width, height).
SNAPSHOT_SIZE = (960, 540)
# The limits of a snapshot's pupil distance, its roll in degrees, and the x and y between its pupils.
SNAPSHOT_POSE_LIMITS = ((28, -18, 340, 220), (66, 18, 620, 290))

HAIR_PORTRAIT_SIDE = 720
HAIR_TRAVEL = 560
# The upper corners of this size show only backdrop at the midpoint.
HAIR_CORNER_SIZE = (380, 520)
HAIR_MEDIAN_SIDE = 11
MIN_HAIR_CONTRAST = 5

NECKLINE_PORTRAIT_SIDE = 675
NECK_DISTANCE_FROM_CHIN = 40
# The shirts are white, so skin is where red exceeds blue by more than this many code values.
MIN_SKIN_REDNESS = 12

TRUNCATION_ZOOM = 1.5
# The space above A's head as a fraction of the frame, and the fraction of B's subject that is cut off.
HEADROOM_FRACTION = 0.3
TRUNCATED_FRACTION = 0.08
TRUNCATION_TINT = (1, 0.85, 0.7)
BACKGROUND_SIGMA = 25

SUBJECT_SIZES = {"people": (448, 448), "full_length": (400, 600), "horses": (512, 400)}
MIN_MATTE_IOU = 0.85
STRETCH_SPACING = 6
STRETCH_EROSION_SIDE = 15
STEP_COUNT = 16

# As fractions of the longer side of the keypoints' bounding box.
MIN_LINE_LENGTH = 0.15
PCK_THRESHOLD = 0.1


def solve_images(model: Model, a: Image8, b: Image8, **options: object) -> Morph:
    return model.solve(to_linear(a), to_linear(b), **options)


def iter_portrait_pairs(data_directory: Path) -> Iterator[tuple[LabeledImage, LabeledImage]]:
    return iter_pairs(iter_keypoint_images(data_directory / "keypoints/portraits"))


def resize_portrait(portrait: LabeledImage, side: int) -> LabeledImage:
    image = cv2.resize(portrait.image, (side, side), interpolation=cv2.INTER_AREA)
    return LabeledImage(portrait.name, image, portrait.labels * side / len(portrait.image))


def transform_image(
    image: Array, matrix: Array, size: tuple[int, int], flags: int = cv2.INTER_LINEAR
) -> Array:
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def get_pupil_distance(landmarks: Array) -> float:
    return float(np.linalg.norm(np.subtract(*landmarks[PUPILS])))


def make_snapshot(portrait: LabeledImage, rng: np.random.Generator) -> LabeledImage:
    """Return `portrait` in a wide frame, with a random pose."""
    pupil_distance, roll, *position = rng.uniform(*SNAPSHOT_POSE_LIMITS)
    zoom = pupil_distance / get_pupil_distance(portrait.labels)
    center = portrait.labels[PUPILS].mean(axis=0)
    matrix = cv2.getRotationMatrix2D(center.tolist(), roll, zoom)
    matrix[:, 2] += position - center
    antialiased = cv2.GaussianBlur(portrait.image, (0, 0), 0.4 / zoom)
    image = transform_image(antialiased, matrix, SNAPSHOT_SIZE, cv2.INTER_CUBIC)
    return LabeledImage(portrait.name, image, cv2.transform(portrait.labels[None], matrix)[0])


def measure_faces(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    rng = np.random.default_rng(0)
    for pair in iter_portrait_pairs(data_directory):
        a, b = (make_snapshot(portrait, rng) for portrait in pair)
        morph = solve_images(model, a.image, b.image)
        offsets = morph.track(a.labels[EYES_NOSTRILS_AND_LIPS], 1) - b.labels[EYES_NOSTRILS_AND_LIPS]
        error = np.hypot(*offsets.T).mean() / get_pupil_distance(b.labels)
        yield SampleResult(a.name, {"value": 100 * error}, to_image8(morph.frame(0.5)))


def measure_hair(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    corner_width, corner_height = HAIR_CORNER_SIZE
    for pair in iter_portrait_pairs(data_directory):
        a, b = (resize_portrait(portrait, HAIR_PORTRAIT_SIDE) for portrait in pair)
        at_left = cv2.copyMakeBorder(a.image, 0, 0, 0, HAIR_TRAVEL, cv2.BORDER_REPLICATE)
        at_right = cv2.copyMakeBorder(b.image, 0, 0, HAIR_TRAVEL, 0, cv2.BORDER_REPLICATE)
        midpoint = to_image8(solve_images(model, at_left, at_right).frame(0.5))
        luma = cv2.cvtColor(midpoint, cv2.COLOR_RGB2GRAY)
        contrast = cv2.absdiff(luma, cv2.medianBlur(luma, HAIR_MEDIAN_SIDE))[:corner_height]
        corners = np.hstack([contrast[:, :corner_width], contrast[:, -corner_width:]])
        yield SampleResult(a.name, {"value": np.count_nonzero(corners > MIN_HAIR_CONTRAST)}, midpoint)


def find_skin(image: Image8) -> Array:
    is_skin = cv2.subtract(image[..., 0], image[..., 2]) > MIN_SKIN_REDNESS
    return cv2.medianBlur(is_skin.astype(np.uint8), 7).astype(np.float32)


def measure_necklines(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for pair in iter_portrait_pairs(data_directory):
        a, b = (resize_portrait(portrait, NECKLINE_PORTRAIT_SIDE) for portrait in pair)
        morph = solve_images(model, a.image, b.image)
        first_row = int((a.labels[CHIN, 1] + b.labels[CHIN, 1]) / 2) + NECK_DISTANCE_FROM_CHIN
        skin = render_coverage(morph.solution, [find_skin(a.image), find_skin(b.image)])[first_row:]
        yield SampleResult(a.name, {"value": 100 * compute_mixed_fraction(skin)}, to_image8(morph.frame(0.5)))


def compute_truncation_poses(mask: Array) -> tuple[Array, Array]:
    """Return the (2, 3) matrices that give the subject of `mask` headroom in A, and cut its head off in B."""
    height, width = mask.shape
    y, x = np.nonzero(mask)
    cut_position = np.array([x.mean(), y.min() + TRUNCATED_FRACTION * np.ptp(y)])
    pose_a = np.c_[np.eye(2), (0, HEADROOM_FRACTION * height - y.min())]
    pose_b = np.c_[TRUNCATION_ZOOM * np.eye(2), (width / 2, 0) - TRUNCATION_ZOOM * cut_position]
    return pose_a.astype(np.float32), pose_b.astype(np.float32)


def measure_truncation(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    """A and B show the same subject in two colors, before two backgrounds, so the true midpoint is known."""
    size = SUBJECT_SIZES["people"]
    people = iter_masked_images(data_directory / "subjects/people", size)
    whole_heads = [person for person in people if not person.labels[:4].any()]
    for (name, image, mask), (_, backdrop, _) in pairwise(whole_heads + whole_heads[:1]):
        poses = compute_truncation_poses(mask)
        subjects = image, (image * TRUNCATION_TINT).astype(np.uint8)
        backgrounds = backdrop, 255 - backdrop[::-1]
        masks = [transform_image(mask, pose, size) for pose in poses]
        plates = [cv2.GaussianBlur(background, (0, 0), BACKGROUND_SIGMA) for background in backgrounds]
        for plate, subject, pose, posed_mask in zip(plates, subjects, poses, masks, strict=True):
            np.copyto(plate, transform_image(subject, pose, size), where=posed_mask[..., None] > 0.5)
        morph = solve_images(model, *plates)
        expected = transform_image(mask, np.mean(poses, axis=0), size) > 0.5
        is_wrong = expected ^ (render_coverage(morph.solution, masks) > 0.5)
        center_row = int(np.argwhere(expected)[:, 0].mean())
        error = is_wrong[:center_row].sum() / expected[:center_row].sum()
        yield SampleResult(name, {"value": 100 * error}, to_image8(morph.frame(0.5)))


def compute_stretch(morph: Morph, mask: Array) -> float:
    """Return the 95th percentile, inside A's `mask`, of the condition number of the warp's Jacobian."""
    interior = cv2.erode(mask, np.ones((STRETCH_EROSION_SIDE,) * 2, np.uint8))
    rows, columns = np.nonzero(interior[::STRETCH_SPACING, ::STRETCH_SPACING])
    points = STRETCH_SPACING * np.c_[columns, rows]
    offsets = STRETCH_SPACING / 2 * np.eye(2)
    jacobians = np.dstack(
        [morph.track(points + offset, 1) - morph.track(points - offset, 1) for offset in offsets]
    )
    major, minor = np.linalg.svd(jacobians, compute_uv=False).T
    return float(np.percentile(major / np.maximum(minor, 1e-6), 95))


def compute_step_ratio(morph: Morph) -> float:
    frames = (to_code_values(morph.frame(index / STEP_COUNT)[::2, ::2]) for index in range(STEP_COUNT + 1))
    steps = [np.abs(after - before).mean() for before, after in pairwise(frames)]
    return float(max(steps) / np.median(steps))


def measure_subjects(set_name: str, model: Model, data_directory: Path) -> Iterator[SampleResult]:
    directory = data_directory / "subjects" / set_name
    for a, b in iter_pairs(iter_masked_images(directory, SUBJECT_SIZES[set_name])):
        masks = [a.labels, b.labels]
        morph = solve_images(model, a.image, b.image)
        # The mattes are measured even where the solver prefers one warp.
        mattes = morph.mattes or solve_images(model, a.image, b.image, layers=2).mattes
        ious = np.array(list(map(compute_iou, mattes, masks))) if mattes else np.zeros(2)
        values = {
            "failures": 100 * (ious < MIN_MATTE_IOU),
            "stretch": compute_stretch(morph, a.labels),
            "see_through": 100 * compute_see_through(morph.solution, masks),
            "step_ratio": compute_step_ratio(morph),
        }
        yield SampleResult(a.name, values, to_image8(morph.frame(0.5)))


def find_long_lines(vehicle: LabeledImage) -> list[Array]:
    """Return the (2, 2) end points of each long straight edge inside the convex hull of the keypoints."""
    hull = cv2.convexHull(vehicle.labels.astype(np.float32))
    min_length = MIN_LINE_LENGTH * np.ptp(vehicle.labels, axis=0).max()
    segments, *_ = cv2.createLineSegmentDetector().detect(cv2.cvtColor(vehicle.image, cv2.COLOR_RGB2GRAY))
    return [
        ends
        for ends in segments.reshape(-1, 2, 2)
        if np.linalg.norm(ends[1] - ends[0]) > min_length
        and min(cv2.pointPolygonTest(hull, end, False) for end in ends.tolist()) > 0
    ]


def compute_bending(morph: Morph, ends: Array) -> float:
    """Return the largest distance of a line from its chord at time 0.5, as a fraction of the chord."""
    curve = morph.track(np.linspace(*ends, 9), 0.5)
    offsets = curve - curve[0]
    chord_x, chord_y = offsets[-1]
    return float(np.abs(offsets @ (-chord_y, chord_x)).max() / (chord_x**2 + chord_y**2))


def measure_lines(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for class_name in ("car", "motorbike"):
        for a, b in iter_pairs(iter_keypoint_images(data_directory / "keypoints/willow", class_name)):
            morph = solve_images(model, a.image, b.image, fit="stretch")
            offsets = morph.track(a.labels, 1) / morph.size * b.image.shape[1::-1] - b.labels
            is_correct = np.hypot(*offsets.T) < PCK_THRESHOLD * np.ptp(b.labels, axis=0).max()
            values = {
                "bending": [100 * compute_bending(morph, ends) for ends in find_long_lines(a)],
                "pck": 100 * is_correct,
            }
            yield SampleResult(f"{class_name}_{a.name}", values, to_image8(morph.frame(0.5)))


MEAN_AND_WORST = (Column("Mean", "value"), Column("Worst", "value", np.max))
SUBJECT_COLUMNS = (
    Column("Failed mattes, %", "failures"),
    Column("Stretch, median", "stretch", np.median),
    Column("See-through, %", "see_through"),
    Column("Step ratio, worst", "step_ratio", np.max),
)
MEASURES = {
    "faces": Measure(measure_faces, MEAN_AND_WORST),
    "truncation": Measure(measure_truncation, MEAN_AND_WORST),
    "hair": Measure(measure_hair, MEAN_AND_WORST),
    "neckline": Measure(measure_necklines, MEAN_AND_WORST),
    **{name: Measure(partial(measure_subjects, name), SUBJECT_COLUMNS) for name in SUBJECT_SIZES},
    "lines": Measure(measure_lines, (Column("Bending, %", "bending"), Column("PCK@0.1", "pck"))),
}

if __name__ == "__main__":
    run_measures(__doc__, MEASURES)
