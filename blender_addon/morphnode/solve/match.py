"""The result of the first half of a solve: the layers and their fields, before blending."""

from typing import NamedTuple

from ..core.sampling import Array
from ..frame.fields import TwoWayField
from ..frame.solution import Solution
from ..guides.constraints import Constraints
from .diagnostics import CandidateScore, SolveDiagnostics
from .features.subject import SubjectCues
from .plan import LayerPlan
from .scoring.scorer import MidpointScorer

UNMET_GUIDES_WARNING = (
    "Some guides cross or contradict each other, so the warp is the nearest one that does not fold."
)


class LayerMatch(NamedTuple):
    """`field` and `confidence` are as in `Layer`. `guides` are those that lie on this layer."""

    plan: LayerPlan
    field: TwoWayField
    confidence: Array
    guides: Constraints | None


class ReferenceLayout(NamedTuple):
    """The layers of a shot's reference frame, which every other frame keeps.

    descriptors: that frame's patch descriptors, for A and for B.
    tracked_alphas: for A and for B, each subject's alpha on the frame to solve, if tracking has supplied it.
    """

    plans: list[LayerPlan]
    diagnostics: SolveDiagnostics
    descriptors: tuple[Array, Array]
    tracked_alphas: tuple[list[Array] | None, list[Array] | None] = (None, None)
    warnings: tuple[str, ...] = ()


class ScoredSolution(NamedTuple):
    solution: Solution
    score: CandidateScore


class PairMatch(NamedTuple):
    """`layers` run from back to front. A paper model has no `layout`.

    scorer: None if the score does not describe this pair, as for flat graphics.
    unguided: these layers without guides and with the default blend, if the selection has rendered them.
    """

    cues: tuple[SubjectCues, SubjectCues]
    layers: list[LayerMatch]
    warnings: tuple[str, ...]
    diagnostics: SolveDiagnostics
    layout: ReferenceLayout | None = None
    scorer: MidpointScorer | None = None
    unguided: ScoredSolution | None = None

    @property
    def has_border_detail(self) -> tuple[bool, bool]:
        """For A and for B. A plain or transparent border can be repeated without a visible trace."""
        return self.cues[0].outline is None, self.cues[1].outline is None
