"""What a solve decided and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ..core.sampling import Array
from ..frame.solution import Solution
from .config.strategies import ScoringConfig


class StrategyName(StrEnum):
    """The ways to split a pair into layers. The values appear in JSON."""

    FLAT_GRAPHICS = "flat_graphics"
    WHOLE_IMAGE = "whole_image"
    CUTOUT_COMPONENTS = "cutout_components"
    CUTOUT = "cutout"
    IDENTICAL = "identical"
    DENSE_FLOW = "dense_flow"
    SUBJECTS = "subjects"
    SINGLE_WARP = "single_warp"
    RIGID_WARP = "rigid_warp"
    CLICKED_SUBJECTS = "clicked_subjects"
    PAPER_MODEL = "paper_model"

    @property
    def label(self) -> str:
        """The name for a user interface."""
        return self.replace("_", " ").capitalize()


@dataclass(frozen=True, eq=False)
class CandidateScore:
    """How good one candidate's midpoint is. Lower is better.

    total: a weighted sum of the next three, by which candidates are compared.
    damage: the mean cosine distance of the midpoint's worst patches to their nearest in the inputs.
    residual: how much less similar the patches that it aligns are than their best matches, on average.
    distortion: the mean local distance of its warps from a similarity, from 0 to 1.
    midpoint: the (m, m, 4) display image that was scored.
    damage_map: (P, P), each patch's own distance or, where that is larger, its residual.
    is_turned: whether a layer rotates further than the descriptors can follow.
    """

    total: float
    damage: float
    residual: float
    distortion: float
    midpoint: Array = field(repr=False)
    damage_map: Array = field(repr=False)
    is_turned: bool = False

    def is_good(self, config: ScoringConfig) -> bool:
        """Return whether no further candidate is worth trying.

        No later strategy can turn a subject, and its unturned midpoint would score well without matching.
        """
        return (self.is_turned or self.damage <= config.good_damage) and not self.is_poor(config)

    def is_poor(self, config: ScoringConfig) -> bool:
        return self.damage > config.poor_damage or self.distortion > config.poor_distortion

    def to_dict(self) -> dict[str, float]:
        """Return the scalar fields."""
        return {name: getattr(self, name) for name in ("total", "damage", "residual", "distortion")}


@dataclass(frozen=True)
class SolveDiagnostics:
    """Why a pair got its layers. Every frame of footage has those of its reference frame.

    reason: why `strategy` was used, in a sentence or two.
    rejected: why each other strategy that was considered was not used, in order.
    measurements: the values behind those decisions. `config/` has their thresholds.
    candidates: the score of each strategy that was rendered, in order.
    reference_sample: for footage, the index of the reference frame among the sample frames.
    """

    strategy: StrategyName
    reason: str
    rejected: Mapping[StrategyName, str] = field(default_factory=dict)
    measurements: Mapping[str, float] = field(default_factory=dict)
    candidates: Mapping[StrategyName, CandidateScore] = field(default_factory=dict)
    reference_sample: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values that `json` can write."""
        return {
            "strategy": self.strategy.value,
            "reason": self.reason,
            "rejected": {name.value: reason for name, reason in self.rejected.items()},
            "measurements": dict(self.measurements),
            "candidates": {name.value: score.to_dict() for name, score in self.candidates.items()},
            "reference_sample": self.reference_sample,
        }


@dataclass(frozen=True, eq=False)
class DiagnosedSolution(Solution):
    """What a solve returns. A solution that was loaded or built by hand has no diagnostics."""

    diagnostics: SolveDiagnostics = field(kw_only=True)


def get_diagnostics(solution: Solution) -> SolveDiagnostics | None:
    return solution.diagnostics if isinstance(solution, DiagnosedSolution) else None
