"""The general model beside its rivals on public data: keypoints, outlines, subjects, folds and KID.

Usage: python benchmarks/quality.py DATA [--model FILE] [--methods NAME,...] [--sheet FILE]
                                         [--guides | --subjects]
docs/model-card.md describes DATA and the measures.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from rivals import RIVALS
from subjects import measure_subjects
from temporary_cache import use_temporary_cache

from morphnode import Model, Morph
from morphnode.core.sampling import Array, resize_image
from morphnode.frame.solution import Solution
from morphnode.media import contact_sheet, read_picture, write_picture
from morphnode_engine.evaluation.distances import compute_kid
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.metrics import (
    MorphLike,
    compute_fold_fraction,
    compute_ghost_fraction,
    compute_midpoint_iou,
)

KEYPOINT_SIZE = 448
KID_REFERENCE_COUNT = 500
Method = Callable[[Array, Array], MorphLike]


class WithoutGenerator:
    def __init__(self, morph: Morph) -> None:
        self.morph = morph
        self.warped = morph.warped
        self.track = morph.track

    def frame(self, time: float) -> Array:
        return self.morph.frame(time, generator=0)


def iter_keypoint_pairs(directory: Path) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
    """Yield adjacent files of a class: both as squares, A's points on its square, B's points and scale."""
    labels = json.loads((directory / "keypoints.json").read_text())
    for names in pairwise(sorted(labels)):
        if Path(names[0]).parent == Path(names[1]).parent:
            a, b = (read_picture(directory / name).pixels for name in names)
            scale_a, scale_b = (np.array(image.shape[1::-1]) / KEYPOINT_SIZE for image in (a, b))
            squares = resize_image(a, KEYPOINT_SIZE), resize_image(b, KEYPOINT_SIZE)
            yield *squares, np.array(labels[names[0]]) / scale_a, np.array(labels[names[1]]), scale_b


def iter_image_pairs(directory: Path) -> Iterator[tuple[Array, Array]]:
    paths = sorted(directory.iterdir())
    for a, b in zip(paths[::2], paths[1::2], strict=True):
        yield read_picture(a).pixels, read_picture(b).pixels


def compute_worst_layer_folds(morph: MorphLike) -> float:
    """Return the worst layer's fold fraction. One layer occluding another is no fold."""
    morph = morph.morph if isinstance(morph, WithoutGenerator) else morph
    image = morph.frame(0)
    if not isinstance(morph, Morph):
        return compute_fold_fraction(morph, image.shape[1::-1])
    layer_solutions = (Solution.from_field(layer.field, layer.halfway) for layer in morph.solution.layers)
    return max(
        compute_fold_fraction(Morph(solution, image, image), morph.size) for solution in layer_solutions
    )


def measure_keypoints(method: Method, directory: Path) -> tuple[Array, float]:
    """Return each point's error over the longer side of B's bounding box, and the mean fold fraction."""
    errors, fold_fractions = [], []
    for a, b, points, true_points, scale in iter_keypoint_pairs(directory):
        morph = method(a, b)
        errors.append(
            np.linalg.norm(morph.track(points, 1.0) * scale - true_points, axis=1)
            / np.ptp(true_points, axis=0).max()
        )
        fold_fractions.append(compute_worst_layer_folds(morph))
    return np.concatenate(errors), float(np.mean(fold_fractions))


@cache
def compute_reference_features(directory: Path) -> Array:
    return FeatureExtractors().compute_inception_features(
        read_picture(path).pixels for path in sorted(directory.iterdir())[:KID_REFERENCE_COUNT]
    )


def score_method(method: Method, data: Path) -> dict[str, str]:
    willow, willow_folds = measure_keypoints(method, data / "keypoints/willow")
    faces, face_folds = measure_keypoints(method, data / "keypoints/faces")
    fluent, shoes = (
        [method(*pair) for pair in iter_image_pairs(data / name / "val")]
        for name in ("open/fluent", "families/shoes")
    )
    outline_folds = [
        np.mean([compute_worst_layer_folds(morph) for morph in morphs]) for morphs in (fluent, shoes)
    ]
    midpoint_features = FeatureExtractors().compute_inception_features(morph.frame(0.5) for morph in shoes)
    kid = compute_kid(midpoint_features, compute_reference_features(data / "families/shoes/train"))
    return {
        "willow PCK@0.1": f"{100 * (willow < 0.1).mean():.1f}",
        "faces error": f"{faces.mean():.2%}",
        "fluent IoU": f"{np.mean([compute_midpoint_iou(morph) for morph in fluent]):.3f}",
        "shoes IoU": f"{np.mean([compute_midpoint_iou(morph) for morph in shoes]):.3f}",
        "fluent ghosting": f"{np.mean([compute_ghost_fraction(morph) for morph in fluent]):.1%}",
        "folds, worst set": f"{max(willow_folds, face_folds, *outline_folds):.2%}",
        "shoes KID x1000": f"{1000 * kid:.1f}",
    }


def measure_guides(model: Model, directory: Path) -> str:
    """Use every other labeled point as a guide, and measure the error at the remaining points."""
    is_met, errors_without, errors_with = [], [], []
    for a, b, points, true_points, scale in iter_keypoint_pairs(directory):
        expected = true_points / scale
        guides = np.stack([points, expected], axis=1)[::2]
        unguided_errors, guided_errors = (
            np.linalg.norm(model.solve(a, b, guides=given_guides).track(points, 1.0) - expected, axis=1)
            for given_guides in (None, guides)
        )
        is_met += list(guided_errors[::2] < 2)
        errors_without += list(unguided_errors[1::2])
        errors_with += list(guided_errors[1::2])
    return (
        f"Guides met within 2 px: {np.mean(is_met):.1%}. "
        f"Mean error of the other points: {np.mean(errors_without):.1f} px without, "
        f"{np.mean(errors_with):.1f} px with."
    )


def build_methods(model: Model) -> dict[str, Method]:
    solutions = {}

    def solve(a: Array, b: Array) -> Morph:
        key = hash(a.tobytes()), hash(b.tobytes())
        if key not in solutions:
            solutions[key] = model.solve(a, b).solution
        return Morph(solutions[key], a, b)

    return {"morphnode": solve, "generator off": lambda a, b: WithoutGenerator(solve(a, b)), **RIVALS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--methods", help="comma-separated; all by default")
    parser.add_argument("--sheet", type=Path, help="also draw DATA/pairs at five times each")
    parser.add_argument("--guides", action="store_true", help="measure only how guides are met")
    parser.add_argument("--subjects", action="store_true", help="measure only DATA/subjects")
    arguments = parser.parse_args()
    model = Model(arguments.model)
    if arguments.guides:
        print(measure_guides(model, arguments.data / "keypoints/willow"))
        return
    print(measure_subjects(model, arguments.data / "subjects"), end="\n\n", flush=True)
    if arguments.subjects:
        return
    methods = build_methods(model)
    if arguments.sheet:
        morphs = [methods["morphnode"](*pair) for pair in iter_image_pairs(arguments.data / "pairs")]
        write_picture(arguments.sheet, contact_sheet([[m.frame(t / 4) for t in range(5)] for m in morphs]))
    for index, name in enumerate(arguments.methods.split(",") if arguments.methods else methods):
        row = score_method(methods[name], arguments.data)
        if index == 0:
            print("| |", " | ".join(row), "|\n|" + "---|" * (len(row) + 1))
        print(f"| {name} |", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    use_temporary_cache()
    main()
