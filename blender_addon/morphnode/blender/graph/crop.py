"""A `Placement` as nodes: the inputs of `fit_to_canvas` that move its crop, and the color gain."""

from typing import NamedTuple

import bpy
from mathutils import Color

from ...core.placement import IMAGE_CENTER, UNIT_GAIN, Placement
from .builder import COLOR, VECTOR, Graph, Output, Value, shared_group
from .color import REC709, convert_to_working_space


class Crop(NamedTuple):
    """Constants or sockets. A `roll` or a `gain` of None adds no nodes, and so costs no time.

    window: the x and y, with y up, from the image's center to the window's in image units, and the zoom.
    roll: counterclockwise, in radians.
    """

    window: Value = (0.0, 0.0, 1.0)
    roll: "Value | None" = None
    gain: "Value | None" = None


CENTERED_CROP = Crop()


def encode_crop(placement: Placement) -> Crop:
    x, y = placement.center or IMAGE_CENTER
    gain = None if placement.gain == UNIT_GAIN else placement.gain
    return Crop((x - 0.5, 0.5 - y, placement.zoom), -placement.roll or None, gain)


def map_to_source(graph: Graph, fitted: dict[str, Output], points: Output) -> Output:
    """Return canvas `points` as points of the image behind `fitted`, a result of `fit_to_canvas`."""
    source_points = points.multiply_add(fitted["scale"], fitted["shift"])
    if "shear" not in fitted:
        return source_points
    return swap_xy(graph, points).multiply_add(fitted["shear"], source_points)


def swap_xy(graph: Graph, vector: Output) -> Output:
    x, y, *_ = vector.split()
    return graph.combine_vector(y, x)


def apply_gain(graph: Graph, image: Output, gain: Value) -> Output:
    """Multiply the color of `image` by `gain`, which applies in linear Rec.709."""
    return _apply_gain(graph, image, gain, working_space=bpy.data.colorspace.working_space)["image"]


@shared_group(image=COLOR, gain=VECTOR)
def _apply_gain(graph: Graph, image: Output, gain: Output, *, working_space: str) -> dict[str, Output]:
    *channels, alpha = image.split()
    if working_space == "Linear Rec.709":
        color = image * gain
    else:
        red, green, blue = (
            channel * tuple(Color(primary).from_scene_linear_to_rec709_linear())
            for channel, primary in zip(channels, REC709, strict=True)
        )
        color = convert_to_working_space(graph, ((red + green + blue) * gain).split())
    return {"image": graph.combine_color(*color.split(), alpha)}
