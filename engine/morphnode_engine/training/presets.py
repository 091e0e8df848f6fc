"""The registry of presets."""

from collections.abc import Mapping
from typing import Any

from morphnode.core.errors import MorphError
from morphnode_engine.training.config import Config, merge_settings
from morphnode_engine.training.general import GeneralRecipe
from morphnode_engine.training.paper import PaperRecipe
from morphnode_engine.training.recipe import Recipe
from morphnode_engine.training.validation import InvalidDocumentError, validate_document

PRESETS: dict[str, Any] = {"general": GeneralRecipe, "paper": PaperRecipe}
DEFAULT_PRESET = "general"


def make_config(overrides: Mapping[str, Any]) -> Config:
    """Return the validated config of the preset that `overrides` names, with `overrides` applied."""
    name = overrides.get("preset", DEFAULT_PRESET)
    if not isinstance(name, str) or name not in PRESETS:
        raise MorphError(f"There is no preset '{name}': choose from {', '.join(PRESETS)}.")
    recipe_type = PRESETS[name]
    has_budget = overrides.get("steps") is not None or overrides.get("minutes") is not None
    default_budget = {} if has_budget else {"steps": recipe_type.default_steps}
    settings = merge_settings(recipe_type.config_type.get_implied_defaults(overrides), overrides)
    try:
        return validate_document(recipe_type.config_type, settings | default_budget | {"preset": name})
    except InvalidDocumentError as error:
        raise MorphError(f"The setting {error}.") from None


def make_recipe(config: Config) -> Recipe[Any]:
    return PRESETS[config.preset](config)
