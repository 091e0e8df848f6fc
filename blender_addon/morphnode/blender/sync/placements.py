"""The crop settings. An image has one crop wherever its chain shows it, so that no frame jumps.

A side is "a" or "b". This module is imported at start-up, so it imports NumPy only when a setting is used.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import pi
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, FloatProperty, FloatVectorProperty

from ..chain import list_chains
from ..ownership import has_newer_version, is_morph_tree
from ..storage.settings import MorphSettings

if TYPE_CHECKING:
    from ...core.placement import Placement

MAX_ZOOM = 100

# A Morph node, and one of its sides.
NodeSide = tuple[Any, str]


def get_placement(node: Any, side: str) -> "Placement":
    """Return the setting of the Morph `node`. Its center is None if the crop is automatic."""
    return _read_setting(node.node_tree.morphnode, side)


def set_placement(node: Any, side: str, placement: "Placement") -> None:
    """Change the setting of the Morph `node`, and of every side in its chain that shows the same image."""
    _write_settings([(node, side), *list_sides_with_same_image(node, side)], placement)


def list_sides_with_same_image(node: Any, side: str) -> list[NodeSide]:
    """Return each (node, side) of the other nodes in the chain of `node` that has the source of `side`."""
    nodes = next((chain.morphs for chain in list_chains(node.id_data) if node in chain.morphs), [])
    sides = next((sides for sides in _group_sides_by_source(nodes).values() if (node, side) in sides), [])
    return [(other_node, other_side) for other_node, other_side in sides if other_node != node]


def collect_placements(nodes: Sequence[Any]) -> dict[Any, "Placement"]:
    """Return the setting for each source socket of the Morph `nodes`: the highest in rank, or the first."""
    return {source: _select_setting(sides) for source, sides in _group_sides_by_source(nodes).items()}


def apply_placements(nodes: Sequence[Any], placements: Mapping[Any, "Placement"]) -> None:
    """Give each side of the Morph `nodes` the entry of its source socket in `placements`, if it has one."""
    for source, sides in _group_sides_by_source(nodes).items():
        if source in placements:
            _write_settings(sides, placements[source])


def update_chain_placements(tree: Any) -> None:
    """Make the sides in each chain of `tree` agree on every image. Nothing is written if they do."""
    morph_nodes = [node for node in tree.nodes if is_morph_tree(getattr(node, "node_tree", None))]
    # This runs at every poll, and finding the chains is slow in a large tree.
    if any(
        len(set(map(_get_stored_text, sides))) > 1 for sides in _group_sides_by_source(morph_nodes).values()
    ):
        for nodes, _ in list_chains(tree):
            apply_placements(nodes, collect_placements(nodes))


def _group_sides_by_source(nodes: Sequence[Any]) -> dict[Any, list[NodeSide]]:
    """The `nodes` are in one tree. Its links are read once, since each `socket.links` scans them all."""
    links = nodes[0].id_data.links if nodes else ()
    sources = {link.to_socket: link.from_socket for link in links if not link.is_muted}
    groups: dict[Any, list[NodeSide]] = {}
    for node in nodes:
        for side in "ab":
            if source := sources.get(node.inputs.get(side.upper())):
                groups.setdefault(source, []).append((node, side))
    return groups


def _get_stored_text(node_side: NodeSide) -> str:
    node, side = node_side
    return getattr(node.node_tree.morphnode, f"placement_{side}")


def _select_setting(sides: Iterable[NodeSide]) -> "Placement":
    """A new node's default ranks below a gain alone, and that below a chosen or a stored node's center."""
    from ...core.placement import AUTOMATIC

    settings = (get_placement(*node_side) for node_side in sides)
    return max(settings, key=lambda setting: (setting.center is not None, setting != AUTOMATIC))


def _read_setting(settings: Any, side: str) -> "Placement":
    from ..storage.placements import decode_placement

    return decode_placement(getattr(settings, f"placement_{side}"))


def _write_settings(sides: Iterable[NodeSide], placement: "Placement") -> None:
    from ..storage.placements import encode_placement

    text = encode_placement(placement)
    for node, side in sides:
        tree = node.node_tree
        if tree.is_editable and not has_newer_version(tree) and _get_stored_text((node, side)) != text:
            setattr(tree.morphnode, f"placement_{side}", text)


def _get_field(side: str, name: str, settings: Any) -> Any:
    """Return a field of the setting. An automatic crop has the center that the last solve chose."""
    from ..storage.maps import decode_placements

    value = getattr(_read_setting(settings, side), name)
    return decode_placements(settings.forms)["ab".index(side)].center if value is None else value


def _set_field(side: str, name: str, settings: Any, value: Any) -> None:
    changes: dict[str, Any] = {name: value}
    placement = replace(_read_setting(settings, side), **changes)
    for tree in bpy.data.node_groups:
        for node in tree.nodes:
            if getattr(node, "node_tree", None) == settings.id_data:
                set_placement(node, side, placement)


def _get_automatic(side: str, settings: Any) -> bool:
    return _read_setting(settings, side).center is None


def _set_automatic(side: str, settings: Any, value: bool) -> None:
    _set_field(side, "center", settings, None if value else _get_field(side, "center", settings))


def _create_properties(side: str) -> dict[str, Any]:
    def bind_accessors(getter: Any, setter: Any) -> dict[str, Any]:
        # Blender accepts only plain functions.
        return {
            "get": lambda settings: getter(settings),
            "set": lambda settings, value: setter(settings, value),
            "options": set(),
        }

    def bind_field(name: str) -> dict[str, Any]:
        return bind_accessors(partial(_get_field, side, name), partial(_set_field, side, name))

    label = side.upper()
    return {
        f"auto_crop_{side}": BoolProperty(
            name=f"Auto Crop {label}",
            description="Put the crop on the subject, head first. Off, it stays where it is",
            default=True,
            **bind_accessors(partial(_get_automatic, side), partial(_set_automatic, side)),
        ),
        f"crop_{side}": FloatVectorProperty(
            name=f"Crop {label}",
            description="The crop's center, in fractions of the image from its top left",
            size=2,
            default=(0.5, 0.5),
            min=0,
            max=1,
            step=1,
            precision=3,
            subtype="XYZ",
            **bind_field("center"),
        ),
        f"zoom_{side}": FloatProperty(
            name=f"Zoom {label}",
            description="How much closer than the largest crop that fits",
            default=1,
            min=1,
            max=MAX_ZOOM,
            step=1,
            **bind_field("zoom"),
        ),
        f"roll_{side}": FloatProperty(
            name=f"Roll {label}",
            description="Turn the image counterclockwise. It is enlarged until no border shows",
            soft_min=-pi,
            soft_max=pi,
            subtype="ANGLE",
            **bind_field("roll"),
        ),
        f"gain_{side}": FloatVectorProperty(
            name=f"Gain {label}",
            description="Multiply the image's linear red, green and blue",
            default=(1, 1, 1),
            min=0,
            step=1,
            **bind_field("gain"),
        ),
    }


def register() -> None:
    for side in "ab":
        for name, definition in _create_properties(side).items():
            setattr(MorphSettings, name, definition)


def unregister() -> None:
    for side in "ab":
        for name in _create_properties(side):
            delattr(MorphSettings, name)
