"""How often the default crop to 16:9 keeps a head whole, against the centered crop, in percent.

faces: the labeled eyes, eyebrows, nose, lips, ears and jaw of a studio portrait.
people, full_length: the top eighth of the subject's mask.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from runner import Column, Measure, SampleResult, run_measures
from samples import LabeledImage, iter_keypoint_images, read_image, to_image8, to_linear

from morphnode import Model
from morphnode.render.plates import Plate

CANVAS_SIZE = (320, 180)
HEAD_FRACTION = 1 / 8
# The later points are on the hair and the neck, which are too far apart for any crop to keep.
FACE_POINT_COUNT = 134
COLUMNS = [Column("Centered", "centered"), Column("Automatic", "automatic")]


def measure_crops(model: Model, sample: LabeledImage) -> SampleResult:
    """The labels of `sample` are the (P, 2) pixels that the crop must keep."""
    image = to_linear(sample.image)
    plates = {
        "centered": Plate.from_image(image, sample.name, CANVAS_SIZE),
        "automatic": model.create_plate(image, sample.name, CANVAS_SIZE),
    }
    values = {
        name: 100.0 * (np.abs(plate.to_canvas(sample.labels) - 0.5).max() <= 0.5)
        for name, plate in plates.items()
    }
    return SampleResult(
        sample.name, values, np.hstack([to_image8(plate.pixels) for plate in plates.values()])
    )


def iter_face_results(model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for sample in iter_keypoint_images(data_directory / "keypoints" / "portraits"):
        yield measure_crops(model, sample._replace(labels=sample.labels[:FACE_POINT_COUNT]))


def iter_mask_results(subset: str, model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for path in sorted((data_directory / "subjects" / subset).glob("*.jpg")):
        rows, columns = np.nonzero(read_image(path.with_name(f"{path.stem}_mask.png"))[..., 0] > 127)
        is_head = rows <= rows.min() + HEAD_FRACTION * np.ptp(rows)
        points = np.c_[columns, rows][is_head] + 0.5
        yield measure_crops(model, LabeledImage(path.stem, read_image(path), points))


MEASURES = {
    "faces": Measure(iter_face_results, COLUMNS),
    **{subset: Measure(partial(iter_mask_results, subset), COLUMNS) for subset in ("people", "full_length")},
}

if __name__ == "__main__":
    run_measures(__doc__, MEASURES)
