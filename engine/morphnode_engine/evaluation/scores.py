"""Scoring several methods on the same pairs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from morphnode.core.errors import MorphError
from morphnode.core.sampling import Array
from morphnode_engine.evaluation.distances import compute_fid, compute_kid
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.methods import MorphFactory
from morphnode_engine.evaluation.metrics import MorphLike, compute_endpoint_error, compute_midpoint_metrics

FRAME_COUNT = 7
SHEET_PAIR_COUNT = 6


class Column(NamedTuple):
    """How a table shows one metric."""

    heading: str
    scale: int
    decimals: int
    higher_is_better: bool = False

    @property
    def resolution(self) -> float:
        """The change in the metric that moves the last digit shown by one."""
        return 10**-self.decimals / self.scale

    def format_value(self, value: float, sign: str = "") -> str:
        return f"{value * self.scale:{sign}.{self.decimals}f}"


# By the metric's key in scores.json.
COLUMNS = {
    "fid": Column("FID", 1, 1),
    "kid": Column("KID x1000", 1000, 1),
    "outline_iou": Column("IoU", 1, 3, higher_is_better=True),
    "mismatch": Column("Mismatch", 1, 2),
    "path_length": Column("Path", 1, 2),
    "unevenness": Column("Uneven", 1, 2),
    "end_error": Column("Ends", 1, 2),
    "ghosting": Column("Ghost %", 100, 1),
    "folds": Column("Fold %", 100, 2),
}


@dataclass(frozen=True)
class Evaluation:
    size: int
    pair_count: int
    reference_count: int
    scores: dict[str, dict[str, float]]
    """Method to metric to value."""
    sequences: list[tuple[str, list[Array]]]
    """The sheet's rows: each method's name and frames, for the first `SHEET_PAIR_COUNT` pairs."""


def evaluate_methods(
    make_morphs: MorphFactory, images: Iterable[Array], real_features: Array, extractors: FeatureExtractors
) -> Evaluation:
    """Morph `images` (S, S, 4) 1 and 2, 3 and 4 and so on, and score them against `real_features`."""
    if len(real_features) < 2:
        raise MorphError(
            f"FID and KID need at least two readable real images, and there are {len(real_features)}."
        )
    pair_metrics: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    features: dict[str, list[Array]] = defaultdict(list)
    sequences = []
    pair_count = 0
    iterator = iter(images)
    for a, b in zip(iterator, iterator, strict=False):
        for method, morph in make_morphs(a, b).items():
            frames = [morph.frame(time) for time in np.linspace(0, 1, FRAME_COUNT).tolist()]
            features[method].append(extractors.compute_inception_features(frames[1:-1]))
            for metric, value in _compute_pair_metrics(morph, frames, a, b, extractors).items():
                pair_metrics[method][metric].append(value)
            if pair_count < SHEET_PAIR_COUNT:
                sequences.append((method, frames))
        pair_count += 1
    if not pair_count:
        raise MorphError("Evaluation needs at least two readable images to morph, and there are fewer.")
    scores = {}
    for method, metrics in pair_metrics.items():
        generated_features = np.concatenate(features[method])
        scores[method] = {
            "fid": compute_fid(generated_features, real_features),
            "kid": compute_kid(generated_features, real_features),
            **{metric: float(np.mean(values)) for metric, values in metrics.items()},
        }
    return Evaluation(len(a), pair_count, len(real_features), scores, sequences)


def _compute_pair_metrics(
    morph: MorphLike, frames: list[Array], a: Array, b: Array, extractors: FeatureExtractors
) -> dict[str, float]:
    distances = extractors.compute_step_distances(frames)
    return compute_midpoint_metrics(morph, a) | {
        "path_length": float(distances.sum()),
        "unevenness": float(distances.std() / max(float(distances.mean()), 1e-6)),
        "end_error": compute_endpoint_error(frames[0], frames[-1], a, b),
    }
