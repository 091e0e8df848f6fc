"""Crop to Render Region: the morph is computed on the full frame, and then cropped to the region."""

from typing import Any, NamedTuple

from .builder import COLOR, VECTOR, Graph, Output, shared_group
from .canvas import crop_or_pad, get_render_size
from .drivers import add_exact_driver, add_scene_variable, remove_driver_mapping

# No node outputs the region's position, so drivers read it. Simple expressions run with scripts disabled.
# Each key names a Combine XYZ node, and holds the expressions of its inputs.
DRIVER_EXPRESSIONS = {
    "Frame Size": (
        "resolution_x * resolution_percentage / 100",
        "resolution_y * resolution_percentage / 100",
    ),
    "Region Start": ("border_min_x", "border_min_y", "use_border * use_crop_to_border"),
    "Region End": ("border_max_x", "border_max_y"),
}


class Region(NamedTuple):
    """The render region in pixels. `origin` is its lower-left pixel on the full frame."""

    is_cropped: Output
    frame_size: Output
    size: Output
    origin: Output


def add_region_drivers(graph: Graph) -> list[Output]:
    """Return the render settings that `compute_region` takes, in the order of DRIVER_EXPRESSIONS."""
    outputs = []
    for name, expressions in DRIVER_EXPRESSIONS.items():
        node = graph.add_node("ShaderNodeCombineXYZ", name=name, label=name)
        for socket, expression in zip(node.inputs, expressions, strict=False):
            driver = add_exact_driver(socket, "default_value")
            for setting in filter(str.isidentifier, expression.split()):
                add_scene_variable(driver, setting, f"render.{setting}")
            driver.expression = expression
        outputs.append(Output(graph, node.outputs[0]))
    return outputs


def upgrade_region_drivers(morph_tree: Any) -> None:
    """Make the drivers of data versions 2 and 3 exact. Their rounding could move the region by a pixel."""
    for curve in morph_tree.animation_data.drivers if morph_tree.animation_data else ():
        if curve.data_path.startswith(tuple(f'nodes["{name}"]' for name in DRIVER_EXPRESSIONS)):
            remove_driver_mapping(curve)
            morph_tree.update_tag()


def compute_region(graph: Graph, seed: Output, *settings: Output) -> Region:
    """`settings` are the outputs of `add_region_drivers`."""
    return Region(**_compute_region(graph, seed, *settings))


@shared_group(seed=COLOR, frame_size=VECTOR, start=VECTOR, end=VECTOR)
def _compute_region(
    graph: Graph, seed: Output, frame_size: Output, start: Output, end: Output
) -> dict[str, Output]:
    size = get_render_size(graph, seed)["size"]
    frame_size = frame_size.floor()
    # Blender truncates the same float32 product, so `start` must be exact.
    origin = (start * frame_size).floor()
    # A preview can have any size, whatever the render settings are.
    matches_settings = graph.add_math("LENGTH", (end * frame_size).floor() - origin - size) < 2
    is_cropped = start.split()[2] * matches_settings
    return Region(is_cropped, size.lerp(frame_size, is_cropped), size, origin)._asdict()


def pad_to_frame(graph: Graph, image: Output, seed: Output, region: Region, follows_region: Output) -> Output:
    """Move an image that holds only the region, as Render Layers does, to its position on the full frame.

    A file can have the region's size by coincidence. `follows_region` is 0 for such an input.
    """
    has_region_size = graph.add_math("LENGTH", graph.get_size(image) - region.size) < 0.5
    enabled = region.is_cropped * has_region_size * follows_region
    return crop_or_pad(graph, image, seed, enabled, region.frame_size, -region.origin, extend=True)["image"]


def crop_to_region(graph: Graph, image: Output, seed: Output, region: Region, canvas_size: Output) -> Output:
    """Crop an image of `canvas_size`, which is centered on the full frame."""
    origin = region.origin - ((region.frame_size - canvas_size) * 0.5).floor()
    return crop_or_pad(graph, image, seed, region.is_cropped, region.size, origin, extend=False)["image"]
