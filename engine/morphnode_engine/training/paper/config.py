"""The paper preset's settings."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, Literal, get_args

from pydantic import StrictBool
from pydantic.dataclasses import dataclass

from morphnode.core.errors import MorphError
from morphnode_engine.networks.generator import get_encoder_depth
from morphnode_engine.training.config import STRING_AS_LIST, Config, bounded_field
from morphnode_engine.training.validation import VALIDATION_CONFIG

Ablation = Literal["gan", "local-ps", "global-ps", "reconstruction", "adain", "stn"]
ABLATIONS: tuple[Ablation, ...] = get_args(Ablation)
_ABLATED_LOSSES = {
    "gan": {"adversarial"},
    "local-ps": {"transition"},
    "global-ps": {"endpoint"},
    "reconstruction": {"reconstruction"},
    "adain": set(),
    "stn": {"warp", "identity", "outline", "endpoint"},
}
PUBLISHED_DEFAULTS: dict[str, Any] = {
    "batch_size": 1,
    "learning_rate": 2e-4,
    "frames": 7,
    "width": 64,
    "even_kernels": False,
    "weights": {"transition": 1.0, "outline": 0.0},
}


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class PaperWeights:
    """The weight of each loss."""

    adversarial: float = bounded_field(1.0, 0.0)
    transition: float = bounded_field(5.0, 0.0)
    reconstruction: float = bounded_field(10.0, 0.0)
    warp: float = bounded_field(1.0, 0.0)
    identity: float = bounded_field(1.0, 0.0)
    endpoint: float = bounded_field(1.0, 0.0)
    outline: float = bounded_field(100.0, 0.0)
    """For `compute_silhouette_loss`."""


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class PaperConfig(Config):
    published: StrictBool = False
    """Whether to use the paper's own generator, discriminators and losses, and `PUBLISHED_DEFAULTS`."""
    batch_size: int = bounded_field(2, 1)
    learning_rate: float = bounded_field(1e-3, 0.0)
    frames: int = bounded_field(3, 3)
    width: int = bounded_field(16, 1)
    outline_pairs: int = bounded_field(12, 1)
    even_kernels: StrictBool = True
    """Whether to suppress checkerboard artifacts in the published generator."""
    ablate: Annotated[tuple[Ablation, ...], STRING_AS_LIST] = ()
    weights: PaperWeights = PaperWeights()

    @classmethod
    def get_implied_defaults(cls, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
        return PUBLISHED_DEFAULTS if overrides.get("published") is True else {}

    def __post_init__(self) -> None:
        multiple = max(8, 2 ** get_encoder_depth(self.size))
        if self.size % multiple:
            raise MorphError(f"The size must be a multiple of {multiple}, not {self.size}.")
        if not self.get_loss_weights():
            raise MorphError("These settings disable every loss, so there is nothing to train.")

    def get_loss_weights(self) -> dict[str, float]:
        """Return the weights of the enabled losses. No other loss is computed."""
        disabled = set().union(*(_ABLATED_LOSSES[ablation] for ablation in self.ablate))
        if not self.published:
            disabled.add("reconstruction")  # the blending generator's end frames are exact
        weights = asdict(self.weights)
        return {name: weight for name, weight in weights.items() if weight and name not in disabled}
