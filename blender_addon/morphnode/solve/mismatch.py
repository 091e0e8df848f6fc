"""Finding out why a pair morphs badly, for the warnings that say so."""

from collections.abc import Mapping

from ..core.solver_warnings import OPPOSITE_FACING_WARNING
from .analysis.pair import PairAnalysis

NOTHING_IN_COMMON_WARNING = (
    "The match is weak: the images have little in common, so add guides where it matters."
)
UNEQUAL_COUNTS_WARNING = (
    "The images have unequal numbers of subjects, {} in A and {} in B, so one has no counterpart. "
    "Choose the subjects with links, clicks or masks."
)
DAMAGED_WARNING = "Parts of the morph look torn or smeared. Add guides where the confidence is low."


def diagnose_mismatch(
    pair: PairAnalysis, measurements: Mapping[str, float], is_weak: bool, is_poor: bool
) -> tuple[str, ...]:
    """Return the warnings for `pair`, which name a cause where there is one.

    measurements: those that the selection took. `pair` may have more, from later queries.
    is_weak: whether the aligned patches are hardly more similar than random ones.
    is_poor: whether the selected candidate's midpoint is visibly damaged.
    """
    if is_weak:
        return (NOTHING_IN_COMMON_WARNING,)
    warnings = []
    if pair.measure_handedness() < pair.config.scoring.max_mirrored_handedness:
        warnings.append(OPPOSITE_FACING_WARNING)
    count_a, count_b = (round(measurements.get(f"subject_count_{side}", 0)) for side in "ab")
    settings = pair.settings
    are_subjects_chosen = (
        settings.clicks or settings.edits.links or settings.edits.strategy or settings.has_mask
    )
    if count_a and count_b and count_a != count_b and not are_subjects_chosen:
        warnings.append(UNEQUAL_COUNTS_WARNING.format(count_a, count_b))
    if is_poor and not warnings:
        warnings.append(DAMAGED_WARNING)
    return tuple(warnings)
