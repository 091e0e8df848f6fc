"""The `general` preset: frozen features and a coarse fit, then a trained refiner and generator.

A pair batch holds N pairs as 2N items: every A, then every B. Per-pair flags are boolean (N, 1, 1, 1).
"""

from morphnode_engine.training.general.config import GeneralConfig
from morphnode_engine.training.general.recipe import GeneralRecipe

__all__ = ["GeneralConfig", "GeneralRecipe"]
