"""Lossless serialization of the solver's inputs and results: a line of JSON, and then `.npy` arrays.

Nothing is pickled, and only the classes in `_RESULT_TYPES` are constructed.
"""

import io
import json
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.placement import Placement
from ..frame.solution import Layer, LayerRole, MatteMode, Solution
from ..solve.cropping.subject_boxes import SubjectBoxes

_RESULT_TYPES: dict[str, Any] = {
    result_type.__name__: result_type
    for result_type in (Solution, Layer, LayerRole, MatteMode, Placement, SubjectBoxes)
}


def serialize_value(value: object) -> bytes:
    """Return the bytes of nested dataclasses, sequences, enums, arrays and scalars, with their types."""
    arrays: list[NDArray[Any]] = []

    def encode_item(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            arrays.append(np.asarray(item, order="C"))
            return ["ndarray" if isinstance(item, np.ndarray) else "scalar"]
        if isinstance(item, Enum):
            return [type(item).__name__, item.value]
        if is_dataclass(item):
            return [type(item).__name__, {f.name: encode_item(getattr(item, f.name)) for f in fields(item)}]
        if isinstance(item, tuple | list):
            return [type(item).__name__, *map(encode_item, item)]
        if item is None or isinstance(item, str | int | float):
            return item
        raise TypeError(f"A value of type {type(item).__name__} cannot be serialized.")

    stream = io.BytesIO()
    stream.write(json.dumps(encode_item(value)).encode() + b"\n")
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def deserialize_value(data: bytes) -> Any:
    """Invert `serialize_value`. Arrays are C-contiguous and writable."""
    stream = io.BytesIO(data)

    def decode_item(item: Any) -> Any:
        match item:
            case ["ndarray"]:
                return np.load(stream, allow_pickle=False)
            case ["scalar"]:
                return np.load(stream, allow_pickle=False)[()]
            case ["tuple", *items]:
                return tuple(map(decode_item, items))
            case ["list", *items]:
                return list(map(decode_item, items))
            case [type_name, dict(values)]:
                return _RESULT_TYPES[type_name](**{name: decode_item(values[name]) for name in values})
            case [type_name, *items]:
                return _RESULT_TYPES[type_name](*map(decode_item, items))
        return item

    return decode_item(json.loads(stream.readline()))
