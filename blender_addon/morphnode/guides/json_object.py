"""Validating access to the guides file's JSON. The extension does not bundle pydantic."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

Choice = TypeVar("Choice", bound=str)


class SchemaError(Exception):
    """The message is a clause that starts with the value's path, such as `'points 1.a' is missing`."""


class JsonObject(dict[str, Any]):
    """A JSON object whose getters check types and ranges. `path` locates it in the document."""

    def __init__(self, value: Any, path: str, allowed_keys: Sequence[str]) -> None:
        if not isinstance(value, dict):
            raise SchemaError(f"{repr(path) if path else 'the top level'} must be a JSON object")
        super().__init__(value)
        self.path = path
        for key in value:
            if key not in allowed_keys:
                suggestions = get_close_matches(key.lower(), allowed_keys, 1)
                hint = (
                    f"did you mean '{suggestions[0]}'?"
                    if suggestions
                    else f"the keys are {', '.join(allowed_keys)}"
                )
                raise self.make_error(key, f"is unknown ({hint})")

    def __missing__(self, key: str) -> Any:
        raise self.make_error(key, "is missing")

    def make_error(self, key: str, problem: str) -> SchemaError:
        return SchemaError(f"'{self._get_path(key)}' {problem}")

    def get_objects(self, key: str, allowed_keys: Sequence[str]) -> list["JsonObject"]:
        """Return an optional list of objects."""
        items = self._check_list(key, self.get(key, []), min_length=0)
        return [
            JsonObject(item, f"{self._get_path(key)} {number}", allowed_keys)
            for number, item in enumerate(items, 1)
        ]

    def get_bool(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        return self._check_value(key, value, isinstance(value, bool), "true or false")

    def get_int(self, key: str, minimum: int, maximum: int) -> int:
        """Return a required integer."""
        value = self[key]
        is_valid = type(value) is int and minimum <= value <= maximum
        return self._check_value(key, value, is_valid, f"an integer from {minimum} to {maximum}")

    def get_float(self, key: str, minimum: float, maximum: float) -> float:
        """Return an optional number, which defaults to 0."""
        value = self._check_finite(key, self.get(key, 0))
        return self._check_value(key, value, minimum <= value <= maximum, f"from {minimum} to {maximum}")

    def get_choice(self, key: str, choices: Sequence[Choice]) -> Choice:
        """Return a required string that is one of `choices`."""
        return self._check_value(key, self[key], self[key] in choices, f"one of {', '.join(choices)}")

    def get_length(self, key: str, minimum: float, maximum: float) -> list[float]:
        """Return a required number or [x, y], as [x, y]."""
        value = self[key]
        length = self.get_point(key) if isinstance(value, list) else [self._check_finite(key, value)] * 2
        is_valid = minimum <= min(length) and max(length) <= maximum
        self._check_value(key, value, is_valid, f"from {minimum} to {maximum}")
        return length

    def get_point(self, key: str) -> list[float]:
        """Return a required [x, y]."""
        return self._check_point(key, self[key])

    def get_polyline(self, key: str, min_length: int = 2) -> list[list[float]]:
        """Return a required list of at least `min_length` [x, y]."""
        items = self._check_list(key, self[key], min_length)
        return [self._check_point(f"{key} {number}", item) for number, item in enumerate(items, 1)]

    def _check_point(self, key: str, value: Any) -> list[float]:
        self._check_value(key, value, isinstance(value, list) and len(value) == 2, "[x, y]")
        return [self._check_finite(f"{key} {number}", item) for number, item in enumerate(value, 1)]

    def _check_finite(self, key: str, value: Any) -> float:
        # `math.isfinite` would overflow on a huge JSON integer.
        is_valid = type(value) in (int, float) and abs(value) < 1e300
        return float(self._check_value(key, value, is_valid, "a finite number"))

    def _check_list(self, key: str, value: Any, min_length: int) -> list[Any]:
        self._check_value(key, value, isinstance(value, list), "a list")
        return self._check_value(
            key, value, len(value) >= min_length, f"a list of at least {min_length} items"
        )

    def _check_value(self, key: str, value: Any, is_valid: bool, requirement: str) -> Any:
        if not is_valid:
            raise self.make_error(key, f"must be {requirement}, not {value!r:.40}")
        return value

    def _get_path(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key
