"""Finding and creating Morph nodes, and walking the nodes upstream of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import bpy

from ..core.errors import MorphError
from .compositors import (
    find_previous_effect,
    find_rendered_scenes,
    get_active_tree,
    get_compositor_trees,
    is_effect_image_input,
    is_effect_rendered,
)
from .ownership import (
    DATA_VERSION,
    SCRATCH_KEY,
    TRANSITION_KEY,
    VERSION_KEY,
    is_blend_tree,
    is_morph_tree,
    is_scratch,
    is_user_group,
    mark_owned,
)
from .strips import find_compositor_strips, find_upstream_strips, get_input_strip, get_strip_frames

NODE_NAME = "Morph"
BLEND_NODE_NAME = "Morph Blend"
# The inputs that a solve reads. A Morph node has the first four, and a Morph Blend node A to H.
SOLVED_INPUTS = ("A", "B", "Mask A", "Mask B", "C", "D", "E", "F", "G", "H")

# The session UIDs of a node's scene and of its tree. Unlike a bpy reference, it survives edits and undo.
NodeHandle = tuple[int, int]

# The handle of the node that is open in the Morph editor, if any.
edited_handles: list[NodeHandle] = []


@dataclass(frozen=True)
class MorphNode:
    """A Morph node or a Morph Blend node, and its location in a scene.

    parents: the group nodes that contain it, outermost first.
    effect_index: the index of its root tree among the scene's compositor trees.
    is_used_twice: whether several paths of group nodes lead to it.
    strip: the Compositor effect strip that owns its root tree, or None in the scene's compositor.
    """

    scene: Any
    node: Any
    parents: tuple[Any, ...] = ()
    effect_index: int = 0
    is_used_twice: bool = False
    strip: Any = None

    @property
    def tree(self) -> Any:
        return self.node.node_tree

    @property
    def settings(self) -> Any:
        return self.tree.morphnode

    @property
    def is_blend(self) -> bool:
        """Whether it is a Morph Blend node, which has weights and no Time."""
        return is_blend_tree(self.tree)

    @property
    def tree_uid(self) -> int:
        """The tree's session UID, which survives renaming and undo."""
        return self.tree.session_uid

    @property
    def handle(self) -> NodeHandle:
        return self.scene.session_uid, self.tree_uid

    @property
    def solved_frames(self) -> range:
        """The frame range in the settings, or the current frame if none has been set."""
        if self.settings.is_property_set("frame_start"):
            return range(self.settings.frame_start, self.settings.frame_end + 1)
        return self.current_frame_range

    @property
    def current_frame_range(self) -> range:
        return range(self.scene.frame_current, self.scene.frame_current + 1)

    @property
    def time_scale(self) -> float:
        """The keyframe time that passes in one output frame, which Time Stretching sets."""
        return self.scene.render.frame_map_old / self.scene.render.frame_map_new

    @property
    def transition_frames(self) -> range:
        return self.get_transition_frames(self.time_scale)

    def get_transition_frames(self, time_scale: float) -> range:
        """Return the strip's frames, or those from Time's first keyframe to its last, or the scene's."""
        if self.strip:
            return get_strip_frames(self.strip)
        if not self.is_blend and (curve := get_keyframe_curve(self.node.inputs["Time"])):
            first_frame, last_frame = (round(time / time_scale) for time in curve.range())
            if last_frame > first_frame:
                return range(first_frame, last_frame + 1)
        return range(self.scene.frame_start, self.scene.frame_end + 1)

    @property
    def is_used(self) -> bool:
        """Whether a render of the scene can evaluate the node."""
        if not all(map(_is_contributing, (*self.parents, self.node))):
            return False
        if self.strip:
            return self.scene.render.use_sequencer
        return self.scene.render.use_compositing and is_effect_rendered(self.scene, self.effect_index)

    @property
    def uses_separate_style(self) -> bool:
        """Whether Separate Style is on, or can turn on through a link, a keyframe or a driver."""
        socket = self.node.inputs.get("Separate Style")
        return socket is not None and (
            socket.default_value
            or socket.is_linked
            or socket.path_from_id("default_value") in get_fcurves(socket.id_data)
        )

    def get_input_sockets(self, names: Iterable[str]) -> list[Any]:
        """Return the input socket for each of `names` that this type of node has."""
        return [self.node.inputs[name] for name in names if name in self.node.inputs]

    def find_upstream_nodes(self, inputs: Iterable[str] = SOLVED_INPUTS) -> list[Any]:
        """Return the nodes upstream of the named inputs, in earlier effects too, with groups unexpanded."""
        return self.find_nodes_upstream_of(self.get_input_sockets(inputs))

    def find_nodes_upstream_of(self, sockets: Iterable[Any]) -> list[Any]:
        """Like `find_upstream_nodes`, for any input sockets of the tree that contains this node."""
        visited: dict[Any, None] = {}
        pending = [(socket, self.parents, self.effect_index) for socket in sockets]
        while pending:
            socket, parents, effect_index = pending.pop()
            if (source := get_source_socket(socket)) is None:
                continue
            if source.node.type == "GROUP_INPUT" and parents:
                outer_socket = next(
                    candidate for candidate in parents[-1].inputs if candidate.identifier == source.identifier
                )
                pending.append((outer_socket, parents[:-1], effect_index))
            elif source.node.type == "GROUP_INPUT":
                visited[source.node] = None
                if (
                    not self.strip
                    and is_effect_image_input(source)
                    and (previous_effect := find_previous_effect(self.scene, effect_index))
                ):
                    previous_index, result_socket = previous_effect
                    pending.append((result_socket, (), previous_index))
            elif source.node not in visited:
                visited[source.node] = None
                linked_inputs = (candidate for candidate in source.node.inputs if candidate.is_linked)
                pending += [(linked_input, parents, effect_index) for linked_input in linked_inputs]
        return list(visited)

    def find_all_upstream_nodes(self) -> list[Any]:
        """Return the nodes upstream of any input, with the user's groups expanded."""
        return expand_groups(self.find_upstream_nodes(socket.name for socket in self.node.inputs))

    def needs_3d_render(self, inputs: Iterable[str] = SOLVED_INPUTS) -> bool:
        """Return whether evaluating the named inputs renders a 3D scene."""
        if any(strip.type == "SCENE" and strip.scene_input == "CAMERA" for strip in self.contributing_strips):
            return True
        # The Group Input of an effect that follows no other gives the 3D render.
        first_trees = [
            tree
            for index, tree in enumerate(get_compositor_trees(self.scene))
            if not find_previous_effect(self.scene, index)
        ]
        return any(
            node.type == "R_LAYERS"
            or (node.type == "GROUP_INPUT" and node.id_data in first_trees and _outputs_image(node))
            for node in _select_contributing_nodes(self.find_upstream_nodes(inputs))
        )

    @property
    def contributing_nodes(self) -> list[Any]:
        """The unmuted nodes upstream of the inputs that a solve reads, inside the user's groups too."""
        return _select_contributing_nodes(self.find_upstream_nodes())

    @property
    def contributing_strips(self) -> list[Any]:
        return find_upstream_strips(self.strip) if self.strip else []

    def find_input_strip(self, input_name: str) -> Any:
        """Return the strip that is upstream of an input of a transition, or None."""
        if not self.strip or self.parents:
            return None
        upstream_sockets = (
            socket for node in self.find_upstream_nodes([input_name]) for socket in node.inputs
        )
        sources = filter(None, map(get_source_socket, (self.node.inputs[input_name], *upstream_sockets)))
        strips = (
            get_input_strip(self.strip, source) for source in sources if source.node.type == "GROUP_INPUT"
        )
        return next(filter(None, strips), None)

    def get_auto_solve_uids(self) -> set[int]:
        """Return the tree UIDs of this node and of upstream Morph nodes, where Auto Solve is on."""
        nodes = (self.node, *self.find_all_upstream_nodes())
        trees = (node.node_tree for node in nodes if node.type == "GROUP")
        return {tree.session_uid for tree in trees if is_morph_tree(tree) and tree.morphnode.automatic}


def expand_groups(nodes: list[Any]) -> list[Any]:
    """Return `nodes`, followed recursively by the contents of the user's groups among them."""
    groups = (expand_groups(list(node.node_tree.nodes)) for node in nodes if is_user_group(node))
    return [*nodes, *(node for group in groups for node in group)]


def _is_contributing(node: Any) -> bool:
    return not node.mute and any(socket.is_linked for socket in node.outputs)


def _select_contributing_nodes(nodes: list[Any]) -> list[Any]:
    return list(filter(_is_contributing, expand_groups(nodes)))


def _outputs_image(group_input: Any) -> bool:
    return any(socket.is_linked and is_effect_image_input(socket) for socket in group_input.outputs)


def get_source_socket(socket: Any) -> Any:
    """Return the output socket at the other end of an input's unmuted link, or None."""
    return next((link.from_socket for link in socket.links if not link.is_muted), None)


def get_action_users(datablock: Any) -> list[Any]:
    """Return the datablock's animation data and NLA strips, where they have an action."""
    animation_data = getattr(datablock, "animation_data", None)
    if animation_data is None:
        return []
    nla_strips = (strip for track in animation_data.nla_tracks for strip in track.strips)
    return [user for user in (animation_data, *nla_strips) if user.action]


def get_fcurves(datablock: Any) -> dict[str, list[Any]]:
    """Return a datablock's driver and keyframe F-curves, by data path."""
    curves = list(datablock.animation_data.drivers) if getattr(datablock, "animation_data", None) else []
    for user in get_action_users(datablock):
        strips = (strip for layer in user.action.layers for strip in layer.strips if user.action_slot)
        channelbags = (strip.channelbag(user.action_slot) for strip in strips)
        curves += [curve for channelbag in channelbags if channelbag for curve in channelbag.fcurves]
    curves_by_path: dict[str, list[Any]] = {}
    for curve in curves:
        curves_by_path.setdefault(curve.data_path, []).append(curve)
    return curves_by_path


def get_keyframe_curve(socket: Any) -> Any:
    """Return the F-curve whose keyframes alone determine the socket's value, or None."""
    curves = get_fcurves(socket.id_data).get(socket.path_from_id("default_value"), [])
    return curves[0] if len(curves) == 1 and not curves[0].driver and not socket.is_linked else None


def find_morph_nodes(scene: Any, upstream_first: bool = False) -> list[MorphNode]:
    """Return each Morph node of the scene's compositor trees and strips once."""

    def walk_tree(tree: Any, parents: tuple[Any, ...]) -> Iterator[MorphNode]:
        for node in tree.nodes if tree else ():
            if node.type == "GROUP" and is_morph_tree(node.node_tree):
                yield MorphNode(scene, node, parents)
            elif node.type == "GROUP":
                yield from walk_tree(node.node_tree, (*parents, node))

    roots = [(tree, index, None) for index, tree in enumerate(get_compositor_trees(scene))]
    roots += [(strip.node_group, 0, strip) for strip in find_compositor_strips(scene)]
    morphs_by_node: dict[Any, MorphNode] = {}
    for tree, effect_index, strip in roots:
        for morph in walk_tree(tree, ()):
            morphs_by_node[morph.node] = replace(
                morph, effect_index=effect_index, strip=strip, is_used_twice=morph.node in morphs_by_node
            )
    morphs = list(morphs_by_node.values())
    if upstream_first:
        # A node has fewer upstream nodes than any node downstream of it.
        morphs.sort(key=lambda morph: len(expand_groups(morph.find_upstream_nodes())))
    return morphs


def find_rendered_morphs(scene: Any) -> list[MorphNode]:
    """Return the Morph nodes that a render of `scene` can evaluate, upstream ones first."""
    return [
        morph
        for rendered_scene in find_rendered_scenes(scene)[::-1]
        for morph in find_morph_nodes(rendered_scene, upstream_first=True)
        if morph.is_used
    ]


def find_context_morphs(context: Any) -> list[MorphNode]:
    """Return the Morph nodes of the context's scene and Sequencer scene, upstream ones first."""
    scenes = dict.fromkeys(filter(None, (context.scene, context.sequencer_scene)))
    return [morph for scene in scenes for morph in find_morph_nodes(scene, upstream_first=True)]


def resolve_handle(handle: NodeHandle) -> MorphNode:
    scene_uid, _ = handle
    for scene in bpy.data.scenes:
        for morph in find_morph_nodes(scene) if scene.session_uid == scene_uid else ():
            if morph.handle == handle:
                return morph
    raise MorphError("The Morph node was removed before the work on it was done.")


def require_morph(context: Any, name: str) -> MorphNode:
    """Like `require_node`, for an operation that needs a morph from A to B."""
    morph = require_node(context, name)
    if morph.is_blend:
        raise MorphError(f"This operation needs a Morph node, and {morph.node.name} is a blend.")
    return morph


def require_node(context: Any, name: str) -> MorphNode:
    """Return the Morph or Morph Blend node called `name`, or the active one if `name` is empty."""
    active_morph = get_active_morph(context)
    if not name:
        if active_morph is None:
            raise MorphError("Select a Morph node first.")
        return active_morph
    matches = [morph for morph in find_context_morphs(context) if morph.node.name == name]
    if not matches:
        raise MorphError(f"The scene has no Morph node named {name}.")
    # Names are unique only within a tree, so prefer the active node, then the active tree.
    active_tree = get_active_tree(context.scene)
    return min(matches, key=lambda morph: (morph != active_morph, morph.node.id_data != active_tree))


def get_active_morph(context: Any) -> MorphNode | None:
    """Return the Morph editor's node, or the active node or strip's, or else the scene's only one."""
    morphs = find_context_morphs(context)
    space = context.space_data
    space_type = getattr(space, "type", "")
    edited_morphs = [morph for morph in morphs if morph.handle in edited_handles]
    if edited_morphs and space_type != "NODE_EDITOR":
        return edited_morphs[0]
    if space_type in ("SEQUENCE_EDITOR", "PROPERTIES") and (transition := get_active_transition(context)):
        return transition
    tree = getattr(space, "edit_tree", None) or get_active_tree(context.scene)
    active_morph = next((morph for morph in morphs if tree and morph.node == tree.nodes.active), None)
    return active_morph or get_active_transition(context) or (morphs[0] if len(morphs) == 1 else None)


def get_active_transition(context: Any) -> MorphNode | None:
    """Return the Morph node of the active strip."""
    morphs = (morph for morph in find_context_morphs(context)[::-1] if morph.strip)
    return next((morph for morph in morphs if morph.strip == morph.scene.sequence_editor.active_strip), None)


def create_morph_node(tree: Any, scene: Any) -> Any:
    """Add a Morph node to a compositor tree. It renders a dissolve until it is solved."""
    from ..core.placement import AUTOMATIC
    from .graph.interface import add_sockets
    from .storage.baked import store_dissolve
    from .storage.placements import encode_placement

    node = create_group_node(tree, scene, NODE_NAME, "Morph A into B", add_sockets)
    settings = node.node_tree.morphnode
    settings.placement_a = settings.placement_b = encode_placement(AUTOMATIC)
    store_dissolve(node.node_tree)
    return node


def create_group_node(
    tree: Any, scene: Any, name: str, description: str, add_sockets: Callable[[Any], None]
) -> Any:
    """Add a group node to a compositor tree. Its own tree is marked as the add-on's, and has no nodes yet."""
    # Previews otherwise use half floats, which cannot address single pixels of a large image.
    scene.render.compositor_precision = "FULL"
    morph_tree = bpy.data.node_groups.new(name, "CompositorNodeTree")
    morph_tree[VERSION_KEY] = DATA_VERSION
    morph_tree.color_tag = "DISTORT"
    morph_tree.description = description
    add_sockets(morph_tree)
    node = tree.nodes.new("CompositorNodeGroup")
    node.node_tree = morph_tree
    node.name = node.label = name
    node.width = 190
    node.show_options = False
    return node


def separate_duplicates() -> None:
    """Give each duplicated node or strip its own tree and guides, which Blender leaves shared."""
    used_trees = set()
    for scene in (scene for scene in bpy.data.scenes if scene.is_editable and not is_scratch(scene)):
        for strip in find_compositor_strips(scene):
            if strip.node_group in used_trees and TRANSITION_KEY in strip.node_group:
                strip.node_group = strip.node_group.copy()
            used_trees.add(strip.node_group)
    for parent_tree in list(bpy.data.node_groups):
        if parent_tree.type != "COMPOSITING" or not parent_tree.is_editable or SCRATCH_KEY in parent_tree:
            continue
        for node in parent_tree.nodes:
            if node.type != "GROUP" or not is_morph_tree(node.node_tree) or not node.node_tree.is_editable:
                continue
            if node.node_tree in used_trees:
                node.node_tree = node.node_tree.copy()
                settings = node.node_tree.morphnode
                if settings.guides:
                    settings.guides = mark_owned(settings.guides.copy())
            used_trees.add(node.node_tree)
