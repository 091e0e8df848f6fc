"""The general preset's settings."""

from typing import Annotated, Literal

from pydantic.dataclasses import dataclass

from morphnode.core.errors import MorphError
from morphnode_engine.training.config import STRING_AS_LIST, Config, bounded_field
from morphnode_engine.training.foreground.fine_tuning import MIN_TRAIN_IMAGE_COUNT
from morphnode_engine.training.validation import VALIDATION_CONFIG

NetworkName = Literal["refiner", "matcher", "generator"]


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class GeneralWeights:
    """The weight of each loss. The field names are keys in configs, in `run.json` and in the log."""

    # The refiner's losses, in warp_losses.py.
    known_field: float = bounded_field(1.0, 0.0)  # endpoint error on synthetic pairs
    outline: float = bounded_field(4.0, 0.0)  # silhouette overlap
    warp: float = bounded_field(1.0, 0.0)  # VGG distance between the halfway images
    anchor: float = bounded_field(1.0, 0.0)  # distance from the coarse fit
    bending: float = bounded_field(2.0, 0.0)  # second differences
    squeeze: float = bounded_field(10.0, 0.0)  # foldover barrier
    # The matcher's losses, in matcher_losses.py.
    known_points: float = bounded_field(1.0, 0.0)  # transfer error of landmarks and of known warps
    estimated_points: float = bounded_field(0.5, 0.0)  # transfer error of the backbone's matches
    middle_frame: float = bounded_field(20.0, 0.0)  # L1 error against a clip's true frame
    regions: float = bounded_field(5.0, 0.0)  # overlap of two portraits' skin and silhouettes
    smoothness: float = bounded_field(0.3, 0.0)  # second differences
    confidence: float = bounded_field(1.0, 0.0)  # cross-entropy of the confidence
    distillation: float = bounded_field(4.0, 0.0)  # distance from the shipped matcher
    # The generator's losses, in mix_losses.py and recipe.py.
    growth: float = bounded_field(1.0, 0.0)  # blend weight against the target wipe front
    solid: float = bounded_field(1.0, 0.0)  # L1 error on unmatched parts
    contrast: float = bounded_field(100.0, 0.0)  # loss of local contrast
    colour: float = bounded_field(5.0, 0.0)  # low-frequency color error
    halo: float = bounded_field(20.0, 0.0)  # L1 error in flat regions
    calm: float = bounded_field(1.0, 0.0)  # regularization of the blend weight
    restore: float = bounded_field(5.0, 0.0)  # reconstruction from two degraded copies
    adversarial: float = bounded_field(0.1, 0.0)
    transition: float = bounded_field(0.1, 0.0)
    endpoint: float = bounded_field(0.2, 0.0)


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class GeneralConfig(Config):
    size: int = bounded_field(256, 64, 512)
    """The side of the refiner's images, in pixels. The field and the generator work at half of it."""
    batch_size: int = bounded_field(2, 1)
    learning_rate: float = bounded_field(4e-4, 0.0)
    start: str = "shipped"
    """The initial weights: `shipped`, `nothing`, or the path of a weights file."""
    parts: Annotated[tuple[NetworkName, ...], STRING_AS_LIST] = ("refiner", "matcher")
    matched_pictures: int = bounded_field(100, 2)
    """How many images get features and coarse fits before the first step."""
    foreground_images: int = bounded_field(40, 0)
    """How many images fine-tune the foreground prior before the first step. 0 leaves it unchanged."""
    views: str = ""
    """The path of a cache of labelled views. By default, the run makes unlabelled views of its images."""
    variety: float = bounded_field(0.0, 0.0, 1.0)
    """The probability that a pair is augmented with new colors, textures and backgrounds."""
    weights: GeneralWeights = GeneralWeights()

    def __post_init__(self) -> None:
        if self.size % 64:
            raise MorphError(f"The size must be a multiple of 64, not {self.size}.")
        if 0 < self.foreground_images < MIN_TRAIN_IMAGE_COUNT:
            raise MorphError(
                f"The setting 'foreground_images' must be 0 or at least {MIN_TRAIN_IMAGE_COUNT},"
                f" not {self.foreground_images}."
            )
        if not self.parts:
            raise MorphError("The setting 'parts' must name at least one of refiner, matcher and generator.")
