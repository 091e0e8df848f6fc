"""Pairing the splines of layers A and B, and keeping the pairs consistent after edits in the Mask editor."""

import math
import re
from collections.abc import Iterable
from typing import Any

# Repeats `guides.types.SIDES`, so that enabling the add-on does not import NumPy.
SIDES = ("a", "b")


def get_layer_names(names: Iterable[str], side: str) -> list[str]:
    """Return a side's layer names in order: "A", "A +1" and so on.

    A side can have several layers because Python cannot add a spline to a layer that has shape keys.
    """
    matches = (re.fullmatch(rf"{side.upper()}(?: \+(\d+))?", name) for name in names)
    return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1] or 0))]


def list_splines(mask: Any, side: str) -> list[tuple[Any, Any]]:
    """Return `(layer, spline)` for each spline of a side, in order."""
    layers = (mask.layers[name] for name in get_layer_names(mask.layers.keys(), side))
    return [(layer, spline) for layer in layers for spline in layer.splines]


def remove_spline(layer: Any, spline: Any) -> None:
    # Blender updates the layer's shape keys only when points are removed one at a time.
    for _ in range(len(spline.points)):
        spline.points.remove(spline.points[-1])
    layer.splines.remove(spline)


def synchronize_pairs(mask: Any) -> None:
    """Remove the rest of any pair that has lost a spline, and add properties for each new pair."""
    if mask is None or not mask.is_editable:
        return
    if all(get_layer_names(mask.layers.keys(), side) for side in SIDES):
        _remove_incomplete_pairs(mask)
        _record_pairs(mask)


def _remove_incomplete_pairs(mask: Any) -> None:
    pairs = mask.morphnode.pairs
    splines = {side: list_splines(mask, side) for side in SIDES}
    remaining_indices = {
        side: _match_remaining_splines(
            [getattr(pair, f"seen_{side}") for pair in pairs],
            [_get_start_point(spline) for _, spline in splines[side]],
        )
        for side in SIDES
    }
    for index in reversed(range(len(pairs))):
        remaining_sides = [side for side in SIDES if index in remaining_indices[side]]
        if len(remaining_sides) == len(SIDES):
            continue
        for side in remaining_sides:
            remove_spline(*splines[side][remaining_indices[side].index(index)])
        pairs.remove(index)
        mask.morphnode.selected = -1
        mask.update_tag()


def _record_pairs(mask: Any) -> None:
    pairs = mask.morphnode.pairs
    for index, splines in enumerate(zip(*(list_splines(mask, side) for side in SIDES), strict=False)):
        if index == len(pairs):
            number = max((pair.number for pair in pairs), default=0) + 1
            pairs.add().number = number
        for side, (_, spline) in zip(SIDES, splines, strict=True):
            if getattr(pairs[index], f"seen_{side}")[:] != _get_start_point(spline):
                setattr(pairs[index], f"seen_{side}", _get_start_point(spline))


def _get_start_point(spline: Any) -> tuple[float, ...]:
    return spline.points[0].co[:]


def _match_remaining_splines(previous_starts: list[Any], current_starts: list[Any]) -> list[int]:
    """Return the increasing indices into `previous_starts` that best match `current_starts` by distance."""
    deletion_count = len(previous_starts) - len(current_starts)
    if deletion_count <= 0:
        return list(range(len(previous_starts)))
    # Dynamic programming: `matches[k]` is the (cost, indices) of the best match so far with k deletions.
    matches: list[tuple[float, list[int]]] = [(0.0, [])] * (deletion_count + 1)
    for index, start in enumerate(current_starts):
        best_match = matches[0]
        extended_matches = []
        for skipped_count, match in enumerate(matches):
            cost, indices = best_match = min(best_match, match)
            distance = math.dist(start, previous_starts[index + skipped_count])
            extended_matches.append((cost + distance, [*indices, index + skipped_count]))
        matches = extended_matches
    return min(matches)[1]
