"""Hashing the nodes, strips and files upstream of a socket on given frames, whatever the current frame is.

Digests are stored in .blend files, so whatever goes into one is a file format: a change to a hashed value,
or to the nesting of the tuples and lists that hold it, puts every stored node out of date.
A 3D scene is not hashed. `scene_check` compares its pixels instead.
"""

import hashlib
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..compositors import (
    HAS_EFFECT_STACK,
    find_previous_effect,
    get_active_output,
    get_compositor_trees,
    is_effect_image_input,
)
from ..files import compute_checksum, get_file_path, is_sampled, list_node_files
from ..inputs.masks import evaluate_mask_layers
from ..inputs.sources import GRADE_NODES
from ..nodes import SOLVED_INPUTS, MorphNode, get_fcurves, get_source_socket
from ..ownership import is_morph_tree
from ..storage.pixels import read_pixels
from ..strips import get_input_strip, list_strip_files
from .events import Event, reset_on

# Properties that only the interface reads, or that Blender derives from others on each frame.
IGNORED_PROPERTIES = frozenset({
    "rna_type", "name", "label", "tag", "original", "library", "override_library", "asset_data", "preview",
    "animation_data", "use_fake_user", "use_extra_user", "dimensions", "filepath", "filepath_raw",
    "hide_select", "hide_viewport", "motion_path", "use_nodes", "point_cache", "proxy", "annotation",
    "angle_x", "angle_y",
})  # fmt: skip
IGNORED_PREFIXES = (
    "active", "select", "matrix", "lock_", "ui_", "paint_", "texture_paint", "show_", "display_",
)  # fmt: skip
IGNORED_STRIP_PROPERTIES = frozenset({
    "channel", "lock", "color_tag", "connections", "mute", "use_proxy", "directory", "elements", "sound",
})  # fmt: skip
IGNORED_NODE_PROPERTIES = frozenset(bpy.types.Node.bl_rna.properties.keys()) - {"mute"}
# The types on which add-ons register properties. Elsewhere, runtime properties hold a node group's inputs.
EXTENSIBLE_TYPES = (
    bpy.types.ID, bpy.types.Node, bpy.types.Strip,
    bpy.types.Bone, bpy.types.PoseBone, bpy.types.BoneCollection,
)  # fmt: skip
MASK_LAYER_PROPERTIES = ("name", "alpha", "blend", "invert", "falloff", "hide_render")
# Of a longer collection, only the length is hashed.
MAX_COLLECTION_LENGTH = 2000
# By attribute type: the property that holds an element's floats, and their count.
FLOAT_ATTRIBUTES = {"FLOAT": ("value", 1), "FLOAT2": ("vector", 2), "FLOAT_VECTOR": ("vector", 3)}
# Stands for a struct that is reached again while it is being hashed.
CYCLE_MARKER = "loop"
# The traversal takes several stack frames for each node in a chain.
RECURSION_LIMIT = 20_000

# Descriptions that are slow to compute, by the type of their datablock.
_descriptions: dict[str, dict[Any, Any]] = {"Scene": {}, "Mask": {}, "Image": {}}


@reset_on(Event.UNDO, Event.CLOSE)
def clear_fingerprint_cache(*type_names: str) -> None:
    """Drop the cached descriptions of these datablock types, or of all."""
    for type_name in type_names or _descriptions:
        _descriptions[type_name].clear()


reset_on(Event.MASK_UPDATE)(lambda: clear_fingerprint_cache("Mask"))
reset_on(Event.DATA_UPDATE)(lambda: clear_fingerprint_cache("Scene", "Image"))


def hash_value(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()


class Fingerprinter:
    """One traversal of the data upstream of a Morph node. Animated values are read from their F-curves.

    A `describe_*` method returns nested plain values, and a `hash_*` method their digest.
    With `ignore_grades`, the settings of nodes that only change colors are left out.
    """

    def __init__(self, morph: MorphNode, frames: range, ignore_grades: bool = False) -> None:
        self.frames = frames
        self.time_scale = morph.time_scale
        self.ignore_grades = ignore_grades
        self._morph = morph
        # What a root tree's Group Input reads: an earlier effect of this scene, or the inputs of this strip.
        self._scene = morph.scene
        self._effect_index = morph.effect_index
        self._strip = morph.strip
        self._sampled_files: list[Path] = []
        self._digests: dict[tuple[int, str], str] = {}
        self._fcurves: dict[Any, dict[tuple[int, str], list[Any]]] = {}

    def hash_inputs(self, input_names: Iterable[str] = SOLVED_INPUTS) -> str:
        sockets = self._morph.get_input_sockets(input_names)
        return hash_value([get_source_socket(socket) and self.describe_input(socket) for socket in sockets])

    def describe_input(self, socket: Any) -> object:
        """Describe what arrives at an input socket of the Morph node."""
        with _raise_recursion_limit():
            return self._describe_socket(socket, self._morph.parents)

    def hash_struct(self, struct: Any, parents: tuple[Any, ...] = ()) -> str:
        """Hash a datablock or any other RNA struct. `parents` are the group nodes that enclose a node."""
        # A depsgraph is run-time state, and on Windows reading one that was never evaluated crashes Blender.
        if struct is None or isinstance(struct, bpy.types.Depsgraph):
            return ""
        key = (struct.as_pointer(), struct.bl_rna.identifier)
        if key not in self._digests:
            self._digests[key] = CYCLE_MARKER
            self._digests[key] = hash_value(self.describe_struct(struct, parents))
        return self._digests[key]

    def list_tracked_files(self) -> tuple[Path, ...]:
        """Return the files that the traversal reached but did not read whole."""
        return tuple(dict.fromkeys(self._sampled_files))

    # The methods that `legacy_fingerprint` overrides.

    def track_file(self, path: Path) -> None:
        self._sampled_files.append(path)

    def hash_physics(self) -> str:
        return ""

    def describe_scene(self, scene: Any) -> object:
        return None

    def describe_view_layer(self, view_layer: Any) -> object:
        """A scene strip names one. Its contents are checked by probes, like the rest of the scene."""
        return view_layer.name

    def is_addon_property(self, struct: Any, definition: Any) -> bool:
        return definition.is_runtime and isinstance(struct, EXTENSIBLE_TYPES)

    def describe_struct(self, struct: Any, parents: tuple[Any, ...]) -> object:
        types = bpy.types
        if isinstance(struct, types.Node):
            return self._describe_node(struct, parents)
        if isinstance(struct, types.Strip):
            return self._describe_strip(struct)
        if isinstance(struct, types.NodeTree):
            if is_morph_tree(struct):
                settings = struct.morphnode
                return (
                    settings.solved_from,
                    settings.size,
                    settings.fit,
                    *["extrapolate"] * settings.extrapolate,
                )
            return [
                self.hash_struct(node) for node in struct.nodes if getattr(node, "is_active_output", False)
            ]
        if isinstance(struct, types.Scene):
            return self.describe_scene(struct)
        if isinstance(struct, types.ViewLayer):
            return self.describe_view_layer(struct)
        if isinstance(struct, types.Mask):
            return self.describe_cached("Mask", struct, self._describe_mask, _hash_mask_points(struct))
        if isinstance(struct, types.Image):
            return self._describe_image(struct)
        if isinstance(struct, types.Mesh):
            linked_data = (*struct.materials, struct.shape_keys)
            return _checksum_geometry(struct), [self.hash_struct(datablock) for datablock in linked_data]
        return self._describe_properties(struct, ("angle",) if isinstance(struct, types.Camera) else ())

    def describe_cached(
        self, type_name: str, datablock: Any, describe: Callable[[Any], Any], extra_key: object = None
    ) -> Any:
        key = (type(self), datablock.session_uid, self.frames, self.time_scale, extra_key)
        if key not in _descriptions[type_name]:
            _descriptions[type_name][key] = describe(datablock)
        return _descriptions[type_name][key]

    # Nodes and strips.

    def _describe_socket(self, socket: Any, parents: tuple[Any, ...] = ()) -> object:
        source = get_source_socket(socket) if socket.is_linked else None
        if source is None:
            has_value = hasattr(socket, "default_value")
            return self._describe_property(socket, "default_value") if has_value else None
        if source.node.type == "GROUP_INPUT" and parents:
            outer_socket = next(
                outer for outer in parents[-1].inputs if outer.identifier == source.identifier
            )
            return self._describe_socket(outer_socket, parents[:-1])
        if source.node.type == "GROUP_INPUT" and self._strip:
            return source.identifier, self.hash_struct(get_input_strip(self._strip, source))
        if source.node.type == "GROUP_INPUT" and HAS_EFFECT_STACK:
            return source.identifier, self._describe_effect_input(source)
        return source.identifier, self.hash_struct(source.node, parents)

    def _describe_effect_input(self, source: Any) -> object:
        effect_index = self._effect_index
        if not is_effect_image_input(source):
            return self.hash_struct(self._scene.compositor_effects[effect_index].properties)
        if not (previous_effect := find_previous_effect(self._scene, effect_index)):
            return self.hash_struct(self._scene)
        self._effect_index, result_socket = previous_effect
        description = self._describe_socket(result_socket)
        self._effect_index = effect_index
        return description

    def _describe_node(self, node: Any, parents: tuple[Any, ...]) -> object:
        if self.ignore_grades and node.bl_idname.endswith(GRADE_NODES):
            return [self._describe_socket(socket, parents) for socket in node.inputs if socket.is_linked]
        inputs = [self._describe_socket(socket, parents) for socket in node.inputs if socket.enabled]
        constant_sockets = [] if node.inputs else node.outputs[:1]
        constants = [self._describe_property(socket, "default_value") for socket in constant_sockets]
        is_still = node.type == "IMAGE" and node.image and node.image.source == "FILE"
        footage_paths = [] if is_still else list_node_files(node, self.frames)
        checksums = [self._checksum_file(path, quick=len(self.frames) > 1) for path in footage_paths]
        # Blender logs a warning whenever a single-layer image is asked for its layer or view.
        absent_names = {name for name in ("layer", "view") if not getattr(node, f"has_{name}s", True)}
        properties = self._describe_properties(node, IGNORED_NODE_PROPERTIES | absent_names)
        return node.bl_idname, properties, inputs, constants, checksums

    def _describe_strip(self, strip: Any) -> object:
        paths = list_strip_files(strip)
        definitions = strip.bl_rna.properties
        deprecated_names = {definition.identifier for definition in definitions if definition.is_deprecated}
        description = (
            self._describe_properties(strip, IGNORED_STRIP_PROPERTIES | deprecated_names),
            [self._checksum_file(path, quick=len(paths) > 1) for path in paths],
        )
        if isinstance(strip, bpy.types.SceneStrip) and strip.scene:
            editor = strip.scene.sequence_editor if strip.scene_input == "SEQUENCER" else None
            return description, self._describe_compositor(strip.scene), self._describe_channels(editor)
        return description, self._describe_channels(strip if isinstance(strip, bpy.types.MetaStrip) else None)

    def _describe_compositor(self, scene: Any) -> object:
        outputs = (get_active_output(tree) for tree in get_compositor_trees(scene) if tree)
        outer_context = self._scene, self._strip
        self._scene = scene
        self._strip = None
        description = [self._describe_socket(output.inputs[0]) for output in outputs if output]
        self._scene, self._strip = outer_context
        return description

    def _describe_channels(self, container: Any) -> object:
        """`container` is a sequence editor, a meta strip or None."""
        return [
            (strip.channel, strip.mute, container.channels[strip.channel].mute, self.hash_struct(strip))
            for strip in (container.strips if container else ())
        ]

    # Files, masks and images.

    def _checksum_file(self, path: Path, quick: bool = False) -> int | None:
        if is_sampled(path, quick):
            self.track_file(path)
        return compute_checksum(path, quick)

    def _describe_mask(self, mask: Any) -> object:
        first, last = (round(frame * self.time_scale) for frame in (self.frames[0], self.frames[-1]))
        shapes = [
            [
                (spline.points.round(5).tolist(), spline.feather, spline.closed)
                for splines in layers.values()
                for spline in splines
            ]
            for layers in evaluate_mask_layers(mask, range(first, last + 1))
        ]
        return shapes, [
            [self._describe_property(layer, name) for name in MASK_LAYER_PROPERTIES] for layer in mask.layers
        ]

    def _describe_image(self, image: Any) -> object:
        content: object
        if image.is_dirty:
            content = zlib.crc32(read_pixels(image).data)
        elif image.packed_file:
            # The same checksum as the file's, so that packing an image changes nothing.
            content = self.describe_cached(
                "Image", image, lambda _: zlib.crc32(image.packed_file.data), image.packed_file.size
            )
        elif image.source == "GENERATED":
            size = image.generated_width, image.generated_height
            content = image.generated_type, *size, image.generated_color[:]
        else:
            # A sequence's files depend on the node that reads it.
            content = self._checksum_file(get_file_path(image)) if image.source == "FILE" else None
        return content, image.source, image.colorspace_settings.name, image.alpha_mode

    # Properties and their animation.

    def _describe_properties(self, struct: Any, ignored_names: Any = ()) -> object:
        digests = []
        for definition in struct.bl_rna.properties:
            name = definition.identifier
            if (
                name in IGNORED_PROPERTIES
                or name in ignored_names
                or (name.startswith(IGNORED_PREFIXES) and name != "show_render")
                or self.is_addon_property(struct, definition)
            ):
                continue
            if definition.type == "POINTER":
                digests.append((name, self.hash_struct(getattr(struct, name))))
            elif definition.type == "COLLECTION":
                items = getattr(struct, name)
                is_short = len(items) <= MAX_COLLECTION_LENGTH
                description = [self.hash_struct(item) for item in items] if is_short else len(items)
                digests.append((name, hash_value(description)))
            elif not definition.is_readonly:
                digests.append((name, hash_value(self._describe_property(struct, name))))
        # Before 5.2, a Geometry Nodes modifier keeps its inputs as custom properties.
        has_custom_inputs = isinstance(struct, bpy.types.NodesModifier) and bpy.app.version < (5, 2)
        custom_properties = struct.items() if has_custom_inputs else ()
        return digests, [(name, to_plain_value(value)) for name, value in custom_properties]

    def _describe_property(self, struct: Any, name: str) -> object:
        value = getattr(struct, name, None)
        if isinstance(value, bpy.types.bpy_struct):
            return self.hash_struct(value)
        value = to_plain_value(value)
        for fcurve in self._index_fcurves(struct.id_data).get((struct.as_pointer(), name), ()):
            animation = self._describe_driver(fcurve.driver) if fcurve.driver else self._sample_fcurve(fcurve)
            if isinstance(value, list) and fcurve.array_index < len(value):
                value[fcurve.array_index] = animation
            else:
                value = animation
        return value

    def _sample_fcurve(self, fcurve: Any) -> object:
        """Return the value on each frame, or one value if it is constant."""
        values = [to_plain_value(fcurve.evaluate(frame * self.time_scale)) for frame in self.frames]
        return values[0] if len(set(values)) == 1 else values

    def _describe_driver(self, driver: Any) -> object:
        targets = [target for variable in driver.variables for target in variable.targets]
        return driver.type, driver.expression, [self._describe_driver_target(target) for target in targets]

    def _describe_driver_target(self, target: Any) -> object:
        if not target.data_path or target.id is None:
            return self.hash_struct(target.id)
        property_path = re.sub(r"(\[\d+\]|\.[xyzw])$", "", target.data_path)
        if fcurves := get_fcurves(target.id).get(property_path):
            return [self._sample_fcurve(fcurve) for fcurve in fcurves if not fcurve.driver]
        if "frame_" in target.data_path:
            return None
        try:
            return to_plain_value(target.id.path_resolve(target.data_path))
        except ValueError:
            return None

    def _index_fcurves(self, datablock: Any) -> dict[tuple[int, str], list[Any]]:
        """Return a datablock's F-curves by the address of the struct that they animate, and property name."""
        if datablock not in self._fcurves:
            index = self._fcurves[datablock] = {}
            for path, fcurves in get_fcurves(datablock).items():
                owner_path, _, name = path.rpartition(".")
                try:
                    owner = datablock.path_resolve(owner_path) if owner_path else datablock
                    index[owner.as_pointer(), name] = fcurves
                except (ValueError, AttributeError):
                    continue  # the animated struct was deleted
        return self._fcurves[datablock]


def to_plain_value(value: Any) -> Any:
    """Convert an RNA value to built-in types, with floats rounded to five significant digits."""
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if value is None or isinstance(value, str | bytes | int):
        return value
    if isinstance(value, set):
        return sorted(value)
    return [to_plain_value(item) for item in value] if hasattr(value, "__len__") else None


@contextmanager
def _raise_recursion_limit() -> Iterator[None]:
    original_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(original_limit, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(original_limit)


def _hash_mask_points(mask: Any) -> str:
    points = [point for layer in mask.layers for spline in layer.splines for point in spline.points]
    return hash_value([(point.co[:], point.handle_left[:], point.handle_right[:]) for point in points])


def _checksum_geometry(mesh: Any) -> object:
    checksums = [len(mesh.polygons)]
    for attribute in mesh.attributes:
        if attribute.data_type in FLOAT_ATTRIBUTES and not attribute.is_internal:
            property_name, float_count = FLOAT_ATTRIBUTES[attribute.data_type]
            values = np.empty(len(attribute.data) * float_count, np.float32)
            attribute.data.foreach_get(property_name, values)
            checksums.append(zlib.crc32(values.data))
    return checksums
