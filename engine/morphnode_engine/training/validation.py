"""Validating a user's document against dataclasses with pydantic, and describing one error in a phrase."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

Document = TypeVar("Document")

VALIDATION_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
# By error type, where pydantic's own message is about Python rather than TOML.
_MESSAGES = {
    "dataclass_type": "must be a table of keys and values",
    "missing": "is missing",
    "tuple_type": "must be a list",
}


class InvalidDocumentError(Exception):
    """Its message starts with the key's path, as in `'weights.warp' must be a finite number`."""


def validate_document(schema: type[Document], document: Any) -> Document:
    """Return `document` as an instance of the dataclass `schema`, or raise `InvalidDocumentError`."""
    try:
        return TypeAdapter(schema).validate_python(document)
    except ValidationError as error:
        # A misspelled key also causes a missing one, so prefer any other error.
        details = min(error.errors(), key=lambda details: details["type"] == "missing")
        raise InvalidDocumentError(_describe_error(schema, details)) from None


def _describe_error(schema: Any, details: Mapping[str, Any]) -> str:
    segments = (f" {key + 1}" if isinstance(key, int) else f".{key}" for key in details["loc"])
    key_path = f"'{''.join(segments)[1:]}'" if details["loc"] else "the top level"
    if details["type"] == "unexpected_keyword_argument":
        *parent_keys, name = details["loc"]
        for key in parent_keys:
            schema = get_args(schema)[0] if isinstance(key, int) else get_type_hints(schema)[key]
        valid_keys = list(get_type_hints(schema))
        suggestions = get_close_matches(name.lower(), valid_keys, 1)
        hint = f"did you mean '{suggestions[0]}'?" if suggestions else f"there are {', '.join(valid_keys)}"
        return f"{key_path} is unknown ({hint})"
    if details["type"] in _MESSAGES:
        return f"{key_path} {_MESSAGES[details['type']]}"
    constraint = details["msg"].partition(" should ")[2].partition(" after validation")[0]
    return f"{key_path} must {constraint}, not {details['input']!r:.40}"
