"""The thresholds behind the solver's decisions, one frozen dataclass per stage.

They were tuned by hand, mostly on synthetic shots such as those of `tests/general` and `benchmarks`. Numbers
that shape a filter or a regularizer, and select no branch, stay beside the code that uses them.

Units: lengths are in canvas units, areas are fractions of the canvas, and colors are display-encoded values
from 0 to 1. A mask's quality, from 0 to 1, is the mean of SAM's predicted IoU and its stability score.
"""

from dataclasses import dataclass

from .alignment import AlignmentConfig
from .analysis import GlobalAlignmentConfig, MotionLayerConfig, StaticOverlayConfig
from .blending import BlendingConfig
from .features import SubjectConfig
from .graphics import GraphicsConfig
from .segmentation import InstanceConfig, KnownMatteConfig, MaskConfig
from .strategies import ScoringConfig, StrategyConfig
from .video import KeyframeConfig, ReferenceConfig


@dataclass(frozen=True)
class SolverConfig:
    """Every stage's thresholds. Pass a `dataclasses.replace` of it to `Solver` to try other values."""

    subject: SubjectConfig = SubjectConfig()
    global_alignment: GlobalAlignmentConfig = GlobalAlignmentConfig()
    static_overlay: StaticOverlayConfig = StaticOverlayConfig()
    motion_layers: MotionLayerConfig = MotionLayerConfig()
    known_matte: KnownMatteConfig = KnownMatteConfig()
    mask: MaskConfig = MaskConfig()
    instances: InstanceConfig = InstanceConfig()
    graphics: GraphicsConfig = GraphicsConfig()
    strategy: StrategyConfig = StrategyConfig()
    scoring: ScoringConfig = ScoringConfig()
    alignment: AlignmentConfig = AlignmentConfig()
    blending: BlendingConfig = BlendingConfig()
    keyframe: KeyframeConfig = KeyframeConfig()
    reference: ReferenceConfig = ReferenceConfig()


DEFAULT_CONFIG = SolverConfig()
