"""Encoding a solution as named RGBA maps and JSON flags, and decoding it.

A map is (H, W, 4) with the bottom row first, as Blender's images are. Map names and JSON keys are stored
strings, and so differ from the attributes that they hold.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.placement import Placement
from ...core.sampling import Array
from ...frame.fields import TwoWayField
from ...frame.solution import TIME_SLICES, Layer, LayerRole, MatteMode, Solution
from ..graph.body import get_map_name
from .placements import decode_placement, encode_placement

HALF_FLOAT_MAPS = ("correction", "confidence", "mattes", "growth", "leads")
# Converts a field's two vectors between y down and y up.
FLIP_Y = np.array([1, -1, 1, -1], np.float32)


def encode_maps(solution: Solution) -> dict[str, Array]:
    maps: dict[str, Array] = {}
    for index, layer in enumerate(solution.layers):
        layer_maps = {"field": layer.field[::-1] * FLIP_Y, "confidence": _to_rgba(layer.confidence[::-1])}
        if layer.atlas is not None:
            layer_maps["correction"] = _flip_time_slices(layer.atlas)
        if layer.mattes is not None:
            layer_maps["mattes"] = np.pad(layer.mattes[::-1], ((0, 0), (0, 0), (0, 2)), constant_values=1)
        if layer.arrival_map is not None:
            layer_maps["growth"] = layer.arrival_map[::-1]
        maps |= {get_map_name(kind, index): pixels for kind, pixels in layer_maps.items()}
    if solution.time_remap is not None:
        maps["pace"] = _to_rgba(solution.time_remap[None])
    if solution.time_offsets is not None:
        maps["leads"] = _to_rgba(solution.time_offsets[::-1])
    return maps


def encode_flags(solution: Solution) -> str:
    """Return the attributes that the maps do not hold, as JSON."""
    layers = [
        {
            "bounded": layer.bounded,
            "bleed": layer.has_border_detail,
            "role": layer.role,
            "cuts": layer.matte_modes,
            "still": layer.is_static,
            "one_scene": layer.is_same_scene,
            "same_content": layer.is_same_content,
            "flat": layer.is_flat,
        }
        for layer in solution.layers
    ]
    flags = {
        "classic": solution.basic_rendering,
        "perceptual": solution.perceptual,
        "white": solution.white_level,
        "layers": layers,
        "placements": [encode_placement(placement) for placement in solution.placements],
    }
    return json.dumps(flags, default=lambda numpy_scalar: numpy_scalar.item())


def decode_solution(maps: Mapping[str, Array], halfway: bool, flags_json: str) -> Solution:
    """Invert `encode_maps` and `encode_flags`."""
    flags = json.loads(flags_json)
    layers = (
        _decode_layer(maps, index, halfway, layer_flags) for index, layer_flags in enumerate(flags["layers"])
    )
    return Solution(
        tuple(layers),
        time_remap=maps["pace"][0, :, 0] if "pace" in maps else None,
        time_offsets=maps["leads"][::-1, :, 0] if "leads" in maps else None,
        basic_rendering=flags["classic"],
        perceptual=flags["perceptual"],
        white_level=flags["white"],
        placements=decode_placements(flags_json),
    )


def decode_placements(flags_json: str) -> tuple[Placement, Placement]:
    """Return A's and B's placement from the result of `encode_flags`. Earlier data versions have none."""
    text_a, text_b = json.loads(flags_json or "{}").get("placements", ("", ""))
    return decode_placement(text_a), decode_placement(text_b)


def _decode_layer(maps: Mapping[str, Array], index: int, halfway: bool, flags: dict[str, Any]) -> Layer:
    atlas, mattes, arrival_map = (
        maps.get(get_map_name(kind, index)) for kind in ("correction", "mattes", "growth")
    )
    matte_mode_a, matte_mode_b = map(MatteMode, flags["cuts"])
    return Layer(
        field=TwoWayField(maps[get_map_name("field", index)][::-1] * FLIP_Y),
        halfway=halfway,
        confidence=maps[get_map_name("confidence", index)][::-1, :, 0],
        correction=None if atlas is None else _split_atlas(_flip_time_slices(atlas)),
        bounded=flags["bounded"],
        has_border_detail=tuple(flags["bleed"]),
        role=LayerRole(flags["role"]),
        mattes=None if mattes is None else mattes[::-1, :, :2],
        matte_modes=(matte_mode_a, matte_mode_b),
        is_static=flags["still"],
        arrival_map=None if arrival_map is None else arrival_map[::-1],
        is_same_scene=flags["one_scene"],
        # Data versions 1 to 3 have neither flag. Their tint is always an offset.
        is_same_content=flags.get("same_content", True),
        is_flat=flags.get("flat", False),
    )


def _to_rgba(values: Array) -> Array:
    return np.stack([values, values, values, np.ones_like(values)], axis=-1)


def _flip_time_slices(atlas: Array) -> Array:
    """Flip the rows of each time slice separately, so that the slices keep their order."""
    return atlas.reshape(TIME_SLICES, -1, *atlas.shape[1:])[:, ::-1].reshape(atlas.shape)


def _split_atlas(atlas: Array) -> Array:
    """Invert `Layer.atlas`: (T * n, S * n, 4) to (T, S, n, n, 4)."""
    size = len(atlas) // TIME_SLICES
    return atlas.reshape(TIME_SLICES, size, -1, size, 4).transpose(0, 2, 1, 3, 4)
