"""Whether training improved the morph: held-out metrics with standard errors, and a summary sentence."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morphnode.core.color import to_display
from morphnode.core.sampling import Array
from morphnode_engine.evaluation.distances import compute_kid
from morphnode_engine.evaluation.extractors import FeatureExtractors
from morphnode_engine.evaluation.methods import MorphFactory
from morphnode_engine.evaluation.metrics import compute_midpoint_metrics
from morphnode_engine.evaluation.scores import COLUMNS, SHEET_PAIR_COUNT
from morphnode_engine.training.discovery import VERDICT_IMAGE_COUNT
from morphnode_engine.training.foreground.labels import is_photograph

TIMES = (0.0, 0.25, 0.5, 0.75, 1.0)
METRICS = ("outline_iou", "mismatch", "ghosting", "folds", "kid")
# These compare silhouettes. In a photograph, the first would compare highlights and the second is always 0.
SILHOUETTE_METRICS = ("outline_iou", "ghosting")
MIN_PAIRS = VERDICT_IMAGE_COUNT
MAX_PAIRS = 16
SIGNIFICANCE_THRESHOLD = 3  # in standard errors

Statistic = Callable[[NDArray[np.intp]], float]
"""Maps the indices of some pairs to one model's metric over those pairs."""


class Change(NamedTuple):
    delta: float
    standard_error: float


@dataclass(frozen=True)
class Verdict:
    pair_count: int
    scores: dict[str, dict[str, float]]
    """Model to metric to value."""
    changes: dict[str, dict[str, Change]]
    """Baseline model to metric to the trained model's change from it. Empty with fewer than `MIN_PAIRS`."""
    sequences: list[tuple[str, list[Array]]]
    """The sheet's rows: each model's name and frames, for the pairs that changed most."""

    def describe_changes(self) -> list[str]:
        """Return one sentence for each baseline."""
        if not self.changes:
            return [f"Too few images are held out for a conclusion: put at least {MIN_PAIRS} in val/."]
        return [_describe_comparison(baseline, changes) for baseline, changes in self.changes.items()]


def select_pairs(indices: Sequence[int]) -> list[tuple[int, int]]:
    """Pair adjacent `indices`. An index is used twice only if there are too few for `MAX_PAIRS` pairs."""
    cyclic_pairs = list(zip(indices, [*indices[1:], *indices[:1]], strict=True))
    return (cyclic_pairs[::2] + cyclic_pairs[1::2])[: MAX_PAIRS if len(indices) > 2 else 1]


def compare_models(
    make_morphs: MorphFactory,
    trained_name: str,
    pairs: Iterable[tuple[Array, Array]],
    real_features: Array,
    extractors: FeatureExtractors,
) -> Verdict:
    """Compare the morph named `trained_name` with each other one, on `pairs` of (S, S, 4) images."""
    pair_metrics: dict[str, list[dict[str, float]]] = defaultdict(list)
    features: dict[str, list[Array]] = defaultdict(list)
    sheet_pairs: list[dict[str, list[Array]]] = []
    photograph_count = 0
    for a, b in pairs:
        photograph_count += sum(is_photograph(to_display(image)) for image in (a, b))
        morphs = make_morphs(a, b)
        frames = {name: [morph.frame(time) for time in TIMES] for name, morph in morphs.items()}
        for name, morph in morphs.items():
            features[name].append(extractors.compute_inception_features(frames[name][1:-1]))
            mismatch = float(extractors.compute_step_distances(morph.warped(0.5))[0])
            pair_metrics[name].append(compute_midpoint_metrics(morph, a) | {"mismatch": mismatch})
        sheet_pairs.append(frames)
        sheet_pairs.sort(key=partial(_compute_frame_difference, trained_name), reverse=True)
        del sheet_pairs[SHEET_PAIR_COUNT:]

    statistics = {
        name: _make_statistics(rows, np.stack(features[name]), real_features)
        for name, rows in pair_metrics.items()
    }
    pair_count = len(pair_metrics[trained_name])
    is_mostly_photographs = photograph_count > pair_count
    metrics = [metric for metric in METRICS if not (is_mostly_photographs and metric in SILHOUETTE_METRICS)]
    scores = {
        name: {metric: by_metric[metric](np.arange(pair_count)) for metric in metrics}
        for name, by_metric in statistics.items()
    }
    changes = {
        name: {
            metric: estimate_change(by_metric[metric], statistics[trained_name][metric], pair_count)
            for metric in metrics
        }
        for name, by_metric in statistics.items()
        if name != trained_name and pair_count >= MIN_PAIRS
    }
    return Verdict(pair_count, scores, changes, [row for frames in sheet_pairs for row in frames.items()])


def estimate_change(before: Statistic, after: Statistic, pair_count: int) -> Change:
    """Return `after - before`, with a jackknife standard error, which works for KID as well as for a mean."""
    indices = np.arange(pair_count)
    subsets = (np.delete(indices, index) for index in indices)
    leave_one_out = [after(subset) - before(subset) for subset in subsets]
    return Change(after(indices) - before(indices), float(np.std(leave_one_out) * np.sqrt(pair_count - 1)))


def _compute_frame_difference(trained_name: str, frames: Mapping[str, list[Array]]) -> float:
    """Return the mean absolute difference from the trained model's frames, summed over the models."""
    return sum(float(np.abs(np.subtract(other, frames[trained_name])).mean()) for other in frames.values())


def _make_statistics(
    rows: list[dict[str, float]], features: Array, real_features: Array
) -> dict[str, Statistic]:
    """Return each metric's statistic, from one model's P metric `rows` and frame `features` (P, K, D)."""

    def compute_mean(metric: str, indices: NDArray[np.intp]) -> float:
        return float(np.mean([rows[index][metric] for index in indices]))

    def compute_subset_kid(indices: NDArray[np.intp]) -> float:
        return compute_kid(np.concatenate(features[indices]), real_features)

    return {"kid": compute_subset_kid, **{metric: partial(compute_mean, metric) for metric in rows[0]}}


def _describe_comparison(baseline: str, changes: Mapping[str, Change]) -> str:
    improved: list[str] = []
    regressed: list[str] = []
    for metric, (delta, standard_error) in changes.items():
        column = COLUMNS[metric]
        if abs(delta) > max(SIGNIFICANCE_THRESHOLD * standard_error, column.resolution):
            (improved if (delta > 0) == column.higher_is_better else regressed).append(column.heading)
    improvements = " and ".join(improved)
    regressions = " and ".join(regressed)
    prefix = f"Against the {baseline} model, the result is"
    if improved and regressed:
        return f"{prefix} mixed: better in {improvements}, but worse in {regressions}."
    if improved:
        return f"{prefix} better in {improvements}, and not clearly worse in any metric."
    if regressed:
        return f"{prefix} no better: it is worse in {regressions}."
    return f"{prefix} no better: nothing changed by {SIGNIFICANCE_THRESHOLD} standard errors."
