"""The settings that every preset shares. Field names are keys in TOML configs and in `run.json`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BeforeValidator, Field
from pydantic.dataclasses import dataclass

from morphnode.core.errors import MorphError
from morphnode_engine.training.validation import VALIDATION_CONFIG

T = TypeVar("T")
# Lets a list setting be given as a single string.
STRING_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def bounded_field(default: T, minimum: float, maximum: float | None = None) -> T:
    """Declare a numeric setting with an inclusive range."""
    return Field(default, ge=minimum, le=maximum, strict=True)


@dataclass(frozen=True, config=VALIDATION_CONFIG)
class Config:
    """A preset subclasses this to change defaults and add settings. A nested dataclass is a TOML table."""

    preset: str = ""
    size: int = bounded_field(192, 24, 512)
    axes: int = bounded_field(2, 1, 2)
    batch_size: int = bounded_field(1, 1)
    seed: int = bounded_field(0, 0, 2**32 - 1)
    steps: int | None = bounded_field(None, 1)
    minutes: float | None = bounded_field(None, 1e-6)
    learning_rate: float = bounded_field(2e-4, 0.0)
    average_decay: float = bounded_field(0.999, 0.0, 1.0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    log_every: int = bounded_field(10, 1)
    checkpoint_seconds: float = bounded_field(60.0, 0.0)
    preview_seconds: float = bounded_field(300.0, 0.0)

    @classmethod
    def get_implied_defaults(cls, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the defaults that change because of a setting in `overrides`."""
        return {}


def scale_count(count: int, scale: float, minimum: int = 1) -> int:
    """Return `count * scale`, rounded, and at least `minimum`."""
    return max(minimum, round(count * scale))


def merge_settings(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` updated by `overrides`. Tables are merged key by key."""
    merged = dict(settings)
    for key, value in overrides.items():
        are_tables = isinstance(value, dict) and isinstance(settings.get(key), dict)
        merged[key] = settings[key] | value if are_tables else value
    return merged


def read_overrides(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MorphError(f"Cannot read the config {path}: {error.strerror}.") from error
    except ValueError as error:
        raise MorphError(f"The config {path} is not valid UTF-8 TOML: {error}.") from error
