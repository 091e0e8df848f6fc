"""Color conversions as nodes."""

from mathutils import Color

from .builder import Graph, Output, Value

Primaries = tuple[tuple[float, ...], ...]
REC709: Primaries = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def convert_to_working_space(graph: Graph, channels: list[Output], primaries: Primaries = REC709) -> Output:
    """Return the sum of three linear `channels` times their `primaries`, which are given in linear Rec.709.

    The primaries are stored in Color nodes, which Blender converts when the working space changes.
    """
    total: Value = 0.0
    for channel, primary in zip(channels, primaries, strict=True):
        (color,) = graph.call_node("CompositorNodeRGB")
        # A Color node clamps negative values, so it holds the primary plus 1. Gray is equal in all spaces.
        converted = Color(primary).from_rec709_linear_to_scene_linear()
        color.socket.default_value = (*(component + 1 for component in converted), 1)
        total = result = (color - 1).multiply_add(channel, total)
    return result
