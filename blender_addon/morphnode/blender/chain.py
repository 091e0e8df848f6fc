"""Chains: Switch nodes show each Morph node from the moment that its Time leaves 0.

A driver must not read Time, because a driver that reads a socket of its own tree is a dependency cycle.
So a chain is switched in one of two ways, and both render without the add-on:

- By drivers that compare the frame with the keyframe at which each Time leaves 0. The conditions are then
  unlinked, so from 5.2 Blender does not even load the images of the inactive nodes.
- By links from each node's Started output, if one keyframe cannot tell: Time is linked or driven, or it
  returns to 0. Inactive nodes do no work, but Blender evaluates the nodes upstream of them.

With Extrapolate, a keyed Time also leaves 0 by going below it. A driven or linked one does not, because a
ramp is negative on all frames before its start.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import bpy

from .graph.chain_gate import (
    FIRST_IN_CHAIN,
    NEXT_STARTED,
    STARTED,
    STARTS_BELOW_ZERO,
    add_chain_gate,
    has_chain_gate,
)
from .graph.drivers import add_exact_driver
from .nodes import get_keyframe_curve, get_source_socket
from .ownership import has_newer_version, is_blend_tree, is_morph_tree

# The indices of a Switch node's inputs, whose names differ between Blender versions.
CONDITION, IF_FALSE, IF_TRUE = range(3)
# Driver variables: the frames after which a node, and the next node, are shown.
START_VARIABLE = "morph_start"
NEXT_START_VARIABLE = "next_morph_start"
DRIVER_TERMS = {
    START_VARIABLE: f"frame > {START_VARIABLE}",
    NEXT_START_VARIABLE: f"frame <= {NEXT_START_VARIABLE}",
}
# With those that read Time in data versions 2 and 3. They identify a driver as a chain's.
CHAIN_VARIABLES = (*DRIVER_TERMS, "own", "following")


class Chain(NamedTuple):
    """`switches[i]` selects `morphs[i + 1]` over the nodes before it. One Morph node alone has no switch."""

    morphs: list[Any]
    switches: list[Any]

    @property
    def result(self) -> Any:
        """The output socket that carries the whole chain."""
        return self.switches[-1].outputs[0] if self.switches else self.morphs[0].outputs["Image"]


def find_chain(node: Any) -> Chain:
    """Return the chain that contains the Morph `node`, if its nodes are linked directly."""
    chains = _find_chains(node.id_data, _is_chain_switch, direct_only=True)
    return next((chain for chain in chains if node in chain.morphs), Chain([node], []))


def list_chains(tree: Any) -> list[Chain]:
    """Return the chains of two or more Morph nodes in `tree`."""
    return list(_find_chains(tree, _is_chain_switch))


def update_chains(tree: Any) -> None:
    """Adapt the switching of each chain in `tree` to its Times. Nothing is written if it is up to date."""
    if not tree.is_editable:
        return
    chained_nodes = set()
    for chain in list_chains(tree):
        connect_chain(chain)
        chained_nodes.update(chain.morphs)
    for node in tree.nodes:
        if _is_morph_node(node) and node not in chained_nodes:
            _set_gate_inputs(node, is_first=True, next_morph=None)


def upgrade_chains(tree: Any) -> None:
    """Replace the keyframed switches of data version 1, and the cyclic drivers of versions 2 and 3."""
    for chain in list(_find_chains(tree, _is_keyframed_switch)) if tree.is_editable else ():
        for morph in chain.morphs:
            detach_from_chain(morph)
        connect_chain(chain)
    update_chains(tree)


def connect_chain(chain: Chain) -> None:
    """Make each switch, and whether each Morph node does any work, follow the nodes' Times."""
    if not chain.switches:
        return
    keyframes = [keyframe for morph in chain.morphs[1:] if (keyframe := _find_start_keyframe(morph))]
    if len(keyframes) == len(chain.switches):
        _connect_by_drivers(chain, [keyframe.ensure_data_path() for keyframe in keyframes])
    elif all(_can_have_gate(morph.node_tree) for morph in chain.morphs):
        _connect_by_links(chain)


def detach_from_chain(morph: Any) -> None:
    """Make the Morph node `morph` active on every frame."""
    remove_animation(morph.inputs["Active"])
    morph.inputs["Active"].default_value = True
    _set_gate_inputs(morph, is_first=True, next_morph=None)


def remove_animation(socket: Any) -> None:
    """Remove the driver and the keyframes of `socket`."""
    if _get_driver(socket):
        socket.driver_remove("default_value")
    if curve := get_keyframe_curve(socket):
        for frame in [point.co.x for point in curve.keyframe_points]:
            socket.keyframe_delete("default_value", frame=frame)


class _StartKeyframe(NamedTuple):
    """Time has left 0 exactly after the keyframe `keyframe_index` of `curve`."""

    morph: Any
    channelbag: Any
    curve: Any
    keyframe_index: int

    def ensure_data_path(self) -> str:
        """Return the path from the node tree to the keyframe's frame.

        An F-curve's index changes whenever another is removed, so the curve is put in a named group.
        """
        if self.curve.group is None:
            self.curve.group = self.channelbag.groups.new(f"{self.morph.name} Time")
        group = self.curve.group
        return (
            f"animation_data.action.{self.channelbag.path_from_id()}"
            f'.groups["{bpy.utils.escape_identifier(group.name)}"]'
            f".channels[{list(group.channels).index(self.curve)}].keyframe_points[{self.keyframe_index}].co[0]"
        )


def _get_plain_time_curve(morph: Any) -> Any:
    """Return Time's F-curve if its keyframes alone give Time on every frame, or None."""
    animation = morph.id_data.animation_data
    curve = get_keyframe_curve(morph.inputs["Time"])
    if curve is None or animation.nla_tracks or animation.action_influence != 1:
        return None
    if (
        curve.mute
        or getattr(curve.group, "mute", False)
        or curve.modifiers
        or curve.extrapolation != "CONSTANT"
    ):
        return None
    return curve if curve.keyframe_points else None


def _starts_below_zero(morph: Any) -> bool:
    """Return whether Time rests at 0 before its keyframes, and a negative value after that is shown."""
    curve = morph.node_tree.morphnode.extrapolate and _get_plain_time_curve(morph)
    return bool(curve) and curve.keyframe_points[0].co.y == 0


def _find_start_keyframe(morph: Any) -> _StartKeyframe | None:
    if (curve := _get_plain_time_curve(morph)) is None:
        return None
    starts_below_zero = _starts_below_zero(morph)

    def has_started(time: float) -> bool:
        return time > 0 or (time < 0 and starts_below_zero)

    points = curve.keyframe_points
    index = next((index for index, point in enumerate(points) if has_started(point.co.y)), 0) - 1
    first, last = curve.range()
    frames = range(math.floor(first), math.ceil(last) + 1)
    if index < 0 or any(
        has_started(curve.evaluate(frame)) != (frame > points[index].co.x) for frame in frames
    ):
        return None
    animation = morph.id_data.animation_data
    channelbag = animation.action.layers[0].strips[0].channelbag(animation.action_slot)
    return _StartKeyframe(morph, channelbag, curve, index)


def _connect_by_drivers(chain: Chain, start_paths: list[str]) -> None:
    """`start_paths` has the start frame's data path for each Morph node after the first."""
    for switch, start_path in zip(chain.switches, start_paths, strict=True):
        _set_link(switch.inputs[CONDITION], None)
        _set_driver(switch.inputs[CONDITION], {START_VARIABLE: start_path})
    for morph, start, next_start in zip(chain.morphs, ["", *start_paths], [*start_paths, ""], strict=True):
        paths = {START_VARIABLE: start, NEXT_START_VARIABLE: next_start}
        active = morph.inputs["Active"]
        # The user's own keyframes or driver on Active are kept.
        if _has_chain_driver(active) or not (_get_driver(active) or get_keyframe_curve(active)):
            _set_driver(active, {name: path for name, path in paths.items() if path})
        _set_gate_inputs(morph, is_first=True, next_morph=None)


def _connect_by_links(chain: Chain) -> None:
    for morph in chain.morphs:
        if not has_chain_gate(morph.node_tree):
            add_chain_gate(morph.node_tree)
        if _has_chain_driver(morph.inputs["Active"]):
            detach_from_chain(morph)
    for morph, switch in zip(chain.morphs[1:], chain.switches, strict=True):
        remove_animation(switch.inputs[CONDITION])
        _set_link(switch.inputs[CONDITION], morph.outputs[STARTED])
    for index, (morph, next_morph) in enumerate(zip(chain.morphs, [*chain.morphs[1:], None], strict=True)):
        _set_gate_inputs(morph, is_first=index == 0, next_morph=next_morph)


def _can_have_gate(tree: Any) -> bool:
    return has_chain_gate(tree) or (tree.is_editable and not has_newer_version(tree))


def _set_gate_inputs(morph: Any, is_first: bool, next_morph: Any) -> None:
    if not has_chain_gate(morph.node_tree):
        return
    for name, value in ((FIRST_IN_CHAIN, is_first), (STARTS_BELOW_ZERO, _starts_below_zero(morph))):
        if name in morph.inputs and morph.inputs[name].default_value != value:
            morph.inputs[name].default_value = value
    _set_link(morph.inputs[NEXT_STARTED], next_morph.outputs[STARTED] if next_morph else None)


def _set_link(socket: Any, source: Any) -> None:
    """Link the input `socket` from `source`, or unlink it if `source` is None."""
    if source is None:
        for link in socket.links if socket.is_linked else ():
            socket.id_data.links.remove(link)
    elif get_source_socket(socket) != source:
        socket.id_data.links.new(source, socket)


def _set_driver(socket: Any, paths: dict[str, str]) -> None:
    """Drive `socket` with the DRIVER_TERMS of the variables in `paths`. They run with scripts disabled."""
    expression = " and ".join(DRIVER_TERMS[name] for name in paths)
    expected = {name: (socket.id_data, path) for name, path in paths.items()}
    if (driver := _get_driver(socket)) and driver.is_valid and driver.expression == expression:
        targets = {variable.name: variable.targets[0] for variable in driver.variables}
        if {name: (target.id, target.data_path) for name, target in targets.items()} == expected:
            return
    remove_animation(socket)
    driver = add_exact_driver(socket, "default_value")
    for name, path in paths.items():
        variable = driver.variables.new()
        variable.name = name
        target = variable.targets[0]
        target.id_type = "NODETREE"
        target.id = socket.id_data
        target.data_path = path
    driver.expression = expression


def _get_driver(socket: Any) -> Any:
    animation = socket.id_data.animation_data
    curve = animation and animation.drivers.find(socket.path_from_id("default_value"))
    return curve.driver if curve else None


def _has_chain_driver(socket: Any) -> bool:
    driver = _get_driver(socket)
    return driver is not None and any(name in driver.variables for name in CHAIN_VARIABLES)


def _find_chains(
    tree: Any, is_switch: Callable[[Any, Any], bool], direct_only: bool = False
) -> Iterator[Chain]:
    """Yield the chains whose switches satisfy `is_switch(switch, morph)`.

    Unless `direct_only`, other nodes such as a grade may lie between a switch and its sources.
    """

    # Each read of `socket.links` searches all of the tree's links.
    source_by_socket = {link.to_socket: link.from_socket for link in tree.links if not link.is_muted}

    def find_source(socket: Any) -> Any:
        nodes = [source.node] if (source := source_by_socket.get(socket)) else []
        for node in nodes:
            if node.type == "SWITCH" or _is_morph_node(node):
                return node
            sources = () if direct_only else map(source_by_socket.get, node.inputs)
            nodes += [source.node for source in sources if source and source.node not in nodes]
        return None

    successors: dict[Any, tuple[Any, Any]] = {}  # from a node to the switch after it and that switch's morph
    for switch in (node for node in tree.nodes if node.type == "SWITCH"):
        morph = find_source(switch.inputs[IF_TRUE])
        if _is_morph_node(morph) and is_switch(switch, morph):
            successors.setdefault(find_source(switch.inputs[IF_FALSE]), (switch, morph))
    for node in list(filter(_is_morph_node, successors)):
        chain = Chain([node], [])
        while node in successors:
            node, morph = successors.pop(node)
            chain.switches.append(node)
            chain.morphs.append(morph)
        yield chain


def _is_chain_switch(switch: Any, morph: Any) -> bool:
    condition = switch.inputs[CONDITION]
    if condition.is_linked:
        return STARTED in morph.outputs and get_source_socket(condition) == morph.outputs[STARTED]
    return _has_chain_driver(condition)


def _is_keyframed_switch(switch: Any, morph: Any) -> bool:
    """Data version 1 keyed a switch off on one frame and on at the next, together with the node's Active."""
    keys, active_keys = (
        [tuple(point.co) for point in getattr(get_keyframe_curve(socket), "keyframe_points", ())]
        for socket in (switch.inputs[CONDITION], morph.inputs["Active"])
    )
    return [value for _, value in keys] == [0, 1] and keys[1][0] - keys[0][0] == 1 and active_keys[:2] == keys


def _is_morph_node(node: Any) -> bool:
    tree = getattr(node, "node_tree", None)
    return is_morph_tree(tree) and not is_blend_tree(tree)
