"""Storing a solution as Image datablocks: packed in the .blend, or for a long range as EXR sequences."""

import math
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.errors import MorphError
from ...core.sampling import Array
from ...frame.solution import Solution
from ..files import get_file_path
from ..graph.morph import MapImages, build_morph_tree
from ..ownership import mark_owned, remove_unused_datablocks
from .maps import HALF_FLOAT_MAPS, decode_solution, encode_flags, encode_maps
from .pixels import load_data_image, mark_as_data, read_exr, read_pixels, write_exr
from .range_directories import MAPS_DIRECTORY, get_sequence_directory
from .upgrade_record import clear_upgrade_record

# Blender holds a packed range in memory, at 16 bytes a pixel.
MAX_PACKED_PIXELS = 36_000_000
# Per canvas unit: a thirtieth of a pixel at 4K. Lower bits are noise, which does not compress.
FIELD_QUANTIZATION_STEPS = 2**16

# The pixels of packed ranges, by image session UID. Blender can only copy out an image whole.
_atlas_cache: dict[int, Array] = {}


def store_dissolve(tree: Any) -> None:
    zero_confidence = np.zeros((1, 1), np.float32)
    store_solution(tree, Solution.create_dissolve().replace_in_layers(confidence=zero_confidence))


def store_solution(tree: Any, solution: Solution, needs_cleaning: bool = False) -> None:
    """Rebuild `tree` for one solution. `needs_cleaning` adds nodes that repair the inputs."""
    _install_maps(tree, solution, MapImages(pack_maps(encode_maps(solution).items())), needs_cleaning)


def can_pack(solution: Solution, frames: range) -> bool:
    """Return whether a range of solutions of this size fits within `MAX_PACKED_PIXELS`."""
    pixel_count = sum(math.prod(pixels.shape[:2]) for pixels in encode_maps(solution).values())
    return len(frames) * pixel_count <= MAX_PACKED_PIXELS


class AtlasBuilder:
    """Collects the solutions of a range, to pack them as one atlas image for each map."""

    def __init__(self, frames: range) -> None:
        self._frames = frames
        # By map name, (row_count, height, column_count, width, 4).
        self._tiles: dict[str, Array] = {}

    def add(self, index: int, solution: Solution) -> None:
        for name, pixels in _encode_range_maps(solution).items():
            if name not in self._tiles:
                height, width = pixels.shape[:2]
                frame_count = len(self._frames)
                column_count = min(math.ceil((frame_count * height / width) ** 0.5), frame_count)
                row_count = math.ceil(frame_count / column_count)
                self._tiles[name] = np.zeros((row_count, height, column_count, width, 4), np.float32)
            row, column = divmod(index, self._tiles[name].shape[2])
            self._tiles[name][row, :, column] = pixels

    def store(self, tree: Any, solution: Solution, needs_cleaning: bool) -> None:
        """Rebuild `tree` for the range. Only the flags of `solution` are read."""
        tile_sizes = {name: (tiles.shape[3], tiles.shape[1]) for name, tiles in self._tiles.items()}
        # Lazily, so that each atlas is freed once it is packed.
        atlases = ((name, self._tiles.pop(name)) for name in tile_sizes)
        images = pack_maps(
            (name, tiles.reshape(math.prod(tiles.shape[:2]), -1, 4)) for name, tiles in atlases
        )
        _install_maps(tree, solution, MapImages(images, self._frames, tile_sizes), needs_cleaning)


def write_frame_maps(directory: Path, number: int, solution: Solution) -> None:
    """Write the maps of one frame of a range. `number` counts from 1."""
    for name, pixels in _encode_range_maps(solution).items():
        write_exr(_get_frame_path(directory, name, number), pixels, half=name.startswith(HALF_FLOAT_MAPS))
        if number == 1:
            # Before its first frame, an image sequence shows file number 0.
            shutil.copy(_get_frame_path(directory, name, 1), _get_frame_path(directory, name, 0))


def store_range_sequences(
    tree: Any, solution: Solution, directory: Path, frames: range, needs_cleaning: bool
) -> None:
    """Rebuild `tree` for the sequences in `directory`. A file need not exist until its frame is rendered."""
    is_beside_blend = directory.parent.parent == Path(bpy.data.filepath).parent
    images = {}
    for name in encode_maps(solution):
        image = images[name] = mark_owned(bpy.data.images.new(f".Morph {name}", 1, 1))
        path = str(_get_frame_path(directory, name, 1))
        image.source = "SEQUENCE"
        image.filepath = bpy.path.relpath(path) if is_beside_blend else path
        mark_as_data(image)
    _install_maps(tree, solution, MapImages(images, frames), needs_cleaning)


def load_solution(tree: Any, frame: int) -> Solution:
    """Return the solution that `tree` renders on the scene frame `frame`."""
    if message := describe_missing_map(tree):
        raise MorphError(message)
    image_nodes = [node for node in tree.nodes if node.type == "IMAGE"]
    for unused_uid in _atlas_cache.keys() - {node.image.session_uid for node in image_nodes}:
        del _atlas_cache[unused_uid]
    maps = {node.name: _read_map(node, frame) for node in image_nodes}
    return decode_solution(maps, tree.morphnode.halfway, tree.morphnode.forms)


def clear_atlas_cache() -> None:
    _atlas_cache.clear()


def describe_missing_map(tree: Any) -> str:
    """Return a message that names the solution's first missing map, or "" if none is missing."""
    for node in tree.nodes:
        if node.type != "IMAGE" or getattr(node.image, "packed_file", None):
            continue
        if node.image is None:
            return f"The map named {node.name} was removed from the file."
        paths = [get_file_path(node.image)]
        if directory := get_sequence_directory(node.image):
            numbers = range(node.frame_duration + 1)
            paths = [_get_frame_path(directory, node.name, number) for number in numbers]
        for path in paths:
            if not path.is_file():
                return f"The map {path} is missing."
    return ""


def _read_map(node: Any, frame: int) -> Array:
    if directory := get_sequence_directory(node.image):
        number = min(max(frame - node.frame_start + 1, 1), node.frame_duration)
        return read_exr(_get_frame_path(directory, node.name, number))
    linked_nodes = (link.to_node for link in node.outputs["Image"].links)
    tile_node = next(filter(_is_tile_node, linked_nodes), None)
    if tile_node is None:
        return read_pixels(node.image)
    if node.image.session_uid not in _atlas_cache:
        _atlas_cache[node.image.session_uid] = read_pixels(node.image)
    atlas = _atlas_cache[node.image.session_uid]
    width, height, first_frame, frame_count = (round(socket.default_value) for socket in tile_node.inputs[1:])
    row, column = divmod(min(max(frame - first_frame, 0), frame_count - 1), atlas.shape[1] // width)
    return atlas[row * height :, column * width :][:height, :width].copy()


def _is_tile_node(node: Any) -> bool:
    """Return whether `node` crops one frame from a packed range. Version 1 has other nodes with an atlas."""
    return node.inputs.keys()[:3] == ["atlas", "width", "height"]


def pack_maps(maps: Iterable[tuple[str, Array]]) -> dict[str, Any]:
    """Return a packed Image datablock for each (name, (H, W, 4) pixels), by name."""
    # Always new datablocks: undo restores those, but not pixels that were overwritten.
    images = {}
    with tempfile.TemporaryDirectory(prefix="morphnode") as directory:
        for name, pixels in maps:
            path = Path(directory, f"morph_{name}_{secrets.token_hex(4)}.exr")
            write_exr(path, pixels, half=name.startswith(HALF_FLOAT_MAPS))
            image = images[name] = mark_owned(load_data_image(path))
            image.name = f".Morph {name}"
            image.pack()
            # The .blend saves both paths, and the temporary one can contain the user's name.
            image.filepath_raw = image.packed_files[0].filepath = f"//{MAPS_DIRECTORY}/{path.name}"
    return images


def _install_maps(tree: Any, solution: Solution, map_images: MapImages, needs_cleaning: bool) -> None:
    build_morph_tree(tree, solution, map_images, needs_cleaning)
    clear_upgrade_record(tree)
    settings = tree.morphnode
    settings.halfway = solution.top_layer.halfway
    settings.layer_count = len(solution.layers)
    settings.forms = encode_flags(solution)
    remove_unused_datablocks()


def _encode_range_maps(solution: Solution) -> dict[str, Array]:
    maps = encode_maps(solution)
    for name in (name for name in maps if name.startswith("field")):
        maps[name] = np.round(maps[name] * FIELD_QUANTIZATION_STEPS) / FIELD_QUANTIZATION_STEPS
    return maps


def _get_frame_path(directory: Path, name: str, number: int) -> Path:
    return directory / f"{name}_{number:05}.exr"
