"""The `paper` preset: Fish et al., "Image Morphing with Perceptual Constraints and STN Alignment" (2020)."""

from morphnode_engine.training.paper.config import ABLATIONS, PaperConfig
from morphnode_engine.training.paper.recipe import PaperRecipe

__all__ = ["ABLATIONS", "PaperConfig", "PaperRecipe"]
