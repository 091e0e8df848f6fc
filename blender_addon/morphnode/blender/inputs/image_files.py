"""Loading a file so that it looks in the compositor as it does in an image viewer."""

from pathlib import Path
from typing import Any

import bpy

from ...core.errors import MorphError
from ...core.image_files import JPEG_SUFFIXES, list_image_files
from ..files import require_file
from ..graph.builder import Graph, Output
from .color_spaces import assign_srgb_color_space, is_blender_config
from .corrections import apply_display_window, apply_orientation, apply_profile
from .exr_metadata import inspect_exr
from .movies import configure_playback, inspect_movie
from .source_file import SourceFile
from .still_metadata import inspect_still

# A pixel aspect ratio that is closer than this to 1 counts as square.
PIXEL_ASPECT_TOLERANCE = 0.002


def list_images(directory: Path) -> list[Path]:
    """Return the images in `directory` in natural order, or raise for one that Blender cannot read."""
    if not directory.is_dir():
        raise MorphError(f"The directory {directory} is missing.")
    return list_image_files(directory, {*bpy.path.extensions_image, *JPEG_SUFFIXES, ".gif"})


def inspect_file(path: Path) -> SourceFile:
    """Validate an image or movie and read its metadata, without changing the .blend."""
    require_file(path)
    suffix = path.suffix.lower()
    if suffix in bpy.path.extensions_movie:
        return inspect_movie(path)
    return inspect_exr(path) if suffix == ".exr" else inspect_still(path)


def add_image_nodes(graph: Graph, source: SourceFile, frame_start: int, frame_rate: float) -> list[Output]:
    """Add an Image node and the nodes that correct it. Return their outputs, in order."""
    node = graph.add_node("CompositorNodeImage", image=_load_image(source))
    if source.movie:
        configure_playback(node, source.movie, frame_start, frame_rate)
    outputs = [Output(graph, _select_layer(node, source.layer_name))]

    def append_correction(label: str, output: Output) -> None:
        output.socket.node.label = label
        outputs.append(output)

    if window := source.data_window:
        placed = apply_display_window(graph, outputs[-1], size=window.display_size, offset=window.offset)
        append_correction("Display Window", placed["image"])
    if abs(source.pixel_aspect - 1) >= PIXEL_ASPECT_TOLERANCE:
        (scaled,) = graph.call_node("CompositorNodeScale", {0: outputs[-1], "X": source.pixel_aspect})
        append_correction("Square Pixels", scaled)
    if source.profile:
        append_correction(
            "Colour Profile", apply_profile(graph, outputs[-1], profile=source.profile)["image"]
        )
    if 2 <= source.orientation <= 8:
        append_correction(
            "Upright", apply_orientation(graph, outputs[-1], orientation=source.orientation)["image"]
        )
    return outputs


def _load_image(source: SourceFile) -> Any:
    if source.srgb_png:
        name = f"{source.path.stem} (sRGB).png"
        image = bpy.data.images.new(name, 1, 1, alpha=True)
        image.pack(data=source.srgb_png, data_len=len(source.srgb_png))
        image.source = "FILE"
        image.filepath_raw = f"//{name}"
        assign_srgb_color_space(image.colorspace_settings)
        return image
    image = bpy.data.images.load(str(source.path), check_existing=source.profile is None)
    is_on_same_drive = bpy.data.filepath and source.path.drive == Path(bpy.data.filepath).drive
    if is_on_same_drive and bpy.context.preferences.filepaths.use_relative_paths:
        image.filepath = bpy.path.relpath(image.filepath)
    if source.profile:
        image.alpha_mode = "CHANNEL_PACKED"
        image.colorspace_settings.is_data = True
    elif not (source.is_scene_referred or is_blender_config() or image.users):
        # An image that has users was loaded by the artist, and keeps its color space.
        assign_srgb_color_space(image.colorspace_settings)
    return image


def _select_layer(node: Any, layer_name: str) -> Any:
    """Return the Image node's socket for an EXR layer named "Pass" or "ViewLayer.Pass"."""
    view_layer, _, pass_name = layer_name.rpartition(".")
    if view_layer and node.has_layers:
        node.layer = view_layer
    return node.outputs.get(pass_name) or node.outputs.get("Combined") or node.outputs[0]
