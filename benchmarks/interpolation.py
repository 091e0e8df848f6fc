"""In-betweens of one scene against the real frame, beside OpenCV's DIS optical flow and a dissolve.

middlebury, davis: triplets of frames.
clips:             two frames of each clip that are 6 apart, at two positions.
cuts:              the same at 12 and 24 apart, as in a jump cut.

PSNR is of the midpoint's sRGB code values, in dB. The worst deficit is the most that one sample lies below
optical flow. Blur raises PSNR, so sharpness gives the midpoint's mean absolute Laplacian over optical flow's.
samples.py describes DATA.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from flow_morph import Flow
from runner import Column, Measure, SampleResult, run_measures
from samples import Image8, iter_clips, read_image, to_code_values, to_image8, to_linear

from morphnode import Model
from morphnode.core.sampling import Array

COLUMNS = (
    Column("PSNR: morphnode", "psnr"),
    Column("… optical flow", "flow_psnr"),
    Column("… dissolve", "dissolve_psnr"),
    Column("Worst deficit", "deficit", np.max),
    Column("Sharpness", "sharpness"),
)
# The indices of A's and B's frames in a clip.
SHORT_GAPS = ((10, 16), (30, 36))
LONG_GAPS = ((14, 26), (12, 36))


def compute_psnr(image: Array, expected: Image8) -> float:
    return float(20 * np.log10(255 / np.sqrt(np.square(image - expected).mean())))


def compute_detail(image: Array) -> float:
    return float(np.abs(cv2.Laplacian(image.astype(np.float32), cv2.CV_32F)).mean())


def measure_triplet(model: Model, name: str, a: Image8, expected: Image8, b: Image8) -> SampleResult:
    frame = model.solve(to_linear(a), to_linear(b)).frame(0.5)
    midpoint = to_code_values(frame)
    flow = Flow(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (a, b)))
    flow_midpoint = np.mean(flow.warp_pair(a, b, 0.5, cv2.INTER_CUBIC), axis=0)
    psnr, flow_psnr = compute_psnr(midpoint, expected), compute_psnr(flow_midpoint, expected)
    values = {
        "psnr": psnr,
        "flow_psnr": flow_psnr,
        "dissolve_psnr": compute_psnr(np.mean([a, b], axis=0), expected),
        "deficit": flow_psnr - psnr,
        "sharpness": compute_detail(midpoint) / compute_detail(flow_midpoint),
    }
    return SampleResult(name, values, to_image8(frame))


def measure_triplets(set_name: str, model: Model, data_directory: Path) -> Iterator[SampleResult]:
    for directory in sorted((data_directory / "triplets" / set_name).iterdir()):
        images = {path.stem: read_image(path) for path in directory.iterdir()}
        yield measure_triplet(model, directory.name, images["a"], images["midpoint"], images["b"])


def measure_clips(
    gaps: Sequence[tuple[int, int]], model: Model, data_directory: Path
) -> Iterator[SampleResult]:
    for name, frames in iter_clips(data_directory):
        for first, last in gaps:
            triplet = frames[first], frames[(first + last) // 2], frames[last]
            yield measure_triplet(model, f"{name}_{first}_{last}", *triplet)


MEASURES = {
    "middlebury": Measure(partial(measure_triplets, "middlebury"), COLUMNS),
    "davis": Measure(partial(measure_triplets, "davis"), COLUMNS),
    "clips": Measure(partial(measure_clips, SHORT_GAPS), COLUMNS),
    "cuts": Measure(partial(measure_clips, LONG_GAPS), COLUMNS),
}

if __name__ == "__main__":
    run_measures(__doc__, MEASURES)
