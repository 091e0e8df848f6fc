"""Bounding boxes, which limit a layer's work to the part of the canvas where it is not transparent.

Nodes compute each box at render time, so it is tight at any Time and on any frame of a range.
"""

from typing import NamedTuple

from .builder import COLOR, FLOAT, UNIT_Z, VECTOR, XY_MASK, Graph, Output, shared_group

# A larger box becomes the whole canvas: pasting it back costs about as much as processing the last fifth.
MAX_AREA_FRACTION = 0.8
# The transparent margin of a box, which is wide enough for a cubic sample.
MARGIN_MAP_PIXELS = 1.5
MARGIN_CANVAS_PIXELS = 3


class Box(NamedTuple):
    """`origin` and `size` are whole canvas pixels. `scale` and `shift` map canvas points to box points."""

    origin: Output
    size: Output
    scale: Output
    shift: Output
    is_partial: Output

    def to_box_points(self, canvas_points: Output) -> Output:
        return canvas_points.multiply_add(self.scale, self.shift)


class BoxedImage(NamedTuple):
    """An image that is transparent outside `box`. `image` holds only the box's pixels."""

    image: Output
    box: Box


def compute_bounding_box(graph: Graph, mask: Output, canvas_size: Output) -> Box:
    """Return the box around the positive pixels of `mask`, a small square map that covers the canvas."""
    return Box(**_compute_bounding_box(graph, mask, canvas_size))


def crop_to_box(graph: Graph, image: Output, box: Box) -> Output:
    return graph.crop(image, *box.size.split()[:2], *box.origin.split()[:2])


def get_canvas_points(graph: Graph, image: Output, box: Box) -> Output:
    """Return the canvas point of each pixel of `image`, which has the size of `box`."""
    return graph.get_pixel_grid(image, 1 / box.scale, box.shift / box.scale * -1)


def paste_box(graph: Graph, image: Output, box: Box, canvas: Output, *, clear: bool) -> Output:
    """Return `canvas` with `image` inside `box`. With `clear`, the other pixels are transparent."""
    return _paste_box(graph, image, canvas, box.scale, box.shift, box.is_partial, clear=clear)["image"]


def is_inside_box(box_points: Output) -> Output:
    x, y, _ = box_points.split()
    return abs(x - 0.5).max(abs(y - 0.5)) < 0.5


@shared_group(mask=FLOAT, canvas_size=VECTOR)
def _compute_bounding_box(graph: Graph, mask: Output, canvas_size: Output) -> dict[str, Output]:
    # A bilinear sample between four pixels sees all of them, and leaves a quarter as many to search.
    side = graph.get_size(mask).split()[0].multiply_add(0.5, 0.5).floor()
    points = graph.get_pixel_grid(graph.crop(mask, side, side))
    mask = graph.sample(mask.max(0), points).split()[0] > 0
    x, y, _ = points.split()
    right, top, left, bottom = (
        _find_maximum(graph, coordinate * mask)["value"] for coordinate in (x, y, 1 - x, 1 - y)
    )
    margin = canvas_size.multiply_add(MARGIN_MAP_PIXELS / side, MARGIN_CANVAS_PIXELS)
    start = (
        ((1 - graph.combine_vector(left, bottom)) * canvas_size - margin).floor().min(canvas_size - 1).max(0)
    )
    end = (graph.combine_vector(right, top).multiply_add(canvas_size, margin).floor() + 1).min(canvas_size)
    size = (end - start).max(1)
    fraction_x, fraction_y, _ = (size / canvas_size).split()
    is_partial = fraction_x * fraction_y < MAX_AREA_FRACTION
    origin = start * is_partial
    size = canvas_size.lerp(size, is_partial)
    shift = (origin / size).multiply_add((-1.0, -1.0, 0.0), UNIT_Z)
    return Box(origin, size, canvas_size / size, shift, is_partial)._asdict()


@shared_group(values=FLOAT)
def _find_maximum(graph: Graph, values: Output) -> dict[str, Output]:
    """Return the maximum of `values`, or an upper bound if none of them is 0.

    Blender 5.0 computes a maximum only in the Normalize node, which divides by it.
    """
    mean, normalized_mean = (
        graph.call_node_named("CompositorNodeLevels", {0: image, "Channel": "Red"})["Mean"]
        for image in (values, graph.call_node("CompositorNodeNormalize", {0: values})[0])
    )
    return {"value": mean / normalized_mean}


@shared_group(image=COLOR, canvas=COLOR, scale=VECTOR, shift=VECTOR, is_partial=FLOAT)
def _paste_box(
    graph: Graph,
    image: Output,
    canvas: Output,
    scale: Output,
    shift: Output,
    is_partial: Output,
    *,
    clear: bool,
) -> dict[str, Output]:
    points = graph.get_pixel_grid(graph.add_switch(is_partial, canvas), scale, shift * XY_MASK)
    inputs = {0: graph.add_switch(is_partial, image), 1: points, "Interpolation": "Nearest"}
    pasted = graph.call_node("CompositorNodeMapUV", inputs)[0]
    if not clear:
        pasted = _fill_outside_box(graph, pasted, graph.add_switch(is_partial, canvas), points)["image"]
    return {"image": graph.add_switch(is_partial, pasted, image)}


@shared_group(image=COLOR, background=COLOR, box_points=VECTOR)
def _fill_outside_box(
    graph: Graph, image: Output, background: Output, box_points: Output
) -> dict[str, Output]:
    is_outside = 1 - is_inside_box(box_points)
    channels = zip(image.split(), background.split(), strict=True)
    return {"image": graph.combine_color(*(back.multiply_add(is_outside, front) for front, back in channels))}
