"""Selecting the color layer among the parts and layers of an EXR file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import MorphError

# Names that renderers and compositors give to the finished image, in order of preference.
_COLOR_NAMES = (
    "composite", "combined", "beauty", "rgba", "rgb", "image", "finalimage", "color", "colour", "c", "main",
    "left",
)  # fmt: skip
# Passes that hold data and not the finished image.
_DATA_NAME = re.compile(
    r"n|p|z|ao|uv|st|pz|(.*(depth|normal|position|vector|motion|velocity|crypto|occlusion|mist|albedo).*)"
)
_CHANNEL_ALIASES = {"red": "r", "green": "g", "blue": "b", "alpha": "a"}


class ExrLayer(NamedTuple):
    """`name` is the channels' prefix, or else the part's name. `color` is R, G and B, or one gray name."""

    part_index: int
    name: str
    color: tuple[str, ...]
    alpha: str | None


def select_color_layer(parts: Sequence[tuple[str, Sequence[str]]], path: Path) -> ExrLayer:
    """Return the layer that holds the finished image. `parts` has each part's name and channel names.

    Raises `MorphError` if there is none, or if the names do not tell several layers apart.
    """
    if len(parts) == 1:
        parts = [("", parts[0][1])]  # the name of an only part does not describe its contents
    layers = [layer for index, part in enumerate(parts) for layer in _iter_layers(index, *part)]
    if not layers:
        raise MorphError(f"{path} has no RGB or gray channels.")
    best = min(layers, key=_rank_layer)
    tied_names = [layer.name or layer.color[0] for layer in layers if _rank_layer(layer) == _rank_layer(best)]
    if len(tied_names) > 1 and not _is_main_layer(best):
        raise MorphError(
            f"{path} has the layers {', '.join(tied_names)}, and none is named as the main image:"
            " name one of them Image, or export it alone."
        )
    return best


def _iter_layers(part_index: int, part_name: str, channel_names: Sequence[str]) -> Iterator[ExrLayer]:
    channels_by_prefix: dict[str, dict[str, str]] = {}
    for channel_name in sorted(channel_names):
        prefix, _, suffix = channel_name.rpartition(".")
        key = _CHANNEL_ALIASES.get(suffix.lower(), suffix.lower())
        channels_by_prefix.setdefault(prefix, {})[key] = channel_name
    for prefix, channels in channels_by_prefix.items():
        name = prefix or part_name
        alpha = channels.pop("a", None)
        if channels.keys() >= set("rgb"):
            yield ExrLayer(part_index, name, tuple(channels[key] for key in "rgb"), alpha)
        elif channels.keys() == {"y", "z"}:  # luminance with depth
            yield ExrLayer(part_index, name, (channels["y"],), alpha)
        elif len(channels) == 1:
            yield ExrLayer(part_index, name, tuple(channels.values()), alpha)
        elif alpha and not channels:
            yield ExrLayer(part_index, name, (alpha,), None)


def _rank_layer(layer: ExrLayer) -> tuple[bool, bool, int, bool]:
    """Return a sort key that is lowest for the likeliest finished image."""
    is_gray = len(layer.color) == 1
    return _is_data_layer(layer), is_gray, _rank_name(layer), _has_prefix(layer)


def _rank_name(layer: ExrLayer) -> int:
    """Return the name's index in `_COLOR_NAMES`, -1 for no name, or their count for any other name."""
    if not layer.name:
        return -1
    components = layer.name.lower().split(".")
    # Nuke appends the view to every layer's name, as in "diffuse.main".
    if len(components) > 1 and components[-1] in ("main", "left"):
        components.pop()
    if components[-1] not in _COLOR_NAMES:
        return len(_COLOR_NAMES)
    # Blender stores the compositor's result beside the view layers, as "Composite.Combined".
    return min(_COLOR_NAMES.index(component) for component in components if component in _COLOR_NAMES)


def _is_data_layer(layer: ExrLayer) -> bool:
    if layer.color == ("Z",):
        return True
    is_unlisted = _rank_name(layer) == len(_COLOR_NAMES)
    return is_unlisted and any(map(_DATA_NAME.fullmatch, layer.name.lower().split(".")))


def _is_main_layer(layer: ExrLayer) -> bool:
    """Of two view layers' Combined passes, or two parts with plain R, G and B, the first is the main."""
    return not _is_data_layer(layer) and (_rank_name(layer) < len(_COLOR_NAMES) or not _has_prefix(layer))


def _has_prefix(layer: ExrLayer) -> bool:
    return "." in layer.color[0]
