"""Setting up a whole shot: the sources, a Morph node between each two, and their keyframes."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import bpy

from ...core.easing import Easing
from ...core.errors import MorphError
from ..chain import Chain
from ..compositors import ensure_active_tree, get_active_output, get_active_tree
from ..files import get_file_path, get_source_datablock
from ..graph.builder import Graph
from ..inputs.color_spaces import assign_standard_view, has_default_view
from ..inputs.image_files import add_image_nodes, inspect_file
from ..inputs.reloading import register_new_images
from ..inputs.scratch import MIN_RENDER_SIZE
from ..inputs.source_file import SourceFile
from ..nodes import MorphNode
from ..ownership import OWNED_KEY
from ..sync import synchronize_morphs
from .chains import COLUMN_WIDTH, ROW_HEIGHT, Segment, build_chain
from .sound import add_sound_strips, keyframe_fade
from .timing import DEFAULT_FRAME_COUNT, divide_frames

# Blender's limit.
MAX_FRAME = 1_048_574
# The node types in the tree that Blender's New button creates.
DEFAULT_NODE_TYPES = ("R_LAYERS", "GROUP_INPUT", "REROUTE", "GROUP_OUTPUT", "VIEWER")


def compute_transition_spans(
    image_count: int, frame_start: int, frame_end: int, hold: int, loop: bool
) -> list[tuple[int, int]]:
    """Return each transition's first and last frame.

    Each image stays for `hold` more frames. A loop reaches its first image one frame after `frame_end`.
    """
    transition_count = image_count if loop else image_count - 1
    moving_frame_count = frame_end + loop - frame_start - hold * image_count
    if moving_frame_count < transition_count:
        raise MorphError(
            f"Frames {frame_start} to {frame_end} are too few for {image_count} images with a hold of {hold}."
        )
    spans = []
    last = frame_start
    for duration in divide_frames(moving_frame_count, transition_count):
        spans.append((last + hold, last + hold + duration))
        last += hold + duration
    return spans


def compute_frame_end(image_count: int, frame_start: int, frame_count: int, hold: int, loop: bool) -> int:
    """Return the last frame of a shot whose transitions have `frame_count` frames each, with both ends."""
    transition_count = image_count if loop else image_count - 1
    frame_end = frame_start + transition_count * (frame_count - 1) + hold * image_count - loop
    if frame_end > MAX_FRAME:
        raise MorphError(f"The shot would end on frame {frame_end}, and Blender's last frame is {MAX_FRAME}.")
    return frame_end


def set_up_shot(
    scene: Any,
    paths: list[Path],
    frame_start: int,
    frame_end: int,
    hold: int = 0,
    loop: bool = False,
    warn: Callable[[str], None] = print,
    *,
    frame_count: int | None = None,
    easing: Easing = Easing.LINEAR,
    requires_stills: bool = False,
) -> Chain:
    """Build an unsolved chain through `paths`. An invalid file is refused before anything changes.

    With a `frame_end` of 0, each transition has `frame_count` frames. Without that too, the shot ends with
    the shortest movie, or between stills each transition has DEFAULT_FRAME_COUNT frames.
    """
    if len(paths) < 2:
        raise MorphError("Choose at least two images.")
    if frame_end and frame_count:
        raise MorphError("Give either frames or frame_end, not both.")
    sources = [inspect_file(path) for path in paths]
    movies = [source.movie for source in sources if source.movie]
    if movies and requires_stills:
        name = next(source.path.name for source in sources if source.movie)
        raise MorphError(f"Align and Match Color are for stills, and {name} is a movie.")
    is_new_scene = _is_default_tree(get_active_tree(scene))
    frame_rate = movies[0].frame_rate if movies and is_new_scene else get_frame_rate(scene)
    if movies and not (frame_end or frame_count):
        frame_end = frame_start - 1 + min(movie.count_frames(frame_rate) for movie in movies)
    elif not frame_end:
        frame_end = compute_frame_end(len(paths), frame_start, frame_count or DEFAULT_FRAME_COUNT, hold, loop)
    spans = compute_transition_spans(len(paths), frame_start, frame_end, hold, loop)
    tree, top = prepare_compositor(scene, sources, frame_start, frame_end, frame_rate)

    sockets = [load_source(scene, tree, source, frame_start) for source in sources]
    chain = build_chain(scene, sockets, [Segment(*span, easing=easing) for span in spans], (0, top), [])
    output_location = COLUMN_WIDTH * (1 + bool(chain.switches)), top - ROW_HEIGHT * len(chain.switches)
    connect_outputs(tree, chain.result, output_location)
    tree.nodes.active = chain.morphs[0]
    for index, source in enumerate(sources):
        for strip in add_sound_strips(scene, source, frame_start, warn):
            if index:
                keyframe_fade(strip, *spans[index - 1], rising=True)
            if index < len(spans):
                keyframe_fade(strip, *spans[index], rising=False)
    synchronize_morphs([MorphNode(scene, node) for node in chain.morphs], read_files=True)
    scene.frame_set(scene.frame_current)
    return chain


def prepare_compositor(
    scene: Any, sources: list[SourceFile], frame_start: int, frame_end: int, frame_rate: float
) -> tuple[Any, float]:
    """Return the scene's compositor tree, and the y below its nodes. A new scene is set up for `sources`."""
    is_new_scene = _is_default_tree(get_active_tree(scene))
    register_new_images(scene)
    tree = ensure_active_tree(scene)
    if not tree.is_editable:
        raise MorphError(
            "The scene's compositor is linked from another file, so nodes cannot be added to it."
        )
    if is_new_scene:
        tree.nodes.clear()
        _configure_scene(scene, sources, frame_start, frame_end, frame_rate)
    scene.render.use_compositing = True
    top = min((node.location.y - 2 * ROW_HEIGHT for node in tree.nodes), default=0)
    for node in tree.nodes:
        node.select = False
    return tree, top


def connect_outputs(tree: Any, socket: Any, location: tuple[float, float]) -> None:
    """Link `socket` to the tree's output and its Viewer. If they are missing, add them at `location`."""
    x, y = location
    tree.links.new(socket, _ensure_output_socket(tree, (x, y)))
    tree.links.new(socket, _ensure_viewer_socket(tree, (x, y - ROW_HEIGHT / 2)))


def load_source(scene: Any, tree: Any, source: SourceFile, frame_start: int) -> Any:
    """Add the nodes that read `source`, and return their final socket."""
    outputs = add_image_nodes(Graph(tree), source, frame_start, get_frame_rate(scene))
    for output in outputs:
        output.socket.node[OWNED_KEY] = True
        output.socket.node.show_preview = False
    return outputs[-1].socket


def find_source_socket(tree: Any, path: Path) -> Any:
    """Return the socket that already gives the corrected image of `path`, or None."""
    for node in tree.nodes:
        datablock = get_source_datablock(node)
        socket = next((socket for socket in node.outputs if socket.type == "RGBA" and socket.is_linked), None)
        if datablock and socket and get_file_path(datablock) == path:
            while socket.is_linked and OWNED_KEY in (correction := socket.links[0].to_node):
                socket = correction.outputs[0]
            return socket
    return None


def get_frame_rate(scene: Any) -> float:
    return scene.render.fps / scene.render.fps_base


def _is_default_tree(tree: Any) -> bool:
    nodes = list(tree.nodes) if tree else []
    node_types = [node.type for node in nodes]
    has_default_nodes = len(set(node_types)) == len(nodes) and set(node_types) <= set(DEFAULT_NODE_TYPES)
    return has_default_nodes and not any(node.label or node.mute for node in nodes)


def _configure_scene(
    scene: Any, sources: list[SourceFile], frame_start: int, frame_end: int, frame_rate: float
) -> None:
    render = scene.render
    if frame_rate != get_frame_rate(scene):
        render.fps = max(round(frame_rate), 1)
        render.fps_base = float(Fraction(render.fps / frame_rate).limit_denominator(1000))
    width, height = sources[0].size
    scale = -(-MIN_RENDER_SIZE // min(width, height))
    render.resolution_x, render.resolution_y = width * scale, height * scale
    render.resolution_percentage = 100
    scene.frame_start, scene.frame_end = frame_start, frame_end
    if bpy.app.background:
        # The GPU compositor crashes on a machine that has no display driver.
        render.compositor_device = "CPU"
    if not any(source.is_scene_referred for source in sources):
        # These images are display-referred: tone mapping or dither would change the end frames.
        render.dither_intensity = 0
        if has_default_view(scene.view_settings):
            assign_standard_view(scene.view_settings)


def _ensure_output_socket(tree: Any, location: tuple[float, float]) -> Any:
    if not any(item.item_type == "SOCKET" and item.in_out == "OUTPUT" for item in tree.interface.items_tree):
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    output = get_active_output(tree)
    if output is None:
        output = tree.nodes.new("NodeGroupOutput")
        output.location = location
    return output.inputs[0]


def _ensure_viewer_socket(tree: Any, location: tuple[float, float]) -> Any:
    viewer = next((node for node in tree.nodes if node.type == "VIEWER"), None)
    if viewer is None:
        viewer = tree.nodes.new("CompositorNodeViewer")
        viewer.location = location
    # Blender shows the Viewer that was last made active.
    tree.nodes.active = viewer
    return viewer.inputs[0]
