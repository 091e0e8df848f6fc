"""Writing the frames of a Morph node, or of its whole chain, to a directory."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ...core.atomic import FileTransaction, report_write_errors
from ...core.errors import MorphError
from ...core.steps import Steps, scale_progress
from ..chain import Chain, detach_from_chain, find_chain, update_chains
from ..files import list_node_files
from ..graph.builder import Output
from ..inputs.color_spaces import assign_srgb_color_space, assign_standard_view, is_blender_config
from ..inputs.scratch import open_scratch_scene
from ..nodes import MorphNode, NodeHandle, expand_groups, resolve_handle
from .movie import MOVIE_FORMATS, encode_movie
from .sound import find_free_channel


class ImageFormat(NamedTuple):
    file_format: str
    suffix: str
    color_depth: str


IMAGE_FORMATS = {
    "PNG": ImageFormat("PNG", ".png", "16"),
    "OPEN_EXR": ImageFormat("OPEN_EXR", ".exr", "32"),
    "TIFF": ImageFormat("TIFF", ".tif", "16"),
    "JPEG": ImageFormat("JPEG", ".jpg", "8"),
}
SUFFIXES = {name: file_format.suffix for name, file_format in IMAGE_FORMATS.items()} | {
    name: file_format.suffix for name, file_format in MOVIE_FORMATS.items()
}
# As elsewhere in Blender, the last run of # in a name is the frame number.
FRAME_PLACEHOLDER = re.compile(r"#+(?=[^#]*$)")
# The progress at which a movie's frames are rendered and its encoding starts.
ENCODING_START = 0.9
EDIT_SCENE_NAME = "Morph Edit"


class OutputName(NamedTuple):
    """A file's name is `prefix`, a frame number of `digit_count` digits, and `suffix`. A movie's has none."""

    file_format: str
    prefix: str
    digit_count: int
    suffix: str

    @classmethod
    def from_file_name(cls, file_name: str, file_format: str) -> "OutputName":
        """`file_name` may end in the extension of `file_format`. Raise MorphError if it names no file."""
        extension = SUFFIXES[file_format]
        stem = file_name.strip()
        if (typed_extension := Path(stem).suffix.lower()) in SUFFIXES.values():
            if typed_extension != extension:
                raise MorphError(f"The name ends in {typed_extension}, but the format writes {extension}.")
            stem = stem[: -len(extension)]
        if not stem.strip(".") or re.search(r"[/\\]", stem):
            raise MorphError("The name must be a file's name, with no slash.")
        if file_format in MOVIE_FORMATS:
            return cls(file_format, stem, 0, extension)
        if placeholder := FRAME_PLACEHOLDER.search(stem):
            prefix, suffix = stem[: placeholder.start()], stem[placeholder.end() :]
            return cls(file_format, prefix, len(placeholder[0]), suffix + extension)
        return cls(file_format, stem if stem.endswith(("_", ".")) else f"{stem}_", 4, extension)

    def format_name(self, frame: int) -> str:
        number = f"{frame:0{self.digit_count}}" if self.digit_count else ""
        return f"{self.prefix}{number}{self.suffix}"


def write_sequence(
    handle: NodeHandle, whole_chain: bool, directory: Path, name: OutputName, frames: range, overwrite: bool
) -> Steps[list[Path]]:
    """Return the written paths. They reach `directory` together at the end, and no other file is touched."""

    def resolve_chain() -> tuple[MorphNode, Chain]:
        morph = resolve_handle(handle)
        return morph, find_chain(morph.node) if whole_chain else Chain([morph.node], [])

    update_chains(resolve_handle(handle).node.id_data)
    movie_format = MOVIE_FORMATS.get(name.file_format)
    paths = [directory / name.format_name(frame) for frame in (frames[:1] if movie_format else frames)]
    existing_paths = [path for path in paths if path.exists()]
    nodes = expand_groups(_list_required_nodes(*resolve_chain()))
    input_paths = {path.resolve() for node in nodes for path in list_node_files(node, frames)}
    if any(path.resolve() in input_paths for path in existing_paths):
        raise MorphError(f"{directory} holds frames that this node reads: choose another folder.")
    if existing_paths and not overwrite:
        raise MorphError(f"{existing_paths[0]} already exists: choose another name, or turn on Overwrite.")

    with report_write_errors(directory), FileTransaction(overwrite) as transaction:
        staged_paths = [transaction.stage_file(path) for path in paths]
        if not movie_format:
            frame_paths = dict(zip(frames, staged_paths, strict=True))
            yield from _write_frames(resolve_chain, frame_paths, IMAGE_FORMATS[name.file_format])
            return paths
        with tempfile.TemporaryDirectory(prefix="morphnode") as frame_directory:
            frame_paths = {
                frame: Path(frame_directory, f"{index:07}.png") for index, frame in enumerate(frames)
            }
            image_format = IMAGE_FORMATS["PNG"]._replace(color_depth=movie_format.frame_depth)
            yield from scale_progress(
                0, ENCODING_START, _write_frames(resolve_chain, frame_paths, image_format)
            )
            encoding = encode_movie(resolve_handle(handle).scene, frame_paths, movie_format, staged_paths[0])
            yield from scale_progress(ENCODING_START, 1, encoding)
    return paths


def find_stale_frames(name: OutputName, written_paths: list[Path]) -> list[Path]:
    """Return the frames of the same `name` that an earlier run left beside `written_paths`."""
    pattern = re.compile(rf"{re.escape(name.prefix)}-?\d+{re.escape(name.suffix)}")
    siblings = set(written_paths[0].parent.iterdir()).difference(written_paths) if name.digit_count else ()
    return sorted(path for path in siblings if pattern.fullmatch(path.name))


def add_strip(scene: Any, paths: list[Path], frame_start: int) -> Any:
    """Add `paths` as a strip, and return the scene that holds it.

    That is a separate scene if `scene` has no visual strip, since one would replace its render.
    """
    is_scene_linear = paths[0].suffix == ".exr"
    if all(strip.type == "SOUND" for strip in getattr(scene.sequence_editor, "strips", ())):
        scene = _ensure_edit_scene(scene, is_scene_linear)
    strips = scene.sequence_editor_create().strips
    if paths[0].suffix in bpy.path.extensions_movie:
        strip = strips.new_movie("Morph", str(paths[0]), find_free_channel(strips), frame_start)
    else:
        strip = strips.new_image("Morph", str(paths[0]), find_free_channel(strips), frame_start)
        for path in paths[1:]:
            strip.elements.append(path.name)
    if not (is_scene_linear or is_blender_config()):
        assign_srgb_color_space(strip.colorspace_settings)
    return scene


def _ensure_edit_scene(source_scene: Any, is_scene_linear: bool) -> Any:
    scene = bpy.data.scenes.get(EDIT_SCENE_NAME) or bpy.data.scenes.new(EDIT_SCENE_NAME)
    if not scene.sequence_editor:
        for name in ("resolution_x", "resolution_y", "fps", "fps_base"):
            setattr(scene.render, name, getattr(source_scene.render, name))
        scene.frame_start, scene.frame_end = source_scene.frame_start, source_scene.frame_end
        # Only scene-linear frames have yet to go through the view transform.
        if is_scene_linear:
            scene.view_settings.view_transform = source_scene.view_settings.view_transform
        else:
            assign_standard_view(scene.view_settings)
    return scene


def _list_required_nodes(morph: MorphNode, chain: Chain) -> list[Any]:
    sockets = (socket for node in chain.morphs for socket in node.inputs)
    return [*chain.morphs, *chain.switches, *morph.find_nodes_upstream_of(sockets)]


def _write_frames(
    resolve_chain: Callable[[], tuple[MorphNode, Chain]],
    frame_paths: dict[int, Path],
    image_format: ImageFormat,
) -> Steps[None]:
    for index, (frame, path) in enumerate(frame_paths.items()):
        steps = _write_frame(*resolve_chain(), frame, image_format, path)
        yield from scale_progress(index / len(frame_paths), (index + 1) / len(frame_paths), steps)


def _write_frame(
    morph: MorphNode, chain: Chain, frame: int, image_format: ImageFormat, path: Path
) -> Steps[None]:
    input_names = [socket.name for socket in morph.node.inputs]
    chain_nodes = _list_required_nodes(morph, chain) if chain.switches else ()
    with open_scratch_scene(morph, input_names, chain_nodes) as scratch:
        tree = scratch.graph.tree
        if not chain.switches:  # a node of a chain is inactive outside its own transition
            detach_from_chain(scratch.node)
            tree.links.new(scratch.graph.add_value(1, "Active").socket, scratch.node.inputs["Active"])
        result = Output(scratch.graph, tree.nodes[chain.result.node.name].outputs[0])
        file_output = scratch.add_file_output("frame", result)
        file_output.format.file_format = image_format.file_format
        file_output.format.color_depth = image_format.color_depth
        file_output.format.color_mode = "RGB" if image_format.file_format == "JPEG" else "RGBA"
        file_output.save_as_render = image_format.file_format != "OPEN_EXR"
        yield from scratch.render_frame(frame)
        # Blender would expand any # or {} in the artist's path, and a move would keep private permissions.
        shutil.copyfile(scratch.get_output_path("frame"), path)
    yield 1.0
