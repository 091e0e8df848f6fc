"""Building a chain of Morph nodes between images, and rebuilding it in another order.

An image is represented by its source: the output socket that carries it.
"""

from dataclasses import dataclass, replace
from typing import Any

from ...core.easing import Easing
from ...core.errors import MorphError
from ..chain import Chain, connect_chain, detach_from_chain, remove_animation
from ..graph.builder import Graph, Output
from ..guides.edits import swap_sides
from ..guides.layer_edits import swap_layer_edits
from ..nodes import MorphNode, create_morph_node, get_keyframe_curve, get_source_socket
from ..ownership import OWNED_KEY
from ..storage.settings import list_layer_edit_settings
from ..sync.mirroring import update_chain_mirroring
from ..sync.placements import apply_placements, collect_placements
from ..titles import update_label
from .easing import set_easing
from .timing import OVERRIDES_KEY

COLUMN_WIDTH = 240
ROW_HEIGHT = 320
# Marks a node that was removed from a chain, and is kept in case its two images become adjacent again.
DETACHED_KEY = "morphnode_parked"
SHARED_SETTINGS = (
    "model",
    "size",
    "fit",
    "scaling",
    "layers",
    "mix",
    "stiffness",
    "even_pace",
    "extrapolate",
    "follow",
)
KEYFRAME_MODES = (
    "interpolation",
    "easing",
    "back",
    "amplitude",
    "period",
    "handle_left_type",
    "handle_right_type",
)
KEYFRAME_COORDINATES = ("co", "handle_left", "handle_right")


@dataclass(frozen=True)
class Segment:
    """The `first` and `last` frame of one transition of a chain.

    `keyframes` holds the properties of Time's keyframes, which move by `frame_offset`. Without them, Time
    goes from 0 to 1 with `easing`. `extrapolate` turns on that setting of the node.
    """

    first: int
    last: int
    keyframes: tuple[dict[str, Any], ...] = ()
    frame_offset: int = 0
    easing: Easing = Easing.LINEAR
    extrapolate: bool = False

    def delay_by(self, frame_count: int) -> "Segment":
        first, last, offset = (frame + frame_count for frame in (self.first, self.last, self.frame_offset))
        return replace(self, first=first, last=last, frame_offset=offset)


def get_chain_sources(chain: Chain) -> tuple[list[Any], bool]:
    """Return the source of each image in order, and whether the chain loops back to the first."""
    sources_a, sources_b = ([get_source_socket(node.inputs[side]) for node in chain.morphs] for side in "AB")
    if None in sources_a + sources_b or sources_a[1:] != sources_b[:-1]:
        raise MorphError("Input A of each Morph node in the chain must be input B of the node before it.")
    is_loop = len(sources_a) > 1 and sources_a[0] == sources_b[-1]
    return sources_a + sources_b[-1:] * (not is_loop), is_loop


def build_chain(
    scene: Any, sources: list[Any], segments: list[Segment], origin: Any, reusable_nodes: list[Any]
) -> Chain:
    """Build a chain with one Morph node for each segment, and lay it out downward from the point `origin`.

    A node in `reusable_nodes` that is between the same two sources is used, and removed from that list.
    """
    pairs = list(zip(sources, sources[1:] + sources[:1], strict=True))[: len(segments)]
    template_settings = reusable_nodes[0].node_tree.morphnode if reusable_nodes else None
    nodes = [_pop_matching_node(reusable_nodes, pair) for pair in pairs]
    for index, pair in enumerate(pairs):
        if nodes[index] is None and (reversed_node := _pop_matching_node(reusable_nodes, pair[::-1])):
            _swap_inputs(reversed_node)
            nodes[index] = reversed_node
    graph = Graph(sources[0].id_data)
    chain = Chain(nodes, [])
    for index, (pair, segment) in enumerate(zip(pairs, segments, strict=True)):
        node = nodes[index] = nodes[index] or _create_pair_node(scene, pair, segment, template_settings)
        node.location = (origin[0], origin[1] - ROW_HEIGHT * index)
        node.mute = False
        node.pop(DETACHED_KEY, None)
        node.pop(OVERRIDES_KEY, None)
        _keyframe_time(node, segment)
        update_label(MorphNode(scene, node))
        if index:
            selected = graph.add_switch(False, Output(graph, node.outputs[0]), Output(graph, chain.result))
            selected.socket.node.location = (origin[0] + COLUMN_WIDTH, origin[1] - ROW_HEIGHT * index)
            chain.switches.append(selected.socket.node)
    connect_chain(chain)
    for index, source in enumerate(sources):
        for column, node in enumerate(find_loader_nodes(source), 1):
            node.location = (origin[0] - COLUMN_WIDTH * column, origin[1] - ROW_HEIGHT * (index - 0.25))
    return chain


def rebuild_chain(scene: Any, chain: Chain, sources: list[Any]) -> Chain:
    """Rebuild `chain` with the same timing from `sources`. Another image count changes its duration."""
    tree = chain.result.id_data
    old_sources, is_loop = get_chain_sources(chain)
    if len(sources) < 2:
        raise MorphError("A morph needs at least two pictures.")
    old_segments = [_read_segment(MorphNode(scene, node)) for node in chain.morphs]
    # A single pair has no gap between transitions, but is held equally at both ends of the scene.
    start_hold, end_hold = old_segments[0].first - scene.frame_start, scene.frame_end - old_segments[-1].last
    pair_hold = max(start_hold, 0) if start_hold == end_hold else 0
    segments = _resize_segments(old_segments, len(sources) - (not is_loop), pair_hold)
    if scene.frame_end >= old_segments[-1].last - is_loop:
        scene.frame_end += segments[-1].last - old_segments[-1].last

    mirrored_sources = [
        get_source_socket(node.inputs["B"]) for node in chain.morphs if node.node_tree.morphnode.flips_b
    ]
    placements = collect_placements(chain.morphs)
    consumers = [link.to_socket for link in chain.result.links]
    origin = chain.morphs[0].location.copy()
    for switch in chain.switches:
        tree.nodes.remove(switch)
    reusable_nodes = chain.morphs + [node for node in tree.nodes if DETACHED_KEY in node]
    for node in reusable_nodes:
        detach_from_chain(node)
    rebuilt = build_chain(scene, sources, segments, origin, reusable_nodes)
    _mirror_sources(rebuilt, mirrored_sources)
    apply_placements(rebuilt.morphs, placements)
    for socket in consumers:
        tree.links.new(rebuilt.result, socket)
    _mute_or_remove_nodes(reusable_nodes, (origin[0], origin[1] - ROW_HEIGHT * (len(sources) + 0.5)))
    for source in (source for source in old_sources if source not in sources):
        for node in find_loader_nodes(source):
            if not any(socket.links for socket in node.outputs):
                tree.nodes.remove(node)
    if tree.nodes.active not in rebuilt.morphs:
        tree.nodes.active = rebuilt.morphs[0]
    return rebuilt


def _mirror_sources(chain: Chain, mirrored_sources: list[Any]) -> None:
    """Turn Mirror B on in the nodes that end on `mirrored_sources`, and off in the others.

    No node ends on the first image, unless the chain loops. A single pair therefore flips its other image.
    """
    for node in chain.morphs:
        flips_a, flips_b = (get_source_socket(node.inputs[side]) in mirrored_sources for side in "AB")
        node.node_tree.morphnode.flips_b = flips_b if chain.switches else flips_a != flips_b
    update_chain_mirroring(chain.result.id_data)


def _resize_segments(segments: list[Segment], segment_count: int, pair_hold: int) -> list[Segment]:
    """Truncate `segments`, or repeat the last one at the same interval, or an only one after `pair_hold`."""
    period = segments[-1].last - (segments[-2].last if len(segments) > 1 else segments[0].first - pair_hold)
    repeats = range(1, segment_count - len(segments) + 1)
    return [*segments, *(segments[-1].delay_by(period * repeat) for repeat in repeats)][:segment_count]


def _pop_matching_node(nodes: list[Any], pair: tuple[Any, ...]) -> Any:
    for node in nodes:
        if tuple(get_source_socket(node.inputs[side]) for side in "AB") == pair:
            nodes.remove(node)
            return node
    return None


def _create_pair_node(scene: Any, pair: tuple[Any, Any], segment: Segment, template_settings: Any) -> Any:
    tree = pair[0].id_data
    node = create_morph_node(tree, scene)
    for source, side in zip(pair, "AB", strict=True):
        tree.links.new(source, node.inputs[side])
    settings = node.node_tree.morphnode
    settings.frame_start = settings.frame_end = (segment.first + segment.last) // 2
    for name in SHARED_SETTINGS if template_settings else ():
        setattr(settings, name, getattr(template_settings, name))
    return node


def _swap_inputs(node: Any) -> None:
    """Exchange A and B, together with their masks, clean plates, crops and guides."""
    tree = node.id_data
    for prefix in ("", "Mask ", "Clean "):
        sockets = [node.inputs[prefix + side] for side in "AB" if prefix + side in node.inputs]
        sources = [get_source_socket(socket) for socket in sockets]
        for socket, source in zip(sockets, sources[::-1], strict=True):
            for link in socket.links:
                tree.links.remove(link)
            if source:
                tree.links.new(source, socket)
    settings = node.node_tree.morphnode
    settings.placement_a, settings.placement_b = settings.placement_b, settings.placement_a
    swap_layer_edits(settings)
    if settings.guides:
        swap_sides(settings.guides)


def _mute_or_remove_nodes(nodes: list[Any], origin: tuple[float, float]) -> None:
    """Mute each node that has guides, edits, extra links or a locked solution, and remove the others."""
    for index, node in enumerate(nodes):
        remove_animation(node.inputs["Time"])
        link_count = sum(len(socket.links) for socket in (*node.inputs, *node.outputs))
        settings = node.node_tree.morphnode
        if settings.guides or list_layer_edit_settings(settings) or link_count > 2 or not settings.automatic:
            node[DETACHED_KEY] = True
            node.mute = True
            node.location = (origin[0], origin[1] - ROW_HEIGHT * index)
        else:
            node.id_data.nodes.remove(node)


def find_loader_nodes(source: Any) -> list[Any]:
    """Return the nodes that the add-on added to load an image, from `source` back to the Image node."""
    nodes = []
    while source and OWNED_KEY in source.node:
        nodes.append(source.node)
        source = get_source_socket(source.node.inputs[0]) if source.node.inputs else None
    return nodes


def _read_segment(morph: MorphNode) -> Segment:
    if not (curve := get_keyframe_curve(morph.node.inputs["Time"])):
        name = morph.node.label or morph.node.name
        raise MorphError(f"Time is not set by keyframes on {name}, so the chain cannot be retimed.")
    keyframes = tuple(
        {name: getattr(point, name) for name in KEYFRAME_MODES}
        | {name: getattr(point, name)[:] for name in KEYFRAME_COORDINATES}
        for point in curve.keyframe_points
    )
    frames = morph.transition_frames
    return Segment(frames[0], frames[-1], keyframes, extrapolate=morph.settings.extrapolate)


def _keyframe_time(node: Any, segment: Segment) -> None:
    socket = node.inputs["Time"]
    remove_animation(socket)
    socket.keyframe_insert("default_value", frame=segment.first)
    curve = get_keyframe_curve(socket)
    keyframes = segment.keyframes or ({"co": (segment.first, 0)}, {"co": (segment.last, 1)})
    offset = segment.frame_offset if segment.keyframes else 0
    curve.keyframe_points.add(len(keyframes) - 1)
    for point, properties in zip(curve.keyframe_points, keyframes, strict=True):
        for name, value in properties.items():
            setattr(point, name, (value[0] + offset, value[1]) if name in KEYFRAME_COORDINATES else value)
    if not segment.keyframes:
        set_easing(node, curve, segment.easing)
    curve.update()
    if segment.extrapolate:
        node.node_tree.morphnode.extrapolate = True
