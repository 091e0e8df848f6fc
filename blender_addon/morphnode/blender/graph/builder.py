"""Build node trees with arithmetic: `a * t + b` adds and links the nodes that compute it."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeAlias

import bpy

from ..ownership import PART_KEY

FLOAT = "NodeSocketFloat"
VECTOR = "NodeSocketVector"
COLOR = "NodeSocketColor"
BOOL = "NodeSocketBool"
# Increment this when the nodes of a shared group change. A file with the old group then gets the new one too.
SHARED_GROUP_REVISION = 10
EXTEND_BORDER = {"Extension X": "Extend", "Extension Y": "Extend"}
TRANSPARENT = (0.0, 0.0, 0.0, 0.0)
ERROR_COLOR = (1.0, 0.0, 1.0, 1.0)
XY_MASK = (1.0, 1.0, 0.0)
UNIT_Z = (0.0, 0.0, 1.0)
# Blender 5.2 reads the wrong pixel for a point that is one rounding error below certain pixel centers.
SAMPLE_BIAS = (2e-7, 2e-7, 1.0)
NODE_SPACING = (220, 260)

Value: TypeAlias = "Output | float | tuple[float, ...]"


class Output:
    """A node's output socket. Arithmetic is per component, and drops the alpha of a color."""

    def __init__(self, graph: "Graph", socket: Any) -> None:
        self.graph = graph
        self.socket = socket
        self.channels: tuple[Output, ...] = ()

    @property
    def socket_type(self) -> str:
        return {"RGBA": COLOR, "VECTOR": VECTOR, "INT_VECTOR": VECTOR}.get(self.socket.type, FLOAT)

    def __add__(self, other: Value) -> "Output":
        return self.graph.add_math("ADD", self, other)

    def __sub__(self, other: Value) -> "Output":
        return self.graph.add_math("SUBTRACT", self, other)

    def __rsub__(self, other: Value) -> "Output":
        return self.graph.add_math("SUBTRACT", other, self)

    def __mul__(self, other: Value) -> "Output":
        return self.graph.add_math("MULTIPLY", self, other)

    def __truediv__(self, other: Value) -> "Output":
        return self.graph.add_math("DIVIDE", self, other)

    def __rtruediv__(self, other: Value) -> "Output":
        return self.graph.add_math("DIVIDE", other, self)

    def __neg__(self) -> "Output":
        return self * -1

    def __abs__(self) -> "Output":
        return self.graph.add_math("ABSOLUTE", self)

    def __lt__(self, other: Value) -> "Output":
        return self.graph.add_math("LESS_THAN", self, other)

    def __gt__(self, other: Value) -> "Output":
        return self.graph.add_math("GREATER_THAN", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def min(self, other: Value) -> "Output":
        return self.graph.add_math("MINIMUM", self, other)

    def max(self, other: Value) -> "Output":
        return self.graph.add_math("MAXIMUM", self, other)

    def clamp(self, low: Value = 0.0, high: Value = 1.0) -> "Output":
        return self.max(low).min(high)

    def floor(self) -> "Output":
        return self.graph.add_math("FLOOR", self)

    def multiply_add(self, factor: Value, addend: Value) -> "Output":
        return self.graph.add_math("MULTIPLY_ADD", self, factor, addend)

    def lerp(self, end: Value, weight: Value) -> "Output":
        return (end - self).multiply_add(weight, self)

    def split(self) -> list["Output"]:
        """Return the red, green, blue and alpha of a color, or the x, y and z of a vector."""
        if not self.channels:
            node_type = (
                "CompositorNodeSeparateColor" if self.socket_type == COLOR else "ShaderNodeSeparateXYZ"
            )
            self.channels = tuple(self.graph.call_node(node_type, {0: self}))
        return list(self.channels)


def is_multichannel(value: Value) -> bool:
    """Return whether `value` is a vector or a color, as opposed to a scalar."""
    return isinstance(value, tuple) or (isinstance(value, Output) and value.socket_type != FLOAT)


class Graph:
    """Adds nodes to one tree, in columns from left to right."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self._column_by_node: dict[str, int] = {}
        self._row_counts: Counter[int] = Counter()

    def add_node(self, node_type: str, inputs: Mapping[Any, Any] | None = None, **properties: Any) -> Any:
        """Add a node and return it. `inputs` maps a socket's name or index to an `Output` or a constant."""
        node = self.tree.nodes.new(node_type)
        for name, value in properties.items():
            setattr(node, name, value)
        column = 0
        for key, value in (inputs or {}).items():
            socket = node.inputs[key]
            if isinstance(value, Output):
                self.tree.links.new(value.socket, socket)
                column = max(column, self._column_by_node.get(value.socket.node.name, 0) + 1)
            elif socket.type == "VECTOR" and not isinstance(value, tuple):
                socket.default_value = (value,) * len(socket.default_value)
            else:
                socket.default_value = value
        node.location = (NODE_SPACING[0] * column, -NODE_SPACING[1] * self._row_counts[column])
        self._column_by_node[node.name] = column
        self._row_counts[column] += 1
        return node

    def call_node(
        self, node_type: str, inputs: Mapping[Any, Any] | None = None, **properties: Any
    ) -> list[Output]:
        """Add a node and return its outputs in order."""
        return [Output(self, socket) for socket in self.add_node(node_type, inputs, **properties).outputs]

    def call_node_named(
        self, node_type: str, inputs: Mapping[Any, Any] | None = None, **properties: Any
    ) -> dict[str, Output]:
        """Add a node and return its outputs by name."""
        return {output.socket.name: output for output in self.call_node(node_type, inputs, **properties)}

    def add_math(self, operation: str, *operands: Value) -> Output:
        node_type = "ShaderNodeVectorMath" if any(map(is_multichannel, operands)) else "ShaderNodeMath"
        outputs = self.call_node(node_type, dict(enumerate(operands)), operation=operation)
        return next(output for output in outputs if output.socket.enabled)

    def add_value(self, value: float, name: str) -> Output:
        (output,) = self.call_node("ShaderNodeValue", name=name, label=name)
        output.socket.default_value = value
        return output

    def combine_vector(self, x: Value, y: Value, z: Value = 0.0) -> Output:
        return self._combine_channels("ShaderNodeCombineXYZ", (x, y, z))

    def combine_color(self, *channels: Value) -> Output:
        return self._combine_channels("CompositorNodeCombineColor", channels)

    def _combine_channels(self, node_type: str, channels: tuple[Value, ...]) -> Output:
        """Splitting the result returns `channels` themselves, so Blender can skip this node."""
        node = self.add_node(node_type, dict(enumerate(channels)))
        combined = Output(self, node.outputs[0])
        scalars = tuple(
            channel for channel in channels if isinstance(channel, Output) and channel.socket_type == FLOAT
        )
        if len(scalars) == len(node.inputs):
            combined.channels = scalars
        return combined

    def add_switch(self, condition: Value, if_true: Value, if_false: Value = TRANSPARENT) -> Output:
        """Blender evaluates both branches, so a branch is free only when its inputs are single values.

        From 5.2 it skips the unused branch if `condition` is unlinked, or a boolean input of the same group.
        """
        inputs = dict(enumerate((condition, if_false, if_true)))
        if bpy.app.version < (5, 2):
            return self.call_node("CompositorNodeSwitch", inputs)[0]
        return self.call_node("GeometryNodeSwitch", inputs, input_type="RGBA")[0]

    def get_size(self, image: Output) -> Output:
        """Return the size in pixels. It is 0 for a single value, or for an image whose file is missing."""
        return self.call_node_named("CompositorNodeImageInfo", {0: image})["Resolution"]

    def get_pixel_grid(self, image: Output, scale: Value = 1.0, shift: Output | None = None) -> Output:
        """Return each pixel's center as a point, times `scale` plus `shift`."""
        centers = self.call_node_named("CompositorNodeImageCoordinates", {0: image})["Normalized"]
        return centers.multiply_add(scale, SAMPLE_BIAS if shift is None else shift + SAMPLE_BIAS)

    def sample(self, image: Output, points: Output, interpolation: str = "Bilinear") -> Output:
        """Sample `image` with its border repeated. The result is multiplied by the z of `points`."""
        inputs: dict[Any, Any] = {0: image, 1: points, "Interpolation": interpolation, **EXTEND_BORDER}
        return self.call_node("CompositorNodeMapUV", inputs)[0]

    def crop(self, image: Output, width: Value, height: Value, x: Value = 0, y: Value = 0) -> Output:
        inputs = {0: image, "X": x, "Y": y, "Width": width, "Height": height}
        return self.call_node("CompositorNodeCrop", inputs)[0]

    def blur(self, image: Output, sigma: Output | float) -> Output:
        """Apply a Gaussian blur, with `sigma` in pixels."""
        return self.call_node("CompositorNodeBlur", {0: image, "Size": sigma * 3, "Type": "Gaussian"})[0]


class _DeduplicatingGraph(Graph):
    """Reuses a node that has the same type, inputs and properties. No node may be changed afterwards."""

    def __init__(self, tree: Any) -> None:
        super().__init__(tree)
        self._outputs_by_call: dict[object, list[Output]] = {}

    def call_node(
        self, node_type: str, inputs: Mapping[Any, Any] | None = None, **properties: Any
    ) -> list[Output]:
        if not inputs:  # such a node holds its value in its output socket
            return super().call_node(node_type, **properties)
        key = node_type, tuple(inputs.items()), tuple(properties.items())
        if key not in self._outputs_by_call:
            self._outputs_by_call[key] = super().call_node(node_type, inputs, **properties)
        return list(self._outputs_by_call[key])


GroupBuilder: TypeAlias = Callable[..., dict[str, Output]]


def shared_group(**socket_types: str) -> Callable[[GroupBuilder], GroupBuilder]:
    """Decorate a function so that its nodes form one hidden group, which all Morph nodes in a file share.

    `socket_types` describes the positional arguments. Keyword arguments are Python values, and each
    combination of them has its own group. The time to edit a tree grows with its node count, so small
    groups also keep a solve fast.
    """

    def decorate(build: GroupBuilder) -> GroupBuilder:
        @wraps(build)
        def add_group_node(graph: Graph, *values: Value, **options: Any) -> dict[str, Output]:
            group = ensure_shared_group(build, socket_types, options)
            inputs = dict(zip(socket_types, values, strict=True))
            return graph.call_node_named("CompositorNodeGroup", inputs, node_tree=group)

        return add_group_node

    return decorate


def ensure_shared_group(
    build: GroupBuilder, socket_types: Mapping[str, str], options: Mapping[str, Any]
) -> Any:
    """Return the file's group for these arguments of `shared_group`, and create it if there is none."""
    qualified_name = f"{build.__module__.rpartition('.')[2]}.{build.__name__}"
    key = f"{qualified_name} {SHARED_GROUP_REVISION} {socket_types} {sorted(options.items())}"
    local_trees = (tree for tree in bpy.data.node_groups if tree.library is None)
    group = next((tree for tree in local_trees if tree.get(PART_KEY) == key), None)
    if group is None:
        group = _create_group(build, socket_types, options)
        group[PART_KEY] = key
    return group


def _create_group(build: GroupBuilder, socket_types: Mapping[str, str], options: Mapping[str, Any]) -> Any:
    tree = bpy.data.node_groups.new(f".Morph {build.__name__}", "CompositorNodeTree")
    for name, socket_type in socket_types.items():
        tree.interface.new_socket(name, in_out="INPUT", socket_type=socket_type)
    graph = _DeduplicatingGraph(tree)
    outputs = build(graph, *graph.call_node("NodeGroupInput")[: len(socket_types)], **options)
    for name, output in outputs.items():
        tree.interface.new_socket(name, in_out="OUTPUT", socket_type=output.socket_type)
    graph.add_node("NodeGroupOutput", outputs)
    return tree
